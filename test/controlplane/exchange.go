package controlplane

import (
	"bytes"
	"context"
	"crypto/x509/pkix"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Exchange is a request on its way through a Relay, and the reply to it.
type Exchange struct {
	// Request has no Name for a create, and no User for a bearer token.
	Request
	// Header and Body are the request's.
	Header http.Header
	Body   []byte

	relay   *Relay
	method  string
	subject pkix.Name
	ctx     context.Context
	cancel  context.CancelFunc
	reply   *http.Response
	dropped bool
}

func newExchange(relay *Relay, request *http.Request) *Exchange {
	e := &Exchange{Request: parseRequest(request), Header: request.Header, relay: relay, method: request.Method}
	e.ctx, e.cancel = context.WithCancel(request.Context())
	if peers := request.TLS.PeerCertificates; len(peers) > 0 {
		e.subject, e.User = peers[0].Subject, peers[0].Subject.CommonName
	}
	var err error
	if e.Body, err = io.ReadAll(request.Body); err != nil {
		e.Drop()
	}
	// DeleteOptions travel in the body.
	e.DryRun = e.DryRun || e.method == http.MethodDelete && bytes.Contains(e.Body, []byte(`"dryRun"`))
	return e
}

// Done is closed when the client has gone or the relay has stopped. A hook that holds a request selects on it.
func (e *Exchange) Done() <-chan struct{} { return e.ctx.Done() }

// Forward sends the request to the API server now, and returns the status of
// its reply, or 0 if none came. After it, the write has taken effect, and Fail
// or Drop lose the reply.
func (e *Exchange) Forward() int {
	if e.reply != nil || e.dropped {
		return e.Code
	}
	reply, err := e.roundTrip() //nolint:bodyclose // The exchange closes it when it ends.
	if err != nil {
		e.Drop()
		return 0
	}
	e.reply, e.Code = reply, reply.StatusCode
	return e.Code
}

// Fail answers with a Status of that code, such as 409, 429 or 500.
func (e *Exchange) Fail(code int) {
	e.FailRetryAfter(code, "")
}

// FailRetryAfter is Fail with a Retry-After header, in seconds.
func (e *Exchange) FailRetryAfter(code int, seconds string) {
	resource := schema.GroupResource{Group: e.Group, Resource: e.Resource}
	status := apierrors.NewGenericServerResponse(code, e.method, resource, e.Name, "injected by the relay", 0, false).Status()
	status.APIVersion, status.Kind = "v1", "Status"
	body, err := json.Marshal(status)
	if err != nil {
		panic(err) // A Status always encodes.
	}
	e.Reply(code, "application/json", string(body))
	e.reply.Header.Set("Audit-Id", "injected") // As on every answer of an API server.
	if seconds != "" {
		e.reply.Header.Set("Retry-After", seconds)
	}
}

// LoseRoute answers as a proxy does that has no route to the cluster: 404, and no Status.
func (e *Exchange) LoseRoute() {
	e.Reply(http.StatusNotFound, "text/plain; charset=utf-8", "404 page not found\n")
}

// Reply answers in the API server's place.
func (e *Exchange) Reply(code int, contentType, body string) {
	e.closeReply()
	e.Code = code
	e.reply = &http.Response{
		StatusCode: code,
		Header:     http.Header{"Content-Type": {contentType}},
		Body:       io.NopCloser(strings.NewReader(body)),
	}
}

// Drop resets the stream, so that the client gets an error and no reply.
func (e *Exchange) Drop() { e.dropped = true }

func (e *Exchange) roundTrip() (*http.Response, error) {
	transport, err := e.relay.transportFor(e.subject)
	if err != nil {
		return nil, err
	}
	ctx := e.ctx
	if e.IsWrite() && ctx.Err() == nil {
		ctx = e.relay.stopped // A write that has left is seen through, so that Forward knows its outcome.
	}
	request, err := http.NewRequestWithContext(ctx, e.method, e.relay.plane.URL+e.URI, bytes.NewReader(e.Body))
	if err != nil {
		return nil, err
	}
	request.Header = e.Header
	return transport.RoundTrip(request)
}

func (e *Exchange) answer(w http.ResponseWriter) {
	if e.dropped {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), e.reply.Header)
	w.WriteHeader(e.reply.StatusCode)
	if e.Verb == "watch" {
		e.stream(w)
	} else if _, err := io.Copy(w, e.reply.Body); err != nil {
		panic(http.ErrAbortHandler)
	}
}

// chunk is a piece of a watch, with the time at which the server sent it.
type chunk struct {
	data []byte
	at   time.Time
}

// stream passes a watch on. Reading runs ahead of writing, so that lags do not add up.
func (e *Exchange) stream(w http.ResponseWriter) {
	chunks := make(chan chunk, 4096)
	go e.readChunks(chunks)
	flusher := http.NewResponseController(w)
	for flusher.Flush() == nil {
		next, open := <-chunks
		if !open {
			return
		}
		for e.ctx.Err() == nil && e.untilDue(next) > 0 {
			e.sleep(min(e.untilDue(next), 20*time.Millisecond))
		}
		if _, err := w.Write(next.data); err != nil {
			return
		}
	}
}

func (e *Exchange) untilDue(c chunk) time.Duration {
	return time.Until(c.at.Add(e.relay.oneWay() + time.Duration(e.relay.watchLag.Load())))
}

func (e *Exchange) readChunks(chunks chan<- chunk) {
	defer close(chunks)
	buffer := make([]byte, 32<<10)
	for {
		n, err := e.reply.Body.Read(buffer)
		select {
		case chunks <- chunk{data: bytes.Clone(buffer[:n]), at: time.Now()}:
		case <-e.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

func (e *Exchange) sleep(d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-e.Done():
	}
}

func (e *Exchange) closeReply() {
	if e.reply != nil {
		_ = e.reply.Body.Close() // The reply is being thrown away.
	}
}

func (e *Exchange) close() {
	e.cancel()
	e.closeReply()
}
