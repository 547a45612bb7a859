package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/budget"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// A hook runs once because each of these is stored before the next is done:
//
//	its entry says starting  ->  it is created, with the run's token and a finalizer
//	its entry has the outcome  ->  the finalizer comes off  ->  it is deleted, if its policy says so
//
// So a hook without an outcome in its entry either shows the token, or has never been created.

const (
	// podPoll is how often a Pod is looked at, since its watch does not tell running from succeeded.
	podPoll = 5 * time.Second
	// diagnoseAfter is when a hook has taken long enough for its pods to be worth a look.
	diagnoseAfter = 10 * time.Second
)

// runHooks starts hooks in their order, and reports whether all have ended.
func (p *pass) runHooks(ctx context.Context, all []plan.Hook) (ended bool) {
	p.batch, ended = newBatch(p.Journal, 1), true
	for _, hook := range all {
		entry := p.entries[hook.ID]
		if entry.Hook.Ended() {
			continue
		}
		var result Result
		p.batch.run(ctx, 1, func(int) { result = p.runHook(ctx, hook, &entry.Hook) })
		result.Ref, result.Hook, p.entries[hook.ID] = hook.Ref, hook.Event.String(), entry
		if entry.Hook.State == inventory.HookFailed {
			p.run.Failure = shortenFailure(strings.TrimSpace(p.run.Failure + "\n" + result.String()))
		}
		if p.report(result); entry.Hook.State == inventory.HookStarting {
			return false // Those after it may need it.
		}
		ended = ended && entry.Hook.Ended()
	}
	return ended
}

func shortenFailure(text string) string { return strings.ToValidUTF8(text[:min(len(text), 2<<10)], "") }

func (p *pass) runHook(ctx context.Context, hook plan.Hook, state *inventory.Hook) (result Result) {
	if p.isSuspended(hook.ID) {
		return Result{Action: suspension, Pending: true}
	}
	live, err := p.Cluster.Get(ctx, hook.Ref)
	switch {
	case err != nil:
		return Result{Err: err}
	case hook.Made(live) || live != nil && hook.CreateOnly() && state.State == inventory.HookRunning:
		result.Verb = plan.None
	case state.State == inventory.HookRunning:
		state.State = inventory.HookFailed
		return Result{Action: plan.Action{Verb: plan.None, Reason: hooks.Interrupted}}
	default:
		if live, result = p.startHook(ctx, hook, live); p.leaving && namespaceIsGoing(result.Err) {
			state.State, state.Gone = inventory.HookSucceeded, true
			return Result{Action: plan.Action{Verb: plan.Omit, Reason: "was not run: its namespace is gone or is being deleted"}}
		} else if result.unfinished() {
			return result
		}
	}
	budget.Progress(ctx)
	p.Cluster.Watches.Note(live)
	now := time.Now()
	if state.State, result.Reason = hooks.Outcome(live, p.Owner.Policies, now); state.State == inventory.HookRunning {
		result.Pending, result.Cause, result.RetryAt = true, status.Hook, hooks.Deadline(live, p.Owner.Policies)
		if hook.Kind == "Pod" && now.Add(podPoll).Before(result.RetryAt) {
			result.RetryAt = now.Add(podPoll)
		}
	}
	if state.State == inventory.HookFailed || result.Pending && now.Sub(live.GetCreationTimestamp().Time) > diagnoseAfter {
		result.Reason = strings.TrimSuffix(result.Reason+"; "+p.diagnose(ctx, live), "; ")
	}
	return result
}

func namespaceIsGoing(err error) bool {
	answer, _ := statusOf(err)
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || apierrors.IsNotFound(err) && answer.Details != nil && answer.Details.Kind == "namespaces"
}

// startHook makes way for a hook and creates it. earlier is what has its name now, if anything.
func (p *pass) startHook(ctx context.Context, hook plan.Hook, earlier *unstructured.Unstructured) (_ *unstructured.Unstructured, result Result) {
	unrecorded := inventory.Entry{Ref: hook.Ref, State: inventory.Pending}
	if result.Action, result.Err = p.decide(ctx, hook.Wanted, unrecorded, earlier); result.Err != nil {
		return nil, result
	}
	switch result.Action = asHookAction(hook, result.Action); result.Verb {
	case plan.Share:
		return earlier, result
	case plan.Conflict, plan.Suspend:
		result.Pending = result.Verb == plan.Suspend
		return nil, result
	case plan.Wait:
		result.Pending, result.Cause = true, status.Hook
		result.RetryAt, result.Err = p.finalize(ctx, earlier)
		return nil, result
	case plan.Adopt:
		p.announceAdoption(ctx, earlier)
	default:
	}
	if earlier != nil {
		if replaces, err := hook.Replaces(earlier); err != nil {
			return nil, Result{Err: because(status.Refused, err)}
		} else if replaces {
			if result = p.makeWay(ctx, hook, earlier); result.unfinished() {
				return nil, result
			}
			earlier, result.Verb = nil, plan.Create
		}
	}
	written, err := p.write(ctx, hook.Wanted, unrecorded, earlier)
	if result.Err = err; isStale(err) || err == nil && written.object == nil {
		return nil, lookAgainSoon("changed while it was being started")
	}
	return written.object, result
}

// asHookAction refuses to share a Job or Pod, as one of the two bundles would take the other's run for its own.
func asHookAction(hook plan.Hook, action plan.Action) plan.Action {
	if action.Verb == plan.Share && hooks.Runs(hook.ID) {
		return plan.Action{Verb: plan.Conflict, Reason: action.Reason + "; give one of the two hooks another name"}
	}
	return action
}

func lookAgainSoon(reason string) Result {
	return Result{Action: plan.Action{Verb: plan.Wait, Reason: reason}, Pending: true, Cause: status.Hook}
}

// makeWay deletes what an earlier run has left.
func (p *pass) makeWay(ctx context.Context, hook plan.Hook, earlier *unstructured.Unstructured) Result {
	if wait, found := p.awaitEarlier(earlier); found {
		return wait
	}
	// Only what bears our stamp is ever deleted, so an adoption is completed first.
	earlier, err := p.stamp(ctx, hook.Wanted, earlier)
	if err == nil {
		earlier, err = p.unpin(ctx, earlier)
	}
	if err != nil {
		return unlessStale(err)
	}
	return p.deleteHook(ctx, earlier, graftv1alpha1.CauseHookReplaced)
}

func unlessStale(err error) Result {
	if isStale(err) || apierrors.IsNotFound(err) {
		return lookAgainSoon("changed while graft was at it")
	}
	return Result{Err: err}
}

// awaitEarlier lets the hook of an earlier change finish what it has begun.
func (p *pass) awaitEarlier(live *unstructured.Unstructured) (Result, bool) {
	state, _ := hooks.Outcome(live, p.Owner.Policies, time.Now())
	wait := lookAgainSoon("is still at work for an earlier change; delete it to go on at once")
	wait.RetryAt = hooks.Deadline(live, p.Owner.Policies)
	return wait, state == inventory.HookRunning && hooks.IsAtWork(live)
}

func (p *pass) unpin(ctx context.Context, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if patch := plan.UnpinPatch(live); patch != nil {
		return p.writer.Patch(ctx, live, patch)
	}
	return live, nil
}

// releasePins takes the finalizer off the hooks whose outcome is stored, and ends those of
// a change that another has overtaken. It reports whether none of these is in the way.
func (p *pass) releasePins(ctx context.Context, steps []hooks.Step) bool {
	isClear := true
	for _, entry := range p.entries {
		isCurrent := p.run.Made(entry.Hook) && (entry.Hook.State == inventory.HookStarting || entry.Hook.State == inventory.HookRunning) && len(steps) > 0
		if !entry.Hook.Pinned || isCurrent || p.isSuspended(entry.ID) {
			continue
		}
		result := p.releasePin(ctx, &entry)
		if result.Ref, result.Hook = entry.Ref, entry.Hook.Event(); result.unfinished() {
			p.report(result)
			isClear = isClear && entry.Hook.Ended()
			continue
		}
		if entry.Hook.Pinned = false; !entry.Hook.Ended() {
			entry.Hook.State = inventory.HookIdle
		}
		p.entries[entry.ID] = entry
	}
	return isClear
}

func (p *pass) releasePin(ctx context.Context, entry *inventory.Entry) Result {
	live, err := p.Cluster.Get(ctx, entry.Ref)
	if err != nil || live == nil || plan.UnpinPatch(live) == nil || p.Owner.IsAnothers(live) {
		return Result{Err: err}
	}
	state, _ := hooks.Outcome(live, p.Owner.Policies, time.Now())
	if state == inventory.HookSucceeded && entry.Hook.State == inventory.HookRunning {
		entry.Hook.State = state // So an install that is ended later does not run it again.
	}
	// One that is left to start later could run after the change that has overtaken it.
	if state == inventory.HookRunning && !entry.Hook.Ended() {
		if wait, found := p.awaitEarlier(live); found {
			return wait
		}
		if p.Owner.DecideDropped(plan.Dropped{Entry: *entry, Live: live}).Verb == plan.Delete {
			return p.deleteHook(ctx, live, graftv1alpha1.CauseHookReplaced) // The next pass takes the finalizer off.
		}
	}
	if _, err = p.unpin(ctx, live); err != nil && !apierrors.IsNotFound(err) {
		return unlessStale(err)
	}
	return Result{}
}

// diagnose says what became of a hook's pods, as far as that can be read.
func (p *pass) diagnose(ctx context.Context, live *unstructured.Unstructured) string {
	list := func(kind string, options metav1.ListOptions) []unstructured.Unstructured {
		resource, err := p.Cluster.Resolve(ctx, schema.GroupVersionKind{Version: "v1", Kind: kind})
		if err != nil {
			return nil
		}
		items, _ := p.Cluster.List(ctx, resource, live.GetNamespace(), options) // The outcome stands without them.
		return items
	}
	switch {
	case !hooks.Runs(inventory.IDOf(live)):
		return ""
	case live.GetKind() == "Pod":
		return hooks.DescribePods([]unstructured.Unstructured{*live})
	}
	if pods := list("Pod", metav1.ListOptions{LabelSelector: batchv1.ControllerUidLabel + "=" + string(live.GetUID())}); len(pods) > 0 {
		return hooks.DescribePods(pods)
	}
	// A Job's pods go with it when it expires, and may never have been admitted.
	for _, event := range slices.Backward(list("Event", metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(live.GetUID())})) {
		if reason := content.String(event.Object, "reason"); reason == "SuccessfulCreate" || reason == "FailedCreate" {
			return fmt.Sprintf("it has no pod now, and the last Event on one says: %s", shorten(content.String(event.Object, "message")))
		}
	}
	return ""
}
