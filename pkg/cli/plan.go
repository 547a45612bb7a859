package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/pkg/rollout"
)

type planCommand struct {
	*session
	draft              draftFlags
	controller         controllerFlags
	all, allNamespaces bool
	landscape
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

// job is one ManagedResource in one cluster.
type job struct {
	mr *resourcesv1alpha1.ManagedResource
	// draft has the bundle, or is nil for the stored one.
	draft *draft
	// leaves says that the ManagedResource is leaving the cluster.
	leaves bool
}

func (c *planCommand) run(ctx context.Context, args []string) (err error) {
	if err := c.checkFlags(args); err != nil {
		return err
	}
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

// jobsForResource has two jobs for a change of class: to leave one cluster, and to start anew in the other.
func (l landscape) jobsForResource(mr *resourcesv1alpha1.ManagedResource, next *draft) []job {
	switch {
	case mr.DeletionTimestamp != nil:
		return []job{{mr: mr, leaves: true}}
	case inventoryClass(mr) == mr.Class() || l.ignoresClassOf(mr):
		return []job{{mr: mr, draft: next}}
	default:
		arriving := mr.DeepCopy()
		arriving.Finalizers, arriving.Status = nil, resourcesv1alpha1.ManagedResourceStatus{}
		return []job{{mr: mr, leaves: true}, {mr: arriving, draft: next}}
	}
}

// jobsForSet plans the end of the rollout: every selected Target at the template, and the others left.
func (l landscape) jobsForSet(next *draft, children map[string]*resourcesv1alpha1.ManagedResource) (jobs []job, _ error) {
	set := next.set
	selected, err := set.Select(slices.DeleteFunc(slices.Clone(l.targets), func(t graftv1alpha1.Target) bool {
		return t.Namespace != set.Namespace || set.DeletionTimestamp != nil
	}))
	if err != nil {
		return nil, err
	}
	for _, t := range selected {
		child, err := rollout.Child(set, t, graftv1alpha1.RevisionRecord{Template: set.Spec.Template})
		if err != nil {
			return nil, err
		}
		if live := children[child.Name]; live != nil {
			child = rollout.Merge(live, child, templateOf(set, live))
			child.Status = live.Status
			delete(children, child.Name)
		}
		jobs = append(jobs, l.jobsForResource(child, next)...)
	}
	for _, name := range slices.Sorted(maps.Keys(children)) {
		child := children[name]
		if child.DeletionTimestamp == nil && set.DeletionTimestamp == nil && whenDeselected(set, l.targetOf(child)) != graftv1alpha1.Delete {
			child.Spec.KeepObjects = new(true)
		}
		jobs = append(jobs, job{mr: child, leaves: true})
	}
	return jobs, nil
}

// whenDeselected gives way to the choice of 'target remove'. The Target may be nil.
func whenDeselected(set *graftv1alpha1.ManagedResourceSet, t *graftv1alpha1.Target) graftv1alpha1.DeselectionPolicy {
	if t != nil && t.DeletionTimestamp != nil && metav1.HasAnnotation(t.ObjectMeta, graftv1alpha1.OnRemoval) {
		return graftv1alpha1.DeselectionPolicy(t.Annotations[graftv1alpha1.OnRemoval])
	}
	return set.Spec.WhenDeselected
}

func templateOf(set *graftv1alpha1.ManagedResourceSet, child *resourcesv1alpha1.ManagedResource) graftv1alpha1.TemplateMetadata {
	for _, record := range set.Status.Revisions {
		if record.Hash == child.Annotations[graftv1alpha1.Revision] {
			return record.Template.Metadata
		}
	}
	return graftv1alpha1.TemplateMetadata{}
}
