package deletion

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/steer"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/planview"
)

type deleteCommand struct {
	command
	keep bool
}

// Delete returns the command 'graft delete'.
func Delete(streams session.Streams) *cobra.Command {
	c := &deleteCommand{command: command{Session: session.New(streams)}}
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a ManagedResource or Set with its objects, or keep those",
		Long: `Show the clusters, objects and claims that would go, ask, delete, and wait until they are gone.

It confirms what the policy protect holds. It also finishes a deletion that has
begun and is held, as in a namespace that is terminating: with --keep, what is
left stays. If the command is cut off, run it again.`,
		Example: `  graft delete web
  graft delete web --keep --yes    # graft lets go, and the workloads keep running`,
	}
	cmd.Flags().BoolVar(&c.keep, "keep", false, "leave the objects in their clusters, released")
	c.AddAuthorFlag(cmd)
	return c.bind(cmd, c.run)
}

func (c *deleteCommand) run(ctx context.Context, found view.Subject) error {
	if err := c.checkChild(ctx, found); err != nil {
		return err
	}
	shown, err := planview.Deletion(ctx, &c.Reader, found, c.keep)
	if err != nil {
		return err
	}
	question, what := fmt.Sprintf("Delete %s and these objects?", found.Name()), "deleted"
	if c.keep || ptr.Deref(found.Spec().KeepObjects, false) {
		question, what = fmt.Sprintf("Delete %s, and leave these objects running?", found.Name()), "deleted, objects kept"
	}
	if err := c.ask(ctx, shown, question); err != nil {
		return err
	}
	agreed, err := c.begin(ctx, found)
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("%s went meanwhile, by another's doing; %s says what became of its objects", found.Name(), c.Hint("history "+found.Name().Name))
	} else if err != nil {
		return err
	}
	if err := c.await(ctx, found, func(ctx context.Context) ([]*resourcesv1alpha1.ManagedResource, bool, error) {
		return c.step(ctx, agreed)
	}); err != nil {
		return err
	}
	return c.report(found, what, shown)
}

// checkChild leaves a child to its Set. One whose Set went without a word releases, and the plan has to show that.
func (c *deleteCommand) checkChild(ctx context.Context, found view.Subject) error {
	if found.MR == nil || protect.SetOf(found.MR) == nil {
		return nil
	}
	owner := protect.SetOf(found.MR)
	set, err := view.Fetch[graftv1alpha1.ManagedResourceSet](ctx, c.Source, c.Key(owner.Name))
	switch _, ordered := protect.RemovalOf(found.MR); {
	case err != nil:
		return err
	case ordered && found.MR.DeletionTimestamp != nil:
	case set == nil || set.UID != owner.UID:
		c.Note("its ManagedResourceSet is gone, so its objects are kept")
		c.keep = true
	case !c.keep || found.MR.DeletionTimestamp == nil:
		return fmt.Errorf("%s belongs to the ManagedResourceSet %s, which decides on its objects; deselect its Target, or run %s",
			found.Name(), set.Name, c.Hint("delete "+set.Name))
	}
	return nil
}

// begin deletes the subject if it is still as it was shown, and returns it as it was deleted.
func (c *deleteCommand) begin(ctx context.Context, agreed view.Subject) (view.Subject, error) {
	err := retry.RetryOnConflict(steer.RaceBackoff, func() error {
		next, _, err := c.Update(ctx, agreed, func(latest view.Subject) error {
			if err := checkUnchanged(agreed, latest); err != nil {
				return err
			}
			if latest.Annotate(graftv1alpha1.Author, c.Author()); latest.Set != nil {
				delete(latest.Set.Annotations, graftv1alpha1.AuthoredRevision) // The author is no longer that revision's.
			}
			if c.keep {
				latest.Spec().KeepObjects = new(true)
			}
			return nil
		})
		if err != nil {
			return err
		}
		if agreed = next; next.Object().GetDeletionTimestamp() != nil {
			return nil
		}
		// The precondition ties the delete to the version that says what to keep.
		return c.Source.Delete(ctx, next.Object(), client.Preconditions{UID: new(next.Object().GetUID()), ResourceVersion: new(next.Object().GetResourceVersion())})
	})
	if err == nil && c.keep && agreed.Set != nil {
		err = c.keepChildren(ctx, agreed.Set)
	}
	return agreed, err
}

// keepChildren reaches at once those that have begun to delete their objects.
func (c *deleteCommand) keepChildren(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) error {
	children, err := c.ChildrenOf(ctx, set)
	failures := view.InParallel(slices.Collect(maps.Values(children)), func(child *resourcesv1alpha1.ManagedResource) error {
		if child.DeletionTimestamp == nil || ptr.Deref(child.Spec.KeepObjects, false) {
			return nil
		}
		_, _, err := c.Update(ctx, view.Subject{MR: child}, func(latest view.Subject) error {
			latest.Spec().KeepObjects = new(true)
			return nil
		})
		return client.IgnoreNotFound(err)
	})
	return errors.Join(append(failures, err)...)
}

// step confirms the holds of the deletion, and returns what is left.
func (c *deleteCommand) step(ctx context.Context, agreed view.Subject) (left []*resourcesv1alpha1.ManagedResource, done bool, _ error) {
	latest, _, err := c.Update(ctx, agreed, func(latest view.Subject) error {
		if err := checkUnchanged(agreed, latest); err != nil || c.keep {
			return err
		}
		if latest.Set != nil {
			addTokens(latest, tokensOf(latest.Set)...)
		} else if status.Of(latest.MR).Cause == status.Protected {
			addTokens(latest, protect.Token(latest.MR))
		}
		return nil
	})
	isGone := apierrors.IsNotFound(err)
	switch {
	case err != nil && !isGone:
		return nil, false, err
	case agreed.MR != nil:
		return []*resourcesv1alpha1.ManagedResource{latest.MR}, isGone, nil
	}
	children, err := c.ChildrenOf(ctx, agreed.Set)
	for _, name := range slices.Sorted(maps.Keys(children)) {
		left = append(left, children[name])
	}
	return left, isGone && len(left) == 0, err
}

// checkUnchanged does not go by the generation, which the deletion itself moves.
func checkUnchanged(shown, latest view.Subject) error {
	if equality.Semantic.DeepEqual(shown.Spec(), latest.Spec()) &&
		(shown.Set == nil || equality.Semantic.DeepEqual(shown.Set.Spec, latest.Set.Spec)) {
		return nil
	}
	return fmt.Errorf("%s was changed meanwhile; run the command again, to see what would go now", shown.Name())
}

func tokensOf(set *graftv1alpha1.ManagedResourceSet) (tokens []string) {
	for _, hold := range set.Status.Holds {
		tokens = append(tokens, hold.Token)
	}
	return tokens
}
