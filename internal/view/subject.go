package view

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
	"github.com/graft/graft/internal/fleet"
)

// The kinds that commands read.
var (
	ResourceKind = resourcesv1alpha1.GroupVersion.WithKind(resourcesv1alpha1.Kind)
	SetKind      = graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.SetKind)
	TargetKind   = graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.TargetKind)
	SecretKind   = corev1.SchemeGroupVersion.WithKind("Secret")
)

// Subject is what a NAME stands for: a ManagedResource or a Set, never both.
type Subject struct {
	MR  *resourcesv1alpha1.ManagedResource
	Set *graftv1alpha1.ManagedResourceSet
}

func (s Subject) IsZero() bool { return s.MR == nil && s.Set == nil }

func (s Subject) Object() client.Object {
	if s.Set != nil {
		return s.Set
	}
	return s.MR
}

func (s Subject) Kind() schema.GroupVersionKind {
	if s.Set != nil {
		return SetKind
	}
	return ResourceKind
}

func (s Subject) Name() ObjectName { return NameOf(s.Kind(), s.Object()) }

func (s Subject) Spec() *resourcesv1alpha1.ManagedResourceSpec {
	if s.Set != nil {
		return &s.Set.Spec.Template.Spec
	}
	return &s.MR.Spec
}

func (s Subject) Clone() Subject { return Subject{s.MR.DeepCopy(), s.Set.DeepCopy()} }

// NameOf returns an object's identity.
func NameOf(kind schema.GroupVersionKind, object metav1.Object) ObjectName {
	return ObjectName{kind.Group, kind.Kind, object.GetNamespace(), object.GetName()}
}

// Reference is a NAME argument, which may start with a kind as in kubectl.
type Reference struct {
	Name              string
	IsResource, IsSet bool
}

// ParseReference reads NAME, mr/NAME or mrs/NAME.
func ParseReference(argument string) (Reference, error) {
	ref := Reference{Name: argument}
	if kind, name, found := strings.Cut(argument, "/"); found {
		kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
		ref = Reference{
			Name:       name,
			IsResource: slices.Contains([]string{"mr", "managedresource", "managedresources"}, kind),
			IsSet:      slices.Contains([]string{"mrs", "set", "managedresourceset", "managedresourcesets"}, kind),
		}
		if !ref.IsResource && !ref.IsSet {
			return ref, fmt.Errorf("%q is not NAME, mr/NAME or mrs/NAME; a namespace goes after -n", argument)
		}
	}
	return ref, CheckName(ref.Name)
}

// CheckName refuses what cannot be the name of an object.
func CheckName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q is not a valid name: use at most 253 lower-case letters, digits, '-' and '.'", name)
	}
	return nil
}

// LookUp returns the zero subject if nothing has that name.
func (r *Reader) LookUp(ctx context.Context, ref Reference) (found Subject, err error) {
	if !ref.IsSet {
		if found.MR, err = Fetch[resourcesv1alpha1.ManagedResource](ctx, r.Client, r.Key(ref.Name)); err != nil {
			return found, err
		}
	}
	if !ref.IsResource {
		// Many have the right to ManagedResources and none to Sets.
		found.Set, err = Fetch[graftv1alpha1.ManagedResourceSet](ctx, r.Client, r.Key(ref.Name))
		if err != nil && (ref.IsSet || !apierrors.IsForbidden(err)) {
			return found, err
		}
	}
	if found.MR != nil && found.Set != nil {
		return Subject{}, fmt.Errorf("a ManagedResource and a ManagedResourceSet are both named %[1]s; say mr/%[1]s or mrs/%[1]s", ref.Name)
	}
	return found, nil
}

// Find returns the subject that an argument names, which has to exist.
func (r *Reader) Find(ctx context.Context, argument string) (Subject, error) {
	ref, err := ParseReference(argument)
	if err != nil {
		return Subject{}, err
	}
	found, err := r.LookUp(ctx, ref)
	if err == nil && found.IsZero() {
		err = fmt.Errorf("there is no ManagedResource or ManagedResourceSet %s in the namespace %s; 'graft status -A' lists them all", argument, r.Namespace)
	}
	return found, err
}

// ListSubjects returns the Sets, and the ManagedResources that belong to none.
func (r *Reader) ListSubjects(ctx context.Context, namespace string) (subjects []Subject, _ error) {
	noChild, _ := labels.Parse("!" + graftv1alpha1.SetLabel)
	resources, err := r.ListResources(ctx, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: noChild})
	if err != nil {
		return nil, err
	}
	for _, mr := range resources {
		subjects = append(subjects, Subject{MR: mr})
	}
	all, err := r.ListSets(ctx, namespace)
	for i := range all {
		subjects = append(subjects, Subject{Set: &all[i]})
	}
	return subjects, err
}

// SecretNames returns the Secrets that hold a bundle.
func SecretNames(of Subject) (names []string) {
	for _, ref := range of.Spec().SecretRefs {
		names = append(names, ref.Name)
	}
	return names
}

// RevisionNumber is 0 for a revision that a Set's history lacks.
func RevisionNumber(set *graftv1alpha1.ManagedResourceSet, hash string) int64 {
	record, _ := fleet.RevisionOf(set, hash)
	return record.Number
}

// Reread returns a subject as it is now, or the zero subject if it has gone or been replaced.
func (r *Reader) Reread(ctx context.Context, of Subject) (latest Subject, err error) {
	if key := client.ObjectKeyFromObject(of.Object()); of.Set != nil {
		latest.Set, err = Fetch[graftv1alpha1.ManagedResourceSet](ctx, r.Client, key)
	} else {
		latest.MR, err = Fetch[resourcesv1alpha1.ManagedResource](ctx, r.Client, key)
	}
	if latest.IsZero() || latest.Object().GetUID() != of.Object().GetUID() {
		return Subject{}, err
	}
	return latest, nil
}

// Annotate sets an annotation on the subject itself, and not on a Set's template.
func (s Subject) Annotate(key, value string) {
	s.Object().SetAnnotations(labels.Merge(s.Object().GetAnnotations(), labels.Set{key: value}))
}
