package managedresource

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/scheduler"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

const (
	// claimWait is how long a delete waits for a ManagedResource that was edited at the same time.
	claimWait = 2 * time.Second
	// longestClaimWait bounds the wait for one that has been edited, but whose pass does not get through.
	// One that waits for memory is waited for in any case: its turn is sure to come.
	longestClaimWait = time.Minute
)

// awaitsClaims reports whether it is too early to delete: an object that moves
// between two ManagedResources may leave the one just before it joins the other.
func (r *reconciler) awaitsClaims(ctx context.Context, p *pass, entries inventory.Inventory) bool {
	hasDropped := false
	for _, entry := range entries {
		hasDropped = hasDropped || entry.State == inventory.Leaving
	}
	if !hasDropped {
		return false
	}
	if p.memory.leavingSince.IsZero() {
		p.memory.leavingSince = r.clock.Now()
	}
	waited := r.clock.Since(p.memory.leavingSince)
	// A long start has given no peer a chance, and so does not count as waiting for one.
	return waited < claimWait || !r.isInformed() || r.aPeerIsUnread(ctx, p, min(waited, r.clock.Since(r.firstInformed())) >= longestClaimWait)
}

// aPeerIsUnread reports whether a ManagedResource of the same cluster has a
// change whose claims are not yet recorded, as after a restart or under load.
func (r *reconciler) aPeerIsUnread(ctx context.Context, p *pass, overdue bool) bool {
	peer := &resourcesv1alpha1.ManagedResource{}
	for name := range r.unread.all {
		isNear := name != p.name && r.cache.Get(ctx, name, peer, client.UnsafeDisableDeepCopy) == nil &&
			r.locate(p.route, peer.Namespace, r.assign(peer).class) == apply.SameCluster
		if !isNear || !r.isUnread(ctx, name) {
			continue
		}
		// Otherwise a steady stream of new ones could put every delete off.
		cameLater := peer.CreationTimestamp.After(p.memory.leavingSince.Add(claimWait))
		if _, queued := r.tracker.seen(name); !cameLater && (queued || !overdue) {
			return true
		}
	}
	return false
}

// isUnread reports whether a ManagedResource is served here, and has a change whose claims are not yet recorded. Any other it strikes off.
func (r *reconciler) isUnread(ctx context.Context, name types.NamespacedName) bool {
	noted, isNoted := r.unread.names.Load(name)
	if !isNoted {
		return false
	}
	peer := &resourcesv1alpha1.ManagedResource{}
	if r.cache.Get(ctx, name, peer, client.UnsafeDisableDeepCopy) == nil {
		a := r.assign(peer)
		route, served := r.Pool.Get(peer.Namespace, a.class)
		if seen, _ := r.tracker.seen(name); served && !route.Elsewhere && !a.idle && !a.leaving && !a.ignored && seen != inputsOf(ctx, r.cache, peer) {
			return true
		}
	}
	r.unread.names.CompareAndDelete(name, noted)
	return false
}

// suspects are the ManagedResources that may have such a change. They spare a prune the look at all others.
type suspects struct {
	// names has the number of the last note on each, so that none is struck off for what was seen before that.
	names sync.Map
	notes atomic.Int64
}

func (s *suspects) note(name types.NamespacedName) { s.names.Store(name, s.notes.Add(1)) }

func (s *suspects) all(yield func(types.NamespacedName) bool) {
	for name := range s.names.Range {
		if !yield(name.(types.NamespacedName)) {
			return
		}
	}
}

// waitBeforeLeaving returns for how long a pass over a ManagedResource that leaves could only wait, at the price of requests.
func (r *reconciler) waitBeforeLeaving(ctx context.Context, p *pass) time.Duration {
	const poll = 10 * scheduler.Soon
	switch m := p.memory; {
	case !p.leaving:
		return 0
	case !r.isInformed():
		return poll
	case m.onlyAwaitsClaims && m.inputs == p.inputs && r.tracker.isCurrent(p.mr) && p.route.Usable() == nil && r.awaitsClaims(ctx, p, m.inventory()):
		return max(claimWait-r.clock.Since(m.leavingSince), poll)
	default:
		return 0
	}
}

func (r *reconciler) isInformed() bool { return r.Informed == nil || r.Informed() }

// waitsInSilence reports whether a child has nothing left to do but deletes that wait for claims, as they do in every upgrade.
// Saying so would be one write in five. Stored at once is what a crash must not lose: that a Job has run, or that a revision on trial made an object.
func (r *reconciler) waitsInSilence(p *pass, c *change, outcome apply.Outcome) bool {
	isWorthSaying := func(result apply.Result) bool {
		return result.Err != nil || hooks.Runs(result.ID) || result.Verb == plan.Create && outcome.Inventory[result.ID].Created ||
			result.Dropped && result.Verb != plan.Wait ||
			!result.Dropped && (result.Pending || result.Verb != plan.Create && result.Verb != plan.Update)
	}
	return p.isChild() && c.awaitsClaims && c.run.State == "" && len(p.suspensions) == 0 && r.clock.Since(p.memory.leavingSince) < longestClaimWait &&
		status.Echoed(p.mr) == p.inputs && status.Of(p.mr).Cause == status.None && !slices.ContainsFunc(outcome.Results, isWorthSaying)
}

// setAsPeer returns the name under which passes wait on a Set. No ManagedResource can have it.
func setAsPeer(set types.NamespacedName) types.NamespacedName {
	return types.NamespacedName{Namespace: set.Namespace, Name: "set/" + set.Name}
}

// claimsMayHaveChanged wakes those whose deletes a Set has held, when its spec, Secrets or Targets change.
func (r *reconciler) claimsMayHaveChanged() handler.EventHandler {
	type set = graftv1alpha1.ManagedResourceSet
	wake := func(changed client.Object) {
		for _, name := range r.tracker.waitersOf(setAsPeer(client.ObjectKeyFromObject(changed))) {
			r.wake(name)
		}
	}
	return handler.Funcs{
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ queue) {
			if before, after := e.ObjectOld.(*set), e.ObjectNew.(*set); before.Generation != after.Generation || before.Status.ObservedInputs != after.Status.ObservedInputs {
				wake(after)
			}
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ queue) { wake(e.Object) },
	}
}
