package rollouts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/steer"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
)

// historyTimeout is how long undo waits for the controller to record the latest change.
const historyTimeout = 10 * time.Second

func newRolloutUndoCommand(streams session.Streams) *cobra.Command {
	s := session.New(streams)
	cmd := newSetCommand("undo", "Roll a Set back to an earlier revision", "ingress", "ingress --to-stable", "ingress --to-revision 3")
	s.AddAuthorFlag(cmd)
	number := cmd.Flags().Int64("to-revision", 0, "the revision to go back to (default: the one before the current, or after a rollback the stable one)")
	toStable := cmd.Flags().Bool("to-stable", false, "go back to the last revision that passed every stage")
	cmd.MarkFlagsMutuallyExclusive("to-revision", "to-stable")
	return bindToSet(s, cmd, func(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) error {
		u := &undoer{Session: s, key: client.ObjectKeyFromObject(set), number: *number, toStable: *toStable}
		err := s.Poll(ctx, historyTimeout, u.step)
		switch name := view.NameOf(view.SetKind, set); {
		case errors.Is(err, context.DeadlineExceeded) && u.chosen != nil:
			return fmt.Errorf("%s may or may not be rolled back to revision %d; see %s before you try again", name, u.chosen.Number, s.Hint("rollout history "+set.Name))
		case errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("no controller has recorded the latest change of %s, so its history is not current; check that graft runs", name)
		case err != nil:
			return err
		default:
			return s.Print(u.result(ctx, name))
		}
	})
}

// undoer chooses its revision once. After a write whose reply was lost, "the
// one before" would be the very one that is being undone.
type undoer struct {
	*session.Session
	key      client.ObjectKey
	number   int64
	toStable bool
	chosen   *graftv1alpha1.RevisionRecord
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
	err := steer.Undo(ctx, u.Source, set, *u.chosen, u.Author())
	if apierrors.IsConflict(err) {
		return false, nil
	}
	if err == nil && fleet.RolloutOf(set).Paused {
		u.Warn("the rollout is paused, so no cluster changes before %s", u.Hint("rollout resume "+set.Name))
	}
	if err == nil && !slices.Equal(before.Spec.Template.Spec.SecretRefs, set.Spec.Template.Spec.SecretRefs) {
		u.Note("the template now names that revision's copies; edits of %s do nothing until the next apply, or until secretRefs names that again",
			cmp.Or(strings.Join(view.SecretNames(view.Subject{Set: before}), ", "), "other Secrets"))
	}
	return err == nil, err
}

// undoResult has the number under which the history lists the revision now. It is 0 while no controller has recorded it.
type undoResult struct {
	session.Outcome
	Revision int64 `json:"revision,omitempty"`
}

// result waits briefly for the new number, since the history no longer has the old one.
func (u *undoer) result(ctx context.Context, name view.ObjectName) undoResult {
	r, set := undoResult{Outcome: session.Outcome{ObjectName: name, Result: fmt.Sprintf("rolled back to revision %d", u.chosen.Number)}}, &graftv1alpha1.ManagedResourceSet{}
	if err := u.Poll(ctx, historyTimeout, func(ctx context.Context) (bool, error) {
		err := u.Source.Get(ctx, u.key, set)
		return set.Status.ObservedGeneration == set.Generation, err
	}); err != nil {
		u.Warn("no controller has recorded that yet; %s will show it under a new number", u.Hint("rollout history "+name.Name))
		return r
	}
	if r.Revision = view.RevisionNumber(set, set.Status.Revision); r.Revision != u.chosen.Number {
		r.Result += fmt.Sprintf(", which is now revision %d", r.Revision)
	}
	return r
}

// choose makes no choice while the history lags, when "the one before" would be one too early.
func (u *undoer) choose(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) error {
	report, err := statusview.ReadSource(ctx, &u.Reader, view.Subject{Set: set})
	if err != nil || u.number == 0 && !u.toStable && !report.IsCurrent {
		return err
	}
	record, err := steer.ChooseUndo(set, report, u.number, u.toStable, u.Hint)
	if err == nil {
		u.chosen = &record
	}
	return err
}
