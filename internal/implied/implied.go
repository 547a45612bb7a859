// Package implied describes the Namespaces that --create-namespace adds to a bundle.
//
// Such a Namespace only has to exist. It is created if it is absent, never edited or deleted,
// and left to any bundle that has a manifest of its own for it.
package implied

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

const mark = "meta.graft.dev/implied"

// Namespace returns the manifest. A peer knows it by its hash, so it never changes.
func Namespace(name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Namespace",
		"metadata": map[string]any{"name": name, "annotations": map[string]any{
			mark: "true", resourcesv1alpha1.Ignore: "true", resourcesv1alpha1.KeepObject: "true",
		}},
	}}
}

// IsMarked reports whether annotations are those of such a manifest.
func IsMarked(annotations map[string]string) bool { return annotations[mark] == "true" }
