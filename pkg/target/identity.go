package target

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

var namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")

// IdentityChangedError reports a connection that leads to another cluster than the pinned one.
type IdentityChangedError struct {
	Pinned, Found types.UID
}

func (e *IdentityChangedError) Error() string {
	return fmt.Sprintf("the kubeconfig leads to another cluster: kube-system has the UID %s, not %s", e.Found, e.Pinned)
}

// identity tells whether an address still leads to the same cluster. A new
// connection can lead somewhere else, so it is checked once after each dial.
// A proxy that lost or changed its route counts as a dial.
type identity struct {
	dials, checkedAt atomic.Int64

	// lock guards pinned. Unlike a mutex, it lets a probe give up on a check that hangs.
	lock   *semaphore.Weighted
	pinned types.UID
}

func (i *identity) needsCheck() bool { return i.dials.Load() != i.checkedAt.Load() }

// confirmIdentity costs nothing unless there has been a dial since the last check.
func (c *Cluster) confirmIdentity(ctx context.Context) error {
	if !c.mustKeepIdentity() || !c.identity.needsCheck() {
		return nil
	}
	_, err := c.identify(ctx, false)
	if err != nil {
		c.probeSoon()
	}
	return outage(err)
}

func (c *Cluster) mustKeepIdentity() bool { return c.options.RequireUID || c.options.PinnedUID != "" }

// identify returns the UID of kube-system, if it was read, and why the cluster cannot be used.
func (c *Cluster) identify(ctx context.Context, always bool) (types.UID, error) {
	i := &c.identity
	if err := i.lock.Acquire(ctx, 1); err != nil {
		return "", &unreachableError{err}
	}
	defer i.lock.Release(1)
	if !always && !i.needsCheck() {
		return "", nil
	}
	dials := i.dials.Load()
	system, err := c.own.metadata.Resource(namespaces).Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	switch {
	case isConnectionError(err):
		return "", &unreachableError{err}
	case err != nil && c.mustKeepIdentity():
		return "", fmt.Errorf("cannot read the Namespace kube-system, which identifies the target cluster: %w", err)
	case err != nil:
		i.checkedAt.Store(dials)
		return "", nil
	case i.pinned != "" && i.pinned != system.UID:
		return system.UID, &IdentityChangedError{Pinned: i.pinned, Found: system.UID}
	case c.mustKeepIdentity():
		i.pinned = system.UID // Until its owner pins it, a connection keeps to the first cluster it met.
	}
	i.checkedAt.Store(dials)
	return system.UID, nil
}
