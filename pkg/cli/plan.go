package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"github.com/graft/graft/internal/terminal"
)

type planCommand struct {
	*session
	draft              draftFlags
	controller         controllerFlags
	all, allNamespaces bool
	landscape
	// builtInUID asks once, and only if a plan for a Target needs it.
	builtInUID func() types.UID
}

func newPlanCommand(streams Streams) *cobra.Command {
	c := &planCommand{session: newSession(streams)}
	cmd := &cobra.Command{
		Use:   "plan NAME [-f FILE]",
		Short: "Show what apply would create, change and delete, without a write",
		Long: `Run the controller's own planner against the target, with every write as a dry run.

Without -f, it plans the stored bundle. For a Set, it plans each Target.
Exit code: 0 no change, 1 changes, conflicts or holds, 2 error.`,
		Example: `  helm template web ./chart | graft plan web -f -
  graft plan ingress                       # what is still to be rolled out or repaired
  graft plan --all -A --class seed         # what graft would do in place of Gardener's applier`,
		Args:              arguments("[NAME]"),
		ValidArgsFunction: c.completeNames(resourceKind, setKind),
		Annotations:       map[string]string{failsWithTwo: "true"},
	}
	c.draft.addTo(cmd)
	c.controller.addAll(cmd)
	c.addTargetFlags(cmd, builtInTarget)
	cmd.Flags().BoolVar(&c.all, "all", false, "plan the stored bundle of every ManagedResource, or with --class of those of one class")
	cmd.Flags().BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "with --all: of all namespaces")
	return c.bind(cmd, c.run)
}

func (c *planCommand) run(ctx context.Context, args []string) (err error) {
	if err := c.checkFlags(args); err != nil {
		return err
	}
	c.builtInUID = sync.OnceValue(func() types.UID { return c.identifyBuiltIn(ctx) })
	var jobs []job
	if c.all {
		jobs, err = c.jobsForAll(ctx)
	} else {
		jobs, err = c.jobsFor(ctx, args[0])
	}
	if err != nil {
		return err
	}
	c.log.Progress(terminal.Linef(terminal.Faint, "asking for dry runs of %s", count(len(jobs), "ManagedResource")))
	report := newPlanReport(inParallel(jobs, func(j job) resourcePlan { return c.preview(ctx, j) }))
	if err := ctx.Err(); err != nil {
		return err
	}
	return cmp.Or(c.print(report), report.exit())
}

func (c *planCommand) checkFlags(args []string) error {
	describes := slices.ContainsFunc([]string{"filename", "selector", "stage", "annotation"}, c.draft.flags.Changed)
	switch {
	case c.all == (len(args) == 1):
		return errors.New("pass either a NAME or --all")
	case c.all && describes:
		return errors.New("--all plans what is stored; to plan a change, pass a NAME")
	case c.allNamespaces && !c.all:
		return errors.New("-A goes with --all; for a NAME, pass -n")
	case c.draft.defaultNamespace != "" && len(c.draft.files) == 0:
		return errors.New("--default-namespace goes with -f")
	default:
		return nil
	}
}

func (c *planCommand) jobsForAll(ctx context.Context) (jobs []job, err error) {
	c.landscape, err = c.readLandscape(ctx)
	for _, mr := range c.resources {
		if (c.allNamespaces || mr.Namespace == c.session.namespace) && cmp.Or(c.draft.class, mr.Class()) == mr.Class() {
			jobs = append(jobs, c.jobsForResource(mr, nil)...)
		}
	}
	if err == nil && len(jobs) == 0 {
		c.warn("no ManagedResource was found to plan; -A covers all namespaces")
	}
	return jobs, err
}

func (c *planCommand) jobsFor(ctx context.Context, argument string) ([]job, error) {
	next, err := c.readDraft(ctx, argument)
	if err != nil {
		return nil, err
	}
	if c.landscape, err = c.readLandscape(ctx); err != nil {
		return nil, err
	}
	if next.mr != nil {
		return c.jobsForResource(next.mr, next), nil
	}
	children, err := c.childrenOf(ctx, next.set)
	if err != nil {
		return nil, err
	}
	jobs, err := c.jobsForSet(next, children)
	if err == nil && len(jobs) == 0 {
		c.warn("%s selects no Target", next.name())
	}
	return jobs, err
}

// readDraft returns what apply would submit or, without files, the stored bundle.
func (c *planCommand) readDraft(ctx context.Context, argument string) (*draft, error) {
	ref, err := parseReference(argument)
	if err != nil {
		return nil, err
	}
	if len(c.draft.files) == 0 {
		current, err := c.find(ctx, argument)
		if err != nil {
			return nil, err
		}
		next := &draft{}
		if next.subject, err = c.draft.describe(ref, c.session.namespace, current); err != nil || current.object().GetDeletionTimestamp() != nil {
			return next, err
		}
		next.secrets, err = c.readSecrets(ctx, current)
		return next, err
	}
	manifests, err := c.readFiles(ctx, c.draft.files)
	if err != nil {
		return nil, err
	}
	current, err := c.lookUp(ctx, ref)
	if err != nil {
		return nil, err
	}
	return c.prepare(&c.draft, ref, current, manifests)
}
