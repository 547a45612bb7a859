package managedresource

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/metrics"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/internal/scheduler"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// refusal ends a pass before anything is applied or pruned, with a reason for the condition.
type refusal struct {
	reason string
	cause  status.Cause
	err    error
}

func (e *refusal) Error() string { return e.err.Error() }

func (e *refusal) Unwrap() error { return e.err }

func refuse(reason string, err error) error { return &refusal{reason, causeOfRefusal(err), err} }

func causeOfRefusal(err error) status.Cause {
	if unread, found := errors.AsType[*render.SecretError](err); found && !apierrors.IsNotFound(unread.Err) {
		return causeOfSourceError(unread.Err)
	}
	return status.BadInput
}

// change is a bundle that has been read in full and recorded.
type change struct {
	apply.Change
	owner    *plan.Owner
	checksum func() string
	warnings []string
	// unfinished says that some of it has yet to be carried out.
	unfinished bool
	// run is the one to store with the inventory.
	run hooks.Run
	// lacksEarlier says that some objects cannot be repaired until the change has reached them.
	lacksEarlier bool
	// awaitsClaims says that it is too early for its deletes.
	awaitsClaims bool
}

// converge brings the target to what the Secrets say.
func (r *reconciler) converge(ctx context.Context, p *pass) (report, error) {
	if err := p.noteRetry(ctx); err != nil {
		return report{}, err
	}
	if err := p.forgetEarlierCluster(ctx); err != nil {
		return report{}, err
	}
	if err := r.addFinalizer(ctx, p); err != nil {
		return report{}, err
	}
	c, err := r.recordChange(ctx, p)
	if refused, found := errors.AsType[*refusal](err); found {
		return report{update: failed(refused.reason, refused.cause, refused), backoff: scheduler.AfterFailure}, nil
	} else if err != nil {
		return report{}, err
	}
	blocker, err := r.awaitedDependency(ctx, p, c)
	if err != nil {
		return report{}, err
	}
	if err := r.storeEarlierRuns(ctx, p, c, blocker); err != nil {
		return report{}, err
	}

	c.awaitsClaims = r.awaitsClaims(ctx, p, c.Recorded)
	outcome := r.applyChange(ctx, p, c, blocker)
	defer p.memory.startWatches(ctx, anyEntry, 0) // New watches come last: the apply should not wait for them.
	r.announce(ctx, p, outcome, c.warnings)

	if p.outdated != nil {
		return report{}, p.outdated
	}
	if blocker == nil && r.waitsInSilence(p, c, outcome) {
		return report{backoff: scheduler.WhilePending, deadlines: r.deadlinesOf(p.memory, outcome)}, nil
	}
	if !outcome.Complete() || blocker != nil || len(p.suspensions) > 0 {
		return r.reportUnfinished(ctx, p, c, outcome, blocker).suspendedAs(graftv1alpha1.ReasonSuspended, p.suspensions), nil
	}
	return r.reportSuccess(ctx, p, c, outcome), nil
}

// recordChange reads everything and stores the inventory, so that a crash
// cannot leave an object that no one tracks.
func (r *reconciler) recordChange(ctx context.Context, p *pass) (*change, error) {
	owner, err := r.readPolicies(p)
	if err != nil {
		return nil, refuse(resourcesv1alpha1.ReasonApplyFailed, err)
	}
	read := &capture{Reader: r.live}
	if p.isChild() {
		read.Reader = r.copies.Of(p.mr.Spec.SecretRefs)
	}
	if owner.Policies.RunHooks {
		read.secrets = map[string]map[string][]byte{}
	}
	decoded, versions, err := readBundle(ctx, read, p.mr)
	if err != nil {
		return nil, err // Half a bundle must never reach the prune.
	}
	p.inputs = status.InputsOf(p.mr, versions) // The cache may not have these yet.
	p.memory.inputs = p.inputs
	stored := p.memory.refresh(inventory.Read(p.mr.Status.Resources))
	c := &change{owner: owner, checksum: decoded.AwaitChecksum(), warnings: decoded.Warnings}
	done := scheduler.AtCluster(ctx)
	c.Change, err = r.newApplier(p, owner).Prepare(ctx, decoded.Manifests, stored, inventory.Budget(p.mr))
	done()
	if located, isLocated := errors.AsType[*bundle.Error](err); errors.Is(err, inventory.ErrTooLarge) || isLocated && located.Incomplete {
		return nil, refuse(resourcesv1alpha1.ReasonApplyFailed, err)
	} else if err != nil {
		return nil, refuse(resourcesv1alpha1.ReasonDecodingFailed, err)
	}
	if err := r.narrowToStep(ctx, p, c, stored); err != nil {
		return nil, err
	}
	if err := p.noteServing(ctx, c, read.secrets); err != nil {
		return nil, err
	}
	if err := p.storeChange(ctx, c); err != nil {
		return nil, err
	}
	r.tracker.markSeen(p.name, p.inputs)
	return c, nil
}

// storeChange writes nothing if the status has it all. A further step of a Run leaves the conditions as they are.
func (p *pass) storeChange(ctx context.Context, c *change) error {
	previous, isNewContent := hooks.RunOf(&p.mr.Status), checksumOf(p.mr) == "" || checksumOf(p.mr) != c.checksum()
	c.unfinished = isNewContent || plan.HasChanges(c.Recorded) || c.run.Underway()
	if c.Changed {
		p.memory.leavingSince = time.Time{}
	}
	record := update{inventory: c.Recorded, run: c.run}
	switch goesOn := c.run.ID == previous.ID && c.run.Attempt == previous.Attempt; {
	case c.run.Underway() && !goesOn || !c.run.Underway() && c.Changed || isNewContent && !checksArePending(&p.mr.Status):
		record.conditions, record.cause = startConditions(&p.mr.Status), status.None
	case !c.Changed && c.run == previous:
		return nil
	}
	return p.writeStatus(ctx, record)
}

// storeEarlierRuns leaves out retries, which would each cost two writes of the status.
func (r *reconciler) storeEarlierRuns(ctx context.Context, p *pass, c *change, blocker *dependencyWait) error {
	if blocker != nil || len(p.suspensions) > 0 || !c.Changed && p.memory.triedInputs == p.inputs {
		return nil
	}
	done := scheduler.AtCluster(ctx)
	noted := r.newApplier(p, c.owner).NoteEarlierRuns(ctx, c.Change)
	if done(); !noted {
		return nil
	}
	return p.writeStatus(ctx, update{inventory: c.Recorded, run: c.run})
}

// applyChange remembers what it did, whether or not the status can be written afterwards.
func (r *reconciler) applyChange(ctx context.Context, p *pass, c *change, blocker *dependencyWait) apply.Outcome {
	defer scheduler.AtCluster(ctx)()
	p.memory.track(p.name, c.owner, c.Recorded, r.wake)
	p.memory.startWatches(ctx, wasApplied, listPatience) // They can show those objects to be current.
	var outcome apply.Outcome
	if applier, options := r.newApplier(p, c.owner), r.guard(p, r.applyOptions(ctx, p, c, blocker), c.checksum); c.Desired.Sequenced() {
		outcome = applier.Advance(ctx, c.Desired, c.Recorded, c.run, options)
	} else {
		outcome = applier.Converge(ctx, c.Desired, c.Recorded, options)
	}
	c.Change = apply.Change{} // It is most of the heap, and the status write needs room of its own.
	p.memory.track(p.name, c.owner, outcome.Inventory, r.wake)
	p.memory.repairs.count(outcome.Results, r.clock.Now(), r.SyncPeriod)
	return outcome
}

func (r *reconciler) applyOptions(ctx context.Context, p *pass, c *change, blocker *dependencyWait) apply.Options {
	m, now := p.memory, r.clock.Now()
	isFirstTry := m.triedInputs != p.inputs && blocker == nil
	if blocker == nil {
		m.triedInputs = p.inputs
	}
	force := m.forceRequested || r.updateIsDue(m) || r.AlwaysUpdate && isFirstTry
	if force {
		m.forceRequested, m.lastForced = false, now
	}
	return apply.Options{
		Force:       force,
		Changed:     c.unfinished && isFirstTry,
		RepairOnly:  blocker != nil,
		AwaitClaims: c.awaitsClaims,
		BeforeWrite: sync.OnceValue(func() error { return r.confirmCurrent(ctx, p) }),
		Paused:      func(id inventory.ID) bool { return now.Before(m.repairs.resumeAt(id, r.SyncPeriod)) },
		MaxAge:      r.maxAge(),
	}
}

func (r *reconciler) reportUnfinished(ctx context.Context, p *pass, c *change, outcome apply.Outcome, blocker *dependencyWait) report {
	isApplied, cause := describeStep(describeUnfinished(outcome.Results, blocker), outcome, p.mr), outcome.Cause()
	if c.lacksEarlier {
		isApplied = applied(isApplied.Status, isApplied.Reason, isApplied.Message+"\n"+unrepaired)
	}
	if blocker != nil {
		cause = status.Gravest(cause, blocker.cause)
	}
	result := report{update: update{conditions: []condition{isApplied}, cause: cause, run: outcome.Run}, backoff: scheduler.WhilePending, deadlines: r.deadlinesOf(p.memory, outcome)}
	if isApplied.Status == resourcesv1alpha1.ConditionFalse {
		result.backoff = scheduler.AfterFailure
	}
	// Where only a repair failed, the objects' health is still that of the current content.
	if !c.unfinished {
		result.conditions = append(result.conditions, r.checkHealth(ctx, p).conditions()...)
	}
	result.inventory = p.memory.inventory()
	return result
}

// reportSuccess moves the checksum and the generation, together with the health of the new content.
func (r *reconciler) reportSuccess(ctx context.Context, p *pass, c *change, outcome apply.Outcome) report {
	plan.Settle(outcome.Inventory)
	p.memory.entries = outcome.Inventory.Sorted()
	if p.isChild() {
		// This saves a write of the status: what the applies returned is from before any controller saw the objects.
		p.memory.startWatches(ctx, p.memory.hasHealth, listPatience)
	}
	checks, remarks := r.checkHealth(ctx, p), remarksOn(p.memory.entries, outcome.Results, c.warnings)
	result := report{deadlines: r.deadlinesOf(p.memory, outcome), update: update{
		conditions: append([]condition{describeSuccess(remarks)}, checks.conditions()...),
		cause:      status.None, remarks: remarks,
		inventory: p.memory.inventory(), checksum: new(c.checksum()),
	}}
	if checks.incomplete {
		result.backoff = scheduler.AfterFailure
		return result
	}
	p.memory.settle(outcome)
	if c.unfinished {
		metrics.ObserveApply(r.clock.Since(p.memory.lastPass))
	}
	return result
}

// deadlinesOf returns the times at which time alone lets some object go on.
func (r *reconciler) deadlinesOf(m *memory, outcome apply.Outcome) (deadlines []time.Time) {
	if outcome.Moved {
		deadlines = append(deadlines, r.clock.Now())
	}
	for _, result := range outcome.Results {
		if result.Verb == plan.Pause {
			deadlines = append(deadlines, m.repairs.resumeAt(result.ID, r.SyncPeriod))
		} else if !result.RetryAt.IsZero() {
			deadlines = append(deadlines, result.RetryAt)
		}
	}
	return deadlines
}

func checksumOf(mr *resourcesv1alpha1.ManagedResource) string {
	if mr.Status.SecretsDataChecksum == nil {
		return ""
	}
	return *mr.Status.SecretsDataChecksum
}
