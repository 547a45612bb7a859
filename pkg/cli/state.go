package cli

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/pkg/target"
)

// state sums up a ManagedResource or an object in a word. A Set's is the reason
// of its Ready condition, or statePending or stateDeleting.
type state string

const (
	stateReady      state = "Ready"
	statePending    state = "Pending"
	stateApplying   state = "Applying"
	stateFailed     state = "Failed"
	stateHeld       state = "Held"
	stateChecking   state = "Checking"
	stateUnhealthy  state = "Unhealthy"
	stateRollingOut state = "RollingOut"
	stateIgnored    state = "Ignored"
	stateDeleting   state = "Deleting"

	// Only objects have these, and a dependency may be missing.
	stateMissing state = "Missing"
	stateForeign state = "Foreign"
	stateUnknown state = "Unknown"
)

func (s state) style() terminal.Style {
	switch s {
	case stateReady, graftv1alpha1.ReasonRolledOut:
		return terminal.Plain
	case statePending, stateApplying, stateChecking, stateRollingOut, stateIgnored, stateDeleting, stateUnknown,
		graftv1alpha1.ReasonProgressing, graftv1alpha1.ReasonSoaking, graftv1alpha1.ReasonPaused, graftv1alpha1.ReasonNoTargets:
		return terminal.Yellow
	default:
		return terminal.Red
	}
}

// verdict is a state and its cause.
type verdict struct {
	State   state  `json:"state"`
	Message string `json:"message,omitempty"`
}

func (v verdict) String() string {
	if strings.Contains(v.Message, "\n") {
		return string(v.State) + ":\n" + v.Message
	}
	return because(string(v.State), v.Message)
}

func isIgnored(mr *resourcesv1alpha1.ManagedResource) bool {
	return resourcesv1alpha1.IsTruthy(mr.Annotations[resourcesv1alpha1.Ignore])
}

func isApplied(mr *resourcesv1alpha1.ManagedResource) bool {
	// The good looks of an ignored ManagedResource outlast its annotation.
	applied := mr.Status.Condition(resourcesv1alpha1.ResourcesApplied)
	return mr.DeletionTimestamp == nil && !isIgnored(mr) &&
		mr.Status.ObservedGeneration == mr.Generation &&
		applied.Status == resourcesv1alpha1.ConditionTrue && applied.Reason != resourcesv1alpha1.ReasonIgnored
}

// judgeResource never takes the success of an earlier generation for this one's.
func judgeResource(mr *resourcesv1alpha1.ManagedResource) verdict {
	applied := mr.Status.Condition(resourcesv1alpha1.ResourcesApplied)
	healthy := mr.Status.Condition(resourcesv1alpha1.ResourcesHealthy)
	progressing := mr.Status.Condition(resourcesv1alpha1.ResourcesProgressing)
	switch {
	case mr.DeletionTimestamp != nil && applied.Status == resourcesv1alpha1.ConditionTrue:
		return verdict{stateDeleting, "no controller has begun to remove its objects"}
	case mr.DeletionTimestamp != nil:
		return verdict{stateDeleting, applied.Message}
	case isIgnored(mr):
		return verdict{stateIgnored, "nothing is applied while it has the annotation " + resourcesv1alpha1.Ignore}
	case applied.Status == "":
		return verdict{statePending, "no controller has taken it up yet; it needs a Target of class " + mr.Class() + ", or a graft that serves that class"}
	case applied.Status == resourcesv1alpha1.ConditionFalse:
		return verdict{stateFailed, applied.Message}
	case applied.Reason == resourcesv1alpha1.ReasonDeletionPending && strings.Contains(applied.Message, " is held: "):
		return verdict{stateHeld, applied.Message}
	case applied.Status != resourcesv1alpha1.ConditionTrue:
		return verdict{stateApplying, applied.Message}
	case !isApplied(mr):
		return verdict{statePending, "no controller has seen the latest change yet"}
	case healthy.Status == resourcesv1alpha1.ConditionFalse:
		return verdict{stateUnhealthy, healthy.Message}
	case progressing.Status == resourcesv1alpha1.ConditionTrue:
		return verdict{stateRollingOut, progressing.Message}
	case healthy.Status != resourcesv1alpha1.ConditionTrue || progressing.Status != resourcesv1alpha1.ConditionFalse:
		return verdict{stateChecking, ""}
	default:
		return verdict{stateReady, strings.Join(remarksOn(mr), "\n")}
	}
}

// remarksOn returns what the controller adds to its success, such as fields that it had to leave out.
func remarksOn(mr *resourcesv1alpha1.ManagedResource) []string {
	if !isApplied(mr) {
		return nil
	}
	return strings.Split(mr.Status.Condition(resourcesv1alpha1.ResourcesApplied).Message, "\n")[1:]
}

// judgeSet takes the checksum of the inputs as they are now, or "" to go by the generation alone.
func judgeSet(set *graftv1alpha1.ManagedResourceSet, inputs string) verdict {
	ready := meta.FindStatusCondition(set.Status.Conditions, graftv1alpha1.Ready)
	switch {
	case set.DeletionTimestamp != nil:
		return verdict{stateDeleting, ""}
	case ready == nil || set.Status.ObservedGeneration != set.Generation || inputs != "" && inputs != set.Status.ObservedInputs:
		return verdict{statePending, "no controller has seen the latest change yet"}
	case ready.Reason == graftv1alpha1.ReasonRolledOut:
		return verdict{state(ready.Reason), ""}
	default:
		return verdict{state(ready.Reason), ready.Message}
	}
}

// needsAction reports whether waiting will not help. A webhook may be part of
// the bundle and still starting, and a cluster may come back; only the
// condition's text tells those from other failures.
func (v verdict) needsAction() bool {
	passing := []string{"failed calling webhook", "conversion webhook", "cannot reach the target cluster", target.ErrConnecting.Error()}
	return v.State == stateHeld || v.State == stateFailed &&
		!slices.ContainsFunc(passing, func(words string) bool { return strings.Contains(v.Message, words) })
}
