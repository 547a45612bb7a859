package controller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/pprof"
	goruntime "runtime"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/options"
)

func newManager(opts Options, lease resourcelock.Interface) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme), eventsv1.AddToScheme(scheme),
		apiextensionsv1.AddToScheme(scheme), resourcesv1alpha1.AddToScheme(scheme), graftv1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	return manager.New(opts.Source, manager.Options{
		Scheme:         scheme,
		MapperProvider: newMapper,
		Logger:         takeOverLogging(opts.Log),
		Cache:          cacheOptions(opts),
		// A cached read of one Secret would load the bodies of all.
		Client:     client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}, &corev1.ConfigMap{}, &coordinationv1.Lease{}}}},
		Controller: config.Controller{CacheSyncTimeout: opts.CacheSyncTimeout},

		LeaderElection:                      opts.Election.Enabled,
		LeaderElectionResourceLockInterface: lease,
		LeaderElectionID:                    options.Lease(opts).Name,
		LeaseDuration:                       &opts.Election.LeaseDuration,
		RenewDeadline:                       &opts.Election.RenewDeadline,
		RetryPeriod:                         &opts.Election.RetryPeriod,

		HealthProbeBindAddress: opts.HealthAddress,
		Metrics:                metricsserver.Options{BindAddress: opts.MetricsAddress, ExtraHandlers: enableProfiling(opts)},
	})
}

// runManager returns once the manager has stopped, or reports that it never got to
// start. Left to itself, it waits for its cache for ever, and even past the end of ctx.
func runManager(ctx context.Context, mgr manager.Manager, patience time.Duration) (started bool, err error) {
	filling, stopWaiting := context.WithTimeout(ctx, patience)
	defer stopWaiting()
	stopped := make(chan error, 1)
	go func() {
		stopped <- mgr.Start(ctx)
		stopWaiting()
	}()
	switch {
	case mgr.GetCache().WaitForCacheSync(filling) || len(stopped) > 0:
		return true, <-stopped
	case ctx.Err() != nil:
		return false, nil
	default:
		return false, fmt.Errorf("the source cluster's objects could not be listed within %s; see the errors above, or raise --cache-sync-timeout", patience)
	}
}

func cacheOptions(opts Options) cache.Options {
	caching := cache.Options{SyncPeriod: &opts.CacheResyncPeriod, DefaultTransform: slim}
	if len(opts.Namespaces) > 0 {
		caching.DefaultNamespaces = map[string]cache.Config{}
		for _, namespace := range opts.Namespaces {
			caching.DefaultNamespaces[namespace] = cache.Config{}
		}
	}
	return caching
}

// slim cuts an object down before it is cached. Only Secrets are watched as
// metadata, and kubectl's last-applied annotation on one holds its whole body.
func slim(object any) (any, error) {
	if secret, ok := object.(*metav1.PartialObjectMetadata); ok {
		secret.Annotations = nil
	}
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	return object, nil
}

// enableProfiling returns the handlers that serve profiles, if they are asked for.
func enableProfiling(opts Options) map[string]http.Handler {
	if !opts.Profiling {
		return nil
	}
	if opts.ContentionProfiling {
		goruntime.SetBlockProfileRate(1)
		goruntime.SetMutexProfileFraction(1)
	}
	return map[string]http.Handler{
		"/debug/pprof/":        http.HandlerFunc(pprof.Index),
		"/debug/pprof/profile": http.HandlerFunc(pprof.Profile),
		"/debug/pprof/symbol":  http.HandlerFunc(pprof.Symbol),
		"/debug/pprof/trace":   http.HandlerFunc(pprof.Trace),
	}
}
