package managedresource

import (
	"context"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// update is what a step has to say. What it leaves unset stays as it is.
type update struct {
	conditions []resourcesv1alpha1.Condition
	inventory  inventory.Inventory
	cause      status.Cause
	// remarks go with the cause.
	remarks []string
	// checksum closes a pass, and moves observedGeneration with it.
	checksum *string
	// run goes with the inventory that it was made with.
	run hooks.Run
}

// writeStatus is the one place that writes the status. It sends nothing if that would say nothing new.
func (r *resource) writeStatus(ctx context.Context, u update) error {
	before, after := r.mr.Status, r.mr.Status
	if u.inventory != nil {
		after.Resources = u.inventory.References(inventory.Budget(r.mr))
	}
	if u.checksum != nil {
		after.ObservedGeneration, after.SecretsDataChecksum = r.mr.Generation, u.checksum
	}
	conditions := slices.Concat(u.conditions, missingChecks(&before, u.conditions))
	if u.run.State != "" {
		conditions = append(conditions, u.run.Condition())
	}
	if u.cause != "" {
		conditions = append(conditions, status.ConditionsIn(&after, r.inputs, u.cause, source.Truncate(joinLines(u.remarks), maxMessage/2))...)
	}
	after.Conditions = mergeConditions(before.Conditions, conditions, metav1.NewTime(r.clock.Now()))

	// The echo changes with the generation and the checksum.
	isNews := !reflect.DeepEqual(before.Conditions, after.Conditions) || u.inventory != nil && !inventory.Equivalent(before.Resources, after.Resources)
	if !isNews {
		r.tracker.markCurrent(r.name, r.mr.ResourceVersion)
		return nil
	}
	return r.replaceStatus(ctx, after)
}

// replaceStatus is an update, which costs the server a third less than a patch of a large inventory.
func (r *resource) replaceStatus(ctx context.Context, next resourcesv1alpha1.ManagedResourceStatus) error {
	// The client empties this before it reads the reply into it, so what it shares with the cache is safe.
	written := &resourcesv1alpha1.ManagedResource{ObjectMeta: r.mr.ObjectMeta, Spec: r.mr.Spec, Status: next}
	written.ManagedFields = nil
	if err := r.client.Status().Update(ctx, written, client.FieldOwner(plan.FieldManager), client.FieldValidation(metav1.FieldValidationIgnore)); err != nil {
		return err
	}
	if now := next.Condition(resourcesv1alpha1.ResourcesApplied); now.Status == resourcesv1alpha1.ConditionFalse &&
		now.Message != r.mr.Status.Condition(now.Type).Message {
		log.FromContext(ctx).Info("Not applied", "reason", now.Reason, "cause", source.Truncate(now.Message, maxNote))
	}
	r.mr.Status = next
	r.noteWritten(written.ObjectMeta)
	return nil
}

// mergeConditions keeps conditions of other types, and moves a time only for a change.
func mergeConditions(current, updates []resourcesv1alpha1.Condition, now metav1.Time) []resourcesv1alpha1.Condition {
	merged := slices.Clone(current)
	for _, next := range updates {
		next.LastTransitionTime, next.LastUpdateTime = now, now
		i := slices.IndexFunc(merged, func(c resourcesv1alpha1.Condition) bool { return c.Type == next.Type })
		if i < 0 {
			merged = append(merged, next)
			continue
		}
		// The time for which a condition was forced to look good counts for nothing.
		if merged[i].Status == next.Status && (merged[i].Reason != resourcesv1alpha1.ReasonIgnored || next.Reason == merged[i].Reason) {
			next.LastTransitionTime = merged[i].LastTransitionTime
		}
		if merged[i].Reason == next.Reason && merged[i].Message == next.Message {
			next.LastUpdateTime = merged[i].LastUpdateTime
		}
		merged[i] = next
	}
	return merged
}

// missingChecks makes sure that all three conditions are there, and that none
// still has the good looks of an ignored ManagedResource.
func missingChecks(stored *resourcesv1alpha1.ManagedResourceStatus, updates []resourcesv1alpha1.Condition) []resourcesv1alpha1.Condition {
	return slices.DeleteFunc(pendingChecks(), func(pending resourcesv1alpha1.Condition) bool {
		reason := stored.Condition(pending.Type).Reason
		return reason != "" && reason != resourcesv1alpha1.ReasonIgnored ||
			slices.ContainsFunc(updates, func(c resourcesv1alpha1.Condition) bool { return c.Type == pending.Type })
	})
}
