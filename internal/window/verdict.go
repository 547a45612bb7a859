package window

import (
	"fmt"
	"strings"
	"time"
)

// maxSteps bounds the search for an opening. It covers two weeks of a schedule that starts every minute.
const maxSteps = 20000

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
	s := newSearch(now, namespaces)
	by, next := s.closedAt(now)
	if by == nil {
		return nil
	}
	for range maxSteps {
		if !next.Before(never) {
			return &Closure{By: by}
		}
		closer, after := s.closedAt(next)
		if closer == nil {
			return &Closure{By: by, Opens: next, Next: next}
		}
		next = after
	}
	return &Closure{By: by, Next: next}
}

// search moves through time, and only forwards.
type search [][]cursor

type cursor struct {
	window *Window
	span
}

func newSearch(now time.Time, namespaces [][]*Window) search {
	s := make(search, len(namespaces))
	for i, windows := range namespaces {
		for _, w := range windows {
			s[i] = append(s[i], cursor{w, w.first(now)})
		}
	}
	return s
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
			for !c.end.After(t) {
				c.span = c.window.after(c.span)
			}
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
