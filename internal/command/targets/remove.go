package targets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/command/await"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/steer"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
)

// unmarkTimeout bounds the tidying after a failed or interrupted delete.
const unmarkTimeout = 5 * time.Second

type targetRemoveCommand struct {
	*session.Session
	keep, purge, abandon bool
	timeout              time.Duration
}

func newTargetRemoveCommand(streams session.Streams) *cobra.Command {
	c := &targetRemoveCommand{Session: session.New(streams)}
	cmd := &cobra.Command{
		Use:   "remove NAME --keep|--purge",
		Short: "Remove a cluster, and keep or delete what graft applied to it",
		Long: `Remove a Target with its ManagedResources, and undo what 'target add' did.

The choice between --keep and --purge overrules a Set's whenDeselected. What has
keepObjects, also from a Set's template, or keep-object stays either way. --keep
does not stop a ManagedResource that is moving to another class from deleting
its objects. If the command is cut off, run it again.`,
		Example: `  graft target remove eu-1 --keep
  graft target remove eu-1 --purge
  graft target remove eu-1 --keep --abandon    # the cluster no longer exists`,
		Args:              session.Arguments("NAME"),
		ValidArgsFunction: c.CompleteNames(view.TargetKind),
	}
	cmd.Flags().BoolVar(&c.keep, "keep", false, "leave the objects running in the cluster, released")
	cmd.Flags().BoolVar(&c.purge, "purge", false, "delete the objects from the cluster")
	cmd.Flags().BoolVar(&c.abandon, "abandon", false, "with --keep: do not wait for a cluster that cannot be reached")
	cmd.Flags().DurationVar(&c.timeout, "timeout", 5*time.Minute, "how long to wait; 0 is without end")
	c.AddTargetFlags(cmd, "the cluster, if graft's own rights there do not suffice to delete its ServiceAccount")
	return c.Bind(cmd, c.run)
}

func (c *targetRemoveCommand) run(ctx context.Context, args []string) error {
	if c.keep == c.purge {
		return errors.New("pass either --keep, to leave the objects in the cluster, or --purge, to delete them")
	}
	if c.abandon && c.purge {
		return errors.New("--abandon leaves the objects where they are; pass it with --keep")
	}
	name := args[0]
	if err := view.CheckName(name); err != nil {
		return err
	}
	t, err := view.Fetch[graftv1alpha1.Target](ctx, c.Source, c.Key(name))
	if err != nil {
		return err
	}
	if t != nil && t.Discovery() != "" {
		return fmt.Errorf("%s belongs to TargetDiscovery %s, which would make it again; leave its entry out there, which keeps the objects",
			view.NameOf(view.TargetKind, t), t.Discovery())
	}
	secret, err := view.Fetch[corev1.Secret](ctx, c.Source, c.Key(accessSecretName(name)))
	if err != nil {
		return err
	}
	if secret != nil && !isAccessFor(secret, name) {
		secret = nil
	}
	if t == nil && secret == nil {
		return fmt.Errorf("there is no Target %s in the namespace %s; 'kubectl get targets -A' lists them", name, c.Namespace)
	}
	if t != nil {
		if err := c.removeTarget(ctx, t); err != nil {
			return err
		}
	}
	if secret != nil {
		if err := c.removeAccess(ctx, name, secret); err != nil {
			return err
		}
	}
	return c.Print(session.Outcome{ObjectName: view.NameOf(view.TargetKind, &metav1.ObjectMeta{Namespace: c.Namespace, Name: name}), Result: "removed"})
}

func (c *targetRemoveCommand) removeTarget(ctx context.Context, t *graftv1alpha1.Target) error {
	// What an earlier run chose must not bear on the deletes below.
	own := removalMarks{onRemoval: protect.OwnOnRemoval(t)}
	resetMarks := func(ctx context.Context, latest *graftv1alpha1.Target) error {
		if latest.DeletionTimestamp != nil {
			return c.mark(ctx, latest, c.choice())
		}
		return c.mark(ctx, latest, own)
	}
	if err := c.withLatest(ctx, t, resetMarks); err != nil {
		return err
	}
	resources, err := c.resourcesOf(ctx, t)
	if err != nil {
		return err
	}
	for _, mr := range resources {
		if err := c.removeResource(ctx, mr, t.Class()); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	if err := c.withLatest(ctx, t, c.deleteTarget); err != nil {
		// On a Target that stays, the choice would lie in wait for a later delete or outage.
		cleanUp, cancel := context.WithTimeout(context.WithoutCancel(ctx), unmarkTimeout)
		defer cancel()
		if failure := c.withLatest(cleanUp, t, resetMarks); failure != nil {
			c.Warn("the annotation %s stays on the Target until the controller takes it off (%v)", graftv1alpha1.OnRemoval, failure)
		}
		return err
	}
	if err := c.withLatest(ctx, t, resetMarks); err != nil {
		return err
	}
	return c.awaitGone(ctx, t)
}

// removalMarks are a Target's annotations for its removal. An empty one is absent.
type removalMarks struct{ onRemoval, abandon, pending string }

func (c *targetRemoveCommand) choice() removalMarks {
	marks := removalMarks{onRemoval: string(graftv1alpha1.Keep)}
	if c.purge {
		marks.onRemoval = string(graftv1alpha1.Delete)
	}
	if c.abandon {
		marks.abandon = "true"
	}
	return marks
}

// mark changes the Target only as it was read, and updates t.
func (c *targetRemoveCommand) mark(ctx context.Context, t *graftv1alpha1.Target, marks removalMarks) error {
	before := t.DeepCopy()
	for key, value := range map[string]string{graftv1alpha1.OnRemoval: marks.onRemoval, graftv1alpha1.Abandon: marks.abandon, graftv1alpha1.RemovalPending: marks.pending} {
		if value == "" {
			delete(t.Annotations, key)
		} else {
			metav1.SetMetaDataAnnotation(&t.ObjectMeta, key, value)
		}
	}
	if maps.Equal(before.Annotations, t.Annotations) {
		return nil
	}
	return c.Source.Patch(ctx, t, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// withLatest calls change with the Target as it is now, unless it is gone, and again after a conflict.
func (c *targetRemoveCommand) withLatest(ctx context.Context, t *graftv1alpha1.Target, change func(context.Context, *graftv1alpha1.Target) error) error {
	return client.IgnoreNotFound(retry.RetryOnConflict(steer.RaceBackoff, func() error {
		latest, err := view.Fetch[graftv1alpha1.Target](ctx, c.Source, client.ObjectKeyFromObject(t))
		if err != nil || latest == nil || latest.UID != t.UID {
			return err
		}
		return change(ctx, latest)
	}))
}

// deleteTarget ties the delete to the version that says what to keep. That is marked as
// pending, so that the controller takes it off again if the delete does not follow.
func (c *targetRemoveCommand) deleteTarget(ctx context.Context, latest *graftv1alpha1.Target) error {
	if latest.DeletionTimestamp != nil {
		return nil
	}
	if err := c.mark(ctx, latest, removalMarks{onRemoval: c.choice().onRemoval, pending: protect.PendingRemoval(latest)}); err != nil {
		return err
	}
	return c.Source.Delete(ctx, latest, client.Preconditions{UID: &latest.UID, ResourceVersion: &latest.ResourceVersion})
}

// resourcesOf returns those whose objects are in the Target's cluster. A Target
// that never served its class has none: they are another cluster's.
func (c *targetRemoveCommand) resourcesOf(ctx context.Context, t *graftv1alpha1.Target) ([]*resourcesv1alpha1.ManagedResource, error) {
	targets, err := c.ListTargets(ctx, t.Namespace)
	if err != nil {
		return nil, err
	}
	if serving := view.TargetOf(targets, t.Namespace, t.Class()); serving == nil || serving.UID != t.UID || !slices.Contains(t.Finalizers, graftv1alpha1.Finalizer) {
		return nil, nil
	}
	if ready := meta.FindStatusCondition(t.Status.Conditions, graftv1alpha1.Ready); ready != nil && ready.Reason == graftv1alpha1.ReasonBuiltInClass {
		return nil, nil
	}
	all, err := c.ListResources(ctx, client.InNamespace(t.Namespace))
	return slices.DeleteFunc(all, func(mr *resourcesv1alpha1.ManagedResource) bool { return view.InventoryClass(mr) != t.Class() }), err
}

// removeResource leaves a child to its Set, and one that is moving to another class to its move.
func (c *targetRemoveCommand) removeResource(ctx context.Context, mr *resourcesv1alpha1.ManagedResource, class string) error {
	keepsObjects := mr.Spec.KeepObjects != nil && *mr.Spec.KeepObjects
	if c.purge && keepsObjects {
		c.Warn("the objects of %s stay, as it has keepObjects", view.NameOf(view.ResourceKind, mr))
	}
	if c.keep && !keepsObjects && mr.Class() != class {
		c.Warn("the objects of %s are deleted all the same, as it is moving to class %s, unless that leads to the same cluster", view.NameOf(view.ResourceKind, mr), mr.Class())
	}
	if mr.Class() != class || view.SetOf(mr) != "" && mr.DeletionTimestamp == nil {
		return nil
	}
	if c.keep {
		if err := c.Source.Patch(ctx, mr, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"keepObjects":true}}`))); err != nil {
			return err
		}
	}
	c.Note("deleting %s", view.NameOf(view.ResourceKind, mr))
	return c.Source.Delete(ctx, mr, client.Preconditions{UID: &mr.UID})
}

func (c *targetRemoveCommand) awaitGone(ctx context.Context, t *graftv1alpha1.Target) error {
	var left []*resourcesv1alpha1.ManagedResource
	var held []string
	var stuck await.Grace
	var freeze *await.Freeze
	patience := await.Within(c.timeout)
	err := c.Poll(ctx, c.timeout, func(ctx context.Context) (bool, error) {
		latest, err := view.Fetch[graftv1alpha1.Target](ctx, c.Source, client.ObjectKeyFromObject(t))
		if err != nil || latest == nil || latest.UID != t.UID {
			return true, err
		}
		resources, err := c.resourcesOf(ctx, latest)
		if err == nil {
			left = resources
			progress := []terminal.Line{terminal.Linef(terminal.Yellow, "waiting for the controller: %s left", view.Count(len(left), "ManagedResource"))}
			if held, freeze = c.holdsOn(ctx, t, left), c.freezeOn(ctx, t, left); freeze != nil {
				progress = append(progress, terminal.Linef(terminal.Yellow, "%s", freeze))
			}
			c.Log.Progress(progress...)
		}
		return false, cmp.Or(err, stuck.Check(len(held) > 0 || freeze != nil && !patience.SeesOpening(freeze.Waiting)))
	})
	switch {
	case freeze != nil && len(held) == 0 && (errors.Is(err, session.ErrStuck) || errors.Is(err, context.DeadlineExceeded)):
		return freeze.Exit("the Target goes once one opens. Run this command again then, or now with --keep")
	case errors.Is(err, session.ErrStuck):
		return fmt.Errorf("%s is being removed, and the policy protect holds objects there; run %s, and then this command again, or run it with --keep",
			view.NameOf(view.TargetKind, t), strings.Join(held, " and "))
	case !errors.Is(err, context.DeadlineExceeded):
		return err
	}
	for _, mr := range left {
		c.Log.Printf(terminal.Red, "%s: %s", view.NameOf(view.ResourceKind, mr), view.VerdictOf(status.Of(mr)))
	}
	return fmt.Errorf("%s is still there after %s; run the command again, with --keep --abandon if the cluster is gone", view.NameOf(view.TargetKind, t), c.timeout)
}

// freezeOn returns nil unless a Set that waits for a window has yet to remove its child from the Target.
func (c *targetRemoveCommand) freezeOn(ctx context.Context, t *graftv1alpha1.Target, left []*resourcesv1alpha1.ManagedResource) *await.Freeze {
	if !c.purge {
		return nil
	}
	sets, _ := c.ListSets(ctx, t.Namespace) // Without them, the wait ends at its timeout.
	for i := range sets {
		if freeze := await.FreezeOf(&sets[i]); freeze != nil && slices.ContainsFunc(left, func(mr *resourcesv1alpha1.ManagedResource) bool {
			_, isOrdered := protect.RemovalOf(mr)
			return !isOrdered && view.SetOf(mr) == sets[i].Name
		}) {
			return freeze
		}
	}
	return nil
}

// holdsOn returns the commands that confirm what --purge would delete. The flag itself shows no objects, and so confirms none.
func (c *targetRemoveCommand) holdsOn(ctx context.Context, t *graftv1alpha1.Target, left []*resourcesv1alpha1.ManagedResource) (commands []string) {
	if !c.purge {
		return nil
	}
	for _, mr := range left {
		if status.Of(mr).Cause == status.Protected && mr.DeletionTimestamp != nil {
			commands = append(commands, c.Hint("delete "+mr.Name))
		}
	}
	sets, _ := c.ListSets(ctx, t.Namespace) // Without them, the wait ends at its timeout.
	for _, set := range sets {
		if slices.ContainsFunc(set.Status.Holds, func(hold graftv1alpha1.Hold) bool {
			return hold.Target == t.Name && !protect.Confirms(&set, hold.Token)
		}) {
			commands = append(commands, c.Hint("confirm "+set.Name))
		}
	}
	return commands
}
