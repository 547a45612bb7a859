package managedresource

import (
	"context"
	"fmt"
	"time"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// leave empties the cluster of a ManagedResource that is being deleted or has
// changed class, and then lets go of it. It needs no Secret.
func (p *pass) leave(ctx context.Context) (time.Duration, error) {
	entries := plan.Leave(inventory.Read(p.mr.Status.Resources))
	owner, obstacle := p.newOwner()
	if owner.KeepsObjects() {
		obstacle = nil // No policy bears on a release.
	}
	unusable := p.route.Usable()
	switch {
	case len(entries) == 0:
		return p.letGo(ctx)
	case unusable != nil && (owner.KeepsObjects() || p.route.Abandoned):
		return p.abandon(ctx, owner, entries, unusable)
	case unusable != nil:
		obstacle = unusable
	}
	if obstacle != nil {
		return p.SyncPeriod, p.reportLeaving(ctx, entries, obstacle.Error())
	}
	awaitClaims := p.awaitsClaims(ctx, entries)
	if dependent := p.awaitedDependent(ctx); dependent != "" && !owner.KeepsObjects() {
		return p.retryDelay(pendingBackoff), p.reportLeaving(ctx, entries, fmt.Sprintf("Waiting for ManagedResource %s, which depends on this one, to be deleted first.", dependent))
	}
	// The marks go first: from then on, others may take what it had.
	if p.mr.Status.Condition(resourcesv1alpha1.ResourcesHealthy).Reason != resourcesv1alpha1.ReasonDeletionPending {
		if err := p.reportLeaving(ctx, entries, "The objects are being removed."); err != nil {
			return 0, err
		}
	}

	p.memory.track(p.name, owner, entries, p.wake)
	outcome := p.newApplier(owner).Remove(ctx, entries, apply.Options{AwaitClaims: awaitClaims})
	p.announce(ctx, outcome, nil)
	if outcome.Complete() {
		return p.letGo(ctx)
	}
	// A cluster may answer the probe and refuse all else, as when graft's rights are gone.
	if refusal := outcome.ShutOut(); p.staysShutOut(refusal != nil) && p.route.Abandoned {
		return p.abandon(ctx, owner, outcome.Inventory, refusal)
	}
	p.memory.track(p.name, owner, outcome.Inventory, p.wake)
	p.startWatches(ctx)
	return p.nextLook(outcome, pendingBackoff), p.reportLeaving(ctx, outcome.Inventory, describeUnfinished(outcome.Results, nil).Message)
}

func (p *pass) reportLeaving(ctx context.Context, entries inventory.Inventory, message string) error {
	return p.writeStatus(ctx, update{inventory: entries, conditions: leavingConditions(message)})
}

// letGo empties the inventory first, if the ManagedResource lives on: the next
// class's cluster must not inherit it.
func (p *pass) letGo(ctx context.Context) (time.Duration, error) {
	if p.mr.DeletionTimestamp == nil || len(p.mr.Finalizers) > 1 {
		if err := p.reportLeaving(ctx, inventory.Inventory{}, fmt.Sprintf("Nothing is left to remove in the cluster of class %s.", p.class)); err != nil {
			return 0, err
		}
	}
	if err := p.dropCharge(ctx); err != nil {
		return 0, err
	}
	p.board.forget(p.name)
	return soon, nil
}
