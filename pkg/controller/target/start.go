package target

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// longestStart bounds how long a Target whose passes all fail keeps every delete waiting.
const longestStart = time.Minute

// routeAll gives each class a session before any pass, with no request. Other work then need not wait for a thousand connections.
func (r *reconciler) routeAll(ctx context.Context) error {
	var targets graftv1alpha1.TargetList
	if err := r.cache.List(ctx, &targets, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("cannot list Targets: %w", err)
	}
	holders := map[client.ObjectKey]*graftv1alpha1.Target{}
	for i := range targets.Items {
		if t := &targets.Items[i]; holders[classKey(t)] == nil || t.Outranks(holders[classKey(t)]) {
			holders[classKey(t)] = t
		}
	}
	for class, holder := range holders {
		r.sessionOf(holder, r.standingOf(ctx, holder))
		r.unvisited.Store(class, time.Now())
	}
	r.isRouted.Store(true)
	if r.OnRouted != nil {
		r.OnRouted()
	}
	return nil
}

// changesFirst moves a class ahead that has yet to have its first pass, if a change waits for it.
func (r *reconciler) changesFirst() handler.EventHandler { return hurrier{reconciler: r} }

// hurrier is no handler.Funcs, which would give what it adds for the first list the lowest priority.
type hurrier struct {
	handler.Funcs
	*reconciler
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

func (h hurrier) Create(_ context.Context, e event.CreateEvent, q queue) { h.hurry(e.Object, q) }
func (h hurrier) Update(_ context.Context, e event.UpdateEvent, q queue) { h.hurry(e.ObjectNew, q) }

func (h hurrier) hurry(object client.Object, q queue) {
	mr := object.(*resourcesv1alpha1.ManagedResource)
	class := client.ObjectKey{Namespace: mr.Namespace, Name: mr.Class()}
	isRouted := h.isRouted.Load()
	if _, waits := h.unvisited.Load(class); mr.Generation != mr.Status.ObservedGeneration && (waits || !isRouted) {
		q.Add(reconcile.Request{NamespacedName: class})
	}
}

// noteVisit does not count a pass that failed before it knew who serves the Target.
func (r *reconciler) noteVisit(s *session, failure error) {
	if started, waits := r.unvisited.Load(s.class); waits && (failure == nil || !s.route.Elsewhere || time.Since(started.(time.Time)) > longestStart) {
		r.unvisited.Delete(s.class)
	}
}

// allVisited reports whether every Target has had a pass.
func (r *reconciler) allVisited(ctx context.Context) (bool, error) {
	if !r.isRouted.Load() {
		return false, nil
	}
	for class := range r.unvisited.Range {
		if targets, err := r.listTargets(ctx, byClass, class.(client.ObjectKey)); err == nil && len(targets) == 0 {
			r.wake(class.(client.ObjectKey)) // It may have gone before its events were heard.
		}
		return false, nil
	}
	var targets graftv1alpha1.TargetList
	listed := r.cache.List(ctx, &targets, client.UnsafeDisableDeepCopy) == nil
	return listed && !slices.ContainsFunc(targets.Items, func(t graftv1alpha1.Target) bool { return r.findSession(classKey(&t)) == nil }), nil
}
