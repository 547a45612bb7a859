package window

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// schedule gives readings of a wall clock, as times in UTC. The library never sees a zone,
// where it would leave out a start that the clocks skip, and give twice one that they repeat.
type schedule struct{ parsed cron.Schedule }

func parseSchedule(text string) (*schedule, error) {
	fields := strings.Fields(text)
	for i := range min(len(fields), len(dials)) {
		items := strings.Split(fields[i], ",")
		if slices.Contains(items, "") { // The library would search for years, minute by minute.
			return nil, errors.New("a comma needs a value on each side")
		}
		for j, item := range items {
			items[j] = dials[i].spellOut(item)
		}
		fields[i] = strings.Join(items, ",")
	}
	parsed, err := cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse(strings.Join(fields, " "))
	if err != nil {
		return nil, err
	}
	if parsed.Next(time.Unix(0, 0).UTC()).IsZero() {
		return nil, errors.New("it names a day that never comes")
	}
	return &schedule{parsed}, nil
}

// next returns the first start after a reading.
func (s *schedule) next(wall time.Time) time.Time {
	// The library walks second by second to the next minute.
	next := s.parsed.Next(wall.Truncate(time.Minute).Add(time.Minute - time.Second))
	if next.IsZero() { // It gives up after five years, and 29 February can take eight.
		return s.parsed.Next(wall.AddDate(4, 0, 0))
	}
	return next
}

// dial is the values of one field, which start again after the last.
type dial struct {
	first, size int
	// last is the highest value that may be written. Sunday is both 0 and 7.
	last  int
	names []string
}

var (
	dials = []dial{
		{size: 60, last: 59},
		{size: 24, last: 23},
		{first: 1, size: 31, last: 31},
		{first: 1, size: 12, last: 12, names: strings.Fields("jan feb mar apr may jun jul aug sep oct nov dec")},
		{size: 7, last: 7, names: strings.Fields("sun mon tue wed thu fri sat")},
	}
	itemPattern = regexp.MustCompile(`^(\w+)(?:-(\w+))?(?:/([1-9]\d?))?$`)
)

// spellOut turns a value or a range into a list of numbers, since the library knows neither 7 for
// Sunday nor a range that wraps, such as sat-sun or 22-6. All else is left for it to read or refuse.
func (d dial) spellOut(item string) string {
	match := itemPattern.FindStringSubmatch(strings.ToLower(item))
	if match == nil {
		return item
	}
	low, isValid := d.value(match[1])
	high := low
	if isValid && match[2] != "" {
		high, isValid = d.value(match[2])
	} else if match[3] != "" { // 5/15 goes on to the end of the dial.
		high = max(low, d.first+d.size-1)
	}
	if !isValid {
		return item
	}
	if high < low {
		high += d.size
	}
	step, _ := strconv.Atoi(match[3])
	var values []string
	for value := low; value <= high; value += max(step, 1) {
		values = append(values, strconv.Itoa(d.first+(value-d.first)%d.size))
	}
	return strings.Join(values, ",")
}

func (d dial) value(text string) (int, bool) {
	if i := slices.Index(d.names, text); i >= 0 {
		return d.first + i, true
	}
	value, err := strconv.Atoi(text)
	return value, err == nil && value >= d.first && value <= d.last
}
