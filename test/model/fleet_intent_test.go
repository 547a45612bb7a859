package model

import (
	"maps"
	"slices"
	"time"
)

// part is what a fleet's bundles gain and lose as a whole. It is in at most one of them at a time.
type part string

const (
	partA, partB, partC part = "a", "b", "c"
	// volume is a PersistentVolumeClaim.
	volume part = "volume"
	// retained is a claim that its chart marks to be kept, in the words of another tool.
	retained part = "retained"
	// space is a Namespace and a ConfigMap in it.
	space part = "space"
	// custom is a CustomResourceDefinition and an instance.
	custom part = "custom"
)

var parts = []part{partA, partB, partC, volume, retained, space, custom}

// holdsData says that protect holds its prune.
func (p part) holdsData() bool { return p == volume || p == space || p == custom }

// The classes. All but the first are Targets, and Sets select among the last two.
const (
	builtIn = "resources"
	alias   = "alias"
	canary  = "canary"
	prod    = "prod"
)

// routeOf says which cluster a class leads to.
func routeOf(class string) route {
	if class == prod {
		return toSecond
	}
	return toTarget
}

// slot is a bundle through its renames. That of 0 is a ManagedResource, and the others are Sets.
type slot int

const (
	plain slot = iota
	oneSet
	otherSet
)

// bundleIntent is what the author of a ManagedResource or a Set last asked for.
type bundleIntent struct {
	name    string
	content map[part]string
	// class is empty for a Set.
	class                string
	protect, keepObjects bool
	deleted              bool

	staged, deletesDeselected bool
	// soaking and paused keep a rollout from going on.
	soaking, paused bool
	// needsApproval is about the Targets after the first stage.
	needsApproval, rollsBack bool

	// The rest starts anew with each episode. held is what it may have had in an inventory.
	held map[placement]bool
	// confirmed says that a hold has been confirmed, and released that it may have let a cluster go.
	confirmed, released bool
}

func (b *bundleIntent) isSet() bool { return b.class == "" }

type targetIntent struct{ exists, selected, inFirstStage bool }

// placement is a part in a cluster.
type placement struct {
	route route
	part  part
}

// fleetIntent is the model of a fleet. It knows what people asked for, and nothing of graft's state.
type fleetIntent struct {
	slots map[slot]*bundleIntent
	// bundles are those of slots, and those that were deleted in this episode.
	bundles []*bundleIntent
	targets map[string]*targetIntent
	// ordered is what someone has told graft to delete in this episode, and
	// permitted since when, besides, nobody has wanted it.
	ordered   map[placement]bool
	permitted map[placement]time.Time
}

// classesOf returns the classes to which a bundle is to be shipped.
func (i *fleetIntent) classesOf(b *bundleIntent) (classes []string) {
	switch {
	case b.deleted:
	case b.isSet():
		for _, name := range []string{canary, prod} {
			if t := i.targets[name]; t.exists && t.selected {
				classes = append(classes, name)
			}
		}
	default:
		classes = []string{b.class}
	}
	return classes
}

func (i *fleetIntent) reaches(b *bundleIntent, via route) bool {
	return slices.ContainsFunc(i.classesOf(b), func(class string) bool { return routeOf(class) == via })
}

// wanter returns the bundle that wants a part in a cluster, or nil.
func (i *fleetIntent) wanter(at placement) *bundleIntent {
	if b := i.holder(at.part); b != nil && i.reaches(b, at.route) {
		return b
	}
	return nil
}

func (i *fleetIntent) holder(p part) *bundleIntent {
	for _, b := range i.bundles {
		if _, has := b.content[p]; has && !b.deleted {
			return b
		}
	}
	return nil
}

// orders reports whether a bundle, as it is now, tells graft to delete what it had.
func (i *fleetIntent) orders(b *bundleIntent, at placement) bool {
	_, has := b.content[at.part]
	unguarded := !b.protect || b.confirmed
	switch {
	case at.part == retained:
		return false
	case !has && (unguarded || !at.part.holdsData() && len(b.content) > 0):
		return true
	case i.reaches(b, at.route) || b.keepObjects:
		return false
	case b.deleted || !b.isSet():
		return unguarded
	default:
		return unguarded && b.deletesDeselected && !b.paused
	}
}

// update is called after each change of intent, before graft can learn of it. A permission
// lasts to the end of the episode, because graft may be acting on any state since its start.
func (i *fleetIntent) update(now time.Time) {
	for _, b := range i.bundles {
		for _, class := range i.classesOf(b) {
			for p := range b.content {
				b.held[placement{routeOf(class), p}] = true
			}
		}
		for at := range b.held {
			i.ordered[at] = i.ordered[at] || i.orders(b, at)
			b.released = b.released || !i.reaches(b, at.route) && (b.keepObjects || b.isSet() && !b.deletesDeselected)
		}
	}
	for at, ordered := range i.ordered {
		if ordered && i.wanter(at) == nil {
			i.permit(at, now)
		}
	}
}

func (i *fleetIntent) permit(at placement, since time.Time) {
	if _, found := i.permitted[at]; !found {
		i.permitted[at] = since
	}
}

func (i *fleetIntent) permits(at placement, when time.Time) bool {
	since, found := i.permitted[at]
	return found && !when.Before(since)
}

// beginEpisode is for when graft has carried out all that was asked.
func (i *fleetIntent) beginEpisode() {
	i.bundles = slices.DeleteFunc(i.bundles, func(b *bundleIntent) bool { return b.deleted })
	maps.DeleteFunc(i.slots, func(_ slot, b *bundleIntent) bool { return b.deleted })
	for _, b := range i.bundles {
		b.held, b.confirmed, b.released = map[placement]bool{}, false, false
	}
	i.ordered, i.permitted = map[placement]bool{}, map[placement]time.Time{}
	i.update(time.Now())
}
