package rollouts

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
)

// historyTimeout is how long undo waits for the controller to record the latest change.
const historyTimeout = 10 * time.Second

func newRolloutUndoCommand(streams session.Streams) *cobra.Command {
	s := session.New(streams)
	cmd := newSetCommand("undo", "Roll a Set back to an earlier revision", "ingress", "ingress --to-revision 3")
	s.AddAuthorFlag(cmd)
	number := cmd.Flags().Int64("to-revision", 0, "the revision to go back to (default: the one before the current)")
	return bindToSet(s, cmd, func(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) error {
		u := &undoer{Session: s, key: client.ObjectKeyFromObject(set), number: *number}
		err := s.Poll(ctx, historyTimeout, u.step)
		switch name := view.NameOf(view.SetKind, set); {
		case errors.Is(err, context.DeadlineExceeded) && u.chosen != nil:
			return fmt.Errorf("%s may or may not be rolled back to revision %d; see %s before you try again", name, u.chosen.Number, s.Hint("rollout history "+set.Name))
		case errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("no controller has recorded the latest change of %s, so its history is not current; check that graft runs", name)
		case err != nil:
			return err
		default:
			return s.Print(session.Outcome{ObjectName: name, Result: fmt.Sprintf("rolled back to revision %d", u.chosen.Number)})
		}
	})
}

// undoer chooses its revision once. After a write whose reply was lost, "the
// one before" would be the very one that is being undone.
type undoer struct {
	*session.Session
	key    client.ObjectKey
	number int64
	chosen *graftv1alpha1.RevisionRecord
}

func (u *undoer) step(ctx context.Context) (bool, error) {
	set := &graftv1alpha1.ManagedResourceSet{}
	if err := u.Source.Get(ctx, u.key, set); err != nil {
		return false, err
	}
	if u.chosen == nil {
		if err := u.choose(ctx, set); err != nil || u.chosen == nil {
			return false, err
		}
	}
	before := set.DeepCopy()
	set.Spec.Template = fleet.TemplateOf(set, *u.chosen)
	fleet.ClaimAuthorOf(set, u.Author(), u.chosen.Hash)
	err := u.Source.Patch(ctx, set, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	if apierrors.IsConflict(err) {
		return false, nil
	}
	if err == nil && fleet.RolloutOf(set).Paused {
		u.Warn("the rollout is paused, so no cluster changes before %s", u.Hint("rollout resume "+set.Name))
	}
	return err == nil, err
}

// choose makes no choice while the history lags, when "the one before" would be one too early.
func (u *undoer) choose(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) error {
	number := u.number
	report, err := statusview.ReadSource(ctx, &u.Reader, view.Subject{Set: set})
	if err != nil || number == 0 && report.State == view.StatePending {
		return err
	}
	if number == 0 && (report.State == graftv1alpha1.ReasonInvalidSpec || report.State == graftv1alpha1.ReasonCannotReadSecret) {
		number = report.Revision // What is to be undone never became a revision.
	}
	record, err := findRevision(set, number)
	if err == nil {
		u.chosen = &record
	}
	return err
}
