package rollout

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// Child returns the ManagedResource that a Set wants on a Target at a revision, but for its patches and secret values.
func Child(set *graftv1alpha1.ManagedResourceSet, target *graftv1alpha1.Target, revision graftv1alpha1.RevisionRecord) (*resourcesv1alpha1.ManagedResource, error) {
	values, err := Values(revision.Template, target)
	if err != nil {
		return nil, err
	}
	return ChildWithValues(set, target, revision, values), nil
}

// ChildWithValues is Child for a Target whose new values have not had their turn yet.
func ChildWithValues(set *graftv1alpha1.ManagedResourceSet, target *graftv1alpha1.Target, revision graftv1alpha1.RevisionRecord, values string) *resourcesv1alpha1.ManagedResource {
	template := revision.Template
	child := &resourcesv1alpha1.ManagedResource{
		ObjectMeta: OwnedBy(set, graftv1alpha1.ChildName(set.Name, target)),
		Spec:       *template.Spec.DeepCopy(),
	}
	child.Labels[graftv1alpha1.TargetLabel] = graftv1alpha1.LabelValue(target.Name)
	child.Labels = overlay(template.Metadata.Labels, child.Labels)
	child.Annotations = overlay(template.Metadata.Annotations,
		map[string]string{graftv1alpha1.Revision: revision.Hash, graftv1alpha1.Values: values})
	if sets := graftv1alpha1.Dependencies(child.Annotations); len(sets) > 0 {
		child.Annotations[graftv1alpha1.DependsOn] = siblings(sets, target)
	}
	child.Spec.Class = new(target.Class())
	child.Spec.KeepObjects = set.Spec.Template.Spec.KeepObjects
	child.Spec.Equivalences = append(child.Spec.Equivalences, generationMarker(revision.Hash, values))
	return child
}

// OwnedBy returns the metadata of an object that belongs to a Set from its creation.
func OwnedBy(set *graftv1alpha1.ManagedResourceSet, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:       set.Namespace,
		Name:            name,
		Labels:          map[string]string{graftv1alpha1.SetLabel: graftv1alpha1.LabelValue(set.Name)},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.SetKind))},
	}
}

// Values returns a child's graft.dev/values: the template's, under the Target's, under its name.
func Values(template graftv1alpha1.Template, target *graftv1alpha1.Target) (string, error) {
	var defaults map[string]json.RawMessage
	if text := template.Metadata.Annotations[graftv1alpha1.Values]; text != "" && json.Unmarshal([]byte(text), &defaults) != nil {
		return "", fmt.Errorf(`the annotation %s must be a JSON object, such as {"region": "eu"}`, graftv1alpha1.Values)
	}
	values := overlay(defaults, nil)
	for key, value := range overlay(target.Spec.Values, map[string]string{"target": target.Name}) {
		values[key], _ = json.Marshal(value) // Every string has a JSON form.
	}
	text, err := json.Marshal(values)
	return string(text), err
}

// generationMarker is a set of equivalent kinds with one member, which means nothing
// to an applier. It moves the generation with the values, for a graft that echoes no
// inputs. A Set leaves it out everywhere else.
func generationMarker(revision, values string) []metav1.GroupKind {
	sum := sha256.Sum256([]byte(revision + values))
	return []metav1.GroupKind{{Group: graftv1alpha1.GroupVersion.Group, Kind: fmt.Sprintf("Values%x", sum[:8])}}
}

// siblings turns a list of Sets into the list of their children on a Target.
func siblings(sets []string, target *graftv1alpha1.Target) string {
	var names []string
	for _, set := range sets {
		names = append(names, graftv1alpha1.ChildName(set, target))
	}
	return strings.Join(names, ",")
}

// MarkUpdated starts a child's progress deadline.
func MarkUpdated(child *resourcesv1alpha1.ManagedResource, now time.Time) {
	child.Labels[graftv1alpha1.UpdatedLabel] = strconv.FormatInt(now.Unix(), 10)
}

// Merge returns a live child turned into the wanted one. Of its labels and
// annotations, those of its previous template go and those of others stay.
func Merge(live, wanted *resourcesv1alpha1.ManagedResource, previous graftv1alpha1.TemplateMetadata) *resourcesv1alpha1.ManagedResource {
	merged := &resourcesv1alpha1.ManagedResource{ObjectMeta: *live.ObjectMeta.DeepCopy(), Spec: wanted.Spec}
	merged.Labels = overlay(without(live.Labels, previous.Labels), wanted.Labels)
	merged.Annotations = overlay(without(live.Annotations, previous.Annotations), wanted.Annotations)
	if metav1.GetControllerOfNoCopy(live) == nil {
		merged.OwnerReferences = append(merged.OwnerReferences, wanted.OwnerReferences...)
	}
	return merged
}

func overlay[V any](below, above map[string]V) map[string]V {
	merged := make(map[string]V, len(below)+len(above))
	maps.Copy(merged, below)
	maps.Copy(merged, above)
	return merged
}

func without(all, dropped map[string]string) map[string]string {
	rest := maps.Clone(all)
	for key := range dropped {
		delete(rest, key)
	}
	return rest
}
