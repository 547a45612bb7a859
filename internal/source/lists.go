package source

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// SharedLists is a live reader on which the passes that ask at the
// same time share one list of all ManagedResources. Each still gets a list that
// was asked for after its own call, so it is as fresh as one of its own.
type SharedLists struct {
	client.Reader

	mu sync.Mutex
	// latest is by namespace, and is kept only while callers are queued up.
	latest  map[string]sharedList
	callers atomic.Int64
}

type sharedList struct {
	asked time.Time
	items []metav1.PartialObjectMetadata
}

// List is for the metadata of ManagedResources by namespace. Callers must not edit the items.
func (s *SharedLists) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	metadata, ok := list.(*metav1.PartialObjectMetadataList)
	if !ok {
		return s.Reader.List(ctx, list, options...)
	}
	called, namespace := time.Now(), new(client.ListOptions).ApplyOptions(options).Namespace
	s.callers.Add(1)
	s.mu.Lock()
	defer func() {
		if s.callers.Add(-1) == 0 {
			s.latest = nil
		}
		s.mu.Unlock()
	}()
	if latest := s.latest[namespace]; latest.asked.After(called) {
		metadata.Items = latest.items
		return nil
	}
	asked := time.Now()
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // Others wait behind this one.
	defer cancel()
	if err := s.Reader.List(ctx, metadata, options...); err != nil {
		return err
	}
	if s.latest == nil {
		s.latest = map[string]sharedList{}
	}
	s.latest[namespace] = sharedList{asked, metadata.Items}
	return nil
}
