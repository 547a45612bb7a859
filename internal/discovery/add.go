package discovery

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	discoveryclient "k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	eventsource "sigs.k8s.io/controller-runtime/pkg/source"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/source"
)

const (
	workers = 4
	// Each pass lists the whole inventory, so events that come together share one.
	entryDelay, targetDelay = 50 * time.Millisecond, 500 * time.Millisecond
	// pollPeriod is for an inventory that cannot be listed, or not be watched.
	pollPeriod = 3 * time.Second
	// startPatience bounds how long a slow inventory holds up the rest of graft.
	startPatience = 5 * time.Second
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Add runs the controller of TargetDiscoveries in a manager. Its result says whether the Targets have
// caught up with their entries since the start: a cluster may have been paused while graft was not running.
func Add(mgr manager.Manager, builtInClass string) (caughtUp func() bool, _ error) {
	config := rest.CopyConfig(mgr.GetConfig())
	config.WarningHandlerWithContext = rest.NoWarnings{} // A deprecated version would be logged at each list.
	objects, err := dynamic.NewForConfigAndClient(config, mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	server, err := discoveryclient.NewDiscoveryClientForConfigAndClient(config, mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	r := &reconciler{
		client: mgr.GetClient(), cache: mgr.GetCache(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorder("graft"),
		lister: &lister{objects: objects, server: server.RESTClient()}, builtInClass: builtInClass,
	}
	changed := builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{}, predicate.AnnotationChangedPredicate{}))
	return r.hasCaughtUp(), builder.ControllerManagedBy(mgr).
		For(&graftv1alpha1.TargetDiscovery{}, changed).
		Watches(&graftv1alpha1.Target{}, handler.Funcs{
			CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { r.wakeNamespace(ctx, e.Object, q) },
			UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) { r.wakeNamespace(ctx, e.ObjectNew, q) },
			DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { r.wakeNamespace(ctx, e.Object, q) },
		}, changed).
		WatchesRawSource(eventsource.Func(func(ctx context.Context, q queue) error {
			r.startWatch = func(name client.ObjectKey, found *listing) context.CancelFunc { return startWatch(ctx, q, name, found) }
			return nil
		})).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, RateLimiter: source.RetryLimiter()}).
		Complete(r)
}

func (r *reconciler) wakeNamespace(ctx context.Context, t client.Object, q queue) {
	var discoveries graftv1alpha1.TargetDiscoveryList
	if err := r.cache.List(ctx, &discoveries, client.InNamespace(t.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "Cannot list TargetDiscoveries")
	}
	for i := range discoveries.Items {
		q.AddAfter(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&discoveries.Items[i])}, targetDelay)
	}
}

// startWatch asks for one pass when a listing is out of date, unless it is stopped before.
func startWatch(ctx context.Context, q queue, name client.ObjectKey, found *listing) context.CancelFunc {
	ctx, stop := context.WithCancel(ctx)
	go func() {
		if request := (reconcile.Request{NamespacedName: name}); found.awaitChange(ctx) {
			q.AddAfter(request, entryDelay)
		} else if ctx.Err() == nil {
			q.AddAfter(request, pollPeriod)
		}
	}()
	return stop
}

// hasCaughtUp returns a function that stays true once it has been. Its patience runs from its first call.
func (r *reconciler) hasCaughtUp() func() bool {
	var done atomic.Bool
	asked := sync.OnceValue(time.Now)
	isBehind := func(d graftv1alpha1.TargetDiscovery) bool {
		_, settled := r.settled.Load(client.ObjectKeyFromObject(&d))
		return !settled
	}
	return func() bool {
		if done.Load() {
			return true
		}
		ctx, cancel := context.WithDeadline(context.Background(), asked().Add(startPatience))
		defer cancel()
		var discoveries graftv1alpha1.TargetDiscoveryList
		if r.cache.List(ctx, &discoveries) == nil && !slices.ContainsFunc(discoveries.Items, isBehind) || ctx.Err() != nil {
			done.Store(true)
		}
		return done.Load()
	}
}
