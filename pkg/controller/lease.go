package controller

import (
	"context"
	"fmt"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/transport"

	"github.com/graft/graft/internal/fence"
	"github.com/graft/graft/internal/options"
)

// newLease returns the lock that the manager elects with, or nil without an election.
func newLease(opts Options) (resourcelock.Interface, error) {
	if !opts.Election.Enabled {
		return nil, nil
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("cannot name the holder of the Lease: %w", err)
	}
	// A busy controller must not use up the requests that keep its Lease.
	unlimited := rest.CopyConfig(opts.Source)
	unlimited.RateLimiter = nil
	holder := resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())}
	lease, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, options.Lease(opts).Namespace, options.Lease(opts).Name, holder, unlimited, opts.Election.RenewDeadline)
	return fence.New(lease, opts.Election.RenewDeadline), err
}

// fenceOf returns the wrapper for every transport but the Lease's own, or nil without an election.
func fenceOf(lease resourcelock.Interface) transport.WrapperFunc {
	if lock, elects := lease.(*fence.Lock); elects {
		return lock.Wrap
	}
	return nil
}

// wrapped returns a copy of a config, which may be nil, with a wrapper, which may be too.
func wrapped(config *rest.Config, wrap transport.WrapperFunc) *rest.Config {
	if config != nil && wrap != nil {
		config = rest.CopyConfig(config)
		config.Wrap(wrap)
	}
	return config
}

// leaseName is what the ManagedResources and Sets show of the Lease, or "".
func leaseName(opts Options) string {
	if !opts.Election.Enabled {
		return ""
	}
	return options.Lease(opts).String()
}

// releaseLease is for after the controllers have stopped. client-go's own release
// also follows a failed renewal, while they still run, and so allows two writers.
func releaseLease(ctx context.Context, lease resourcelock.Interface) error {
	held, _, err := lease.Get(ctx)
	if err != nil || held.HolderIdentity != lease.Identity() {
		return err
	}
	now := metav1.Now()
	return lease.Update(ctx, resourcelock.LeaderElectionRecord{
		LeaderTransitions: held.LeaderTransitions, LeaseDurationSeconds: 1, AcquireTime: now, RenewTime: now,
	})
}
