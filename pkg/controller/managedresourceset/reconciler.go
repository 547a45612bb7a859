// Package managedresourceset gives each selected Target a child ManagedResource,
// and moves the children from revision to revision as package rollout decides.
//
// A pass works from the cache, but reads live whatever a deletion rests on, and
// every write to a child carries the resourceVersion that was seen. When in doubt
// it leaves a child alone: that can delay a removal, and never causes one.
package managedresourceset

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/source"
)

type reconciler struct {
	client       client.Client
	cache, live  client.Reader
	events       events.EventRecorder
	builtInClass string
	now          func() time.Time
	memories     sync.Map // client.ObjectKey to *memory
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	// Targets come first and the Set is read live, so that a Target is never judged
	// by a selector or a whenDeselected from before its last change.
	var targets graftv1alpha1.TargetList
	if err := r.cache.List(ctx, &targets, client.InNamespace(request.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, fmt.Errorf("cannot list Targets: %w", err)
	}
	set := &graftv1alpha1.ManagedResourceSet{}
	if err := r.live.Get(ctx, request.NamespacedName, set); err != nil {
		r.memories.Delete(request.NamespacedName)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if set.DeletionTimestamp != nil {
		return source.Result(0, r.finalize(ctx, set))
	}
	if err := source.AddFinalizer(ctx, r.client, set); err != nil {
		return source.Result(0, err)
	}
	return source.Result(r.converge(ctx, set, targets.Items))
}

// converge returns how long it is until time alone calls for another pass, or 0.
func (r *reconciler) converge(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, targets []graftv1alpha1.Target) (time.Duration, error) {
	memory := r.memoryOf(client.ObjectKeyFromObject(set))
	memory.targets.Store(int64(len(targets)))

	children, err := r.listChildren(ctx, set)
	if err != nil {
		return 0, err
	}
	fleet := survey(set, targets, children, r.builtInClass)
	revision, revisionErr := r.loadRevision(ctx, set, memory)
	if revisionErr == nil && fleet.invalid == nil {
		revisionErr = r.ensureCopies(ctx, set, revision)
	}
	step := planStep(set, fleet, revision, revisionErr, r.now())

	if err := r.recordFirst(ctx, set, step); err != nil {
		return 0, err
	}
	// A broken template must not hold up a Target's removal.
	leaveErr := r.removeDeselected(ctx, set, fleet)
	refused, writeErr := r.writeChildren(ctx, step.writes)

	status := step.status(set, fleet, refused, leaveErr)
	postponed, err := r.writeStatus(ctx, set, status, memory)
	if err != nil {
		return 0, err
	}
	if step.obstacle == nil {
		// Otherwise the copies of a half-made revision would be deleted and made again without end.
		err = r.pruneCopies(ctx, set, children)
	}
	return soonest(r.now(), step.decision.Next, postponed), errors.Join(retryable(revisionErr), leaveErr, writeErr, err)
}

func soonest(now time.Time, times ...time.Time) time.Duration {
	var wait time.Duration
	for _, t := range times {
		if until := max(t.Sub(now), time.Millisecond); !t.IsZero() && (wait == 0 || until < wait) {
			wait = until
		}
	}
	return wait
}
