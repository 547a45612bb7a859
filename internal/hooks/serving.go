package hooks

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// renderKeys are the annotations that a bundle's manifests depend on.
var renderKeys = []string{graftv1alpha1.Values, graftv1alpha1.Patches, graftv1alpha1.SecretValues}

const (
	// MaxServing is how many contents are remembered, when one change after another stops between its waves.
	MaxServing = 3
	// maxServingBytes leaves most of the room for annotations to others.
	maxServingBytes = 64 << 10
)

// Source is where a content came from. While a change waits, the objects that it has not reached are repaired from there.
// A manifest counts only if it has the hash that the inventory has, so a Source that is out of date does no harm.
type Source struct {
	Secrets     []string          `json:"secrets"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// SourceOf returns that of a ManagedResource's present content.
func SourceOf(mr *resourcesv1alpha1.ManagedResource) Source {
	s := Source{Annotations: maps.Clone(mr.Annotations)}
	maps.DeleteFunc(s.Annotations, func(key, _ string) bool { return !slices.Contains(renderKeys, key) })
	for _, reference := range mr.Spec.SecretRefs {
		s.Secrets = append(s.Secrets, reference.Name)
	}
	return s
}

// Equal reports whether two Sources name the same.
func (s Source) Equal(other Source) bool {
	return slices.Equal(s.Secrets, other.Secrets) && maps.Equal(s.Annotations, other.Annotations)
}

// In returns a ManagedResource as far as its content goes, as it was with this Source.
func (s Source) In(mr *resourcesv1alpha1.ManagedResource) *resourcesv1alpha1.ManagedResource {
	earlier := &resourcesv1alpha1.ManagedResource{ObjectMeta: metav1.ObjectMeta{Namespace: mr.Namespace, Name: mr.Name, Labels: mr.Labels, Annotations: s.Annotations}}
	for _, name := range s.Secrets {
		earlier.Spec.SecretRefs = append(earlier.Spec.SecretRefs, corev1.LocalObjectReference{Name: name})
	}
	return earlier
}

// Serving returns the Sources that a ManagedResource's objects may be at, the oldest first.
func Serving(mr *resourcesv1alpha1.ManagedResource) (sources []Source) {
	if json.Unmarshal([]byte(mr.Annotations[graftv1alpha1.Serving]), &sources) != nil {
		return nil
	}
	return sources
}

// SecretsServing returns the Secrets of those Sources, which are not to be tidied away.
func SecretsServing(mr *resourcesv1alpha1.ManagedResource) (names []string) {
	for _, source := range Serving(mr) {
		names = append(names, source.Secrets...)
		if values := source.Annotations[graftv1alpha1.SecretValues]; values != "" {
			names = append(names, values)
		}
	}
	return names
}

// NextServing returns what the objects may be at during a Run's present step, given what they may have been at before.
func NextServing[T any](run Run, before []T, current T, equal func(a, b T) bool) []T {
	switch {
	case !run.Active() || run.Stage > Waves:
		return []T{current}
	case run.Stage < Waves || slices.ContainsFunc(before, func(other T) bool { return equal(current, other) }):
		return before
	default:
		return append(slices.Clip(before[max(len(before)-MaxServing+1, 0):]), current)
	}
}

// EncodeServing returns the value of the annotation, which is "" for nothing or for too much.
func EncodeServing(sources []Source) string {
	encoded, _ := json.Marshal(sources) // Strings always encode.
	if len(sources) == 0 || len(encoded) > maxServingBytes {
		return ""
	}
	return string(encoded)
}
