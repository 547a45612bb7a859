package plan

import (
	"maps"

	"github.com/graft/graft/pkg/inventory"
)

// Record returns the inventory that must be stored before anything is applied:
// the old entries and the wanted ones, with the dropped ones marked. It
// reports whether that is a change.
func (d *Desired) Record(before inventory.Inventory) (inventory.Inventory, bool) {
	after, changed := make(inventory.Inventory, len(before)), false
	for _, entry := range before {
		stored := entry.ID
		entry.ID = d.scopes.normalise(stored)
		if _, found := before[entry.ID]; found && entry.ID != stored {
			continue // The same object under its right name.
		}
		switch {
		case d.byID[entry.ID] != nil || d.staying.Has(entry.ID):
		case d.keepsAsHook(entry):
			changed = changed || !entry.IsHook() || !entry.Wanted()
			entry = asHook(entry)
		default:
			state := dropState(entry, d.released.Has(entry.ID))
			changed = changed || entry.State != state
			entry.State = state
		}
		after[entry.ID] = entry
	}
	for _, wanted := range d.Objects {
		entry, found := after[wanted.ID]
		if d.Waits(wanted.ID) {
			after[wanted.ID], changed = wanted.claim(entry, found), changed || !found || !entry.Wanted()
			continue
		}
		if entry.AwaitsStep() {
			entry, found = inventory.Entry{}, false
		}
		wanted.added = !found
		isNew := !found || !entry.Wanted() || entry.IsHook()
		// An entry without a hash is Gardener's, and stays so until it is applied.
		if isNew || entry.ManifestHash != "" && entry.ManifestHash != wanted.hash {
			after[wanted.ID], changed = wanted.record(entry, found), true
		}
	}
	return after, startHooks(d.starting, after) || changed
}

func dropState(entry inventory.Entry, released bool) inventory.State {
	if released || entry.State == inventory.Releasing {
		return inventory.Releasing
	}
	return inventory.Leaving
}

// record returns the entry of an object whose manifest is yet to be applied.
// Without its live hash it cannot pass for current, even if the bundle is
// changed back after a crash in between.
func (w *Wanted) record(entry inventory.Entry, found bool) inventory.Entry {
	if !found {
		entry.Labels, entry.Annotations = w.labels, w.annotations
	}
	if !found || entry.State == inventory.Pending || !entry.Wanted() && entry.LiveHash == "" {
		entry.State = inventory.Pending
	} else {
		entry.State = inventory.Settled
	}
	entry.Changed = w.GroupKind() == deploymentKind
	entry.Ref, entry.ManifestHash, entry.LiveHash, entry.EarlierRuns = w.Ref, w.hash, "", ""
	entry.VolumeClaims, entry.EndUnseen, entry.Promised, entry.Hook = nil, false, false, inventory.Hook{}
	return entry
}

// Applied returns the entry of an object that is as wanted.
func (o *Owner) Applied(wanted *Wanted, entry inventory.Entry, live Footprint) inventory.Entry {
	entry.Ref, entry.Labels, entry.Annotations = wanted.Ref, wanted.labels, wanted.annotations
	entry.ManifestHash, entry.LiveHash = wanted.hash, o.nextLiveHash(entry.LiveHash, live, wanted.CreateOnly())
	if wanted.sensitive {
		entry.LiveHash = entry.LiveHash[:fieldsHashSize+instanceHashSize] // The values are then compared with the manifest.
	}
	return entry
}

// Unchanged reports whether the manifest is the one that was last applied.
func (w *Wanted) Unchanged(entry inventory.Entry) bool {
	return entry.ManifestHash == w.hash && entry.LiveHash != ""
}

// Added reports whether the last Record made the object's entry, so that no earlier pass can have created it.
func (w *Wanted) Added() bool { return w.added }

// IsChanging reports whether an entry's manifest is new or edited, and has yet to be applied.
func IsChanging(entry inventory.Entry) bool { return entry.ManifestHash != "" && entry.LiveHash == "" }

// IsNew reports whether an entry's object has never been applied.
func IsNew(entry inventory.Entry) bool {
	return entry.State == inventory.Pending && entry.LiveHash == ""
}

// HasChanges reports whether a recorded inventory holds a change that is not yet carried out.
func HasChanges(entries inventory.Inventory) bool {
	for _, entry := range entries {
		if !entry.Wanted() || entry.State == inventory.Pending || IsChanging(entry) {
			return true
		}
	}
	return false
}

// OnlyDrops reports whether a recorded inventory holds a change that drops objects and does nothing else.
func OnlyDrops(entries inventory.Inventory) bool {
	wanted := maps.Clone(entries)
	maps.DeleteFunc(wanted, func(_ inventory.ID, entry inventory.Entry) bool { return !entry.Wanted() })
	return len(wanted) < len(entries) && !HasChanges(wanted)
}

// Leave marks every entry as dropped, for a ManagedResource that leaves its cluster.
func Leave(before inventory.Inventory) inventory.Inventory {
	after, _ := new(Desired).Record(before)
	return after
}

// Settle closes a change that has been carried out in full.
func Settle(entries inventory.Inventory) {
	for id, entry := range entries {
		if entry.State == inventory.Pending {
			entry.State = inventory.Settled
			entries[id] = entry
		}
	}
}
