package cli

import (
	"k8s.io/apimachinery/pkg/api/equality"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/terminal"
)

// shownTargets is how many troubled clusters the progress names.
const shownTargets = 5

// outlook is how a wait stands.
type outlook struct {
	verdict
	reached bool
	// stuck says that it takes an operator to go on.
	stuck    bool
	progress []terminal.Line
	// refusing counts the Targets of a Set on which an object is refused or held.
	refusing int
	// remarks are for when the goal is reached.
	remarks []string
}

// resourceOutlook takes the status that was there when the content changed, or nil if it did not.
func resourceOutlook(before *resourcesv1alpha1.ManagedResourceStatus, latest *resourcesv1alpha1.ManagedResource, goal goal) outlook {
	now := judgeResource(latest)
	// A failure carries no generation. It is the previous content's for as long as the status has not moved.
	if now.needsAction() && equality.Semantic.DeepEqual(before, &latest.Status) {
		return outlook{verdict: verdict{statePending, "no controller has reported on the latest change yet; before it, " + now.Message}}
	}
	// The controller carries a hold's message into the next pass, so only another one is surely this content's.
	if now.State == stateHeld && before != nil && before.Condition(resourcesv1alpha1.ResourcesApplied).Message == now.Message {
		return outlook{verdict: verdict{stateApplying, "as before the latest change, " + now.Message}}
	}
	return outlook{
		verdict: now,
		remarks: remarksOn(latest),
		reached: now.State == stateReady || goal == untilApplied && isApplied(latest),
		stuck:   now.needsAction() || now.State == stateIgnored || now.State == stateDeleting,
	}
}

func setOutlook(report *statusReport, spec graftv1alpha1.Rollout, goal goal) outlook {
	o := outlook{verdict: report.verdict}
	if o.State == statePending {
		o.progress = []terminal.Line{{Style: terminal.Yellow, Text: o.verdict.String()}}
		return o
	}
	o.progress = []terminal.Line{terminal.Linef(o.State.style(), "%s: revision %d", o.State, report.Revision)}
	for _, stage := range report.Stages {
		line := stageLine(stage)
		o.progress = append(o.progress, terminal.Linef(line.Style, "  %s", line.Text))
	}
	var applied, troubled int32
	for _, t := range report.Targets {
		if t.child == nil || t.Stage == "" || t.Revision != report.Revision {
			continue
		}
		if isApplied(t.child) {
			applied++
			o.remarks = append(o.remarks, remarksOn(t.child)...)
		} else if t.needsAction() {
			o.refusing++
		}
		if t.State != stateReady && troubled < shownTargets {
			troubled++
			o.progress = append(o.progress, terminal.Linef(terminal.Faint, "  Target %s: %s", t.Name, t.verdict))
		}
	}
	switch counts := report.Counts; {
	case o.State == graftv1alpha1.ReasonRolledOut || o.State == graftv1alpha1.ReasonNoTargets:
		o.reached = true
	case o.State == graftv1alpha1.ReasonInvalidSpec || o.State == graftv1alpha1.ReasonCannotReadSecret || o.State == stateDeleting:
		o.stuck = true // The counts are those of an earlier revision.
	case goal == untilApplied && counts.Updated == counts.Targets && applied == counts.Targets:
		o.reached = true
	case o.State == graftv1alpha1.ReasonProgressing || o.State == graftv1alpha1.ReasonSoaking || o.State == graftv1alpha1.ReasonWriteFailed:
		o.stuck = o.refusing > int(spec.MaxFailures)
	default:
		o.stuck = true
	}
	return o
}
