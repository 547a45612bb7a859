package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/origin"
)

// Surroundings is what the cluster adds to a manifest.
type Surroundings struct {
	// Live is the existing object, or nil for a create.
	Live *unstructured.Unstructured
	// Owners are the manifest's owner references, checked and with their UIDs.
	Owners []metav1.OwnerReference
	// Autoscaled says that a HorizontalPodAutoscaler targets the object.
	Autoscaled bool
}

// Render returns the object to send: the manifest, our marks, and the live
// values of whatever an update leaves alone.
func (o *Owner) Render(wanted *Wanted, around Surroundings) *unstructured.Unstructured {
	object := wanted.object.DeepCopy()
	if around.Live != nil {
		o.preserve(wanted, object, around)
	}
	content.Set(object.Object, o.stamp, "metadata", "annotations", resourcesv1alpha1.Origin)
	content.Set(object.Object, o.settings.ManagedBy, "metadata", "labels", resourcesv1alpha1.ManagedBy)
	if !wanted.CreateOnly() {
		content.Set(object.Object, description, "metadata", "annotations", resourcesv1alpha1.Description)
	}
	owners := around.Owners
	if reference, ok := o.reference(wanted, around.Live); ok &&
		!slices.ContainsFunc(owners, func(other metav1.OwnerReference) bool { return other.UID == reference.UID }) {
		owners = append(slices.Clip(owners), reference)
	}
	object.SetOwnerReferences(owners)
	return object
}

// StampPatch returns the merge patch that makes an object ours and changes
// nothing else, or nil if it has nothing to do.
func (o *Owner) StampPatch(wanted *Wanted, live *unstructured.Unstructured) map[string]any {
	annotations := map[string]any{resourcesv1alpha1.Origin: o.stamp}
	_, described := live.GetAnnotations()[resourcesv1alpha1.Description]
	if described = described && wanted.CreateOnly(); described {
		annotations[resourcesv1alpha1.Description] = nil
	}
	if live.GetAnnotations()[adoptable] != "" {
		annotations[adoptable] = nil
	}
	// No apply will bring the manifest's mark, and a prune looks for it on the object.
	lacksKeepMark := wanted.CreateOnly() && isKept(wanted.object) && !isKept(live)
	if lacksKeepMark {
		annotations[resourcesv1alpha1.KeepObject] = "true"
	}
	metadata := map[string]any{"annotations": annotations, "labels": map[string]any{resourcesv1alpha1.ManagedBy: o.settings.ManagedBy}}
	// A reference to the previous owner would delete the object together with it.
	if previous, ok := origin.Parse(origin.StampOf(live)); ok {
		dropReferencesTo(previous.Name, live, metadata)
	}
	if !described && !lacksKeepMark && metadata["ownerReferences"] == nil && origin.StampOf(live) == o.stamp && live.GetLabels()[resourcesv1alpha1.ManagedBy] == o.settings.ManagedBy {
		return nil
	}
	return map[string]any{"metadata": metadata}
}

// Replacement returns what to send as a whole update in place of an apply:
// the rendered object with what an apply would have kept, but for the server's defaults.
func Replacement(rendered, live *unstructured.Unstructured) *unstructured.Unstructured {
	object, ours := rendered.DeepCopy(), ownFields(live)
	theirs := fieldsOf(live, func(manager string) bool { return manager != FieldManager })
	withTheirs(object.Object, live.DeepCopy().Object, theirs.Difference(ours), ours)
	for section, values := range map[string]map[string]string{"labels": live.GetLabels(), "annotations": live.GetAnnotations()} {
		for key, value := range values {
			if content.Get(object.Object, "metadata", section, key) == nil && !ours.Has(path("metadata", section, key)) {
				content.Set(object.Object, value, "metadata", section, key)
			}
		}
	}
	object.SetFinalizers(live.GetFinalizers())
	if live.Object["status"] != nil {
		carry(object.Object, live.Object, "status")
	}
	return object
}

// withTheirs returns a map or list with the fields and items added that it lacks and that others hold.
func withTheirs(to, from any, theirs, ours *fieldpath.Set) any {
	elements := slices.Concat(slices.Collect(theirs.Members.All()), slices.Collect(theirs.Children.All()))
	switch from := from.(type) {
	case map[string]any:
		return withTheirFields(to, from, elements, theirs, ours)
	case []any:
		return withTheirItems(to, from, elements, theirs, ours)
	default:
		return to
	}
}

func withTheirFields(to any, from map[string]any, elements []fieldpath.PathElement, theirs, ours *fieldpath.Set) any {
	for _, element := range elements {
		if element.FieldName == nil {
			continue
		}
		key, below := *element.FieldName, theirs.WithPrefix(element)
		child := content.Get(to, key)
		if !below.Empty() {
			child = withTheirs(child, from[key], below, ours.WithPrefix(element))
		} else if child == nil && ours.WithPrefix(element).Empty() {
			child = from[key]
		}
		if child != nil && to == nil {
			to = map[string]any{}
		}
		if child != nil {
			content.Set(to, child, key)
		}
	}
	return to
}

func withTheirItems(to any, from []any, elements []fieldpath.PathElement, theirs, ours *fieldpath.Set) any {
	for _, item := range from {
		at := slices.IndexFunc(elements, func(element fieldpath.PathElement) bool { return isElement(element)(item) })
		if at < 0 {
			continue
		}
		element, items := elements[at], content.List(to)
		if i := slices.IndexFunc(items, isElement(element)); i >= 0 {
			withTheirs(items[i], item, theirs.WithPrefix(element), ours.WithPrefix(element))
		} else if theirs.Members.Has(element) {
			to = append(content.List(to), item)
		}
	}
	return to
}
