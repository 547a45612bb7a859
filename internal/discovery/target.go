package discovery

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/status"
)

const maxClass = 37

// newTarget gives a class of its own to an entry whose name cannot be one.
func newTarget(d *graftv1alpha1.TargetDiscovery, name, builtInClass string) *graftv1alpha1.Target {
	t := &graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: name}}
	if suffix := "-" + status.Digest(name); len(name) > maxClass || name == builtInClass {
		t.Spec.Class = name[:min(len(name), maxClass-len(suffix))] + suffix
	}
	return t
}

// following returns a Target as its entry has it. What others have added to it stays.
func following(d *graftv1alpha1.TargetDiscovery, e entry, live *graftv1alpha1.Target) *graftv1alpha1.Target {
	t := owned(d, live)
	discovered := labels.Merge(labels.Merge(e.labels, d.Spec.Template.Labels), labels.Set{graftv1alpha1.DiscoveryLabel: graftv1alpha1.LabelValue(d.Name)})
	for key := range strings.SplitSeq(t.Annotations[graftv1alpha1.DiscoveredLabels], ",") {
		delete(t.Labels, key)
	}
	t.Labels = labels.Merge(t.Labels, discovered)
	t.Annotations[graftv1alpha1.DiscoveredLabels] = strings.Join(slices.Sorted(maps.Keys(discovered)), ",")
	if delete(t.Annotations, graftv1alpha1.DiscoveredAccess); e.access != "" {
		t.Annotations[graftv1alpha1.DiscoveredAccess] = e.access
	}
	t.Spec.KubeconfigSecretRef, t.Spec.Paused, t.Spec.Values = e.credentials, e.paused, labels.Merge(e.values, d.Spec.Template.Values)
	for key, label := range d.Spec.Template.ValuesFromLabels {
		if value, found := discovered[label]; found {
			t.Spec.Values[key] = value
		}
	}
	return t
}

// owned returns a copy of a Target that is the TargetDiscovery's, and releases its objects whoever deletes it.
func owned(d *graftv1alpha1.TargetDiscovery, live *graftv1alpha1.Target) *graftv1alpha1.Target {
	t := live.DeepCopy()
	metav1.SetMetaDataAnnotation(&t.ObjectMeta, graftv1alpha1.OnRemoval, string(graftv1alpha1.Keep))
	if !metav1.IsControlledBy(t, d) {
		t.OwnerReferences = append(slices.DeleteFunc(t.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == graftv1alpha1.DiscoveryKind }),
			metav1.OwnerReference{APIVersion: graftv1alpha1.GroupVersion.String(), Kind: graftv1alpha1.DiscoveryKind, Name: d.Name, UID: d.UID, Controller: new(true)})
	}
	return t
}

// belongsTo goes by name, so that it knows a Target from a dump of another source, and one that was orphaned.
func belongsTo(d *graftv1alpha1.TargetDiscovery, t *graftv1alpha1.Target) bool {
	if metav1.GetControllerOfNoCopy(t) != nil {
		return t.Discovery() == d.Name
	}
	return t.Labels[graftv1alpha1.DiscoveryLabel] == graftv1alpha1.LabelValue(d.Name)
}
