package budget

import (
	"context"
	"sync"
	"time"

	"github.com/graft/graft/pkg/bundle"
)

// Lease is one ManagedResource's or Set's share of the budget, or its place in a queue.
type Lease struct {
	holder
	// reads lets a pass read one bundle at a time. The budget's lock guards all that follows.
	reads sync.Mutex

	pool *pool
	held int
	// progressed is when the pass last got something done.
	progressed time.Time

	// wanted is what it waits for, and ticket its place in the queue.
	wanted, ticket int
	// keepAll says that it had to wait for a second bundle, and so must keep the room for that.
	keepAll bool

	pass
}

// pass is what a Lease knows of the running pass.
type pass struct {
	// cancel is nil between passes.
	cancel context.CancelCauseFunc
	// inUse is what the pass's own bundle takes once it is decoded.
	inUse int
	// parallelism is how many of its objects there is room to send at once, or 0 for any number.
	parallelism int

	hadTurn, reading, refused bool
}

type leaseKey struct{}

// leaseOf returns nil outside a pass. The methods that it is used for accept that.
func leaseOf(ctx context.Context) *Lease {
	l, _ := ctx.Value(leaseKey{}).(*Lease)
	return l
}

// update runs change under the budget's lock, if a pass is running.
func (l *Lease) update(change func()) {
	if l == nil {
		return
	}
	l.budget.mu.Lock()
	defer l.budget.mu.Unlock()
	if l.cancel != nil {
		change()
	}
}

// Waiting reports whether the pass found no room for a bundle. It is then woken in its turn.
func (l *Lease) Waiting() (waiting bool) {
	l.update(func() { waiting = l.refused })
	return waiting
}

// End gives the memory back, and cancels the pass's context.
func (l *Lease) End() {
	l.update(func() {
		l.cancel(nil)
		l.release()
		if l.refused {
			l.budget.enqueue(l)
		} else {
			delete(l.budget.leases, l.holder)
		}
		l.pass = pass{}
		l.budget.admit()
	})
}

func (l *Lease) release() {
	if l.pool != nil {
		l.pool.used -= l.held
	}
	l.pool, l.held = nil, 0
}

// reserve makes room for the bundle that is being read, beside the pass's own.
func (l *Lease) reserve(bytes int) (err error) {
	l.update(func() {
		need := l.inUse + bytes
		if need <= l.held || l.budget.resize(l, need) {
			return
		}
		if l.hadTurn {
			need = max(need, 2*l.held) // A need shows bit by bit, and each refusal costs a new start.
		}
		l.wanted, l.keepAll = max(l.wanted, need), l.keepAll || l.inUse > 0
		l.refused, err = true, ErrNoRoom
	})
	return err
}

// keep holds room for a decoded bundle until the pass ends, and gives back what only decoding needed.
func (l *Lease) keep(bytes, parallelism int) error {
	if err := l.reserve(bytes); err != nil {
		return err
	}
	l.update(func() {
		l.inUse, l.parallelism = l.inUse+bytes, parallelism
		if !l.keepAll && l.budget.resize(l, l.inUse) {
			l.budget.admit()
		}
	})
	return nil
}

// startReading returns the function that ends it. Reading takes time without any fault of the target.
func (l *Lease) startReading() (done func()) {
	if l == nil {
		return func() {}
	}
	l.reads.Lock()
	l.update(func() { l.reading = true })
	return func() {
		l.update(func() { l.reading, l.progressed = false, time.Now() })
		l.reads.Unlock()
	}
}

// StartReading waits until the pass reads no other bundle, and returns the function that ends the reading.
func StartReading(ctx context.Context) (done func()) { return leaseOf(ctx).startReading() }

// Reserve makes room for the bundle that the pass is reading, which takes so many bytes in all. Its error is ErrNoRoom.
func Reserve(ctx context.Context, bytes int) error { return leaseOf(ctx).reserve(bytes) }

// Keep holds room for applying manifests until the pass ends. Its error is ErrNoRoom.
func Keep(ctx context.Context, manifests []bundle.Manifest) error {
	return leaseOf(ctx).keep(roomToApply(manifests))
}

// Progress tells the pass's lease that the target has taken a change.
func Progress(ctx context.Context) {
	l := leaseOf(ctx)
	l.update(func() { l.progressed = time.Now() })
}

// Parallelism returns how many objects a pass may work on at once, which is
// fewer than usual only if its bundle has very large ones.
func Parallelism(ctx context.Context, usual int) int {
	l := leaseOf(ctx)
	l.update(func() {
		if l.parallelism > 0 {
			usual = min(usual, l.parallelism)
		}
	})
	return usual
}
