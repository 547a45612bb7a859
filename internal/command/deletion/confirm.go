package deletion

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/command/await"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/planview"
	"github.com/graft/graft/internal/view/statusview"
)

// statusTimeout is how long confirm waits for a status that is about the latest change.
const statusTimeout = 30 * time.Second

type confirmCommand struct{ command }

// Confirm returns the command 'graft confirm'.
func Confirm(streams session.Streams) *cobra.Command {
	c := &confirmCommand{command{Session: session.New(streams)}}
	return c.bind(&cobra.Command{
		Use:   "confirm NAME",
		Short: "Let a prune, a move or a deselection go ahead that the policy protect holds",
		Long: `Show the clusters, objects and claims that would go, ask, confirm, and wait until they are gone.

The confirmation is good for this change alone. To keep the objects, take the
change back. For a ManagedResource or Set that is being deleted, use 'graft delete'.`,
		Example: "  graft confirm web\n  graft confirm ingress --yes",
	}, c.run)
}

// held is what the policy protect keeps back.
type held struct {
	tokens              []string
	staying, deselected []*resourcesv1alpha1.ManagedResource
}

func (c *confirmCommand) run(ctx context.Context, found view.Subject) error {
	found, err := c.awaitStatus(ctx, found)
	if err != nil {
		return err
	}
	holds, err := c.readHolds(ctx, found)
	if err != nil {
		return err
	} else if len(holds.tokens) == 0 {
		c.Note("the policy protect holds nothing of %s", found.Name())
		return c.Print(session.Outcome{ObjectName: found.Name(), Result: session.Unchanged})
	}
	shown, err := planview.Confirmation(ctx, &c.Reader, holds.staying, holds.deselected)
	if err != nil {
		return err
	}
	if found.Set != nil && len(holds.staying) > 0 && found.Set.Status.Updated < found.Set.Status.Targets {
		c.Warn("this also confirms the same change on %s that the rollout has not reached", view.Count(int(found.Set.Status.Targets-found.Set.Status.Updated), "Target"))
	}
	if err := c.ask(ctx, shown, fmt.Sprintf("Let %s delete these objects?", found.Name())); err != nil {
		return err
	}
	confirmed, _, err := c.Update(ctx, found, func(latest view.Subject) error {
		addTokens(latest, holds.tokens...)
		return checkUnchanged(found, latest)
	})
	if err != nil {
		return err
	}
	if found.MR != nil {
		_, err = await.Until(ctx, c.Session, confirmed, true, await.Applied, c.timeout)
	} else {
		err = c.await(ctx, found, func(ctx context.Context) ([]*resourcesv1alpha1.ManagedResource, bool, error) {
			return c.step(ctx, found, holds)
		})
	}
	if err != nil {
		return err
	}
	return c.report(found, "confirmed", shown)
}

// awaitStatus returns the subject once the controller has got as far with its latest change as it can.
func (c *confirmCommand) awaitStatus(ctx context.Context, found view.Subject) (view.Subject, error) {
	name, now := found.Name(), view.Verdict{}
	err := c.Poll(ctx, min(cmp.Or(c.timeout, statusTimeout), statusTimeout), func(ctx context.Context) (bool, error) {
		latest, err := c.Reread(ctx, found)
		if err != nil {
			return false, err
		} else if latest.IsZero() || latest.Object().GetDeletionTimestamp() != nil {
			return false, fmt.Errorf("%s is being deleted; %s confirms that, and with --keep leaves the objects", name, c.Hint("delete "+name.Name))
		}
		report, err := statusview.ReadSource(ctx, &c.Reader, latest)
		if err != nil {
			return false, err
		}
		found, now = latest, report.Verdict
		return !isUnderWay(report), nil
	})
	if errors.Is(err, context.DeadlineExceeded) && now.State == view.StateApplying {
		err = nil // It waits for something else than a confirmation.
	} else if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("cannot tell what %s holds: %s", name, now)
	}
	return found, err
}

// isUnderWay also covers a child's hold that its Set has yet to list.
func isUnderWay(report *statusview.Report) bool {
	return report.State == view.StatePending || report.State == view.StateNoController || report.State == view.StateApplying ||
		len(report.Holds) == 0 && report.State == graftv1alpha1.ReasonProgressing && slices.ContainsFunc(report.Targets, func(t statusview.Target) bool {
			return t.Child != nil && (t.State == view.StatePending || status.Of(t.Child).Cause == status.Protected)
		})
}

func (c *confirmCommand) readHolds(ctx context.Context, of view.Subject) (holds held, _ error) {
	if of.MR != nil {
		switch now := status.Of(of.MR); {
		case now.Cause == status.Protected:
			return held{tokens: []string{protect.Token(of.MR)}, staying: []*resourcesv1alpha1.ManagedResource{of.MR}}, nil
		case now.Cause.IsHold():
			return holds, fmt.Errorf("%s is held by another policy than protect: %s", of.Name(), now.Message)
		default:
			return holds, nil
		}
	}
	children, err := c.ChildrenOf(ctx, of.Set)
	byTarget := map[string][]*resourcesv1alpha1.ManagedResource{}
	for _, child := range children {
		byTarget[child.Labels[graftv1alpha1.TargetLabel]] = append(byTarget[child.Labels[graftv1alpha1.TargetLabel]], child)
	}
	for _, hold := range of.Set.Status.Holds {
		if protect.Confirms(of.Set, hold.Token) {
			continue
		}
		holds.tokens = append(holds.tokens, hold.Token)
		if concerned := byTarget[graftv1alpha1.LabelValue(hold.Target)]; hold.Cause == graftv1alpha1.HoldDeselection {
			holds.deselected = append(holds.deselected, concerned...)
		} else {
			holds.staying = append(holds.staying, concerned...)
		}
	}
	return holds, err
}

// step returns the children that have yet to prune, or to go.
func (c *confirmCommand) step(ctx context.Context, of view.Subject, holds held) (left []*resourcesv1alpha1.ManagedResource, done bool, _ error) {
	children, err := c.ChildrenOf(ctx, of.Set)
	for _, before := range slices.Concat(holds.staying, holds.deselected) {
		if child := children[before.Name]; child != nil && child.UID == before.UID && (slices.Contains(holds.deselected, before) || !status.Of(child).Applied()) {
			left = append(left, child)
		}
	}
	return left, len(left) == 0, err
}
