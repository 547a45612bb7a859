package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/bundle"
)

var errNotInstalled = errors.New("the source cluster does not serve graft's kinds; check the context, or install graft there")

// fetch returns nil for an object that does not exist.
func fetch[T any, P interface {
	*T
	client.Object
}](ctx context.Context, from client.Reader, key client.ObjectKey) (P, error) {
	object := P(new(T))
	if err := from.Get(ctx, key, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// explainMissingKind words the 404 that names no object.
func explainMissingKind(err error) error {
	if apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err) {
		return errNotInstalled
	}
	return err
}

func metadataList(kind schema.GroupVersionKind) *metav1.PartialObjectMetadataList {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return list
}

// listResources pages, since each ManagedResource may hold a large inventory.
func (s *session) listResources(ctx context.Context, options ...client.ListOption) (all []*resourcesv1alpha1.ManagedResource, _ error) {
	for next := ""; ; {
		var page resourcesv1alpha1.ManagedResourceList
		if err := s.source.List(ctx, &page, append(slices.Clip(options), client.Limit(250), client.Continue(next))...); err != nil {
			return nil, explainMissingKind(err)
		}
		for i := range page.Items {
			all = append(all, &page.Items[i])
		}
		if next = page.Continue; next == "" {
			return all, nil
		}
	}
}

// listSets and listTargets find none where graft runs without them.
func (s *session) listSets(ctx context.Context, namespace string) ([]graftv1alpha1.ManagedResourceSet, error) {
	var list graftv1alpha1.ManagedResourceSetList
	err := s.listOptional(ctx, &list, namespace, "ManagedResourceSets")
	return list.Items, err
}

func (s *session) listTargets(ctx context.Context, namespace string) ([]graftv1alpha1.Target, error) {
	var list graftv1alpha1.TargetList
	err := s.listOptional(ctx, &list, namespace, "Targets")
	return list.Items, err
}

func (s *session) listOptional(ctx context.Context, list client.ObjectList, namespace, kinds string) error {
	err := s.source.List(ctx, list, client.InNamespace(namespace))
	if apierrors.IsForbidden(err) {
		s.note("assuming that there are no %s, as you may not list them", kinds)
		return nil
	}
	return client.IgnoreNotFound(err)
}

// childrenOf returns a Set's ManagedResources by name.
func (s *session) childrenOf(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) (map[string]*resourcesv1alpha1.ManagedResource, error) {
	labelled, err := s.listResources(ctx, client.InNamespace(set.Namespace), client.MatchingLabels{graftv1alpha1.SetLabel: graftv1alpha1.LabelValue(set.Name)})
	children := map[string]*resourcesv1alpha1.ManagedResource{}
	for _, mr := range labelled {
		if metav1.IsControlledBy(mr, set) {
			children[mr.Name] = mr
		}
	}
	return children, err
}

// setOf returns the name of the Set that made a ManagedResource, or "".
func setOf(mr metav1.Object) string {
	if owner := metav1.GetControllerOf(mr); owner != nil && owner.Kind == graftv1alpha1.SetKind {
		return owner.Name
	}
	return ""
}

func (s *session) readSecrets(ctx context.Context, of subject) ([]*corev1.Secret, error) {
	secrets := make([]*corev1.Secret, len(of.spec().SecretRefs))
	for i, ref := range of.spec().SecretRefs {
		secrets[i] = &corev1.Secret{}
		if err := s.source.Get(ctx, client.ObjectKey{Namespace: of.object().GetNamespace(), Name: ref.Name}, secrets[i]); err != nil {
			return nil, fmt.Errorf("cannot read the bundle of %s: %w", of.name(), err)
		}
	}
	return secrets, nil
}

// readBundle decodes the stored bundle. A Set's keeps its placeholders.
func (s *session) readBundle(ctx context.Context, of subject) (*bundle.Bundle, error) {
	secrets, err := s.readSecrets(ctx, of)
	switch {
	case err != nil:
		return nil, err
	case of.set != nil:
		return bundle.DecodeUnfilled(secrets)
	default:
		return bundle.Decode(secrets, of.mr.Annotations[graftv1alpha1.Values])
	}
}

// listVisibleTargets returns those of all namespaces or, without the right to that, of this one.
func (s *session) listVisibleTargets(ctx context.Context) ([]graftv1alpha1.Target, error) {
	var list graftv1alpha1.TargetList
	if err := s.source.List(ctx, &list); !apierrors.IsForbidden(err) {
		return list.Items, client.IgnoreNotFound(err)
	}
	return s.listTargets(ctx, s.namespace)
}

// listVisibleResources does the same for ManagedResources, and says which namespace it came to; "" is all.
func (s *session) listVisibleResources(ctx context.Context) (_ []*resourcesv1alpha1.ManagedResource, namespace string, _ error) {
	all, err := s.listResources(ctx)
	if !apierrors.IsForbidden(err) {
		return all, metav1.NamespaceAll, err
	}
	s.note("only the ManagedResources of the namespace %s are taken into account, as you may not list the others", s.namespace)
	all, err = s.listResources(ctx, client.InNamespace(s.namespace))
	return all, s.namespace, err
}

// sourceUID identifies the source cluster. It is "" to someone who may not read kube-system.
func (s *session) sourceUID(ctx context.Context) types.UID {
	if system, _ := fetch[corev1.Namespace](ctx, s.source, client.ObjectKey{Name: metav1.NamespaceSystem}); system != nil {
		return system.UID
	}
	return ""
}
