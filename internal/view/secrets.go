package view

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// SecretValues returns a Secret's values, decoded, without those that have a placeholder. Anything else, or nil, has none.
func SecretValues(object *unstructured.Unstructured) map[string]string {
	if object == nil || !plan.IsSecret(inventory.IDOf(object)) {
		return nil
	}
	data, _ := object.Object["data"].(map[string]any)
	values := map[string]string{}
	for key := range data {
		if value, err := base64.StdEncoding.DecodeString(content.String(data, key)); err == nil && !strings.Contains(string(value), "${graft.") {
			values[key] = string(value)
		}
	}
	return values
}

// ChangedKeys returns the keys that two states of a Secret both have, with different values.
func ChangedKeys(before, after *unstructured.Unstructured) []string {
	old, next := SecretValues(before), SecretValues(after)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(next)), func(key string) bool {
		value, had := old[key]
		return !had || value == next[key]
	})
}
