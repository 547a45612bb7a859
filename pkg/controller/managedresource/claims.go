package managedresource

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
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
	return waited < claimWait || r.aPeerIsUnread(ctx, p, waited >= longestClaimWait)
}

// aPeerIsUnread reports whether a ManagedResource of the same cluster has a
// change whose claims are not yet recorded, as after a restart or under load.
func (r *reconciler) aPeerIsUnread(ctx context.Context, p *pass, overdue bool) bool {
	var list resourcesv1alpha1.ManagedResourceList
	if err := r.cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return !overdue
	}
	for i := range list.Items {
		peer, name := &list.Items[i], client.ObjectKeyFromObject(&list.Items[i])
		a := r.assign(peer)
		if name == p.name || a.idle || a.leaving || a.ignored || r.locate(p.route, peer.Namespace, a.class) != apply.SameCluster {
			continue
		}
		// Otherwise a steady stream of new ones could put every delete off.
		cameLater := peer.CreationTimestamp.After(p.memory.leavingSince.Add(claimWait))
		route, _ := r.Pool.Get(peer.Namespace, a.class)
		if seen, queued := r.tracker.seen(name); !route.Elsewhere && !cameLater && (queued || !overdue) && seen != inputsOf(ctx, r.cache, peer) {
			return true
		}
	}
	return false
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
