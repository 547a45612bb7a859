package bundle

import (
	"encoding/base64"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

const (
	secretKind     = "Secret"
	definitionKind = "CustomResourceDefinition"
)

// What an exported object brings along from the cluster that it was read from.
var (
	serverMetadata = []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink",
		"deletionTimestamp", "deletionGracePeriodSeconds",
	}
	copiedAnnotations = []string{corev1.LastAppliedConfigAnnotation, resourcesv1alpha1.Origin, resourcesv1alpha1.Description}
)

// normalize drops what is not the manifest's to set.
func normalize(object *unstructured.Unstructured, unfilled bool) {
	delete(object.Object, "status")
	metadata, _ := object.Object["metadata"].(map[string]any)
	for _, field := range serverMetadata {
		delete(metadata, field)
	}
	if annotations := annotationsOf(object); len(annotations) > 0 {
		for _, key := range copiedAnnotations {
			delete(annotations, key)
		}
		if len(annotations) == 0 {
			delete(metadata, "annotations")
		}
	}
	if isSecret(object) {
		foldStringData(object.Object, unfilled)
	}
}

// foldStringData moves stringData into data, because server-side apply does not
// track it. A placeholder that is still to be filled must not vanish in base64.
func foldStringData(secret map[string]any, unfilled bool) {
	plain, isMapping := secret["stringData"].(map[string]any)
	data, hasData := secret["data"].(map[string]any)
	if !isMapping && secret["stringData"] != nil || !hasData && secret["data"] != nil {
		return // One of them is a placeholder as a whole.
	}
	for key, value := range plain {
		text, _ := value.(string)
		if unfilled && hasPlaceholder(text) {
			continue
		}
		if data == nil {
			data = make(map[string]any, len(plain))
			secret["data"] = data
		}
		data[key] = base64.StdEncoding.EncodeToString([]byte(text))
		delete(plain, key)
	}
	if len(plain) == 0 {
		delete(secret, "stringData")
	}
}

func isSecret(object *unstructured.Unstructured) bool {
	return object.GetKind() == secretKind && object.GetAPIVersion() == "v1"
}

// annotationsOf returns the object's own map, where GetAnnotations would copy it.
func annotationsOf(object *unstructured.Unstructured) map[string]any {
	metadata, _ := object.Object["metadata"].(map[string]any)
	annotations, _ := metadata["annotations"].(map[string]any)
	return annotations
}
