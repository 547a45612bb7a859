package bundles

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/graft/graft/internal/command/plantext"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/planview"
)

type planCommand struct {
	*session.Session
	draft              draftFlags
	controller         controllerFlags
	options            planview.Options
	all, allNamespaces bool
	summary            bool
}

// Plan returns the command 'graft plan'.
func Plan(streams session.Streams) *cobra.Command {
	c := &planCommand{Session: session.New(streams)}
	cmd := &cobra.Command{
		Use:   "plan NAME [-f FILE]",
		Short: "Show what apply would create, change and delete, without a write",
		Long: `Run the controller's own planner against the target, with every write as a dry run.

With --stored, compare with what the source has stored instead. That needs no
access to a target, and no right to write.

Without -f, it plans the stored bundle. For a Set, it plans each Target.
Exit code: 0 no change, 1 changes, conflicts or holds, 2 error.`,
		Example: `  helm template web ./chart | graft plan web -f -
  graft plan web -f deploy/ --stored -o markdown   # a comment for a pull request
  graft plan ingress                       # what is still to be rolled out or repaired
  graft plan --all -A --class seed         # what graft would do in place of Gardener's applier`,
		Args:              session.Arguments("[NAME]"),
		ValidArgsFunction: c.CompleteNames(view.ResourceKind, view.SetKind),
		Annotations:       map[string]string{session.FailsWithTwo: "true"},
	}
	c.draft.addTo(cmd)
	c.controller.addTo(cmd)
	c.AddTargetFlags(cmd, session.BuiltInTarget)
	cmd.Flags().BoolVar(&c.all, "all", false, "plan the stored bundle of every ManagedResource, or with --class of those of one class")
	cmd.Flags().BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "with --all: of all namespaces")
	cmd.Flags().BoolVar(&c.options.Stored, "stored", false, "compare with the stored bundle and the inventories, and ask no target")
	cmd.Flags().BoolVar(&c.summary, "summary", false, "name the objects, without their diffs")
	cmd.Flags().StringSliceVar(&c.options.OnlyTargets, "target", nil, "plan only these Targets; repeatable")
	session.CompleteFlag(cmd, "target", c.CompleteNames(view.TargetKind))
	c.AddMarkdownFlag(cmd)
	return c.Bind(cmd, c.run)
}

func (c *planCommand) run(ctx context.Context, args []string) error {
	if err := c.checkFlags(args); err != nil {
		return err
	}
	if c.all && c.draft.flags.Changed("protect") { // With no draft, it can only stand in for the controller's.
		_ = c.controller.policies.Set("protect", strconv.FormatBool(c.draft.protect))
	}
	report, err := c.plan(ctx, args)
	if err != nil {
		return err
	}
	if c.summary {
		report.Summarise()
	}
	if c.Format == session.Markdown {
		c.Log.EndProgress()
		c.Out.Printf(terminal.Plain, "%s", plantext.Review(report).Markdown())
	} else {
		err = c.Print(plantext.Review(report))
	}
	warnOfPlannedValues(c.Session, report) // Last, where a long plan leaves them on the screen.
	return cmp.Or(err, plantext.Text(report).Exit())
}

func (c *planCommand) plan(ctx context.Context, args []string) (planview.Plan, error) {
	if c.allNamespaces {
		return planview.All(ctx, &c.Reader, &c.controller, c.options, "", c.draft.class)
	} else if c.all {
		return planview.All(ctx, &c.Reader, &c.controller, c.options, c.Namespace, c.draft.class)
	}
	next, err := c.readDraft(ctx, args[0])
	if err != nil {
		return planview.Plan{}, err
	}
	if next.Set != nil && len(fleet.RolloutOf(next.Set).Stages) > 0 {
		targets, _ := c.ListTargets(ctx, c.Namespace) // The plan reports what fails here.
		for _, stage := range emptyStages(next.Set, targets) {
			c.Warn("the stage %s selects no Target, which apply refuses without --allow-empty-stage", stage)
		}
	}
	return planview.Of(ctx, &c.Reader, &c.controller, c.options, next)
}

func (c *planCommand) checkFlags(args []string) error {
	describes := slices.ContainsFunc([]string{"filename", "selector", "stage", "patches", "annotation"}, c.draft.flags.Changed)
	switch {
	case c.all == (len(args) == 1):
		return errors.New("pass either a NAME or --all")
	case c.all && describes:
		return errors.New("--all plans what is stored; to plan a change, pass a NAME")
	case c.draft.flags.Changed("target") && len(c.options.OnlyTargets) == 0:
		return errors.New("--target is empty; leave it out to plan all Targets")
	case c.allNamespaces && !c.all:
		return errors.New("-A goes with --all; for a NAME, pass -n")
	case c.draft.defaultNamespace != "" && len(c.draft.files) == 0:
		return errors.New("--default-namespace goes with -f")
	case slices.ContainsFunc([]string{"create-namespace", "create-only"}, c.draft.flags.Changed) && len(c.draft.files) == 0:
		return errors.New("--create-namespace and --create-only go with -f")
	default:
		return nil
	}
}

// readDraft returns what apply would submit or, without files, the stored bundle.
func (c *planCommand) readDraft(ctx context.Context, argument string) (*view.Draft, error) {
	ref, err := view.ParseReference(argument)
	if err != nil {
		return nil, err
	}
	if err := c.draft.readPatches(ctx, c.Session); err != nil {
		return nil, err
	}
	if len(c.draft.files) == 0 {
		current, err := c.Find(ctx, argument)
		if err != nil {
			return nil, err
		}
		return c.draft.storedDraft(ctx, c.Session, current)
	}
	manifests, err := readFiles(ctx, c.Session, c.draft.files)
	if err != nil {
		return nil, err
	}
	current, err := c.LookUp(ctx, ref)
	if err != nil {
		return nil, err
	}
	return c.draft.prepare(ctx, c.Session, ref, current, manifests, readStoredSecrets(ctx, c.Session, current, manifests))
}
