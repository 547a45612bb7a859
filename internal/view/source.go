package view

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/pkg/bundle"
)

var errNotInstalled = errors.New("the source cluster does not serve graft's kinds; check the context, or install graft there")

// Fetch returns nil for an object that does not exist.
func Fetch[T any, P interface {
	*T
	client.Object
}](ctx context.Context, from client.Reader, key client.ObjectKey) (P, error) {
	object := P(new(T))
	if err := from.Get(ctx, key, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// ExplainMissingKind words the 404 that names no object.
func ExplainMissingKind(err error) error {
	if apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err) {
		return errNotInstalled
	}
	return err
}

// MetadataList returns an empty list that asks for metadata only.
func MetadataList(kind schema.GroupVersionKind) *metav1.PartialObjectMetadataList {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return list
}

// ListResources pages, since each ManagedResource may hold a large inventory.
func (r *Reader) ListResources(ctx context.Context, options ...client.ListOption) (all []*resourcesv1alpha1.ManagedResource, _ error) {
	pages := pager.ListPager{PageSize: 250, PageFn: func(ctx context.Context, at metav1.ListOptions) (runtime.Object, error) {
		page := &resourcesv1alpha1.ManagedResourceList{}
		return page, r.Client.List(ctx, page, append(slices.Clip(options), client.Limit(at.Limit), client.Continue(at.Continue))...)
	}}
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		all = append(all, item.(*resourcesv1alpha1.ManagedResource))
		return nil
	})
	return all, ExplainMissingKind(err)
}

// ListSets and listTargets find none where graft runs without them.
func (r *Reader) ListSets(ctx context.Context, namespace string) ([]graftv1alpha1.ManagedResourceSet, error) {
	var list graftv1alpha1.ManagedResourceSetList
	err := r.listOptional(ctx, &list, namespace, "ManagedResourceSets")
	return list.Items, err
}

func (r *Reader) ListTargets(ctx context.Context, namespace string) ([]graftv1alpha1.Target, error) {
	var list graftv1alpha1.TargetList
	err := r.listOptional(ctx, &list, namespace, "Targets")
	return list.Items, err
}

func (r *Reader) listOptional(ctx context.Context, list client.ObjectList, namespace, kinds string) error {
	err := r.Client.List(ctx, list, client.InNamespace(namespace))
	if apierrors.IsForbidden(err) {
		r.Note("assuming that there are no %s, as you may not list them", kinds)
		return nil
	}
	return client.IgnoreNotFound(err)
}

// ChildrenOf returns a Set's ManagedResources by name.
func (r *Reader) ChildrenOf(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, options ...client.ListOption) (map[string]*resourcesv1alpha1.ManagedResource, error) {
	labelled, err := r.ListResources(ctx, append(options, client.InNamespace(set.Namespace), client.MatchingLabels{graftv1alpha1.SetLabel: graftv1alpha1.LabelValue(set.Name)})...)
	children := map[string]*resourcesv1alpha1.ManagedResource{}
	for _, mr := range labelled {
		if metav1.IsControlledBy(mr, set) {
			children[mr.Name] = mr
		}
	}
	return children, err
}

// SetOf returns the name of the Set that made a ManagedResource, or "".
func SetOf(mr metav1.Object) string {
	if owner := protect.SetOf(mr); owner != nil {
		return owner.Name
	}
	return ""
}

func (r *Reader) ReadSecrets(ctx context.Context, of Subject) ([]*corev1.Secret, error) {
	secrets := make([]*corev1.Secret, len(of.Spec().SecretRefs))
	for i, ref := range of.Spec().SecretRefs {
		secrets[i] = &corev1.Secret{}
		if err := r.Client.Get(ctx, client.ObjectKey{Namespace: of.Object().GetNamespace(), Name: ref.Name}, secrets[i]); err != nil {
			return nil, fmt.Errorf("cannot read the bundle of %s: %w", of.Name(), err)
		}
	}
	return secrets, nil
}

// ReadBundle renders the stored bundle. A Set's keeps its placeholders, and is not patched.
func (r *Reader) ReadBundle(ctx context.Context, of Subject) (*bundle.Bundle, error) {
	if of.MR != nil {
		return render.Read(ctx, r.Client, of.MR)
	}
	loaded, err := render.Load(ctx, r.Client, of.Set.Namespace, of.Spec().SecretRefs, false)
	if err != nil {
		return nil, err
	}
	return loaded.Template()
}

// ListVisibleTargets returns those of all namespaces or, without the right to that, of this one.
func (r *Reader) ListVisibleTargets(ctx context.Context) ([]graftv1alpha1.Target, error) {
	var list graftv1alpha1.TargetList
	if err := r.Client.List(ctx, &list); !apierrors.IsForbidden(err) {
		return list.Items, client.IgnoreNotFound(err)
	}
	return r.ListTargets(ctx, r.Namespace)
}

// listVisibleResources does the same for ManagedResources, and says which namespace it came to; "" is all.
func (r *Reader) listVisibleResources(ctx context.Context) (_ []*resourcesv1alpha1.ManagedResource, namespace string, _ error) {
	all, err := r.ListResources(ctx)
	if !apierrors.IsForbidden(err) {
		return all, metav1.NamespaceAll, err
	}
	r.Note("only the ManagedResources of the namespace %s are taken into account, as you may not list the others", r.Namespace)
	all, err = r.ListResources(ctx, client.InNamespace(r.Namespace))
	return all, r.Namespace, err
}

// SourceUID identifies the source cluster. It is "" to someone who may not read kube-system.
func (r *Reader) SourceUID(ctx context.Context) types.UID {
	if system, _ := Fetch[corev1.Namespace](ctx, r.Client, client.ObjectKey{Name: metav1.NamespaceSystem}); system != nil {
		return system.UID
	}
	return ""
}

// SecretVersions returns the resourceVersion of each Secret of a bundle, or none to someone who may not read them.
func (r *Reader) SecretVersions(ctx context.Context, of Subject) (versions []string, _ error) {
	for _, name := range SecretNames(of) {
		version, err := r.SecretVersion(ctx, client.ObjectKey{Namespace: of.Object().GetNamespace(), Name: name})
		if apierrors.IsForbidden(err) {
			r.Note("an edit of the %s's Secrets may not show yet, as you may not read them", of.Kind().Kind)
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		versions = append(versions, version)
	}
	return versions, nil
}

// SecretVersion is "" for a Secret that is missing.
func (r *Reader) SecretVersion(ctx context.Context, key client.ObjectKey) (string, error) {
	secret := source.SecretMetadata()
	err := source.GetMetadata(ctx, r.Client, key, secret)
	return secret.ResourceVersion, client.IgnoreNotFound(err)
}

// FromServersCache is for a list that is only shown. It is as fresh as a watch, and spares the server a scan of its storage.
func FromServersCache() client.ListOption {
	return &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
}
