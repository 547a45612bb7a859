package window

import (
	"fmt"
	"strings"
	"time"
)

// The search for an opening ends at either bound, since every pass of a Set that waits repeats it.
const (
	horizon = 2 * 365 * 24 * time.Hour
	// maxLookups covers a weekend of a schedule that starts every minute and lasts for one.
	maxLookups = 4000
)

// Closure is the verdict that no change is allowed.
type Closure struct {
	// By is a window that denies, or else the Allow that opens next.
	By *Window
	// Opens is when a change is next allowed, or zero if no such time is in sight.
	Opens time.Time
	// Next is when to ask again, or zero if time alone changes nothing.
	Next time.Time
}

// Judge returns nil if the windows allow a change. They come by namespace: an Allow of one does not stand in for another's.
func Judge(now time.Time, namespaces ...[]*Window) *Closure {
	return newSearch(now, namespaces).judge(now)
}

// search has a cursor for each window, by namespace.
type search [][]cursor

func newSearch(now time.Time, namespaces [][]*Window) search {
	s := make(search, len(namespaces))
	for i, windows := range namespaces {
		for _, w := range windows {
			s[i] = append(s[i], newCursor(w, now))
		}
	}
	return s
}

func (s search) judge(now time.Time) *Closure {
	by, next := s.closedAt(now)
	if by == nil {
		return nil
	}
	for next.Before(never) {
		closer, after := s.closedAt(next)
		switch {
		case closer == nil:
			return &Closure{By: by, Opens: next, Next: next}
		case after.Before(never) && (next.Sub(now) > horizon || s.lookups() > maxLookups):
			return &Closure{By: by, Next: after}
		}
		next = after
	}
	return &Closure{By: by}
}

func (s search) lookups() (sum int) {
	for _, cursors := range s {
		for i := range cursors {
			sum += cursors[i].lookups
		}
	}
	return sum
}

// closedAt returns the window that forbids a change for the longest from a time on, and until when. It is nil if none does.
func (s search) closedAt(t time.Time) (by *Window, until time.Time) {
	closes := func(w *Window, end time.Time) {
		if end.After(t) && end.After(until) {
			by, until = w, end
		}
	}
	for _, cursors := range s {
		var soonest *cursor
		for i := range cursors {
			c := &cursors[i]
			c.moveTo(t)
			if !c.window.denies() && (soonest == nil || c.start.Before(soonest.start)) {
				soonest = c
			} else if c.window.denies() && !c.start.After(t) {
				closes(c.window, c.end)
			}
		}
		if soonest != nil {
			closes(soonest.window, soonest.start)
		}
	}
	return by, until
}

// String reads: "ChangeWindow fleet/year-end (stock-taking) denies changes; the next opening is at 2027-01-04T00:00:00Z".
func (c *Closure) String() string {
	name := "ChangeWindow " + c.By.Namespace + "/" + c.By.Name
	if reason := strings.Join(strings.Fields(c.By.Spec.Reason), " "); reason != "" {
		name += " (" + reason + ")"
	}
	opening := "no opening is in sight"
	if !c.Opens.IsZero() {
		opening = "the next opening is at " + c.Opens.UTC().Format(time.RFC3339)
	}
	switch {
	case c.By.Fault != nil:
		return fmt.Sprintf("%s denies changes until it is mended: %v", name, c.By.Fault)
	case c.By.denies():
		return name + " denies changes; " + opening
	default:
		return name + " allows changes only while it is open; " + opening
	}
}
