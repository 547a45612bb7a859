package managedresource

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/graft/graft/internal/scheduler"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/target"
)

// listPatience is how long a pass waits for a new watch before it reads the objects one by one.
const listPatience = 10 * time.Second

// atRest reports whether nothing has changed since a pass that left nothing to do.
func (r *reconciler) atRest(p *pass) bool {
	m := p.memory
	if !m.settled || p.leaving || m.inputs != p.inputs || !r.tracker.isCurrent(p.mr) || p.route.Usable() != nil || r.updateIsDue(m) {
		return false
	}
	for _, entry := range m.entries {
		if entry.IsHook() {
			continue
		}
		if entry.UnknownFields != "" && r.clock.Since(m.lastPass) >= r.maxAge() {
			return false // Its CRD may have learnt them, which no watch of the object shows.
		}
		record, known := m.cluster.Watches.Lookup(target.Track(entry, m.owner.Policies), r.maxAge())
		if !known || record.Gone && !entry.Finished() || !record.Gone && !m.owner.Undisturbed(entry, record.Footprint) {
			return false
		}
	}
	return true
}

func (r *reconciler) updateIsDue(m *memory) bool {
	return r.AlwaysUpdate && r.clock.Since(m.lastForced) >= r.maxAge()
}

// maxAge is just short of the sync period, so that the periodic pass finds every read too old.
func (r *reconciler) maxAge() time.Duration { return r.SyncPeriod * 9 / 10 }

// startWatches starts those for the kinds of the chosen entries, and waits up to patience for their lists.
func (m *memory) startWatches(ctx context.Context, chosen func(inventory.Entry) bool, patience time.Duration) {
	defer scheduler.AtCluster(ctx)()
	kinds := sets.New[schema.GroupKind]()
	for _, entry := range m.entries {
		if chosen(entry) {
			kinds.Insert(entry.GroupKind())
		}
	}
	m.cluster.Watches.Start(ctx, kinds.UnsortedList(), patience)
}

func anyEntry(inventory.Entry) bool { return true }

func wasApplied(entry inventory.Entry) bool { return entry.LiveHash != "" }

func (m *memory) hasHealth(entry inventory.Entry) bool {
	return target.Track(entry, m.owner.Policies).NeedsBody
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

// count adds a pass's repairs, and ends the fights that have been quiet for a whole period, even where the pause has ended.
func (r repairs) count(results []apply.Result, now time.Time, period time.Duration) {
	maps.DeleteFunc(r, func(id inventory.ID, _ repair) bool { return now.Sub(r.resumeAt(id, period)) > period })
	for _, result := range results {
		if result.Repaired {
			r[result.ID] = repair{count: r[result.ID].count + 1, last: now}
		}
	}
}
