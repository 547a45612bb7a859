package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/graft/graft/internal/content"
)

var priorityClassKind = schema.GroupKind{Group: "scheduling.k8s.io", Kind: "PriorityClass"}

// DriftNeedsBody reports whether a kind's metadata is too little to watch. Two have no generation and a status
// that follows the workloads, which would cost a read at each change. A PriorityClass's generation never moves.
func DriftNeedsBody(kind schema.GroupKind) bool {
	return kind == schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"} || kind == schema.GroupKind{Kind: "ResourceQuota"} || kind == priorityClassKind
}

// fieldEntry is an entry of managedFields. Its time is in UTC, so the texts compare as the times do.
type fieldEntry struct {
	manager, operation, subresource, apiVersion, time string
	fields                                            map[string]any
}

func fieldEntries(object metav1.Object) (entries []fieldEntry) {
	if whole, ok := object.(*unstructured.Unstructured); ok {
		for _, entry := range content.List(whole.Object, "metadata", "managedFields") {
			text := func(key string) string { return content.String(entry, key) }
			fields, _ := content.Get(entry, "fieldsV1").(map[string]any)
			entries = append(entries, fieldEntry{text("manager"), text("operation"), text("subresource"), text("apiVersion"), text("time"), fields})
		}
		return entries
	}
	for _, managed := range object.GetManagedFields() {
		entry := fieldEntry{manager: managed.Manager, operation: string(managed.Operation), subresource: managed.Subresource, apiVersion: managed.APIVersion}
		if managed.Time != nil {
			entry.time = managed.Time.UTC().Format(time.RFC3339)
		}
		if managed.FieldsV1 != nil && managed.Subresource == "" {
			_ = json.Unmarshal(managed.FieldsV1.GetRawBytes(), &entry.fields) // The server wrote it.
		}
		entries = append(entries, entry)
	}
	return entries
}

func lastWriterIsUs(entries []fieldEntry) bool {
	return slices.ContainsFunc(entries, func(ours fieldEntry) bool {
		return ours.manager == FieldManager && !slices.ContainsFunc(entries, func(other fieldEntry) bool { return other.time > ours.time })
	})
}

func ourLastWrite(entries []fieldEntry) (second int64) {
	for _, entry := range entries {
		if entry.manager == FieldManager {
			written, _ := time.Parse(time.RFC3339, entry.time) // An entry without a time gives one before 0.
			second = max(second, written.Unix())
		}
	}
	return second
}

// hashOurValues hashes an object's values in the fields that the entries give us. body is 0 if that cannot be told.
func hashOurValues(entries []fieldEntry, object metav1.Object) (metadata, body uint64) {
	whole, hasBody := object.(*unstructured.Unstructured)
	for _, entry := range entries {
		if entry.manager != FieldManager || entry.subresource != "" {
			continue
		}
		for section, values := range map[string]map[string]string{"f:labels": object.GetLabels(), "f:annotations": object.GetAnnotations()} {
			for key, value := range values {
				if content.Get(entry.fields, "f:metadata", section, "f:"+key) != nil && !workloadAnnotations.Has(key) {
					metadata += mix(hash64(section+key) ^ hash64(value))
				}
			}
		}
		// The fields of another version may be elsewhere.
		if hasBody = hasBody && entry.apiVersion == whole.GetAPIVersion(); hasBody {
			body += hashFields(entry.fields, whole.Object, "metadata")
		}
	}
	if !hasBody {
		return metadata, 0
	}
	return metadata, body
}

// hashOwned hashes what a set of fields, in the form of fieldsV1, selects of a value.
func hashOwned(set, value any) uint64 {
	fields, _ := set.(map[string]any)
	if object, isMap := value.(map[string]any); isMap && len(fields) > 0 {
		return hashFields(fields, object, "")
	}
	if items, isList := value.([]any); isList && len(fields) > 0 {
		return hashItems(fields, items)
	}
	return hashValue(value)
}

func hashFields(fields, object map[string]any, except string) (sum uint64) {
	for key, below := range fields {
		if name, isField := strings.CutPrefix(key, "f:"); isField && name != except && object[name] != nil {
			sum += mix(hash64(name) ^ hashOwned(below, object[name]))
		}
	}
	return sum
}

// hashItems covers the order of our items, but not what others have put between them.
func hashItems(fields map[string]any, items []any) (hash uint64) {
	type selector struct{ key, below any }
	var selectors []selector
	for text, below := range fields {
		var key any
		if _, encoded, found := strings.Cut(text, ":"); found && utiljson.Unmarshal([]byte(encoded), &key) == nil {
			selectors = append(selectors, selector{key, below})
		}
	}
	for _, item := range items {
		if i := slices.IndexFunc(selectors, func(s selector) bool { return hasKey(item, s.key) }); i >= 0 {
			hash = mix(hash + hashOwned(selectors[i].below, item))
		}
	}
	return hash
}

// hasKey allows for a manifest that leaves a part of the key, such as a port's protocol, to its default.
func hasKey(item, key any) bool {
	parts, isKeyed := key.(map[string]any)
	if !isKeyed {
		return content.Contains(item, key)
	}
	for name, part := range parts {
		if value := content.Get(item, name); value != nil && !content.Contains(value, part) {
			return false
		}
	}
	return true
}

func hashValue(value any) (hash uint64) {
	switch value := value.(type) {
	case string:
		return hash64(value)
	case map[string]any:
		for key, child := range value {
			hash += mix(hash64(key) ^ hashValue(child))
		}
		return mix(hash + 1)
	case []any:
		for _, item := range value {
			hash = mix(hash + hashValue(item))
		}
		return mix(hash + 2)
	default:
		return mix(hash64(fmt.Sprint(value)))
	}
}
