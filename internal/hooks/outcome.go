package hooks

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/health"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/policy"
)

// Interrupted is the outcome of a hook that has gone without one.
const Interrupted = "was deleted before it ended"

// Outcome says how the object of a hook stands. The words read on from its name.
func Outcome(live *unstructured.Unstructured, policies policy.Policies, now time.Time) (inventory.HookState, string) {
	state, words := progressOf(live, policies.StandardHealth)
	switch limit := timeLimit(live, policies); {
	case state != inventory.HookRunning:
		return state, words
	case live.GetDeletionTimestamp() != nil:
		return inventory.HookFailed, Interrupted
	case !now.Before(Deadline(live, policies)):
		return inventory.HookFailed, fmt.Sprintf("timed out after %s (graft.dev/hook-timeout); it %s", limit, words)
	default:
		return state, words
	}
}

func progressOf(live *unstructured.Unstructured, standardHealth bool) (inventory.HookState, string) {
	const succeeded, running = "has succeeded", "has not ended yet"
	spec, _ := Parse(live)
	switch phase := content.String(live.Object, "status", "phase"); {
	case !Runs(inventory.IDOf(live)):
		verdict := health.Check(live, standardHealth)
		_, hasRule := live.GetAnnotations()[graftv1alpha1.HealthyWhen]
		if trouble := cmp.Or(verdict.Error, verdict.Unhealthy, verdict.Progressing); trouble != "" && (spec.Argo || hasRule) {
			return inventory.HookRunning, "is not healthy yet: " + trouble
		}
		return inventory.HookSucceeded, succeeded
	case phase == "Succeeded" || trueCondition(live, "Complete") != nil:
		return inventory.HookSucceeded, succeeded
	case phase == "Failed":
		return inventory.HookFailed, "failed"
	case trueCondition(live, "Failed") != nil:
		return inventory.HookFailed, strings.TrimSuffix("failed: "+content.String(trueCondition(live, "Failed"), "reason"), ": ")
	default:
		return inventory.HookRunning, running
	}
}

func trueCondition(live *unstructured.Unstructured, name string) any {
	for _, condition := range content.List(live.Object, "status", "conditions") {
		if content.String(condition, "type") == name && content.String(condition, "status") == "True" {
			return condition
		}
	}
	return nil
}

// Deadline returns when a hook that has not ended counts as failed.
func Deadline(live *unstructured.Unstructured, policies policy.Policies) time.Time {
	return startOf(live).Add(timeLimit(live, policies))
}

// startOf is later than the creation of an object that this run has only updated.
func startOf(live *unstructured.Unstructured) time.Time {
	for _, managed := range live.GetManagedFields() {
		fields, _ := json.Marshal(managed.FieldsV1) // It was read from JSON.
		if !Runs(inventory.IDOf(live)) && managed.Time != nil && strings.Contains(string(fields), graftv1alpha1.HookRun) {
			return managed.Time.Time
		}
	}
	return live.GetCreationTimestamp().Time
}

func timeLimit(live *unstructured.Unstructured, policies policy.Policies) time.Duration {
	policies, _ = policies.ForManifest(live.GetAnnotations()) // A manifest with a bad one is never applied.
	own, _ := content.Get(live.Object, "spec", "activeDeadlineSeconds").(int64)
	return max(policies.HookTimeout.Duration(), time.Duration(min(own, 1<<31))*time.Second)
}

// IsAtWork reports whether a Job or Pod has a container running, so that deleting it would cut something short.
func IsAtWork(live *unstructured.Unstructured) bool {
	ready, _ := content.Get(live.Object, "status", "ready").(int64)
	return ready > 0 || content.String(live.Object, "status", "phase") == "Running"
}

// MayHavePods reports whether an object is a Job that has not ended.
func MayHavePods(live *unstructured.Unstructured) bool {
	state, _ := progressOf(live, false)
	return live.GetKind() == "Job" && Runs(inventory.IDOf(live)) && state == inventory.HookRunning
}

// DescribePods says what is wrong with the newest of a hook's pods that has a fault. It gives
// reasons and exit codes, and never a container's own message, which may hold a Secret value.
func DescribePods(pods []unstructured.Unstructured) string {
	slices.SortStableFunc(pods, func(a, b unstructured.Unstructured) int {
		return b.GetCreationTimestamp().Compare(a.GetCreationTimestamp().Time)
	})
	for _, pod := range pods {
		if fault := faultOf(pod.Object["status"]); fault != "" {
			return fmt.Sprintf("pod %s: %s", pod.GetName(), fault)
		}
	}
	if len(pods) == 0 {
		return ""
	}
	return fmt.Sprintf("pod %s is %s", pods[0].GetName(), cmp.Or(content.String(pods[0].Object, "status", "phase"), "Pending"))
}

func faultOf(status any) string {
	for _, container := range slices.Concat(content.List(status, "initContainerStatuses"), content.List(status, "containerStatuses")) {
		name, waiting := content.String(container, "name"), content.String(container, "state", "waiting", "reason")
		ended := content.Get(container, "state", "terminated")
		if ended == nil {
			ended = content.Get(container, "lastState", "terminated")
		}
		if code, _ := content.Get(ended, "exitCode").(int64); code != 0 {
			return fmt.Sprintf("container %s exited with code %d (%s)", name, code, cmp.Or(content.String(ended, "reason"), "Error"))
		}
		if waiting != "" && waiting != "PodInitializing" && waiting != "ContainerCreating" {
			return fmt.Sprintf("container %s is waiting (%s)", name, waiting)
		}
	}
	for _, condition := range content.List(status, "conditions") {
		if content.String(condition, "type") == "PodScheduled" && content.String(condition, "status") == "False" {
			return content.String(condition, "reason")
		}
	}
	return content.String(status, "reason")
}
