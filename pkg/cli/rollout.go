package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/terminal"
)

func newRolloutCommand(streams Streams) *cobra.Command {
	return newGroup("rollout", "Follow, pause or undo the rollout of a ManagedResourceSet",
		newRolloutStatusCommand(streams), newRolloutHistoryCommand(streams),
		newPauseCommand(streams, "pause", "paused", "Stop a Set from updating more clusters", true),
		newPauseCommand(streams, "resume", "resumed", "Let a paused rollout go on", false),
		newRolloutUndoCommand(streams))
}

// newSetCommand takes each example as what follows the verb.
func newSetCommand(verb, short string, examples ...string) *cobra.Command {
	start := "  graft rollout " + verb + " "
	return &cobra.Command{Use: verb + " SET", Short: short, Example: start + strings.Join(examples, "\n"+start)}
}

// bindToSet is bind for a command whose argument is a Set.
func (s *session) bindToSet(cmd *cobra.Command, run func(context.Context, *graftv1alpha1.ManagedResourceSet) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = arguments("SET"), s.completeNames(setKind)
	return s.bind(cmd, func(ctx context.Context, args []string) error {
		ref, err := parseReference(args[0])
		if err != nil {
			return err
		}
		found, err := s.lookUp(ctx, reference{name: ref.name, isSet: !ref.isResource, isResource: ref.isResource})
		if err == nil && found.isZero() {
			found, err = s.find(ctx, args[0])
		}
		if err != nil {
			return err
		}
		if found.set == nil {
			return fmt.Errorf("%s has no rollout, as only a ManagedResourceSet has; see %s", found.name(), s.hint("status "+ref.name))
		}
		return run(ctx, found.set)
	})
}

func rolloutOf(set *graftv1alpha1.ManagedResourceSet) graftv1alpha1.Rollout {
	return *cmp.Or(set.Spec.Rollout, &graftv1alpha1.Rollout{})
}

// revisionOf returns the zero record for a revision that the history lacks.
func revisionOf(set *graftv1alpha1.ManagedResourceSet, hash string) graftv1alpha1.RevisionRecord {
	for _, record := range set.Status.Revisions {
		if record.Hash == hash {
			return record
		}
	}
	return graftv1alpha1.RevisionRecord{}
}

func newRolloutStatusCommand(streams Streams) *cobra.Command {
	s := newSession(streams)
	cmd := newSetCommand("status", "Wait until a rollout is done, or say why it is not", "ingress --timeout 30m", "ingress --watch=false")
	watch := cmd.Flags().BoolP("watch", "w", true, "wait until the rollout is done")
	timeout := cmd.Flags().Duration("timeout", 0, "how long to wait; 0 is without end")
	return s.bindToSet(cmd, func(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) (failure error) {
		if *watch {
			var reached state
			if reached, failure = s.await(ctx, subject{set: set}, false, untilHealthy, *timeout); s.format == "" {
				if reached == graftv1alpha1.ReasonRolledOut {
					s.out.Printf(terminal.Green, "%s is rolled out", nameOf(setKind, set))
				}
				return failure
			}
			if err := s.source.Get(ctx, client.ObjectKeyFromObject(set), set); err != nil {
				return cmp.Or(failure, err)
			}
		}
		report, err := s.surveySet(ctx, set)
		if err != nil {
			return cmp.Or(failure, err)
		}
		return cmp.Or(failure, s.print(report))
	})
}

func newPauseCommand(streams Streams, verb, done, short string, paused bool) *cobra.Command {
	s := newSession(streams)
	cmd := newSetCommand(verb, short, "ingress")
	return s.bindToSet(cmd, func(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) error {
		if rolloutOf(set).Paused == paused {
			return s.print(outcome{nameOf(setKind, set), unchanged})
		}
		patch := fmt.Appendf(nil, `{"spec":{"rollout":{"paused":%t}}}`, paused)
		if err := s.source.Patch(ctx, set, client.RawPatch(types.MergePatchType, patch)); err != nil {
			return err
		}
		return s.print(outcome{nameOf(setKind, set), done})
	})
}

// findRevision takes 0 for the one before the current.
func findRevision(set *graftv1alpha1.ManagedResourceSet, number int64) (graftv1alpha1.RevisionRecord, error) {
	var kept []string
	for _, record := range slices.Backward(set.Status.Revisions) {
		if record.Number == number || number == 0 && record.Hash != set.Status.Revision {
			return record, nil
		}
		kept = append(kept, strconv.FormatInt(record.Number, 10))
	}
	if number == 0 {
		return graftv1alpha1.RevisionRecord{}, fmt.Errorf("%s has no earlier revision", nameOf(setKind, set))
	}
	return graftv1alpha1.RevisionRecord{}, fmt.Errorf("%s has no revision %d; it keeps: %s", nameOf(setKind, set), number, cmp.Or(strings.Join(kept, ", "), "none"))
}
