package fleet

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/window"
	"github.com/graft/graft/pkg/rollout"
)

// waiting dates the wait that a new Ready condition describes. It goes on while the reason, the stage and the revision stay.
func (p *Plan) waiting(next graftv1alpha1.ManagedResourceSetStatus, ready metav1.Condition) *graftv1alpha1.Waiting {
	if ready.Status == metav1.ConditionTrue {
		return nil
	}
	wait := &graftv1alpha1.Waiting{Since: metav1.NewTime(p.Now.Truncate(time.Second)), Stage: p.awaitedStage(ready.Reason)}
	if ready.Reason == graftv1alpha1.ReasonOutsideWindow {
		wait.MayIgnoreWindows = p.mayIgnoreWindows()
		if opens := p.nextOpening().Opens; !opens.IsZero() {
			wait.Until = &metav1.Time{Time: opens}
		}
	}
	stored := p.Set.Status
	if before := meta.FindStatusCondition(stored.Conditions, graftv1alpha1.Ready); before != nil && before.Reason == ready.Reason &&
		stored.Waiting != nil && stored.Waiting.Stage == wait.Stage && stored.Revision == next.Revision {
		wait.Since = stored.Waiting.Since
	}
	return wait
}

func (p *Plan) awaitedStage(reason string) string {
	var holdsUp func(graftv1alpha1.StageStatus) bool
	switch reason {
	case graftv1alpha1.ReasonAwaitingApproval, graftv1alpha1.ReasonOutsideWindow:
		if len(p.decision.Gated) == 0 {
			return ""
		}
		return p.decision.Stages[p.gatedStage()].Name
	case graftv1alpha1.ReasonSoaking:
		holdsUp = func(s graftv1alpha1.StageStatus) bool { return s.SoakingUntil != nil }
	case graftv1alpha1.ReasonProgressing, graftv1alpha1.ReasonHalted, graftv1alpha1.ReasonPaused:
		holdsUp = func(s graftv1alpha1.StageStatus) bool { return s.InProgress }
	default:
		return ""
	}
	if i := slices.IndexFunc(p.decision.Stages, holdsUp); i >= 0 {
		return p.decision.Stages[i].Name
	}
	return ""
}

// gatedStage is that of all gated members, since no later stage is reached.
func (p *Plan) gatedStage() int { return p.members[p.decision.Gated[0]].Stage }

// describeGate is for a rollout that has nothing but gated members to wait for.
func (p *Plan) describeGate() (reason, message string) {
	stage, consent := p.decision.Stages[p.gatedStage()].Name, p.consents[p.gatedStage()]
	approve := fmt.Sprintf("graft rollout approve %s -n %s --stage %s", p.Set.Name, p.Set.Namespace, stage)
	message = fmt.Sprintf("revision %d waits in stage %s, on %s", p.current().Number, stage, p.list(p.decision.Gated))
	if p.Gates.Unreadable == nil && consent.isNeeded && consent.approval == nil {
		message += fmt.Sprintf(", for an approval; to give it, run '%s'", approve)
		if len(consent.request.Outdated) > 0 {
			message += ". An Approval that is older than the present request does not count"
		}
		return graftv1alpha1.ReasonAwaitingApproval, message
	}
	message += ": " + p.calendar.describe(p.nextOpening())
	if p.mayIgnoreWindows() {
		message += fmt.Sprintf(". To go ahead now, run '%s --ignore-windows'", approve)
	}
	return graftv1alpha1.ReasonOutsideWindow, message
}

func (p *Plan) mayIgnoreWindows() bool {
	return slices.ContainsFunc(p.decision.Gated, func(i int) bool { return p.calendar.closure(p.wanted[i].target, true) == nil })
}

// describeShut is for deletes that wait for a window.
func (p *Plan) describeShut() string {
	return fmt.Sprintf("a deletion waits on %s: %s", listTargets(p.shutNames()), p.calendar.describe(p.nextOpening()))
}

func (p *Plan) shutNames() []string {
	names := make([]string, len(p.shut))
	for i, target := range p.shut {
		names[i] = target.Name
	}
	return names
}

// nextOpening returns the closure that ends first, of those that keep content back or else of those that keep a delete back.
func (p *Plan) nextOpening() (first *window.Closure) {
	consider := func(closure *window.Closure) {
		if first == nil || closure != nil && !earliest(first.Opens, closure.Opens).Equal(first.Opens) {
			first = closure
		}
	}
	for _, i := range p.decision.Gated {
		consider(p.calendar.closure(p.wanted[i].target, p.consents[p.gatedStage()].liftsWindows(p.current())))
	}
	if first == nil {
		for _, target := range p.shut {
			consider(p.calendar.closure(target, false))
		}
	}
	return first
}

// Waits reports whether a delete waits for a confirmation or a window.
func (p *Plan) Waits() bool { return p.IsHeld() || len(p.shut) > 0 }

// WaitsAtGate reports whether anything waits for an approval or a window.
func (p *Plan) WaitsAtGate() bool {
	return len(p.shut) > 0 || slices.ContainsFunc(p.members, func(m rollout.Member) bool { return m.Gated })
}
