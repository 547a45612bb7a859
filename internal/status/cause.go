package status

import "slices"

// Cause is what keeps a ManagedResource's objects from being applied or removed.
// It is stored, so its spelling never changes.
type Cause string

// None is the cause while nothing is in the way. Unknown is that of a failure
// that another applier, or a graft from before causes were stored, has reported.
const (
	None    Cause = "None"
	Unknown Cause = "Unknown"
)

// The causes that may pass by themselves.
const (
	// Unreachable is an outage of the cluster, or credentials that it does not take.
	Unreachable Cause = "Unreachable"
	// SourceUnavailable is a read of the source cluster that has failed.
	SourceUnavailable Cause = "SourceUnavailable"
	// WebhookUnavailable may be a webhook of the same bundle that is still starting.
	WebhookUnavailable Cause = "WebhookUnavailable"
	// Dependency is a wait for a ManagedResource in graft.dev/depends-on, or for a dependent to go first.
	Dependency Cause = "Dependency"
	// Hook is a wait for a hook to end, and Wave for objects to be healthy before the next step.
	Hook Cause = "Hook"
	Wave Cause = "Wave"
	// Pruning is a wait for dropped objects to go.
	Pruning Cause = "Pruning"
	// HandOver is a wait for another bundle to take an object.
	HandOver Cause = "HandOver"
	// AwaitingSet is the wait of a deleted child for its Set to say what becomes of its objects.
	AwaitingSet Cause = "AwaitingSet"
	// Suspension ends at the time in graft.dev/suspend.
	Suspension Cause = "Suspension"
)

// The causes of a failure that someone has to mend.
const (
	// BadInput is a Secret, a manifest or an annotation that graft cannot use.
	BadInput Cause = "BadInput"
	// Refused is an object that the cluster does not take.
	Refused   Cause = "Refused"
	Forbidden Cause = "Forbidden"
	// Conflict is an object that belongs to someone else.
	Conflict Cause = "Conflict"
	// HookFailed is a hook that has failed or timed out. It runs again only with a retry or new content.
	HookFailed Cause = "HookFailed"
	// TargetUnusable is a Target that is misconfigured, leads to another cluster, or is being deleted.
	TargetUnusable Cause = "TargetUnusable"
)

// The causes of a delete that a policy holds.
const (
	Cascade    Cause = "Cascade"
	PruneLimit Cause = "PruneLimit"
	Protected  Cause = "Protected"
)

// byGravity lists every cause, the most pressing first.
var byGravity = []Cause{
	Unreachable, SourceUnavailable, WebhookUnavailable, Protected, PruneLimit, Cascade,
	TargetUnusable, BadInput, HookFailed, Forbidden, Conflict, Refused, Unknown, Suspension, Dependency, AwaitingSet, HandOver, Hook, Wave, Pruning, None,
}

// Causes returns every cause.
func Causes() []Cause { return slices.Clone(byGravity) }

// Gravest returns the cause that stands for several. An outage comes first,
// since the other failures of the same pass may only follow from it. Then
// comes a hold, whose confirmation must stay on offer beside a failure.
func Gravest(causes ...Cause) Cause {
	return byGravity[slices.IndexFunc(byGravity, func(c Cause) bool { return c == None || slices.Contains(causes, c) })]
}

// IsHold reports whether a policy holds a delete until someone lets it go ahead.
func (c Cause) IsHold() bool { return c == Cascade || c == PruneLimit || c == Protected }

func (c Cause) isFailure() bool {
	return slices.Contains([]Cause{TargetUnusable, BadInput, HookFailed, Forbidden, Conflict, Refused, Unknown}, c)
}
