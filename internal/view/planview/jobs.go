package planview

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/rollout"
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

// jobsForSet plans the end of the rollout: every selected Target at the template, and the others left.
func (p *planner) jobsForSet(next *view.Draft, children map[string]*resourcesv1alpha1.ManagedResource) (jobs []job, _ error) {
	set := next.Set
	selected, err := set.Select(slices.DeleteFunc(slices.Clone(p.Targets), func(t graftv1alpha1.Target) bool {
		return t.Namespace != set.Namespace || set.DeletionTimestamp != nil
	}))
	if err != nil {
		return nil, err
	}
	for _, t := range selected {
		child, err := rollout.Child(set, t, graftv1alpha1.RevisionRecord{Template: set.Spec.Template})
		if err != nil {
			return nil, err
		}
		if live := children[child.Name]; live != nil {
			child = rollout.Merge(live, child, view.RevisionOf(set, live.Annotations[graftv1alpha1.Revision]).Template.Metadata)
			child.Status = live.Status
			delete(children, child.Name)
		}
		jobs = append(jobs, p.jobsForResource(child, next)...)
	}
	for _, name := range slices.Sorted(maps.Keys(children)) {
		child := children[name]
		if child.DeletionTimestamp == nil && set.DeletionTimestamp == nil && whenDeselected(set, p.TargetOf(child)) != graftv1alpha1.Delete {
			child.Spec.KeepObjects = new(true)
		}
		jobs = append(jobs, job{mr: child, leaves: true})
	}
	return jobs, nil
}

// whenDeselected gives way to the choice of 'target remove'. The Target may be nip.
func whenDeselected(set *graftv1alpha1.ManagedResourceSet, t *graftv1alpha1.Target) graftv1alpha1.DeselectionPolicy {
	if t != nil && t.DeletionTimestamp != nil && metav1.HasAnnotation(t.ObjectMeta, graftv1alpha1.OnRemoval) {
		return graftv1alpha1.DeselectionPolicy(t.Annotations[graftv1alpha1.OnRemoval])
	}
	return set.Spec.WhenDeselected
}
