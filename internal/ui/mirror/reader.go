package mirror

import (
	"context"
	"errors"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// kindOf returns "" for an object or a list that is not in the copy.
func kindOf(object runtime.Object) Kind {
	switch object.(type) {
	case *graftv1alpha1.ManagedResourceSet, *graftv1alpha1.ManagedResourceSetList:
		return Sets
	case *graftv1alpha1.Target, *graftv1alpha1.TargetList:
		return Targets
	case *resourcesv1alpha1.ManagedResource, *resourcesv1alpha1.ManagedResourceList:
		return Resources
	case *graftv1alpha1.JournalEntryList:
		return Journal
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		kind := Kind(strings.TrimSuffix(object.GetObjectKind().GroupVersionKind().Kind, "List") + "s")
		if _, isList := object.(client.ObjectList); kind == Secrets || kind == Resources && isList {
			return kind
		}
	}
	return ""
}

// Get implements client.Reader. It asks the source for what is not watched.
func (m *Mirror) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	if secret, isSecret := into.(*corev1.Secret); isSecret {
		return m.getSecret(ctx, key, secret)
	}
	kind := kindOf(into)
	if kind == "" {
		return m.source.Get(ctx, key, into, options...)
	}
	f := m.feed(kind)
	switch health := f.health(); {
	case !health.Loaded && health.Err != nil:
		return health.Err
	case !health.covers(key.Namespace) && kind == Targets: // A lender.
		return m.source.Get(ctx, key, into, options...)
	case !health.covers(key.Namespace):
		return notWatched(kind, key.Namespace)
	}
	found := f.get(key)
	if found == nil {
		return apierrors.NewNotFound(schema.GroupResource{Resource: string(kind)}, key.Name)
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(found.DeepCopyObject()).Elem())
	return nil
}

// getSecret reads a Secret once for each version that the watch shows.
func (m *Mirror) getSecret(ctx context.Context, key client.ObjectKey, into *corev1.Secret) error {
	kept, _ := m.secrets.Get(key)
	if secret, isKept := kept.(*corev1.Secret); isKept {
		if now := m.feed(Secrets).get(key); now != nil && now.GetResourceVersion() == secret.ResourceVersion {
			secret.DeepCopyInto(into)
			return nil
		}
	}
	err := m.source.Get(ctx, key, into)
	if err == nil {
		m.secrets.Add(key, into.DeepCopy())
	}
	return err
}

// List implements client.Reader. It heeds the namespace and labels, and returns everything in one page.
// A kind that is still loading has no items. The items share their maps with the copy, so callers must not edit them.
func (m *Mirror) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	kind := kindOf(list)
	if kind == "" {
		return m.source.List(ctx, list, options...)
	}
	f, wanted := m.feed(kind), new(client.ListOptions).ApplyOptions(options)
	if health := f.health(); !health.Loaded && health.Err != nil {
		return health.Err
	} else if (wanted.Namespace != "" || kind == Secrets) && !health.covers(wanted.Namespace) { // A Secret that is left out would pass for deleted.
		return notWatched(kind, wanted.Namespace)
	}
	_, onlyMetadata := list.(*metav1.PartialObjectMetadataList)
	var items []runtime.Object
	for _, object := range f.all() {
		if wanted.Namespace != "" && object.GetNamespace() != wanted.Namespace ||
			wanted.LabelSelector != nil && !wanted.LabelSelector.Matches(labels.Set(object.GetLabels())) {
			continue
		}
		if mr, isWhole := object.(*resourcesv1alpha1.ManagedResource); isWhole && onlyMetadata {
			object = &metav1.PartialObjectMetadata{ObjectMeta: mr.ObjectMeta}
		}
		items = append(items, object)
	}
	return meta.SetList(list, items)
}

func (h Health) covers(namespace string) bool { return h.Namespace == "" || h.Namespace == namespace }

func notWatched(kind Kind, namespace string) error {
	return apierrors.NewForbidden(schema.GroupResource{Resource: string(kind)}, "", errors.New("this page does not watch them in the namespace "+namespace))
}
