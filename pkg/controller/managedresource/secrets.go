package managedresource

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/bundle"
)

// readBundle reads and renders all of a ManagedResource's Secrets, and returns their versions. Its error is a *refusal.
func readBundle(ctx context.Context, live client.Reader, mr *resourcesv1alpha1.ManagedResource) (*bundle.Bundle, []string, error) {
	reader := &versionRecorder{Reader: live, versions: map[string]string{}}
	decoded, err := render.ReadToApply(ctx, reader, mr)
	_, isUnreadable := errors.AsType[*render.SecretError](err)
	switch located, isLocated := errors.AsType[*bundle.Error](err); {
	case err == nil:
		return decoded, reader.versionsOf(mr), nil
	case isUnreadable:
		return nil, nil, refuse(resourcesv1alpha1.ReasonCannotReadSecret, err)
	case isLocated && located.Incomplete:
		return nil, nil, refuse(resourcesv1alpha1.ReasonApplyFailed, err) // As Gardener reports it.
	default:
		return nil, nil, refuse(resourcesv1alpha1.ReasonDecodingFailed, err)
	}
}

// versionRecorder notes the resourceVersion of each Secret that is read through it.
type versionRecorder struct {
	client.Reader
	versions map[string]string
}

func (v *versionRecorder) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	err := v.Reader.Get(ctx, key, object, options...)
	v.versions[key.Name] = object.GetResourceVersion()
	return err
}

func (v *versionRecorder) versionsOf(mr *resourcesv1alpha1.ManagedResource) (versions []string) {
	for _, reference := range mr.Spec.SecretRefs {
		versions = append(versions, v.versions[reference.Name])
	}
	return versions
}

func inputsOf(ctx context.Context, reader client.Reader, mr *resourcesv1alpha1.ManagedResource) status.Inputs {
	return status.InputsOf(mr, secretVersions(ctx, reader, mr))
}

func secretVersions(ctx context.Context, reader client.Reader, mr *resourcesv1alpha1.ManagedResource) (versions []string) {
	for _, reference := range mr.Spec.SecretRefs {
		secret := source.SecretMetadata()
		// One that cannot be read has no version, which is a change as well.
		_ = source.GetMetadata(ctx, reader, client.ObjectKey{Namespace: mr.Namespace, Name: reference.Name}, secret)
		versions = append(versions, secret.ResourceVersion)
	}
	return versions
}
