package health

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// lostReasons mark pods that linger although they will never run again.
var lostReasons = []string{"Evicted", "NodeAffinity", "NodeLost", "Preempting"}

// CountsAsPod reports whether a pod counts towards its Deployment's replicas.
// A terminating pod does: a rollout is not over while old code still runs.
func CountsAsPod(pod *unstructured.Unstructured) bool {
	o := fields(pod.Object)
	phase, reason := o.child("status").text("phase"), o.child("status").text("reason")
	ended := phase == "Succeeded" || phase == "Failed" ||
		o.is("Ready", isFalse) && o.condition("Ready").text("reason") == "PodCompleted"
	lost := strings.HasPrefix(reason, "OutOf") || o.is("DisruptionTarget", isTrue) ||
		slices.ContainsFunc(lostReasons, func(lost string) bool { return strings.Contains(reason, lost) })
	return !ended && !lost
}
