package controlplane

import (
	"context"
	"crypto/tls"
	"crypto/x509/pkix"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"
)

// Relay stands between a client and an API server, to watch, delay and break
// their exchanges. Like the API server, it speaks HTTP/2 over TLS, and the
// server sees each request as coming from the user who sent it.
type Relay struct {
	// URL is where the relay listens.
	URL string

	plane           *ControlPlane
	server          *httptest.Server
	hook            atomic.Pointer[Hook]
	delay, watchLag atomic.Int64
	routeLost       atomic.Bool
	cancel          context.CancelFunc
	stopped         context.Context

	mu         sync.Mutex
	transports map[string]*http.Transport // By the subject of the client's certificate.
}

// A Hook sees each request before the API server does, in that request's own
// goroutine. It holds the request by blocking. Unless it calls Fail or Drop, the
// client gets the server's reply when it returns.
type Hook func(*Exchange)

// StartRelay starts a relay that passes everything on at once.
func (c *ControlPlane) StartRelay() (*Relay, error) {
	certificate, err := c.authority.issueTLS("relay")
	if err != nil {
		return nil, err
	}
	r := &Relay{plane: c, transports: map[string]*http.Transport{}}
	r.stopped, r.cancel = context.WithCancel(context.Background())
	r.server = httptest.NewUnstartedServer(http.HandlerFunc(r.serve))
	r.server.EnableHTTP2 = true
	r.server.Config.ErrorLog = log.New(io.Discard, "", 0) // Clients are killed in mid-handshake on purpose.
	r.server.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 1000}
	r.server.TLS = &tls.Config{
		Certificates: []tls.Certificate{certificate},
		ClientAuth:   tls.VerifyClientCertIfGiven,
		ClientCAs:    c.authority.pool(),
	}
	r.server.StartTLS()
	r.URL = r.server.URL
	return r, nil
}

// NewUser is ControlPlane.NewUser, for a user who goes through the relay.
func (r *Relay) NewUser(name string, groups ...string) (*User, error) {
	return r.plane.newUserAt(r.URL, name, groups)
}

// SetHook replaces the hook; nil removes it.
func (r *Relay) SetHook(hook Hook) { r.hook.Store(&hook) }

// SetDelay adds to each round trip, half on each way.
func (r *Relay) SetDelay(roundTrip time.Duration) { r.delay.Store(int64(roundTrip)) }

// SetWatchLag makes watch events arrive late, in order. Lowering it frees those that are waiting.
func (r *Relay) SetWatchLag(lag time.Duration) { r.watchLag.Store(int64(lag)) }

// Disconnect breaks every open connection, and with them all watches. Clients may connect again.
func (r *Relay) Disconnect() { r.server.CloseClientConnections() }

// LoseRoute breaks every connection, and answers all requests with Exchange.LoseRoute until RestoreRoute. The hook sees none of them.
func (r *Relay) LoseRoute() {
	r.routeLost.Store(true)
	r.Disconnect()
}

// RestoreRoute ends LoseRoute.
func (r *Relay) RestoreRoute() { r.routeLost.Store(false) }

// Stop closes the port and ends all requests.
func (r *Relay) Stop() {
	r.cancel()
	_ = r.server.Config.Close() // The only error is that of a second Stop.
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, transport := range r.transports {
		transport.CloseIdleConnections()
	}
}

func (r *Relay) serve(w http.ResponseWriter, request *http.Request) {
	exchange := newExchange(r, request)
	defer exchange.close()
	exchange.sleep(r.oneWay())
	if r.routeLost.Load() {
		exchange.LoseRoute()
	} else if hook := r.hook.Load(); hook != nil && *hook != nil {
		(*hook)(exchange)
	}
	exchange.Forward()
	exchange.sleep(r.oneWay())
	exchange.answer(w)
}

func (r *Relay) oneWay() time.Duration { return time.Duration(r.delay.Load()) / 2 }

// transportFor returns a connection to the API server with the same identity as the client's.
func (r *Relay) transportFor(subject pkix.Name) (*http.Transport, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if transport, ok := r.transports[subject.String()]; ok {
		return transport, nil
	}
	config := &tls.Config{RootCAs: r.plane.authority.pool()}
	if subject.CommonName != "" {
		certificate, err := r.plane.authority.issueTLS(subject.CommonName, subject.Organization...)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, DisableCompression: true}
	r.transports[subject.String()] = transport
	return transport, nil
}
