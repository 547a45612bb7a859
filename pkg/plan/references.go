package plan

import (
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
)

// LocateOwner returns where Kubernetes' garbage collector will look for the
// owner that a reference names. namespaced is the scope of the owner's kind.
func LocateOwner(dependent inventory.ID, reference metav1.OwnerReference, namespaced bool) (inventory.Ref, error) {
	kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
	owner := inventory.Ref{ID: inventory.ID{Group: kind.Group, Kind: kind.Kind, Name: reference.Name}, Version: kind.Version}
	if namespaced {
		if dependent.Namespace == "" {
			return owner, errors.New("a cluster-scoped object needs a cluster-scoped owner")
		}
		owner.Namespace = dependent.Namespace
	}
	return owner, nil
}

// CheckOwner returns the reference with the UID of the owner found there (nil
// if none), or why the garbage collector would delete the dependent.
func CheckOwner(reference metav1.OwnerReference, location inventory.ID, owner *unstructured.Unstructured) (metav1.OwnerReference, error) {
	switch {
	case owner == nil && location.Namespace != "":
		return reference, fmt.Errorf("%s does not exist, and an owner has to be in the same namespace", location)
	case owner == nil:
		return reference, fmt.Errorf("%s does not exist", location)
	case reference.UID != "" && reference.UID != owner.GetUID():
		return reference, fmt.Errorf("%s has the UID %s, not %s; leave out uid to refer to it by name", location, owner.GetUID(), reference.UID)
	case owner.GetDeletionTimestamp() != nil:
		return reference, fmt.Errorf("%s is being deleted", location)
	}
	reference.UID = owner.GetUID()
	return reference, nil
}

// setsOwnerReferences is false under protect, since Kubernetes would delete past the hold.
func (o *Owner) setsOwnerReferences() bool {
	return o.Policies.OwnerReferences && !o.Policies.Protect && o.inSource && !o.KeepsObjects() && o.uid != ""
}

// reference returns the reference to the ManagedResource, where an object is to have one.
func (o *Owner) reference(wanted *Wanted, live *unstructured.Unstructured) (metav1.OwnerReference, bool) {
	// A create-only object is never updated, so it could not lose the reference once it is to be kept.
	kept := isKept(wanted.object) || live != nil && isKept(live) ||
		wanted.CreateOnly() || o.leavesToCollector(wanted.ID, wanted.object)
	return metav1.OwnerReference{APIVersion: resourcesv1alpha1.GroupVersion.String(), Kind: resourcesv1alpha1.Kind, Name: o.Origin.Name, UID: o.uid},
		o.setsOwnerReferences() && wanted.Namespace == o.Origin.Namespace && !kept
}

// KeptButOwned reports whether an object that is to be kept may still have the reference to the
// ManagedResource, as one does that was applied before graft knew its mark. live is nil if it has not been read.
func (o *Owner) KeptButOwned(wanted *Wanted, live *unstructured.Unstructured) bool {
	if !o.setsOwnerReferences() || wanted.Namespace != o.Origin.Namespace || !isKept(wanted.object) || wanted.CreateOnly() ||
		keepMark(wanted.object) == resourcesv1alpha1.KeepObject || slices.ContainsFunc(wanted.OwnerReferences(), isToResource) {
		return false
	}
	return live == nil || slices.ContainsFunc(live.GetOwnerReferences(), func(reference metav1.OwnerReference) bool { return reference.UID == o.uid })
}

func isToResource(reference metav1.OwnerReference) bool {
	return reference.Kind == resourcesv1alpha1.Kind && reference.APIVersion == resourcesv1alpha1.GroupVersion.String()
}
