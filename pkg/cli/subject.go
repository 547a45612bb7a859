package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

var (
	resourceKind = resourcesv1alpha1.GroupVersion.WithKind(resourcesv1alpha1.Kind)
	setKind      = graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.SetKind)
	targetKind   = graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.TargetKind)
	secretKind   = corev1.SchemeGroupVersion.WithKind("Secret")
	claimKind    = corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim")
)

// subject is what a NAME stands for: a ManagedResource or a Set, never both.
type subject struct {
	mr  *resourcesv1alpha1.ManagedResource
	set *graftv1alpha1.ManagedResourceSet
}

func (s subject) isZero() bool { return s.mr == nil && s.set == nil }

func (s subject) object() client.Object {
	if s.set != nil {
		return s.set
	}
	return s.mr
}

func (s subject) kind() schema.GroupVersionKind {
	if s.set != nil {
		return setKind
	}
	return resourceKind
}

func (s subject) name() objectName { return nameOf(s.kind(), s.object()) }

func (s subject) spec() *resourcesv1alpha1.ManagedResourceSpec {
	if s.set != nil {
		return &s.set.Spec.Template.Spec
	}
	return &s.mr.Spec
}

func (s subject) clone() subject { return subject{s.mr.DeepCopy(), s.set.DeepCopy()} }

func nameOf(kind schema.GroupVersionKind, object metav1.Object) objectName {
	return objectName{kind.Group, kind.Kind, object.GetNamespace(), object.GetName()}
}

// reference is a NAME argument, which may start with a kind as in kubectl.
type reference struct {
	name              string
	isResource, isSet bool
}

func parseReference(argument string) (reference, error) {
	ref := reference{name: argument}
	if kind, name, found := strings.Cut(argument, "/"); found {
		kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
		ref = reference{
			name:       name,
			isResource: slices.Contains([]string{"mr", "managedresource", "managedresources"}, kind),
			isSet:      slices.Contains([]string{"mrs", "set", "managedresourceset", "managedresourcesets"}, kind),
		}
		if !ref.isResource && !ref.isSet {
			return ref, fmt.Errorf("%q is not NAME, mr/NAME or mrs/NAME; a namespace goes after -n", argument)
		}
	}
	return ref, checkName(ref.name)
}

func checkName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q is not a valid name: use at most 253 lower-case letters, digits, '-' and '.'", name)
	}
	return nil
}

// lookUp returns the zero subject if nothing has that name.
func (s *session) lookUp(ctx context.Context, ref reference) (found subject, err error) {
	if !ref.isSet {
		if found.mr, err = fetch[resourcesv1alpha1.ManagedResource](ctx, s.source, s.key(ref.name)); err != nil {
			return found, err
		}
	}
	if !ref.isResource {
		// Many have the right to ManagedResources and none to Sets.
		found.set, err = fetch[graftv1alpha1.ManagedResourceSet](ctx, s.source, s.key(ref.name))
		if err != nil && (ref.isSet || !apierrors.IsForbidden(err)) {
			return found, err
		}
	}
	if found.mr != nil && found.set != nil {
		return subject{}, fmt.Errorf("a ManagedResource and a ManagedResourceSet are both named %[1]s; say mr/%[1]s or mrs/%[1]s", ref.name)
	}
	return found, nil
}

// find returns the subject that an argument names, which has to exist.
func (s *session) find(ctx context.Context, argument string) (subject, error) {
	ref, err := parseReference(argument)
	if err != nil {
		return subject{}, err
	}
	found, err := s.lookUp(ctx, ref)
	if err == nil && found.isZero() {
		err = fmt.Errorf("there is no ManagedResource or ManagedResourceSet %s in the namespace %s; 'graft status -A' lists them all", argument, s.namespace)
	}
	return found, err
}

// listSubjects returns the Sets, and the ManagedResources that belong to none.
func (s *session) listSubjects(ctx context.Context, namespace string) (subjects []subject, _ error) {
	noChild, _ := labels.Parse("!" + graftv1alpha1.SetLabel)
	resources, err := s.listResources(ctx, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: noChild})
	if err != nil {
		return nil, err
	}
	for _, mr := range resources {
		subjects = append(subjects, subject{mr: mr})
	}
	all, err := s.listSets(ctx, namespace)
	for i := range all {
		subjects = append(subjects, subject{set: &all[i]})
	}
	return subjects, err
}

func secretNames(of subject) (names []string) {
	for _, ref := range of.spec().SecretRefs {
		names = append(names, ref.Name)
	}
	return names
}
