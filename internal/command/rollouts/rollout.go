// Package rollouts has the commands that follow and steer the rollout of a Set.
package rollouts

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/await"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/command/statustext"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/steer"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
)

// Command returns the group 'graft rollout'.
func Command(streams session.Streams) *cobra.Command {
	return session.NewGroup("rollout", "Follow, approve, pause, retry or undo the rollout of a ManagedResourceSet",
		newRolloutStatusCommand(streams), newRolloutHistoryCommand(streams), newRolloutDiffCommand(streams),
		newPauseCommand(streams, "pause", "paused", "Stop a Set from updating more clusters", true),
		newPauseCommand(streams, "resume", "resumed", "Let a paused rollout go on", false),
		newRolloutUndoCommand(streams), newRolloutApproveCommand(streams), newRolloutRetryCommand(streams))
}

// newSetCommand takes each example as what follows the verb.
func newSetCommand(verb, short string, examples ...string) *cobra.Command {
	start := "  graft rollout " + verb + " "
	return &cobra.Command{Use: verb + " SET", Short: short, Example: start + strings.Join(examples, "\n"+start)}
}

// bindToSet is bind for a command whose argument is a Set.
func bindToSet(s *session.Session, cmd *cobra.Command, run func(context.Context, *graftv1alpha1.ManagedResourceSet) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = session.Arguments("SET"), s.CompleteNames(view.SetKind)
	return s.Bind(cmd, func(ctx context.Context, args []string) error {
		ref, err := view.ParseReference(args[0])
		if err != nil {
			return err
		}
		found, err := s.LookUp(ctx, view.Reference{Name: ref.Name, IsSet: !ref.IsResource, IsResource: ref.IsResource})
		if err == nil && found.IsZero() {
			found, err = s.Find(ctx, args[0])
		}
		if err != nil {
			return err
		}
		if found.Set == nil {
			return fmt.Errorf("%s has no rollout, as only a ManagedResourceSet has; see %s", found.Name(), s.Hint("status "+ref.Name))
		}
		return run(ctx, found.Set)
	})
}

func newRolloutStatusCommand(streams session.Streams) *cobra.Command {
	s := session.New(streams)
	cmd := newSetCommand("status", "Wait until a rollout is done, or say why it is not", "ingress --timeout 30m", "ingress --watch=false")
	cmd.Long = `Wait until a rollout is done, or say why it is not.

The exit code is 1 for a failure, 3 if the revision was rolled back, and 4 if the
rollout waits for an approval, or for a window that does not open before the
timeout. With --watch=false it is 0 whatever the state.`
	watch := cmd.Flags().BoolP("watch", "w", true, "wait until the rollout is done")
	timeout := cmd.Flags().Duration("timeout", 0, "how long to wait; 0 is without end")
	return bindToSet(s, cmd, func(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) (failure error) {
		if *watch {
			var reached view.State
			if reached, failure = await.Until(ctx, s, view.Subject{Set: set}, false, await.Healthy, *timeout); s.Format == "" {
				if reached == graftv1alpha1.ReasonRolledOut {
					s.Out.Printf(terminal.Green, "%s is rolled out", view.NameOf(view.SetKind, set))
				}
				return failure
			}
			if err := s.Source.Get(ctx, client.ObjectKeyFromObject(set), set); err != nil {
				return cmp.Or(failure, err)
			}
		}
		report, err := statusview.ReadSource(ctx, &s.Reader, view.Subject{Set: set})
		if err != nil {
			return cmp.Or(failure, err)
		}
		if !*watch {
			report.NoteUnverified(&s.Reader)
		}
		return cmp.Or(failure, s.Print(statustext.Tree(*report)))
	})
}

func newPauseCommand(streams session.Streams, verb, done, short string, paused bool) *cobra.Command {
	s := session.New(streams)
	cmd := newSetCommand(verb, short, "ingress")
	return bindToSet(s, cmd, func(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) error {
		if fleet.RolloutOf(set).Paused == paused {
			return s.Print(session.Outcome{ObjectName: view.NameOf(view.SetKind, set), Result: session.Unchanged})
		}
		if err := s.Source.Patch(ctx, set, steer.PausePatch(paused, "")); err != nil {
			return err
		}
		return s.Print(session.Outcome{ObjectName: view.NameOf(view.SetKind, set), Result: done})
	})
}
