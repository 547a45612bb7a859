package target

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"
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
		pause, poked := probeInterval, c.poked
		if state.Err != nil {
			pause, poked, retry = retry, nil, min(2*retry, lastRetry)
		} else {
			retry = firstRetry
		}
		// The shortest pause always passes, so that a stream of failures is no stream of probes.
		if !sleep(ctx, firstRetry, nil) || !sleep(ctx, pause-firstRetry, poked) {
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

// probe asks for the version, and for the identity where that is in doubt.
func (c *Cluster) probe(ctx context.Context) State {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	state := c.State()

	body, err := c.discovery.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Raw()
	if apierrors.IsUnauthorized(err) {
		err = errUnauthorized
	}
	if isOutage(err) {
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

// isOutage reports whether an error is about the connection and not about one
// request. A proxy whose cluster has gone answers 502, 503 or 504.
func isOutage(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return err != nil
	}
	return slices.Contains([]int32{http.StatusUnauthorized, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}, status.Status().Code)
}

// fleeting are the words that differ with each attempt, and would rewrite
// conditions each time: addresses, and the time at which a certificate had expired.
var fleeting = regexp.MustCompile(`\b(dial|read|write) (tcp|udp)\S* \S+: |current time \S+ `)

type unreachableError struct{ cause error }

func (e *unreachableError) Error() string {
	return "cannot reach the target cluster: " + fleeting.ReplaceAllString(e.cause.Error(), "")
}

func (e *unreachableError) Unwrap() error { return e.cause }

// suspect brings the next probe forward if an error looks like an outage.
func (c *Cluster) suspect(err error) {
	if isOutage(err) && !errors.Is(err, context.Canceled) {
		c.poke()
	}
}

func (c *Cluster) poke() {
	select {
	case c.poked <- struct{}{}:
	default:
	}
}
