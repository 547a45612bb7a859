package view

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/bundle"
)

// Draft is a ManagedResource or Set as it is to be, and its Secrets.
type Draft struct {
	Subject
	Secrets []*corev1.Secret
	// Packed are the manifests with their places in the files. A stored bundle has none.
	Packed []bundle.Manifest
}

// Decode reads the draft as the controller will for one ManagedResource, but
// gives places in the files where there are any.
func (d *Draft) Decode(mr *resourcesv1alpha1.ManagedResource) ([]bundle.Manifest, error) {
	decoded, err := bundle.Decode(d.Secrets, mr.Annotations[graftv1alpha1.Values])
	if refusal, ok := errors.AsType[*bundle.Error](err); ok {
		refusal.Source = d.placeInFiles(refusal.Source)
	}
	if err != nil {
		return nil, err
	}
	if len(decoded.Manifests) == len(d.Packed) {
		for i := range decoded.Manifests {
			decoded.Manifests[i].Source = d.Packed[i].Source
		}
	}
	return decoded.Manifests, nil
}

func (d *Draft) placeInFiles(inSecret bundle.Source) bundle.Source {
	if stored, err := bundle.DecodeUnfilled(d.Secrets); err == nil && len(stored.Manifests) == len(d.Packed) {
		if i := slices.IndexFunc(stored.Manifests, func(m bundle.Manifest) bool { return m.Source == inSecret }); i >= 0 {
			return d.Packed[i].Source
		}
	}
	return inSecret
}
