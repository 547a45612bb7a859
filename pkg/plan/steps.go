package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/pkg/inventory"
)

// gate is what a Desired holds back at one step of its sequence.
type gate struct {
	// waiting are wanted objects whose change is for a later step. staying are dropped ones, until the prune.
	waiting, staying sets.Set[inventory.ID]
	// starting are the hooks of the step.
	starting []Hook
	// run is set once the hooks that earlier runs have generated may go.
	run hooks.Run
}

// Steps returns those that a Run has yet to finish, in their order.
func (d *Desired) Steps(run hooks.Run) []hooks.Step {
	if !d.Sequenced() || !run.Underway() {
		return nil
	}
	return run.Remaining(d.allSteps(run))
}

func (d *Desired) allSteps(run hooks.Run) []hooks.Step {
	return hooks.Sequence(run.WithOwed(d.sequence.objects), run.Operation, d.sequence.pruneFirst)
}

// Current returns the steps that a pass works on. That is one, but for the clean-up after
// a failure, which has the failed stage's hooks and then those for a failure, last first.
func (d *Desired) Current(run hooks.Run, entries inventory.Inventory) []hooks.Step {
	if steps := d.Steps(run); run.State == hooks.Going || len(steps) == 0 {
		return steps[:min(len(steps), 1)]
	}
	onFailure := hooks.HookSteps(d.sequence.objects, hooks.Event{Operation: run.Operation, Phase: hooks.Fail})
	for _, step := range onFailure {
		if slices.ContainsFunc(d.Hooks(run, step), func(h Hook) bool { return !(inventory.Hook{State: h.StateIn(entries)}).Ended() }) {
			return []hooks.Step{step}
		}
	}
	failed := slices.DeleteFunc(d.allSteps(run), func(s hooks.Step) bool { return s.Stage != run.Stage })
	return []hooks.Step{hooks.Cleanup(failed), hooks.Cleanup(onFailure)}
}

// Resume returns the inventory from which a Run goes on after another. A retry forgets the hooks
// that are to run again, and in another cluster nothing counts as applied.
func Resume(previous, next hooks.Run, stored inventory.Inventory) inventory.Inventory {
	isRetry, isElsewhere := previous.ID == next.ID && previous.Attempt != next.Attempt, previous.WasElsewhere(next.Cluster)
	if !isRetry && !isElsewhere {
		return stored
	}
	stored = maps.Clone(stored)
	for id, entry := range stored {
		switch {
		case isRetry && next.Repeats(entry), isElsewhere && entry.IsHook():
			entry.Hook.State = inventory.HookIdle
		case isElsewhere && entry.Wanted():
			entry.State, entry.LiveHash = inventory.Pending, ""
		}
		stored[id] = entry
	}
	return stored
}

// At returns the bundle as it is wanted at a Run's step. The objects that the change has not
// reached are wanted as one of the earlier contents has them, and are else left alone.
func (d *Desired) At(run hooks.Run, stored inventory.Inventory, earlier ...*Desired) *Desired {
	view := *d
	view.Objects, view.byID = slices.Clone(d.Objects), maps.Clone(d.byID)
	view.gate = gate{waiting: sets.New[inventory.ID](), staying: sets.New[inventory.ID]()}
	view.starting = d.hooksToRun(run, stored)
	reached := d.reached(run, stored)
	for i, wanted := range d.Objects {
		if entry := stored[wanted.ID]; !run.Underway() || reached.Has(wanted.ID) || entry.Wanted() && wanted.Unchanged(entry) {
			continue
		} else if old := asApplied(entry, earlier); old != nil {
			view.Objects[i], view.byID[old.ID] = old, old
		} else {
			view.waiting.Insert(wanted.ID)
		}
	}
	if steps := d.Steps(run); len(steps) == 0 || !slices.ContainsFunc(steps[1:], hooks.Step.Prunes) {
		view.run = run
		return &view
	}
	for id, entry := range stored {
		if id = d.scopes.normalise(id); d.byID[id] != nil || !entry.Wanted() || d.released.Has(id) || d.sequence.lists(entry) {
			continue
		}
		view.staying.Insert(id)
		if old := asApplied(entry, earlier); old != nil {
			view.Objects, view.byID[id] = append(view.Objects, old), old
		}
	}
	return &view
}

func (d *Desired) hooksToRun(run hooks.Run, stored inventory.Inventory) []Hook {
	if steps := d.Current(run, stored); len(steps) > 0 && !steps[0].CleansUp() {
		return d.Hooks(run, steps[0])
	}
	return nil
}

// Starting is At and Record for the Run of a delete: it returns the inventory to store before the step is taken.
func (d *Desired) Starting(run hooks.Run, leaving inventory.Inventory) inventory.Inventory {
	entries := inventory.Inventory{}
	maps.Copy(entries, leaving)
	startHooks(d.hooksToRun(run, leaving), entries)
	return entries
}

// reached returns the objects whose step has come. One that exists is no prerequisite, and waits for its wave.
func (d *Desired) reached(run hooks.Run, stored inventory.Inventory) sets.Set[inventory.ID] {
	reached := sets.New[inventory.ID]()
	for _, step := range d.allSteps(run) {
		if run.Before(step.Position) {
			break
		}
		for _, object := range step.Objects {
			if entry, found := stored[object.ID]; step.Stage != hooks.Prerequisites || !found || IsNew(entry) {
				reached.Insert(object.ID)
			}
		}
	}
	return reached
}

// asApplied returns the manifest that an entry's object was last given, or nil.
func asApplied(entry inventory.Entry, earlier []*Desired) *Wanted {
	for _, content := range earlier {
		if old := content.byID[entry.ID]; old != nil && entry.Wanted() && old.Unchanged(entry) {
			return old
		}
	}
	return nil
}

// WithoutObjects returns only the hooks of a bundle that leaves its cluster.
func (d *Desired) WithoutObjects() *Desired { return &Desired{sequence: d.sequence, scopes: d.scopes} }

// Waits reports whether an object's change is for a later step.
func (d *Desired) Waits(id inventory.ID) bool { return d.waiting.Has(id) }

// LacksEarlier reports whether some object that has been applied can be repaired only from an earlier content.
func (d *Desired) LacksEarlier(stored inventory.Inventory) bool {
	for id := range d.waiting.Union(d.staying) {
		if stored[id].LiveHash != "" {
			return true
		}
	}
	return false
}

// GiveUpDropped marks the dropped entries as leaving before the prune has come. A wave that cannot
// be applied may be waiting for one of them to go, or for a bundle that waits for one.
func (d *Desired) GiveUpDropped(entries inventory.Inventory) {
	for id := range d.staying {
		if entry, found := entries[id]; found {
			entry.State = inventory.Leaving
			entries[id] = entry
		}
	}
}

// keepsAsHook reports whether the entry of something that is no ordinary object stays.
func (d *Desired) keepsAsHook(entry inventory.Entry) bool {
	if !d.sequence.lists(entry) {
		return false
	}
	isNamed := slices.ContainsFunc(d.sequence.objects, func(o hooks.Object) bool { return !o.Generated && o.ID == entry.ID })
	return isNamed || !d.run.Active() || d.run.Made(entry.Hook)
}

// claim returns the entry of an object whose change waits. A new one claims its object, and has no hash until its step.
func (w *Wanted) claim(entry inventory.Entry, found bool) inventory.Entry {
	switch {
	case !found:
		return inventory.Entry{Ref: w.Ref, State: inventory.Pending, Labels: w.labels, Annotations: w.annotations, NeverSent: true}
	case entry.Wanted():
	case entry.LiveHash == "":
		entry.State = inventory.Pending
	default:
		entry.State = inventory.Settled
	}
	entry.VolumeClaims, entry.Promised = nil, false
	return entry
}

// startHooks adds the entries of a step's hooks to an inventory, and reports whether that is a change.
func startHooks(starting []Hook, entries inventory.Inventory) (changed bool) {
	for _, hook := range starting {
		if state := hook.StateIn(entries); state == "" || state == inventory.HookIdle {
			entries[hook.ID], changed = hook.started(entries[hook.ID]), true
		}
	}
	return changed
}
