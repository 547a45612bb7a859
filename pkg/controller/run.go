// Package controller wires graft's controllers into one process.
//
// It decides at start, and never again, what the process serves: the cluster id,
// and whether Targets and Sets are available. That keeps stamps and routes from
// changing under a running pass, at the price of a restart to change either.
package controller

import (
	"context"
	"fmt"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/apiserver"
	"github.com/graft/graft/internal/credentials"
	"github.com/graft/graft/internal/journal"
	"github.com/graft/graft/internal/metrics"
	"github.com/graft/graft/internal/version"
	"github.com/graft/graft/pkg/controller/garbagecollector"
	"github.com/graft/graft/pkg/controller/managedresource"
	"github.com/graft/graft/pkg/target"
)

// Run serves until ctx ends, and then releases its Lease. It takes over the process's global loggers and metrics.
func Run(ctx context.Context, opts Options) error {
	opts.Source = rest.CopyConfig(opts.Source)
	apiserver.RefuseForeign404(opts.Source)
	lease, err := newLease(opts)
	if err != nil {
		return err
	}
	fence := fenceOf(lease)
	opts.Source, opts.Target = wrapped(opts.Source, fence), wrapped(opts.Target, fence)
	mgr, err := newManager(opts, lease)
	if err != nil {
		return err
	}
	server, err := discovery.NewDiscoveryClientForConfigAndClient(opts.Source, mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	source, err := prepareSource(ctx, mgr, server.RESTClient(), opts)
	if ctx.Err() != nil {
		return nil // Being told to stop while starting is no failure.
	}
	if err != nil {
		return err
	}
	pool, disconnect, err := newPool(opts)
	if err != nil {
		return err
	}
	defer disconnect()
	if err := addControllers(mgr, pool, source, fence, opts); err != nil {
		return err
	}
	if err := mgr.Add(newGauges(mgr, pool, source, opts)); err != nil {
		return err
	}
	if err := addProbes(mgr, server.RESTClient()); err != nil {
		return err
	}
	announce(source, opts)
	if started, err := runManager(ctx, mgr, opts.CacheSyncTimeout); err != nil || !started || lease == nil {
		return err
	}
	if err := releaseLease(context.WithoutCancel(ctx), lease); err != nil {
		opts.Log.Warn("The Lease was not released, so the next leader waits for it to expire", "cause", err.Error())
	}
	return nil
}

// newPool returns the pool of targets, and a function that closes the built-in one.
func newPool(opts Options) (*target.Pool, func(), error) {
	if opts.Shard != "" {
		return target.NewPool(opts.ResourceClass, nil), func() {}, nil
	}
	var pool *target.Pool
	var builtIn *target.Cluster
	wired := make(chan struct{}) // The first probe can end before Connect returns.
	defer close(wired)
	builtIn, err := target.Connect(opts.Target, target.Options{
		ManagedBy:  opts.ManagedBy,
		Namespaces: opts.TargetNamespaces,
		OnChange: func() {
			<-wired
			if cause := builtIn.State().Err; cause != nil && opts.Tenancy.Enabled {
				opts.Log.Warn("The built-in target cannot be used", "cause", cause.Error()) // A tenant's status does not say why.
			}
			pool.WakeBuiltIn()
		},
	})
	if err != nil {
		return nil, nil, fmt.Errorf("cannot use the target cluster's kubeconfig: %w", err)
	}
	pool = target.NewPool(opts.ResourceClass, builtIn)
	pool.ServeTenants(opts.Tenancy.IsTenant)
	return pool, builtIn.Close, nil
}

func addControllers(mgr manager.Manager, pool *target.Pool, source source, fence transport.WrapperFunc, opts Options) error {
	entries, err := journal.New(opts.Source, journal.Options{
		Retention: opts.JournalRetention, Namespaces: opts.Namespaces, OwnNamespace: opts.Election.Namespace, Log: opts.Log,
	})
	if err == nil {
		err = mgr.Add(entries)
	}
	if err != nil {
		return err
	}
	collects := opts.GarbageCollectorPeriod > 0 && opts.Shard == ""
	if collects {
		collector := garbagecollector.Options{Target: opts.Target, Namespaces: opts.TargetNamespaces, Period: opts.GarbageCollectorPeriod, Tenancy: opts.Tenancy}
		collector.Journal = func(ctx context.Context, objects []graftv1alpha1.JournalObject) bool {
			return entries.Store(ctx, graftv1alpha1.JournalEntrySpec{Objects: objects})
		}
		if err := garbagecollector.Add(mgr, collector); err != nil {
			return err
		}
	}
	applier := managedresource.Options{
		Pool:                pool,
		ResourceClass:       opts.ResourceClass,
		ClusterID:           source.clusterID,
		ManagedBy:           opts.ManagedBy,
		PreviousClusterIDs:  opts.PreviousClusterIDs,
		RevertManagers:      opts.RevertManagers,
		Namespaces:          opts.Namespaces,
		Policies:            opts.Policies,
		Tenancy:             opts.Tenancy,
		SyncPeriod:          opts.SyncPeriod,
		Workers:             opts.Workers,
		AlwaysUpdate:        opts.AlwaysUpdate,
		GarbageCollector:    collects,
		CollectorNamespaces: opts.TargetNamespaces,
		SourceUID:           source.uid,
		BuiltInIsSource:     opts.TargetIsSource,
		Lease:               leaseName(opts),
		Journal:             entries.Store,
		HasSets:             source.hasFleet,
		WatchesSets:         source.hasFleet && opts.Shard == "",
	}
	if err := addFleet(mgr, &applier, source, fence, entries, opts); err != nil {
		return err
	}
	return managedresource.Add(mgr, applier)
}

func newGauges(mgr manager.Manager, pool *target.Pool, source source, opts Options) *metrics.State {
	state := &metrics.State{Cache: mgr.GetCache(), HasFleet: source.hasFleet, Shard: opts.Shard}
	state.Serves = func(mr *resourcesv1alpha1.ManagedResource) bool {
		route, found := pool.Get(mr.Namespace, mr.Class())
		return found && !route.Elsewhere || opts.ResourceClass == resourcesv1alpha1.AllClasses
	}
	state.Validity = func(t *graftv1alpha1.Target) credentials.Validity {
		isBorrowed := t.Spec.KubeconfigSecretRef.From == graftv1alpha1.FromTargets // Its lender counts.
		if route, _ := pool.Get(t.Namespace, t.Class()); route.Target == t.Name && route.Cluster != nil && !isBorrowed {
			return route.Cluster.Validity()
		}
		return credentials.Validity{}
	}
	builtInClass := opts.ResourceClass
	if builtInClass == resourcesv1alpha1.AllClasses {
		builtInClass = resourcesv1alpha1.DefaultClass // The pool knows every class by that name.
	}
	if builtIn, found := pool.Get("", builtInClass); found {
		state.BuiltInIsUp = func() bool { return builtIn.Usable() == nil }
	}
	return state
}

func announce(source source, opts Options) {
	log := opts.Log.With("version", version.Get(), "source", opts.Source.Host, "clusterID", source.clusterID)
	if opts.Shard != "" {
		log.Info("Starting a shard of graft", "shard", opts.Shard)
		return
	}
	log.Info("Starting graft", "class", opts.ResourceClass, "target", opts.Target.Host)
	if !opts.TargetIsSource && source.clusterID == "" {
		opts.Log.Warn("The target is remote and the cluster id is empty, so another source that shares the target could take its objects for its own; set --cluster-id")
	}
}
