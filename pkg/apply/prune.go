package apply

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/claims"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// extent is how much of what is dropped a prune may remove.
type extent int

const (
	// pruneAll follows an apply that succeeded.
	pruneAll extent = iota
	// pruneObstacles follows one that failed, and removes only what may be the cause.
	pruneObstacles
)

// pruneItem is a dropped object on its way through a prune.
type pruneItem struct {
	plan.Dropped
	cause  graftv1alpha1.JournalCause
	result Result
	// statefulSet is set on a PersistentVolumeClaim that goes with one.
	statefulSet *pruneItem
	// hasUnrecordedVolumes is set on a StatefulSet whose stored entry lacks some of those claims.
	hasUnrecordedVolumes bool
	// promised says that a Set has claimed it in this pass.
	promised bool
	// claimsAsked is when the claims were last read for it.
	claimsAsked time.Time
}

// deletable reports whether the object is to be deleted, and nothing has held or refused that.
func (i *pruneItem) deletable() bool { return i.result.Verb == plan.Delete && i.result.Err == nil }

// propagation does not wait for the pods of a hook that has ended.
func (i *pruneItem) propagation() metav1.DeletionPropagation {
	if i.Entry.Hook.State == inventory.HookSucceeded {
		return metav1.DeletePropagationBackground
	}
	return plan.Propagation(i.Entry.ID)
}

func (i *pruneItem) postpone(action plan.Action) { i.result.Action, i.result.Pending = action, true }

// prune reads the dropped objects, decides, applies the policies that hold deletes, and only then writes.
func (p *pass) prune(ctx context.Context, extent extent) {
	items, waiting := p.pruneItems()
	inParallel(items, func(_ int, item *pruneItem) { p.observe(ctx, item) })
	p.decideAll(ctx, items)
	if !p.leaving {
		p.holdOverLimit(items)
	}
	if extent == pruneObstacles {
		items = slices.DeleteFunc(items, func(item *pruneItem) bool { return !p.isUrgent(item) })
	}
	items = append(items, p.volumeItems(ctx, items)...)
	p.holdProtected(items)
	p.holdSuspended(items)

	// A Namespace or a definition is announced in its stage, once the guard has let it pass.
	p.announcePrune(ctx, slices.DeleteFunc(slices.Clone(items), func(item *pruneItem) bool { return item.deletable() && p.isGuarded(item) }))
	inParallel(items, func(_ int, item *pruneItem) { p.releaseOrFinalize(ctx, item) })
	p.deleteInStages(ctx, items)
	p.reportPrune(slices.Concat(items, waiting))
}

// pruneItems returns the dropped entries to look at now, and those that wait for claims.
func (p *pass) pruneItems() (now, waiting []*pruneItem) {
	keep, cause := false, graftv1alpha1.CauseLeftBundle
	if p.leaving {
		keep, cause = p.Release || p.Owner.KeepsObjects(), cmp.Or(p.Cause, graftv1alpha1.CauseResourceDeleted)
	}
	for _, entry := range p.entries {
		if entry.Wanted() || p.spares != nil && p.spares(entry) {
			continue
		}
		item := &pruneItem{Dropped: plan.Dropped{Entry: entry, Keep: keep}, cause: cause, result: Result{Ref: entry.Ref, Dropped: true}}
		if p.AwaitClaims && !keep && entry.State != inventory.Releasing {
			item.postpone(plan.Action{Verb: plan.Wait, Reason: "is about to be deleted"})
			waiting = append(waiting, item)
		} else {
			now = append(now, item)
		}
	}
	return now, waiting
}

// decideAll reads the claims afresh, unless no delete depends on them.
func (p *pass) decideAll(ctx context.Context, items []*pruneItem) {
	var deletes []*pruneItem
	for _, item := range items {
		item.Keep = item.Keep && item.Claimant == "" // A claim that made it so may have ended.
		if item.Claimant, item.ClaimantKind, item.Doubt = "", "", ""; item.result.Err == nil {
			if item.result.Action = p.Owner.DecideDropped(item.Dropped); item.deletable() {
				deletes = append(deletes, item)
			}
		}
	}
	if len(deletes) == 0 {
		return
	}
	var ids []inventory.ID
	for _, item := range deletes {
		if ids = append(ids, item.Entry.ID); item.statefulSet != nil {
			ids = append(ids, item.GoesWith)
		}
	}
	asked := time.Now()
	found, err := p.Peers.Of(ctx, ids)
	for _, item := range deletes {
		item.claimsAsked, item.result.Err = asked, err
		if claim := cmp.Or(found[item.Entry.ID], found[item.GoesWith]); item.result.Hook != "" {
			p.yieldHookTo(claim, item)
		} else if claim.Kind != "" {
			p.yieldTo(claim, item)
		} else if err == nil && p.entries[cmp.Or(item.GoesWith, item.Entry.ID)].Promised {
			item.Keep = true
			item.result.Action = p.Owner.DecideDropped(item.Dropped)
		}
	}
}

func (p *pass) yieldTo(claim claims.Claim, item *pruneItem) {
	item.ClaimantKind, item.Claimant = claim.Claimant()
	item.Doubt, item.result.RetryAt = claim.Doubt, claim.Until
	item.Keep = claim.Releases(p.leaving)
	item.result.Action = p.Owner.DecideDropped(item.Dropped)
	item.result.Pending = item.result.Verb == plan.HandOver
	item.promised = p.leaving && claim.Kind == graftv1alpha1.SetKind && claim.Doubt == ""
}

// yieldHookTo releases a hook that another bundle wants. The bundle's own Set has it for this very run.
func (p *pass) yieldHookTo(claim claims.Claim, item *pruneItem) {
	if claim.Kind != "" && !claim.Successor && claim.Doubt == "" {
		item.Claimant, item.ClaimantKind, item.Keep = claim.Name.String(), claim.Kind, true
		item.result.Action = p.Owner.DecideDropped(item.Dropped)
	}
}

func (p *pass) isUrgent(item *pruneItem) bool {
	return item.result.Verb == plan.Forget && len(item.Entry.VolumeClaims) == 0 || item.Entry.State == inventory.Releasing ||
		item.deletable() && plan.Obstructs(item.Entry.ID, item.Live, p.unapplied)
}

// deleteInStages goes on to a stage only when those before it are gone.
func (p *pass) deleteInStages(ctx context.Context, items []*pruneItem) {
	blocked, claimsAreFresh := false, true
	for _, stage := range p.pruneStages(items) {
		going := uidsToDelete(items)
		inParallel(stage, func(_ int, item *pruneItem) { p.admit(ctx, item, blocked, going) })
		deletes := slices.DeleteFunc(slices.Clone(stage), func(item *pruneItem) bool { return !item.deletable() })
		p.announcePrune(ctx, deletes)
		if !claimsAreFresh || slices.ContainsFunc(deletes, p.needsFreshClaims) {
			p.decideAll(ctx, deletes)
		}
		claimsAreFresh = !p.writer.prune(ctx, deletes) && claimsAreFresh
		blocked = blocked || slices.ContainsFunc(stage, func(item *pruneItem) bool { return p.writer.waitsFor(item.result) })
	}
}

// pruneStages reverses the waves too, under the policy hooks=run. The live object tells its wave, so that needs no Secret.
func (p *pass) pruneStages(items []*pruneItem) (stages [][]*pruneItem) {
	for _, wave := range plan.PruneWaves(items, func(item *pruneItem) (inventory.ID, int) {
		if item.statefulSet != nil {
			item = item.statefulSet
		}
		if item.Live == nil || !p.Owner.Policies.RunHooks {
			return item.Entry.ID, 0
		}
		return item.Entry.ID, hooks.WaveOf(item.Live)
	}) {
		stages = append(stages, plan.PruneStages(wave, func(item *pruneItem) inventory.ID { return item.Entry.ID })...)
	}
	return stages
}

// admit makes the checks that have to wait for an object's own stage.
func (p *pass) admit(ctx context.Context, item *pruneItem, blocked bool, going sets.Set[types.UID]) {
	switch {
	case !item.deletable():
	case item.statefulSet != nil && item.statefulSet.stays():
		item.result.Action = plan.Action{Verb: plan.Forget, Reason: "stays with " + item.GoesWith.String()}
	case blocked:
		item.postpone(plan.Action{Verb: plan.Wait, Reason: "is deleted once the objects before it are gone"})
		item.result.queued = true
	default:
		if hold, held := p.guard(ctx, item.Entry.ID, item.Live, going); held {
			item.postpone(hold)
		}
	}
}

// needsFreshClaims reports whether a guard, or a slow journal, has come between the look at the claims and the delete.
func (p *pass) needsFreshClaims(item *pruneItem) bool {
	return p.isGuarded(item) || time.Since(item.claimsAsked) > time.Second
}

func (p *pass) isGuarded(item *pruneItem) bool { return p.Owner.Guards(item.Entry.ID, item.Live) }

// uidsToDelete holds for one stage only: an object may turn out to be another's when its own turn comes.
func uidsToDelete(items []*pruneItem) sets.Set[types.UID] {
	going := sets.New[types.UID]()
	for _, item := range items {
		if item.deletable() {
			going.Insert(item.Live.GetUID())
		}
	}
	return going
}

// reportPrune removes the entries of what is done with. A StatefulSet's stays until its claims are too.
func (p *pass) reportPrune(items []*pruneItem) {
	unfinished := sets.New[inventory.ID]()
	// A held deletion may yet be called off, so it goes on claiming what it shares with others.
	isHeld := p.leaving && slices.ContainsFunc(items, func(item *pruneItem) bool { return item.result.Cause == status.Protected })
	for _, item := range items {
		if item.result.unfinished() || isHeld && item.result.Verb == plan.Forget && item.Live != nil {
			unfinished.Insert(item.Entry.ID, item.GoesWith)
		}
		if entry := p.entries[cmp.Or(item.GoesWith, item.Entry.ID)]; item.promised {
			entry.Promised = true
			p.entries[entry.ID] = entry
		}
	}
	for _, item := range items {
		if !unfinished.Has(item.Entry.ID) {
			delete(p.entries, item.Entry.ID)
		}
		p.writer.describe(&item.result, nil, item.Live, nil)
		p.report(item.result)
	}
}
