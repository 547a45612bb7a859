package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/rollout"
)

type applyCommand struct {
	*session
	draftFlags
	goal    goal
	timeout time.Duration
}

func newApplyCommand(streams Streams) *cobra.Command {
	c := &applyCommand{session: newSession(streams)}
	cmd := &cobra.Command{
		Use:   "apply NAME -f FILE",
		Short: "Pack manifests and hand them to the controller",
		Long: `Create or update a ManagedResource, or with --selector a ManagedResourceSet.

The manifests replace the whole bundle: an object that they lack is deleted.
'graft plan' shows that first. Settings that no flag mentions stay as they are.`,
		Example: `  helm template web ./chart | graft apply web -f - --wait
  graft apply web -f deploy/ --class eu-1 --wait=applied
  graft apply ingress -f deploy.yaml --selector env=prod --stage stage=canary --wait --timeout 30m`,
		Args:              arguments("NAME"),
		ValidArgsFunction: c.completeNames(resourceKind, setKind),
	}
	c.addTo(cmd)
	c.addTargetFlags(cmd, builtInTarget)
	cmd.Flags().Var(&c.goal, "wait", "wait until the objects are healthy and rolled out, or with --wait=applied until they are applied")
	cmd.Flags().Lookup("wait").NoOptDefVal = string(untilHealthy)
	cmd.Flags().DurationVar(&c.timeout, "timeout", 5*time.Minute, "how long to wait; 0 is without end")
	return c.bind(cmd, c.run)
}

// applyResult is the outcome, and the state that a wait ended in.
type applyResult struct {
	outcome
	Objects int      `json:"objects"`
	Secrets []string `json:"secrets"`
	State   state    `json:"state,omitempty"`
}

func (r applyResult) lines() []terminal.Line {
	return []terminal.Line{terminal.Linef(terminal.Plain, "%s %s, %s", r.objectName, r.Result, count(r.Objects, "object"))}
}

func (c *applyCommand) run(ctx context.Context, args []string) error {
	ref, err := parseReference(args[0])
	if err != nil {
		return err
	}
	manifests, err := c.readFiles(ctx, c.files)
	if err != nil {
		return err
	}
	var submitted *draft
	var result applyResult
	if err := retry.OnError(raceBackoff, isRace, func() (err error) {
		submitted, result.Result, err = c.submit(ctx, ref, manifests)
		return err
	}); err != nil || submitted == nil {
		return cmp.Or(err, ctx.Err())
	}
	result.objectName, result.Objects, result.Secrets = submitted.name(), len(submitted.packed), orEmpty(secretNames(submitted.subject))
	if err := c.claimSecrets(ctx, submitted); err != nil {
		return fmt.Errorf("%s has the new bundle, but its Secrets were not tidied; apply it again: %w", submitted.name(), err)
	}
	if err := c.removeSuperseded(ctx, submitted.subject); err != nil {
		c.warn("the previous Secrets were not removed: %v", err)
	}
	if submitted.set != nil {
		c.warnOfMissingValues(ctx, submitted)
	}
	return c.finish(ctx, submitted.subject, result)
}

// warnOfMissingValues says at once, and with the file, what a rollout would find
// only at that Target's turn. One Target's gap is no reason to keep the change from the others.
func (c *applyCommand) warnOfMissingValues(ctx context.Context, submitted *draft) {
	targets, _ := c.listTargets(ctx, c.namespace) // The Set's status reports what fails here.
	selected, _ := submitted.set.Select(targets)
	checked := sets.New[string]()
	for _, t := range selected {
		keys := strings.Join(slices.Sorted(maps.Keys(t.Spec.Values)), " ")
		child, err := rollout.Child(submitted.set, t, graftv1alpha1.RevisionRecord{Template: submitted.set.Spec.Template})
		if err != nil || checked.Has(keys) {
			continue
		}
		checked.Insert(keys)
		if _, err := submitted.decode(child); err != nil {
			c.warn("Target %s will fail: %v. %s sets one", t.Name, err, c.hint("target add "+t.Name+" --value KEY=VALUE"))
		}
	}
}

// finish prints text before the wait, and data after it, when the state is known.
func (c *applyCommand) finish(ctx context.Context, submitted subject, result applyResult) error {
	if c.goal == "" {
		return c.print(result)
	}
	if c.format == "" {
		c.out.Print(result.lines()...)
	}
	var err error
	result.State, err = c.await(ctx, submitted, result.Result != unchanged, c.goal, c.timeout)
	if c.format != "" {
		return cmp.Or(c.print(result), err)
	}
	if err == nil && result.State != graftv1alpha1.ReasonNoTargets {
		c.out.Printf(terminal.Green, "%s is %s", submitted.name(), c.goal)
	}
	return err
}

// submit switches bundles with one write, after the new Secrets exist. Wherever
// it is cut off, the subject has the old bundle or the new one.
func (c *applyCommand) submit(ctx context.Context, ref reference, manifests []bundle.Manifest) (*draft, string, error) {
	current, err := c.lookUp(ctx, ref)
	if err != nil {
		return nil, "", err
	}
	next, err := c.prepare(&c.draftFlags, ref, current, manifests)
	if err != nil {
		return nil, "", err
	}
	if err := c.checkMove(ctx, current, next.subject); err != nil {
		return nil, "", err
	}
	if err := write(ctx, client.NewDryRunClient(c.source), current, next.clone()); err != nil {
		return nil, "", err
	}
	for _, secret := range next.secrets {
		if err := c.ensureSecret(ctx, secret); err != nil {
			return nil, "", err
		}
	}
	if !current.isZero() && equality.Semantic.DeepEqual(current.object(), next.object()) {
		return next, unchanged, nil
	}
	if err := write(ctx, c.source, current, next.subject); err != nil {
		return nil, "", err
	}
	if current.isZero() {
		return next, "created", nil
	}
	if current.mr != nil && current.mr.Class() != next.mr.Class() {
		c.warn("the class was %s: the objects leave that cluster first", current.mr.Class())
	}
	return next, "configured", nil
}

// checkMove refuses a class that may be mistyped: the old cluster would be emptied, and no other filled.
func (c *applyCommand) checkMove(ctx context.Context, current, next subject) error {
	if current.mr == nil || current.mr.Class() == next.mr.Class() || len(current.mr.Status.Resources) == 0 {
		return nil
	}
	l, err := c.readLandscape(ctx)
	if err != nil {
		return err
	}
	if class := next.mr.Class(); !l.serves(c.namespace, class) {
		return fmt.Errorf("no Target has the class %s and no ManagedResource shows that it is served, so %s would only leave its cluster; "+
			`if the class is right, first run: kubectl patch mr %s -n %s --type merge -p '{"spec":{"class":"%[1]s"}}'`,
			class, current.name(), current.mr.Name, c.namespace)
	}
	return nil
}

// write sends a patch, which keeps fields that this build does not know, and
// which the controller's writes to the status do not get in the way of.
func write(ctx context.Context, to client.Client, current, next subject) error {
	if current.isZero() {
		return explainMissingKind(to.Create(ctx, next.object()))
	}
	base := current.clone()
	base.object().SetUID("") // That puts the UID into the patch, as a precondition.
	base.spec().SecretRefs = nil
	return to.Patch(ctx, next.object(), client.MergeFrom(base.object()))
}
