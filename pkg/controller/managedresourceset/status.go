package managedresourceset

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
)

// countsInterval spaces the status writes that bring nothing but new counts.
const countsInterval = time.Second

// storeIntent leaves set.Status as it was read, since Events tell what has changed since then.
func (r *reconciler) storeIntent(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, plan *fleet.Plan) error {
	intent, needed := plan.Intent()
	if !needed {
		return nil
	}
	written := set.DeepCopy()
	intent.DeepCopyInto(&written.Status)
	if err := r.client.Status().Update(ctx, written); err != nil {
		return fmt.Errorf("cannot record the revision: %w", err)
	}
	set.ResourceVersion = written.ResourceVersion
	if plan.NewRollback() != nil {
		r.announceRollback(plan)
	}
	return nil
}

// writeStatus returns when to try again, if it put the write off.
func (r *reconciler) writeStatus(ctx context.Context, plan *fleet.Plan, refused []graftv1alpha1.Failure) (time.Time, error) {
	set, status := plan.Set, plan.Status(refused)
	before, memory := set.Status, r.memoryOf(client.ObjectKeyFromObject(set))
	if equality.Semantic.DeepEqual(before, status) {
		memory.noteTrouble(plan) // After a restart, what the status shows has had its Event.
		return time.Time{}, nil
	}
	if due := memory.statusWritten.Add(countsInterval); r.now().Before(due) && equality.Semantic.DeepEqual(withoutCounts(before), withoutCounts(status)) {
		return due, nil
	}
	set.Status = status
	if err := r.client.Status().Update(ctx, set); err != nil {
		return time.Time{}, fmt.Errorf("cannot write the status: %w", err)
	}
	memory.statusWritten = r.now()
	r.announce(set, before)
	r.announceUnderRollback(plan, memory)
	return time.Time{}, nil
}

func withoutCounts(status graftv1alpha1.ManagedResourceSetStatus) graftv1alpha1.ManagedResourceSetStatus {
	stages := status.Stages
	status.Counts, status.Stages, status.Failures, status.ObservedInputs = graftv1alpha1.Counts{}, nil, nil, ""
	// Which Target a rollout waits for changes as often as the counts.
	status.Conditions = slices.Clone(status.Conditions)
	if ready := meta.FindStatusCondition(status.Conditions, graftv1alpha1.Ready); ready != nil && ready.Reason == graftv1alpha1.ReasonProgressing {
		ready.Message = ""
	}
	for _, stage := range stages {
		status.Stages = append(status.Stages, graftv1alpha1.StageStatus{Name: stage.Name, InProgress: stage.InProgress, Request: stage.Request})
	}
	return status
}

// needAttention are the reasons whose start is a Warning.
var needAttention = []string{
	graftv1alpha1.ReasonHalted, graftv1alpha1.ReasonDegraded, graftv1alpha1.ReasonUnreachable,
	graftv1alpha1.ReasonDeletionPending, graftv1alpha1.ReasonTargetMissing,
}

// announce records the start and the outcome of a rollout as Events, each gate that it comes to, and the start and the end of trouble.
func (r *reconciler) announce(set *graftv1alpha1.ManagedResourceSet, before graftv1alpha1.ManagedResourceSetStatus) {
	ready := meta.FindStatusCondition(set.Status.Conditions, graftv1alpha1.Ready)
	previous := reasonOf(before)
	r.announceApprovals(set, before)
	isAtGate := ready.Reason == graftv1alpha1.ReasonAwaitingApproval || ready.Reason == graftv1alpha1.ReasonOutsideWindow
	switch {
	case ready.Reason != previous && slices.Contains(needAttention, ready.Reason):
		r.events.Eventf(set, nil, corev1.EventTypeWarning, ready.Reason, "RollOut", "%s", ready.Message)
	case set.Status.Revision != before.Revision, set.Status.StableRevision != before.StableRevision,
		before.Rollback != nil && set.Status.Rollback == nil,
		isAtGate && (ready.Reason != previous || before.Waiting == nil || before.Waiting.Stage != set.Status.Waiting.Stage):
		r.events.Eventf(set, nil, corev1.EventTypeNormal, ready.Reason, "RollOut", "%s", ready.Message)
	case ready.Status == metav1.ConditionTrue && (previous == graftv1alpha1.ReasonDegraded || previous == graftv1alpha1.ReasonUnreachable):
		r.events.Eventf(set, nil, corev1.EventTypeNormal, "Recovered", "RollOut", "No longer %s: %s", previous, ready.Message)
	}
}

func (r *reconciler) announceApprovals(set *graftv1alpha1.ManagedResourceSet, before graftv1alpha1.ManagedResourceSetStatus) {
	for _, stage := range set.Status.Stages {
		isKnown := func(earlier graftv1alpha1.StageStatus) bool {
			return earlier.Request != nil && earlier.Request.ApprovedBy == stage.Request.ApprovedBy
		}
		if stage.Request != nil && stage.Request.ApprovedBy != "" && !slices.ContainsFunc(before.Stages, isKnown) {
			r.events.Eventf(set, nil, corev1.EventTypeNormal, "Approved", "RollOut",
				"Approval %s lets revision %s into stage %s", stage.Request.ApprovedBy, stage.Request.Revision, stage.Name)
		}
	}
}

func reasonOf(status graftv1alpha1.ManagedResourceSetStatus) string {
	return cmp.Or(meta.FindStatusCondition(status.Conditions, graftv1alpha1.Ready), &metav1.Condition{}).Reason
}
