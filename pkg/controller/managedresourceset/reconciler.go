// Package managedresourceset reads a snapshot of a Set, and carries out what
// internal/fleet plans for it. That package says why a rollout waits.
//
// A pass works from the cache, but reads live whatever a deletion rests on, and
// every write to a child carries the resourceVersion that was seen. When in doubt
// it leaves a child alone: that can delay a removal, and never causes one.
package managedresourceset

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/budget"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/source"
)

type reconciler struct {
	Options

	client      client.Client
	cache, live client.Reader
	events      events.EventRecorder
	definitions *source.Definitions
	budget      *budget.Budget
	now         func() time.Time
	memories    sync.Map // client.ObjectKey to *memory
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	wait, err := r.pass(ctx, request.NamespacedName)
	if errors.Is(err, budget.ErrNoRoom) {
		return reconcile.Result{}, nil // The budget wakes the Set in its turn.
	}
	return source.Result(wait, err)
}

func (r *reconciler) pass(ctx context.Context, name client.ObjectKey) (time.Duration, error) {
	snapshot, err := r.readSnapshot(ctx, name)
	if err != nil || snapshot.Set == nil {
		return 0, err
	}
	plan, err := r.plan(ctx, snapshot)
	if err != nil {
		return 0, err
	}
	if snapshot.Set.DeletionTimestamp != nil {
		return soonest(r.now(), plan.Next(), r.nextLookAtGates(plan)), r.finalize(ctx, plan)
	}
	return r.converge(ctx, plan)
}

// converge returns how long it is until time alone calls for another pass, or 0.
func (r *reconciler) converge(ctx context.Context, plan *fleet.Plan) (time.Duration, error) {
	if err := r.storeIntent(ctx, plan.Set, plan); err != nil {
		return 0, err
	}
	refused, actionErr := r.carryOut(ctx, plan)
	postponed, err := r.writeStatus(ctx, plan, refused)
	switch {
	case err != nil:
		return 0, err
	case plan.Obstacle == nil: // Otherwise the copies of a half-made revision would be deleted and made again without end.
		err = r.tidyCopies(ctx, plan.Snapshot)
	case plan.Obstacle.Reason == graftv1alpha1.ReasonWriteFailed: // Also for a copy that has just gone: no event would follow.
		err = plan.Obstacle
	case plan.Obstacle.Reason != graftv1alpha1.ReasonInvalidSpec: // A new spec starts a pass anyway, and so does a missing Secret's creation.
		err = client.IgnoreNotFound(plan.Obstacle)
	}
	retry := r.memoryOf(client.ObjectKeyFromObject(plan.Set)).nextRetry(r.now())
	return soonest(r.now(), plan.Next(), postponed, retry, r.nextLookAtGates(plan)), errors.Join(actionErr, err)
}

// finalize lets a deleted Set go once every child knows what becomes of its objects, and has run its delete hooks.
func (r *reconciler) finalize(ctx context.Context, plan *fleet.Plan) error {
	if _, err := r.carryOut(ctx, plan); err != nil {
		return err
	}
	// In a foreground deletion the Set stays, and must not go on showing a hold or a window.
	if plan.Waits() || len(plan.Set.Status.Holds) > 0 || reasonOf(plan.Set.Status) == graftv1alpha1.ReasonOutsideWindow {
		if _, err := r.writeStatus(ctx, plan, nil); err != nil || plan.Waits() {
			return err
		}
	}
	// The Set's Secrets go with it. A child's change brings the next pass.
	if !slices.Contains(plan.Set.Finalizers, metav1.FinalizerOrphanDependents) &&
		slices.ContainsFunc(plan.Children, func(child resourcesv1alpha1.ManagedResource) bool { return hooks.NeedsSecretsToLeave(&child) }) {
		return nil
	}
	return source.RemoveFinalizer(ctx, r.client, plan.Set)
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
