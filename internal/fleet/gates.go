package fleet

import "slices"

// gates each report whether an action has to wait. A new reason to wait is one more entry.
var gates = []func(*Plan, Action) bool{lacksRevision, isPaused, isOutOfTurn}

func (p *Plan) admits(a Action) bool {
	return !slices.ContainsFunc(gates, func(waits func(*Plan, Action) bool) bool { return waits(p, a) })
}

// lacksRevision lets repairs and removals through: a broken template must not hold up a Target's removal.
func lacksRevision(p *Plan, a Action) bool { return p.Obstacle != nil && a.givesContent() }

func isPaused(p *Plan, a Action) bool { return RolloutOf(p.Set).Paused && a.givesContent() }

func isOutOfTurn(_ *Plan, a Action) bool { return a.givesContent() && !a.inTurn }

func (a Action) givesContent() bool { return a.Verb == Create || a.Verb == Promote }
