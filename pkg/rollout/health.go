package rollout

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// Health says whether a child is applied, healthy and rolled out at its current spec.
type Health struct {
	Done bool
	// Since is when it became done, or ceased to be. It is never before the child's last update.
	Since time.Time
	// Checked is when the verdict was last asked for by Recheck, if it is done.
	Checked time.Time
	// Reason and Message say why it is not done.
	Reason, Message string
}

var goodConditions = []resourcesv1alpha1.Condition{
	{Type: resourcesv1alpha1.ResourcesApplied, Status: resourcesv1alpha1.ConditionTrue},
	{Type: resourcesv1alpha1.ResourcesHealthy, Status: resourcesv1alpha1.ConditionTrue},
	{Type: resourcesv1alpha1.ResourcesProgressing, Status: resourcesv1alpha1.ConditionFalse},
}

// Assess reads a child's Health from its conditions.
func Assess(child *resourcesv1alpha1.ManagedResource) Health {
	updated := updatedAt(child)
	if child.DeletionTimestamp != nil {
		return Health{Since: child.DeletionTimestamp.Time, Reason: resourcesv1alpha1.ReasonDeletionPending,
			Message: cmp.Or(child.Status.Condition(resourcesv1alpha1.ResourcesApplied).Message, "it is being deleted")}
	}
	lastChange := updated
	var bad []resourcesv1alpha1.Condition
	for _, good := range goodConditions {
		condition := child.Status.Condition(good.Type)
		lastChange = later(lastChange, condition.LastTransitionTime.Time)
		if condition.Status != good.Status {
			bad = append(bad, condition)
		}
	}
	switch {
	case resourcesv1alpha1.IsTruthy(child.Annotations[resourcesv1alpha1.Ignore]):
		// Its conditions are forced to look good.
		return Health{Since: updated, Reason: resourcesv1alpha1.ReasonIgnored, Message: "it has the annotation " + resourcesv1alpha1.Ignore}
	case len(bad) > 0 && bad[0].Reason != "":
		first := slices.MinFunc(bad, func(a, b resourcesv1alpha1.Condition) int {
			return a.LastTransitionTime.Compare(b.LastTransitionTime.Time)
		})
		return Health{Since: later(updated, first.LastTransitionTime.Time), Reason: bad[0].Reason, Message: bad[0].Message}
	case len(bad) > 0 || child.Status.ObservedGeneration != child.Generation:
		return Health{Since: later(updated, recheckedAt(child)), Reason: resourcesv1alpha1.ReasonChecksPending,
			Message: "no graft has reported on it since it changed; check its Target"}
	default:
		return Health{Done: true, Since: lastChange, Checked: recheckedAt(child)}
	}
}

func updatedAt(child *resourcesv1alpha1.ManagedResource) time.Time {
	seconds, err := strconv.ParseInt(child.Labels[graftv1alpha1.UpdatedLabel], 10, 64)
	if err != nil {
		return child.CreationTimestamp.Time
	}
	return time.Unix(seconds, 0)
}
