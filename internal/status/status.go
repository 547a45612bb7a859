// Package status is the one reading of a ManagedResource's conditions.
//
// Dependencies, rollouts and commands all ask Of, so they agree on what is ready.
// It goes by reasons and never by messages. The controller echoes a digest of its
// inputs, so a verdict on anything but the present ones reads as Pending.
package status

import (
	"slices"
	"time"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// Phase sums up a ManagedResource in a word.
type Phase string

// The phases. Only Ready is green: applied, healthy and rolled out at the present inputs.
const (
	Ready      Phase = "Ready"
	Pending    Phase = "Pending"
	Applying   Phase = "Applying"
	Failed     Phase = "Failed"
	Held       Phase = "Held"
	Checking   Phase = "Checking"
	Unhealthy  Phase = "Unhealthy"
	RollingOut Phase = "RollingOut"
	Ignored    Phase = "Ignored"
	Suspended  Phase = "Suspended"
	Deleting   Phase = "Deleting"
)

// Status is what a ManagedResource's conditions say of its present inputs.
type Status struct {
	Phase Phase
	Cause Cause
	// Reason and Message are those of the condition that decides the phase. A Ready one has no Message.
	Reason, Message string
	// Remarks are what an operator should know although all is applied, one to a line.
	Remarks string
	// Since is when it became ready, or ceased to be. It is zero where the conditions do not tell.
	Since time.Time
}

// Ready reports whether everything is applied, healthy and rolled out.
func (s Status) Ready() bool { return s.Phase == Ready }

// Applied reports whether everything is applied, whatever its health.
func (s Status) Applied() bool {
	return s.Phase == Ready || s.Phase == Checking || s.Phase == Unhealthy || s.Phase == RollingOut
}

// NeedsAction reports whether waiting will not help.
func (s Status) NeedsAction() bool { return s.Cause.IsHold() || s.Cause.isFailure() }

// BlamesContent reports whether other manifests could mend what is wrong. An outage, a suspension or a wait for another bundle does not.
func (s Status) BlamesContent() bool {
	return s.Phase == Unhealthy || s.Phase == RollingOut ||
		slices.Contains([]Cause{BadInput, HookFailed, Forbidden, Conflict, Refused, Wave}, s.Cause) && s.Phase != Deleting
}

// Of reads a status against the ManagedResource itself. That is all there is to
// it where the Secrets are immutable, as those of a Set's child are.
func Of(mr *resourcesv1alpha1.ManagedResource) Status {
	return read(mr, !Echoes(mr) || Echoed(mr).Resource == resourceDigest(mr))
}

// WithSecrets is Of for a caller that has read the Secrets' versions, as InputsOf takes them.
// Of a status that does not echo them, only the checksum can tell which Secrets it is about.
func WithSecrets(mr *resourcesv1alpha1.ManagedResource, secretVersions []string) Status {
	return read(mr, !Echoes(mr) || Echoed(mr) == InputsOf(mr, secretVersions))
}

// IsIgnored reports whether a ManagedResource has the annotation ignore.
func IsIgnored(mr *resourcesv1alpha1.ManagedResource) bool {
	return resourcesv1alpha1.IsTruthy(mr.Annotations[resourcesv1alpha1.Ignore])
}

const unseen = "no controller has seen the latest change yet"

func read(mr *resourcesv1alpha1.ManagedResource, current bool) Status {
	applied := mr.Status.Condition(resourcesv1alpha1.ResourcesApplied)
	switch {
	case mr.DeletionTimestamp != nil:
		return readDeletion(mr, current)
	case IsIgnored(mr):
		return Status{Phase: Ignored, Cause: None, Reason: resourcesv1alpha1.ReasonIgnored,
			Message: "nothing is applied while it has the annotation " + resourcesv1alpha1.Ignore}
	case mr.Annotations[resourcesv1alpha1.Operation] == resourcesv1alpha1.OperationWaitForState:
		return pending("nothing is applied or checked while it has the annotation " + resourcesv1alpha1.Operation + "=" + resourcesv1alpha1.OperationWaitForState)
	case applied.Status == "":
		return pending("no controller has taken it up yet; it needs a Target of class " + mr.Class() + ", or a graft that serves that class")
	case !current || applied.Reason == resourcesv1alpha1.ReasonIgnored: // The forced conditions outlast the annotation.
		return pending(unseen)
	case applied.Status != resourcesv1alpha1.ConditionTrue:
		return readUnapplied(mr)
	case mr.Status.ObservedGeneration != mr.Generation:
		return pending(unseen)
	default:
		return readHealth(mr)
	}
}

func pending(message string) Status {
	return Status{Phase: Pending, Cause: None, Reason: resourcesv1alpha1.ReasonChecksPending, Message: message}
}

func readDeletion(mr *resourcesv1alpha1.ManagedResource, current bool) Status {
	s := Status{Phase: Deleting, Cause: None, Reason: resourcesv1alpha1.ReasonDeletionPending, Message: unseen, Since: mr.DeletionTimestamp.Time}
	switch applied := mr.Status.Condition(resourcesv1alpha1.ResourcesApplied); {
	case applied.Status == resourcesv1alpha1.ConditionTrue || applied.Status == "":
		s.Message = "no controller has begun to remove its objects"
	case current:
		s.Cause, s.Message = causeOf(mr), applied.Message
	}
	return s
}

func readUnapplied(mr *resourcesv1alpha1.ManagedResource) Status {
	applied := mr.Status.Condition(resourcesv1alpha1.ResourcesApplied)
	s := Status{Phase: Applying, Cause: causeOf(mr), Reason: applied.Reason, Message: applied.Message, Since: since(mr)}
	switch {
	case applied.Status == resourcesv1alpha1.ConditionFalse:
		s.Phase = Failed
	case s.Cause.IsHold():
		s.Phase = Held
	case s.Cause == Suspension:
		s.Phase = Suspended
	}
	return s
}

func readHealth(mr *resourcesv1alpha1.ManagedResource) Status {
	healthy := mr.Status.Condition(resourcesv1alpha1.ResourcesHealthy)
	progressing := mr.Status.Condition(resourcesv1alpha1.ResourcesProgressing)
	s := Status{Phase: Ready, Cause: None, Since: since(mr)}
	if Echoes(mr) {
		s.Remarks = mr.Status.Condition(graftv1alpha1.CauseCondition).Message
	}
	switch {
	case healthy.Status == resourcesv1alpha1.ConditionFalse:
		s.Phase, s.Reason, s.Message = Unhealthy, healthy.Reason, healthy.Message
	case progressing.Status == resourcesv1alpha1.ConditionTrue:
		s.Phase, s.Reason, s.Message = RollingOut, progressing.Reason, progressing.Message
	case healthy.Status != resourcesv1alpha1.ConditionTrue || progressing.Status != resourcesv1alpha1.ConditionFalse:
		s.Phase, s.Reason = Checking, resourcesv1alpha1.ReasonChecksPending
	}
	return s
}

// causeOf falls back on Gardener's reasons for a status that has no cause.
func causeOf(mr *resourcesv1alpha1.ManagedResource) Cause {
	switch applied := mr.Status.Condition(resourcesv1alpha1.ResourcesApplied); {
	case Echoes(mr):
		return Cause(mr.Status.Condition(graftv1alpha1.CauseCondition).Reason)
	case applied.Reason == resourcesv1alpha1.ReasonDeletionPending:
		return Pruning
	case applied.Status == resourcesv1alpha1.ConditionFalse:
		return Unknown
	default:
		return None
	}
}

var good = map[resourcesv1alpha1.ConditionType]resourcesv1alpha1.ConditionStatus{
	resourcesv1alpha1.ResourcesApplied:     resourcesv1alpha1.ConditionTrue,
	resourcesv1alpha1.ResourcesHealthy:     resourcesv1alpha1.ConditionTrue,
	resourcesv1alpha1.ResourcesProgressing: resourcesv1alpha1.ConditionFalse,
}

// since returns when the first condition went bad or, if none is, when the last came good.
func since(mr *resourcesv1alpha1.ManagedResource) time.Time {
	var firstBad, lastGood time.Time
	for conditionType, wanted := range good {
		condition := mr.Status.Condition(conditionType)
		switch at := condition.LastTransitionTime.Time; {
		case condition.Status == wanted && at.After(lastGood):
			lastGood = at
		case condition.Status != wanted && !at.IsZero() && (firstBad.IsZero() || at.Before(firstBad)):
			firstBad = at
		}
	}
	if firstBad.IsZero() {
		return lastGood
	}
	return firstBad
}
