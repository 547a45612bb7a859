package managedresourceset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/budget"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/internal/source"
)

// loadDifferences checks a revision's patches, and adds the Targets' secret values to a snapshot.
func (r *reconciler) loadDifferences(ctx context.Context, s *fleet.Snapshot, memory *memory) error {
	selected, _ := s.Set.Select(s.Targets) // The plan reports a broken selector.
	referring := slices.DeleteFunc(slices.Clone(selected), func(t *graftv1alpha1.Target) bool { return t.Spec.SecretValuesRef == nil })
	isChecked := s.Obstacle == nil && s.Revision.Hash != "" && len(s.Set.Spec.Patches)+len(referring) > 0
	if isChecked {
		switch err := r.checkRevision(ctx, s.Set, s.Revision, selected, &memory.newest); {
		case errors.Is(err, budget.ErrNoRoom):
			return err
		case errors.As(err, new(*render.SpecError)):
			s.Obstacle = &source.Problem{Reason: graftv1alpha1.ReasonInvalidSpec, Err: err}
		case err != nil:
			s.Obstacle = &source.Problem{Reason: graftv1alpha1.ReasonCannotReadSecret, Err: err}
		case !memory.newest.UsesSecretValues():
			s.WithoutSecretValues = []string{s.Revision.Hash}
		}
	}
	held := fleet.HeldCopies(s.Children)
	isNeeded := len(held) > 0 || isChecked && s.Obstacle == nil && len(s.WithoutSecretValues) == 0
	if stable, mayReturn := fleet.MayReturnTo(s.Set); mayReturn && len(referring) > 0 && stable.Hash != s.Revision.Hash {
		switch err := r.checkRevision(ctx, s.Set, stable, nil, &memory.stable); {
		case err == nil && !memory.stable.UsesSecretValues():
			s.WithoutSecretValues = append(s.WithoutSecretValues, stable.Hash)
		case err == nil || apierrors.IsNotFound(err) || isMalformed(err):
			isNeeded = true
		default:
			return err
		}
	}
	copies := make([]knownCopy, len(referring))
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), parallelWrites, len(referring), func(i int) {
		if target := referring[i]; isNeeded {
			copies[i] = r.ensureValuesCopy(ctx, s.Set, target, held[graftv1alpha1.ChildName(s.Set.Name, target)], memory.copies[target.Name])
		} else {
			copies[i].version = r.cachedVersion(ctx, target.Namespace, target.Spec.SecretValuesRef.Name)
		}
	})
	s.SecretValues, memory.copies = map[string]fleet.SecretValues{}, map[string]knownCopy{}
	for i, target := range referring {
		s.SecretValues[target.Name], memory.copies[target.Name] = copies[i].SecretValues, copies[i]
		s.SecretVersions = append(s.SecretVersions, copies[i].version)
	}
	return nil
}

func (r *reconciler) checkRevision(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, revision graftv1alpha1.RevisionRecord, selected []*graftv1alpha1.Target, known *checked) error {
	if known.hash != revision.Hash {
		*known = checked{render.Checker{Policies: r.Policies}, revision.Hash}
	}
	atRevision := &graftv1alpha1.ManagedResourceSet{Spec: graftv1alpha1.ManagedResourceSetSpec{Template: revision.Template, Patches: revision.Patches}}
	ctx, lease := r.budget.Begin(ctx, client.ObjectKeyFromObject(set))
	defer lease.End()
	defer budget.StartReading(ctx)()
	// The copies cannot change, and the children find them parsed.
	return known.Check(atRevision, selected, sync.OnceValues(func() (*render.Loaded, error) {
		return render.Load(ctx, r.live, set.Namespace, revision.Template.Spec.SecretRefs, true)
	}))
}

// cachedVersion is "" for a Secret that is missing.
func (r *reconciler) cachedVersion(ctx context.Context, namespace, name string) string {
	secret := source.SecretMetadata()
	_ = r.cache.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, secret)
	return secret.ResourceVersion
}

// ensureValuesCopy makes the copy of a Target's secret values, unless its child has one with the same.
func (r *reconciler) ensureValuesCopy(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, target *graftv1alpha1.Target, held string, known knownCopy) knownCopy {
	original := client.ObjectKey{Namespace: set.Namespace, Name: target.Spec.SecretValuesRef.Name}
	if known.Copy != "" && known.original == original.Name && (held == known.held || held == known.Copy) &&
		source.SecretUnchanged(ctx, r.cache, original, known.version) && r.cachedVersion(ctx, set.Namespace, known.Copy) != "" {
		return known
	}
	failed := func(reason string, err error) knownCopy {
		problem := &graftv1alpha1.Failure{Target: target.Name, Reason: reason, Message: "its secret values: " + err.Error()}
		return knownCopy{SecretValues: fleet.SecretValues{Problem: problem}, version: r.cachedVersion(ctx, set.Namespace, original.Name), retry: !apierrors.IsNotFound(err)}
	}
	next, err := render.NextCopy(ctx, r.live, set, target, held)
	if err != nil {
		return failed(graftv1alpha1.ReasonCannotReadSecret, err)
	}
	if next.UID == "" && known.Copy != "" && known.Copy != held {
		// A copy that waits for its turn stays, or an edit of the original's metadata would void an Approval.
		if waiting, err := render.NextCopy(ctx, r.live, set, target, known.Copy); err == nil && waiting.UID != "" {
			next = waiting
		}
	}
	if next.UID == "" {
		if err := r.createValuesCopy(ctx, set, next.Secret); err != nil {
			return failed(graftv1alpha1.ReasonWriteFailed, fmt.Errorf("cannot copy Secret %s to %s: %w", original.Name, next.Name, err))
		}
	}
	return knownCopy{SecretValues: fleet.SecretValues{Copy: next.Name}, original: original.Name, version: next.OriginalVersion, held: held}
}

func (r *reconciler) createValuesCopy(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, next *corev1.Secret) error {
	err := r.client.Create(ctx, next.DeepCopy())
	if refusal, isAnswer := errors.AsType[*apierrors.StatusError](err); !isAnswer {
		return err
	} else if !apierrors.IsAlreadyExists(err) { // A webhook may quote the data, with any code.
		return fmt.Errorf("the server answered %d %s; check graft's rights, and the namespace's quota and admission policies", refusal.ErrStatus.Code, apierrors.ReasonForError(err))
	}
	existing := &corev1.Secret{}
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(next), existing); err != nil {
		return err
	}
	if !render.SameValues(next, existing) {
		return errors.New("a Secret of that name has other content; delete it")
	}
	return r.adopt(ctx, set, existing.ObjectMeta)
}
