package view

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/target"
)

// State sums up a ManagedResource or an object in a word. A Set's is the reason
// of its Ready condition, or statePending or stateDeleting.
type State string

const (
	StateReady      State = "Ready"
	StatePending    State = "Pending"
	StateApplying   State = "Applying"
	StateFailed     State = "Failed"
	StateHeld       State = "Held"
	StateChecking   State = "Checking"
	StateUnhealthy  State = "Unhealthy"
	StateRollingOut State = "RollingOut"
	StateIgnored    State = "Ignored"
	StateDeleting   State = "Deleting"

	// Only objects have these, and a dependency may be missing.
	StateMissing State = "Missing"
	StateForeign State = "Foreign"
	StateUnknown State = "Unknown"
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

// IsIgnored reports whether a ManagedResource has the annotation ignore.
func IsIgnored(mr *resourcesv1alpha1.ManagedResource) bool {
	return resourcesv1alpha1.IsTruthy(mr.Annotations[resourcesv1alpha1.Ignore])
}

// IsApplied reports whether the present generation is applied.
func IsApplied(mr *resourcesv1alpha1.ManagedResource) bool {
	// The good looks of an ignored ManagedResource outlast its annotation.
	applied := mr.Status.Condition(resourcesv1alpha1.ResourcesApplied)
	return mr.DeletionTimestamp == nil && !IsIgnored(mr) &&
		mr.Status.ObservedGeneration == mr.Generation &&
		applied.Status == resourcesv1alpha1.ConditionTrue && applied.Reason != resourcesv1alpha1.ReasonIgnored
}

// JudgeResource never takes the success of an earlier generation for this one's.
func JudgeResource(mr *resourcesv1alpha1.ManagedResource) Verdict {
	applied := mr.Status.Condition(resourcesv1alpha1.ResourcesApplied)
	healthy := mr.Status.Condition(resourcesv1alpha1.ResourcesHealthy)
	progressing := mr.Status.Condition(resourcesv1alpha1.ResourcesProgressing)
	switch {
	case mr.DeletionTimestamp != nil && applied.Status == resourcesv1alpha1.ConditionTrue:
		return StateDeleting.Because("no controller has begun to remove its objects")
	case mr.DeletionTimestamp != nil:
		return StateDeleting.Because(applied.Message)
	case IsIgnored(mr):
		return StateIgnored.Because("nothing is applied while it has the annotation " + resourcesv1alpha1.Ignore)
	case applied.Status == "":
		return StatePending.Because("no controller has taken it up yet; it needs a Target of class " + mr.Class() + ", or a graft that serves that class")
	case applied.Status == resourcesv1alpha1.ConditionFalse:
		return StateFailed.Because(applied.Message)
	case applied.Reason == resourcesv1alpha1.ReasonDeletionPending && strings.Contains(applied.Message, " is held: "):
		return StateHeld.Because(applied.Message)
	case applied.Status != resourcesv1alpha1.ConditionTrue:
		return StateApplying.Because(applied.Message)
	case !IsApplied(mr):
		return StatePending.Because("no controller has seen the latest change yet")
	case healthy.Status == resourcesv1alpha1.ConditionFalse:
		return StateUnhealthy.Because(healthy.Message)
	case progressing.Status == resourcesv1alpha1.ConditionTrue:
		return StateRollingOut.Because(progressing.Message)
	case healthy.Status != resourcesv1alpha1.ConditionTrue || progressing.Status != resourcesv1alpha1.ConditionFalse:
		return StateChecking.Because("")
	default:
		return StateReady.Because(strings.Join(RemarksOn(mr), "\n"))
	}
}

// RemarksOn returns what the controller adds to its success, such as fields that it had to leave out.
func RemarksOn(mr *resourcesv1alpha1.ManagedResource) []string {
	if !IsApplied(mr) {
		return nil
	}
	return strings.Split(mr.Status.Condition(resourcesv1alpha1.ResourcesApplied).Message, "\n")[1:]
}

// JudgeSet takes the checksum of the inputs as they are now, or "" to go by the generation alone.
func JudgeSet(set *graftv1alpha1.ManagedResourceSet, inputs string) Verdict {
	ready := meta.FindStatusCondition(set.Status.Conditions, graftv1alpha1.Ready)
	switch {
	case set.DeletionTimestamp != nil:
		return StateDeleting.Because("")
	case ready == nil || set.Status.ObservedGeneration != set.Generation || inputs != "" && inputs != set.Status.ObservedInputs:
		return StatePending.Because("no controller has seen the latest change yet")
	case ready.Reason == graftv1alpha1.ReasonRolledOut:
		return State(ready.Reason).Because("")
	default:
		return State(ready.Reason).Because(ready.Message)
	}
}

// NeedsAction reports whether waiting will not help. A webhook may be part of
// the bundle and still starting, and a cluster may come back; only the
// condition's text tells those from other failures.
func (v Verdict) NeedsAction() bool {
	passing := []string{"failed calling webhook", "conversion webhook", "cannot reach the target cluster", target.ErrConnecting.Error()}
	return v.State == StateHeld || v.State == StateFailed &&
		!slices.ContainsFunc(passing, func(words string) bool { return strings.Contains(v.Message, words) })
}

// Because gives a state its cause.
func (s State) Because(message string) Verdict { return Verdict{s, message} }
