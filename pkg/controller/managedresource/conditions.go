package managedresource

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

// maxMessage keeps the conditions within the room that the inventory's budget leaves them.
const maxMessage = 12 << 10

type condition = resourcesv1alpha1.Condition

func applied(is resourcesv1alpha1.ConditionStatus, reason, message string) condition {
	return condition{Type: resourcesv1alpha1.ResourcesApplied, Status: is, Reason: reason, Message: source.Truncate(message, maxMessage)}
}

func healthy(is resourcesv1alpha1.ConditionStatus, reason, message string) condition {
	return condition{Type: resourcesv1alpha1.ResourcesHealthy, Status: is, Reason: reason, Message: source.Truncate(message, maxMessage/2)}
}

func progressing(is resourcesv1alpha1.ConditionStatus, reason, message string) condition {
	return condition{Type: resourcesv1alpha1.ResourcesProgressing, Status: is, Reason: reason, Message: source.Truncate(message, maxMessage/2)}
}

func notApplied(reason, message string) condition {
	return applied(resourcesv1alpha1.ConditionFalse, reason, message)
}

func failed(reason string, cause status.Cause, err error) update {
	return update{conditions: []condition{notApplied(reason, err.Error())}, cause: cause}
}

// causeOfUnusable tells a cluster that is down from a Target that someone has to mend.
func causeOfUnusable(err error) status.Cause {
	_, isMisconfigured := errors.AsType[*source.Problem](err)
	if _, isAnother := errors.AsType[*target.IdentityChangedError](err); isMisconfigured || isAnother {
		return status.TargetUnusable
	}
	return status.Unreachable
}

func causeOfSourceError(err error) status.Cause {
	if apierrors.IsForbidden(err) {
		return status.Forbidden
	}
	return status.SourceUnavailable
}

func pendingChecks() []condition {
	const message = "The checks run once everything is applied."
	return []condition{
		healthy(resourcesv1alpha1.ConditionUnknown, resourcesv1alpha1.ReasonChecksPending, message),
		progressing(resourcesv1alpha1.ConditionUnknown, resourcesv1alpha1.ReasonChecksPending, message),
	}
}

func checksArePending(stored *resourcesv1alpha1.ManagedResourceStatus) bool {
	return stored.Condition(resourcesv1alpha1.ResourcesHealthy).Reason == resourcesv1alpha1.ReasonChecksPending
}

// startConditions are written before a change touches any object. Earlier trouble stays in view.
func startConditions(stored *resourcesv1alpha1.ManagedResourceStatus) []condition {
	start := applied(resourcesv1alpha1.ConditionProgressing, resourcesv1alpha1.ReasonApplyProgressing, "A change is being applied.")
	if before := stored.Condition(start.Type); slices.Contains([]string{resourcesv1alpha1.ReasonApplyFailed, "DeletionFailed", resourcesv1alpha1.ReasonDeletionPending}, before.Reason) {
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

// leaving is the status of a ManagedResource that is leaving its cluster.
func leaving(entries inventory.Inventory, cause status.Cause, message string) update {
	const removing = "The objects are being removed."
	return update{inventory: entries, cause: cause, conditions: []condition{
		applied(resourcesv1alpha1.ConditionProgressing, resourcesv1alpha1.ReasonDeletionPending, message),
		healthy(resourcesv1alpha1.ConditionFalse, resourcesv1alpha1.ReasonDeletionPending, removing),
		progressing(resourcesv1alpha1.ConditionTrue, resourcesv1alpha1.ReasonDeletionPending, removing),
	}}
}

func isLeaving(stored *resourcesv1alpha1.ManagedResourceStatus) bool {
	return stored.Condition(resourcesv1alpha1.ResourcesHealthy).Reason == resourcesv1alpha1.ReasonDeletionPending
}

// remarksOn returns what an operator should know although all is applied.
func remarksOn(entries []inventory.Entry, results []apply.Result, warnings []string) (lines []string) {
	for _, entry := range entries {
		lines = append(lines, entry.Remarks()...)
	}
	return slices.Concat(lines, warnings, describe(results, func(r apply.Result) bool { return r.Verb == plan.Pause }))
}

func describeSuccess(remarks []string) condition {
	return applied(resourcesv1alpha1.ConditionTrue, resourcesv1alpha1.ReasonApplySucceeded, joinLines(append([]string{"All resources are applied."}, remarks...)))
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
	case blocker != nil && blocker.cause == status.BadInput:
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
