package source

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// SharedLists is a live reader whose lists of metadata are Shared. They take no option but the namespace.
type SharedLists struct {
	client.Reader

	lists Shared[listKey, []metav1.PartialObjectMetadata]
}

type listKey struct{ kind, namespace string }

// List implements client.Reader. Callers must not edit the items.
func (s *SharedLists) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) (err error) {
	metadata, ok := list.(*metav1.PartialObjectMetadataList)
	if !ok {
		return s.Reader.List(ctx, list, options...)
	}
	key := listKey{metadata.Kind, new(client.ListOptions).ApplyOptions(options).Namespace}
	metadata.Items, err = s.lists.Get(ctx, key, func(ctx context.Context) ([]metav1.PartialObjectMetadata, error) {
		err := s.Reader.List(ctx, metadata, options...)
		return metadata.Items, err
	})
	return err
}
