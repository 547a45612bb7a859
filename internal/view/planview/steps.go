package planview

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// Step is a phase or a wave. The next starts once it has ended.
type Step struct {
	Name string `json:"name"`
	// AwaitsHealth says that it ends only once its objects are healthy.
	AwaitsHealth bool `json:"awaitsHealth,omitempty"`
}

// arrange puts the changes of ordinary objects, and the hooks, in the order in which they will be
// carried out. A repair waits for no step, and comes first. A step in which nothing happens is left out.
func arrange(changes []Change, preview apply.Preview) (arranged []Change, steps []Step) {
	for i, step := range preview.Steps {
		own, name := []Change{}, step.String()
		changes = slices.DeleteFunc(changes, func(c Change) bool {
			if isPartOf(step, c) {
				own = append(own, c)
				return true
			}
			return false
		})
		for _, result := range preview.Hooks[i] {
			own = append(own, hookChange(result))
		}
		for _, c := range own {
			c.Step = name
			arranged = append(arranged, c)
		}
		if (len(own) > 0 || step.AwaitsHealth) && (len(steps) == 0 || steps[len(steps)-1].Name != name) {
			steps = append(steps, Step{name, step.AwaitsHealth})
		}
	}
	return append(changes, arranged...), steps
}

func isPartOf(step hooks.Step, c Change) bool {
	id := inventory.ID(c.ObjectName)
	switch {
	case step.Prunes():
		return c.dropped
	case step.Stage == hooks.Prerequisites && c.Action != plan.Create:
		return false // One that exists waits for its wave.
	default:
		return slices.ContainsFunc(step.Objects, func(o hooks.Object) bool { return o.ID == id })
	}
}

// hookChange has no diff: a hook is made anew each time.
func hookChange(result apply.Result) Change {
	c := Change{Action: result.Verb, ObjectName: view.ObjectName(result.ID), Reason: result.Reason, Hook: result.Hook}
	if c.ChangedKeys = view.ChangedKeys(result.Before, result.After); result.Err != nil {
		c.Action, c.Reason, c.ChangedKeys = Failed, result.Err.Error(), nil
	}
	return c
}

// asRetried returns a Run that has failed as it would go on. The plan is then that of a retry, which brings back the hooks that were cleaned up.
func asRetried(run hooks.Run) hooks.Run {
	if run.State == hooks.Failed {
		run.State = hooks.Retry
	}
	return run.Resumed()
}

// show fills in the changes of a preview, and what a failed hook means for them.
func (r *Resource) show(preview apply.Preview, desired *plan.Desired, run hooks.Run) {
	if r.Changes, r.Steps = arrange(changesOf(preview.Outcome, desired), preview); len(r.Steps) > 0 {
		r.Operation = run.Operation
	}
	if run.Underway() && run.State == hooks.Failed {
		r.Remarks = append(r.Remarks, fmt.Sprintf("This %s has failed, and goes on only after kubectl annotate managedresource %s -n %s %s=%s: %s",
			run.Operation, r.Name, r.Namespace, resourcesv1alpha1.Operation, resourcesv1alpha1.OperationReconcile, run.Failure))
	}
}

// previewRemoval includes the delete hooks.
func (p *planner) previewRemoval(ctx context.Context, j job, applier *apply.Applier, options apply.Options, into *Resource) {
	leaving := plan.Leave(inventory.Read(j.mr.Status.Resources))
	desired, run, err := p.deleteRun(ctx, j, applier, leaving, options)
	if err != nil {
		p.reader.Warn("the delete hooks of ManagedResource %s/%s are not shown: %v", j.mr.Namespace, j.mr.Name, err)
	}
	leaving = plan.Resume(hooks.RunOf(&j.mr.Status), asRetried(run), leaving)
	into.show(applier.PreviewRemoval(ctx, cmp.Or(desired, &plan.Desired{}), leaving, asRetried(run), options), &plan.Desired{}, run)
}

// deleteRun returns no bundle where the controller would run no delete hook.
func (p *planner) deleteRun(ctx context.Context, j job, applier *apply.Applier, leaving inventory.Inventory, options apply.Options) (*plan.Desired, hooks.Run, error) {
	previous := hooks.RunOf(&j.mr.Status)
	if !previous.DeleteHooks || !applier.Owner.Policies.RunHooks || options.Release || applier.Owner.KeepsObjects() {
		return nil, hooks.Run{}, nil
	}
	rendered, err := p.bundleOf(ctx, j)
	if err != nil {
		return nil, hooks.Run{}, err
	}
	desired, err := applier.Desire(ctx, rendered.Manifests, leaving)
	switch {
	case err != nil || !desired.HasDeleteHooks():
		return nil, hooks.Run{}, err
	case previous.Active() && previous.Operation == hooks.Delete:
		return desired, previous.Resumed(), nil
	}
	options.Confirmed, options.Suspended = true, nil // What holds the deletes only puts the hooks off.
	removal := applier.PlanRemoval(ctx, desired, leaving, j.mr, options)
	if removal.Skipped != "" {
		p.reader.Note("the delete hooks of ManagedResource %s/%s do not run, because %s", j.mr.Namespace, j.mr.Name, removal.Skipped)
	}
	return desired, removal.Run, nil
}
