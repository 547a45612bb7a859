package controller

import (
	"context"
	"fmt"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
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
	return resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, opts.lease().Namespace, opts.lease().Name, holder, unlimited, opts.Election.RenewDeadline)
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
