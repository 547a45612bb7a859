package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
)

// Collects reports whether a dropped object that is forgotten is thereby left to the garbage collector.
func (o *Owner) Collects(dropped Dropped) bool {
	return dropped.Live != nil && origin.StampOf(dropped.Live) == o.stamp && !dropped.Aliased && o.leavesToCollector(dropped.Entry.ID, dropped.Live)
}

// CollectorPatch returns the merge patch without which the garbage collector would overlook such an
// object, or nil. Any truthy label spares it from the prune, but the collector selects only "true".
func (o *Owner) CollectorPatch(dropped Dropped) map[string]any {
	if !o.Collects(dropped) || dropped.Live.GetLabels()[resourcesv1alpha1.GarbageCollectable] == "true" {
		return nil
	}
	return map[string]any{"metadata": map[string]any{"labels": map[string]any{resourcesv1alpha1.GarbageCollectable: "true"}}}
}

func (o *Owner) leavesToCollector(id inventory.ID, live metav1.Object) bool {
	covered := len(o.settings.CollectorNamespaces) == 0 || slices.Contains(o.settings.CollectorNamespaces, id.Namespace)
	return o.settings.GarbageCollector && covered && (id.GroupKind() == configMapKind || IsSecret(id)) &&
		resourcesv1alpha1.IsTruthy(live.GetLabels()[resourcesv1alpha1.GarbageCollectable])
}
