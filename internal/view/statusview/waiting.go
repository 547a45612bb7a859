package statusview

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/view"
)

// Waiting is what a Set that is not ready waits for.
type Waiting struct {
	// Reason is that of the Ready condition, which the state Deleting does not tell.
	Reason string `json:"reason"`
	graftv1alpha1.Waiting
	// Command lets the rollout go on. It is empty where only time or a repair does.
	Command string `json:"command,omitempty"`
}

// WaitingOf returns nil for a Set that is ready, or whose status is about an earlier spec.
func WaitingOf(set *graftv1alpha1.ManagedResourceSet) *Waiting {
	ready := meta.FindStatusCondition(set.Status.Conditions, graftv1alpha1.Ready)
	if ready == nil || set.Status.Waiting == nil || set.Status.ObservedGeneration != set.Generation {
		return nil
	}
	w := &Waiting{Reason: ready.Reason, Waiting: *set.Status.Waiting}
	command := func(verb string) string { return fmt.Sprintf("graft %s %s -n %s", verb, set.Name, set.Namespace) }
	approve := command("rollout approve") + " --stage " + w.Stage
	switch stable := set.Status.StableRevision; {
	case w.Reason == graftv1alpha1.ReasonAwaitingApproval:
		w.Command = approve
	case w.MayIgnoreWindows:
		w.Command = approve + " --ignore-windows"
	case w.Reason == graftv1alpha1.ReasonRolledBack && view.IsRejected(set):
		w.Command = command("rollout retry")
	case w.Reason == graftv1alpha1.ReasonPaused:
		w.Command = command("rollout resume")
	case w.Reason == graftv1alpha1.ReasonHalted && stable != "" && stable != set.Status.Revision:
		w.Command = command("rollout undo") + " --to-stable"
	case w.Reason == graftv1alpha1.ReasonDeletionPending && len(set.Status.Holds) > 0 && set.DeletionTimestamp != nil:
		w.Command = command("delete")
	case w.Reason == graftv1alpha1.ReasonDeletionPending && len(set.Status.Holds) > 0:
		w.Command = command("confirm")
	}
	return w
}

// Rollback is a rejection that stands, with the revisions by their numbers.
type Rollback struct {
	Time             metav1.Time `json:"time"`
	RejectedRevision int64       `json:"rejectedRevision"`
	ToRevision       int64       `json:"toRevision"`
	Message          string      `json:"message"`
}

func rollbackOf(set *graftv1alpha1.ManagedResourceSet) *Rollback {
	if !view.IsRejected(set) {
		return nil
	}
	stored := set.Status.Rollback
	return &Rollback{stored.Time, view.RevisionNumber(set, set.Status.RejectedRevision), view.RevisionNumber(set, stored.ToRevision), stored.Message}
}
