package ui

import (
	"fmt"
	"strconv"

	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/steer"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/approvalview"
	"github.com/graft/graft/internal/view/statusview"
)

// proposal is an action that the rules allow, in words.
type proposal struct {
	Question, Effect, Button string
	// arguments follow the Set's name in the command that does the same.
	arguments string
	// stage is the one to approve. Any other action may take Targets from one revision to another, each by its hash.
	stage, from, to string
	// write fails with a conflict if the Set is no longer the one given.
	write func(client.Writer, *graftv1alpha1.ManagedResourceSet) error
}

// proposers return an error that says why the rules do not allow the action.
var proposers = map[verb]func(*visit, *graftv1alpha1.ManagedResourceSet, *statusview.Report) (proposal, error){
	approve: proposeApproval, pause: proposePause, resume: proposeResume, undo: proposeUndo, retry: proposeRetry,
}

func proposeApproval(v *visit, set *graftv1alpha1.ManagedResourceSet, report *statusview.Report) (proposal, error) {
	if err := steer.CheckApprovable(report); err != nil {
		return proposal{}, err
	}
	ignoresWindows := v.query.Get("windows") == "ignore"
	stage, err := approvalview.ChooseStage(set, v.query.Get("stage"), ignoresWindows)
	if err != nil {
		return proposal{}, err
	}
	request := fleet.RequestOf(set, stage)
	if request.ApprovedBy != "" && !ignoresWindows {
		return proposal{}, fmt.Errorf("stage %s has the Approval %s already", stage, request.ApprovedBy)
	}
	p := proposal{
		Question: fmt.Sprintf("Approve revision %d of %s for stage %s?", view.RevisionNumber(set, request.Revision), set.Name, stage),
		Effect:   "This creates an Approval for these Targets with their present values. They are then updated in their turn.",
		Button:   "Approve", arguments: " --stage " + stage, stage: stage,
		write: func(to client.Writer, set *graftv1alpha1.ManagedResourceSet) error {
			return client.IgnoreAlreadyExists(to.Create(v.ctx, steer.ApprovalFor(set, stage, ignoresWindows)))
		},
	}
	if ignoresWindows {
		p.Button, p.arguments = "Approve, and ignore the windows", p.arguments+" --ignore-windows"
		p.Effect += " It also lifts this namespace's ChangeWindows, for this change alone. A lender's still hold."
	}
	return p, nil
}

func proposePause(v *visit, set *graftv1alpha1.ManagedResourceSet, report *statusview.Report) (proposal, error) {
	if fleet.RolloutOf(set).Paused {
		return proposal{}, fmt.Errorf("%s is paused already", report.ObjectName)
	}
	return proposal{
		Question: fmt.Sprintf("Pause the rollout of %s?", set.Name), Button: "Pause",
		Effect: fmt.Sprintf("Revision %d has reached %d of %s. No further one gets it, or a later revision, until you resume. Drift is still repaired.",
			report.Revision, set.Status.Updated, view.Count(int(set.Status.Targets), "Target")),
		write: func(to client.Writer, set *graftv1alpha1.ManagedResourceSet) error {
			return to.Patch(v.ctx, set, steer.PausePatch(true, set.ResourceVersion))
		},
	}, nil
}

func proposeResume(v *visit, set *graftv1alpha1.ManagedResourceSet, report *statusview.Report) (proposal, error) {
	if !fleet.RolloutOf(set).Paused {
		return proposal{}, fmt.Errorf("%s is not paused", report.ObjectName)
	}
	p := proposal{
		Question: fmt.Sprintf("Resume the rollout of %s?", set.Name), Button: "Resume", from: set.Status.StableRevision, to: set.Status.Revision,
		write: func(to client.Writer, set *graftv1alpha1.ManagedResourceSet) error {
			return to.Patch(v.ctx, set, steer.PausePatch(false, set.ResourceVersion))
		},
	}
	if report.Rollback != nil {
		p.to = set.Status.Rollback.ToRevision
	}
	p.Effect = fmt.Sprintf("Revision %d goes on to %s, by the stages and through their gates.",
		view.RevisionNumber(set, p.to), view.Count(int(set.Status.Targets-set.Status.Updated), "more Target"))
	return p, nil
}

func proposeUndo(v *visit, set *graftv1alpha1.ManagedResourceSet, report *statusview.Report) (proposal, error) {
	number, err := strconv.ParseInt(v.query.Get("to"), 10, 64)
	if err != nil && v.query.Has("to") {
		return proposal{}, fmt.Errorf("%q is not the number of a revision", v.query.Get("to"))
	}
	record, err := steer.ChooseUndo(set, report, number, false, hintIn(set.Namespace))
	return proposal{
		Question: fmt.Sprintf("Take %s back to revision %d?", set.Name, record.Number), Button: "Undo",
		Effect: fmt.Sprintf("The Set's template and patches become those of revision %d, which rolls out under a new number, by the stages and through their gates. "+
			"The next apply replaces them again, so change your own files too.", record.Number),
		arguments: fmt.Sprintf(" --to-revision %d", record.Number), from: set.Status.Revision, to: record.Hash,
		write: func(to client.Writer, set *graftv1alpha1.ManagedResourceSet) error {
			return steer.Undo(v.ctx, to, set, record, v.Author)
		},
	}, err
}

func proposeRetry(v *visit, set *graftv1alpha1.ManagedResourceSet, report *statusview.Report) (proposal, error) {
	return proposal{
		Question: fmt.Sprintf("Roll out revision %d of %s again?", report.Revision, set.Name), Button: "Retry",
		Effect: "It starts at the first stage, and passes every gate. If it fails again, it is rolled back again.",
		from:   set.Status.StableRevision, to: set.Status.RejectedRevision,
		write: func(to client.Writer, set *graftv1alpha1.ManagedResourceSet) error {
			before := set.DeepCopy()
			if err := steer.MarkRetry(set, hintIn(set.Namespace)); err != nil {
				return err
			}
			return to.Patch(v.ctx, set, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		},
	}, steer.MarkRetry(set.DeepCopy(), hintIn(set.Namespace))
}

func hintIn(namespace string) steer.Hint {
	return func(command string) string { return "'graft " + command + " -n " + namespace + "'" }
}
