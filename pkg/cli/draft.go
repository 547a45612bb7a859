package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/bundle"
)

// bundleLabel names, on a packed Secret, the ManagedResource or Set that it was packed for.
const bundleLabel = graftv1alpha1.Prefix + "bundle"

// setSuffix keeps the Secrets of a Set apart from those of a ManagedResource of the same name.
const setSuffix = ".set"

// draft is a ManagedResource or Set as it is to be, and its Secrets.
type draft struct {
	subject
	secrets []*corev1.Secret
	// packed are the manifests with their places in the files. A stored bundle has none.
	packed []bundle.Manifest
}

// readFiles gives up on an interrupt, which a read of standard input would not.
func (s *session) readFiles(ctx context.Context, paths []string) ([]bundle.Manifest, error) {
	if len(paths) == 0 {
		return nil, errors.New("name the manifests with -f FILE, -f FOLDER or -f - for standard input")
	}
	var read *bundle.Bundle
	done := make(chan error, 1)
	go func() {
		var err error
		read, err = bundle.ReadFiles(paths, s.in)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-done:
		if err != nil {
			return nil, err
		}
	}
	for _, warning := range read.Warnings {
		s.note("%s", warning)
	}
	return read.Manifests, nil
}

// prepare returns what apply would submit.
func (s *session) prepare(flags *draftFlags, ref reference, current subject, manifests []bundle.Manifest) (*draft, error) {
	if !current.isZero() {
		if current.object().GetDeletionTimestamp() != nil {
			return nil, fmt.Errorf("%s is being deleted; apply it once it is gone. %s shows what it waits for", current.name(), s.hint("status "+ref.name))
		}
		if set := setOf(current.object()); set != "" {
			return nil, fmt.Errorf("%s belongs to the ManagedResourceSet %s, which would undo the change; apply %[2]s instead", current.name(), set)
		}
	}
	described, err := flags.describe(ref, s.namespace, current)
	if err != nil {
		return nil, err
	}
	next, err := s.pack(described, manifests)
	if err == nil && next.mr != nil {
		_, err = next.decode(next.mr) // A placeholder without a value is refused here, with its file.
	}
	return next, err
}

// pack puts the manifests into Secrets, and points a subject at them.
func (s *session) pack(to subject, manifests []bundle.Manifest) (*draft, error) {
	name := to.object().GetName()
	options := bundle.PackOptions{Name: name, Namespace: to.object().GetNamespace(), DefaultNamespace: to.object().GetAnnotations()[defaultNamespaceAnnotation]}
	if to.set != nil {
		options.Name += setSuffix
	} else if salt := saltOf(to.mr); salt != "" {
		options.Name += "-" + salt
	}
	packed, err := bundle.Pack(manifests, options)
	if err != nil {
		return nil, err
	}
	for _, warning := range packed.Warnings {
		s.warn("%s", warning)
	}
	to.spec().SecretRefs = []corev1.LocalObjectReference{}
	for _, secret := range packed.Secrets {
		metav1.SetMetaDataLabel(&secret.ObjectMeta, bundleLabel, graftv1alpha1.LabelValue(name))
		to.spec().SecretRefs = append(to.spec().SecretRefs, corev1.LocalObjectReference{Name: secret.Name})
	}
	return &draft{subject: to, secrets: packed.Secrets, packed: packed.Manifests}, nil
}

// saltOf goes into the names of the Secrets. New values or policies then make
// a new generation, and a wait can tell their status from the previous one.
func saltOf(mr *resourcesv1alpha1.ManagedResource) string {
	chosen := maps.Clone(mr.Annotations)
	maps.DeleteFunc(chosen, func(key, _ string) bool {
		return !strings.HasPrefix(key, graftv1alpha1.Prefix) || key == graftv1alpha1.Origin || key == graftv1alpha1.ControllerFlags
	})
	if len(chosen) == 0 {
		return ""
	}
	return fmt.Sprintf("%.3x", sha256.Sum256(fmt.Appendf(nil, "%q", chosen)))
}

// decode reads the draft as the controller will for one ManagedResource, but
// gives places in the files where there are any.
func (d *draft) decode(mr *resourcesv1alpha1.ManagedResource) ([]bundle.Manifest, error) {
	decoded, err := bundle.Decode(d.secrets, mr.Annotations[graftv1alpha1.Values])
	if refusal, ok := errors.AsType[*bundle.Error](err); ok {
		refusal.Source = d.placeInFiles(refusal.Source)
	}
	if err != nil {
		return nil, err
	}
	if len(decoded.Manifests) == len(d.packed) {
		for i := range decoded.Manifests {
			decoded.Manifests[i].Source = d.packed[i].Source
		}
	}
	return decoded.Manifests, nil
}

func (d *draft) placeInFiles(inSecret bundle.Source) bundle.Source {
	if stored, err := bundle.DecodeUnfilled(d.secrets); err == nil && len(stored.Manifests) == len(d.packed) {
		if i := slices.IndexFunc(stored.Manifests, func(m bundle.Manifest) bool { return m.Source == inSecret }); i >= 0 {
			return d.packed[i].Source
		}
	}
	return inSecret
}
