package managedresourceset

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/pkg/rollout"
)

// loadRevision adds the template's revision to a snapshot and makes its copies, or adds why it cannot.
func (r *reconciler) loadRevision(ctx context.Context, s *fleet.Snapshot, memory *memory) {
	var digests []string
	var errs []error
	read := map[string]secretDigest{}
	for _, name := range secretNames(s.Set.Spec.Template.Spec) {
		secret, err := r.digestSecret(ctx, client.ObjectKey{Namespace: s.Set.Namespace, Name: name}, memory.secrets[name])
		if err != nil {
			errs = append(errs, fmt.Errorf("cannot read Secret %s: %w", name, err))
		}
		read[name] = secret
		s.SecretVersions, digests = append(s.SecretVersions, secret.resourceVersion), append(digests, secret.digest)
	}
	if memory.secrets = read; len(errs) > 0 {
		s.Obstacle = &source.Problem{Reason: graftv1alpha1.ReasonCannotReadSecret, Err: errors.Join(errs...)}
	} else if fleet.Validate(s.Set) == nil {
		s.Revision = rollout.Revise(s.Set, digests)
		s.Obstacle = r.ensureCopies(ctx, s.Set, s.Revision, digests)
	}
}

func (r *reconciler) digestSecret(ctx context.Context, key client.ObjectKey, known secretDigest) (secretDigest, error) {
	if source.SecretUnchanged(ctx, r.cache, key, known.resourceVersion) {
		return known, nil
	}
	secret := &corev1.Secret{}
	if err := r.live.Get(ctx, key, secret); err != nil {
		return secretDigest{}, err
	}
	return secretDigest{secret.ResourceVersion, rollout.Digest(secret)}, nil
}

// ensureCopies makes the immutable Secrets of a revision, before any child names them.
func (r *reconciler) ensureCopies(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, revision graftv1alpha1.RevisionRecord, digests []string) *source.Problem {
	for i, name := range secretNames(revision.Template.Spec) {
		cached := source.SecretMetadata()
		if r.cache.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: name}, cached) == nil && metav1.IsControlledBy(cached, set) {
			continue
		}
		original := set.Spec.Template.Spec.SecretRefs[i].Name
		if err := r.copySecret(ctx, set, original, name, digests[i]); err != nil {
			return &source.Problem{Reason: graftv1alpha1.ReasonWriteFailed, Err: fmt.Errorf("cannot copy Secret %s to %s: %w", original, name, err)}
		}
	}
	return nil
}

func (r *reconciler) copySecret(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, from, to, digest string) error {
	original := &corev1.Secret{}
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: from}, original); err != nil {
		return err
	}
	if rollout.Digest(original) != digest {
		return source.ErrStale
	}
	err := r.client.Create(ctx, &corev1.Secret{ObjectMeta: rollout.OwnedBy(set, to), Immutable: new(true), Data: original.Data})
	if apierrors.IsAlreadyExists(err) {
		return r.adoptCopy(ctx, set, to, digest)
	}
	return source.WithoutDetails(err)
}

// adoptCopy takes a copy that has lost its owner or names an earlier Set, as after a restore from a backup.
func (r *reconciler) adoptCopy(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, name, digest string) error {
	existing := &corev1.Secret{}
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: name}, existing); err != nil {
		return err
	}
	if !metav1.IsControlledBy(existing, set) && (!isAdoptable(set, existing) || rollout.Digest(existing) != digest) {
		return errors.New("a Secret of that name has another owner or other content; delete it")
	}
	return r.adopt(ctx, set, existing.ObjectMeta)
}

func isAdoptable(set *graftv1alpha1.ManagedResourceSet, secret metav1.Object) bool {
	return metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: fleet.WithoutEarlierOwner(set, secret)}) == nil
}

func (r *reconciler) adopt(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, seen metav1.ObjectMeta) error {
	if !isAdoptable(set, &seen) {
		return nil
	}
	secret := &corev1.Secret{ObjectMeta: *seen.DeepCopy()}
	secret.OwnerReferences = append(fleet.WithoutEarlierOwner(set, secret), rollout.OwnedBy(set, seen.Name).OwnerReferences...)
	patch := client.MergeFromWithOptions(&corev1.Secret{ObjectMeta: seen}, client.MergeFromWithOptimisticLock{})
	return source.WithoutDetails(r.client.Patch(ctx, secret, patch))
}

// tidyCopies adopts the copies that the history or a child names or that a Target is about to get, and deletes those that not even the template does.
func (r *reconciler) tidyCopies(ctx context.Context, s fleet.Snapshot) error {
	set, children, copies := s.Set, s.Children, source.SecretMetadataList()
	if err := r.cache.List(ctx, copies, ofSet(client.ObjectKeyFromObject(set))...); err != nil {
		return err
	}
	inUse := sets.New[string]()
	for _, record := range set.Status.Revisions {
		inUse.Insert(secretNames(record.Template.Spec)...)
	}
	for _, values := range s.SecretValues {
		inUse.Insert(values.Copy)
	}
	for i := range children {
		inUse.Insert(secretNames(children[i].Spec)...)
		inUse.Insert(children[i].Annotations[graftv1alpha1.SecretValues])
		inUse.Insert(hooks.SecretsServing(&children[i])...)
	}
	for _, secret := range copies.Items {
		if inUse.Has(secret.Name) {
			if err := r.adopt(ctx, set, secret.ObjectMeta); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("cannot adopt Secret %s of a revision: %w", secret.Name, err)
			}
		} else if metav1.IsControlledBy(&secret, set) && !slices.Contains(secretNames(set.Spec.Template.Spec), secret.Name) {
			if err := r.deleteAsSeen(ctx, &corev1.Secret{ObjectMeta: secret.ObjectMeta}); err != nil {
				return fmt.Errorf("cannot delete Secret %s of an old revision: %w", secret.Name, err)
			}
		}
	}
	return nil
}

func secretNames(spec resourcesv1alpha1.ManagedResourceSpec) []string {
	names := make([]string, len(spec.SecretRefs))
	for i, ref := range spec.SecretRefs {
		names[i] = ref.Name
	}
	return names
}
