package target

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"

	"github.com/graft/graft/internal/apiserver"
)

const (
	probeTimeout = 10 * time.Second
	// A process with many clusters probes each less often, between these two.
	probeInterval, longestProbeInterval = 10 * time.Second, time.Minute
	intervalPerCluster                  = 60 * time.Millisecond
	// versionInterval matters behind a proxy, where an upgrade breaks no connection.
	versionInterval = 5 * time.Minute
	// An unusable cluster is tried again after a delay that doubles between these two.
	firstRetry, lastRetry = 200 * time.Millisecond, 5 * time.Second
)

// prober is what one probe leaves for the next.
type prober struct {
	*Cluster
	// versionAt and versionDials say when the version was last asked for.
	versionAt    time.Time
	versionDials int64
	// mayNotList says that graft was found to lack the right to list Namespaces since then.
	mayNotList bool
	revisions  revisions
}

// probed counts the clusters of this process.
var probed atomic.Int64

func (c *Cluster) probeUntilClosed(ctx context.Context) {
	probed.Add(1)
	defer probed.Add(-1)
	defer close(c.stopped)
	p, retry := &prober{Cluster: c}, firstRetry
	for {
		asked := c.rechecks.asked.Load()
		state := p.probe(ctx)
		if ctx.Err() != nil {
			return
		}
		changed := c.setState(state)
		if rechecked := c.rechecks.done.Swap(asked) != asked; (changed || rechecked) && c.options.OnChange != nil {
			c.options.OnChange()
		}
		pause, requests := min(max(probeInterval, time.Duration(probed.Load())*intervalPerCluster), longestProbeInterval), c.probeRequests
		if state.Err != nil {
			pause, requests, retry = retry, nil, min(2*retry, lastRetry)
		} else {
			retry = firstRetry
		}
		if !c.pause(ctx, pause, requests) {
			return
		}
	}
}

// pause reports false if ctx ends first. A request cuts it down to the shortest
// pause and no further, so that a stream of failures is no stream of probes.
func (c *Cluster) pause(ctx context.Context, pause time.Duration, requests <-chan struct{}) bool {
	shortest, whole := time.After(firstRetry), time.After(pause)
	var cutShort <-chan struct{}
	for {
		select {
		case <-ctx.Done():
			return false
		case <-shortest:
			cutShort = requests
			continue
		case <-cutShort:
		case <-whole:
		case <-c.rechecks.requests:
		}
		return true
	}
}

// probe costs one request at rest: a read from the server's storage, or now and then its version. Once a minute it starts the read-backs.
func (p *prober) probe(ctx context.Context) State {
	state := p.State()
	wasDown := state.Err != nil
	// A plugin has a deadline of its own, and may have to wait for its turn.
	if err := p.awaitLogin(ctx); err != nil {
		state.Err, p.revisions.last = err, 0
		return state
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()

	var err error
	askVersion := wasDown || p.versionDials != p.identity.dials.Load() || time.Since(p.versionAt) > versionInterval
	if askVersion {
		err = p.readVersion(ctx, &state)
	}
	if err == nil && (wasDown || !askVersion) {
		err = p.checkStorage(ctx, state.UID)
	}
	if apierrors.IsUnauthorized(err) {
		err = errUnauthorized
	}
	if err != nil {
		state.Err, p.revisions.last = &unreachableError{err}, 0 // A revision may stand still in an outage.
		return state
	}
	var uid types.UID
	if uid, state.Err = p.identify(ctx, wasDown); uid != "" {
		state.UID = uid
	}
	for _, user := range p.users() {
		user.Watches.readBackIfDue()
	}
	return state
}

// errUnauthorized has the server's word for a 401, which Gardener looks for in conditions.
var errUnauthorized = apierrors.NewUnauthorized("Unauthorized")

// readVersion leaves a 404 to the other requests to judge: a proxy may pass on nothing but the API itself.
func (p *prober) readVersion(ctx context.Context, state *State) error {
	body, err := p.get(ctx, "/version")
	p.versionAt, p.versionDials, p.mayNotList = time.Now(), p.identity.dials.Load(), len(p.options.Namespaces) > 0
	var info version.Info
	switch {
	case err == nil && json.Unmarshal(body, &info) == nil:
		state.Version = info.GitVersion
	case isUnrouted(err):
		return p.checkRoute(ctx)
	case isConnectionError(err):
		return err
	}
	return nil
}

// checkStorage lists the one Namespace kube-system. That takes a working etcd, and tells its revision and
// the cluster's identity. Without that right, a list of any watched kind tells the first two.
func (p *prober) checkStorage(ctx context.Context, uid types.UID) error {
	listed := p.metadata.Resource(namespaces).Namespace(metav1.NamespaceAll)
	if p.mayNotList {
		resource, namespace, found := p.Watches.listable()
		if !found {
			return p.checkEtcdByReadyz(ctx)
		}
		listed, uid = p.metadata.Resource(resource).Namespace(namespace), ""
	}
	var watched uint64
	for _, user := range p.users() {
		watched = max(watched, user.Watches.newestVersion())
	}
	p.revisions.expect(watched, p.identity.dials.Load()+p.brokenWatches.Load())
	list, err := listed.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + metav1.NamespaceSystem})
	switch {
	case apierrors.IsForbidden(err):
		p.mayNotList = true
		return p.checkEtcdByReadyz(ctx)
	case apierrors.IsTooManyRequests(err):
		return nil
	case apierrors.IsNotFound(err):
		return apiserver.ErrNoRoute
	case errors.Is(err, context.DeadlineExceeded):
		return errNoStorage
	case err != nil:
		return err
	}
	if uid != "" && (len(list.Items) == 0 || list.Items[0].UID != uid) {
		p.identity.dials.Add(1) // A proxy can change the cluster behind a connection.
	}
	wentBack := p.revisions.wentBack(parseVersion(list.ResourceVersion), time.Now())
	for _, user := range p.users() {
		user.Watches.setUnreliable(wentBack)
	}
	return nil
}

var errNoStorage = errors.New("a read from its storage got no answer; check the network, the API server and etcd")

// checkEtcdByReadyz needs no rights. The other checks of /readyz are no reason to stop work.
func (p *prober) checkEtcdByReadyz(ctx context.Context) error {
	switch body, err := p.get(ctx, "/readyz"); {
	case isUnrouted(err):
		return p.checkRoute(ctx)
	case isConnectionError(err):
		return err
	case bytes.Contains(body, []byte("[-]etcd")):
		return errNoStorage
	default:
		return nil
	}
}

// checkRoute fails unless an API server answers. A refusal will do.
func (c *Cluster) checkRoute(ctx context.Context) error {
	switch _, err := c.get(ctx, "/api"); {
	case isUnrouted(err):
		return apiserver.ErrNoRoute
	case isConnectionError(err):
		return err
	default:
		return nil
	}
}

func (c *Cluster) get(ctx context.Context, path string) ([]byte, error) {
	return c.discovery.RESTClient().Get().AbsPath(path).MaxRetries(0).Do(ctx).Raw()
}

func isUnrouted(err error) bool {
	return errors.Is(err, apiserver.ErrNoRoute) || apierrors.IsNotFound(err)
}

// classify marks a client's error if it is an outage, and then brings the next probe forward.
func (c *Cluster) classify(err error) error {
	if !isConnectionError(err) || errors.Is(err, context.Canceled) {
		return err
	}
	if errors.Is(err, apiserver.ErrNoRoute) {
		c.identity.dials.Add(1) // Like a new connection, the next route may lead elsewhere.
	}
	c.probeSoon()
	return outage(err)
}

func (c *Cluster) probeSoon() {
	select {
	case c.probeRequests <- struct{}{}:
	default:
	}
}
