package bundles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/internal/steer"
	"github.com/graft/graft/internal/view"
)

var errPatchesNeedSet = errors.New("--patches is for a ManagedResourceSet, which --selector makes")

// readPatches reads the file of --patches, if there is one.
func (d *draftFlags) readPatches(ctx context.Context, s *session.Session) (err error) {
	switch {
	case !d.flags.Changed("patches"):
		return nil
	case d.patchFile == "": // An unset variable in a script must not change every cluster.
		return errors.New("--patches is empty; to remove all patches, name a file that holds []")
	case d.patchFile == "-" && slices.Contains(d.files, "-"):
		return errors.New("only one of -f and --patches can read standard input")
	}
	d.patches, err = interruptibly(ctx, func() (render.PatchFile, error) { return render.ReadPatchFile(d.patchFile, s.In) })
	for _, warning := range d.patches.Warnings {
		s.Note("%s", warning)
	}
	return err
}

// interruptibly gives up on an interrupt, which a read of standard input would not.
func interruptibly[T any](ctx context.Context, read func() (T, error)) (none T, _ error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case err := <-done:
		return result, err
	}
}

// applyToStored is apply without -f: the Set keeps its bundle.
func (c *applyCommand) applyToStored(ctx context.Context, argument string) error {
	var next *view.Draft
	var result applyResult
	if err := retry.OnError(steer.RaceBackoff, session.IsRace, func() (err error) {
		next, result.Result, err = c.submitToStored(ctx, argument)
		return err
	}); err != nil || next == nil {
		return cmp.Or(err, ctx.Err())
	}
	stored, err := c.ReadBundle(ctx, next.Subject)
	if err != nil {
		return err
	}
	result.ObjectName, result.Objects, result.Secrets = next.Name(), len(stored.Manifests), view.OrEmpty(view.SecretNames(next.Subject))
	return c.finish(ctx, next.Subject, result)
}

func (c *applyCommand) submitToStored(ctx context.Context, argument string) (*view.Draft, string, error) {
	current, err := c.Find(ctx, argument)
	switch {
	case err != nil:
		return nil, "", err
	case current.Set == nil:
		return nil, "", errPatchesNeedSet
	case current.Set.DeletionTimestamp != nil:
		return nil, "", fmt.Errorf("%s is being deleted, and takes no change", current.Name())
	}
	next, err := c.storedDraft(ctx, c.Session, current)
	if err != nil {
		return nil, "", err
	}
	if err := c.checkSet(ctx, current.Set, next); err != nil || equality.Semantic.DeepEqual(current.Set, next.Set) {
		return next, session.Unchanged, err
	}
	if err := write(ctx, client.NewDryRunClient(c.Source), current, next.Clone()); err != nil {
		return nil, "", err
	}
	c.claimAuthor(current, next)
	// The lock ties the patches to the bundle that they were checked against.
	return next, "configured", steer.Write(ctx, c.Source, next.Set, client.MergeFromWithOptions(current.Set, client.MergeFromWithOptimisticLock{}))
}

// storedDraft returns what the flags make of a subject that keeps its bundle.
func (d *draftFlags) storedDraft(ctx context.Context, s *session.Session, current view.Subject) (_ *view.Draft, err error) {
	if slices.ContainsFunc([]string{"create-namespace", "create-only"}, d.flags.Changed) || d.defaultNamespace != "" {
		return nil, errors.New("--default-namespace, --create-namespace and --create-only go with -f")
	}
	next := &view.Draft{PatchSources: d.patches.Sources}
	if next.Subject, err = d.describe(view.Reference{}, s.Namespace, current); err != nil || current.Object().GetDeletionTimestamp() != nil {
		return next, err
	}
	warnOfDroppedStages(s, current, next.Subject)
	next.RunsHooks = (*policyAnnotations(next.Subject))[hooksPolicy] == runHooks
	if next.Secrets, err = s.ReadSecrets(ctx, current); err == nil {
		warnOfRejection(s, next)
	}
	return next, err
}
