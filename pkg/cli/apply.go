package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/rollout"
)

// generationAnnotation is the generation that last took a packed Secret into use.
const generationAnnotation = graftv1alpha1.Prefix + "used-by-generation"

// raceBackoff is patient: the controller writes status all the time, so a conflict says little.
var raceBackoff = wait.Backoff{Steps: 10, Duration: 20 * time.Millisecond, Factor: 1.5, Jitter: 1}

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

func isRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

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

func (c *applyCommand) ensureSecret(ctx context.Context, secret *corev1.Secret) error {
	existing, err := fetch[corev1.Secret](ctx, c.source, client.ObjectKeyFromObject(secret))
	switch {
	case err != nil:
		return err
	case existing == nil:
		return client.IgnoreAlreadyExists(c.source.Create(ctx, secret.DeepCopy()))
	case !maps.EqualFunc(existing.Data, secret.Data, bytes.Equal):
		return fmt.Errorf("the Secret %s exists with other content than its name stands for; delete it, and apply again", secret.Name)
	default:
		return nil
	}
}

// claimSecrets lets the Secrets go when their subject does. It also settles a
// race with another apply's removeSuperseded: either this write defeats that
// one's precondition, or the Secret is found gone and made again.
func (c *applyCommand) claimSecrets(ctx context.Context, submitted *draft) error {
	owner, kind := submitted.object(), submitted.kind()
	for _, secret := range submitted.secrets {
		claimed := secret.DeepCopy()
		claimed.OwnerReferences = []metav1.OwnerReference{{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: owner.GetName(), UID: owner.GetUID()}}
		metav1.SetMetaDataAnnotation(&claimed.ObjectMeta, generationAnnotation, strconv.FormatInt(owner.GetGeneration(), 10))
		err := c.source.Patch(ctx, claimed, client.MergeFrom(secret))
		if apierrors.IsNotFound(err) {
			err = c.ensureSecret(ctx, claimed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// removeSuperseded deletes the Secrets that were packed for this name and that
// nothing refers to: those of earlier bundles, and of interrupted applies.
func (c *applyCommand) removeSuperseded(ctx context.Context, submitted subject) error {
	packed := metadataList(secretKind)
	if err := c.source.List(ctx, packed, client.InNamespace(c.namespace),
		client.MatchingLabels{bundleLabel: graftv1alpha1.LabelValue(submitted.object().GetName())}); err != nil {
		return err
	}
	others := slices.DeleteFunc(packed.Items, func(secret metav1.PartialObjectMetadata) bool { return !supersedes(submitted, &secret) })
	if len(others) == 0 {
		return nil
	}
	inUse, err := c.secretsInUse(ctx)
	if err != nil {
		return err
	}
	for _, secret := range others {
		if inUse.Has(secret.Name) {
			continue
		}
		err := c.source.Delete(ctx, &secret, client.Preconditions{UID: &secret.UID, ResourceVersion: &secret.ResourceVersion})
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

// supersedes tells a subject's earlier Secrets from those of a namesake of the
// other kind, which the user may have no right to see.
func supersedes(submitted subject, secret metav1.Object) bool {
	owner := submitted.object()
	isAnothers := slices.ContainsFunc(secret.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID != owner.GetUID() })
	isOfSet := secret.GetLabels()[graftv1alpha1.SetLabel] != "" || submitted.mr != nil && strings.HasPrefix(secret.GetName(), owner.GetName()+setSuffix)
	return !isAnothers && !isOfSet && !slices.Contains(secretNames(submitted), secret.GetName())
}

func (c *applyCommand) secretsInUse(ctx context.Context) (sets.Set[string], error) {
	subjects, err := c.listSubjects(ctx, c.namespace)
	inUse := sets.New[string]()
	for _, s := range subjects {
		inUse.Insert(secretNames(s)...)
	}
	return inUse, err
}

func secretNames(of subject) (names []string) {
	for _, ref := range of.spec().SecretRefs {
		names = append(names, ref.Name)
	}
	return names
}
