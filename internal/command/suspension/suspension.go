// Package suspension has the commands for an emergency edit: suspend and resume.
//
// They write the annotation graft.dev/suspend on each ManagedResource concerned, and
// return once the controller has echoed it: from then on no earlier pass can undo an edit.
package suspension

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

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/suspend"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/inventory"
)

// command is what suspend and resume share.
type command struct {
	*session.Session
	all, allNamespaces bool
	target             string
	objects            []string
	timeout            time.Duration
}

// edit returns a ManagedResource's next suspensions. objects is one zero Object for the whole bundle.
type edit func(current suspend.List, objects []suspend.Object) suspend.List

// Suspend returns the command 'graft suspend'.
func Suspend(streams session.Streams) *cobra.Command {
	c := &command{Session: session.New(streams)}
	cmd := &cobra.Command{
		Use:   "suspend NAME|--all --for DURATION --reason TEXT",
		Short: "Stop applies, repairs and prunes for a while, to edit a cluster by hand",
		Long: `Stop applies, repairs and prunes of a bundle, on one Target or all, of one object or all.

The suspension ends by itself, and graft then undoes the edit unless the bundle
has it too. Meanwhile the state is Suspended, which no rollout counts as done.`,
		Example: `  graft suspend web --for 2h --reason 'incident 4711'
  graft suspend ingress --target eu-1 --object deploy/controller --for 30m --reason 'debug logging'
  graft suspend --all --target eu-1 --for 4h --reason 'cluster upgrade'`,
	}
	length := cmd.Flags().Duration("for", 0, "how long the suspension lasts, such as 2h")
	reason := cmd.Flags().String("reason", "", "why, for whoever sees the status")
	return c.bind(cmd, func(ctx context.Context, args []string) error {
		if *length <= 0 {
			return errors.New("a suspension needs an end; pass --for with a positive duration, such as 2h")
		} else if *reason = strings.Join(strings.Fields(*reason), " "); *reason == "" {
			return errors.New("pass --reason, so that others know why")
		}
		until := time.Now().Add(*length + time.Second - 1).Truncate(time.Second).UTC()
		return c.run(ctx, args, "suspended until "+until.Format(time.RFC3339), func(current suspend.List, objects []suspend.Object) suspend.List {
			for _, object := range objects {
				current = slices.DeleteFunc(current, func(s suspend.Suspension) bool { return s.Object == object })
				current = append(current, suspend.Suspension{Until: until, Reason: *reason, Object: object})
			}
			return current
		})
	})
}

// Resume returns the command 'graft resume'.
func Resume(streams session.Streams) *cobra.Command {
	c := &command{Session: session.New(streams)}
	cmd := &cobra.Command{
		Use:   "resume NAME|--all",
		Short: "End a suspension early",
		Long: `End the suspensions of a bundle, or with --object that of one object.

graft then undoes what was edited by hand; 'graft rollout resume' is for a paused rollout.`,
		Example: "  graft resume web\n  graft resume --all --target eu-1",
	}
	return c.bind(cmd, func(ctx context.Context, args []string) error { return c.run(ctx, args, "resumed", c.lift) })
}

func (c *command) lift(current suspend.List, objects []suspend.Object) suspend.List {
	if len(c.objects) == 0 {
		return nil
	}
	if current.CoversAll() {
		c.Warn("the whole bundle stays suspended; resume it without --object")
	}
	return slices.DeleteFunc(current, func(s suspend.Suspension) bool {
		return slices.ContainsFunc(objects, func(o suspend.Object) bool {
			return s.Object.Matches(inventory.ID{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name})
		})
	})
}

func (c *command) bind(cmd *cobra.Command, run func(context.Context, []string) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = session.Arguments("[NAME]"), c.CompleteNames(view.ResourceKind, view.SetKind)
	cmd.Flags().BoolVar(&c.all, "all", false, "every ManagedResource of the namespace, the children of Sets included")
	cmd.Flags().BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "with --all: of all namespaces")
	cmd.Flags().StringVar(&c.target, "target", "", "only on this Target")
	cmd.Flags().StringArrayVar(&c.objects, "object", nil, "only this object, as KIND/NAME or KIND/NAMESPACE/NAME; repeatable")
	cmd.Flags().DurationVar(&c.timeout, "timeout", time.Minute, "how long to wait for the controller to take note; 0 is without end")
	session.CompleteFlag(cmd, "target", c.CompleteNames(view.TargetKind))
	return c.Bind(cmd, run)
}

// result has an outcome for each ManagedResource.
type result struct {
	Items []session.Outcome `json:"items"`
}

func (r result) Lines() (lines []terminal.Line) {
	for _, item := range r.Items {
		lines = append(lines, item.Lines()...)
	}
	return lines
}

// run goes on past a ManagedResource that cannot be written: in an emergency, most is better than none.
func (c *command) run(ctx context.Context, args []string, done string, change edit) error {
	chosen, err := c.choose(ctx, args)
	if err != nil {
		return err
	}
	type written struct {
		session.Outcome
		err error
	}
	outcomes, failures := result{Items: []session.Outcome{}}, []error{}
	for _, each := range view.InParallel(chosen, func(one choice) written {
		subject := view.Subject{MR: one.mr}
		_, changed, err := c.Update(ctx, subject, func(latest view.Subject) error {
			current, err := suspend.Active(latest.MR, time.Now())
			if err != nil {
				c.Warn("%s had an annotation %s that cannot be read, which is replaced", subject.Name(), graftv1alpha1.Suspend)
			}
			change(current, one.objects).Store(&latest.MR.ObjectMeta)
			return nil
		})
		if !changed {
			return written{session.Outcome{ObjectName: subject.Name(), Result: session.Unchanged}, err}
		}
		return written{session.Outcome{ObjectName: subject.Name(), Result: done}, err}
	}) {
		if each.err == nil {
			outcomes.Items = append(outcomes.Items, each.Outcome)
		} else if !apierrors.IsNotFound(each.err) {
			failures = append(failures, fmt.Errorf("%s was not changed: %w", each.ObjectName, each.err))
		}
	}
	failures = append(failures, c.awaitEcho(ctx, chosen))
	return cmp.Or(c.Print(outcomes), errors.Join(failures...))
}

// awaitEcho leaves out those on which no controller works.
func (c *command) awaitEcho(ctx context.Context, left []choice) error {
	err := c.Poll(ctx, c.timeout, func(ctx context.Context) (bool, error) {
		var still []choice
		for i, isSeen := range view.InParallel(left, func(one choice) bool {
			latest, err := c.Reread(ctx, view.Subject{MR: one.mr})
			return err == nil && (latest.IsZero() || hasEchoed(latest.MR))
		}) {
			if !isSeen {
				still = append(still, left[i])
			}
		}
		left = still
		return len(left) == 0, nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the change is stored, but after %s no controller has taken note of it on %s, such as %s; see %s",
			c.timeout, view.Count(len(left), "ManagedResource"), left[0].mr.Name, c.Hint("status "+left[0].mr.Name))
	}
	return err
}

func hasEchoed(mr *resourcesv1alpha1.ManagedResource) bool {
	_, isServed := resourcesv1alpha1.FinalizerClass(mr.Finalizers)
	return !isServed || status.IsIgnored(mr) && mr.DeletionTimestamp == nil ||
		mr.Annotations[resourcesv1alpha1.Operation] == resourcesv1alpha1.OperationWaitForState ||
		status.Echoed(mr).Resource == status.InputsOf(mr, nil).Resource
}
