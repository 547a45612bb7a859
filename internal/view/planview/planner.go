// Package planview reports what a bundle would change. It decides nothing itself:
// it runs the controller's applier with every write as a dry run. A stored plan
// asks no cluster: it gives the same rules the stored manifests in place of live objects.
package planview

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/graft/graft/internal/claims"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/plan"
)

// Options choose the kind of plan, and its extent.
type Options struct {
	// Stored compares with the source, and reaches no target.
	Stored bool
	// OnlyTargets are the names of those to plan. None means all.
	OnlyTargets []string
}

type planner struct {
	Options
	view.Overview
	reader    *view.Reader
	overrides Overrides
	sets      *claims.Sets
	secrets   *secretsOnce
	// plannedSet is the Set whose stored template no longer claims anything.
	plannedSet types.NamespacedName
	// confirmed plans what happens once the policy protect lets go.
	confirmed bool
	// builtInUID asks once, and only if a plan for a Target needs it.
	builtInUID func() types.UID
}

func newPlanner(ctx context.Context, r *view.Reader, overrides Overrides, options Options) (_ *planner, err error) {
	p := &planner{Options: options, secrets: &secretsOnce{Reader: r.Client}, reader: r, overrides: overrides, sets: &claims.Sets{Live: r.Client}}
	p.builtInUID = sync.OnceValue(func() types.UID { return p.identifyBuiltIn(ctx) })
	p.Overview, err = r.ReadOverview(ctx)
	return p, err
}

// All plans the stored bundle of every ManagedResource of a namespace and a class. "" stands for all.
func All(ctx context.Context, r *view.Reader, overrides Overrides, options Options, namespace, class string) (Plan, error) {
	p, err := newPlanner(ctx, r, overrides, options)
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
func Of(ctx context.Context, r *view.Reader, overrides Overrides, options Options, next *view.Draft) (Plan, error) {
	p, err := newPlanner(ctx, r, overrides, options)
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
	chosen, err := p.choose(jobs)
	if err != nil {
		return Plan{}, err
	}
	if !p.Stored {
		p.reader.Notify(view.LevelProgress, "asking for dry runs of "+view.Count(len(chosen), "ManagedResource"))
	}
	report := newReport(view.InParallel(chosen, func(j job) Resource { return p.preview(ctx, j) }))
	if p.Stored {
		report.Caveats = append(report.Caveats, storedCaveat)
	}
	if p.Stored && p.Overview.Namespace != "" && report.Summary[plan.Delete]+report.Summary[plan.Hold] > 0 {
		report.Caveats = append(report.Caveats, "Only one namespace could be read. An object stays if a bundle of another wants it.")
	}
	if len(chosen) < len(jobs) {
		report.Caveats = append(report.Caveats, fmt.Sprintf("--target leaves out %s.", view.Count(len(jobs)-len(chosen), "ManagedResource")))
	}
	return report, ctx.Err()
}

// choose refuses a name without a job, since a mistyped one would read as "no change".
func (p *planner) choose(jobs []job) (chosen []job, _ error) {
	if len(p.OnlyTargets) == 0 {
		return jobs, nil
	}
	missing := sets.New(p.OnlyTargets...)
	for _, j := range jobs {
		if t := p.TargetOf(j.mr); t != nil && slices.Contains(p.OnlyTargets, t.Name) {
			chosen = append(chosen, j)
			missing.Delete(t.Name)
		}
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("--target: this plan has nothing on a Target %q; 'graft target list' names them", sets.List(missing)[0])
	}
	return chosen, nil
}
