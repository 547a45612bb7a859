package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/policy"
)

// bundleLabel names, on a packed Secret, the ManagedResource or Set that it was packed for.
const bundleLabel = graftv1alpha1.Prefix + "bundle"

// defaultNamespaceAnnotation remembers --default-namespace on a ManagedResource
// or Set. It has its own prefix, as it is nothing to the controller.
const defaultNamespaceAnnotation = "cli." + graftv1alpha1.Prefix + "default-namespace"

// setSuffix keeps the Secrets of a Set apart from those of a ManagedResource of the same name.
const setSuffix = ".set"

// draftFlags describe a ManagedResource or Set. pack, apply and plan share
// them. What no flag mentions stays as it is, so that a forgotten --class or
// --selector moves nothing.
type draftFlags struct {
	flags            *pflag.FlagSet
	files            []string
	defaultNamespace string
	class, selector  string
	stages           []string
	progressDeadline time.Duration
	annotations      pairs
}

func (d *draftFlags) addTo(cmd *cobra.Command) {
	d.flags = cmd.Flags()
	d.flags.StringArrayVarP(&d.files, "filename", "f", nil, "file or folder of manifests, or - for standard input; repeatable")
	d.flags.StringVar(&d.defaultNamespace, "default-namespace", "", "namespace for the objects that name none (default: as last given, else default)")
	d.flags.StringVar(&d.class, "class", "", "class of the ManagedResource, which picks the cluster: a Target's name, for one")
	d.flags.StringVarP(&d.selector, "selector", "l", "", "make a ManagedResourceSet for the Targets with these labels; '' selects all")
	d.flags.StringArrayVar(&d.stages, "stage", nil, "update the Targets with these labels before the rest; repeatable, in order; '' for no stages")
	d.flags.DurationVar(&d.progressDeadline, "progress-deadline", 0, "how long a Target may take to become healthy before the rollout halts (default 10m)")
	d.flags.Var(&d.annotations, "annotation", "annotation for the ManagedResources, such as graft.dev/prune-limit=10; KEY- removes one; repeatable")
}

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

// describe returns what the flags make of the current subject, which may be zero.
func (d *draftFlags) describe(ref reference, namespace string, current subject) (subject, error) {
	if problems := validation.IsDNS1123Label(d.defaultNamespace); d.defaultNamespace != "" && len(problems) > 0 {
		return subject{}, fmt.Errorf("--default-namespace: %q is not the name of a namespace", d.defaultNamespace)
	}
	next, metadata := current.clone(), metav1.ObjectMeta{Namespace: namespace, Name: ref.name}
	switch {
	case !current.isZero():
	case d.flags.Changed("selector") && !ref.isResource:
		next.set = &graftv1alpha1.ManagedResourceSet{ObjectMeta: metadata}
	case ref.isSet:
		return next, errors.New("a new ManagedResourceSet needs --selector; '' selects all Targets")
	default:
		next.mr = &resourcesv1alpha1.ManagedResource{ObjectMeta: metadata}
	}
	if err := d.recordDefaultNamespace(next.object()); err != nil {
		return next, err
	}
	if next.set != nil {
		return next, d.describeSet(next.set)
	}
	return next, d.describeResource(next.mr)
}

// recordDefaultNamespace keeps a forgotten flag, or an unset variable, from moving the objects.
func (d *draftFlags) recordDefaultNamespace(object metav1.Object) error {
	switch recorded := object.GetAnnotations()[defaultNamespaceAnnotation]; {
	case d.defaultNamespace != "":
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{defaultNamespaceAnnotation: d.defaultNamespace}))
	case d.flags.Changed("default-namespace") && recorded != "" && recorded != metav1.NamespaceDefault:
		return fmt.Errorf("--default-namespace is empty; to move the objects out of %s, pass --default-namespace default", recorded)
	}
	return nil
}

func (d *draftFlags) describeResource(mr *resourcesv1alpha1.ManagedResource) error {
	switch {
	case d.flags.Changed("selector"):
		return fmt.Errorf("--selector is for a ManagedResourceSet, and %s is a ManagedResource; choose another name", mr.Name)
	case d.flags.Changed("stage") || d.flags.Changed("progress-deadline"):
		return errors.New("--stage and --progress-deadline are for a ManagedResourceSet, which --selector makes")
	case d.class != "" && len(validation.IsQualifiedName(resourcesv1alpha1.Finalizer(d.class))) > 0, d.class == resourcesv1alpha1.AllClasses:
		return fmt.Errorf("--class: %q cannot be a class: use at most 37 letters, digits, '-', '_' and '.'", d.class)
	case d.class != "":
		mr.Spec.Class = &d.class
	case d.flags.Changed("class") && mr.Class() != resourcesv1alpha1.DefaultClass:
		// An unset variable in a script must not empty a cluster.
		return fmt.Errorf("--class is empty; to move %s out of class %s, pass --class %s", mr.Name, mr.Class(), resourcesv1alpha1.DefaultClass)
	}
	return d.annotate(&mr.Annotations)
}

func (d *draftFlags) describeSet(set *graftv1alpha1.ManagedResourceSet) (err error) {
	if d.flags.Changed("class") {
		return errors.New("--class is for one cluster; a ManagedResourceSet picks its Targets by --selector")
	}
	if d.flags.Changed("selector") {
		if set.Spec.TargetSelector, err = parseSelector(d.selector); err != nil {
			return fmt.Errorf("--selector: %w", err)
		}
	}
	if d.flags.Changed("stage") {
		set.Spec.Rollout = cmp.Or(set.Spec.Rollout, &graftv1alpha1.Rollout{})
		if set.Spec.Rollout.Stages, err = parseStages(d.stages, set.Spec.Rollout.Stages); err != nil {
			return fmt.Errorf("--stage: %w", err)
		}
	}
	if d.flags.Changed("progress-deadline") {
		if d.progressDeadline <= 0 {
			return errors.New("--progress-deadline: use a positive duration, such as 10m")
		}
		set.Spec.Rollout = cmp.Or(set.Spec.Rollout, &graftv1alpha1.Rollout{})
		set.Spec.Rollout.ProgressDeadline = &metav1.Duration{Duration: d.progressDeadline}
	}
	return d.annotate(&set.Spec.Template.Metadata.Annotations)
}

func (d *draftFlags) annotate(annotations *map[string]string) error {
	*annotations = d.annotations.applyTo(*annotations)
	_, err := policy.Policies{}.ForResource(*annotations)
	return err
}
