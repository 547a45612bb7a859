package window

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// The oracle lives through two weeks. No span is longer than the first four days, which are not judged.
const lived, unjudged = 14 * 24 * 60, 4 * 24 * 60

// changes are days on which a zone's clocks change, and two on which they do not.
var changes = [][2]string{
	{"Europe/Berlin", "2027-03-28"}, {"Europe/Berlin", "2027-10-31"}, {"America/New_York", "2040-03-11"}, {"America/New_York", "2040-11-04"},
	{"America/Santiago", "2027-04-04"}, {"America/Santiago", "2027-09-05"}, {"Australia/Lord_Howe", "2027-04-04"}, {"Australia/Lord_Howe", "2027-10-03"},
	{"Pacific/Chatham", "2027-09-26"}, {"Antarctica/Troll", "2027-10-31"}, {"Asia/Kolkata", "2028-02-29"}, {"UTC", "2027-01-01"},
}

type dice struct{ *rand.Rand }

func oneOf[T any](d dice, values ...T) T { return values[d.IntN(len(values))] }

// field returns a cron field and its values, which are nil for *.
func (d dice) field(below int) (text string, values []int) {
	if d.IntN(3) == 0 {
		return "*", nil
	}
	var items []string
	for range 1 + d.IntN(3) {
		values = append(values, d.IntN(below))
		items = append(items, strconv.Itoa(values[len(values)-1]))
	}
	return strings.Join(items, ","), values
}

// window returns one, and for each minute from begin whether it lasts.
func (d dice) window(begin time.Time, zone *time.Location) (*Window, []bool) {
	kind, lasts := oneOf(d, "Deny", "Allow"), make([]bool, lived)
	if d.IntN(5) == 0 {
		from := d.IntN(lived)
		until := from + 1 + d.IntN(lived/2)
		for i := from; i < min(until, lived); i++ {
			lasts[i] = true
		}
		return single(kind, minute(begin, from).Format("2006-01-02 15:04"), minute(begin, until).Format("2006-01-02 15:04")), lasts
	}
	minuteText, minutes := d.field(60)
	hourText, hours := d.field(oneOf(d, 4, 24)) // The clocks change in the small hours.
	dayText, days := d.field(7)
	duration := time.Duration(oneOf(d, 1, 30, 60, 24*60, 1+d.IntN(180), 1+d.IntN(3*24*60))) * time.Minute
	has := func(values []int, value int) bool { return values == nil || slices.Contains(values, value) }
	var reached, end time.Time // These are readings of the clock on the wall.
	for i := range lasts {
		local := minute(begin, i).In(zone)
		shown := time.Date(local.Year(), local.Month(), local.Day(), local.Hour(), local.Minute(), 0, 0, time.UTC)
		if i == 0 {
			reached = shown
		}
		for reached.Before(shown) {
			reached = reached.Add(time.Minute)
			if has(minutes, reached.Minute()) && has(hours, reached.Hour()) && has(days, int(reached.Weekday())) {
				end = shown.Add(duration)
			}
		}
		lasts[i] = reached.Before(end)
	}
	return recurring(kind, minuteText+" "+hourText+" * * "+dayText, duration.String(), zone.String()), lasts
}

// namespace returns some windows, and marks the minutes in which they allow no change.
func (d dice) namespace(begin time.Time, zone *time.Location, closed []bool) (windows []*Window) {
	var allows [][]bool
	for range d.IntN(3) {
		w, lasts := d.window(begin, oneOf(d, zone, zone, zone, time.UTC))
		if windows = append(windows, w); w.Name == "Allow" {
			allows = append(allows, lasts)
			continue
		}
		for i := range closed {
			closed[i] = closed[i] || lasts[i]
		}
	}
	for i := range closed {
		closed[i] = closed[i] || len(allows) > 0 && !slices.ContainsFunc(allows, func(lasts []bool) bool { return lasts[i] })
	}
	return windows
}

func minute(begin time.Time, i int) time.Time { return begin.Add(time.Duration(i) * time.Minute) }

var _ = It("agrees with an oracle that lives through every minute", func() {
	outcomes := map[string]int{}
	for seed := range uint64(300) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		change := oneOf(d, changes...)
		zone, begin, closed := must(time.LoadLocation(change[0])), at(change[1]+" 00:00").AddDate(0, 0, -7), make([]bool, lived)
		namespaces := [][]*Window{d.namespace(begin, zone, closed), d.namespace(begin, zone, closed)}
		threeAtNight := int(must(time.ParseInLocation(time.DateTime, change[1]+" 03:00:00", zone)).Sub(begin).Minutes())
		for range 12 {
			i := oneOf(d, unjudged+d.IntN(lived-unjudged), threeAtNight-300+d.IntN(400))
			now := minute(begin, i).Add(oneOf(d, 0, time.Second, time.Minute-time.Nanosecond))
			closure, wait := Judge(now, namespaces...), slices.Index(closed[i:], false)
			where := fmt.Sprintf("seed %d at %s", seed, now)
			opens := minute(begin, i+wait)
			if wait < 0 {
				opens = minute(begin, lived)
			}
			Expect(closure == nil).To(Equal(wait == 0), where)
			switch {
			case closure == nil:
				outcomes["open"]++
			case wait < 0:
				outcomes["closed to the end"]++
				Expect(closure.Opens).To(Or(BeZero(), BeTemporally(">=", opens)), where)
			case closure.Opens.IsZero():
				outcomes["out of sight"]++
				Expect(closure.Next).To(And(BeTemporally(">", now.Add(12*time.Hour)), BeTemporally("<=", opens)), where)
			default:
				outcomes["opens"]++
				Expect(closure.Opens).To(BeTemporally("==", opens), where)
			}
		}
	}
	for _, outcome := range []string{"open", "opens", "closed to the end"} {
		Expect(outcomes[outcome]).To(BeNumerically(">", 200), outcome)
	}
	Expect(outcomes["out of sight"]).To(BeNumerically("<", outcomes["opens"]/20))
})
