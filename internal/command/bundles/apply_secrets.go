package bundles

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/view"
)

// generationAnnotation is the generation that last took a packed Secret into use.
const generationAnnotation = graftv1alpha1.Prefix + "used-by-generation"

func (c *applyCommand) ensureSecret(ctx context.Context, secret *corev1.Secret) error {
	existing, err := view.Fetch[corev1.Secret](ctx, c.Source, client.ObjectKeyFromObject(secret))
	switch {
	case err != nil:
		return err
	case existing == nil:
		return client.IgnoreAlreadyExists(c.Source.Create(ctx, secret.DeepCopy()))
	case !maps.EqualFunc(existing.Data, secret.Data, bytes.Equal):
		return fmt.Errorf("the Secret %s exists with other content than its name stands for; delete it, and apply again", secret.Name)
	default:
		return nil
	}
}

// claimSecrets lets the Secrets go when their subject does. It also settles a
// race with another apply's removeSuperseded: either this write defeats that
// one's precondition, or the Secret is found gone and made again.
func (c *applyCommand) claimSecrets(ctx context.Context, submitted *view.Draft) error {
	owner, kind := submitted.Object(), submitted.Kind()
	for _, secret := range submitted.Secrets {
		claimed := secret.DeepCopy()
		claimed.OwnerReferences = []metav1.OwnerReference{{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: owner.GetName(), UID: owner.GetUID()}}
		metav1.SetMetaDataAnnotation(&claimed.ObjectMeta, generationAnnotation, strconv.FormatInt(owner.GetGeneration(), 10))
		err := c.Source.Patch(ctx, claimed, client.MergeFrom(secret))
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
func (c *applyCommand) removeSuperseded(ctx context.Context, submitted view.Subject) error {
	packed := view.MetadataList(view.SecretKind)
	if err := c.Source.List(ctx, packed, client.InNamespace(c.Namespace),
		client.MatchingLabels{bundleLabel: graftv1alpha1.LabelValue(submitted.Object().GetName())}); err != nil {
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
		err := c.Source.Delete(ctx, &secret, client.Preconditions{UID: &secret.UID, ResourceVersion: &secret.ResourceVersion})
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

// supersedes tells a subject's earlier Secrets from those of a namesake of the
// other kind, which the user may have no right to see.
func supersedes(submitted view.Subject, secret metav1.Object) bool {
	owner := submitted.Object()
	isAnothers := slices.ContainsFunc(secret.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID != owner.GetUID() })
	isOfSet := secret.GetLabels()[graftv1alpha1.SetLabel] != "" || submitted.MR != nil && strings.HasPrefix(secret.GetName(), owner.GetName()+setSuffix)
	return !isAnothers && !isOfSet && !slices.Contains(view.SecretNames(submitted), secret.GetName())
}

func (c *applyCommand) secretsInUse(ctx context.Context) (sets.Set[string], error) {
	subjects, err := c.ListSubjects(ctx, c.Namespace)
	inUse := sets.New[string]()
	for _, s := range subjects {
		if inUse.Insert(view.SecretNames(s)...); s.MR != nil {
			inUse.Insert(hooks.SecretsServing(s.MR)...)
		}
	}
	return inUse, err
}
