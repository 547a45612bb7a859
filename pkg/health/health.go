// Package health says whether a live object is healthy and rolled out.
//
// Check is pure and runs on every watch event, so the rules read the few fields
// that they need in place and convert nothing. Messages leave out live counts
// and controllers' free text: that makes them less telling, but a verdict then
// changes only when health does, and never holds a Secret value.
package health

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// Verdict is comparable. Its zero value means healthy and rolled out.
type Verdict struct {
	// Unhealthy says why the object is not healthy.
	Unhealthy string
	// Progressing says why it is still rolling out.
	Progressing string
	// Error says why its rule could not be evaluated.
	Error string
	// Finished marks a Job that is Complete or Failed.
	Finished bool
	// MayBeGrowing marks a Deployment that lacks pods which its manifest may have added. No condition shows such a scaling.
	MayBeGrowing bool
	// PodSelector is set for a Deployment, or a StatefulSet with a partition, that looks rolled out. It is only once
	// exactly Pods of the pods that this selects pass CountsAsPod.
	PodSelector string
	Pods        int
}

// NeedsBody reports whether Check reads more than the metadata of this kind.
// An object with a healthy-when annotation needs its body whatever its kind.
func NeedsBody(kind schema.GroupKind, standard bool) bool {
	return rules[kind] != nil || standard && hasStatus(kind)
}

// Check judges a live object. With standard, kstatus judges the kinds that have
// no rule of their own.
func Check(live *unstructured.Unstructured, standard bool) Verdict {
	object := fields(live.Object)
	kind := live.GroupVersionKind().GroupKind()
	annotations := object.child("metadata").child("annotations")
	expression := annotations.text(graftv1alpha1.HealthyWhen)

	var verdict Verdict
	if rule := rules[kind]; rule != nil {
		verdict = rule(object)
	} else if standard && expression == "" && hasStatus(kind) {
		verdict = checkStandard(live)
	}

	if annotations.text(resourcesv1alpha1.SkipHealthCheck) == "true" {
		return Verdict{Finished: verdict.Finished}
	}
	if expression != "" {
		verdict.Unhealthy, verdict.Error = checkExpression(expression, object, kind)
	}
	return verdict
}
