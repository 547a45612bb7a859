package managedresource

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/ptr"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/scheduler"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// leave deletes or releases the objects of a ManagedResource that is being deleted or
// has changed class, and then takes the finalizer off. Only delete hooks need a Secret.
func (r *reconciler) leave(ctx context.Context, p *pass) (report, error) {
	if err := p.noteRetry(ctx); err != nil {
		return report{}, err
	}
	stored := inventory.Read(p.mr.Status.Resources)
	if run := hooks.RunOf(&p.mr.Status); len(stored) == 0 && (run.Operation != hooks.Delete || !run.Underway()) {
		return report{}, r.finishLeaving(ctx, p)
	}
	departure, err := r.decideDeparture(ctx, p)
	if err != nil {
		return report{update: leaving(nil, causeOfSourceError(err), err.Error()), backoff: scheduler.AfterFailure}, nil
	}
	if waiting, found := r.awaitedDecision(ctx, p, departure.Departure); found {
		return waiting, nil
	}

	entries, releases := plan.Leave(stored), departure.Disposal == protect.Release
	owner, badPolicy := r.readPolicies(p)
	switch unusable := p.route.Usable(); {
	case unusable != nil && (owner.KeepsObjects() && !departure.hasSuccessor || p.route.Abandoned):
		return r.abandon(ctx, p, owner, entries, departure.Cause, unusable)
	case unusable != nil:
		return report{update: leaving(entries, causeOfUnusable(unusable), unusable.Error())}, nil
	case badPolicy != nil && !releases: // No policy bears on a release.
		return report{update: leaving(entries, status.BadInput, badPolicy.Error())}, nil
	case releases && !departure.hasSuccessor:
		p.suspensions = nil // A release undoes no emergency edit, but a successor would.
	}
	options := r.guard(p, apply.Options{
		AwaitClaims: r.awaitsClaims(ctx, p, entries), Release: releases, Cause: departure.Cause, Confirmed: departure.Confirmed,
	}, func() string { return checksumOf(p.mr) })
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
	if waiting, err := r.runDeleteHooks(ctx, p, owner, entries, options); waiting != nil || err != nil {
		return ptr.Deref(waiting, report{}), err
	}
	return r.removeObjects(ctx, p, owner, entries, options)
}

func (r *reconciler) removeObjects(ctx context.Context, p *pass, owner *plan.Owner, entries inventory.Inventory, options apply.Options) (report, error) {
	p.memory.track(p.name, owner, entries, r.wake)
	done := scheduler.AtCluster(ctx)
	outcome := r.newApplier(p, owner).Remove(ctx, entries, options)
	done()
	if outcome.Complete() {
		r.announce(ctx, p, outcome, nil)
		return report{}, r.finishLeaving(ctx, p)
	}
	// A cluster may answer the probe and refuse all else, as when graft's rights are gone.
	if refusal := outcome.ShutOut(); p.memory.staysShutOut(refusal != nil, r.clock.Now()) && p.route.Abandoned {
		r.announce(ctx, p, outcome, nil)
		return r.abandon(ctx, p, owner, outcome.Inventory, options.Cause, refusal)
	}
	p.memory.onlyAwaitsClaims = options.AwaitClaims && !slices.ContainsFunc(outcome.Results, func(result apply.Result) bool { return result.Err != nil })
	return r.reportRemoval(ctx, p, owner, outcome), nil
}

// reportRemoval is for a pass that leaves something to do.
func (r *reconciler) reportRemoval(ctx context.Context, p *pass, owner *plan.Owner, outcome apply.Outcome) report {
	r.announce(ctx, p, outcome, nil)
	p.memory.track(p.name, owner, outcome.Inventory, r.wake)
	p.memory.startWatches(ctx, anyEntry, 0)
	message := describeStep(describeUnfinished(outcome.Results, nil), outcome, p.mr).Message
	if run := hooks.RunOf(&p.mr.Status); run.State == hooks.Off && run.Failure != "" {
		message += "\n" + run.Failure
	}
	waiting := report{update: leaving(outcome.Inventory, outcome.Cause(), message), backoff: scheduler.WhilePending, deadlines: r.deadlinesOf(p.memory, outcome)}
	waiting.run = outcome.Run
	return waiting.suspendedAs(resourcesv1alpha1.ReasonDeletionPending, p.suspensions)
}

// finishLeaving ends the pass, with errReassigned if all is well. It empties the inventory first,
// if the ManagedResource lives on: the next class's cluster must not inherit it.
func (r *reconciler) finishLeaving(ctx context.Context, p *pass) error {
	if p.mr.DeletionTimestamp == nil || len(p.mr.Finalizers) > 1 {
		message := fmt.Sprintf("Nothing is left to remove in the cluster of class %s.", p.class)
		emptied := leaving(inventory.Inventory{}, status.None, message)
		emptied.run = hooks.RunOf(&p.mr.Status).Stopped()
		if err := p.writeStatus(ctx, emptied); err != nil {
			return err
		}
	}
	if err := p.removeFinalizer(ctx, p.class); err != nil {
		return err
	}
	r.tracker.forget(p.name)
	return errReassigned
}
