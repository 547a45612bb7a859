package managedresourceset

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/source"
)

const (
	parallelWrites = 16
	cachePoll      = 10 * time.Millisecond
	cacheTimeout   = 10 * time.Second
)

// carryOut runs every action, whatever becomes of the others. It returns
// those that were refused for more than a lost race, and the first error.
func (r *reconciler) carryOut(ctx context.Context, plan *fleet.Plan) (refused []graftv1alpha1.Failure, _ error) {
	errs := make([]error, len(plan.Actions))
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for i, action := range plan.Actions {
		group.Go(func() error {
			if action.Rollback != nil {
				r.journalReturn(ctx, plan.Set, action)
			}
			if action.Verb == fleet.Remove {
				errs[i] = r.removeChild(ctx, plan.Set, action)
			} else {
				errs[i] = r.writeChild(ctx, action.Child)
			}
			return errs[i]
		})
	}
	err := group.Wait()
	var written []*resourcesv1alpha1.ManagedResource
	for i, action := range plan.Actions {
		if errs[i] == nil && action.Verb != fleet.Remove && action.Child.DeletionTimestamp == nil {
			written = append(written, action.Child)
		} else if errs[i] != nil && !source.IsStale(errs[i]) {
			refused = append(refused, graftv1alpha1.Failure{Target: action.TargetName(), Reason: graftv1alpha1.ReasonWriteFailed, Message: errs[i].Error()})
		}
	}
	r.awaitCache(ctx, written)
	return refused, err
}

func (r *reconciler) removeChild(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, action fleet.Action) error {
	isDeselected := action.Target != nil && set.DeletionTimestamp == nil
	if isDeselected {
		// The cache may not have the label yet that goes with the Set's new selector.
		target := &graftv1alpha1.Target{}
		if err := r.live.Get(ctx, client.ObjectKeyFromObject(action.Target), target); err != nil {
			return client.IgnoreNotFound(err)
		}
		if !action.HoldsFor(target) {
			return source.ErrStale
		}
	}
	child := action.Live.DeepCopy()
	if action.Child != nil {
		child = action.Child
		if err := r.writeChild(ctx, child); err != nil {
			return fmt.Errorf("cannot set keepObjects on ManagedResource %s: %w", child.Name, err)
		}
	}
	// The precondition ties the delete to the version of the child that says what to keep.
	if child.DeletionTimestamp == nil {
		if err := r.deleteAsSeen(ctx, child); err != nil {
			return fmt.Errorf("cannot delete ManagedResource %s: %w", child.Name, err)
		}
	}
	if action.Cause != "" {
		// The mark names the UID, so it needs no precondition.
		patch := client.MergeFrom(child.DeepCopy())
		protect.MarkRemoval(child, action.Cause)
		if err := r.client.Patch(ctx, child, patch); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("cannot let ManagedResource %s delete its objects: %w", child.Name, err)
		}
	}
	if isDeselected && action.Live.DeletionTimestamp == nil {
		r.events.Eventf(set, action.Target, corev1.EventTypeNormal, "Deselected", "Delete",
			"Target %s is no longer selected: deleted ManagedResource %s, with keepObjects=%t", action.Target.Name, child.Name, action.Cause == "")
	}
	return nil
}

func (r *reconciler) writeChild(ctx context.Context, child *resourcesv1alpha1.ManagedResource) error {
	// The reply is decoded into the object, which must share no memory with the cache or the Set.
	*child = *child.DeepCopy()
	if child.ResourceVersion != "" {
		child.ManagedFields = []metav1.ManagedFieldsEntry{{}} // That clears them. No one applies a child, so the source need not track its fields.
		if err := r.client.Update(ctx, child); !apierrors.IsNotFound(err) {
			return err
		}
		return source.ErrStale
	}
	err := r.createChild(ctx, child)
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	existing := &resourcesv1alpha1.ManagedResource{}
	if r.live.Get(ctx, client.ObjectKeyFromObject(child), existing) != nil || owningSet(existing) == owningSet(child) {
		return source.ErrStale
	}
	return fmt.Errorf("ManagedResource %s exists and is not a child of this Set; delete it", child.Name)
}

// createChild saves the source a write where it can.
func (r *reconciler) createChild(ctx context.Context, child *resourcesv1alpha1.ManagedResource) error {
	if r.Applier == nil {
		return r.client.Create(ctx, child)
	}
	return r.Applier.Create(ctx, r.client, r.live, child)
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
