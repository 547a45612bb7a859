package managedresource

import (
	"context"
	"errors"
	"time"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/metrics"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// refusal ends a pass before anything is applied or pruned, with a reason for the condition.
type refusal struct {
	reason string
	cause  error
}

func (e *refusal) Error() string { return e.cause.Error() }

func refuse(reason string, cause error) error { return &refusal{reason, cause} }

// change is a bundle that has been read in full and recorded.
type change struct {
	owner    *plan.Owner
	desired  *plan.Desired
	recorded inventory.Inventory
	checksum string
	warnings []string
	// unfinished says that some of it has yet to be carried out.
	unfinished bool
}

// converge brings the target to what the Secrets say.
func (p *pass) converge(ctx context.Context) (time.Duration, error) {
	started := p.clock.Now()
	if err := p.takeCharge(ctx); err != nil {
		return 0, err
	}
	if p.cameTooLate() {
		return soon, p.withdraw(ctx)
	}
	c, err := p.recordChange(ctx)
	if refused := new(refusal); errors.As(err, &refused) {
		return p.retryDelay(failureBackoff), p.writeConditions(ctx, notApplied(refused.reason, refused.Error()))
	} else if err != nil {
		return 0, err
	}
	blocker, err := p.awaitedDependency(ctx, c)
	if err != nil {
		return 0, err
	}

	p.watch(ctx, c.owner, c.recorded)
	defer p.startWatches(ctx) // New watches come last: the apply should not wait for them.
	outcome := p.newApplier(c.owner).Converge(ctx, c.desired, c.recorded, p.applyOptions(ctx, c, blocker))
	c.desired, c.recorded = nil, nil // They are most of the heap, and the status write needs room of its own.
	p.remember(c.owner, outcome)
	p.announce(ctx, outcome, c.warnings)

	if !outcome.Complete() || blocker != nil {
		return p.reportUnfinished(ctx, c, outcome, blocker)
	}
	if err := p.reportSuccess(ctx, c, outcome); err != nil {
		return 0, err
	}
	if c.unfinished {
		metrics.ObserveApply(p.clock.Since(started))
	}
	return p.untilNextSync(), nil
}

// recordChange reads everything and stores the inventory, so that a crash
// cannot leave an object that no one tracks.
func (p *pass) recordChange(ctx context.Context) (*change, error) {
	owner, err := p.newOwner()
	if err != nil {
		return nil, refuse(resourcesv1alpha1.ReasonApplyFailed, err)
	}
	decoded, err := readBundle(ctx, p.live, p.mr)
	if err != nil {
		return nil, err // Half a bundle must never reach the prune.
	}
	stored := p.memory.refresh(inventory.Read(p.mr.Status.Resources))
	c := &change{owner: owner, checksum: decoded.Checksum, warnings: decoded.Warnings}
	if c.desired, err = p.newApplier(owner).Desire(ctx, decoded.Manifests, stored); err != nil {
		return nil, refuse(resourcesv1alpha1.ReasonDecodingFailed, err)
	}
	var changed bool
	c.recorded, changed = c.desired.Record(stored)
	isNewContent := checksumOf(p.mr) != c.checksum
	c.unfinished = isNewContent || plan.HasChanges(c.recorded)

	if changed {
		if err := c.recorded.Fits(inventory.Budget(p.mr)); err != nil {
			return nil, refuse(resourcesv1alpha1.ReasonApplyFailed, err)
		}
		p.memory.leavingSince = time.Time{}
	}
	if changed || isNewContent && !checksArePending(&p.mr.Status) {
		if err := p.writeStatus(ctx, update{inventory: c.recorded, conditions: startConditions(&p.mr.Status)}); err != nil {
			return nil, err
		}
	}
	p.board.markSeen(p.name, p.inputs)
	return c, nil
}

func (p *pass) applyOptions(ctx context.Context, c *change, blocker *dependencyWait) apply.Options {
	now, isFirstTry := p.clock.Now(), p.memory.triedInputs != p.inputs
	if blocker == nil {
		p.memory.triedInputs = p.inputs
	}
	force := p.memory.forceRequested || p.updateIsDue() || p.AlwaysUpdate && isFirstTry && blocker == nil
	if force {
		p.memory.forceRequested, p.memory.lastForced = false, now
	}
	return apply.Options{
		Force:       force,
		Changed:     c.unfinished && isFirstTry && blocker == nil,
		RepairOnly:  blocker != nil,
		AwaitClaims: p.awaitsClaims(ctx, c.recorded),
		Paused:      func(id inventory.ID) bool { return now.Before(p.memory.repairs.resumeAt(id, p.SyncPeriod)) },
		MaxAge:      p.maxAge(),
	}
}

func (p *pass) reportUnfinished(ctx context.Context, c *change, outcome apply.Outcome, blocker *dependencyWait) (time.Duration, error) {
	conditions := []condition{describeUnfinished(outcome.Results, blocker)}
	backoff := pendingBackoff
	if conditions[0].Status == resourcesv1alpha1.ConditionFalse {
		backoff = failureBackoff
	}
	// Where only a repair failed, the objects' health is still that of the current content.
	if !c.unfinished {
		checks, _ := p.checkHealth(ctx)
		conditions = append(conditions, checks...)
	}
	return p.nextLook(outcome, backoff), p.writeStatus(ctx, update{inventory: p.memory.inventory(), conditions: conditions})
}

// reportSuccess moves the checksum and the generation, together with the health of the new content.
func (p *pass) reportSuccess(ctx context.Context, c *change, outcome apply.Outcome) error {
	plan.Settle(outcome.Inventory)
	p.memory.entries = outcome.Inventory.Sorted()
	if p.isChild() {
		p.awaitHealthWatches(ctx)
	}
	conditions, _ := p.checkHealth(ctx)
	err := p.writeStatus(ctx, update{
		inventory:  p.memory.inventory(),
		conditions: append([]resourcesv1alpha1.Condition{describeSuccess(p.memory.entries, outcome.Results, c.warnings)}, conditions...),
		checksum:   &c.checksum,
	})
	if err == nil {
		p.memory.settle(outcome)
	}
	return err
}

func checksumOf(mr *resourcesv1alpha1.ManagedResource) string {
	if mr.Status.SecretsDataChecksum == nil {
		return ""
	}
	return *mr.Status.SecretsDataChecksum
}
