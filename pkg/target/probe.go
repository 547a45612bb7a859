package target

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
)

const (
	probeTimeout  = 10 * time.Second
	probeInterval = 10 * time.Second
	// An unusable cluster is tried again after a delay that doubles between these two.
	firstRetry, lastRetry = 200 * time.Millisecond, 5 * time.Second
)

// IdentityChangedError reports a connection that leads to another cluster than the pinned one.
type IdentityChangedError struct {
	Pinned, Found types.UID
}

func (e *IdentityChangedError) Error() string {
	return fmt.Sprintf("the kubeconfig leads to another cluster: kube-system has the UID %s, not %s", e.Found, e.Pinned)
}

func (c *Cluster) probeUntilClosed(ctx context.Context) {
	defer close(c.stopped)
	retry, identifiedAt := firstRetry, int64(-1)
	for {
		state := c.probe(ctx, &identifiedAt)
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

// probe asks for the version, and for the identity if there has been a dial
// since identifiedAt: only a new connection can lead somewhere else.
func (c *Cluster) probe(ctx context.Context, identifiedAt *int64) State {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	state := c.State()
	wasUsable := state.Err == nil

	body, err := c.discovery.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Raw()
	if apierrors.IsUnauthorized(err) {
		err = errUnauthorized
	}
	if isOutage(err) {
		state.Err = unreachable(err)
		return state
	}
	var info version.Info
	if err == nil && json.Unmarshal(body, &info) == nil {
		state.Version = info.GitVersion
	}
	dials := c.dials.Load()
	if wasUsable && dials == *identifiedAt {
		return state
	}

	system, err := c.metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	switch pinned := c.options.PinnedUID; {
	case err == nil:
		if pinned == "" && c.options.RequireUID {
			c.options.PinnedUID = system.UID // Until its owner pins it, a connection keeps to the first cluster it met.
		}
		state.UID, state.Err, *identifiedAt = system.UID, nil, dials
		if pinned != "" && pinned != system.UID {
			state.Err = &IdentityChangedError{Pinned: pinned, Found: system.UID}
		}
	case isOutage(err):
		state.Err = unreachable(err)
	case c.options.RequireUID || pinned != "":
		state.Err = fmt.Errorf("cannot read the Namespace kube-system, which identifies the target cluster: %w", err)
	default:
		state.Err, *identifiedAt = nil, dials
	}
	return state
}

// errUnauthorized has the server's word for a 401, which Gardener looks for in conditions.
var errUnauthorized = apierrors.NewUnauthorized("Unauthorized")

// isOutage reports whether an error is about the connection and not about one request.
func isOutage(err error) bool {
	var status apierrors.APIStatus
	return err != nil && (!errors.As(err, &status) || apierrors.IsUnauthorized(err))
}

// localAddress differs with each attempt, and would rewrite conditions each time.
var localAddress = regexp.MustCompile(`\S+:\d+->`)

type unreachableError struct{ cause error }

func unreachable(cause error) error { return &unreachableError{cause} }

func (e *unreachableError) Error() string {
	return "cannot reach the target cluster: " + localAddress.ReplaceAllString(e.cause.Error(), "")
}

func (e *unreachableError) Unwrap() error { return e.cause }

// suspect brings the next probe forward if an error looks like an outage.
func (c *Cluster) suspect(err error) {
	if isOutage(err) && !errors.Is(err, context.Canceled) {
		select {
		case c.poked <- struct{}{}:
		default:
		}
	}
}
