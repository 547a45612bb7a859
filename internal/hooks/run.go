package hooks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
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
	// Off is what remains of a Run once there are no hooks or waves to run any more.
	Off State = "off"
)

// Run is how far one change of content has come in one cluster. It is zero for a bundle that never had hooks or waves to run.
type Run struct {
	Operation Operation
	State     State
	// Position is that of the step in progress.
	Position
	// ID tells the Run from every other.
	ID string
	// Content and Cluster are digests of the manifests, and of the cluster's UID if that is known.
	Content, Cluster string
	// Attempt counts the retries.
	Attempt int
	// DeleteHooks says that the bundle has some, so that its Secrets are worth reading when it is deleted.
	DeleteHooks bool
	// EndsInstall says that it has overtaken an install whose post-install hooks had not all succeeded.
	EndsInstall bool
	// Since is when the Run was first stored as it is.
	Since time.Time
	// Failure says, for people, which hook has failed and why.
	Failure string
}

// Active reports whether the Run says anything about the cluster.
func (r Run) Active() bool { return r.State != "" && r.State != Off }

// Underway reports whether steps remain.
func (r Run) Underway() bool { return r.Active() && r.Stage != Done }

// Stopped returns what remains of the Run.
func (r Run) Stopped() Run {
	if r.Active() {
		r.State, r.Failure = Off, ""
	}
	return r
}

// IsFor reports whether the Run goes on with that content in that cluster. Otherwise a new one starts.
func (r Run) IsFor(content, cluster string) bool {
	return r.Active() && r.Operation != Delete && r.Content == content && !r.WasElsewhere(cluster)
}

// WasElsewhere reports whether the Run is known to be about another cluster, as after a Target has accepted a replacement.
func (r Run) WasElsewhere(cluster string) bool {
	return r.Active() && r.Cluster != "" && cluster != "" && r.Cluster != cluster
}

// MayHaveLeftNothing reports whether the Run is an install that has not come past its waves.
func (r Run) MayHaveLeftNothing() bool {
	return r.Underway() && r.Operation == Install && r.Stage <= Waves
}

// OwesPostInstall reports whether a Run that overtakes this one has an install to end.
func (r Run) OwesPostInstall() bool {
	return r.Underway() && (r.Operation == Install || r.EndsInstall) && r.Stage <= PostHooks
}

// WithOwed makes the post-install hooks post hooks of a Run that ends an install. A Job that the Run has anyway runs only then.
func (r Run) WithOwed(objects []Object) []Object {
	if !r.EndsInstall {
		return objects
	}
	objects, post := slices.Clone(objects), Event{r.Operation, Post}
	for i, o := range objects {
		runsAnyway := func(other Object) bool {
			return other.ID == o.ID && (other.RunsAt(post) || Runs(o.ID) && other.RunsIn(r.Operation))
		}
		if o.RunsAt(Event{Install, Post}) && !slices.ContainsFunc(objects, runsAnyway) {
			objects[i].Owed, objects[i].events = true, append(slices.Clip(o.events), post)
		}
	}
	return objects
}

// Resumed takes a Run that is to be retried back to the start of the stage that failed.
func (r Run) Resumed() Run {
	if r.State == Retry {
		r.State, r.Index, r.Attempt, r.Failure = Going, 0, r.Attempt+1, ""
	}
	return r
}

// Remaining returns the steps that are not done yet.
func (r Run) Remaining(steps []Step) []Step {
	return slices.DeleteFunc(slices.Clone(steps), func(s Step) bool { return s.Before(r.Position) })
}

// At returns the Run at the first of some steps, or done if there is none.
func (r Run) At(steps []Step) Run {
	if r.Position = (Position{Stage: Done}); len(steps) > 0 {
		r.Position = steps[0].Position
	}
	return r
}

// Mark returns what the inventory notes of a hook that runs at an event of this Run.
func (r Run) Mark(event Event) string { return event.String() + "." + r.ID }

// Made reports whether a hook's entry is about this Run.
func (r Run) Made(hook inventory.Hook) bool { return strings.HasSuffix(hook.Run, "."+r.ID) }

// Repeats reports whether a retry runs a hook again. A Job or Pod that has succeeded never does,
// but what it may share with the one that failed, such as a ServiceAccount, comes back.
func (r Run) Repeats(entry inventory.Entry) bool {
	hook := entry.Hook
	return r.Made(hook) && (hook.State != inventory.HookSucceeded || hook.Gone && !Runs(entry.ID) || hook.Run == r.Mark(Event{Phase: Fail}))
}

const runFormat = "%s %s %d %d %s %s %s %d %t %t"

// unknown is stored in place of an empty word.
const unknown = "-"

// RunOf returns the Run that a status holds.
func RunOf(status *resourcesv1alpha1.ManagedResourceStatus) (r Run) {
	stored := status.Condition(graftv1alpha1.HooksCondition)
	if stored.Reason == "" {
		return Run{}
	}
	if _, err := fmt.Sscanf(strings.ReplaceAll(stored.Reason, ".", " "), runFormat,
		&r.Operation, &r.State, &r.Stage, &r.Index, &r.ID, &r.Content, &r.Cluster, &r.Attempt, &r.DeleteHooks, &r.EndsInstall); err != nil {
		return Run{}
	}
	r.Cluster, r.Failure, r.Since = strings.TrimPrefix(r.Cluster, unknown), stored.Message, stored.LastUpdateTime.Time
	return r
}

// Condition returns the Run as it is stored.
func (r Run) Condition() resourcesv1alpha1.Condition {
	reason := fmt.Sprintf(runFormat, r.Operation, r.State, r.Stage, r.Index, r.ID, r.Content, cmp.Or(r.Cluster, unknown), r.Attempt, r.DeleteHooks, r.EndsInstall)
	return resourcesv1alpha1.Condition{
		Type: graftv1alpha1.HooksCondition, Status: resourcesv1alpha1.ConditionTrue, Reason: strings.ReplaceAll(reason, " ", "."), Message: r.Failure,
	}
}

// IsRollback reports whether a Set has given a child its revision by a rollback.
func IsRollback(mr *resourcesv1alpha1.ManagedResource) bool {
	revision := mr.Annotations[graftv1alpha1.RolledBack]
	return revision != "" && revision == mr.Annotations[graftv1alpha1.Revision]
}

// NeedsSecretsToLeave reports whether a ManagedResource may yet run delete hooks.
func NeedsSecretsToLeave(mr *resourcesv1alpha1.ManagedResource) bool {
	_, hasObjects := resourcesv1alpha1.FinalizerClass(mr.Finalizers)
	run := RunOf(&mr.Status)
	return hasObjects && run.Active() && run.DeleteHooks && (mr.Spec.KeepObjects == nil || !*mr.Spec.KeepObjects)
}
