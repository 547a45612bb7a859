package controller

import (
	"sync/atomic"

	"k8s.io/client-go/transport"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/graft/graft/internal/options"
	"github.com/graft/graft/pkg/controller/managedresourceset"
	targetcontroller "github.com/graft/graft/pkg/controller/target"
	"github.com/graft/graft/pkg/target"
)

// addFleet adds the controllers of Targets and Sets, if the source has them. It returns
// the function that says whether every Target has its route, or nil if there are none.
func addFleet(mgr manager.Manager, pool *target.Pool, source source, fence transport.WrapperFunc, opts Options) (func() bool, error) {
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
		err = managedresourceset.Add(mgr, managedresourceset.Options{ResourceClass: opts.ResourceClass, Policies: opts.Policies, Lease: leaseName(opts)})
	}
	return started.Load, err
}
