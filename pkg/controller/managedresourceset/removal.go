package managedresourceset

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/source"
)

// removeDeselected deletes the children that the Set no longer wants.
func (r *reconciler) removeDeselected(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, f fleet) error {
	leaving := slices.DeleteFunc(slices.Clone(f.deselected), func(s seat) bool {
		// One that is going already can still be told to keep what is left.
		return s.child.DeletionTimestamp != nil && (keeps(s.child.Spec) || !keeps(set.Spec.Template.Spec))
	})
	if len(leaving) > 0 && r.namespaceIsTerminating(ctx, set) {
		// Everything goes, as when the Set is deleted. Whether its Targets happened to go first must not matter.
		return nil
	}
	return errors.Join(
		inParallel(len(leaving), func(i int) error { return r.remove(ctx, set, leaving[i]) }),
		inParallel(len(f.strays), func(i int) error { return r.removeStray(ctx, f.strays[i]) }),
	)
}

func (r *reconciler) remove(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, s seat) error {
	// The cache may not have the label yet that goes with the Set's new selector.
	target := &graftv1alpha1.Target{}
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(s.target), target); err != nil {
		return client.IgnoreNotFound(err)
	}
	if target.UID != s.target.UID || !deselects(set, target) {
		return nil
	}
	child := s.child.DeepCopy()
	if keepsObjects(set, target) {
		if err := r.keepObjects(ctx, child); err != nil {
			return err
		}
	}
	// The precondition ties the delete to the version of the child that says what to keep.
	if err := r.deleteAsSeen(ctx, child); err != nil {
		return fmt.Errorf("cannot delete ManagedResource %s: %w", child.Name, err)
	}
	r.events.Eventf(set, target, corev1.EventTypeNormal, "Deselected", "Delete",
		"Target %s is no longer selected: deleted ManagedResource %s, with keepObjects=%t", target.Name, child.Name, keeps(child.Spec))
	return nil
}

// removeStray deletes a child without a Target only if it never reached a cluster. A Target
// outlives the others, unless it is yet to be restored or lost its finalizer by force.
func (r *reconciler) removeStray(ctx context.Context, child *resourcesv1alpha1.ManagedResource) error {
	if hasReachedCluster(child) || child.DeletionTimestamp != nil {
		return nil
	}
	return r.deleteAsSeen(ctx, child.DeepCopy())
}

func hasReachedCluster(child *resourcesv1alpha1.ManagedResource) bool {
	_, found := resourcesv1alpha1.FinalizerClass(child.Finalizers)
	return found
}

func deselects(set *graftv1alpha1.ManagedResourceSet, target *graftv1alpha1.Target) bool {
	selected, err := set.Select([]graftv1alpha1.Target{*target})
	return err == nil && len(selected) == 0
}

// keepsObjects reports whether the objects on a deselected Target stay.
func keepsObjects(set *graftv1alpha1.ManagedResourceSet, target *graftv1alpha1.Target) bool {
	policy := set.Spec.WhenDeselected
	if override, found := target.Annotations[graftv1alpha1.OnRemoval]; found && target.DeletionTimestamp != nil {
		policy = graftv1alpha1.DeselectionPolicy(override)
	}
	return policy != graftv1alpha1.Delete || keeps(set.Spec.Template.Spec)
}

func keeps(spec resourcesv1alpha1.ManagedResourceSpec) bool {
	return spec.KeepObjects != nil && *spec.KeepObjects
}

func (r *reconciler) keepObjects(ctx context.Context, child *resourcesv1alpha1.ManagedResource) error {
	if keeps(child.Spec) {
		return nil
	}
	child.Spec.KeepObjects = new(true)
	if err := r.client.Update(ctx, child); err != nil {
		return fmt.Errorf("cannot set keepObjects on ManagedResource %s: %w", child.Name, err)
	}
	return nil
}

// namespaceIsTerminating asks with a dry run, which needs no right to read Namespaces.
func (r *reconciler) namespaceIsTerminating(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) bool {
	probe := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, GenerateName: "graft-"}}
	return apierrors.HasStatusCause(r.client.Create(ctx, probe, client.DryRunAll), corev1.NamespaceTerminatingCause)
}

// finalize leaves a deleted Set's children to the garbage collector, once they know what
// to keep: keepObjects, or a Target's label, may have changed just before the deletion.
func (r *reconciler) finalize(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) error {
	if !slices.Contains(set.Finalizers, graftv1alpha1.Finalizer) {
		return nil
	}
	var targets graftv1alpha1.TargetList
	if err := r.live.List(ctx, &targets, client.InNamespace(set.Namespace)); err != nil {
		return fmt.Errorf("cannot list Targets: %w", err)
	}
	var children resourcesv1alpha1.ManagedResourceList
	if err := r.live.List(ctx, &children, client.InNamespace(set.Namespace),
		client.MatchingLabels{graftv1alpha1.SetLabel: graftv1alpha1.LabelValue(set.Name)}); err != nil {
		return fmt.Errorf("cannot list ManagedResources: %w", err)
	}
	if r.namespaceIsTerminating(ctx, set) {
		targets.Items = nil
	}
	kept := keptAtDeletion(set, targets.Items, children.Items)
	if err := inParallel(len(kept), func(i int) error { return client.IgnoreNotFound(r.keepObjects(ctx, kept[i])) }); err != nil {
		return err
	}
	return source.RemoveFinalizer(ctx, r.client, set)
}

// keptAtDeletion returns the children whose objects outlive a deleted Set.
func keptAtDeletion(set *graftv1alpha1.ManagedResourceSet, targets []graftv1alpha1.Target, children []resourcesv1alpha1.ManagedResource) []*resourcesv1alpha1.ManagedResource {
	deselectedFirst := map[string]bool{}
	for _, target := range targets {
		_, explicit := target.Annotations[graftv1alpha1.OnRemoval]
		if !explicit && !target.DeletionTimestamp.Before(set.DeletionTimestamp) {
			target.DeletionTimestamp = nil // It was still there when the Set went.
		}
		deselectedFirst[graftv1alpha1.ChildName(set.Name, &target)] = deselects(set, &target) && keepsObjects(set, &target)
	}
	var kept []*resourcesv1alpha1.ManagedResource
	for i := range children {
		if child := &children[i]; metav1.IsControlledBy(child, set) && (keeps(set.Spec.Template.Spec) || deselectedFirst[child.Name]) {
			kept = append(kept, child)
		}
	}
	return kept
}
