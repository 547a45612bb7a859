package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/graft/graft/internal/content"
)

// Differs reports whether a write changed more of an object than the server's own records.
func Differs(before, after *unstructured.Unstructured) bool {
	return !value.Equals(value.NewValueInterface(essence(before)), value.NewValueInterface(essence(after)))
}

// essence shares its content with the object.
func essence(object *unstructured.Unstructured) map[string]any {
	kept := map[string]any{
		"labels":          content.Get(object.Object, "metadata", "labels"),
		"annotations":     content.Get(object.Object, "metadata", "annotations"),
		"ownerReferences": content.Get(object.Object, "metadata", "ownerReferences"),
	}
	for key, field := range object.Object {
		if key != "metadata" && key != "status" {
			kept["."+key] = field
		}
	}
	return kept
}

// AsIfTidied joins two dry runs over live, of which the second could not see
// the first: it removes from applied what a real apply would have after tidied.
func AsIfTidied(live, tidied, applied *unstructured.Unstructured) *unstructured.Unstructured {
	result := applied.DeepCopy()
	staying := ownFields(applied).Union(fieldsOf(tidied, func(manager string) bool { return manager != FieldManager }))
	without(result.Object, ownFields(tidied), staying)
	for section, values := range map[string]map[string]string{"labels": live.GetLabels(), "annotations": live.GetAnnotations()} {
		for key := range values {
			if content.Get(tidied.Object, "metadata", section, key) == nil {
				content.Remove(result.Object, "metadata", section, key)
			}
		}
	}
	return result
}

// without returns a map or list less the fields that are only in going.
func without(holder any, going, staying *fieldpath.Set) any {
	goes := func(element fieldpath.PathElement) bool {
		return going.Members.Has(element) && !staying.Members.Has(element) && staying.WithPrefix(element).Empty()
	}
	switch holder := holder.(type) {
	case map[string]any:
		for key, child := range holder {
			if element := path(key)[0]; goes(element) {
				delete(holder, key)
			} else if below := going.WithPrefix(element); !below.Empty() {
				holder[key] = without(child, below, staying.WithPrefix(element))
			}
		}
	case []any:
		for element := range going.Members.All() {
			if goes(element) {
				holder = slices.DeleteFunc(holder, isElement(element))
			}
		}
		for element := range going.Children.All() {
			if i := slices.IndexFunc(holder, isElement(element)); i >= 0 {
				holder[i] = without(holder[i], going.WithPrefix(element), staying.WithPrefix(element))
			}
		}
		return holder
	}
	return holder
}

func isElement(element fieldpath.PathElement) func(item any) bool {
	return func(item any) bool {
		if element.Key == nil {
			return element.Value != nil && value.Equals(*element.Value, value.NewValueInterface(item))
		}
		return !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
			return !value.Equals(key.Value, value.NewValueInterface(content.Get(item, key.Name)))
		})
	}
}
