package managedresourceset

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/source"
)

const (
	parallelWrites = 16
	cachePoll      = 10 * time.Millisecond
	cacheTimeout   = 10 * time.Second
)

// ofSet selects a Set's children or copies in the cache. The result must not be changed.
func ofSet(set *graftv1alpha1.ManagedResourceSet) []client.ListOption {
	return []client.ListOption{
		client.InNamespace(set.Namespace), client.MatchingFields{bySet: graftv1alpha1.LabelValue(set.Name)}, client.UnsafeDisableDeepCopy,
	}
}

func (r *reconciler) listChildren(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) ([]resourcesv1alpha1.ManagedResource, error) {
	var children resourcesv1alpha1.ManagedResourceList
	if err := r.cache.List(ctx, &children, ofSet(set)...); err != nil {
		return nil, fmt.Errorf("cannot list ManagedResources: %w", err)
	}
	return children.Items, nil
}

// writeChildren returns the writes that were refused for more than a lost race, and the first error.
func (r *reconciler) writeChildren(ctx context.Context, writes []write) ([]graftv1alpha1.Failure, error) {
	errs := make([]error, len(writes))
	err := inParallel(len(writes), func(i int) error {
		errs[i] = r.writeChild(ctx, writes[i].child)
		return errs[i]
	})
	var refused []graftv1alpha1.Failure
	var written []*resourcesv1alpha1.ManagedResource
	for i, w := range writes {
		switch {
		case errs[i] == nil:
			written = append(written, w.child)
		case !source.IsStale(errs[i]):
			refused = append(refused, graftv1alpha1.Failure{Target: w.target, Reason: graftv1alpha1.ReasonWriteFailed, Message: errs[i].Error()})
		}
	}
	r.awaitCache(ctx, written)
	return refused, err
}

func (r *reconciler) writeChild(ctx context.Context, child *resourcesv1alpha1.ManagedResource) error {
	// The reply is decoded into the object, which must share no memory with the cache or the Set.
	*child = *child.DeepCopy()
	if child.ResourceVersion != "" {
		return r.client.Update(ctx, child)
	}
	err := r.client.Create(ctx, child)
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	existing := &resourcesv1alpha1.ManagedResource{}
	if r.live.Get(ctx, client.ObjectKeyFromObject(child), existing) != nil || owningSet(existing) == owningSet(child) {
		return source.ErrStale
	}
	return fmt.Errorf("ManagedResource %s exists and is not a child of this Set; it has to go first", child.Name)
}

// awaitCache keeps the next pass from missing this one's updates, and starting more than maxConcurrent.
func (r *reconciler) awaitCache(ctx context.Context, written []*resourcesv1alpha1.ManagedResource) {
	// Only a child that someone deleted at once lets this time out.
	_ = wait.PollUntilContextTimeout(ctx, cachePoll, cacheTimeout, true, func(ctx context.Context) (bool, error) {
		for ; len(written) > 0; written = written[1:] {
			cached := &resourcesv1alpha1.ManagedResource{}
			err := r.cache.Get(ctx, client.ObjectKeyFromObject(written[0]), cached, client.UnsafeDisableDeepCopy)
			if seen := err == nil && !source.Older(cached.ResourceVersion, written[0].ResourceVersion); !seen {
				return false, nil
			}
		}
		return true, nil
	})
}

func (r *reconciler) deleteAsSeen(ctx context.Context, object client.Object) error {
	seen := client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
	return client.IgnoreNotFound(r.client.Delete(ctx, object, seen))
}

// inParallel runs every task, whatever becomes of the others, and returns the first error.
func inParallel(tasks int, run func(task int) error) error {
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for task := range tasks {
		group.Go(func() error { return run(task) })
	}
	return group.Wait()
}
