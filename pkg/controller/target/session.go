package target

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/credentials"
	"github.com/graft/graft/internal/tenancy"
	"github.com/graft/graft/pkg/target"
)

const startPoll = 20 * time.Millisecond

// session is what this process holds of one Target. Only the pass for its class touches it.
type session struct {
	pool  *target.Pool
	class client.ObjectKey
	uid   types.UID
	// version is the latest resourceVersion of the Target that a pass has seen or written.
	version  string
	standing tenancy.Standing

	// cluster was made from kubeconfig, and refuses any identity but pin. If it is nil, failure says why.
	cluster    *target.Cluster
	failure    error
	kubeconfig [sha256.Size]byte
	pin        types.UID
	// login holds the cluster's credentials, and connection is the digest of the rest of kubeconfig.
	login      *credentials.Login
	connection [sha256.Size]byte
	// renewalFailure is what an Event last said of login.
	renewalFailure string
	// secret and secretVersion say where kubeconfig was last read.
	secret        graftv1alpha1.SecretKeyReference
	secretVersion string
	// access is the annotation DiscoveredAccess as of then, and missingSince is when a later read first found nothing.
	access       string
	missingSince time.Time

	route target.Route
	// changed says that the cluster's state has moved since the route was last published.
	changed      atomic.Bool
	closingSince time.Time
	// removalSince is when the Target was first seen with RemovalPending, at the resourceVersion removalVersion.
	removalSince   time.Time
	removalVersion string
	// awaited is the writer that an Event has named as being waited for.
	awaited *graftv1alpha1.Writer
}

// sessionOf returns the session of a Target. A new one starts with a route that lets nothing happen.
func (r *reconciler) sessionOf(t *graftv1alpha1.Target, standing tenancy.Standing) *session {
	class := classKey(t)
	previous := r.findSession(class)
	if previous != nil && previous.uid == t.UID {
		previous.standing = standing
		return previous
	}
	s := &session{pool: r.Pool, class: class, uid: t.UID, standing: standing, failure: target.ErrConnecting}
	s.publish(target.Route{Elsewhere: true, UID: t.Pin()})
	if previous != nil {
		previous.close()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sessions[class] = s
	return s
}

func (r *reconciler) findSession(class client.ObjectKey) *session {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sessions[class]
}

func (r *reconciler) endSession(class client.ObjectKey) {
	s := r.findSession(class)
	if s == nil {
		return
	}
	r.Pool.Remove(class.Namespace, class.Name)
	s.close()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.sessions, class)
}

func (s *session) state() target.State {
	if s.cluster == nil {
		return target.State{Err: s.failure}
	}
	if !s.cluster.Rechecked() {
		return target.State{Err: target.ErrConnecting} // Its state is about the last credentials.
	}
	return s.cluster.State()
}

// inputs names what state is about.
func (s *session) inputs(t *graftv1alpha1.Target) string {
	if s.standing.Refusal != nil {
		return ""
	}
	if s.secret != t.Spec.KubeconfigSecretRef || t.CredentialsSecret() == "" {
		return t.Inputs("")
	}
	return t.Inputs(s.secretVersion)
}

// publish wakes the class's ManagedResources if the route has changed.
func (s *session) publish(route target.Route) {
	route.Tenant, route.UID = s.standing.IsTenant(), s.standing.Vouched(route.UID)
	if !s.changed.Swap(false) && sameRoute(route, s.route) {
		return
	}
	if route.Closing && !s.route.Closing {
		s.closingSince = time.Now()
	}
	s.route = route
	s.pool.Set(s.class.Namespace, s.class.Name, route)
}

func sameRoute(a, b target.Route) bool {
	sameErr := fmt.Sprint(a.Err) == fmt.Sprint(b.Err)
	a.Err, b.Err = nil, nil
	return sameErr && a == b
}

// disconnect publishes a route without a cluster, and returns once no request is in flight.
func (s *session) disconnect(route target.Route) {
	s.publish(route)
	s.close()
	s.failure, s.kubeconfig, s.secretVersion = target.ErrConnecting, [sha256.Size]byte{}, ""
}

func (s *session) close() {
	if s.cluster != nil {
		s.cluster.Close()
		s.cluster = nil
	}
	if s.login != nil {
		s.login.Close()
		s.login = nil
	}
}

// run reports the start, and at the end closes every connection. The manager releases
// its Lease only after that, so the next writer never overlaps with this one.
func (r *reconciler) run(ctx context.Context) error {
	if wait.PollUntilContextCancel(ctx, startPoll, true, r.allVisited) == nil && r.OnStarted != nil {
		r.OnStarted()
	}
	<-ctx.Done()
	r.running.Lock()
	defer r.running.Unlock()
	r.stopped = true
	var closing sync.WaitGroup
	for _, s := range r.sessions {
		closing.Go(func() { s.disconnect(target.Route{Elsewhere: true, UID: s.route.UID}) })
	}
	closing.Wait()
	return nil
}
