package fleet

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// planRemoval removes a child that the Set no longer wants.
func (p *Plan) planRemoval(at placement) {
	removal := Action{Verb: Remove, Target: at.target, Live: at.child}
	if at.target == nil {
		// A Target outlives the children that reached it, unless it is yet to be restored or lost its finalizer by force.
		if !hasReachedCluster(at.child) && at.child.DeletionTimestamp == nil {
			p.takeFirst(removal)
		}
		return
	}
	// One that is going already can still be told to keep what is left.
	if at.child.DeletionTimestamp != nil && (keeps(at.child.Spec) || !keeps(p.Set.Spec.Template.Spec)) {
		return
	}
	if p.HasDepartures = true; p.NamespaceTerminating {
		return // Everything goes, as when the Set is deleted. Whether its Targets happened to go first must not matter.
	}
	if KeepsObjects(p.Set, at.target) && !keeps(at.child.Spec) {
		removal.Child = keeping(at.child)
	}
	p.takeFirst(removal)
}

// planDeletion leaves a deleted Set's children to the garbage collector, once they know what
// to keep: keepObjects, or a Target's label, may have changed just before the deletion.
func (p *Plan) planDeletion() {
	_, p.unwanted = pairChildren(p.Snapshot, nil)
	p.HasDepartures = len(p.unwanted) > 0
	for _, at := range p.unwanted {
		if p.outlivesSet(at) && !keeps(at.child.Spec) {
			p.takeFirst(Action{Verb: Repair, Target: at.target, Live: at.child, Child: keeping(at.child)})
		}
	}
}

// outlivesSet reports whether a child's objects stay when its Set is deleted.
func (p *Plan) outlivesSet(at placement) bool {
	if at.target == nil || p.NamespaceTerminating {
		return keeps(p.Set.Spec.Template.Spec)
	}
	target := *at.target
	if !metav1.HasAnnotation(target.ObjectMeta, graftv1alpha1.OnRemoval) && !target.DeletionTimestamp.Before(p.Set.DeletionTimestamp) {
		target.DeletionTimestamp = nil // It was still there when the Set went.
	}
	return keeps(p.Set.Spec.Template.Spec) || deselects(p.Set, &target) && KeepsObjects(p.Set, &target)
}

// HoldsFor reports whether a later read of the Target agrees with all that a removal rests on.
func (a Action) HoldsFor(target *graftv1alpha1.Target) bool {
	return target.UID == a.Target.UID && maps.Equal(target.Labels, a.Target.Labels) &&
		maps.Equal(target.Annotations, a.Target.Annotations) && target.DeletionTimestamp.Equal(a.Target.DeletionTimestamp)
}

// deselects reports whether a Set is known not to select a Target.
func deselects(set *graftv1alpha1.ManagedResourceSet, target *graftv1alpha1.Target) bool {
	selected, err := set.Select([]graftv1alpha1.Target{*target})
	return err == nil && len(selected) == 0
}

// KeepsObjects reports whether the objects on a deselected Target stay.
func KeepsObjects(set *graftv1alpha1.ManagedResourceSet, target *graftv1alpha1.Target) bool {
	policy := set.Spec.WhenDeselected
	if override, found := target.Annotations[graftv1alpha1.OnRemoval]; found && target.DeletionTimestamp != nil {
		policy = graftv1alpha1.DeselectionPolicy(override)
	}
	return policy != graftv1alpha1.Delete || keeps(set.Spec.Template.Spec)
}

func keeps(spec resourcesv1alpha1.ManagedResourceSpec) bool {
	return spec.KeepObjects != nil && *spec.KeepObjects
}

func keeping(child *resourcesv1alpha1.ManagedResource) *resourcesv1alpha1.ManagedResource {
	child = child.DeepCopy()
	child.Spec.KeepObjects = new(true)
	return child
}

func hasReachedCluster(child *resourcesv1alpha1.ManagedResource) bool {
	_, found := resourcesv1alpha1.FinalizerClass(child.Finalizers)
	return found
}
