package apply

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// Result is what happened to one object, and why.
type Result struct {
	inventory.Ref
	plan.Action
	// Dropped says that the object is no longer wanted.
	Dropped bool
	// Hook is set for a hook, and says which: "pre-upgrade".
	Hook string
	// Err says why the action failed. It holds no Secret value.
	Err error
	// Cause says what is in the way of a result that failed or is pending.
	Cause status.Cause
	// Pending says that a later pass has more to do.
	Pending bool
	// RetryAt, if set, is when that will be.
	RetryAt time.Time
	// Repaired says that the write undid drift. Editor is the manager behind it, where one shows.
	Repaired bool
	Editor   string
	// Before and After are set in a dry run, with Secret values in the clear.
	// Before is nil for a create, and After for a delete.
	Before, After *unstructured.Unstructured

	entry inventory.Entry
	// endUnread says that a read failed which was to tell whether a Job has had its run.
	endUnread bool
	// shutOut says that Err is the cluster's answer to whatever graft might ask.
	shutOut bool
	queued  bool
}

// Failed reports whether the object could not be applied or removed.
func (r Result) Failed() bool { return r.Err != nil || r.Verb == plan.Conflict }

func (r Result) unfinished() bool { return r.Failed() || r.Pending }

// Queued reports whether the object only waits for other dropped objects.
func (r Result) Queued() bool { return r.queued }

// String reads "ConfigMap shop/flags was not applied: it belongs to …".
func (r Result) String() string {
	if r.Hook != "" {
		hook := r.Hook
		r.Hook = ""
		return hook + " hook " + r.String()
	}
	switch {
	case r.Verb == plan.Conflict:
		return fmt.Sprintf("%s was not applied: it %s", r.ID, r.Reason)
	case r.Err == nil:
		return fmt.Sprintf("%s %s", r.ID, r.Reason)
	case r.Verb == plan.Release:
		return fmt.Sprintf("%s was not released: %v", r.ID, r.Err)
	case r.Dropped:
		return fmt.Sprintf("%s was not deleted: %v", r.ID, r.Err)
	default:
		return fmt.Sprintf("%s was not applied: %v", r.ID, r.Err)
	}
}

// Outcome is what a pass did.
type Outcome struct {
	// Results are sorted, and leave out the objects that needed nothing.
	Results []Result
	// Inventory is the one to store now.
	Inventory inventory.Inventory

	// Run is to be stored with it, after Advance. Step names its step.
	Run  hooks.Run
	Step string
	// Moved says that the next pass can go on at once.
	Moved bool
}

// Complete reports whether nothing failed and nothing is left to do.
func (o Outcome) Complete() bool {
	return !o.Run.Underway() && !o.Moved && !slices.ContainsFunc(o.Results, Result.unfinished)
}

// Cause returns the gravest cause among the results, or status.None.
func (o Outcome) Cause() status.Cause {
	causes := make([]status.Cause, len(o.Results))
	for i, result := range o.Results {
		causes[i] = result.Cause
	}
	if o.Run.Underway() && o.Run.State != hooks.Going {
		causes = append(causes, status.HookFailed)
	}
	return status.Gravest(causes...)
}

// ShutOut returns one of the cluster's answers if all that is left of a prune
// was met with a 401, a 403 or a 5xx, or waits for an object that was.
func (o Outcome) ShutOut() (answer error) {
	for _, result := range o.Results {
		switch {
		case result.shutOut:
			answer = result.Err
		case result.Failed() || result.Pending && !result.Queued():
			return nil
		}
	}
	return answer
}
