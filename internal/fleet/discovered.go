package fleet

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// leftByDiscovery reports whether a Set has lost a Target through its inventory, which orders no delete: the
// Target is going, or its labels have changed. Only if the selector that picked it would still do so, was it the Set that changed.
func leftByDiscovery(at placement) bool {
	if at.target.Discovery() == "" {
		return false
	}
	var earlier *metav1.LabelSelector
	if at.target.DeletionTimestamp != nil || json.Unmarshal([]byte(at.child.Annotations[graftv1alpha1.SelectedBy]), &earlier) != nil {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(earlier)
	return err != nil || !selector.Matches(labels.Set(at.target.Labels))
}

// noteSelector records on a child what leftByDiscovery needs.
func (p *Plan) noteSelector(child *resourcesv1alpha1.ManagedResource, target *graftv1alpha1.Target) {
	if target != nil && target.Discovery() != "" && !deselects(p.Set, target) {
		selector, _ := json.Marshal(p.Set.Spec.TargetSelector) // API types always have a JSON form.
		child.Annotations = labels.Merge(child.Annotations, labels.Set{graftv1alpha1.SelectedBy: string(selector)})
	}
}
