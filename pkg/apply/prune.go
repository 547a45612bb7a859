package apply

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// extent is how much of what is dropped a prune may remove.
type extent int

const (
	// pruneChange follows an apply that succeeded.
	pruneChange extent = iota
	// pruneObstacles follows one that failed, and removes only what may be the cause.
	pruneObstacles
	// pruneEverything is for a ManagedResource that leaves the cluster.
	pruneEverything
)

// leaver is a dropped entry on its way through a prune.
type leaver struct {
	plan.Dropped
	result Result
}

// open reports whether the object is to be deleted, and nothing has been done about it yet.
func (l *leaver) open() bool { return l.result.Verb == plan.Delete && l.result.Err == nil }

func (l *leaver) postpone(action plan.Action) { l.result.Action, l.result.Pending = action, true }

func (p *pass) prune(ctx context.Context, extent extent) {
	leavers, waiting := p.leavers(extent)
	inParallel(leavers, func(_ int, l *leaver) { p.observe(ctx, l) })
	p.decideAll(ctx, leavers)
	if extent != pruneEverything {
		p.limit(leavers)
	}
	if extent == pruneObstacles {
		leavers = slices.DeleteFunc(leavers, func(l *leaver) bool { return !p.isUrgent(l) })
	}
	inParallel(leavers, func(_ int, l *leaver) { p.settle(ctx, l) })
	p.deleteInStages(ctx, leavers)

	for _, l := range slices.Concat(leavers, waiting) {
		l.result.shutOut = shutsOut(l.result.Err)
		if l.result.Err = redact(l.Entry.ID, l.result.Err); l.result.Err == nil && !l.result.Pending {
			delete(p.entries, l.Entry.ID)
		}
		if p.DryRun {
			l.result.Before = l.Live
		}
		p.results = append(p.results, l.result)
	}
}

// leavers returns the dropped entries to look at now, and those that wait for claims.
func (p *pass) leavers(extent extent) (now, waiting []*leaver) {
	for _, entry := range p.entries {
		if entry.Wanted() {
			continue
		}
		l := &leaver{plan.Dropped{Entry: entry, Keep: extent == pruneEverything && p.Owner.KeepsObjects()}, Result{Ref: entry.Ref, Dropped: true}}
		if p.AwaitClaims && !l.Keep && entry.State != inventory.Releasing {
			l.postpone(plan.Action{Verb: plan.Wait, Reason: "is about to be deleted"})
			waiting = append(waiting, l)
		} else {
			now = append(now, l)
		}
	}
	return now, waiting
}

// observe reads the object live, and the wanted objects that may be the same one.
func (p *pass) observe(ctx context.Context, l *leaver) {
	if l.Live, l.result.Err = p.Cluster.Get(ctx, l.Entry.Ref); l.Live == nil {
		return
	}
	aliases, declared := p.Owner.Aliases(p.desired, l.Entry.ID)
	l.Keep = l.Keep || declared
	for _, alias := range aliases {
		other, err := p.Cluster.Get(ctx, alias.Ref)
		if err != nil {
			l.result.Err = err
			return
		}
		l.Aliased = l.Aliased || other != nil && other.GetUID() == l.Live.GetUID()
	}
}

// decideAll reads the claims afresh, unless no delete hangs on them.
func (p *pass) decideAll(ctx context.Context, leavers []*leaver) {
	var doomed []*leaver
	for _, l := range leavers {
		if l.Claimant = ""; l.result.Err == nil {
			if l.result.Action = p.Owner.DecideDropped(l.Dropped); l.open() {
				doomed = append(doomed, l)
			}
		}
	}
	if len(doomed) == 0 {
		return
	}
	claims, err := p.Peers.claims(ctx)
	for _, l := range doomed {
		l.Claimant, l.result.Err = claims[l.Entry.ID], err
		l.result.Action = p.Owner.DecideDropped(l.Dropped)
		l.result.Pending = l.result.Verb == plan.HandOver
	}
}

func (p *pass) limit(leavers []*leaver) {
	// One that could not be read may be a delete too.
	doomed := slices.DeleteFunc(slices.Clone(leavers), func(l *leaver) bool { return !l.open() && l.result.Err == nil })
	if hold, held := p.Owner.LimitPrune(len(doomed), p.entries); held {
		for _, l := range doomed {
			l.postpone(hold)
		}
	}
}

func (p *pass) isUrgent(l *leaver) bool {
	return l.result.Verb == plan.Forget || l.Entry.State == inventory.Releasing || l.open() && plan.Obstructs(l.Entry.ID, l.Live, p.unapplied)
}

// deleteInStages goes on to a stage only when those before it are gone.
func (p *pass) deleteInStages(ctx context.Context, leavers []*leaver) {
	blocked, claimsAreFresh := false, true
	for _, stage := range plan.PruneStages(leavers, func(l *leaver) inventory.ID { return l.Entry.ID }) {
		going := goingOf(leavers)
		inParallel(stage, func(_ int, l *leaver) {
			if l.open() && blocked {
				l.postpone(plan.Action{Verb: plan.Wait, Reason: waitsItsTurn})
			} else if l.open() {
				if hold, held := p.guard(ctx, l.Entry.ID, l.Live, going); held {
					l.postpone(hold)
				}
			}
		})
		doomed := slices.DeleteFunc(slices.Clone(stage), func(l *leaver) bool { return !l.open() })
		if !claimsAreFresh || slices.ContainsFunc(doomed, func(l *leaver) bool { return p.Owner.Guards(l.Entry.ID, l.Live) }) {
			p.decideAll(ctx, doomed)
		}
		if !p.DryRun {
			inParallel(doomed, func(_ int, l *leaver) { p.delete(ctx, l) })
			blocked = blocked || slices.ContainsFunc(stage, func(l *leaver) bool { return l.result.Err != nil || l.result.Pending })
			claimsAreFresh = claimsAreFresh && len(doomed) == 0
		}
	}
}

// goingOf returns what graft is deleting. It holds for one stage only: an
// object may turn out to be another's when its own turn comes.
func goingOf(leavers []*leaver) sets.Set[types.UID] {
	going := sets.New[types.UID]()
	for _, l := range leavers {
		if l.open() {
			going.Insert(l.Live.GetUID())
		}
	}
	return going
}

const waitsItsTurn = "is deleted once the objects before it are gone"

// Queued reports whether the object only waits for other dropped objects.
func (r Result) Queued() bool { return r.Reason == waitsItsTurn }
