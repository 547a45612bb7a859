package hooks

import (
	"fmt"
	"strings"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// State is how a Run stands. It is stored, so its spelling never changes.
type State string

// The states of a Run.
const (
	// Going is also the state of a Run that has come to the stage Done.
	Going State = "going"
	// Failed stays at the step whose hook failed, until the content changes or a retry is asked for.
	Failed State = "failed"
	// Retry is Failed once a retry has been asked for.
	Retry State = "retry"
	// Off is all that remains of a Run once the policy is apply again.
	Off State = "off"
)

// Run is how far one change of content has come in one cluster. It is zero for a bundle without hooks or waves.
type Run struct {
	Operation Operation
	State     State
	// Position is that of the step in progress.
	Position
	// ID tells the Run from every other, and Content is a digest of the manifests that it is for.
	ID, Content string
	// Attempt counts the retries.
	Attempt int
	// DeleteHooks says that the bundle has some, so that its Secrets are worth reading when it is deleted.
	DeleteHooks bool
	// Failure says, for people, which hook has failed and why.
	Failure string
}

// Underway reports whether steps remain.
func (r Run) Underway() bool { return r.State != "" && r.State != Off && r.Stage != Done }

const runFormat = "%s %s %d %d %s %s %d %t"

// RunOf returns the Run that a status holds.
func RunOf(status *resourcesv1alpha1.ManagedResourceStatus) (r Run) {
	stored := status.Condition(graftv1alpha1.HooksCondition)
	if _, err := fmt.Sscanf(strings.ReplaceAll(stored.Reason, ".", " "), runFormat,
		&r.Operation, &r.State, &r.Stage, &r.Index, &r.ID, &r.Content, &r.Attempt, &r.DeleteHooks); err != nil {
		return Run{}
	}
	r.Failure = stored.Message
	return r
}

// Condition returns the Run as it is stored.
func (r Run) Condition() resourcesv1alpha1.Condition {
	reason := fmt.Sprintf(runFormat, r.Operation, r.State, r.Stage, r.Index, r.ID, r.Content, r.Attempt, r.DeleteHooks)
	return resourcesv1alpha1.Condition{
		Type: graftv1alpha1.HooksCondition, Status: resourcesv1alpha1.ConditionTrue, Reason: strings.ReplaceAll(reason, " ", "."), Message: r.Failure,
	}
}

// Mark returns what the inventory notes of a hook that runs at an event of this Run.
func (r Run) Mark(event Event) string { return event.String() + "." + r.ID }
