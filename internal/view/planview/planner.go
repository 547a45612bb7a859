// Package planview reports what a bundle would change. It decides nothing itself:
// it runs the controller's applier with every write as a dry run.
package planview

import (
	"cmp"
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/graft/graft/internal/claims"
	"github.com/graft/graft/internal/view"
)

type planner struct {
	view.Overview
	reader    *view.Reader
	overrides Overrides
	sets      *claims.Sets
	// plannedSet is the Set whose stored template no longer claims anything.
	plannedSet types.NamespacedName
	// confirmed plans what happens once the policy protect lets go.
	confirmed bool
	// builtInUID asks once, and only if a plan for a Target needs it.
	builtInUID func() types.UID
}

func newPlanner(ctx context.Context, r *view.Reader, overrides Overrides) (_ *planner, err error) {
	p := &planner{reader: r, overrides: overrides, sets: &claims.Sets{Live: r.Client}}
	p.builtInUID = sync.OnceValue(func() types.UID { return p.identifyBuiltIn(ctx) })
	p.Overview, err = r.ReadOverview(ctx)
	return p, err
}

// All plans the stored bundle of every ManagedResource of a namespace and a class. "" stands for all.
func All(ctx context.Context, r *view.Reader, overrides Overrides, namespace, class string) (Plan, error) {
	p, err := newPlanner(ctx, r, overrides)
	if err != nil {
		return Plan{}, err
	}
	var jobs []job
	for _, mr := range p.Resources {
		if cmp.Or(namespace, mr.Namespace) == mr.Namespace && cmp.Or(class, mr.Class()) == mr.Class() {
			jobs = append(jobs, p.jobsForResource(mr, nil)...)
		}
	}
	if len(jobs) == 0 {
		r.Warn("no ManagedResource was found to plan; -A covers all namespaces")
	}
	return p.run(ctx, jobs)
}

// Of plans a ManagedResource, or a Set on each of its Targets.
func Of(ctx context.Context, r *view.Reader, overrides Overrides, next *view.Draft) (Plan, error) {
	p, err := newPlanner(ctx, r, overrides)
	if err != nil {
		return Plan{}, err
	}
	if next.MR != nil {
		return p.run(ctx, p.jobsForResource(next.MR, next))
	}
	children, err := r.ChildrenOf(ctx, next.Set)
	if err != nil {
		return Plan{}, err
	}
	jobs, err := p.jobsForSet(ctx, next, children)
	if err != nil {
		return Plan{}, err
	}
	if len(jobs) == 0 {
		r.Warn("%s selects no Target", next.Name())
	}
	return p.run(ctx, jobs)
}

func (p *planner) run(ctx context.Context, jobs []job) (Plan, error) {
	p.reader.Notify(view.LevelProgress, "asking for dry runs of "+view.Count(len(jobs), "ManagedResource"))
	return newReport(view.InParallel(jobs, func(j job) Resource { return p.preview(ctx, j) })), ctx.Err()
}
