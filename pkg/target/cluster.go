// Package target keeps one connection to each cluster that graft applies to.
//
// Callers never wait for a dial: a Cluster's State says at once whether it can
// be used, and its owner is told when that changes. That costs one probe per
// cluster, and keeps a dead cluster from holding a worker.
package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/graft/graft/internal/apiserver"
	"github.com/graft/graft/internal/credentials"
)

const (
	// maxRequests bounds the requests in flight to one cluster under one name, watches aside.
	maxRequests = 64
	// requestTimeout is just past the server's own, so that its answer is the one reported.
	requestTimeout = 65 * time.Second
)

// Options configure a Cluster.
type Options struct {
	// ManagedBy is the value of the label that watches select.
	ManagedBy string
	// Namespaces, if any, keeps watches from spanning the cluster.
	Namespaces []string
	// PinnedUID, if set, refuses a cluster whose kube-system has another UID.
	PinnedUID types.UID
	// RequireUID makes the cluster unusable for as long as that UID cannot be read.
	RequireUID bool
	// Login, if set, gives each request its token or client certificate. The config then has none.
	Login *credentials.Login
	// OnChange is called when State changes, and when a Recheck ends. It must not block.
	OnChange func()
}

// State is what the last probe found.
type State struct {
	// Err is nil while the cluster can be used.
	Err error
	// UID is that of kube-system, if it could be read.
	UID     types.UID
	Version string
}

// Cluster is a connection to one cluster, with its discovery and its watches.
type Cluster struct {
	// Watches follow the objects that ManagedResources have in this cluster.
	Watches *Watches

	*connection
	// tenant is nil where requests go out under the connection's own name.
	tenant   *tenant
	objects  dynamic.Interface
	metadata metadata.Interface
	// readBacks has a probe's timeout, by which an audit log tells its requests from work.
	readBacks metadata.Interface
	discovery *discovery.DiscoveryClient
	kinds     kindCache
	slots     *semaphore.Weighted
}

// connection is what a Cluster shares with its tenants. It holds nothing that was read about objects.
type connection struct {
	// own is the Cluster that probes and identifies.
	own     *Cluster
	options Options
	host    string
	config  *rest.Config
	client  *http.Client
	dialer  *connrotation.Dialer
	// limiter paces requests and lists, but not probes: they would time out behind a queue.
	limiter flowcontrol.RateLimiter
	// servesReadyz says that the API server has been seen to answer /readyz.
	servesReadyz atomic.Bool
	// brokenWatches counts the watches that ended before their time.
	brokenWatches atomic.Int64

	stop          context.CancelFunc
	stopped       chan struct{}
	probeRequests chan struct{}
	identity      identity
	rechecks      rechecks

	mu    sync.Mutex
	state State
	// session lasts while the cluster is usable. Its end cancels every request.
	session    context.Context
	endSession context.CancelCauseFunc
	changed    chan struct{}
	// tenants are weak, so that one whom nobody uses any more needs no Close.
	tenants map[weak.Pointer[Cluster]]bool
}

// Connect returns a Cluster at once, and starts to probe it.
func Connect(config *rest.Config, options Options) (*Cluster, error) {
	c := &Cluster{connection: &connection{
		options:       options,
		host:          config.Host,
		stopped:       make(chan struct{}),
		probeRequests: make(chan struct{}, 1),
		rechecks:      rechecks{requests: make(chan struct{}, 1)},
		changed:       make(chan struct{}),
		state:         State{Err: ErrConnecting},
		tenants:       map[weak.Pointer[Cluster]]bool{},
	}}
	c.own = c
	if err := c.buildClients(config); err != nil {
		return nil, fmt.Errorf("cannot build a client for the target cluster: %w", err)
	}
	c.identity.lock, c.identity.pinned = semaphore.NewWeighted(1), options.PinnedUID
	c.session, c.endSession = context.WithCancelCause(context.Background())
	c.endSession(ErrConnecting)

	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	go c.probeUntilClosed(ctx)
	return c, nil
}

func (c *Cluster) buildClients(config *rest.Config) error {
	config = rest.CopyConfig(config)
	config.WarningHandlerWithContext = rest.NoWarnings{}
	switch c.limiter = config.RateLimiter; {
	case c.limiter != nil:
	case config.QPS > 0:
		c.limiter = flowcontrol.NewTokenBucketRateLimiter(config.QPS, cmp.Or(config.Burst, rest.DefaultBurst))
	default:
		c.limiter = flowcontrol.NewFakeAlwaysRateLimiter() // The server's priority and fairness sets the pace.
	}
	config.RateLimiter, config.QPS = nil, -1
	c.ownConnections(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return opaqueTransport{next} })
	apiserver.RefuseForeign404(config)

	httpClient, err := c.newHTTPClient(config)
	if err != nil {
		return err
	}
	c.config, c.client = config, httpClient
	return c.useClient(httpClient)
}

// useClient gives a Cluster all that depends on who acts.
func (c *Cluster) useClient(httpClient *http.Client) (err error) {
	c.Watches, c.slots = newWatches(c), semaphore.NewWeighted(maxRequests)
	if c.objects, err = newDynamicClient(c.config, httpClient); err != nil {
		return err
	}
	if c.metadata, err = metadata.NewForConfigAndClient(c.config, httpClient); err != nil {
		return err
	}
	impatient := *httpClient
	impatient.Timeout = probeTimeout
	if c.readBacks, err = metadata.NewForConfigAndClient(c.config, &impatient); err != nil {
		return err
	}
	c.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(c.config, httpClient)
	return err
}

// State returns what the last probe found.
func (c *Cluster) State() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.state
	if c.tenant != nil && c.tenant.closed {
		state.Err = errClosed
	}
	state.Err = c.tenant.conceal(state.Err)
	return state
}

// AwaitProbe returns the state once the first probe has ended.
func (c *Cluster) AwaitProbe(ctx context.Context) State {
	for {
		c.mu.Lock()
		changed := c.changed
		c.mu.Unlock()
		state := c.State()
		if !errors.Is(state.Err, ErrConnecting) {
			return state
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return state
		}
	}
}

// Close ends the cluster's requests and watches, and returns once none is in flight.
func (c *Cluster) Close() {
	if c.tenant != nil {
		c.closeTenant()
		return
	}
	c.stop()
	<-c.stopped
	state := c.State()
	state.Err = errClosed
	c.setState(state)
	for _, user := range c.users() {
		user.awaitRequests()
	}
	c.dialer.CloseAll()
}

func (c *Cluster) awaitRequests() {
	_ = c.slots.Acquire(context.Background(), maxRequests) // Only a context can make it fail.
	c.slots.Release(maxRequests)
}

// setState reports whether the state changed.
func (c *Cluster) setState(state State) bool {
	state.Err = outage(state.Err)
	c.mu.Lock()
	before := c.state
	if fmt.Sprint(before) == fmt.Sprint(state) {
		c.mu.Unlock()
		return false
	}
	c.state = state
	if state.Err != nil {
		c.endSession(state.Err)
	} else if before.Err != nil {
		c.session, c.endSession = context.WithCancelCause(context.Background())
	}
	close(c.changed)
	c.changed = make(chan struct{})
	c.mu.Unlock()

	for _, user := range c.users() {
		if state.Err != nil || before.Err == nil && before.UID != state.UID {
			user.Watches.reset()
			user.kinds.clear()
		}
		if user.tenant != nil && user.tenant.onChange != nil {
			user.tenant.onChange()
		}
	}
	return true
}

func (c *Cluster) currentSession() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tenant != nil {
		return c.tenant.sessionWithin(c.session)
	}
	return c.session
}

// request runs one request in its turn, for as long as the cluster stays usable.
func (c *Cluster) request(ctx context.Context, send func(context.Context) error) (err error) {
	defer func() { err = c.tenant.conceal(err) }()
	session := c.currentSession()
	if err := c.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.slots.Release(1)
	if session.Err() != nil {
		return context.Cause(session)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(session, cancel)()
	// The wait for the limiter does not count towards the timeout, so that slow work finishes.
	if err := c.limiter.Wait(ctx); err != nil {
		return cmp.Or(context.Cause(session), err)
	}
	ctx, stop := context.WithTimeout(ctx, requestTimeout)
	defer stop()

	if err := c.confirmIdentity(ctx); err != nil {
		return err
	}
	if err = c.confirmTenant(ctx, session); err == nil {
		err = send(ctx)
	}
	// The request may have made a new connection itself. Another cluster's "not found" must never be believed.
	if mismatch := c.confirmIdentity(ctx); mismatch != nil && !isConnectionError(err) {
		err = mismatch
	}
	if err != nil && session.Err() != nil {
		return context.Cause(session)
	}
	return c.classify(err)
}
