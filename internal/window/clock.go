package window

import "time"

// longestJump is the most that the clocks of any zone change at once.
const longestJump = 3 * time.Hour

// wallClock returns what a zone's clocks show at an instant, as a time in UTC.
func wallClock(instant time.Time, zone *time.Location) time.Time {
	return instant.UTC().Add(offsetAt(instant, zone))
}

// firstShowing returns the first instant at which a zone's clocks show a time, or have jumped past it.
// time.Date leaves open which of two it gives.
func firstShowing(wall time.Time, zone *time.Location) time.Time {
	const day = 24 * time.Hour
	byOldOffset, byNewOffset := wall.Add(-offsetAt(wall.Add(-day), zone)), wall.Add(-offsetAt(wall.Add(day), zone))
	for _, instant := range []time.Time{byOldOffset, byNewOffset} {
		if wallClock(instant, zone).Equal(wall) {
			return instant
		}
	}
	jump, _ := byOldOffset.In(zone).ZoneBounds()
	return jump.UTC()
}

func offsetAt(instant time.Time, zone *time.Location) time.Duration {
	_, seconds := instant.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}
