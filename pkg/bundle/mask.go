package bundle

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const mask = "***"

// Mask returns the object for display: a Secret as a copy without its values,
// anything else as it is.
func Mask(object *unstructured.Unstructured) *unstructured.Unstructured {
	return maskAgainst(object, object, "")
}

// MaskChange masks two states of an object for a diff, in which a value that
// changes still shows as a change. Either may be nil.
func MaskChange(before, after *unstructured.Unstructured) (maskedBefore, maskedAfter *unstructured.Unstructured) {
	return maskAgainst(before, after, " (before)"), maskAgainst(after, before, " (after)")
}

func maskAgainst(object, other *unstructured.Unstructured, changed string) *unstructured.Unstructured {
	if object == nil || object.GetKind() != secretKind {
		return object
	}
	if other == nil {
		other = object
	}
	masked := object.DeepCopy()
	delete(annotationsOf(masked), corev1.LastAppliedConfigAnnotation)
	for _, field := range []string{"data", "stringData"} {
		values, isMapping := masked.Object[field].(map[string]any)
		if !isMapping && masked.Object[field] != nil {
			masked.Object[field] = mask
		}
		otherValues, _ := other.Object[field].(map[string]any)
		for key, value := range values {
			values[key] = mask
			if otherValue, inBoth := otherValues[key]; inBoth && !reflect.DeepEqual(value, otherValue) {
				values[key] = mask + changed
			}
		}
	}
	return masked
}
