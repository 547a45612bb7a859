// Package apiserver tells an API server's own 404 from that of a proxy in front of it.
//
// A 404 lets graft forget an object, a kind or a ManagedResource, and a proxy that
// has lost its route gives one for everything, often in the very words of an API
// server. Each answer is judged by itself, so a route that comes and goes cannot
// slip one in between two checks.
package apiserver

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/rest"
)

// ErrNoRoute is what a request fails with if something other than the API server answered 404.
var ErrNoRoute = errors.New("a proxy answered 404 in place of the API server; check its route to the cluster")

// auditHeader is on every answer of an API server, whether or not it keeps an audit log.
const auditHeader = "Audit-Id"

// maxStatusSize is far above that of any NotFound status.
const maxStatusSize = 64 << 10

// RefuseForeign404 makes the clients of a config fail with ErrNoRoute on a 404 that is not the API server's.
func RefuseForeign404(config *rest.Config) {
	known := &server{}
	if address, err := url.Parse(config.Host); err == nil && address.Host != "" {
		known.prefix = address.Path
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &transport{known, next} })
}

// server is what all the clients of one config know about their way to the API server.
type server struct {
	// prefix is the path by which a proxy chooses the cluster.
	prefix string
	// answered and sendsAuditID are about successful answers. A proxy may strip the header from all.
	answered, sendsAuditID atomic.Bool
}

type transport struct {
	*server
	next http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the connections beneath.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	hasAuditID := response.Header.Get(auditHeader) != ""
	if response.StatusCode < http.StatusMultipleChoices {
		t.sendsAuditID.CompareAndSwap(false, hasAuditID)
		t.answered.Store(true)
	}
	if response.StatusCode != http.StatusNotFound {
		return response, nil
	}
	original := response.Body
	defer original.Close()
	body, err := io.ReadAll(io.LimitReader(original, maxStatusSize))
	if err != nil {
		return nil, err
	}
	if !hasAuditID && (t.sendsAuditID.Load() || !t.answered.Load() || !readsLikeAPIServer(body)) || t.namesSomethingElse(request, body) {
		return nil, ErrNoRoute
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// readsLikeAPIServer is all there is to go by where the header is stripped.
// Neither form proves anything unless it names the object that was asked for.
func readsLikeAPIServer(body []byte) bool {
	return decodeStatus(body).Reason == metav1.StatusReasonNotFound || string(body) == "404 page not found\n"
}

// namesSomethingElse recognises a proxy that is itself an API server, and misses the object that stands for the cluster.
func (s *server) namesSomethingElse(request *http.Request, body []byte) bool {
	missing := decodeStatus(body).Details
	if missing == nil || missing.Name == "" {
		return false
	}
	// A write can fail for want of another object, such as its namespace.
	isWrite := request.Method != http.MethodGet && request.Method != http.MethodDelete
	return strings.Contains(s.prefix+"/", "/"+missing.Kind+"/"+missing.Name+"/") || !isWrite && missing.Name != path.Base(request.URL.Path)
}

var protobufStatus = func() runtime.Decoder {
	scheme := runtime.NewScheme()
	scheme.AddUnversionedTypes(metav1.Unversioned, &metav1.Status{})
	return protobuf.NewSerializer(scheme, scheme)
}()

// decodeStatus returns an empty Status for a body that is none.
func decodeStatus(body []byte) (status metav1.Status) {
	if json.Unmarshal(body, &status) != nil {
		_, _, _ = protobufStatus.Decode(body, nil, &status) // Text and HTML are expected here.
	}
	return status
}
