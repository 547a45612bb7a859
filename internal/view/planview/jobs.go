package planview

import (
	"maps"
	"slices"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/view"
)

// job is one ManagedResource in one cluster.
type job struct {
	mr *resourcesv1alpha1.ManagedResource
	// draft has the bundle, or is nil for the stored one.
	draft *view.Draft
	// leaves says that the ManagedResource is leaving the cluster.
	leaves bool
}

// jobsForResource has two jobs for a change of class: to leave one cluster, and to start anew in the other.
func (p *planner) jobsForResource(mr *resourcesv1alpha1.ManagedResource, next *view.Draft) []job {
	switch {
	case mr.DeletionTimestamp != nil:
		return []job{{mr: mr, leaves: true}}
	case view.InventoryClass(mr) == mr.Class() || p.IgnoresClassOf(mr):
		return []job{{mr: mr, draft: next}}
	default:
		arriving := mr.DeepCopy()
		arriving.Finalizers, arriving.Status = nil, resourcesv1alpha1.ManagedResourceStatus{}
		return []job{{mr: mr, leaves: true}, {mr: arriving, draft: next}}
	}
}

// jobsForSet plans the end of the rollout, as the Set's controller would reach it.
func (p *planner) jobsForSet(next *view.Draft, children map[string]*resourcesv1alpha1.ManagedResource) (jobs []job, _ error) {
	now := fleet.Snapshot{Set: next.Set}
	now.Targets = slices.DeleteFunc(slices.Clone(p.Targets), func(t graftv1alpha1.Target) bool { return t.Namespace != next.Set.Namespace })
	for _, name := range slices.Sorted(maps.Keys(children)) {
		now.Children = append(now.Children, *children[name])
	}
	ends, err := fleet.EndState(now)
	for _, end := range ends {
		if end.Leaves {
			jobs = append(jobs, job{mr: end.Child, leaves: true})
		} else {
			jobs = append(jobs, p.jobsForResource(end.Child, next)...)
		}
	}
	return jobs, err
}
