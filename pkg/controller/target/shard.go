package target

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/pkg/target"
)

// leasePoll is how often a Target's next writer looks at the Lease of the present one.
const leasePoll = time.Second

func (r *reconciler) isAssigned(s *session, t *graftv1alpha1.Target) bool {
	return s.standing.Shard(t) == r.Shard
}

func (r *reconciler) isWriter(t *graftv1alpha1.Target) bool {
	return t.Status.Writer != nil && *t.Status.Writer == r.self
}

// confirmWriter checks a claim that an earlier process made. It is the one
// way to start writing that no resourceVersion protects from a stale cache.
func (r *reconciler) confirmWriter(ctx context.Context, s *session, t *graftv1alpha1.Target) error {
	if !s.route.Elsewhere || s.cluster != nil || !r.isWriter(t) || !r.isAssigned(s, t) {
		return nil
	}
	live := &graftv1alpha1.Target{}
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(t), live); err != nil {
		return fmt.Errorf("cannot read Target %s: %w", t.Name, err)
	}
	if live.ResourceVersion != t.ResourceVersion {
		return source.ErrStale
	}
	return nil
}

// handOver ends this process's requests to a cluster before it tells the next shard so.
func (r *reconciler) handOver(ctx context.Context, s *session, t *graftv1alpha1.Target) error {
	s.disconnect(target.Route{Elsewhere: true, UID: t.Pin()})
	if !r.isWriter(t) {
		return nil
	}
	status := *t.Status.DeepCopy()
	status.Writer = nil
	setReady(t, &status, metav1.ConditionUnknown, graftv1alpha1.ReasonHandingOver,
		fmt.Sprintf("waiting for %s to take over; check that it runs", describeShard(s.standing.Shard(t))))
	return r.writeStatus(ctx, t, status)
}

// mayWrite reports whether a Target is this process's, or free to be claimed.
func (r *reconciler) mayWrite(ctx context.Context, s *session, t *graftv1alpha1.Target) (bool, error) {
	writer := t.Status.Writer
	switch {
	case writer == nil || *writer == r.self:
		return true, nil
	case writer.Lease == "" && writer.Shard == r.Shard:
		return true, nil // This shard, from before it had leader election.
	case writer.Lease != "" && writer.Lease == r.self.Lease:
		return true, nil // This process holds that Lease, so no other does.
	case writer.Lease != "":
		if expired, err := r.leases.expired(ctx, writer.Lease); expired || err != nil {
			return expired, err
		}
	}
	if s.awaited == nil || *s.awaited != *writer {
		s.awaited = writer
		otherwise := "the Lease " + writer.Lease + " to expire"
		if writer.Lease == "" {
			otherwise = "status.writer to be removed, as it has no Lease"
		}
		r.events.Eventf(t, nil, corev1.EventTypeNormal, graftv1alpha1.ReasonHandingOver, "Claim",
			"Waiting for %s to let go, or for %s", describeShard(writer.Shard), otherwise)
	}
	return false, nil
}

func describeShard(shard string) string {
	if shard == "" {
		return "the graft without --shard"
	}
	return "the graft with --shard=" + shard
}

// leaseObserver tells whether other shards are alive. Like leader election itself, it times
// how long a Lease has stood still on its own clock, since two machines' clocks may differ.
type leaseObserver struct {
	live client.Reader
	now  func() time.Time

	mu   sync.Mutex
	seen map[string]*observedLease
}

type observedLease struct {
	version string
	// since is when this version was first seen, and aliveAt when it was last found unexpired.
	since, aliveAt time.Time
}

func (o *leaseObserver) expired(ctx context.Context, name string) (bool, error) {
	if o.recentlyAlive(name) {
		return false, nil // All Targets of a shard share one read.
	}
	var key client.ObjectKey
	key.Namespace, key.Name, _ = strings.Cut(name, "/")
	lease, asked := &coordinationv1.Lease{}, o.now()
	if err := o.live.Get(ctx, key, lease); err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("cannot read the Lease %s of the Target's present writer: %w", name, err)
	}
	return o.observe(name, lease, asked), nil
}

func (o *leaseObserver) recentlyAlive(name string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	seen := o.seen[name]
	return seen != nil && o.now().Sub(seen.aliveAt) < leasePoll/2
}

// missingLeaseDuration is how long a Lease must stay missing: a holder that is alive makes it again.
const missingLeaseDuration = 15

// observe reports whether a Lease had expired at the time that it was asked for.
func (o *leaseObserver) observe(name string, lease *coordinationv1.Lease, asked time.Time) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	seen := o.seen[name]
	if seen == nil || seen.version != lease.ResourceVersion {
		seen = &observedLease{version: lease.ResourceVersion, since: o.now()}
		o.seen[name] = seen
	}
	released := lease.ResourceVersion != "" && ptr.Deref(lease.Spec.HolderIdentity, "") == ""
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, missingLeaseDuration)) * time.Second
	if released || asked.Sub(seen.since) > duration {
		return true
	}
	seen.aliveAt = o.now()
	return false
}
