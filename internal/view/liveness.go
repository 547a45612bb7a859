package view

import (
	"context"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// Liveness is what a Lease says of the controller that holds it.
type Liveness struct {
	// Known is false without leader election, and to someone who may not read the Lease.
	Known bool
	// Outage says that no controller is running, and since when. It is empty while one may be.
	Outage string
	// Silence is how long ago the Lease of an Outage was last renewed.
	Silence time.Duration
}

// Overrule replaces a verdict that no controller stands behind any more.
func (l Liveness) Overrule(last Verdict) Verdict {
	if l.Outage == "" {
		return last
	}
	return StateNoController.Because(fmt.Sprintf("%s; the last report was %s", l.Outage, last))
}

// Leases reads each Lease once, for one report.
type Leases struct {
	reader *Reader
	seen   map[string]Liveness
}

// Leases returns a Leases that has read nothing yet.
func (r *Reader) Leases() *Leases { return &Leases{r, map[string]Liveness{}} }

// Of returns the liveness of the controller that serves a subject.
func (l *Leases) Of(ctx context.Context, of Subject) Liveness {
	if of.Set != nil {
		return l.Named(ctx, of.Set.Status.Lease)
	}
	return l.Named(ctx, of.MR.Annotations[graftv1alpha1.Lease])
}

// OfTarget returns the liveness of the controller that writes to a Target, which may be a shard.
func (l *Leases) OfTarget(ctx context.Context, t *graftv1alpha1.Target) Liveness {
	return l.Named(ctx, ptr.Deref(t.Status.Writer, graftv1alpha1.Writer{}).Lease)
}

// Named takes namespace/name, or "" for a controller without a Lease.
func (l *Leases) Named(ctx context.Context, name string) Liveness {
	if _, found := l.seen[name]; found || name == "" {
		return l.seen[name]
	}
	switch lease, now, err := l.read(ctx, name); {
	case apierrors.IsNotFound(err):
		l.seen[name] = Liveness{Known: true, Outage: "no controller is running: its Lease " + name + " does not exist"}
	case err != nil:
		l.reader.Note("cannot tell whether a controller is running: %v", err)
		l.seen[name] = Liveness{}
	default:
		l.seen[name] = judgeLease(lease, now)
	}
	return l.seen[name]
}

// read also returns the API server's time: a laptop's clock may be off by more than a Lease lasts.
func (l *Leases) read(ctx context.Context, key string) (*coordinationv1.Lease, time.Time, error) {
	namespace, name, _ := strings.Cut(key, "/")
	if l.reader.ReadLease != nil {
		return l.reader.ReadLease(ctx, client.ObjectKey{Namespace: namespace, Name: name})
	}
	clock, config := &ServerClock{}, rest.CopyConfig(l.reader.Config)
	config.Wrap(clock.Wrap)
	leases, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return nil, time.Time{}, err
	}
	lease, err := leases.Leases(namespace).Get(ctx, name, metav1.GetOptions{})
	return lease, clock.Now(), err
}

func judgeLease(lease *coordinationv1.Lease, now time.Time) Liveness {
	renewed := ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime(lease.CreationTimestamp)).Time
	silence := max(now.Sub(renewed), 0)
	if ptr.Deref(lease.Spec.HolderIdentity, "") != "" && silence <= time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second {
		return Liveness{Known: true}
	}
	return Liveness{Known: true, Silence: silence, Outage: fmt.Sprintf("no controller is running, since %s (Lease %s/%s)",
		renewed.UTC().Format(time.RFC3339), lease.Namespace, lease.Name)}
}
