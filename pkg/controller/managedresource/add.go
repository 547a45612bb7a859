package managedresource

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	eventsource "sigs.k8s.io/controller-runtime/pkg/source"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/budget"
	"github.com/graft/graft/internal/claims"
	"github.com/graft/graft/internal/scheduler"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/tenancy"
	"github.com/graft/graft/pkg/policy"
	"github.com/graft/graft/pkg/target"
)

// Options configure the controller.
type Options struct {
	// Pool says which cluster serves which class.
	Pool          *target.Pool
	ResourceClass string
	// Namespaces are those of the source that the manager watches; none means all.
	Namespaces []string

	ClusterID          string
	PreviousClusterIDs []string
	ManagedBy          string
	RevertManagers     []string
	Policies           policy.Policies
	Tenancy            tenancy.Policy
	AlwaysUpdate       bool
	GarbageCollector   bool
	// CollectorNamespaces are those that the garbage collector covers; none means all.
	CollectorNamespaces []string

	SyncPeriod time.Duration
	// Workers is how many passes may run against one cluster at once.
	Workers int

	// SourceUID, the UID of the source's kube-system, and BuiltInIsSource tell
	// when a target is the source itself.
	SourceUID       types.UID
	BuiltInIsSource bool
	// Started, if set, holds all work back until it returns true.
	Started func() bool
	// Informed, if set, holds deletes back until it returns true: until then, a class that is served here may seem to be another shard's.
	Informed func() bool
	// Lease is the namespace/name of the Lease that shows this process to be alive, if it has one.
	Lease string
	// Journal, if set, stores what a pass is about to delete, recreate, release or adopt.
	Journal func(context.Context, graftv1alpha1.JournalEntrySpec) (stored bool)
	// HasSets says that ManagedResourceSets can be listed, and WatchesSets that they can be watched too.
	HasSets, WatchesSets bool
}

const (
	bySecret     = "secret"
	byClass      = "class"
	byDependency = "dependency"
	// busyClusters is how many clusters may start all of their passes at the same time.
	busyClusters = 10
	// workerPatience is how long a pass may keep another from starting.
	workerPatience = 2 * time.Second
	// stalledClusters is how many clusters may stall on all of their passes without keeping a worker.
	stalledClusters = 100
)

type queue = scheduler.Queue

// Add adds the ManagedResource controller to a manager.
func Add(mgr manager.Manager, options Options) error {
	definitions, err := source.NewDefinitions(mgr)
	if err != nil {
		return err
	}
	watcher, err := client.NewWithWatch(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return err
	}
	r := &reconciler{
		Options:     options,
		client:      mgr.GetClient(),
		cache:       mgr.GetCache(),
		live:        mgr.GetAPIReader(),
		copies:      source.NewImmutableSecrets(mgr.GetAPIReader(), mgr.GetCache()),
		index:       &claims.Index{Live: watcher, Cache: mgr.GetCache()},
		routine:     flowcontrol.NewTokenBucketPassiveRateLimiter(routineEventsPerSecond, routineEventsAtOnce),
		recorder:    mgr.GetEventRecorder("graft"),
		clock:       clock.RealClock{},
		tracker:     newPassTracker(),
		definitions: definitions,
	}
	r.budget, r.firstInformed = budget.New(r.wake), sync.OnceValue(r.clock.Now)
	perCluster := max(options.Workers, 1)
	r.lanes = scheduler.NewLanes[*target.Cluster](perCluster, r.rank, r.wake)

	indexes := map[string]client.IndexerFunc{bySecret: secretNames, byClass: r.classes, byDependency: dependenciesOf}
	for name, index := range indexes {
		if err := mgr.GetFieldIndexer().IndexField(context.Background(), &resourcesv1alpha1.ManagedResource{}, name, index); err != nil {
			return err
		}
	}
	newBackoff := func() workqueue.TypedRateLimiter[reconcile.Request] {
		return workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, options.SyncPeriod)
	}
	passes := &scheduler.Detaching{
		Inner: r, Patience: workerPatience, Limit: perCluster * stalledClusters, Queue: func() queue { return r.queue }, Backoff: newBackoff(),
	}
	if err := mgr.Add(passes); err != nil {
		return err
	}
	controllerBuilder := builder.ControllerManagedBy(mgr)
	if options.HasSets {
		r.sets = claims.NewSets(mgr.GetAPIReader())
	}
	if options.WatchesSets {
		controllerBuilder.Watches(&graftv1alpha1.ManagedResourceSet{}, r.claimsMayHaveChanged())
	}
	return controllerBuilder.
		Named("managedresource").
		WithOptions(controller.Options{
			MaxConcurrentReconciles: perCluster * busyClusters,
			RateLimiter:             newBackoff(),
			NewQueue:                r.newQueue,
		}).
		WatchesRawSource(eventsource.Func(r.listen)).
		Watches(&resourcesv1alpha1.ManagedResource{}, handler.Funcs{
			CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { r.resourceChanged(e.Object, q) },
			UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) { r.resourceChanged(e.ObjectNew, q) },
			DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) {
				r.resourceChanged(e.Object, q)
				q.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e.Object)})
			},
		}).
		WatchesMetadata(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, secret client.Object) []reconcile.Request {
			return r.findAffected(ctx, secret.GetNamespace(), bySecret, secret.GetName())
		})).
		Complete(passes)
}

// listen lets targets and their watches wake ManagedResources. It runs before any worker does.
func (r *reconciler) listen(ctx context.Context, q queue) error {
	r.queue = q
	ctx = context.WithoutCancel(ctx) // It may end once the sources have started.
	r.Pool.Listen(func(namespace, class string) {
		for _, request := range r.findAffected(ctx, namespace, byClass, class) {
			q.Add(request)
		}
	})
	return nil
}

func (r *reconciler) wake(name types.NamespacedName) {
	r.queue.Add(reconcile.Request{NamespacedName: name})
}

func (r *reconciler) resourceChanged(mr client.Object, q queue) {
	for _, name := range r.tracker.concerned(mr) {
		r.unread.note(name)
		q.Add(reconcile.Request{NamespacedName: name})
	}
}

// findAffected is find for those whose inputs or route may have changed.
func (r *reconciler) findAffected(ctx context.Context, namespace, index, value string) []reconcile.Request {
	requests := r.find(ctx, namespace, index, value)
	for _, request := range requests {
		r.unread.note(request.NamespacedName)
	}
	return requests
}

func (r *reconciler) find(ctx context.Context, namespace, index, value string) []reconcile.Request {
	var list resourcesv1alpha1.ManagedResourceList
	if err := r.cache.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{index: value}, client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "Cannot look up ManagedResources", index, value)
	}
	requests := make([]reconcile.Request, len(list.Items))
	for i := range list.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&list.Items[i])
	}
	return requests
}

func secretNames(object client.Object) (names []string) {
	if mr, ok := object.(*resourcesv1alpha1.ManagedResource); ok {
		for _, reference := range mr.Spec.SecretRefs {
			names = append(names, reference.Name)
		}
		if values := mr.Annotations[graftv1alpha1.SecretValues]; values != "" {
			names = append(names, values)
		}
	}
	return names
}

func (r *reconciler) classes(object client.Object) []string {
	if mr, ok := object.(*resourcesv1alpha1.ManagedResource); ok {
		return slices.Compact([]string{r.assign(mr).class, r.wantedClass(mr)})
	}
	return nil
}
