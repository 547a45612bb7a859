package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// historyTimeout is how long undo waits for the controller to record the latest change.
const historyTimeout = 10 * time.Second

func newRolloutUndoCommand(streams Streams) *cobra.Command {
	s := newSession(streams)
	cmd := &cobra.Command{
		Use:     "undo SET",
		Short:   "Roll a Set back to an earlier revision",
		Example: "  graft rollout undo ingress\n  graft rollout undo ingress --to-revision 3",
	}
	number := cmd.Flags().Int64("to-revision", 0, "the revision to go back to (default: the one before the current)")
	return s.bindToSet(cmd, func(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) error {
		var result outcome
		err := s.poll(ctx, historyTimeout, func(ctx context.Context) (done bool, err error) {
			result, err = s.undo(ctx, client.ObjectKeyFromObject(set), *number)
			if apierrors.IsConflict(err) {
				return false, nil
			}
			return result.Result != "", err
		})
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("no controller has recorded the latest change of %s, so its history is not current; check that graft runs", nameOf(setKind, set))
		} else if err != nil {
			return err
		}
		return s.print(result)
	})
}

// undo returns no outcome while the history lags, when "the one before" would be one too early.
func (s *session) undo(ctx context.Context, key client.ObjectKey, number int64) (outcome, error) {
	set := &graftv1alpha1.ManagedResourceSet{}
	if err := s.source.Get(ctx, key, set); err != nil {
		return outcome{}, err
	}
	report, err := s.surveySet(ctx, set)
	if err != nil || number == 0 && report.State == statePending {
		return outcome{}, err
	}
	if number == 0 && (report.State == graftv1alpha1.ReasonInvalidSpec || report.State == graftv1alpha1.ReasonCannotReadSecret) {
		number = report.Revision // What is to be undone never became a revision.
	}
	record, err := findRevision(set, number)
	if err != nil {
		return outcome{}, err
	}
	before := set.DeepCopy()
	set.Spec.Template = *record.Template.DeepCopy()
	set.Spec.Template.Spec.KeepObjects = before.Spec.Template.Spec.KeepObjects
	if err := s.source.Patch(ctx, set, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return outcome{}, err
	}
	if rolloutOf(set).Paused {
		s.warn("the rollout is paused, so no cluster changes before %s", s.hint("rollout resume "+set.Name))
	}
	return outcome{nameOf(setKind, set), fmt.Sprintf("rolled back to revision %d", record.Number)}, nil
}
