package target

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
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
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/credentials"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/tenancy"
	"github.com/graft/graft/pkg/target"
)

const (
	workers = 16
	// byClass finds Targets by their class, and ManagedResources by the class in their finalizer.
	byClass = "graft.dev/target-class"
	// bySecret finds Targets by the Secret of their kubeconfig.
	bySecret = "graft.dev/kubeconfig-secret"
)

// Options configure the controller.
type Options struct {
	// Pool receives a route for every Target.
	Pool *target.Pool
	// ResourceClass is the built-in class, which no Target may have. A shard needs it too.
	ResourceClass string
	// ManagedBy is the value of the label that watches select.
	ManagedBy string
	// Shard is the value of graft.dev/shard on the Targets to serve; empty for those without.
	Shard string
	// Lease shows other shards that this one is alive. It is zero without leader election.
	Lease types.NamespacedName
	// QPS and Burst limit the requests to each Target. Zero is no limit.
	QPS   float32
	Burst int
	// Providers are the credential plugins that kubeconfigs may use. Nil allows none.
	Providers *credentials.Providers
	// WrapTransport, if set, wraps the transport of each Target's connection. A request
	// that it fails counts as an outage, and never as the cluster's answer.
	WrapTransport func(http.RoundTripper) http.RoundTripper
	// Tenancy says whose Targets may have credentials of their own.
	Tenancy tenancy.Policy
	// OnRouted, if set, is called once every Target has a route, if only one that lets nothing happen.
	// OnStarted, if set, is called once each has had a pass.
	OnRouted  func()
	OnStarted func()
}

// Add runs the controller of Targets in a manager.
func Add(mgr manager.Manager, opts Options) error {
	opts.ResourceClass = cmp.Or(opts.ResourceClass, resourcesv1alpha1.DefaultClass)
	r := &reconciler{
		Options:  opts,
		client:   mgr.GetClient(),
		cache:    mgr.GetCache(),
		live:     mgr.GetAPIReader(),
		lists:    &source.SharedLists{Reader: mgr.GetAPIReader()},
		events:   mgr.GetEventRecorder("graft"),
		self:     graftv1alpha1.Writer{Shard: opts.Shard},
		leases:   &leaseObserver{live: mgr.GetAPIReader(), now: time.Now, seen: map[string]*observedLease{}},
		sessions: map[client.ObjectKey]*session{},
	}
	if opts.Lease.Name != "" {
		r.self.Lease = opts.Lease.String()
	}
	ctx, indexer := context.Background(), mgr.GetFieldIndexer()
	return errors.Join(
		indexer.IndexField(ctx, &graftv1alpha1.Target{}, byClass, func(t client.Object) []string { return []string{classKey(t).Name} }),
		indexer.IndexField(ctx, &graftv1alpha1.Target{}, bySecret, func(t client.Object) []string { return []string{secretKey(t).Name} }),
		indexer.IndexField(ctx, &graftv1alpha1.Target{}, byLender, lenderOf),
		indexer.IndexField(ctx, &resourcesv1alpha1.ManagedResource{}, byClass, finalizerClass),
		mgr.Add(manager.RunnableFunc(r.run)),
		r.watchClasses(mgr),
		r.watchSecrets(mgr),
	)
}

func (r *reconciler) watchClasses(mgr manager.Manager) error {
	finalizerChanged := predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		UpdateFunc: func(e event.UpdateEvent) bool {
			before, had := resourcesv1alpha1.FinalizerClass(e.ObjectOld.GetFinalizers())
			after, _ := resourcesv1alpha1.FinalizerClass(e.ObjectNew.GetFinalizers())
			return had && before != after
		},
	}
	return builder.ControllerManagedBy(mgr).Named("target").
		WatchesRawSource(eventsource.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			r.wake = func(class client.ObjectKey) { queue.Add(reconcile.Request{NamespacedName: class}) }
			return r.routeAll(ctx)
		})).
		Watches(&graftv1alpha1.Target{}, enqueue(classKey)).
		Watches(&graftv1alpha1.Target{}, handler.EnqueueRequestsFromMapFunc(r.borrowersOf)).
		Watches(&resourcesv1alpha1.ManagedResource{}, handler.EnqueueRequestsFromMapFunc(r.classesOfResource), builder.WithPredicates(finalizerChanged)).
		Watches(&resourcesv1alpha1.ManagedResource{}, r.changesFirst()).
		WatchesMetadata(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.classesOfSecret)).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, RateLimiter: source.RetryLimiter()}).
		Complete(r)
}

func (r *reconciler) watchSecrets(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("target-secret").
		For(&corev1.Secret{}, builder.OnlyMetadata).
		Watches(&graftv1alpha1.Target{}, enqueue(secretKey), builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{}))).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, RateLimiter: source.RetryLimiter()}).
		Complete(reconcile.Func(r.syncSecretFinalizer))
}

// enqueue wakes the key of an object, from before and from after a change.
func enqueue(key func(client.Object) client.ObjectKey) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: key(object)}}
	})
}

func classKey(t client.Object) client.ObjectKey {
	return client.ObjectKey{Namespace: t.GetNamespace(), Name: t.(*graftv1alpha1.Target).Class()}
}

func secretKey(t client.Object) client.ObjectKey {
	return client.ObjectKey{Namespace: t.GetNamespace(), Name: t.(*graftv1alpha1.Target).CredentialsSecret()}
}

func finalizerClass(mr client.Object) []string {
	if class, found := resourcesv1alpha1.FinalizerClass(mr.GetFinalizers()); found {
		return []string{class}
	}
	return nil
}

func (r *reconciler) classesOfResource(_ context.Context, mr client.Object) []reconcile.Request {
	var requests []reconcile.Request
	for _, class := range finalizerClass(mr) {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: mr.GetNamespace(), Name: class}})
	}
	return requests
}

func (r *reconciler) classesOfSecret(ctx context.Context, secret client.Object) []reconcile.Request {
	targets, err := r.listTargets(ctx, bySecret, client.ObjectKeyFromObject(secret))
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot list Targets")
	}
	var requests []reconcile.Request
	for i := range targets {
		requests = append(requests, reconcile.Request{NamespacedName: classKey(&targets[i])})
	}
	return requests
}
