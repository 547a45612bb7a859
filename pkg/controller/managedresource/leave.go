package managedresource

import (
	"context"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/scheduler"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// setPatience is how long a child waits for its Set without saying so. The answer usually follows the delete at once.
const setPatience = 2 * time.Second

// leave deletes or releases the objects of a ManagedResource that is being deleted or
// has changed class, and then takes the finalizer off. It needs no Secret.
func (r *reconciler) leave(ctx context.Context, p *pass) (report, error) {
	stored := inventory.Read(p.mr.Status.Resources)
	if len(stored) == 0 {
		return report{}, r.finishLeaving(ctx, p)
	}
	departure, err := r.decideDeparture(ctx, p)
	if err != nil {
		return report{update: leaving(nil, causeOfSourceError(err), err.Error()), backoff: scheduler.AfterFailure}, nil
	}
	if waiting, found := r.awaitedDecision(p, departure); found {
		return waiting, nil
	}

	entries, releases := plan.Leave(stored), departure.Disposal == protect.Release
	owner, badPolicy := r.readPolicies(p)
	switch unusable := p.route.Usable(); {
	case unusable != nil && (releases || p.route.Abandoned):
		return r.abandon(ctx, p, owner, entries, unusable)
	case unusable != nil:
		return report{update: leaving(entries, causeOfUnusable(unusable), unusable.Error())}, nil
	case badPolicy != nil && !releases: // No policy bears on a release.
		return report{update: leaving(entries, status.BadInput, badPolicy.Error())}, nil
	}
	options := r.guard(p, apply.Options{
		AwaitClaims: r.awaitsClaims(ctx, p, entries), Release: releases, Cause: departure.Cause, Confirmed: departure.Confirmed,
	}, checksumOf(p.mr))
	if dependent := r.awaitedDependent(ctx, p); dependent != "" && !releases {
		message := fmt.Sprintf("Waiting for ManagedResource %s, which depends on this one, to be deleted first.", dependent)
		return report{update: leaving(entries, status.Dependency, message), backoff: scheduler.WhilePending}, nil
	}
	// Store the entries as leaving before deleting, so that other ManagedResources may adopt them.
	if !maps.EqualFunc(stored, entries, func(a, b inventory.Entry) bool { return a.State == b.State }) || !isLeaving(&p.mr.Status) {
		if err := p.writeStatus(ctx, leaving(entries, status.Pruning, "The objects are being removed.")); err != nil {
			return report{}, err
		}
	}
	return r.removeObjects(ctx, p, owner, entries, options)
}

// decideDeparture reads live whatever a delete would rest on.
func (r *reconciler) decideDeparture(ctx context.Context, p *pass) (departure protect.Departure, err error) {
	seen := protect.Circumstances{ClassEdited: protect.ClassWasEdited(p.mr), SetExists: true, MayBeSameCluster: r.cannotTellClustersApart(p)}
	if departure = protect.DecideDeparture(p.mr, seen); departure.Disposal == protect.AwaitSet {
		seen.SetExists, err = r.setExists(ctx, p.mr)
	}
	if departure.Disposal != protect.Release && err == nil {
		seen.DefinitionTerminating, err = r.definitions.Terminating(ctx)
	}
	return protect.DecideDeparture(p.mr, seen), err
}

// setExists asks with a list, since a shard has no other right to Sets.
func (r *reconciler) setExists(ctx context.Context, child *resourcesv1alpha1.ManagedResource) (bool, error) {
	owner, found := protect.SetOf(child), &metav1.PartialObjectMetadataList{}
	found.SetGroupVersionKind(graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.SetKind + "List"))
	err := r.live.List(ctx, found, client.InNamespace(child.Namespace), client.MatchingFields{metav1.ObjectNameField: owner.Name})
	if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return false, fmt.Errorf("cannot read ManagedResourceSet %s: %w", owner.Name, err)
	}
	return len(found.Items) > 0 && found.Items[0].UID == owner.UID, nil
}

// awaitedDecision reports a wait that leaves the inventory as it is, since the objects may well stay.
func (r *reconciler) awaitedDecision(p *pass, departure protect.Departure) (report, bool) {
	waiting := report{backoff: scheduler.WhilePending}
	switch message := r.awaitedClass(p); {
	case departure.Disposal == protect.AwaitSet:
		if r.clock.Since(p.memory.troubledSince) >= setPatience {
			waiting.update = leaving(nil, status.AwaitingSet, fmt.Sprintf("Waiting for ManagedResourceSet %s to say whether the objects go or stay; "+
				"see its status, or set spec.keepObjects to keep them.", protect.SetOf(p.mr).Name))
		}
		return waiting, true
	case message != "" && !ptr.Deref(p.mr.Spec.KeepObjects, false):
		waiting.update = leaving(nil, status.HandOver, message)
		return waiting, true
	default:
		return report{}, false
	}
}

func (r *reconciler) removeObjects(ctx context.Context, p *pass, owner *plan.Owner, entries inventory.Inventory, options apply.Options) (report, error) {
	p.memory.track(p.name, owner, entries, r.wake)
	done := scheduler.AtCluster(ctx)
	outcome := r.newApplier(p, owner).Remove(ctx, entries, options)
	done()
	r.announce(ctx, p, outcome, nil)
	if outcome.Complete() {
		return report{}, r.finishLeaving(ctx, p)
	}
	// A cluster may answer the probe and refuse all else, as when graft's rights are gone.
	if refusal := outcome.ShutOut(); p.memory.staysShutOut(refusal != nil, r.clock.Now()) && p.route.Abandoned {
		return r.abandon(ctx, p, owner, outcome.Inventory, refusal)
	}
	p.memory.track(p.name, owner, outcome.Inventory, r.wake)
	p.memory.startWatches(ctx, anyEntry, 0)
	unfinished, cause := describeUnfinished(outcome.Results, nil), outcome.Cause()
	waiting := report{update: leaving(outcome.Inventory, cause, unfinished.Message), backoff: scheduler.WhilePending, deadlines: r.deadlinesOf(p.memory, outcome)}
	return waiting.suspendedAs(resourcesv1alpha1.ReasonDeletionPending, p.suspensions), nil
}

// finishLeaving ends the pass, with errReassigned if all is well. It empties the inventory first,
// if the ManagedResource lives on: the next class's cluster must not inherit it.
func (r *reconciler) finishLeaving(ctx context.Context, p *pass) error {
	if p.mr.DeletionTimestamp == nil || len(p.mr.Finalizers) > 1 {
		message := fmt.Sprintf("Nothing is left to remove in the cluster of class %s.", p.class)
		if err := p.writeStatus(ctx, leaving(inventory.Inventory{}, status.None, message)); err != nil {
			return err
		}
	}
	if err := p.removeFinalizer(ctx, p.class); err != nil {
		return err
	}
	r.tracker.forget(p.name)
	return errReassigned
}
