package window

import "time"

// never is later than any search goes.
var never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// longestPause is more than the time between two starts of any schedule.
const longestPause = 9 * 365 * 24 * time.Hour

// cursor is at one span of a window, and moves only forwards.
type cursor struct {
	window *Window
	// start and end are the span's. Its end is no part of it.
	start, end time.Time
	// scheduled is the reading of the wall clock that the schedule gave for it.
	scheduled time.Time
	// lookups counts how often the schedule was asked.
	lookups int
}

// newCursor is at or before the first span that matters at a time.
func newCursor(w *Window, now time.Time) cursor {
	c := cursor{window: w, end: never}
	switch {
	case w.Fault != nil:
	case w.schedule != nil:
		c.end, c.scheduled = now, wallClock(now, w.zone).Add(-min(w.Spec.Duration.Duration, longestPause)-longestJump)
	default:
		if w.Spec.From != nil {
			c.start = w.Spec.From.Time
		}
		if w.Spec.Until != nil {
			c.end = w.Spec.Until.Time
		}
	}
	return c
}

// moveTo goes to a span that lasts at a time, or else to the first that starts later.
func (c *cursor) moveTo(t time.Time) {
	for w := c.window; !c.end.After(t); {
		if w.schedule == nil {
			c.start, c.end = never, never
			return
		}
		// Of the spans that have started, the last ends last, so the others do not matter.
		c.scheduled = c.lastStart(c.next(c.scheduled), wallClock(t, w.zone))
		c.start = firstShowing(c.scheduled, w.zone)
		c.end = firstShowing(wallClock(c.start, w.zone).Add(w.Spec.Duration.Duration), w.zone)
	}
}

// lastStart returns the last start up to a limit, unless the one that it is given is later.
// The library looks only forwards, and a year can have half a million starts, so it bisects.
func (c *cursor) lastStart(start, limit time.Time) time.Time {
	for probe := start; limit.Sub(start) >= time.Minute; probe = start.Add(limit.Sub(start) / 2) {
		if next := c.next(probe); next.After(limit) {
			limit = probe
		} else {
			start = next
		}
	}
	return start
}

func (c *cursor) next(wall time.Time) time.Time {
	c.lookups++
	return c.window.schedule.next(wall)
}
