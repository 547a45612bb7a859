package await

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/command/statustext"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
)

// shownTargets is how many troubled clusters the progress names.
const shownTargets = 5

// outlook is how a wait stands.
type outlook struct {
	view.Verdict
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
func resourceOutlook(before *resourcesv1alpha1.ManagedResourceStatus, latest *resourcesv1alpha1.ManagedResource, goal Goal) outlook {
	now := status.Of(latest)
	// A status that echoes no inputs is the previous content's for as long as it has not moved.
	if !status.Echoes(latest) && (now.Applied() || now.NeedsAction()) && equality.Semantic.DeepEqual(before, &latest.Status) {
		return outlook{Verdict: view.StatePending.Because("no controller has reported on the latest change yet")}
	}
	return outlook{
		Verdict: view.VerdictOf(now),
		remarks: remarksOf(now),
		reached: now.Ready() || goal == Applied && now.Applied(),
		stuck:   now.NeedsAction() || now.Phase == status.Ignored || now.Phase == status.Suspended || now.Phase == status.Deleting,
	}
}

func remarksOf(s status.Status) []string {
	return strings.FieldsFunc(s.Remarks, func(r rune) bool { return r == '\n' })
}

// detail indents a line of progress, and further any lines after its first.
func detail(text string) terminal.Line {
	return terminal.Line{Style: terminal.Faint, Text: "  " + strings.ReplaceAll(text, "\n", "\n    ")}
}

func setOutlook(report *statusview.Report, spec graftv1alpha1.Rollout, goal Goal) outlook {
	o := outlook{Verdict: report.Verdict}
	if o.State == view.StatePending {
		o.progress = []terminal.Line{{Style: terminal.Yellow, Text: o.Verdict.String()}}
		return o
	}
	o.progress = []terminal.Line{terminal.Linef(statustext.StyleOf(o.State), "%s: revision %d", o.State, report.Revision)}
	if o.Message != "" {
		o.progress = append(o.progress, detail(o.Message))
	}
	if report.Waiting != nil && o.State == graftv1alpha1.ReasonOutsideWindow {
		o.progress = append(o.progress, detail(statustext.Waiting(*report.Waiting)))
	}
	for _, stage := range report.Stages {
		line := statustext.StageLine(stage)
		o.progress = append(o.progress, terminal.Linef(line.Style, "  %s", line.Text))
	}
	var applied, troubled int32
	for _, t := range report.Targets {
		if t.Child == nil || t.Stage == "" || t.Revision != report.Revision {
			continue
		}
		if now := status.Of(t.Child); now.Applied() && t.State != view.StateUnknown && t.State != view.StateNoController {
			applied++
			o.remarks = append(o.remarks, remarksOf(now)...)
		} else if now.NeedsAction() && t.State != view.StateUnknown {
			o.refusing++
		}
		if t.State != view.StateReady && troubled < shownTargets {
			troubled++
			o.progress = append(o.progress, detail(fmt.Sprintf("Target %s: %s", t.Name, t.Verdict)))
		}
	}
	switch counts := report.Counts; {
	case o.State == graftv1alpha1.ReasonRolledOut || o.State == graftv1alpha1.ReasonNoTargets:
		o.reached = true
	case o.State == graftv1alpha1.ReasonInvalidSpec || o.State == graftv1alpha1.ReasonCannotReadSecret || o.State == graftv1alpha1.ReasonDeletionPending || o.State == view.StateDeleting:
		o.stuck = true // The counts do not cover it.
	case o.State == graftv1alpha1.ReasonRolledBack:
		o.stuck = true // The counts are about the stable revision.
	case goal == Applied && counts.Updated == counts.Targets && applied == counts.Targets:
		o.reached = true
	case o.State == graftv1alpha1.ReasonProgressing || o.State == graftv1alpha1.ReasonSoaking || o.State == graftv1alpha1.ReasonWriteFailed:
		o.stuck = o.refusing > int(spec.MaxFailures)
	default:
		o.stuck = true
	}
	return o
}

// advice returns the command that gets a Set going, if one does. It never advises the
// revision before as such: after an undo that failed, that is the bad one.
func advice(set *graftv1alpha1.ManagedResourceSet, state view.State) (command, effect string) {
	switch stable := set.Status.StableRevision; {
	case state == graftv1alpha1.ReasonPaused:
		return "rollout resume " + set.Name, "goes on"
	case state == view.StatePending || state == graftv1alpha1.ReasonDeletionPending:
		return "", ""
	case state == graftv1alpha1.ReasonAwaitingApproval || state == graftv1alpha1.ReasonOutsideWindow || state == graftv1alpha1.ReasonRolledBack:
		return "", "" // The status names the command, and an undo is not it.
	case stable != "" && (stable != set.Status.Revision || state == graftv1alpha1.ReasonInvalidSpec || state == graftv1alpha1.ReasonCannotReadSecret):
		return "rollout undo " + set.Name + " --to-stable", fmt.Sprintf("goes back to revision %d, the last that passed every stage", view.RevisionNumber(set, stable))
	case stable == "" && len(set.Status.Revisions) > 1:
		return "rollout history " + set.Name, "lists the revisions; none has passed every stage"
	default:
		return "", ""
	}
}
