package managedresource

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

// listPatience is how long a pass waits for a new watch before it reads the objects one by one.
const listPatience = 10 * time.Second

// atRest reports whether nothing has changed since a pass that left nothing to do.
func (p *pass) atRest() bool {
	m := p.memory
	if !m.settled || m.inputs != p.inputs || !p.board.isCurrent(p.mr) || p.route.Usable() != nil || p.updateIsDue() {
		return false
	}
	for _, entry := range m.entries {
		record, known := m.cluster.Watches.Lookup(target.Track(entry, m.owner.Policies), p.maxAge())
		if !known || record.Gone && !entry.Finished() || !record.Gone && !m.owner.Undisturbed(entry, record.Footprint) {
			return false
		}
	}
	return true
}

func (p *pass) updateIsDue() bool {
	return p.AlwaysUpdate && p.clock.Since(p.memory.lastForced) >= p.maxAge()
}

// maxAge is just short of the sync period, so that the periodic pass finds every read too old.
func (p *pass) maxAge() time.Duration { return p.SyncPeriod * 9 / 10 }

// watch tracks the entries, and waits for the watches that can show some of them to be current.
func (p *pass) watch(ctx context.Context, owner *plan.Owner, entries inventory.Inventory) {
	p.memory.track(p.name, owner, entries, p.wake)
	p.route.Cluster.Watches.Start(ctx, p.memory.kinds(func(entry inventory.Entry) bool { return entry.LiveHash != "" }), listPatience)
}

func (p *pass) startWatches(ctx context.Context) {
	p.route.Cluster.Watches.Start(ctx, p.memory.kinds(func(inventory.Entry) bool { return true }), 0)
}

// awaitHealthWatches saves a write of the status: what the applies returned is from
// before any controller saw the objects, and a verdict on that is soon overtaken.
func (p *pass) awaitHealthWatches(ctx context.Context) {
	hasHealth := func(entry inventory.Entry) bool { return target.Track(entry, p.memory.owner.Policies).NeedsBody }
	p.route.Cluster.Watches.Start(ctx, p.memory.kinds(hasHealth), listPatience)
}

func (m *memory) kinds(chosen func(inventory.Entry) bool) []schema.GroupKind {
	kinds := sets.New[schema.GroupKind]()
	for _, entry := range m.entries {
		if chosen(entry) {
			kinds.Insert(entry.GroupKind())
		}
	}
	return kinds.UnsortedList()
}

// remember keeps what a pass did, whether or not the status can be written.
func (p *pass) remember(owner *plan.Owner, outcome apply.Outcome) {
	p.memory.track(p.name, owner, outcome.Inventory, p.wake)
	now := p.clock.Now()
	p.memory.repairs.expire(now, p.SyncPeriod)
	for _, result := range outcome.Results {
		if result.Repaired {
			p.memory.repairs[result.ID] = repair{count: p.memory.repairs[result.ID].count + 1, last: now}
		}
	}
}

// repairs slow down a fight over an object.
type repairs map[inventory.ID]repair

type repair struct {
	count int
	last  time.Time
}

// promptRepairs is how many repairs in a row come at once. Then the pause doubles from a second.
const promptRepairs = 5

// resumeAt returns the time before which an object is not repaired again.
func (r repairs) resumeAt(id inventory.ID, longest time.Duration) time.Time {
	fight := r[id]
	if fight.count < promptRepairs {
		return fight.last
	}
	return fight.last.Add(min(time.Second<<min(fight.count-promptRepairs, 20), longest))
}

// expire ends the fights that have been quiet for a whole period, even where the pause has ended.
func (r repairs) expire(now time.Time, period time.Duration) {
	maps.DeleteFunc(r, func(id inventory.ID, _ repair) bool { return now.Sub(r.resumeAt(id, period)) > period })
}
