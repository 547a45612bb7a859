package managedresource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/budget"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/scheduler"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// noteRetry stores a request to run a failed hook again. It comes before the annotation is taken off, so that a crash cannot lose it.
func (p *pass) noteRetry(ctx context.Context) error {
	run := hooks.RunOf(&p.mr.Status)
	if run.State != hooks.Failed || p.mr.Annotations[resourcesv1alpha1.Operation] != resourcesv1alpha1.OperationReconcile {
		return nil
	}
	run.State = hooks.Retry
	return p.writeStatus(ctx, update{run: run})
}

// narrowToStep cuts the change of a bundle with hooks or waves down to the step that it is at.
func (r *reconciler) narrowToStep(ctx context.Context, p *pass, c *change, stored inventory.Inventory) (err error) {
	var checksum string
	if c.Desired.Sequenced() { // No other needs it yet.
		checksum = c.checksum()
	}
	done := scheduler.AtCluster(ctx)
	c.run, err = r.newApplier(p, c.owner).NextRun(ctx, c.Desired, stored, p.mr, checksum)
	if done(); err != nil {
		return &refusal{reason: resourcesv1alpha1.ReasonApplyFailed, err: err, cause: apply.CauseOf(err)}
	}
	if !c.Desired.Sequenced() {
		return nil
	}
	stored = plan.Resume(hooks.RunOf(&p.mr.Status), c.run, stored)
	view := c.Desired.At(c.run, stored)
	if view.LacksEarlier(stored) {
		earlier, err := r.readEarlier(ctx, p, c.owner, stored)
		if err != nil {
			return err
		}
		view = c.Desired.At(c.run, stored, earlier...)
		c.lacksEarlier = view.LacksEarlier(stored)
	}
	if c.Change, err = apply.Record(view, stored, inventory.Budget(p.mr)); err != nil {
		return refuse(resourcesv1alpha1.ReasonApplyFailed, err)
	}
	return nil
}

const unrepaired = "Objects that the change has not reached are not repaired meanwhile, since their earlier manifests cannot be read any more."

// describeStep adds to a condition which step a change is at, or which hook has stopped it.
func describeStep(c condition, outcome apply.Outcome, mr *resourcesv1alpha1.ManagedResource) condition {
	run := outcome.Run
	switch {
	case !run.Active():
		return c
	case !run.Underway():
		return applied(c.Status, c.Reason, cmp.Or(c.Message, "The last step is done."))
	case run.State == hooks.Going:
		operation := strings.ToUpper(string(run.Operation[:1])) + string(run.Operation[1:])
		return applied(c.Status, c.Reason, strings.TrimSpace(fmt.Sprintf("%s, %s: %s\n%s", operation, outcome.Step, cmp.Or(c.Message, "about to start"), run.Failure)))
	}
	other := "change the bundle"
	if run.Operation == hooks.Delete {
		other = "annotate it with graft.dev/hooks=apply to go on without hooks"
	}
	return notApplied(resourcesv1alpha1.ReasonApplyFailed, strings.TrimSpace(fmt.Sprintf(
		"%s\nThe %s has stopped. To try again, run kubectl annotate managedresource %s -n %s %s=%s; or %s.\n%s",
		run.Failure, run.Operation, mr.Name, mr.Namespace, resourcesv1alpha1.Operation, resourcesv1alpha1.OperationReconcile, other, c.Message)))
}

// runDeleteHooks returns nil once the objects may be removed without more ado.
func (r *reconciler) runDeleteHooks(ctx context.Context, p *pass, owner *plan.Owner, entries inventory.Inventory, options apply.Options) (*report, error) {
	previous := hooks.RunOf(&p.mr.Status)
	switch {
	case !previous.DeleteHooks || options.Release || owner.KeepsObjects():
		return nil, nil
	case !owner.Policies.RunHooks:
		return nil, r.skipDeleteHooks(ctx, p, "the policy hooks is apply")
	case p.route.Abandoned:
		return nil, r.skipDeleteHooks(ctx, p, "its Target is abandoned")
	}
	desired, err := r.readForDelete(ctx, p, owner, entries)
	switch refused, isRefused := errors.AsType[*refusal](err); {
	case errors.Is(err, budget.ErrNoRoom):
		return nil, err
	case isRefused && refused.cause == status.BadInput:
		return nil, r.skipDeleteHooks(ctx, p, "their manifests cannot be read: "+err.Error())
	case isRefused:
		return &report{update: leaving(entries, refused.cause, err.Error()), backoff: scheduler.AfterFailure}, nil
	case err != nil:
		return nil, err
	case !desired.HasDeleteHooks():
		return nil, r.skipDeleteHooks(ctx, p, "")
	case previous.Active() && previous.Operation == hooks.Delete:
		return r.advanceRemoval(ctx, p, owner, desired, entries, previous.Resumed(), options)
	}
	done := scheduler.AtCluster(ctx)
	removal := r.newApplier(p, owner).PlanRemoval(ctx, desired, entries, p.mr, options)
	switch done(); {
	case !removal.Outcome.Complete():
		return new(r.reportRemoval(ctx, p, owner, removal.Outcome)), nil
	case removal.Skipped != "":
		return nil, r.skipDeleteHooks(ctx, p, removal.Skipped)
	default:
		return r.advanceRemoval(ctx, p, owner, desired, entries, removal.Run, options)
	}
}

func (r *reconciler) readForDelete(ctx context.Context, p *pass, owner *plan.Owner, entries inventory.Inventory) (*plan.Desired, error) {
	decoded, _, err := readBundle(ctx, r.live, p.mr)
	if err != nil {
		return nil, err
	}
	defer scheduler.AtCluster(ctx)()
	desired, err := r.newApplier(p, owner).Desire(ctx, decoded.Manifests, entries)
	if err != nil {
		return nil, refuse(resourcesv1alpha1.ReasonDecodingFailed, err)
	}
	return desired, nil
}

func (r *reconciler) advanceRemoval(ctx context.Context, p *pass, owner *plan.Owner, desired *plan.Desired, entries inventory.Inventory,
	run hooks.Run, options apply.Options,
) (*report, error) {
	if err := p.patchMetadata(ctx, p.mr.Finalizers, withoutReconcileRequest(p.mr)); err != nil {
		return nil, err
	}
	entries = plan.Leave(desired.Starting(run, plan.Resume(hooks.RunOf(&p.mr.Status), run, entries)))
	if err := p.writeStatus(ctx, update{inventory: entries, run: run}); err != nil {
		return nil, err
	}
	p.memory.track(p.name, owner, entries, r.wake)
	done := scheduler.AtCluster(ctx)
	outcome := r.newApplier(p, owner).AdvanceRemoval(ctx, desired, entries, run, options)
	done()
	result := r.reportRemoval(ctx, p, owner, outcome)
	if !outcome.Run.Underway() {
		result.run.DeleteHooks = false // The rest needs no Secret.
	}
	return &result, nil
}

func withoutReconcileRequest(mr *resourcesv1alpha1.ManagedResource) map[string]string {
	if mr.Annotations[resourcesv1alpha1.Operation] != resourcesv1alpha1.OperationReconcile {
		return nil
	}
	return map[string]string{resourcesv1alpha1.Operation: ""}
}

// skipDeleteHooks says once why they are not run. why is "" if the bundle has none any more.
func (r *reconciler) skipDeleteHooks(ctx context.Context, p *pass, why string) error {
	run := hooks.RunOf(&p.mr.Status).Stopped()
	if run.DeleteHooks = false; why != "" {
		run.Failure = "The deletion goes on without the delete hooks, because " + why
	}
	if err := p.writeStatus(ctx, update{run: run}); err != nil || why == "" {
		return err
	}
	r.newAnnouncer(p).emit(ctx, corev1.EventTypeWarning, "DeleteHooksSkipped", nil, "delete", run.Failure)
	return nil
}
