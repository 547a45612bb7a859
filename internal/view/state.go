package view

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
)

// State sums up a ManagedResource or an object in a word. A ManagedResource's is its
// status.Phase. A Set's is the reason of its Ready condition, or Pending or Deleting.
type State string

// The states.
const (
	StateReady      = State(status.Ready)
	StatePending    = State(status.Pending)
	StateApplying   = State(status.Applying)
	StateFailed     = State(status.Failed)
	StateHeld       = State(status.Held)
	StateChecking   = State(status.Checking)
	StateUnhealthy  = State(status.Unhealthy)
	StateRollingOut = State(status.RollingOut)
	StateIgnored    = State(status.Ignored)
	StateSuspended  = State(status.Suspended)
	StateDeleting   = State(status.Deleting)

	// StateNoController stands in for a verdict whose controller has stopped.
	StateNoController State = "NoController"

	// Only objects have these, and a dependency may be missing.
	StateMissing State = "Missing"
	StateForeign State = "Foreign"
	StateUnknown State = "Unknown"
	// StateRunning is that of a hook which a change waits for.
	StateRunning State = "Running"
)

// Verdict is a state and its cause.
type Verdict struct {
	State   State  `json:"state"`
	Message string `json:"message,omitempty"`
}

func (v Verdict) String() string {
	if strings.Contains(v.Message, "\n") {
		return string(v.State) + ":\n" + v.Message
	}
	return Because(string(v.State), v.Message)
}

// JudgeSet takes the checksum of the inputs as they are now, or "" to go by the generation alone.
func JudgeSet(set *graftv1alpha1.ManagedResourceSet, inputs string) Verdict {
	ready := meta.FindStatusCondition(set.Status.Conditions, graftv1alpha1.Ready)
	switch {
	case set.DeletionTimestamp != nil && ready != nil && ready.Reason == graftv1alpha1.ReasonDeletionPending,
		set.DeletionTimestamp != nil && ready != nil && ready.Reason == graftv1alpha1.ReasonOutsideWindow && set.Status.ObservedGeneration == set.Generation:
		return StateDeleting.Because(ready.Message)
	case set.DeletionTimestamp != nil:
		return StateDeleting.Because("")
	case ready == nil || set.Status.ObservedGeneration != set.Generation || inputs != "" && inputs != set.Status.ObservedInputs:
		return StatePending.Because("no controller has seen the latest change yet")
	case (set.Status.Rollback != nil || ready.Reason == graftv1alpha1.ReasonRolledBack) && !IsRejected(set):
		// A retry moves no generation, and the controller takes the rollback away before it writes the condition.
		return StatePending.Because("no controller has reported on the retry yet")
	default:
		return State(ready.Reason).Because(ready.Message)
	}
}

// Because gives a state its cause.
func (s State) Because(message string) Verdict { return Verdict{s, message} }

// VerdictOf words a ManagedResource's status.
func VerdictOf(s status.Status) Verdict { return State(s.Phase).Because(cmp.Or(s.Message, s.Remarks)) }

// IsGreen reports whether a state says that all is well.
func (s State) IsGreen() bool {
	return s == StateReady || s == graftv1alpha1.ReasonRolledOut || s == graftv1alpha1.ReasonNoTargets
}

// Severity ranks the states of bundles, objects and Targets.
type Severity int

// The severities, the gravest last.
const (
	Well Severity = iota
	Waiting
	Wrong
)

// Severity takes a state that it does not know for Wrong.
func (s State) Severity() Severity {
	switch s {
	case StateReady, graftv1alpha1.ReasonRolledOut, graftv1alpha1.ReasonConnected:
		return Well
	case StatePending, StateApplying, StateChecking, StateRollingOut, StateRunning, StateIgnored, StateSuspended, StateDeleting, StateUnknown,
		graftv1alpha1.ReasonProgressing, graftv1alpha1.ReasonSoaking, graftv1alpha1.ReasonPaused, graftv1alpha1.ReasonNoTargets,
		graftv1alpha1.ReasonAwaitingApproval, graftv1alpha1.ReasonOutsideWindow:
		return Waiting
	default:
		return Wrong
	}
}

// StatusOf also sees a Secret that was edited in place, if the user may read it.
func (r *Reader) StatusOf(ctx context.Context, mr *resourcesv1alpha1.ManagedResource) (status.Status, error) {
	versions, err := r.SecretVersions(ctx, Subject{MR: mr})
	return StatusAt(mr, versions), err
}

// StatusAt takes the versions of the Secrets, or none where they are not known. They do not bear on a deletion.
func StatusAt(mr *resourcesv1alpha1.ManagedResource, versions []string) status.Status {
	if mr.DeletionTimestamp != nil || len(versions) != len(mr.Spec.SecretRefs) {
		return status.Of(mr)
	}
	return status.WithSecrets(mr, versions)
}
