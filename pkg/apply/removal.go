package apply

import (
	"context"
	"fmt"
	"slices"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// Removal is what a look at a bundle that leaves says about its delete hooks.
type Removal struct {
	// Run is Underway if they are to run now.
	Run hooks.Run
	// Skipped says why they are not to run at all.
	Skipped string
	// Outcome is not Complete while it is too early to tell. Nothing may be deleted until then.
	Outcome Outcome
}

const nothingLeft = "none of the bundle's objects is left to delete"

// PlanRemoval finds out, without a write, whether Remove would really delete a bundle's objects.
func (a *Applier) PlanRemoval(ctx context.Context, desired *plan.Desired, leaving inventory.Inventory, mr *resourcesv1alpha1.ManagedResource, options Options) Removal {
	p := a.newPass(&plan.Desired{}, leaving, options)
	p.leaving = true
	items, waiting := p.pruneItems()
	inParallel(items, func(_ int, item *pruneItem) { p.observe(ctx, item) })
	p.decideAll(ctx, items)
	p.holdProtected(items)
	p.holdSuspended(items)
	for _, item := range slices.Concat(items, waiting) {
		if item.result.Err != nil || item.Doubt != "" || item.result.Pending && item.result.Verb != plan.HandOver {
			p.report(item.result)
		}
	}
	if len(p.results) > 0 {
		return Removal{Outcome: p.finish()}
	} else if len(items) == 0 {
		return Removal{Skipped: nothingLeft}
	}
	skipped, err := p.whyNoDeleteHooks(ctx, items)
	if err != nil {
		p.report(Result{Ref: items[0].Entry.Ref, Dropped: true, Err: err})
	}
	if err != nil || skipped != "" {
		return Removal{Skipped: skipped, Outcome: p.finish()}
	}
	run := a.newRun(desired, mr)
	run.Operation = hooks.Delete
	return Removal{Run: run.At(desired.Steps(run))}
}

// whyNoDeleteHooks looks at every claim, also on what has been taken already: a hook that tears down would hit the bundle that takes over.
func (p *pass) whyNoDeleteHooks(ctx context.Context, items []*pruneItem) (string, error) {
	var ids []inventory.ID
	for _, item := range items {
		if id := item.Entry.ID; !plan.IsNamespace(id) && !plan.IsDefinition(id) && !item.Entry.IsHook() {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, inventory.ID.Compare)
	found, err := p.Peers.Of(ctx, ids)
	for _, id := range ids {
		if claim, claimed := found[id]; claimed {
			return fmt.Sprintf("%s stays for %s %s", id, claim.Kind, claim.Name), nil
		} else if p.entries[id].Promised {
			return fmt.Sprintf("%s stays for a ManagedResourceSet", id), nil
		}
	}
	hasOrdinary := slices.ContainsFunc(items, func(item *pruneItem) bool { return !item.Entry.IsHook() })
	if err == nil && !slices.ContainsFunc(items, func(item *pruneItem) bool { return item.deletable() && item.Entry.IsHook() != hasOrdinary }) {
		return nothingLeft, nil
	}
	return "", err
}

// AdvanceRemoval is Advance for the Run of a delete. Once that is done, Remove takes what is left.
func (a *Applier) AdvanceRemoval(ctx context.Context, desired *plan.Desired, leaving inventory.Inventory, run hooks.Run, options Options) Outcome {
	p := a.newPass(desired.WithoutObjects(), leaving, options)
	p.leaving, p.run = true, run
	steps, remaining := desired.Current(run, leaving), desired.Steps(run)
	switch {
	case !p.releasePins(ctx, steps):
	case len(steps) == 0:
		p.run = run.At(nil)
	case run.State != hooks.Going:
		p.afterFailure(ctx, steps)
	case steps[0].Prunes() && p.removeBefore(ctx, remaining[1:]) || !steps[0].Prunes() && p.takeHookStep(ctx, steps[0]):
		p.run = p.run.At(remaining[1:])
	}
	return p.finishStep(run)
}

// removeBefore deletes the objects, but for those that later hooks may need, and reports whether they are gone.
func (p *pass) removeBefore(ctx context.Context, later []hooks.Step) bool {
	if len(later) == 0 {
		return true
	}
	p.spares = func(entry inventory.Entry) bool {
		return entry.IsHook() || plan.IsNamespace(entry.ID) || plan.IsDefinition(entry.ID)
	}
	p.prune(ctx, pruneAll)
	return !slices.ContainsFunc(p.results, Result.unfinished)
}
