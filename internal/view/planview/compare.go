package planview

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/diffview"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// Compare returns what differs between two bundles, with Secret values masked. It asks no
// cluster, so a Delete only says that an object leaves the bundle, and a Create that it joins.
func Compare(before, after []bundle.Manifest) (changes []Change) {
	left := map[inventory.ID]*unstructured.Unstructured{}
	for _, m := range before {
		left[inventory.IDOf(m.Object)] = m.Object
	}
	for _, m := range after {
		id := inventory.IDOf(m.Object)
		if old := left[id]; old == nil {
			changes = append(changes, Change{Action: plan.Create, ObjectName: view.ObjectName(id)})
		} else if text := diffview.Objects(old, m.Object); text != "" {
			changes = append(changes, Change{Action: plan.Update, ObjectName: view.ObjectName(id), Diff: text, ChangedKeys: view.ChangedKeys(old, m.Object)})
		}
		delete(left, id)
	}
	for _, m := range before {
		if id := inventory.IDOf(m.Object); left[id] != nil {
			changes = append(changes, Change{Action: plan.Delete, ObjectName: view.ObjectName(id)})
		}
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return slices.Index(ByGravity, a.Action) - slices.Index(ByGravity, b.Action) })
	return changes
}
