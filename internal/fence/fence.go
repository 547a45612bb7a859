// Package fence stops the writes of a leader that can no longer be sure to be one.
//
// A process that is frozen and continued after a takeover takes itself for the leader
// until its next renewal has failed for good. So each write first checks, on this
// process's own clock, that the Lease was renewed recently enough for no other to have it.
package fence

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// ErrExpired is the error of a write that was not sent.
var ErrExpired = errors.New("not sent, because this graft has not renewed its Lease in time")

// Lock is a Lease that remembers when it was last renewed.
type Lock struct {
	resourcelock.Interface
	// validity has to be shorter than the Lease's duration. The difference is for writes on their way.
	validity time.Duration
	now      func() time.Time
	last     atomic.Pointer[renewal]
}

type renewal struct {
	// sent is from before the request: others may count from any time after that.
	sent        time.Time
	transitions int
}

// New returns a lock whose renewals are good for validity.
func New(lease resourcelock.Interface, validity time.Duration) *Lock {
	return &Lock{Interface: lease, validity: validity, now: time.Now}
}

// Create implements resourcelock.Interface.
func (l *Lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.renew(record, false, func() error { return l.Interface.Create(ctx, record) })
}

// Update implements resourcelock.Interface.
func (l *Lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.renew(record, true, func() error { return l.Interface.Update(ctx, record) })
}

func (l *Lock) renew(record resourcelock.LeaderElectionRecord, exists bool, send func() error) error {
	// client-go would take a Lease back that another has held meanwhile, and the old passes would go on.
	if last := l.last.Load(); last != nil && (exists && record.LeaderTransitions != last.transitions || !exists && l.check() != nil) {
		return errors.New("another graft may have held the Lease in the meantime")
	}
	next := &renewal{sent: l.now(), transitions: record.LeaderTransitions}
	if err := send(); err != nil {
		return err
	}
	l.last.Store(next)
	return nil
}

// check passes before the first election, when no controller runs. The wall
// clock counts too, since the monotonic one stands still while a machine sleeps.
func (l *Lock) check() error {
	last, now := l.last.Load(), l.now()
	if last != nil && max(now.Sub(last.sent), now.Round(0).Sub(last.sent)) >= l.validity {
		return ErrExpired
	}
	return nil
}

// Wrap returns a transport whose writes pass only while the Lease is good.
func (l *Lock) Wrap(next http.RoundTripper) http.RoundTripper { return transport{l, next} }

type transport struct {
	lock *Lock
	next http.RoundTripper
}

// RoundTrip checks again as the body goes out, since a request may wait long for its connection.
func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return t.next.RoundTrip(request)
	}
	if err := t.lock.check(); err != nil {
		return nil, err
	}
	if open := request.GetBody; open != nil {
		request = request.WithContext(request.Context()) // A copy.
		request.Body = body{request.Body, t.lock}
		request.GetBody = func() (io.ReadCloser, error) {
			again, err := open()
			return body{again, t.lock}, err
		}
	}
	return t.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the connections.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }

type body struct {
	io.ReadCloser
	lock *Lock
}

func (b body) Read(into []byte) (int, error) {
	if err := b.lock.check(); err != nil {
		return 0, err
	}
	return b.ReadCloser.Read(into)
}
