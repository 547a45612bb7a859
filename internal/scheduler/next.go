package scheduler

import "time"

const (
	// Soon is the delay of a pass that only has to see what happened meanwhile.
	Soon          = 20 * time.Millisecond
	shortestRetry = 200 * time.Millisecond
)

// Backoff is the share of the time in trouble so far that the next try waits.
type Backoff float64

// The backoffs. A pass that left nothing to do has none.
const (
	AfterFailure Backoff = 1
	WhilePending Backoff = 0.25
)

// Next is what the time of the next pass depends on.
type Next struct {
	Backoff       Backoff
	TroubledSince time.Time
	// PendingUntil, while it lies ahead, is when what is pending can go on.
	PendingUntil time.Time
	// PeriodStart keeps the period's rhythm, however often a pass is woken in between.
	PeriodStart time.Time
	// Deadlines bring the pass forward. Those that are zero do not count.
	Deadlines []time.Time
}

// Delay returns how long it is until the next pass: at least Soon, and at most a period.
func (n Next) Delay(now time.Time, period time.Duration) time.Duration {
	var delay time.Duration
	switch {
	case n.Backoff == 0:
		delay = period - now.Sub(n.PeriodStart)%period
	case n.Backoff == WhilePending && n.PendingUntil.After(now):
		delay = n.PendingUntil.Sub(now)
	default:
		delay = max(time.Duration(float64(now.Sub(n.TroubledSince))*float64(n.Backoff)), shortestRetry)
	}
	for _, deadline := range n.Deadlines {
		if !deadline.IsZero() {
			delay = min(delay, deadline.Sub(now))
		}
	}
	return max(min(delay, period), Soon)
}
