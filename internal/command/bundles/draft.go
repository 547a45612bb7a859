package bundles

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/rollout"
)

// bundleLabel names, on a packed Secret, the ManagedResource or Set that it was packed for.
const bundleLabel = graftv1alpha1.Prefix + "bundle"

// setSuffix keeps the Secrets of a Set apart from those of a ManagedResource of the same name.
const setSuffix = ".set"

func readFiles(ctx context.Context, s *session.Session, paths []string) ([]bundle.Manifest, error) {
	if len(paths) == 0 {
		return nil, errors.New("name the manifests with -f FILE, -f FOLDER or -f - for standard input")
	}
	read, err := interruptibly(ctx, func() (*bundle.Bundle, error) { return bundle.ReadFiles(paths, s.In) })
	if err != nil {
		return nil, err
	}
	for _, warning := range read.Warnings {
		s.Note("%s", warning)
	}
	return read.Manifests, nil
}

// prepare returns what apply would submit.
func (d *draftFlags) prepare(ctx context.Context, s *session.Session, ref view.Reference, current view.Subject, manifests []bundle.Manifest, stored storedSecrets) (*view.Draft, error) {
	if !current.IsZero() {
		if current.Object().GetDeletionTimestamp() != nil {
			return nil, fmt.Errorf("%s is being deleted; apply it once it is gone. %s shows what it waits for", current.Name(), s.Hint("status "+ref.Name))
		}
		if set := view.SetOf(current.Object()); set != "" {
			return nil, fmt.Errorf("%s belongs to the ManagedResourceSet %s, which would undo the change; apply %[2]s instead", current.Name(), set)
		}
	}
	described, err := d.describe(ref, s.Namespace, current)
	if err != nil {
		return nil, err
	}
	warnOfDroppedStages(s, current, described)
	if current.IsZero() {
		turnHooksOn(s, described, manifests)
	}
	next, err := d.packInto(ctx, s, described, manifests, stored)
	if err != nil {
		return nil, err
	} else if next.Set != nil {
		next.PatchSources = d.patches.Sources
		warnOfRejection(s, next)
		return next, nil
	}
	filled, err := next.Decode(next.MR) // A placeholder without a value is refused here, with its file.
	if err == nil && next.RunsHooks {
		err = hooks.Validate(filled)
	}
	return next, err
}

// packInto puts the manifests into Secrets, and points a subject at them.
func (d *draftFlags) packInto(ctx context.Context, s *session.Session, to view.Subject, manifests []bundle.Manifest, stored storedSecrets) (*view.Draft, error) {
	manifests, warnings, err := d.markCreateOnly(to.Object(), manifests, stored)
	if err != nil {
		return nil, err
	}
	name, remembered := to.Object().GetName(), to.Object().GetAnnotations()
	options := bundle.PackOptions{
		Name: name, Namespace: to.Object().GetNamespace(),
		DefaultNamespace: remembered[defaultNamespaceAnnotation], CreateNamespaces: remembered[createNamespaceAnnotation] == "true",
	}
	if to.Set != nil {
		options.Name += setSuffix
	}
	if options.RunHooks, err = runsHooks(ctx, s, to, manifests); err != nil {
		return nil, err
	}
	packed, err := bundle.Pack(manifests, options)
	if err == nil && options.RunHooks {
		err = hooks.Validate(packed.Manifests)
	}
	if err != nil {
		return nil, err
	}
	for _, warning := range append(warnings, packed.Warnings...) {
		s.Warn("%s", warning)
	}
	to.Spec().SecretRefs = []corev1.LocalObjectReference{}
	for _, secret := range packed.Secrets {
		metav1.SetMetaDataLabel(&secret.ObjectMeta, bundleLabel, graftv1alpha1.LabelValue(name))
		to.Spec().SecretRefs = append(to.Spec().SecretRefs, corev1.LocalObjectReference{Name: secret.Name})
	}
	return &view.Draft{Subject: to, Secrets: packed.Secrets, Packed: packed.Manifests, RunsHooks: options.RunHooks}, nil
}

// warnOfRejection is for a draft that is the very revision that was rolled back.
func warnOfRejection(s *session.Session, next *view.Draft) {
	if next.Set == nil || !view.IsRejected(next.Set) {
		return
	}
	var digests []string
	for _, secret := range next.Secrets {
		digests = append(digests, rollout.Digest(secret))
	}
	if hash := next.Set.Status.RejectedRevision; rollout.Revise(next.Set, digests).Hash == hash {
		s.Warn("this is revision %d, which was rolled back, so no cluster gets it before %s", view.RevisionNumber(next.Set, hash), s.Hint("rollout retry "+next.Set.Name))
	}
}

func warnOfDroppedStages(s *session.Session, current, next view.Subject) {
	if current.Set == nil {
		return
	}
	for _, stage := range droppedStages(current.Set, next.Set) {
		s.Warn("--stage replaces all stages, and drops the stage %s; pass its selector too to keep it", describeStage(stage))
	}
}
