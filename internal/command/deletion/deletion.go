// Package deletion has the commands that get past the policy protect: delete and confirm.
//
// Both show what would go, ask, and then write the token of that very hold, so
// a change that someone makes in between is not confirmed.
package deletion

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/command/await"
	"github.com/graft/graft/internal/command/plantext"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/planview"
)

// shownResources is how many unfinished ManagedResources the progress names.
const shownResources = 5

// command is what delete and confirm share.
type command struct {
	*session.Session
	yes     bool
	timeout time.Duration
}

func (c *command) bind(cmd *cobra.Command, run func(context.Context, view.Subject) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = session.Arguments("NAME"), c.CompleteNames(view.ResourceKind, view.SetKind)
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask; needed where there is no terminal")
	cmd.Flags().DurationVar(&c.timeout, "timeout", 5*time.Minute, "how long to wait; 0 is without end")
	c.AddTargetFlags(cmd, session.BuiltInTarget)
	return c.Bind(cmd, func(ctx context.Context, args []string) error {
		found, err := c.Find(ctx, args[0])
		if err != nil {
			return err
		}
		return run(ctx, found)
	})
}

// result is the outcome, and what was shown before it.
type result struct {
	session.Outcome
	planview.Plan
}

func (c *command) report(of view.Subject, what string, shown planview.Plan) error {
	return c.Print(result{session.Outcome{ObjectName: of.Name(), Result: what}, shown})
}

// ask shows a plan, and returns nil if it is to be carried out.
func (c *command) ask(ctx context.Context, shown planview.Plan, question string) error {
	c.Log.EndProgress()
	out := c.Out
	if c.Format != "" {
		out = c.Log
	}
	if out.Print(plantext.Text(shown).Lines()...); c.yes {
		return nil
	}
	if file, isFile := c.In.(*os.File); !isFile || !term.IsTerminal(int(file.Fd())) {
		return errors.New("nothing was changed, as there is no terminal to ask on; pass --yes to go ahead")
	}
	c.Log.Printf(terminal.Bold, "%s [y/N]", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(c.In).ReadString('\n') // No answer is a no.
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case said := <-answer:
		if said != "y" && said != "yes" {
			return errors.New("nothing was changed")
		}
		return nil
	}
}

// addTokens keeps the latest few that are there: a Set's may still be needed by Targets further on in the rollout.
func addTokens(to view.Subject, tokens ...string) {
	const kept = 8
	earlier := strings.Fields(strings.ReplaceAll(to.Object().GetAnnotations()[graftv1alpha1.ConfirmDeletion], ",", " "))
	if fresh := sets.New(tokens...).Delete(earlier...); fresh.Len() > 0 {
		earlier = slices.DeleteFunc(earlier[max(0, len(earlier)-kept):], sets.New(tokens...).Has)
		to.Annotate(graftv1alpha1.ConfirmDeletion, strings.Join(append(earlier, sets.List(sets.New(tokens...))...), ","))
	}
}

// await polls until done. step returns the ManagedResources that are still at work, whose causes are shown.
func (c *command) await(ctx context.Context, of view.Subject, step func(context.Context) (left []*resourcesv1alpha1.ManagedResource, done bool, _ error)) error {
	var causes []terminal.Line
	var stuck await.Grace
	var freeze *await.Freeze
	started, patience := time.Now(), await.Within(c.timeout)
	err := c.Poll(ctx, c.timeout, func(ctx context.Context) (bool, error) {
		left, done, err := step(ctx)
		if err != nil || done {
			return done, err
		}
		causes = []terminal.Line{terminal.Linef(terminal.Yellow, "waiting for the controller: %s left", view.Count(len(left), "ManagedResource"))}
		blocked := 0
		for i, mr := range left {
			now := status.Of(mr)
			if now.NeedsAction() && now.Cause != status.Protected || now.Cause == status.Suspension {
				blocked++
			}
			if i < shownResources {
				causes = append(causes, terminal.Linef(terminal.Faint, "  %s: %s", mr.Name, view.VerdictOf(now)))
			}
		}
		if freeze = c.freezeOf(ctx, of, left); freeze != nil {
			causes = append(causes[:1], terminal.Linef(terminal.Yellow, "%s", freeze))
		}
		if time.Since(started) > await.QuietStart {
			c.Log.Progress(causes...)
		}
		return false, stuck.Check(blocked > 0 && blocked == len(left) || freeze != nil && !patience.SeesOpening(freeze.Waiting))
	})
	c.Log.EndProgress()
	switch {
	case freeze != nil && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, session.ErrStuck)):
		return freeze.Exit("it goes on by itself once one opens")
	case errors.Is(err, context.DeadlineExceeded):
		if outage := c.Leases().Of(ctx, of).Outage; outage != "" {
			c.Warn("%s", outage)
		}
		c.warnOfLostRights(ctx)
		err = fmt.Errorf("%s is not done after %s; run the command again, or see %s", of.Name(), c.timeout, c.Hint("status "+of.Name().Name))
	case errors.Is(err, session.ErrStuck):
		err = fmt.Errorf("%s cannot go on by itself; mend the cause above", of.Name())
	default:
		return err
	}
	c.Log.Print(causes...)
	return err
}

// freezeOf returns nil unless a window keeps a Set from passing a delete on to its children.
func (c *command) freezeOf(ctx context.Context, of view.Subject, left []*resourcesv1alpha1.ManagedResource) *await.Freeze {
	if of.Set == nil || !slices.ContainsFunc(left, func(mr *resourcesv1alpha1.ManagedResource) bool {
		_, isOrdered := protect.RemovalOf(mr)
		return !isOrdered
	}) {
		return nil
	}
	latest, _ := c.Reread(ctx, of) // Without it, the wait ends at its timeout.
	return await.FreezeOf(latest.Set)
}

// warnOfLostRights names a likely reason why no controller answers in a namespace that is being deleted.
func (c *command) warnOfLostRights(ctx context.Context) {
	namespace, _ := view.Fetch[corev1.Namespace](ctx, c.Source, client.ObjectKey{Name: c.Namespace}) // It is only a hint.
	if namespace != nil && namespace.DeletionTimestamp != nil {
		c.Warn("the namespace %s is terminating, and if graft's rights came from a Role there, they are gone. Lend it others until the namespace has gone: "+
			"kubectl create clusterrolebinding graft-rescue --clusterrole cluster-admin --serviceaccount NAMESPACE:NAME, with graft's ServiceAccount", c.Namespace)
	}
}
