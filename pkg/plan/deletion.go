package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
	"github.com/graft/graft/pkg/policy"
)

// Propagation returns the policy with which an object is pruned: a workload
// counts as gone only when its pods are.
func Propagation(id inventory.ID) metav1.DeletionPropagation {
	if slices.Contains([]string{"apps", "batch", "extensions"}, id.Group) {
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletePropagationBackground
}

// LimitPrune returns a hold if a change deletes more than prune-limit allows.
// A share is of the objects that the bundle had before the change.
func (o *Owner) LimitPrune(deletes int, entries inventory.Inventory) (Action, bool) {
	before := 0
	for _, entry := range entries {
		if entry.State != inventory.Pending && !entry.IsHook() {
			before++
		}
	}
	if limit := &o.Policies.PruneLimit; !limit.Allows(deletes, before) {
		return Action{Limit, fmt.Sprintf("is held: this change deletes %d of %d objects, and the prune-limit is %s; "+
			"raise the annotation graft.dev/prune-limit on the ManagedResource to go ahead", deletes, before, limit)}, true
	}
	return Action{}, false
}

// Obstructs reports whether a dropped object may be why others cannot be
// applied, so that it has to go although they failed.
func Obstructs(id inventory.ID, live *unstructured.Unstructured, failed []*Wanted) bool {
	switch id.GroupKind() {
	case mutatingHookKind, validatingHookKind:
		return true
	case serviceKind:
		held := allocations(live)
		return slices.ContainsFunc(failed, func(wanted *Wanted) bool {
			return wanted.GroupKind() == serviceKind &&
				slices.ContainsFunc(allocations(wanted.object), func(needed string) bool { return slices.Contains(held, needed) })
		})
	default:
		return false
	}
}

// allocations returns the node ports and cluster IPs that a Service names.
func allocations(service *unstructured.Unstructured) (held []string) {
	spec := service.Object["spec"]
	values := append([]any{content.Get(spec, "clusterIP"), content.Get(spec, "healthCheckNodePort")}, content.List(spec, "clusterIPs")...)
	for _, port := range content.List(spec, "ports") {
		values = append(values, content.Get(port, "nodePort"))
	}
	for _, value := range values {
		if value != nil && value != "" && value != "None" && value != int64(0) {
			held = append(held, fmt.Sprint(value))
		}
	}
	return held
}

// FinalizeAt returns when the finalizers of an object that is being deleted
// are to be removed, or the zero time if never.
func (o *Owner) FinalizeAt(live metav1.Object) (time.Time, error) {
	value, found := live.GetAnnotations()[resourcesv1alpha1.FinalizeDeletionAfter]
	if !found || live.GetDeletionTimestamp() == nil || origin.StampOf(live) != o.stamp {
		return time.Time{}, nil
	}
	after, err := time.ParseDuration(value)
	if err != nil {
		return time.Time{}, fmt.Errorf("annotation %s: %q is no duration such as 1h30m", resourcesv1alpha1.FinalizeDeletionAfter, value)
	}
	if after == 0 {
		return time.Time{}, nil
	}
	return live.GetDeletionTimestamp().Add(after), nil
}

// Guards reports whether deleting an object needs a look at what would go with it.
func (o *Owner) Guards(id inventory.ID, live metav1.Object) bool {
	if !IsNamespace(id) && !IsDefinition(id) {
		return false
	}
	switch live.GetAnnotations()[graftv1alpha1.Prefix+"cascade"] {
	case "":
		return !o.Policies.AllowCascade
	case "allow":
		return false
	default:
		return true
	}
}

// Blocks reports whether an object holds up the deletion of the Namespace or
// the definition that would take it along. The caller leaves out what graft is
// deleting anyway.
func (o *Owner) Blocks(container, id inventory.ID, object metav1.Object) bool {
	// A reference to a ManagedResource is graft's own, and makes no one's child.
	hasOwner := slices.ContainsFunc(object.GetOwnerReferences(), func(reference metav1.OwnerReference) bool { return !isToResource(reference) })
	stamp := origin.StampOf(object)
	switch {
	case object.GetDeletionTimestamp() != nil:
		return false
	case IsDefinition(container):
		return stamp != "" || !hasOwner
	case id.GroupKind() == claimKind:
		return true
	case hasOwner || id.Kind == "Event" && IsBuiltIn(id.Group) || stamp == o.stamp && o.leavesToCollector(id, object):
		return false
	case len(object.GetManagedFields()) == 0 && (id.Kind != "ServiceAccount" || id.Name != "default"):
		return true // An object with nothing but a name does not say who made it.
	case id.Kind == "Endpoints" && id.Group == "":
		return stamp != "" || isHandMade(object) // Their labels are a copy of their Service's.
	default:
		_, isManaged := object.GetLabels()[resourcesv1alpha1.ManagedBy]
		return stamp != "" || isManaged || isHandMade(object)
	}
}

func isHandMade(object metav1.Object) bool {
	objectLabels := object.GetLabels()
	return objectLabels["app.kubernetes.io/managed-by"] == "Helm" || objectLabels["owner"] == "helm" ||
		slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return people.MatchString(entry.Manager) || strings.EqualFold(entry.Manager, "helm")
		})
}

// HoldCascade returns the hold of a delete that would take the blockers with it.
func HoldCascade(blockers []string) Action {
	const shown = 5
	blockers = slices.Sorted(slices.Values(blockers))
	list := strings.Join(blockers[:min(len(blockers), shown)], ", ")
	if len(blockers) > shown {
		list += fmt.Sprintf(" and %d more", len(blockers)-shown)
	}
	return Action{Hold, "is held: deleting it would also delete " + list +
		"; remove them, or annotate the ManagedResource with graft.dev/cascade=allow"}
}

// ReleasePatch returns the merge patch that takes our marks off an object.
func (o *Owner) ReleasePatch(live *unstructured.Unstructured) map[string]any {
	metadata := map[string]any{"annotations": map[string]any{resourcesv1alpha1.Origin: nil, resourcesv1alpha1.Description: nil}}
	dropReferencesTo(o.Origin.Name, live, metadata)
	if UnpinPatch(live) != nil {
		metadata["finalizers"] = withoutPin(live)
	}
	return map[string]any{"metadata": metadata}
}

// adoptable is on an object that was released only for another bundle to adopt, which adopt=never then allows.
const adoptable = "meta.graft.dev/adoptable"

// ReleasePatchFor is ReleasePatch, with that mark where it is needed. comesBack says that
// this bundle is expected to want the object again, under another UID or class.
func (o *Owner) ReleasePatchFor(dropped Dropped, comesBack bool) map[string]any {
	patch := o.ReleasePatch(dropped.Live)
	policies, _ := o.Policies.ForManifest(dropped.Live.GetAnnotations())
	if dropped.Claimant != "" || comesBack && policies.Adopt == policy.AdoptNever {
		content.Set(patch, "true", "metadata", "annotations", adoptable)
	}
	return patch
}

// ComesBack reports whether a bundle that leaves for a cause is expected back: as the
// successor of a Set's child, or under another name of the same cluster. What a rollback releases, a retry or a fix wants again.
func (o *Owner) ComesBack(cause graftv1alpha1.JournalCause) bool {
	switch cause {
	case graftv1alpha1.CauseResourceDeleted, graftv1alpha1.CauseSetUnknown:
		return o.isChild
	case graftv1alpha1.CauseClassChanged, graftv1alpha1.CauseNoLongerServed:
		return true
	default:
		return o.rollsBack
	}
}

// dropReferencesTo adds to a patch of metadata the removal of the owner
// references to the ManagedResource of that name.
func dropReferencesTo(name string, live *unstructured.Unstructured, metadata map[string]any) {
	references := content.List(live.Object, "metadata", "ownerReferences")
	others := []any{}
	for i, reference := range live.GetOwnerReferences() {
		if !isToResource(reference) || reference.Name != name {
			others = append(others, runtime.DeepCopyJSONValue(references[i]))
		}
	}
	if len(others) < len(references) {
		metadata["ownerReferences"] = others
	}
}

// CutForPrune returns the part of a dropped object that the rules of a prune look at.
func CutForPrune(live *unstructured.Unstructured) *unstructured.Unstructured {
	switch inventory.IDOf(live).GroupKind() {
	case serviceKind, statefulSetKind, namespaceKind, crdKind:
		return live
	default:
		content.Remove(live.Object, "metadata", "managedFields")
		content.Remove(live.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
		return &unstructured.Unstructured{Object: map[string]any{"apiVersion": live.GetAPIVersion(), "kind": live.GetKind(), "metadata": live.Object["metadata"]}}
	}
}
