package cli

import (
	"slices"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// dependency is a ManagedResource that changes wait for, and how it stands.
type dependency struct {
	Name string `json:"name"`
	verdict
}

// awaitedBy returns the dependencies that keep a recorded change waiting. Repairs wait for none.
func (l landscape) awaitedBy(mr *resourcesv1alpha1.ManagedResource, recorded inventory.Inventory) (awaited []dependency) {
	if !plan.HasChanges(recorded) {
		return nil
	}
	onlyDrops := plan.OnlyDrops(recorded)
	for _, name := range graftv1alpha1.Dependencies(mr.Annotations) {
		i := slices.IndexFunc(l.resources, func(other *resourcesv1alpha1.ManagedResource) bool {
			return other.Namespace == mr.Namespace && other.Name == name
		})
		if i < 0 {
			awaited = append(awaited, dependency{name, verdict{State: stateMissing}})
		} else if now := judgeResource(l.resources[i]); now.State != stateReady && (!onlyDrops || !isPruning(l.resources[i])) {
			awaited = append(awaited, dependency{name, now})
		}
	}
	return awaited
}

// isPruning holds up no change that only drops objects: its deletes may be held for those very objects.
func isPruning(mr *resourcesv1alpha1.ManagedResource) bool {
	return mr.DeletionTimestamp == nil && !isIgnored(mr) &&
		mr.Status.Condition(resourcesv1alpha1.ResourcesApplied).Reason == resourcesv1alpha1.ReasonDeletionPending
}
