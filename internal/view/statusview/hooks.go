package statusview

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/inventory"
)

// isAtIssue reports whether a hook is what the change in progress waits for, or has stopped at.
func isAtIssue(hook inventory.Hook, run hooks.Run) bool {
	return run.Underway() && run.Made(hook) && hook.State != inventory.HookSucceeded && hook.State != inventory.HookIdle
}

// judgeHook goes by the entry, since a hook's object may rightly be gone.
func judgeHook(hook inventory.Hook, run hooks.Run) view.Verdict {
	name := strings.TrimSpace(hook.Event() + " hook")
	switch {
	case isAtIssue(hook, run) && hook.State == inventory.HookFailed:
		return view.StateFailed.Because(name)
	case isAtIssue(hook, run):
		return view.StateRunning.Because(name)
	case hook.State == inventory.HookSucceeded:
		return view.StateReady.Because(name + ", which has succeeded")
	case hook.State == inventory.HookFailed:
		return view.StateReady.Because(name + ", which failed in an earlier change")
	default:
		return view.StateReady.Because(name + ", which is not due")
	}
}

// explainHook adds what the hook's object and its pods show now.
func (i Inspector) explainHook(ctx context.Context, verdict view.Verdict, live *unstructured.Unstructured) view.Verdict {
	if live == nil {
		return verdict
	}
	_, words := hooks.Outcome(live, i.policies, time.Now())
	pods := []unstructured.Unstructured{*live}
	if live.GetKind() != "Pod" {
		pods = i.podsOf(ctx, live)
	}
	verdict.Message = strings.TrimSpace(verdict.Message + ", which " + words + "\n" + hooks.DescribePods(pods))
	return verdict
}
