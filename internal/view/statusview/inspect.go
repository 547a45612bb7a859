package statusview

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/suspend"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/health"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/policy"
)

// Object is one entry of an inventory, as it is in the target.
type Object struct {
	view.ObjectName
	view.Verdict
}

// Inspector looks at one ManagedResource's objects.
type Inspector struct {
	cluster     *view.Connection
	mr          *resourcesv1alpha1.ManagedResource
	policies    policy.Policies
	run         hooks.Run
	suspensions suspend.List
	isHeld      bool
}

// NewInspector judges by the ManagedResource's own policies.
func NewInspector(cluster *view.Connection, mr *resourcesv1alpha1.ManagedResource) Inspector {
	settings, _ := plan.SettingsOf(mr)
	policies, _ := settings.Policies.ForResource(mr.Annotations) // The condition reports a bad one.
	suspensions, _ := suspend.Active(mr, time.Now())
	return Inspector{cluster, mr, policies, hooks.RunOf(&mr.Status), suspensions, status.Of(mr).Cause.IsHold()}
}

// inspect reads every object, and looks for the cause of what is wrong.
func (i Inspector) inspect(ctx context.Context) []Object {
	return view.InParallel(inventory.Read(i.mr.Status.Resources).Sorted(), func(entry inventory.Entry) Object {
		object := Object{ObjectName: view.ObjectName(entry.ID)}
		live, err := i.cluster.Get(ctx, entry.Ref)
		if err != nil {
			object.Verdict = view.StateUnknown.Because(err.Error())
			return object
		}
		if object.Verdict = i.judge(entry, live); isAtIssue(entry.Hook, i.run) {
			object.Verdict = i.explainHook(ctx, object.Verdict, live)
		} else if live != nil && (object.State == view.StateUnhealthy || object.State == view.StateRollingOut) {
			object.Message = strings.Join(slices.Concat([]string{object.Message}, complaints(live), i.podTrouble(ctx, live)), "\n")
		}
		return object
	})
}

// CountHealthy reads only the objects that have a rule of health, as it runs again and again.
func (i Inspector) CountHealthy(ctx context.Context) int {
	verdicts := view.InParallel(inventory.Read(i.mr.Status.Resources).Sorted(), func(entry inventory.Entry) bool {
		if !entry.Wanted() || awaitsApply(entry) || entry.IsHook() {
			return false
		}
		if !health.NeedsBody(entry.GroupKind(), i.policies.StandardHealth) && entry.Annotations[graftv1alpha1.HealthyWhen] == "" {
			return true
		}
		live, err := i.cluster.Get(ctx, entry.Ref)
		return err == nil && i.judge(entry, live).State == view.StateReady
	})
	return len(slices.DeleteFunc(verdicts, func(healthy bool) bool { return !healthy }))
}

// awaitsApply is false for an entry without hashes, such as Gardener's.
func awaitsApply(entry inventory.Entry) bool { return entry.ManifestHash != "" && entry.LiveHash == "" }

func (i Inspector) judge(entry inventory.Entry, live *unstructured.Unstructured) view.Verdict {
	switch {
	case i.suspensions.Covers(entry.ID) && live == nil:
		return view.StateSuspended.Because("it is missing")
	case i.suspensions.Covers(entry.ID):
		return view.StateSuspended.Because("")
	case entry.IsHook() && entry.Wanted() || isAtIssue(entry.Hook, i.run):
		return judgeHook(entry.Hook, i.run)
	case entry.AwaitsStep():
		return view.StatePending.Because("the change has not come to its step")
	case !entry.Wanted() && i.isHeld:
		return view.StateHeld.Because("it is to leave the bundle")
	case !entry.Wanted():
		return view.StateDeleting.Because("it has left the bundle")
	case live == nil && entry.Finished() && entry.State != inventory.Failed:
		return view.StateReady.Because("it has finished and expired")
	case live == nil && entry.State == inventory.Failed:
		return view.StateUnhealthy.Because("it has failed and expired")
	case live == nil:
		return view.StateMissing.Because("")
	case awaitsApply(entry) && origin.StampOf(live) != "" && !view.BearsStampOf(live, i.mr):
		return view.StateForeign.Because("it belongs to " + origin.StampOf(live))
	case awaitsApply(entry):
		return view.StatePending.Because("its manifest has not been applied")
	case live.GetDeletionTimestamp() != nil:
		return view.StateDeleting.Because(view.Because("it is being deleted", strings.Join(live.GetFinalizers(), ", ")))
	}
	switch checked := health.Check(live, i.policies.StandardHealth); {
	case checked.Unhealthy != "" || checked.Error != "":
		return view.StateUnhealthy.Because(cmp.Or(checked.Unhealthy, checked.Error))
	case checked.Progressing != "":
		return view.StateRollingOut.Because(checked.Progressing)
	default:
		return view.StateReady.Because("")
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
func (i Inspector) podTrouble(ctx context.Context, workload *unstructured.Unstructured) []string {
	for _, pod := range i.podsOf(ctx, workload) {
		if trouble := troubleOf(&pod); trouble != "" {
			return []string{"Pod " + pod.GetName() + ": " + trouble}
		}
	}
	return nil
}

func (i Inspector) podsOf(ctx context.Context, workload *unstructured.Unstructured) []unstructured.Unstructured {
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
	return pods
}

func troubleOf(pod *unstructured.Unstructured) string {
	reported := pod.Object["status"]
	for _, container := range slices.Concat(content.List(reported, "initContainerStatuses"), content.List(reported, "containerStatuses")) {
		if reason := content.String(container, "state", "waiting", "reason"); reason != "" {
			return view.Because(reason, content.String(container, "state", "waiting", "message"))
		}
	}
	if found := complaints(pod); len(found) > 0 {
		return found[0]
	}
	return ""
}
