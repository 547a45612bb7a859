package managedresource

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/graft/graft/internal/deletion"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

// memory is what one pass over a ManagedResource leaves for the next. Passes
// over one ManagedResource never overlap, so it needs no lock.
type memory struct {
	uid     types.UID
	cluster *target.Cluster

	owner *plan.Owner
	// entries are sorted, and have newer live hashes than the status may.
	entries []inventory.Entry
	// settled says that the last pass left nothing to do.
	settled bool

	// inputs are those of the last pass, and triedInputs of the last that reached the target.
	inputs, triedInputs status.Inputs

	lastPass, lastForced time.Time
	forceRequested       bool
	// checkRequested says that a request for live reads has yet to be answered.
	checkRequested bool
	// troubledSince is when these inputs were first tried without getting through.
	troubledSince time.Time
	// leavingSince is when the last of the dropped entries was first seen.
	leavingSince time.Time
	// shutOutSince is when the cluster began to refuse every delete.
	shutOutSince time.Time
	// onlyAwaitsClaims says that the last pass left nothing to do but deletes for which it was too early.
	onlyAwaitsClaims bool
	// emptying says that the last pass was one over a ManagedResource that leaves the cluster.
	emptying bool

	// served are the contents that the objects may be at, the oldest first.
	served []served

	repairs repairs
	journal deletion.Journal
	// announced are the lasting troubles that have had their Event.
	announced sets.Set[string]
}

func (m *memory) startPass(inputs status.Inputs, emptying bool, now time.Time) {
	if emptying != m.emptying {
		m.emptying, m.leavingSince = emptying, time.Time{} // All that is dropped now gets the full wait for claims.
	}
	if m.inputs != inputs || m.troubledSince.IsZero() {
		m.troubledSince = now
	}
	m.inputs, m.lastPass, m.settled, m.onlyAwaitsClaims = inputs, now, false, false
}

func (m *memory) settle(outcome apply.Outcome) {
	m.settled = !slices.ContainsFunc(outcome.Results, func(r apply.Result) bool { return r.Verb == plan.Pause })
	m.troubledSince, m.leavingSince, m.checkRequested = time.Time{}, time.Time{}, false
}

// refresh adds to a stored inventory what is remembered of the same manifests.
func (m *memory) refresh(stored inventory.Inventory) inventory.Inventory {
	for _, remembered := range m.entries {
		entry, found := stored[remembered.ID]
		if found && !entry.IsHook() && remembered.LiveHash != "" && (entry.ManifestHash == "" || entry.ManifestHash == remembered.ManifestHash) {
			if !remembered.Finished() || !entry.Wanted() {
				remembered.State = entry.State
			}
			stored[entry.ID] = remembered
		}
	}
	return stored
}

func (m *memory) inventory() inventory.Inventory {
	entries := make(inventory.Inventory, len(m.entries))
	for _, entry := range m.entries {
		entries[entry.ID] = entry
	}
	return entries
}

// track remembers the entries, and has their watches wake the ManagedResource.
func (m *memory) track(name types.NamespacedName, owner *plan.Owner, entries inventory.Inventory, wake func(types.NamespacedName)) {
	m.owner, m.entries = owner, entries.Sorted()
	objects := make([]target.Tracked, len(m.entries))
	for i, entry := range m.entries {
		objects[i] = target.Track(entry, owner.Policies)
	}
	m.cluster.Watches.Track(name, objects, func() { wake(name) })
}

func (m *memory) unwatch(name types.NamespacedName) {
	if m.entries = nil; m.cluster != nil {
		m.cluster.Watches.Track(name, nil, nil)
	}
}
