package target

import (
	"errors"
	"net/http"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ErrConnecting is a Cluster's state until its first probe has ended.
var ErrConnecting = outage(errors.New("the target cluster has not answered yet"))

var errClosed = outage(errors.New("the connection to the target cluster was closed"))

// IsOutage reports whether an error of this package means that the cluster cannot
// be used now, and so says nothing about the object that a request was for.
func IsOutage(err error) bool {
	_, found := errors.AsType[*outageError](err)
	return found
}

type outageError struct{ error }

func (e *outageError) Unwrap() error { return e.error }

// outage marks an error for IsOutage, and keeps its message.
func outage(err error) error {
	if err == nil || IsOutage(err) {
		return err
	}
	return &outageError{err}
}

// isConnectionError reports whether a client's error is about the connection and
// not about one request. A proxy whose cluster has gone answers 502, 503 or 504.
func isConnectionError(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return err != nil
	}
	return slices.Contains([]int32{http.StatusUnauthorized, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}, status.Status().Code)
}

// volatileText differs with each attempt, and would rewrite conditions each
// time: addresses, and the time at which a certificate had expired.
var volatileText = regexp.MustCompile(`\b(dial|read|write) (tcp|udp)\S* \S+: |current time \S+ `)

type unreachableError struct{ cause error }

func (e *unreachableError) Error() string {
	return "cannot reach the target cluster: " + volatileText.ReplaceAllString(e.cause.Error(), "")
}

func (e *unreachableError) Unwrap() error { return e.cause }

// opaqueTransport keeps an error of a wrapping transport, which may quote another
// cluster's answer, from passing for this cluster's.
type opaqueTransport struct{ next http.RoundTripper }

func (t opaqueTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if status := apierrors.APIStatus(nil); errors.As(err, &status) {
		err = opaqueError{err}
	}
	return response, err
}

// opaqueError answers errors.Is, but not errors.As.
type opaqueError struct{ error }

func (e opaqueError) Is(other error) bool { return errors.Is(e.error, other) }
