package discovery

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/tenancy"
)

// readLentTarget passes on a lender's name, labels and values, and none of its Secrets. It grants
// nothing: the controller of Targets judges the loan again, also for a Target that was made by hand.
func readLentTarget(d *graftv1alpha1.TargetDiscovery, object *unstructured.Unstructured) (entry, bool) {
	var lender graftv1alpha1.Target
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &lender) != nil || !(tenancy.Policy{}).Lends(&lender, d.Namespace) {
		return entry{}, false
	}
	e := entryNamedAfter(object, graftv1alpha1.SecretKeyReference{From: graftv1alpha1.FromTargets, Namespace: lender.Namespace, Name: lender.Name})
	e.values, e.paused = lender.Spec.Values, lender.Spec.Paused
	return e, true
}
