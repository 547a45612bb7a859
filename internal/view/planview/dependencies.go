package planview

import (
	"cmp"
	"context"
	"slices"
	"strings"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// Dependency is a ManagedResource that changes wait for, and how it stands.
type Dependency struct {
	Name string `json:"name"`
	view.Verdict
}

// awaitedBy returns the dependencies that keep a recorded change waiting. Repairs wait for none.
func (p *planner) awaitedBy(ctx context.Context, mr *resourcesv1alpha1.ManagedResource, recorded inventory.Inventory) (awaited []Dependency) {
	names := graftv1alpha1.Dependencies(mr.Annotations)
	if len(names) == 0 || !plan.HasChanges(recorded) {
		return nil
	}
	neighbours := map[string]*resourcesv1alpha1.ManagedResource{}
	for _, other := range append(slices.Clip(p.Resources), mr) {
		if other.Namespace == mr.Namespace {
			neighbours[other.Name] = other
		}
	}
	graph := status.DependencyGraph(func(name string) []string {
		return graftv1alpha1.Dependencies(cmp.Or(neighbours[name], &resourcesv1alpha1.ManagedResource{}).Annotations)
	})
	if cycle := graph.Path(mr.Name, mr.Name); cycle != nil {
		return []Dependency{{cycle[1], view.StateFailed.Because("the dependencies form a cycle: " + strings.Join(cycle, " -> "))}}
	}
	for _, name := range names {
		if neighbours[name] == nil {
			awaited = append(awaited, Dependency{name, view.Verdict{State: view.StateMissing}})
		} else if now, err := p.reader.StatusOf(ctx, neighbours[name]); err != nil {
			awaited = append(awaited, Dependency{name, view.StateUnknown.Because(err.Error())})
		} else if now.AsDependency().HoldsUp(plan.OnlyDrops(recorded)) {
			awaited = append(awaited, Dependency{name, view.VerdictOf(now)})
		}
	}
	return awaited
}
