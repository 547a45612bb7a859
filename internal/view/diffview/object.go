// Package diffview compares two states of an object, and two revisions of a Set.
//
// No diff holds a value of a Secret. The price is that a changed value shows only as changed.
package diffview

import (
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/plan"
)

const hidden = "***"

// Objects returns a unified diff without file names, or "" if nothing differs. Either object may be nil.
func Objects(before, after *unstructured.Unstructured) string {
	maskedBefore, maskedAfter := bundle.MaskChange(before, after)
	return unified(shown(maskedBefore, before, after), shown(maskedAfter, before, after))
}

// shown leaves out the server's records, and the annotations that repeat a value of either state of a Secret.
func shown(masked *unstructured.Unstructured, states ...*unstructured.Unstructured) string {
	if masked == nil {
		return ""
	}
	object := masked.DeepCopy()
	delete(object.Object, "status")
	for _, field := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
		content.Remove(object.Object, "metadata", field)
	}
	// The one is always the same, and the other repeats the whole object.
	content.Remove(object.Object, "metadata", "annotations", resourcesv1alpha1.Description)
	content.Remove(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	for key, value := range object.GetAnnotations() {
		for _, state := range states {
			if state != nil && plan.RevealsSecret(state, key, value) {
				content.Set(object.Object, hidden, "metadata", "annotations", key)
			}
		}
	}
	if len(object.GetAnnotations()) == 0 {
		object.SetAnnotations(nil)
	}
	return asYAML(object.Object)
}

func asYAML[T any](value T) string {
	var text strings.Builder
	if err := terminal.NewPrinter(&text).YAML(value); err != nil {
		return fmt.Sprintf("(it cannot be shown: %v)\n", err)
	}
	return text.String()
}

func unified(before, after string) string {
	if _, hunks, found := strings.Cut(udiff.Unified("", "", before, after), "\n@@"); found {
		return "@@" + hunks
	}
	return ""
}
