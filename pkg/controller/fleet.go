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
	"github.com/graft/graft/pkg/controller/managedresource"
	"github.com/graft/graft/pkg/controller/managedresourceset"
	targetcontroller "github.com/graft/graft/pkg/controller/target"
)

// addFleet adds the controllers of Targets, Sets and TargetDiscoveries, if the source has them, and tells the applier what to wait for.
func addFleet(mgr manager.Manager, applier *managedresource.Options, source source, fence transport.WrapperFunc, entries *journal.Journal, opts Options) error {
	if !source.hasFleet {
		return nil
	}
	var routed, started atomic.Bool
	applier.Started, applier.Informed = routed.Load, started.Load
	err := targetcontroller.Add(mgr, targetcontroller.Options{
		Pool:          applier.Pool,
		ResourceClass: opts.ResourceClass,
		ManagedBy:     opts.ManagedBy,
		Tenancy:       opts.Tenancy,
		Shard:         opts.Shard,
		Lease:         options.Lease(opts),
		Providers:     opts.CredentialProviders,
		WrapTransport: fence,
		QPS:           opts.TargetQPS,
		Burst:         opts.TargetBurst,
		OnRouted:      func() { routed.Store(true) },
		OnStarted:     func() { started.Store(true) },
	})
	if err == nil && opts.Shard == "" {
		err = managedresourceset.Add(mgr, managedresourceset.Options{
			ResourceClass: opts.ResourceClass, Policies: opts.Policies, Lease: leaseName(opts),
			Tenancy: &opts.Tenancy, WatchesGates: source.watchesGates, Journal: entries, Applier: applier,
		})
	}
	if err != nil || !source.discovers {
		return err
	}
	caughtUp, err := discovery.Add(mgr, cmp.Or(opts.ResourceClass, resourcesv1alpha1.DefaultClass))
	applier.Started = func() bool { return routed.Load() && caughtUp() }
	return err
}
