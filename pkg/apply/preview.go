package apply

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// Preview is a dry run of all that a Run has yet to do. Its Outcome has the ordinary objects.
type Preview struct {
	Outcome
	Steps []hooks.Step
	// Hooks has the results of each step's hooks, in their order.
	Hooks [][]Result
}

// Preview is Converge for a dry run, with the hooks.
func (a *Applier) Preview(ctx context.Context, change Change, run hooks.Run, options Options) Preview {
	p, steps := a.newPass(change.Desired, change.Recorded, options), change.Desired.Steps(run)
	for _, step := range steps {
		for i, hook := range change.Desired.Hooks(run, step) {
			if step.Hooks[i].IsContainer() { // Ordinary objects may need it.
				p.writer.note(hook.Wanted, plan.Create)
			}
		}
	}
	p.converge(ctx)
	return p.previewHooks(ctx, change.Desired, run)
}

// PreviewRemoval is Remove for a dry run, with the delete hooks.
func (a *Applier) PreviewRemoval(ctx context.Context, desired *plan.Desired, leaving inventory.Inventory, run hooks.Run, options Options) Preview {
	p := a.newPass(&plan.Desired{}, leaving, options)
	p.leaving = true
	p.prune(ctx, pruneAll)
	return p.previewHooks(ctx, desired, run)
}

func (p *pass) previewHooks(ctx context.Context, desired *plan.Desired, run hooks.Run) Preview {
	preview := Preview{Outcome: p.finish(), Steps: desired.Steps(run)}
	for _, step := range preview.Steps {
		p.results = nil
		for i, hook := range desired.Hooks(run, step) {
			var result Result
			switch rendered := p.Owner.Render(hook.Wanted, plan.Surroundings{}); {
			case step.CleansUp() && p.Owner.DecideDropped(plan.Dropped{Entry: inventory.Entry{Ref: hook.Ref}, Live: rendered}).Verb == plan.Delete:
				result.Verb = plan.CleanUp
			case step.CleansUp() || hook.StateIn(p.entries) == inventory.HookSucceeded:
				continue
			default:
				result = p.previewHook(ctx, hook, rendered)
				p.writer.note(hook.Wanted, plan.Create)
			}
			result.ID, result.Hook = step.Hooks[i].ID, hook.Event.String() // A generated name is not known yet.
			p.report(result)
		}
		preview.Hooks = append(preview.Hooks, p.results)
	}
	return preview
}

// previewHook asks the server whether it takes a hook, so that a plan finds what would stop a change half-way.
func (p *pass) previewHook(ctx context.Context, hook plan.Hook, rendered *unstructured.Unstructured) Result {
	unrecorded, result := inventory.Entry{Ref: hook.Ref, State: inventory.Pending}, Result{Action: plan.Action{Verb: plan.RunHook}}
	if p.Cluster == nil {
		return result
	}
	earlier, err := p.Cluster.Get(ctx, hook.Ref)
	if err != nil || hook.Made(earlier) {
		result.Err = err
		return result
	}
	action, err := p.decide(ctx, hook.Wanted, unrecorded, earlier)
	if err != nil || action.Verb == plan.Conflict || action.Verb == plan.Share {
		return Result{Action: asHookAction(hook, action), Err: err}
	}
	replaces := false
	if earlier != nil {
		replaces, result.Err = hook.Replaces(earlier)
	}
	switch {
	case result.Err != nil:
	case replaces:
		result.Reason, result.Before, result.After = "the one that exists is deleted first", earlier, rendered
		// The server validates a create before it finds the name taken.
		if _, err := (&sender{pass: p, wanted: hook.Wanted}).replace(ctx, rendered, nil); !isStale(err) {
			result.Err = err
		}
	default:
		written, err := p.write(ctx, hook.Wanted, unrecorded, earlier)
		if result.Before, result.After = earlier, written.object; !p.leaving || !namespaceIsGoing(err) {
			result.Err = err
		}
	}
	return result
}
