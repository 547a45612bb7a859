// Package credentials logs in to Targets, and keeps their credentials fresh.
//
// A Login sits behind a connection's transport, so that a new token or certificate
// restarts no watch. It renews at half-life, in the background: a plugin that fails
// costs nothing until what it gave last runs out.
//
// A kubeconfig in a Secret is untrusted. It can only ask for a plugin that the operator
// lists in Providers, and what runs is the operator's command. Nothing that a plugin
// prints, and no credential, is ever part of an error. That makes a failure harder to
// look into, and every error safe for a status.
package credentials

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// A failed renewal is tried again after a delay that doubles between these two.
	firstRetry, lastRetry = time.Second, 30 * time.Second
	// longestRefusal caps the like delay for a plugin whose credentials the server keeps refusing.
	longestRefusal = 5 * time.Minute
)

// Renew returns the credential that follows one.
type Renew func(context.Context, Credential) (Credential, error)

// Login holds the credentials of one connection. Requests wait until it is given some.
type Login struct {
	onRenewal func()
	renewals  sync.WaitGroup

	mu sync.Mutex
	// ctx lasts until the next Use, UsePlugin or Close.
	ctx    context.Context
	cancel context.CancelFunc
	// changed is closed when the credentials are replaced, or a renewal ends.
	changed chan struct{}
	timer   *time.Timer
	loginState
}

// loginState starts over with each Use or UsePlugin.
type loginState struct {
	current    *Credential
	renew      Renew
	fromPlugin bool
	renewing   bool
	// failure is that of the last renewal, which is tried again after retry.
	failure error
	retry   time.Duration
	// A 401 runs the plugin again, but not within refusalPause of refusedAt.
	refusedAt    time.Time
	refusalPause time.Duration
}

// NewLogin calls onRenewal when Validity or Failure has changed by itself. That must not block.
func NewLogin(onRenewal func()) *Login {
	return &Login{onRenewal: onRenewal, cancel: func() {}, changed: make(chan struct{})}
}

// Use replaces the credentials. With renew, they are renewed at half-life. They are sent even once expired: the server's clock decides.
func (l *Login) Use(credential Credential, renew Renew) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reset(loginState{current: &credential, renew: renew})
	if renew != nil {
		l.renewIn(time.Until(credential.halfLife()))
	}
}

// UsePlugin replaces the credentials with those that a plugin gives.
func (l *Login) UsePlugin(plugin *Plugin) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reset(loginState{renew: plugin.run, fromPlugin: true})
	l.startRenewal()
}

// Close returns once no renewal is running.
func (l *Login) Close() {
	l.mu.Lock()
	l.reset(loginState{failure: context.Canceled})
	l.mu.Unlock()
	l.renewals.Wait()
}

// Validity is that of the credentials in use.
func (l *Login) Validity() Validity {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == nil {
		return Validity{}
	}
	return l.current.Validity
}

// Failure returns the error of the last renewal.
func (l *Login) Failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failure
}

// Await returns once there are credentials to send, or with the reason that there are none.
func (l *Login) Await(ctx context.Context) error {
	_, _, err := l.get(ctx)
	return err
}

func (l *Login) get(ctx context.Context) (_ *Credential, fromPlugin bool, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.current == nil || l.fromPlugin && l.current.StateAt(time.Now()) == Expired {
		if l.failure != nil {
			return nil, false, l.failure
		}
		l.startRenewal() // A timer stands still while the machine sleeps.
		if err := l.awaitChange(ctx); err != nil {
			return nil, false, err
		}
	}
	return l.current, l.fromPlugin, nil
}

// replaceRefused reports whether there are other credentials than those that got a 401. It may run the plugin for them.
func (l *Login) replaceRefused(ctx context.Context, refused *Credential) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == refused && l.fromPlugin && l.failure == nil {
		if time.Since(l.refusedAt) >= l.refusalPause {
			l.refusedAt, l.refusalPause = time.Now(), min(max(2*l.refusalPause, firstRetry), longestRefusal)
			l.startRenewal()
		}
		if l.renewing && l.awaitChange(ctx) != nil {
			return false
		}
	}
	return l.current != refused
}

func (l *Login) accepted() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refusalPause = min(l.refusalPause, firstRetry)
}

// The methods below are called with the mutex held.

func (l *Login) reset(state loginState) {
	l.cancel()
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.loginState = state
	l.stopTimer()
	l.announceChange()
}

func (l *Login) announceChange() {
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *Login) awaitChange(ctx context.Context) error {
	changed := l.changed
	l.mu.Unlock()
	defer l.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *Login) stopTimer() {
	if l.timer != nil {
		l.timer.Stop()
	}
}

func (l *Login) renewIn(delay time.Duration) {
	ctx := l.ctx
	l.timer = time.AfterFunc(delay, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if ctx.Err() == nil {
			l.startRenewal()
		}
	})
}

func (l *Login) startRenewal() {
	if l.renewing || l.renew == nil {
		return
	}
	l.renewing = true
	l.stopTimer()
	ctx, renew, old := l.ctx, l.renew, Credential{}
	if l.current != nil {
		old = *l.current
	}
	l.renewals.Go(func() {
		next, err := renew(ctx, old)
		l.mu.Lock()
		changed := ctx.Err() == nil && l.endRenewal(next, err)
		l.mu.Unlock()
		if changed {
			l.onRenewal()
		}
	})
}

// endRenewal reports whether there is news.
func (l *Login) endRenewal(next Credential, err error) bool {
	defer l.announceChange()
	before := l.failure
	if l.renewing, l.failure = false, err; err != nil {
		l.retry = min(max(2*l.retry, firstRetry), lastRetry)
		l.renewIn(l.retry)
		return fmt.Sprint(before) != err.Error()
	}
	l.current, l.retry = &next, 0
	if !next.Expires.IsZero() {
		l.renewIn(max(time.Until(next.halfLife()), firstRetry))
	}
	return true
}
