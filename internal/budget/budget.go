// Package budget bounds the memory that decoded bundles take in one process.
//
// A pass has a Lease, which grows as the pass reads and decodes, and is given
// back when the pass ends. No pass ever blocks on the budget, so none can
// deadlock or keep a worker: one that finds no room ends, and is woken once the
// room that it asked for has been set aside. That costs it a second read of its
// Secrets, and costs nothing while there is room.
//
// Small, medium and large bundles each have a pool with a first-come queue, so
// no size starves another. A bundle may also use a larger pool that nobody
// waits for. One that needs more than the largest pool has that to itself.
//
// Parsed bundles are cached in room of the largest pool that no lease needs (cache.go).
package budget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/graft/graft/internal/heap"
)

// stallTimeout is how long a pass may keep its memory without progress while others wait for it.
const stallTimeout = 15 * time.Second

var (
	// ErrNoRoom says that a bundle was not read, and that the pass will be woken in its turn.
	ErrNoRoom = errors.New("the bundle waits for memory that other bundles are using")
	// ErrStalled is the cause with which a pass is cancelled to free its memory.
	ErrStalled = fmt.Errorf("the cluster took no change for %s while other bundles waited for memory; check that its API server and webhooks answer", stallTimeout)
)

// Budget is one controller's access to the memory of its process.
type Budget struct {
	*memory
	wake func(types.NamespacedName)
}

type holder struct {
	budget *Budget
	name   types.NamespacedName
}

// memory is what the passes of a process share.
type memory struct {
	mu sync.Mutex
	// pools are ordered by size.
	pools   []*pool
	cache   []*cached
	leases  map[holder]*Lease
	tickets int
	// stallCheck is set while any lease waits.
	stallCheck *time.Timer
}

type pool struct {
	size, used int
	// largest is the most that one lease may need here.
	largest int
	// queue is ordered by ticket.
	queue []*Lease
}

var process = sync.OnceValue(func() *memory { return newMemory(heap.Limit() / 2) })

// New returns a budget that shares half the process's memory limit with all others. wake must not block.
func New(wake func(types.NamespacedName)) *Budget { return &Budget{process(), wake} }

func newMemory(size int) *memory {
	sixteenth := size / 16
	return &memory{leases: map[holder]*Lease{}, pools: []*pool{
		{size: sixteenth, largest: sixteenth / 16},
		{size: 3 * sixteenth, largest: sixteenth},
		{size: 12 * sixteenth, largest: 12 * sixteenth},
	}}
}

// Begin starts a pass, which must not overlap another of the same name. The
// context carries the lease, and is for the pass's reads of bundles and its
// requests to the target.
func (b *Budget) Begin(ctx context.Context, name types.NamespacedName) (context.Context, *Lease) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.leases[holder{b, name}]
	if l == nil {
		l = &Lease{holder: holder{b, name}}
		b.leases[holder{b, name}] = l
	}
	for _, p := range b.pools {
		p.queue = slices.DeleteFunc(p.queue, func(waiter *Lease) bool { return waiter == l })
	}
	l.pass = pass{hadTurn: l.held > 0}
	l.progressed = time.Now()
	ctx, l.cancel = context.WithCancelCause(ctx)
	return context.WithValue(ctx, leaseKey{}, l), l
}

// poolsFor returns the pool whose queue a need belongs in, and the larger ones.
func (m *memory) poolsFor(need int) []*pool {
	pools := m.pools
	for len(pools) > 1 && need > pools[0].largest {
		pools = pools[1:]
	}
	return pools
}

// resize gives a lease the room that it needs in the smallest pool that has it, if any has.
func (m *memory) resize(l *Lease, need int) bool {
	for _, p := range m.poolsFor(need) {
		take, free := min(need, p.largest), p.size-p.used
		if l.pool == p {
			free += l.held
		}
		if take <= free && (l.pool == p || len(p.queue) == 0 || p.queue[0] == l) {
			l.release()
			l.pool, l.held = p, take
			p.used += take
			m.trimCache()
			return true
		}
	}
	return false
}

// enqueue keeps the place of a lease that has waited before.
func (m *memory) enqueue(l *Lease) {
	if l.ticket == 0 {
		m.tickets++
		l.ticket = m.tickets
	}
	p := m.poolsFor(l.wanted)[0]
	p.queue = append(p.queue, l)
	slices.SortFunc(p.queue, func(x, y *Lease) int { return cmp.Compare(x.ticket, y.ticket) })
}

// admit sets room aside for those at the front of the queues, and wakes them.
func (m *memory) admit() {
	for _, p := range slices.Backward(m.pools) { // Once a pool's queue is empty, the smaller ones may use it.
		for len(p.queue) > 0 && m.resize(p.queue[0], p.queue[0].wanted) {
			p.queue[0].progressed = time.Now()
			p.queue[0].budget.wake(p.queue[0].name)
			p.queue = p.queue[1:]
		}
		if len(p.queue) > 0 && m.stallCheck == nil {
			m.stallCheck = time.AfterFunc(time.Second, m.evictStalled)
		}
	}
}

// evictStalled frees the memory that others wait for from passes that do not
// get on, and from those that were woken and have not come.
func (m *memory) evictStalled() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, l := range m.leases {
		switch {
		case l.pool == nil || len(l.pool.queue) == 0 || l.reading || time.Since(l.progressed) < stallTimeout:
		case l.cancel != nil:
			l.cancel(ErrStalled)
		default:
			l.release()
			delete(m.leases, name)
		}
	}
	m.stallCheck = nil
	m.admit()
}
