package managedresource

import (
	"fmt"
	"slices"
	"strings"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// maxMessage keeps the conditions within the room that the inventory's budget leaves them.
const maxMessage = 12 << 10

type condition = resourcesv1alpha1.Condition

func applied(status resourcesv1alpha1.ConditionStatus, reason, message string) condition {
	return condition{Type: resourcesv1alpha1.ResourcesApplied, Status: status, Reason: reason, Message: source.Truncate(message, maxMessage)}
}

func healthy(status resourcesv1alpha1.ConditionStatus, reason, message string) condition {
	return condition{Type: resourcesv1alpha1.ResourcesHealthy, Status: status, Reason: reason, Message: source.Truncate(message, maxMessage/2)}
}

func progressing(status resourcesv1alpha1.ConditionStatus, reason, message string) condition {
	return condition{Type: resourcesv1alpha1.ResourcesProgressing, Status: status, Reason: reason, Message: source.Truncate(message, maxMessage/2)}
}

func notApplied(reason, message string) condition {
	return applied(resourcesv1alpha1.ConditionFalse, reason, message)
}

func pendingChecks() []condition {
	const message = "The checks run once everything is applied."
	return []condition{
		healthy(resourcesv1alpha1.ConditionUnknown, resourcesv1alpha1.ReasonChecksPending, message),
		progressing(resourcesv1alpha1.ConditionUnknown, resourcesv1alpha1.ReasonChecksPending, message),
	}
}

func checksArePending(status *resourcesv1alpha1.ManagedResourceStatus) bool {
	return status.Condition(resourcesv1alpha1.ResourcesHealthy).Reason == resourcesv1alpha1.ReasonChecksPending
}

// startConditions are written before a change touches any object. Earlier trouble stays in view.
func startConditions(status *resourcesv1alpha1.ManagedResourceStatus) []condition {
	start := applied(resourcesv1alpha1.ConditionProgressing, resourcesv1alpha1.ReasonApplyProgressing, "A change is being applied.")
	if before := status.Condition(start.Type); slices.Contains([]string{resourcesv1alpha1.ReasonApplyFailed, "DeletionFailed", resourcesv1alpha1.ReasonDeletionPending}, before.Reason) {
		start.Reason, start.Message = before.Reason, before.Message
	}
	return append([]condition{start}, pendingChecks()...)
}

func ignoredConditions() []condition {
	const message = "The ManagedResource is ignored: nothing is applied, pruned or checked."
	return []condition{
		applied(resourcesv1alpha1.ConditionTrue, resourcesv1alpha1.ReasonIgnored, message),
		healthy(resourcesv1alpha1.ConditionTrue, resourcesv1alpha1.ReasonIgnored, message),
		progressing(resourcesv1alpha1.ConditionFalse, resourcesv1alpha1.ReasonIgnored, message),
	}
}

func leavingConditions(message string) []condition {
	const removing = "The objects are being removed."
	return []condition{
		applied(resourcesv1alpha1.ConditionProgressing, resourcesv1alpha1.ReasonDeletionPending, message),
		healthy(resourcesv1alpha1.ConditionFalse, resourcesv1alpha1.ReasonDeletionPending, removing),
		progressing(resourcesv1alpha1.ConditionTrue, resourcesv1alpha1.ReasonDeletionPending, removing),
	}
}

// describeSuccess adds what an operator should know although all is applied.
func describeSuccess(entries []inventory.Entry, results []apply.Result, warnings []string) condition {
	lines := []string{"All resources are applied."}
	for _, entry := range entries {
		if entry.UnknownFields != "" {
			lines = append(lines, describeUnknownFields(entry))
		}
	}
	lines = slices.Concat(lines, warnings, describe(results, func(r apply.Result) bool { return r.Verb == plan.Pause }))
	return applied(resourcesv1alpha1.ConditionTrue, resourcesv1alpha1.ReasonApplySucceeded, joinLines(lines))
}

func describeUnknownFields(entry inventory.Entry) string {
	return fmt.Sprintf("%s was applied without fields that the target does not know: %s", entry.ID, strings.ReplaceAll(entry.UnknownFields, ",", ", "))
}

// describeUnfinished gives the gravest reason, and every object that has it.
func describeUnfinished(results []apply.Result, blocker *dependencyWait) condition {
	failures := describe(results, func(r apply.Result) bool { return !r.Dropped && r.Failed() })
	unreleased := describe(results, func(r apply.Result) bool { return r.Verb == plan.Release && r.Failed() })
	undeleted := describe(results, func(r apply.Result) bool { return r.Dropped && (r.Failed() || r.Pending && !r.Queued()) })
	switch {
	case len(failures) > 0:
		return notApplied(resourcesv1alpha1.ReasonApplyFailed, joinLines(slices.Concat(failures, undeleted)))
	case len(unreleased) > 0:
		return notApplied(resourcesv1alpha1.ReasonReleaseFailed, joinLines(undeleted))
	case blocker != nil && blocker.isCycle:
		return notApplied(resourcesv1alpha1.ReasonApplyFailed, blocker.message)
	case blocker != nil:
		return applied(resourcesv1alpha1.ConditionProgressing, resourcesv1alpha1.ReasonApplyProgressing, blocker.message)
	case len(undeleted) > 0:
		return applied(resourcesv1alpha1.ConditionProgressing, resourcesv1alpha1.ReasonDeletionPending, joinLines(undeleted))
	default:
		return applied(resourcesv1alpha1.ConditionProgressing, resourcesv1alpha1.ReasonApplyProgressing,
			joinLines(describe(results, func(r apply.Result) bool { return r.Pending })))
	}
}

func describe(results []apply.Result, chosen func(apply.Result) bool) (lines []string) {
	for _, result := range results {
		if chosen(result) {
			lines = append(lines, result.String())
		}
	}
	return lines
}

func joinLines(lines []string) string { return joinWithin(lines, "\n", maxMessage-64) }

// joinWithin joins as many items as fit, and counts the rest.
func joinWithin(items []string, separator string, limit int) string {
	size := 0
	for i, item := range items {
		if size += len(item) + len(separator); size > limit && i > 0 {
			return fmt.Sprintf("%s%sand %d more", strings.Join(items[:i], separator), separator, len(items)-i)
		}
	}
	return strings.Join(items, separator)
}
