package backup

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
)

const (
	// restoredFrom is a digest of the object in the backup. A second restore knows its work by it, whatever has changed since.
	restoredFrom = "meta." + graftv1alpha1.Prefix + "restored-from"
	// restoring marks an object that waits for the restore, and not for someone else.
	restoring = "meta." + graftv1alpha1.Prefix + "restoring"
)

// boundToSource are the annotations that mean nothing with another UID, or to another process.
var boundToSource = []string{graftv1alpha1.ConfirmDeletion, graftv1alpha1.Removal, graftv1alpha1.Lease}

func isRestoring(object client.Object) bool { return object.GetAnnotations()[restoring] != "" }

// waits reports whether objects of a kind are held back until the whole state is in place.
func waits(saved client.Object) bool {
	return kindOf(saved) == resourceKind || kindOf(saved) == setKind || kindOf(saved) == discoveryKind
}

func digestOf(saved client.Object) string {
	content, _ := json.Marshal(saved) // API types always have a JSON form.
	return status.Digest(string(content))
}

// toCreate returns a saved object as it is created. owners maps UIDs in the backup to those in the source.
func toCreate(saved client.Object, owners map[types.UID]types.UID) client.Object {
	object := saved.DeepCopyObject().(client.Object)
	annotations := labels.Merge(saved.GetAnnotations(), labels.Set{restoredFrom: digestOf(saved)})
	maps.DeleteFunc(annotations, func(key, _ string) bool { return slices.Contains(boundToSource, key) })
	if waits(saved) {
		annotations[restoring], annotations[resourcesv1alpha1.Operation] = "true", resourcesv1alpha1.OperationWaitForState
	}
	// The pin goes in the creating request. The rest of a Target's status, its writer above all, is for the new graft to say.
	if target, isTarget := saved.(*graftv1alpha1.Target); isTarget && target.Pin() != "" {
		annotations[graftv1alpha1.PinnedCluster] = string(target.Pin())
	}
	*object.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta) = metav1.ObjectMeta{
		Namespace: saved.GetNamespace(), Name: saved.GetName(), Labels: maps.Clone(saved.GetLabels()), Annotations: annotations,
		Finalizers:      slices.DeleteFunc(slices.Clone(saved.GetFinalizers()), func(f string) bool { return !isOwnFinalizer(saved, f) }),
		OwnerReferences: repairedOwners(saved, owners),
	}
	return object
}

// isOwnFinalizer is false for those that nothing in the new source might ever take off.
func isOwnFinalizer(saved client.Object, finalizer string) bool {
	_, namesClass := resourcesv1alpha1.FinalizerClass([]string{finalizer})
	return finalizer == graftv1alpha1.Finalizer || namesClass && kindOf(saved) == resourceKind
}

// repairedOwners drops a reference to an owner that the source lacks: Kubernetes would delete the object for it.
func repairedOwners(saved client.Object, owners map[types.UID]types.UID) (refs []metav1.OwnerReference) {
	for _, ref := range saved.GetOwnerReferences() {
		if ref.UID = owners[ref.UID]; ref.UID != "" {
			refs = append(refs, ref)
		}
	}
	return refs
}

// copyStatus gives a created object the inventory or the history of the saved one. Nothing
// in it reads as a verdict until a controller has looked.
func copyStatus(created, saved client.Object) {
	switch saved := saved.(type) {
	case *resourcesv1alpha1.ManagedResource:
		mr := created.(*resourcesv1alpha1.ManagedResource)
		mr.Status = *saved.Status.DeepCopy()
		if mr.Status.ObservedGeneration = 0; saved.Status.ObservedGeneration == saved.Generation {
			mr.Status.ObservedGeneration = mr.Generation // No change is under way.
		}
		if applied := saved.Status.Condition(resourcesv1alpha1.ResourcesApplied); applied.Status != "" {
			// The saved echo would be void beside another generation, and the conditions would then count. This one has the old UID.
			mr.Status.Conditions = slices.DeleteFunc(mr.Status.Conditions, func(c resourcesv1alpha1.Condition) bool {
				return c.Type == graftv1alpha1.CauseCondition || c.Type == graftv1alpha1.InputsCondition
			})
			for _, condition := range status.Conditions(status.InputsOf(saved, nil), status.Of(saved).Cause, "") {
				condition.LastTransitionTime, condition.LastUpdateTime = applied.LastTransitionTime, applied.LastUpdateTime
				mr.Status.Conditions = append(mr.Status.Conditions, condition)
			}
		}
	case *graftv1alpha1.ManagedResourceSet:
		progress := *saved.Status.DeepCopy()
		progress.ObservedGeneration, progress.ObservedInputs, progress.Conditions, progress.Holds, progress.Lease = 0, "", nil, nil, ""
		progress.Waiting = nil
		for i := range progress.Stages {
			progress.Stages[i].Request = nil // It is bound to the old UID.
		}
		created.(*graftv1alpha1.ManagedResourceSet).Status = progress
	}
}

// contentOf returns what two objects of one name have to share to be the same.
func contentOf(object client.Object) string {
	var content []byte // API types always have a JSON form.
	switch object := object.(type) {
	case *corev1.Secret:
		content, _ = json.Marshal(corev1.Secret{Data: object.Data})
	case *graftv1alpha1.Target:
		content, _ = json.Marshal(graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Labels: object.Labels}, Spec: object.Spec})
	case *graftv1alpha1.ChangeWindow:
		content, _ = json.Marshal(object.Spec)
	case *graftv1alpha1.TargetDiscovery:
		content, _ = json.Marshal(object.Spec)
	case *graftv1alpha1.ManagedResourceSet:
		content, _ = json.Marshal(object.Spec)
	case *resourcesv1alpha1.ManagedResource:
		settings := maps.Clone(object.Annotations)
		maps.DeleteFunc(settings, func(key, _ string) bool { return !isSetting(key) })
		content, _ = json.Marshal(resourcesv1alpha1.ManagedResource{ObjectMeta: metav1.ObjectMeta{Annotations: settings}, Spec: object.Spec})
	}
	return string(content)
}

// isSetting reports whether an annotation of a ManagedResource bears on what is applied or deleted.
func isSetting(key string) bool {
	return key == resourcesv1alpha1.Ignore || strings.HasPrefix(key, graftv1alpha1.Prefix) &&
		!slices.Contains([]string{graftv1alpha1.Origin, graftv1alpha1.ControllerFlags, graftv1alpha1.ConfirmDeletion}, key)
}
