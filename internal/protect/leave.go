package protect

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// Disposal is what becomes of the objects of a ManagedResource that leaves its cluster.
type Disposal int

// The disposals. The zero value does nothing.
const (
	// AwaitSet leaves everything as it is until the child's Set has decided.
	AwaitSet Disposal = iota
	Release
	Delete
)

// Circumstances are what live reads of the source showed when a ManagedResource was leaving.
type Circumstances struct {
	// ClassEdited says that spec.class is not the one at which it was last served.
	ClassEdited bool
	// MayBeSameCluster says that the new class cannot be told from the old one by its cluster.
	MayBeSameCluster bool
	// DefinitionTerminating says that one of graft's CustomResourceDefinitions is being deleted.
	DefinitionTerminating bool
	// SetExists says that the Set in its owner reference exists, with that UID.
	SetExists bool
}

// Departure says what becomes of a leaving ManagedResource's objects, and why.
type Departure struct {
	Disposal Disposal
	Cause    graftv1alpha1.JournalCause
	// Confirmed says that a Set has ordered the delete, and so has seen to the policy protect.
	Confirmed bool
}

// DecideDeparture is for a ManagedResource that is being deleted, or whose
// class no longer leads to the cluster that its objects are in.
func DecideDeparture(mr *resourcesv1alpha1.ManagedResource, seen Circumstances) Departure {
	deleted := mr.DeletionTimestamp != nil
	cause, ordered := RemovalOf(mr)
	if ordered = ordered && deleted; !ordered {
		cause = ownCause(deleted, seen)
	}
	switch {
	case mr.Spec.KeepObjects != nil && *mr.Spec.KeepObjects:
		return Departure{Disposal: Release, Cause: cause}
	case !deleted && (!seen.ClassEdited || seen.MayBeSameCluster && SetOf(mr) == nil):
		return Departure{Disposal: Release, Cause: cause}
	case deleted && seen.DefinitionTerminating:
		return Departure{Disposal: Release, Cause: graftv1alpha1.CauseDefinitionDeleted}
	case ordered || SetOf(mr) == nil:
		return Departure{Disposal: Delete, Cause: cause, Confirmed: ordered}
	case seen.SetExists:
		return Departure{Disposal: AwaitSet, Cause: cause}
	default:
		return Departure{Disposal: Release, Cause: graftv1alpha1.CauseSetUnknown}
	}
}

func ownCause(deleted bool, seen Circumstances) graftv1alpha1.JournalCause {
	switch {
	case deleted:
		return graftv1alpha1.CauseResourceDeleted
	case seen.ClassEdited:
		return graftv1alpha1.CauseClassChanged
	default:
		return graftv1alpha1.CauseNoLongerServed // Only a flag has changed.
	}
}

// SetOf returns the reference to the Set that controls an object, or nil.
func SetOf(object metav1.Object) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil || owner.Kind != graftv1alpha1.SetKind || owner.APIVersion != graftv1alpha1.GroupVersion.String() {
		return nil
	}
	return owner
}
