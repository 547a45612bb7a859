package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/health"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
	"github.com/graft/graft/pkg/plan"
)

// objectStatus is one entry of an inventory, as it is in the target.
type objectStatus struct {
	objectName
	verdict
}

// inspector looks at one ManagedResource's objects.
type inspector struct {
	cluster  *connection
	mr       *resourcesv1alpha1.ManagedResource
	standard bool
}

func newInspector(cluster *connection, mr *resourcesv1alpha1.ManagedResource) inspector {
	settings, _ := plan.SettingsOf(mr)
	policies, _ := settings.Policies.ForResource(mr.Annotations) // The condition reports a bad one.
	return inspector{cluster, mr, policies.StandardHealth}
}

// inspect reads every object, and looks for the cause of what is wrong.
func (i inspector) inspect(ctx context.Context) []objectStatus {
	return inParallel(inventory.Read(i.mr.Status.Resources).Sorted(), func(entry inventory.Entry) objectStatus {
		status := objectStatus{objectName: objectName(entry.ID)}
		live, err := i.cluster.Get(ctx, entry.Ref)
		if err != nil {
			status.verdict = verdict{stateUnknown, err.Error()}
			return status
		}
		if status.verdict = i.judge(entry, live); live != nil && (status.State == stateUnhealthy || status.State == stateRollingOut) {
			status.Message = strings.Join(slices.Concat([]string{status.Message}, complaints(live), i.podTrouble(ctx, live)), "\n")
		}
		return status
	})
}

// countHealthy reads only the objects that have a rule of health, as it runs again and again.
func (i inspector) countHealthy(ctx context.Context) int {
	verdicts := inParallel(inventory.Read(i.mr.Status.Resources).Sorted(), func(entry inventory.Entry) bool {
		if !entry.Wanted() || awaitsApply(entry) {
			return false
		}
		if !health.NeedsBody(entry.GroupKind(), i.standard) && entry.Annotations[graftv1alpha1.HealthyWhen] == "" {
			return true
		}
		live, err := i.cluster.Get(ctx, entry.Ref)
		return err == nil && i.judge(entry, live).State == stateReady
	})
	return len(slices.DeleteFunc(verdicts, func(healthy bool) bool { return !healthy }))
}

// awaitsApply is false for an entry without hashes, such as Gardener's.
func awaitsApply(entry inventory.Entry) bool { return entry.ManifestHash != "" && entry.LiveHash == "" }

func (i inspector) judge(entry inventory.Entry, live *unstructured.Unstructured) verdict {
	switch {
	case !entry.Wanted():
		return verdict{stateDeleting, "it has left the bundle"}
	case live == nil && entry.State == inventory.Complete:
		return verdict{stateReady, "it has finished and expired"}
	case live == nil && entry.State == inventory.Failed:
		return verdict{stateUnhealthy, "it has failed and expired"}
	case live == nil:
		return verdict{stateMissing, ""}
	case awaitsApply(entry) && origin.StampOf(live) != "" && !bearsStampOf(live, i.mr):
		return verdict{stateForeign, "it belongs to " + origin.StampOf(live)}
	case awaitsApply(entry):
		return verdict{statePending, "its manifest has not been applied"}
	case live.GetDeletionTimestamp() != nil:
		return verdict{stateDeleting, because("it is being deleted", strings.Join(live.GetFinalizers(), ", "))}
	}
	switch checked := health.Check(live, i.standard); {
	case checked.Unhealthy != "" || checked.Error != "":
		return verdict{stateUnhealthy, cmp.Or(checked.Unhealthy, checked.Error)}
	case checked.Progressing != "":
		return verdict{stateRollingOut, checked.Progressing}
	default:
		return verdict{stateReady, ""}
	}
}

// complaints are the words of the object's own controller, which graft's conditions leave out.
func complaints(live *unstructured.Unstructured) (found []string) {
	for _, condition := range content.List(live.Object, "status", "conditions") {
		kind, message := content.String(condition, "type"), content.String(condition, "message")
		if isTrue := content.String(condition, "status") == "True"; message != "" && isTrue == strings.Contains(kind, "Fail") {
			found = append(found, kind+": "+message)
		}
	}
	return found
}

// podTrouble says why the first stuck pod of a workload does not run.
func (i inspector) podTrouble(ctx context.Context, workload *unstructured.Unstructured) []string {
	selector, _, _ := unstructured.NestedStringMap(workload.Object, "spec", "selector", "matchLabels")
	if len(selector) == 0 {
		return nil
	}
	resource, err := i.cluster.Resolve(ctx, corev1.SchemeGroupVersion.WithKind("Pod"))
	if err != nil {
		return nil
	}
	// This is a bonus, which someone without the right to list pods does without.
	pods, _ := i.cluster.List(ctx, resource, workload.GetNamespace(), metav1.ListOptions{LabelSelector: labels.Set(selector).String(), Limit: 50})
	for _, pod := range pods {
		if trouble := troubleOf(&pod); trouble != "" {
			return []string{"Pod " + pod.GetName() + ": " + trouble}
		}
	}
	return nil
}

func troubleOf(pod *unstructured.Unstructured) string {
	status := pod.Object["status"]
	for _, container := range slices.Concat(content.List(status, "initContainerStatuses"), content.List(status, "containerStatuses")) {
		if reason := content.String(container, "state", "waiting", "reason"); reason != "" {
			return because(reason, content.String(container, "state", "waiting", "message"))
		}
	}
	if found := complaints(pod); len(found) > 0 {
		return found[0]
	}
	return ""
}
