// Package bundles has the commands that take manifests: apply, plan and pack.
package bundles

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/await"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/steer"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/bundle"
)

type applyCommand struct {
	*session.Session
	draftFlags
	goal            await.Goal
	timeout         time.Duration
	allowEmptyStage bool
}

// Apply returns the command 'graft apply'.
func Apply(streams session.Streams) *cobra.Command {
	c := &applyCommand{Session: session.New(streams)}
	cmd := &cobra.Command{
		Use:   "apply NAME -f FILE",
		Short: "Pack manifests and hand them to the controller",
		Long: `Create or update a ManagedResource, or with --selector a ManagedResourceSet.

The manifests replace the whole bundle: an object that they lack is deleted.
'graft plan' shows that first. Settings that no flag mentions stay as they are.
A new bundle whose manifests have Helm's or Argo CD's hooks or waves runs them.

With --wait, the exit code is 1 for a failure, 3 if the revision was rolled back,
and 4 if the rollout waits for an approval or a window.`,
		Example: `  helm template web ./chart -n shop --include-crds | graft apply web -f - --default-namespace shop --create-namespace --wait
  graft apply web -f deploy/ --class eu-1 --wait=applied
  graft apply ingress -f deploy.yaml --selector env=prod --stage stage=canary --wait --timeout 30m
  graft apply ingress -f deploy.yaml --stage 'stage=canary;soak=10m' --stage 'env=prod;max=10%;approval' --on-failure rollback
  graft apply ingress --patches patches.yaml    # without -f, the Set keeps its bundle`,
		Args:              session.Arguments("NAME"),
		ValidArgsFunction: c.CompleteNames(view.ResourceKind, view.SetKind),
	}
	c.addTo(cmd)
	c.AddAuthorFlag(cmd)
	cmd.Flags().BoolVar(&c.allowEmptyStage, "allow-empty-stage", false, "go on although a stage selects no Target, and so tests nothing")
	c.AddTargetFlags(cmd, session.BuiltInTarget)
	cmd.Flags().Var(&c.goal, "wait", "wait until the objects are healthy and rolled out, or with --wait=applied until they are applied")
	cmd.Flags().Lookup("wait").NoOptDefVal = string(await.Healthy)
	cmd.Flags().DurationVar(&c.timeout, "timeout", 5*time.Minute, "how long to wait; 0 is without end")
	return c.Bind(cmd, c.run)
}

// applyResult is the outcome, and the state that a wait ended in.
type applyResult struct {
	session.Outcome
	Objects int        `json:"objects"`
	Secrets []string   `json:"secrets"`
	State   view.State `json:"state,omitempty"`
}

func (r applyResult) Lines() []terminal.Line {
	return []terminal.Line{terminal.Linef(terminal.Plain, "%s %s, %s", r.ObjectName, r.Result, view.Count(r.Objects, "object"))}
}

func (c *applyCommand) run(ctx context.Context, args []string) error {
	ref, err := view.ParseReference(args[0])
	if err != nil {
		return err
	}
	if err := c.readPatches(ctx, c.Session); err != nil {
		return err
	} else if c.patchFile != "" && len(c.files) == 0 {
		return c.applyToStored(ctx, args[0])
	}
	manifests, err := readFiles(ctx, c.Session, c.files)
	if err != nil {
		return err
	}
	var submitted *view.Draft
	var result applyResult
	if err := retry.OnError(steer.RaceBackoff, session.IsRace, func() (err error) {
		submitted, result.Result, err = c.submit(ctx, ref, manifests)
		return err
	}); err != nil || submitted == nil {
		return cmp.Or(err, ctx.Err())
	}
	result.ObjectName, result.Objects, result.Secrets = submitted.Name(), len(submitted.Packed), view.OrEmpty(view.SecretNames(submitted.Subject))
	if err := c.claimSecrets(ctx, submitted); err != nil {
		return fmt.Errorf("%s has the new bundle, but its Secrets were not tidied; apply it again: %w", submitted.Name(), err)
	}
	if err := c.removeSuperseded(ctx, submitted.Subject); err != nil {
		c.Warn("the previous Secrets were not removed: %v", err)
	}
	return c.finish(ctx, submitted.Subject, result)
}

// finish prints text before the wait, and data after it, when the state is known.
func (c *applyCommand) finish(ctx context.Context, submitted view.Subject, result applyResult) error {
	if c.goal == "" {
		return c.Print(result)
	}
	if c.Format == "" {
		c.Out.Print(result.Lines()...)
	}
	var err error
	result.State, err = await.Until(ctx, c.Session, submitted, result.Result != session.Unchanged, c.goal, c.timeout)
	if c.Format != "" {
		return cmp.Or(c.Print(result), err)
	}
	if err == nil && result.State != graftv1alpha1.ReasonNoTargets {
		c.Out.Printf(terminal.Green, "%s is %s", submitted.Name(), c.goal)
	}
	return err
}

// submit switches bundles with one write, after the new Secrets exist. Wherever
// it is cut off, the subject has the old bundle or the new one.
func (c *applyCommand) submit(ctx context.Context, ref view.Reference, manifests []bundle.Manifest) (*view.Draft, string, error) {
	current, err := c.LookUp(ctx, ref)
	if err != nil {
		return nil, "", err
	}
	stored := readStoredSecrets(ctx, c.Session, current, manifests)
	next, err := c.prepare(ctx, c.Session, ref, current, manifests, stored)
	if err != nil {
		return nil, "", err
	}
	if err := c.checkMove(ctx, current, next.Subject); err != nil {
		return nil, "", err
	}
	if err := write(ctx, client.NewDryRunClient(c.Source), current, next.Clone()); err != nil {
		return nil, "", err
	}
	if next.Set == nil {
		c.warnOfSuspensions(next.MR)
	} else if err := c.checkSet(ctx, current.Set, next); err != nil {
		return nil, "", err
	}
	c.warnOfChangedSecrets(ctx, next, stored)
	for _, secret := range next.Secrets {
		if err := c.ensureSecret(ctx, secret); err != nil {
			return nil, "", err
		}
	}
	if !current.IsZero() && equality.Semantic.DeepEqual(current.Object(), next.Object()) {
		return next, session.Unchanged, nil
	}
	c.claimAuthor(current, next)
	if err := write(ctx, c.Source, current, next.Subject); err != nil {
		return nil, "", err
	}
	if current.IsZero() {
		return next, "created", nil
	}
	if current.MR != nil && current.MR.Class() != next.MR.Class() {
		c.Warn("the class was %s: the objects leave that cluster first, unless the new class leads there too", current.MR.Class())
	}
	return next, "configured", nil
}

// claimAuthor leaves a Set's revision to its author, if the change makes no new one.
func (c *applyCommand) claimAuthor(current view.Subject, next *view.Draft) {
	if next.MR != nil {
		next.Annotate(graftv1alpha1.Author, c.Author())
	} else if current.Set == nil || !equality.Semantic.DeepEqual(current.Set.Spec.Template, next.Set.Spec.Template) ||
		!equality.Semantic.DeepEqual(current.Set.Spec.Patches, next.Set.Spec.Patches) {
		fleet.ClaimAuthor(next.Set, c.Author(), next.Secrets)
	}
}

// checkMove refuses a class that may be mistyped: the old cluster would be emptied, and no other filled.
func (c *applyCommand) checkMove(ctx context.Context, current, next view.Subject) error {
	if current.MR == nil || current.MR.Class() == next.MR.Class() || len(current.MR.Status.Resources) == 0 {
		return nil
	}
	l, err := c.ReadOverview(ctx)
	if err != nil {
		return err
	}
	if class := next.MR.Class(); !l.Serves(c.Namespace, class) {
		return fmt.Errorf("no Target has the class %s and no ManagedResource shows that it is served, so %s would only leave its cluster; "+
			`if the class is right, first run: kubectl patch mr %s -n %s --type merge -p '{"spec":{"class":"%[1]s"}}'`,
			class, current.Name(), current.MR.Name, c.Namespace)
	}
	return nil
}

// write sends a patch, which keeps fields that this build does not know, and
// which the controller's writes to the status do not get in the way of.
func write(ctx context.Context, to client.Client, current, next view.Subject) error {
	if current.IsZero() {
		return view.ExplainMissingKind(steer.Write(ctx, to, next.Object(), nil))
	}
	base := current.Clone()
	base.Object().SetUID("") // That puts the UID into the patch, as a precondition.
	base.Spec().SecretRefs = nil
	return steer.Write(ctx, to, next.Object(), client.MergeFrom(base.Object()))
}
