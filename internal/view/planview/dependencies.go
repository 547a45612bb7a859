package planview

import (
	"slices"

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
func (p *planner) awaitedBy(mr *resourcesv1alpha1.ManagedResource, recorded inventory.Inventory) (awaited []Dependency) {
	if !plan.HasChanges(recorded) {
		return nil
	}
	onlyDrops := plan.OnlyDrops(recorded)
	for _, name := range graftv1alpha1.Dependencies(mr.Annotations) {
		i := slices.IndexFunc(p.Resources, func(other *resourcesv1alpha1.ManagedResource) bool {
			return other.Namespace == mr.Namespace && other.Name == name
		})
		if i < 0 {
			awaited = append(awaited, Dependency{name, view.Verdict{State: view.StateMissing}})
		} else if now := status.Of(p.Resources[i]); now.AsDependency().HoldsUp(onlyDrops) {
			awaited = append(awaited, Dependency{name, view.VerdictOf(now)})
		}
	}
	return awaited
}
