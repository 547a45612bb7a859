package managedresource

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/bundle"
)

// readBundle reads and decodes all of a ManagedResource's Secrets. Its error is a *refusal.
func readBundle(ctx context.Context, live client.Reader, mr *resourcesv1alpha1.ManagedResource) (*bundle.Bundle, error) {
	secrets := make([]*corev1.Secret, len(mr.Spec.SecretRefs))
	for i, reference := range mr.Spec.SecretRefs {
		name := client.ObjectKey{Namespace: mr.Namespace, Name: reference.Name}
		secrets[i] = &corev1.Secret{}
		if err := live.Get(ctx, name, secrets[i]); apierrors.IsNotFound(err) {
			return nil, refuse(resourcesv1alpha1.ReasonCannotReadSecret, fmt.Errorf("the Secret %s was not found; create it, or remove it from spec.secretRefs", name))
		} else if err != nil {
			return nil, refuse(resourcesv1alpha1.ReasonCannotReadSecret, fmt.Errorf("cannot read the Secret %s: %w", name, err))
		}
	}
	decoded, err := bundle.Decode(secrets, mr.Annotations[graftv1alpha1.Values])
	if located := new(bundle.Error); errors.As(err, &located) && located.Incomplete {
		return nil, refuse(resourcesv1alpha1.ReasonApplyFailed, err) // As Gardener reports it.
	} else if err != nil {
		return nil, refuse(resourcesv1alpha1.ReasonDecodingFailed, err)
	}
	return decoded, nil
}

// inputsOf returns a text that changes whenever the desired objects may have.
func inputsOf(ctx context.Context, reader client.Reader, mr *resourcesv1alpha1.ManagedResource) string {
	parts := []string{fmt.Sprint(mr.UID, mr.Generation), mr.Annotations[graftv1alpha1.Values], mr.Annotations[resourcesv1alpha1.Ignore]}
	for _, reference := range mr.Spec.SecretRefs {
		var secret metav1.PartialObjectMetadata
		secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
		// One that cannot be read has no version, which is a change as well.
		_ = reader.Get(ctx, client.ObjectKey{Namespace: mr.Namespace, Name: reference.Name}, &secret)
		parts = append(parts, secret.ResourceVersion)
	}
	return strings.Join(parts, "\x00")
}
