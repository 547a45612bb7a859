package rollouts

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/steer"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/approvalview"
	"github.com/graft/graft/internal/view/statusview"
)

// answerTimeout is how long approve waits for the controller, before and after its write.
const answerTimeout = 5 * time.Second

type approveCommand struct {
	*session.Session
	stage                 string
	ignoreWindows, dryRun bool
}

func newRolloutApproveCommand(streams session.Streams) *cobra.Command {
	c := &approveCommand{Session: session.New(streams)}
	cmd := newSetCommand("approve", "Show what a stage is to get, and let it through",
		"ingress --dry-run", "ingress --stage prod", "ingress --stage prod --ignore-windows")
	cmd.Long = `Show what a stage is to get, and create the Approval that lets it through.

The Approval is good for that revision, and for those Targets with their present
values. It takes no right to change the Set, or to read Secrets; with the latter,
the manifests are compared too. To withdraw an Approval, delete it.`
	cmd.Flags().StringVar(&c.stage, "stage", "", "the stage to approve (default: the one that waits, else the only one that asks)")
	cmd.Flags().BoolVar(&c.ignoreWindows, "ignore-windows", false, "also let the change past this namespace's ChangeWindows; a lender's still hold, and a deselection or deletion still waits")
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "only show what would be approved")
	return bindToSet(c.Session, cmd, func(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) error {
		if c.stage == "" && cmd.Flags().Changed("stage") {
			return errors.New("--stage is empty; name a stage, or leave the flag out") // An unset variable must not approve another.
		}
		return c.run(ctx, set)
	})
}

// approveResult is the outcome, and what was shown before it.
type approveResult struct {
	session.Outcome
	*approvalview.Request
	Approval      string `json:"approval,omitempty"`
	IgnoreWindows bool   `json:"ignoreWindows,omitempty"`
}

func (c *approveCommand) run(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) error {
	name := view.NameOf(view.SetKind, set)
	set, report, err := c.readCurrent(ctx, set)
	if err != nil {
		return err
	}
	stage, err := approvalview.ChooseStage(set, c.stage, c.ignoreWindows)
	if err != nil {
		return fmt.Errorf("%s: %w; its state is %s", name, err, report.State)
	}
	request, err := approvalview.Read(ctx, &c.Reader, set, report, stage)
	if err != nil {
		return err
	}
	if c.Format == "" {
		c.Out.Print(requestLines(request)...)
	}
	if c.ignoreWindows {
		c.Note("--ignore-windows lifts the ChangeWindows of the namespace %s for this change alone; a lender's still hold, and a deselection or deletion still waits", set.Namespace)
	}
	result := approveResult{session.Outcome{ObjectName: name, Result: session.Unchanged}, request, fleet.RequestOf(set, stage).ApprovedBy, c.ignoreWindows}
	if c.dryRun || result.Approval != "" && !c.ignoreWindows {
		return c.Print(result)
	}
	approval := steer.ApprovalFor(set, stage, c.ignoreWindows)
	if err := c.Source.Create(ctx, approval); err == nil {
		result.Result = "approved"
	} else if !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("cannot create the Approval: %w", view.ExplainMissingKind(err))
	}
	result.Approval = approval.Name
	if err := c.awaitAnswer(ctx, set, approval); err != nil {
		return err
	}
	return c.Print(result)
}

// readCurrent refuses a status that lags, since its request may be for something else than what would be shown.
func (c *approveCommand) readCurrent(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) (_ *graftv1alpha1.ManagedResourceSet, report *statusview.Report, _ error) {
	name := view.NameOf(view.SetKind, set)
	err := c.Poll(ctx, answerTimeout, func(ctx context.Context) (bool, error) {
		latest, err := c.Reread(ctx, view.Subject{Set: set})
		if err != nil {
			return false, err
		} else if latest.IsZero() || latest.Set.DeletionTimestamp != nil {
			return false, fmt.Errorf("%s is being deleted, so there is nothing to approve. No approval lets a delete past a window", name)
		}
		set = latest.Set
		report, err = statusview.ReadSource(ctx, &c.Reader, latest)
		return err == nil && report.IsCurrent, err
	})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("the status of %s is outdated, as no controller has seen its latest change; nothing was approved. Check that graft runs", name)
	case err == nil:
		err = steer.CheckApprovable(report)
	}
	return set, report, err
}

// awaitAnswer keeps the next command from reading the status of before, and tells an Approval that came too late.
func (c *approveCommand) awaitAnswer(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, approval *graftv1alpha1.Approval) error {
	err := c.Poll(ctx, answerTimeout, func(ctx context.Context) (bool, error) {
		latest, err := c.Reread(ctx, view.Subject{Set: set})
		if err != nil {
			return false, err
		} else if latest.IsZero() {
			return false, fmt.Errorf("%s was deleted meanwhile", view.NameOf(view.SetKind, set))
		}
		set = latest.Set
		request := fleet.RequestOf(set, approval.Spec.Stage)
		if request == nil || request.ID != approval.Spec.Request {
			return false, fmt.Errorf("%s was changed meanwhile, so the Approval lets nothing through; run the command again, to see what would change now", latest.Name())
		}
		return request.ApprovedBy == approval.Name || request.ApprovedBy != "" && !c.ignoreWindows, nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		c.Warn("the Set's status does not name the Approval %s yet; see %s", approval.Name, c.Hint("status mrs/"+set.Name))
		return nil
	}
	if now := view.JudgeSet(set, ""); err == nil && (now.State == graftv1alpha1.ReasonOutsideWindow || now.State == graftv1alpha1.ReasonPaused) {
		c.Note("the rollout still waits: %s", now.Message)
	}
	return err
}
