package target

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
)

const (
	probeTimeout  = 10 * time.Second
	probeInterval = 10 * time.Second
	// An unusable cluster is tried again after a delay that doubles between these two.
	firstRetry, lastRetry = 200 * time.Millisecond, 5 * time.Second
)

func (c *Cluster) probeUntilClosed(ctx context.Context) {
	defer close(c.stopped)
	retry := firstRetry
	for {
		state := c.probe(ctx)
		if ctx.Err() != nil {
			return
		}
		if c.setState(state) && c.options.OnChange != nil {
			c.options.OnChange()
		}
		pause, probeRequests := probeInterval, c.probeRequests
		if state.Err != nil {
			pause, probeRequests, retry = retry, nil, min(2*retry, lastRetry)
		} else {
			retry = firstRetry
		}
		// The shortest pause always passes, so that a stream of failures is no stream of probes.
		if !sleep(ctx, firstRetry, nil) || !sleep(ctx, pause-firstRetry, probeRequests) {
			return
		}
	}
}

func sleep(ctx context.Context, pause time.Duration, cutShort <-chan struct{}) bool {
	select {
	case <-ctx.Done():
		return false
	case <-cutShort:
	case <-time.After(pause):
	}
	return true
}

// probe asks for the version, and for the identity where that is in mismatch.
func (c *Cluster) probe(ctx context.Context) State {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	state := c.State()

	body, err := c.discovery.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Raw()
	if apierrors.IsUnauthorized(err) {
		err = errUnauthorized
	}
	if isConnectionError(err) {
		state.Err = &unreachableError{err}
		return state
	}
	var info version.Info
	if err == nil && json.Unmarshal(body, &info) == nil {
		state.Version = info.GitVersion
	}
	var uid types.UID
	if uid, state.Err = c.identify(ctx, state.Err != nil); uid != "" {
		state.UID = uid
	}
	return state
}

// errUnauthorized has the server's word for a 401, which Gardener looks for in conditions.
var errUnauthorized = apierrors.NewUnauthorized("Unauthorized")

// classify marks a client's error if it is an outage, and then brings the next probe forward.
func (c *Cluster) classify(err error) error {
	if !isConnectionError(err) || errors.Is(err, context.Canceled) {
		return err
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
