package controller

import (
	"cmp"
	"sync/atomic"

	"k8s.io/client-go/transport"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/discovery"
	"github.com/graft/graft/internal/journal"
	"github.com/graft/graft/internal/options"
	"github.com/graft/graft/pkg/controller/managedresourceset"
	targetcontroller "github.com/graft/graft/pkg/controller/target"
	"github.com/graft/graft/pkg/target"
)

// addFleet adds the controllers of Targets, Sets and TargetDiscoveries, if the source has them. It returns
// the function that says whether every Target has its route, or nil if there are none.
func addFleet(mgr manager.Manager, pool *target.Pool, source source, fence transport.WrapperFunc, entries *journal.Journal, opts Options) (func() bool, error) {
	if !source.hasFleet {
		return nil, nil
	}
	var started atomic.Bool
	err := targetcontroller.Add(mgr, targetcontroller.Options{
		Pool:          pool,
		ResourceClass: opts.ResourceClass,
		ManagedBy:     opts.ManagedBy,
		Tenancy:       opts.Tenancy,
		Shard:         opts.Shard,
		Lease:         options.Lease(opts),
		Providers:     opts.CredentialProviders,
		WrapTransport: fence,
		QPS:           opts.TargetQPS,
		Burst:         opts.TargetBurst,
		OnStarted:     func() { started.Store(true) },
	})
	if err == nil && opts.Shard == "" {
		err = managedresourceset.Add(mgr, managedresourceset.Options{
			ResourceClass: opts.ResourceClass, Policies: opts.Policies, Lease: leaseName(opts),
			Tenancy: &opts.Tenancy, WatchesGates: source.watchesGates, Journal: entries,
		})
	}
	if err != nil || !source.discovers {
		return started.Load, err
	}
	caughtUp, err := discovery.Add(mgr, cmp.Or(opts.ResourceClass, resourcesv1alpha1.DefaultClass))
	return func() bool { return started.Load() && caughtUp() }, err
}
