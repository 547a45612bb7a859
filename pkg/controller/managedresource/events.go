package managedresource

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/log"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/metrics"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// The API server's limits for an Event.
const maxNote, maxAction = 1024, 128

// maxEvents is how many Events of one reason a pass makes. Each is
// a request to the source, and thousands at once would hold up every other.
const maxEvents = 20

// The children of Sets share a limit on their Normal Events: a rollout has the same ones on every Target.
const routineEventsAtOnce, routineEventsPerSecond = 200, 5

type eventClass struct{ kind, reason string }

// announcer makes the Events of one pass.
type announcer struct {
	recorder events.EventRecorder
	mr       *resourcesv1alpha1.ManagedResource
	// counts are those that it has had cause for.
	counts map[eventClass]int
	// routine is nil but for a child.
	routine flowcontrol.PassiveRateLimiter
}

func (r *reconciler) newAnnouncer(p *pass) *announcer {
	a := &announcer{recorder: r.recorder, mr: p.mr, counts: map[eventClass]int{}}
	if p.isChild() {
		a.routine = r.routine
	}
	return a
}

// announce turns what a pass did into Events, log lines and metrics. What
// lasts, such as a conflict, is announced once and not on every pass.
func (r *reconciler) announce(ctx context.Context, p *pass, outcome apply.Outcome, warnings []string) {
	a, lasting := r.newAnnouncer(p), sets.New[string]()
	isNews := func(key string) bool {
		lasting.Insert(key)
		return !p.memory.announced.Has(key)
	}
	written := 0
	for _, result := range outcome.Results {
		switch {
		case result.Err != nil && result.Verb != plan.Recreate:
			if isNews(result.String()) {
				log.FromContext(ctx).Info("An object failed", "object", result.ID.String(), "cause", result.Err.Error())
			}
		case slices.Contains([]plan.Verb{plan.Conflict, plan.Hold, plan.Limit, plan.HandOver, plan.Pause}, result.Verb):
			if isNews(result.String()) {
				a.announceHold(ctx, result)
			}
		case result.Verb == plan.Omit:
			a.emit(ctx, corev1.EventTypeWarning, "DeleteHooksSkipped", &result.Ref, "skip", result.String())
		case a.announceWrite(ctx, result):
			written++
			if entry := outcome.Inventory[result.ID]; entry.UnknownFields != "" && !result.Repaired {
				a.emit(ctx, corev1.EventTypeWarning, "UnknownFields", &result.Ref, "apply", entry.RemarkOnUnknownFields())
			}
		}
	}
	if outcome.Run.State == hooks.Failed && hooks.RunOf(&p.mr.Status).State == hooks.Going {
		a.emit(ctx, corev1.EventTypeWarning, "HookFailed", nil, fmt.Sprint("run ", outcome.Run.ID, " ", outcome.Run.Attempt), outcome.Run.Failure)
	}
	for i, warning := range warnings {
		// Only with a write, or a restart would announce them again.
		if isNews(warning) && written > 0 {
			a.emit(ctx, corev1.EventTypeWarning, "BundleWarning", nil, fmt.Sprint("decode ", i+1), warning)
		}
	}
	for class, count := range a.counts {
		if count > maxEvents {
			a.record(class, nil, "summarise", fmt.Sprintf("%d more objects have no Event of their own; graft's log names them", count-maxEvents))
		}
	}
	if p.memory.announced = lasting; written > 0 {
		log.FromContext(ctx).Info("Wrote to the target", "objects", written)
	}
}

func (a *announcer) announceHold(ctx context.Context, result apply.Result) {
	kind, reason := corev1.EventTypeWarning, "Held"
	switch {
	case result.Verb == plan.Conflict:
		reason = "Conflict"
		metrics.Conflict()
	case result.Verb == plan.Pause:
		reason = "BackingOff"
	case result.Verb == plan.HandOver:
		kind = corev1.EventTypeNormal
		metrics.Held("hand-over")
	case result.Verb == plan.Limit:
		metrics.Held("prune-limit")
	case result.Cause == status.Protected:
		metrics.Held("protect")
	default:
		metrics.Held("cascade")
	}
	a.emit(ctx, kind, reason, &result.Ref, string(result.Verb), result.String())
}

// announceWrite reports whether the result is of a write.
func (a *announcer) announceWrite(ctx context.Context, result apply.Result) bool {
	normal := func(reason, note string) {
		a.emit(ctx, corev1.EventTypeNormal, reason, &result.Ref, string(result.Verb), fmt.Sprintf("%s %s", result.ID, note))
	}
	switch result.Verb {
	case plan.Delete:
		metrics.Deleted()
		if result.Hook != "" {
			normal("Deleted", "was deleted: it is a hook, and its delete policy says so")
		} else {
			normal("Deleted", "was deleted: it is no longer wanted")
		}
		return true
	case plan.Release:
		metrics.Released()
		normal("Released", "was released: it "+result.Reason)
		return true
	case plan.Adopt:
		normal("Adopted", "was adopted: it "+result.Reason)
	case plan.Recreate:
		normal("Recreated", result.Reason)
	case plan.Create, plan.Update:
		if result.Repaired {
			a.announceRepair(ctx, result)
		}
	default:
		return false
	}
	metrics.Applied(string(result.Verb))
	return true
}

func (a *announcer) announceRepair(ctx context.Context, result apply.Result) {
	metrics.Repaired()
	// Events with one action are counted as one, so the action tells the causes apart.
	action, note := "repair", "was changed, and has been put back"
	switch {
	case result.Verb == plan.Create:
		action, note = "restore", "was deleted, and has been created again"
	case result.Editor != "":
		action, note = "repair after "+result.Editor, fmt.Sprintf("was changed by %s, and has been put back", result.Editor)
	}
	a.emit(ctx, corev1.EventTypeNormal, "Repaired", &result.Ref, action, fmt.Sprintf("%s %s", result.ID, note))
}

// emit logs as well, because Events expire and cannot be made in a namespace that is being deleted.
func (a *announcer) emit(ctx context.Context, kind, reason string, about *inventory.Ref, action, note string) {
	log.FromContext(ctx).Info(reason, "note", note)
	class := eventClass{kind, reason}
	if a.counts[class]++; a.counts[class] <= maxEvents {
		a.record(class, about, action, note)
	}
}

func (a *announcer) record(class eventClass, about *inventory.Ref, action, note string) {
	if class.kind == corev1.EventTypeNormal && a.routine != nil && !a.routine.TryAccept() {
		return
	}
	regarding := &corev1.ObjectReference{
		APIVersion: resourcesv1alpha1.GroupVersion.String(), Kind: resourcesv1alpha1.Kind,
		Namespace: a.mr.Namespace, Name: a.mr.Name, UID: a.mr.UID, ResourceVersion: a.mr.ResourceVersion,
	}
	related := regarding
	if about != nil {
		related = &corev1.ObjectReference{APIVersion: about.GroupVersionKind().GroupVersion().String(), Kind: about.Kind, Namespace: about.Namespace, Name: about.Name}
	}
	a.recorder.Eventf(regarding, related, class.kind, class.reason, source.Truncate(action, maxAction), "%s", source.Truncate(note, maxNote))
}
