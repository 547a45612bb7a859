package fleet

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/protect"
)

// planRemoval is for a child of a Set that is not being deleted, and no longer wants it.
func (p *Plan) planRemoval(at placement) {
	_, isOrdered := protect.RemovalOf(at.child)
	switch isDeleted := at.child.DeletionTimestamp != nil; {
	case at.target != nil:
		p.remove(at, KeepsObjects(p.Set, at.target) || leftByDiscovery(at), graftv1alpha1.CauseDeselected)
	// A Target outlives the children that reached it, unless it is yet to be restored or lost its finalizer by force.
	case isDeleted && (!isOrdered || keeps(p.Set.Spec.Template.Spec)):
		p.remove(at, true, graftv1alpha1.CauseResourceDeleted)
	case !isDeleted && !hasReachedCluster(at.child):
		p.takeFirst(Action{Verb: Remove, Live: at.child})
	}
}

// planDeletion tells every child of a deleted Set what becomes of its objects. Without that, it would release them.
func (p *Plan) planDeletion() {
	_, p.unwanted = pairChildren(p.Snapshot, nil)
	orphans := slices.Contains(p.Set.Finalizers, metav1.FinalizerOrphanDependents)
	for _, at := range p.unwanted {
		switch {
		case !orphans:
			p.remove(at, p.outlivesSet(at), graftv1alpha1.CauseSetDeleted)
		case !keeps(at.child.Spec) && (at.child.DeletionTimestamp != nil || p.outlivesSet(at)):
			p.takeFirst(Action{Verb: Repair, Target: at.target, Live: at.child, Child: keeping(at.child)})
		}
	}
}

// remove proposes what is left to do for a child to go. One that is going already can still be told to keep what is left.
func (p *Plan) remove(at placement, keep bool, cause graftv1alpha1.JournalCause) {
	removal := Action{Verb: Remove, Target: at.target, Live: at.child}
	_, isOrdered := protect.RemovalOf(at.child)
	isDeleted := at.child.DeletionTimestamp != nil
	if p.DefinitionTerminating {
		keep, cause = true, graftv1alpha1.CauseDefinitionDeleted
	}
	switch {
	case isDeleted && (keeps(at.child.Spec) || isOrdered && !keep):
		return
	case keep || keeps(at.child.Spec):
		removal.Child = keeping(at.child)
		protect.MarkRemoval(removal.Child, cause) // For the journal: keepObjects prevails.
	default:
		removal.Cause, removal.hold = cause, p.holdOfRemoval(at)
	}
	p.HasDepartures = true
	proposals := []Action{removal}
	// While it waits, it is kept like any other.
	if repaired := p.repaired(at); repaired != nil && !isDeleted {
		proposals = append(proposals, Action{Verb: Repair, Target: at.target, Live: at.child, Child: repaired})
	}
	p.takeFirst(proposals...)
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
	return keeps(p.Set.Spec.Template.Spec) || deselects(p.Set, &target) && (KeepsObjects(p.Set, &target) || leftByDiscovery(at))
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
