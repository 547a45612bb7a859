package model

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// witness is a watch that keeps every version of every object.
type witness struct {
	client dynamic.ResourceInterface

	mu       sync.Mutex
	versions map[string][]version
}

// version is an object as it was stored, or as it was when it was deleted.
// It is read here without graft's own packages, so that their faults cannot hide.
type version struct {
	*unstructured.Unstructured
	revision uint64
	gone     bool
	// stampedByGraft tells graft's stamps from those that were copied by hand.
	stampedByGraft bool
}

// absent stands for an object that has never existed.
var absent = version{Unstructured: &unstructured.Unstructured{}, gone: true}

func startWitness(ctx context.Context, client dynamic.ResourceInterface, onVersion func(version)) (*witness, error) {
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{WatchFuncWithContext: client.Watch})
	if err != nil {
		return nil, err
	}
	w := &witness{client: client, versions: map[string][]version{}}
	go func() {
		// A watch that fails stays behind, which catchUp reports.
		for event := range watcher.ResultChan() {
			if object, ok := event.Object.(*unstructured.Unstructured); ok && event.Type != watch.Error {
				v := versionOf(object)
				v.gone = event.Type == watch.Deleted
				v.stampedByGraft = v.isStampedByGraft(w.latest(object.GetName()))
				onVersion(v)
				w.mu.Lock()
				w.versions[object.GetName()] = append(w.versions[object.GetName()], v)
				w.mu.Unlock()
			}
		}
	}()
	return w, nil
}

func versionOf(object *unstructured.Unstructured) version {
	revision, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64) // With etcd behind the server, it is a number.
	return version{Unstructured: object, revision: revision}
}

func (w *witness) all(name string) []version {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clip(w.versions[name])
}

func (w *witness) latest(name string) version {
	versions := append([]version{absent}, w.all(name)...)
	return versions[len(versions)-1]
}

// present returns the objects that exist, as far as the watch has seen.
func (w *witness) present() map[string]version {
	w.mu.Lock()
	defer w.mu.Unlock()
	present := map[string]version{}
	for name, versions := range w.versions {
		if last := versions[len(versions)-1]; !last.gone {
			present[name] = last
		}
	}
	return present
}

// ever returns the first version of every object that the watch has seen.
func (w *witness) ever() (objects []unstructured.Unstructured) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, versions := range w.versions {
		objects = append(objects, *versions[0].Unstructured)
	}
	return objects
}

// between returns the version in force at one revision, and all that followed up to another.
func (w *witness) between(name string, from, to uint64) []version {
	versions := []version{absent}
	for _, v := range w.all(name) {
		if v.revision <= from {
			versions[0] = v
		} else if v.revision <= to {
			versions = append(versions, v)
		}
	}
	return versions
}

// read asks the server, not the watch.
func (w *witness) read(ctx context.Context) (map[string]version, error) {
	list, err := w.client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	live := map[string]version{}
	for i := range list.Items {
		live[list.Items[i].GetName()] = versionOf(&list.Items[i])
	}
	return live, nil
}

// catchUp waits until the watch shows what a read does.
func (w *witness) catchUp(ctx context.Context) error {
	return await(ctx, func() error {
		live, err := w.read(ctx)
		w.mu.Lock()
		defer w.mu.Unlock()
		for name, versions := range w.versions {
			if last := versions[len(versions)-1]; !last.gone && last.revision != live[name].revision {
				return fmt.Errorf("the test's watch is behind on %s", name)
			} else if !last.gone {
				delete(live, name)
			}
		}
		if len(live) > 0 {
			return fmt.Errorf("the test's watch has missed %d objects", len(live))
		}
		return err
	})
}

func (v version) stamp() string { return v.GetAnnotations()[resourcesv1alpha1.Origin] }

// isStampedByGraft goes by the server's record of who wrote the annotation. An
// adoption first moves a person's fields to graft, a copied stamp among them:
// that one becomes graft's only with the apply, which brings the description.
func (v version) isStampedByGraft(before version) bool {
	isDescribed := func(v version) bool { return v.GetAnnotations()[resourcesv1alpha1.Description] != "" }
	wasWritten := before.gone || before.stampedByGraft || v.stamp() != before.stamp() || isDescribed(v) && !isDescribed(before)
	return wasWritten && slices.ContainsFunc(v.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == "graft" && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:`+resourcesv1alpha1.Origin+`"`)
	})
}

func (v version) data() map[string]string {
	data, _, _ := unstructured.NestedStringMap(v.Object, "data")
	return data
}

// entries returns the state of each entry of a ManagedResource's inventory.
func (v version) entries() map[object]string {
	states := map[object]string{}
	for _, entry := range v.statusList("resources") {
		name, _, _ := unstructured.NestedString(entry, "name")
		states[object(name)], _, _ = unstructured.NestedString(entry, "annotations", "graft.dev/state")
	}
	return states
}

func (v version) lists(name object) bool {
	_, found := v.entries()[name]
	return found && !v.gone
}

func (v version) marksLeaving(name object) bool { return v.entries()[name] == "leaving" }

func (v version) claims(name object) bool {
	return v.lists(name) && !v.marksLeaving(name) && v.GetDeletionTimestamp() == nil
}

func (v version) applied() (applied resourcesv1alpha1.Condition) {
	for _, condition := range v.statusList("conditions") {
		if condition["type"] == string(resourcesv1alpha1.ResourcesApplied) {
			applied.Reason, _ = condition["reason"].(string)
			applied.Message, _ = condition["message"].(string)
		}
	}
	return applied
}

func (v version) statusList(field string) []map[string]any { return itemsAt(v.Object, "status", field) }

func itemsAt(object map[string]any, path ...string) (items []map[string]any) {
	value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	list, _ := value.([]any)
	for _, item := range list {
		if fields, ok := item.(map[string]any); ok {
			items = append(items, fields)
		}
	}
	return items
}

func textAt(v version, path ...string) string {
	text, _, _ := unstructured.NestedString(v.Object, path...)
	return text
}
