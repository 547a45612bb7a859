package rollouts

import (
	"context"

	"github.com/spf13/cobra"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/steer"
	"github.com/graft/graft/internal/view"
)

func newRolloutRetryCommand(streams session.Streams) *cobra.Command {
	s := session.New(streams)
	cmd := newSetCommand("retry", "Roll out again the revision that was rolled back", "ingress")
	cmd.Long = `Roll out again the revision that was rolled back, from the first stage and through every gate.

If it fails again, it is rolled back again. Applying the same spec does not retry it.`
	return bindToSet(s, cmd, func(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) error {
		name := view.NameOf(view.SetKind, set)
		next, changed, err := s.Update(ctx, view.Subject{Set: set}, func(latest view.Subject) error {
			return steer.MarkRetry(latest.Set, s.Hint)
		})
		if err != nil {
			return err
		}
		if fleet.RolloutOf(next.Set).Paused {
			s.Warn("the rollout is paused, so no cluster changes before %s", s.Hint("rollout resume "+set.Name))
		}
		result := retryResult{session.Outcome{ObjectName: name, Result: session.Unchanged}, view.RevisionNumber(next.Set, next.Set.Status.RejectedRevision)}
		if changed {
			result.Result = "retried"
		}
		return s.Print(result)
	})
}

// retryResult has the number of the revision that is tried again.
type retryResult struct {
	session.Outcome
	Revision int64 `json:"revision,omitempty"`
}
