package model

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/graft/graft/test/controlplane"
)

var errDeposed = errors.New("graft wrote after another had taken its Lease")

// freezeLeader stops graft in the middle of the work that an act gives it, after skip writes.
// Another takes over. The first is continued once the fleet has settled.
type freezeLeader struct {
	during fleetAct
	skip   int
}

// freeze is the state of a freezeLeader. graft is stopped while it waits for replies: between
// its look at the Lease and the write, nothing could save it.
type freeze struct {
	leader *controlplane.Graft

	mu sync.Mutex
	// held, while not nil, keeps back all replies after skip writes.
	held chan struct{}
	skip int
	// renewals counts the writes of the Lease, and writes lists the others.
	renewals int
	writes   []controlplane.Request
}

// observe sees each reply before graft does.
func (z *freeze) observe(e *controlplane.Exchange) {
	z.mu.Lock()
	held := z.held
	switch {
	case e.Resource == leases.Resource:
		held = nil
		if e.IsWrite() && e.Code != 0 && e.Code < http.StatusMultipleChoices {
			z.renewals++
		}
	case e.IsWrite():
		z.writes = append(z.writes, e.Request)
		z.skip--
	}
	holds := held != nil && z.skip < 0 && e.Verb != "watch"
	z.mu.Unlock()
	if holds {
		select {
		case <-held:
		case <-e.Done():
		}
	}
}

func (z *freeze) hold(skip int) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.held, z.skip = make(chan struct{}), skip
}

func (z *freeze) release() {
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.held != nil {
		close(z.held)
		z.held = nil
	}
}

// drain returns what has been written since the last call.
func (z *freeze) drain() (renewals int, writes []controlplane.Request) {
	z.mu.Lock()
	defer z.mu.Unlock()
	renewals, writes, z.renewals, z.writes = z.renewals, z.writes, 0, nil
	return renewals, writes
}

func (a freezeLeader) do(ctx context.Context, f *fleet) error {
	c := f.controller
	// Only this episode has an election: a short Lease is lost whenever the machine is busy.
	c.halt()
	c.extraFlags = []string{
		"--leader-election=true", "--leader-election-id=" + fmt.Sprint(f.namespace, "-", f.edits),
		"--leader-election-lease-duration=7s", "--leader-election-renew-deadline=6s", "--leader-election-retry-period=1s",
	}
	if err := f.awaitLeader(ctx); err != nil {
		return err
	}
	awaitIdle(ctx, c)
	f.freeze.hold(a.skip)
	defer f.freeze.release()
	if err := a.during.do(ctx, f); err != nil {
		return err
	}
	pass(ctx, 2*idleAfter)
	awaitIdle(ctx, c)
	leader := c.process()
	if leader.Freeze() != nil {
		return nil // A fault has killed it.
	}
	f.note("FROZEN")
	f.freeze.release()
	c.mu.Lock()
	f.freeze.leader, c.current = leader, nil
	c.mu.Unlock()
	return f.awaitLeader(ctx)
}

// awaitLeader starts graft, and returns once it has the Lease.
func (f *fleet) awaitLeader(ctx context.Context) error {
	if err := f.controller.revive(ctx); err != nil {
		return err
	}
	f.freeze.drain()
	return await(ctx, func() error {
		if renewals, _ := f.freeze.drain(); renewals == 0 {
			return errors.Join(f.controller.revive(ctx), errors.New("no graft has taken the Lease"))
		}
		return nil
	})
}

// wakeLeader ends the successor first, so that every write is known to be the old leader's.
func (f *fleet) wakeLeader(ctx context.Context) error {
	leader := f.freeze.leader
	if f.controller.extraFlags = nil; leader == nil {
		return nil
	}
	f.controller.halt()
	f.freeze.drain()
	f.note("CONTINUED")
	if hasEnded(leader) || leader.Continue() != nil {
		f.freeze.leader = nil
		return nil //nolint:nilerr // A fault had killed it.
	}
	f.count("frozen leaders")
	select {
	case <-leader.Exited():
	case <-ctx.Done():
	case <-time.After(*patience):
		return errors.New("graft goes on although it has lost its Lease")
	}
	f.freeze.leader = nil
	if _, writes := f.freeze.drain(); len(writes) > 0 {
		return fmt.Errorf("%w: %v", errDeposed, writes)
	}
	return nil
}
