package planview

import (
	"context"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/view"
)

// job is one ManagedResource in one cluster.
type job struct {
	mr *resourcesv1alpha1.ManagedResource
	// draft has the bundle, or is nil for the stored one.
	draft *view.Draft
	// leaves says that the ManagedResource is leaving the cluster.
	leaves bool
	// releases says that its objects then stay, even without keepObjects.
	releases bool
	// held says that its Set will ask for a confirmation first.
	held bool
}

// jobsForResource has two jobs for a move: to leave one cluster, and to start anew in the other.
func (p *planner) jobsForResource(mr *resourcesv1alpha1.ManagedResource, next *view.Draft) []job {
	// Where the source does not tell, the plan shows a delete.
	class, _ := protect.PlacementOf(mr)
	departure := protect.DecideDeparture(mr, protect.Circumstances{ClassEdited: class == "" || protect.ClassWasEdited(mr), SetExists: true})
	leaving := job{mr: mr, leaves: true, releases: departure.Disposal == protect.Release}
	switch {
	case mr.DeletionTimestamp != nil:
		return []job{leaving}
	case view.InventoryClass(mr) == mr.Class() || p.IgnoresClassOf(mr) || p.staysInCluster(mr):
		return []job{{mr: mr, draft: next}}
	default:
		arriving := mr.DeepCopy()
		arriving.Finalizers, arriving.Status = nil, resourcesv1alpha1.ManagedResourceStatus{}
		return []job{leaving, {mr: arriving, draft: next}}
	}
}

// staysInCluster reports whether a new class is only another name for the cluster that the objects are in.
func (p *planner) staysInCluster(mr *resourcesv1alpha1.ManagedResource) bool {
	_, now := protect.PlacementOf(mr)
	if now == "" {
		return false
	}
	if t := view.TargetOf(p.Targets, mr.Namespace, mr.Class()); t != nil {
		return t.Pin() == now
	}
	return p.Serves(mr.Namespace, mr.Class()) && p.builtInUID() == now
}

// jobsForSet plans the end of the rollout, as the Set's controller would reach it.
func (p *planner) jobsForSet(ctx context.Context, next *view.Draft, children map[string]*resourcesv1alpha1.ManagedResource) (jobs []job, _ error) {
	var now fleet.Snapshot
	now.Targets = slices.DeleteFunc(slices.Clone(p.Targets), func(t graftv1alpha1.Target) bool { return t.Namespace != next.Set.Namespace })
	for _, name := range slices.Sorted(maps.Keys(children)) {
		now.Children = append(now.Children, *children[name])
	}
	p.plannedSet = client.ObjectKeyFromObject(next.Set)
	ends, err := p.reader.EndState(ctx, next, now)
	for _, end := range ends {
		if end.Leaves {
			jobs = append(jobs, job{mr: end.Child, leaves: true, held: end.Held})
		} else {
			jobs = append(jobs, p.jobsForResource(end.Child, next)...)
		}
	}
	if fleet.RolloutOf(next.Set).Paused && next.Set.DeletionTimestamp == nil {
		p.reader.Warn("%s is paused: this is the plan for after 'graft rollout resume'", next.Name())
	}
	return jobs, err
}
