package model

import (
	"slices"

	"pgregory.net/rapid"
)

// fleetHistory is a fleet, the episodes that it goes through, and the way it ends.
type fleetHistory struct {
	bundles map[slot]*bundleIntent
	// keepMark is the annotation and value of the part retained.
	keepMark [2]string
	episodes []episode
	// ownSource spares the other histories an accident of a whole cluster.
	ownSource bool
}

// episode is a few acts in quick succession. graft then has time to do harm. After that, the
// faults end, rollouts are let go on and holds are confirmed, and the fleet has to settle.
type episode struct {
	name   string
	faults []fault
	acts   []fleetAct
}

// theme makes episodes of one kind. Acts that are drawn one by one would rarely add up to an accident.
type theme struct {
	name string
	// alone keeps everyday acts away, where the model could not tell which of them graft had read.
	alone bool
	// prepare, if set, makes the fleet one that the episode can harm. It applies to a history's first episode.
	prepare func(*rapid.T, *fleetHistory)
	acts    func(*rapid.T) []fleetAct
}

// themes may rely on the start of every history: oneSet has a and volume, otherSet b, and the ManagedResource c.
var themes = []theme{{
	name: "move into a staged Set",
	prepare: func(_ *rapid.T, h *fleetHistory) {
		h.bundles[otherSet].staged, h.bundles[oneSet].staged, h.bundles[oneSet].protect = true, false, false
	},
	acts: func(t *rapid.T) []fleetAct {
		return []fleetAct{soak{otherSet}, movePart{oneOf(t, volume, partA), otherSet, oneIn(t, 2)}}
	},
}, {
	name:    "renamed Set",
	prepare: func(_ *rapid.T, h *fleetHistory) { h.bundles[oneSet].staged = true },
	acts:    func(*rapid.T) []fleetAct { return []fleetAct{soak{oneSet}, rename{oneSet}} },
}, {
	name: "child deleted by hand",
	prepare: func(_ *rapid.T, h *fleetHistory) {
		h.bundles[oneSet].deletesDeselected, h.bundles[oneSet].protect = true, false
	},
	acts: func(t *rapid.T) []fleetAct {
		target := anyTarget(t)
		if oneIn(t, 2) {
			return []fleetAct{deleteChild{anySet(t), target}}
		}
		// A Set claims nothing on a Target that it has deselected, so only the wait for its mark protects the objects.
		return []fleetAct{pauseSet{oneSet}, toggleSelected{target}, deleteChild{oneSet, target}}
	},
}, {
	name: "deselection while paused",
	prepare: func(_ *rapid.T, h *fleetHistory) {
		h.bundles[oneSet].deletesDeselected, h.bundles[oneSet].protect = true, false
	},
	acts: func(t *rapid.T) []fleetAct {
		return []fleetAct{pauseSet{oneSet}, oneOf[fleetAct](t, toggleSelected{anyTarget(t)}, toggleTarget{anyTarget(t)})}
	},
}, {
	name:    "class edit",
	prepare: func(_ *rapid.T, h *fleetHistory) { h.bundles[plain].protect = false },
	acts:    func(t *rapid.T) []fleetAct { return []fleetAct{editClass{oneOf(t, builtIn, canary)}} },
}, {
	name:    "lost route",
	prepare: func(_ *rapid.T, h *fleetHistory) { h.bundles[oneSet].protect = false },
	acts: func(t *rapid.T) []fleetAct {
		via := oneOf(t, toTarget, toSecond)
		if oneIn(t, 2) {
			return []fleetAct{loseRoute{route: via, resource: configMaps.Resource}, oneOf[fleetAct](t, dropPart{partA}, deleteBundle{oneSet, false})}
		}
		return []fleetAct{loseRoute{route: via, disconnect: oneIn(t, 3)}, oneOf[fleetAct](t, dropPart{partA}, dropPart{volume}, deleteBundle{oneSet, false})}
	},
}, {
	name: "frozen leader",
	acts: func(t *rapid.T) []fleetAct {
		p := oneOf(t, partA, partB, partC)
		return []fleetAct{freezeLeader{putPart{p, anySlot(t), "frozen"}, oneOf(t, 0, 0, 1, 2)}, oneOf[fleetAct](t, dropPart{p}, putPart{p, anySlot(t), "2"})}
	},
}, {
	name: "protected bundle",
	prepare: func(_ *rapid.T, h *fleetHistory) {
		for _, b := range h.bundles {
			b.protect, b.deletesDeselected = true, true
		}
	},
	acts: func(t *rapid.T) []fleetAct {
		return []fleetAct{
			oneOf[fleetAct](t, dropPart{volume}, deleteBundle{oneSet, false}, toggleSelected{anyTarget(t)}, emptyBundle{oneSet}),
			oneOf[fleetAct](t, deleteBundle{plain, false}, editClass{prod}, emptyBundle{plain}),
		}
	},
}, {
	name: "claim marked to be kept",
	prepare: func(_ *rapid.T, h *fleetHistory) {
		delete(h.bundles[plain].content, retained)
		h.bundles[oneSet].content[retained] = "1"
	},
	acts: func(t *rapid.T) []fleetAct {
		return []fleetAct{oneOf[fleetAct](t, dropPart{retained}, dropPart{retained}, deleteBundle{oneSet, false})}
	},
}, {
	name: "restored source", alone: true,
	acts: func(t *rapid.T) []fleetAct { return []fleetAct{anyRestore(t)} },
}, {
	name: "restored backup", alone: true,
	acts: func(t *rapid.T) []fleetAct { return []fleetAct{restoreBackup{oneIn(t, 2)}} },
}, {
	name: "resource class", alone: true,
	prepare: func(_ *rapid.T, h *fleetHistory) { h.bundles[plain].protect = false },
	acts:    func(*rapid.T) []fleetAct { return []fleetAct{serveAllClasses{}} },
}, {
	name: "everyday edits",
	acts: func(t *rapid.T) []fleetAct { return []fleetAct{anyFleetAct(t), anyFleetAct(t)} },
}}

// deletedDefinition needs a source of its own, which costs as much as several histories. It is rare, and ends its history.
var deletedDefinition = theme{
	name: "deleted CRD",
	prepare: func(_ *rapid.T, h *fleetHistory) {
		h.ownSource = true
		for _, b := range h.bundles {
			b.protect, b.deletesDeselected = false, true
		}
	},
}

func firstEpisodeOf(seed int) theme {
	if seed%100 == 50 {
		return deletedDefinition
	}
	all := slices.Concat(themes, gateThemes)
	return all[uint(seed/2)%uint(len(all))]
}

func fleetHistoryOf(seed int) fleetHistory {
	return rapid.Custom(func(t *rapid.T) fleetHistory {
		h, first := anyFleet(t), firstEpisodeOf(seed)
		if first.prepare != nil {
			first.prepare(t, &h)
		}
		if h.ownSource {
			h.episodes = []episode{{name: first.name, acts: []fleetAct{deleteDefinition{seed / 100}}}}
			return h
		}
		h.episodes = []episode{anyEpisode(t, first, false), anyEpisode(t, oneOf(t, themes...), true), anyEnding(t)}
		return h
	}).Example(seed)
}

func anyFleet(t *rapid.T) fleetHistory {
	h := fleetHistory{
		bundles: map[slot]*bundleIntent{
			plain:    {class: alias, content: map[part]string{partC: "1"}},
			oneSet:   {content: map[part]string{partA: "1", volume: "1"}},
			otherSet: {content: map[part]string{partB: "1"}},
		},
		keepMark: oneOf(t,
			[2]string{"helm.sh/resource-policy", "keep"}, [2]string{"kustomize.toolkit.fluxcd.io/prune", "disabled"},
			[2]string{"argocd.argoproj.io/sync-options", "Prune=false"}, [2]string{"argocd.argoproj.io/sync-options", "Validate=false,Delete=false"}),
	}
	for _, s := range []slot{plain, oneSet, otherSet} {
		b := h.bundles[s]
		b.protect, b.staged, b.deletesDeselected = oneIn(t, 3), oneIn(t, 2), oneIn(t, 2)
	}
	if oneIn(t, 3) {
		h.bundles[oneOf(t, plain, oneSet)].content[retained] = "1"
	}
	// These two cost the servers as much as the rest of a history.
	for _, p := range []part{space, custom} {
		if oneIn(t, 8) {
			h.bundles[anySlot(t)].content[p] = "1"
		}
	}
	return h
}

// anyEpisode adds faults, and everyday acts around the accident if mixed is set.
func anyEpisode(t *rapid.T, of theme, mixed bool) episode {
	e := episode{name: of.name, acts: of.acts(t)}
	if mixed && !of.alone {
		for range oneOf(t, 1, 2, 3) {
			e.acts = slices.Insert(e.acts, oneOf(t, 0, len(e.acts), len(e.acts)), anyFleetAct(t))
		}
	}
	if mixed || oneIn(t, 3) {
		e.faults = anyFleetFaults(t)
	}
	return e
}

func anyEnding(t *rapid.T) episode {
	e := episode{name: "end", faults: anyFleetFaults(t), acts: []fleetAct{deleteBundle{plain, false}, deleteBundle{oneSet, false}, deleteBundle{otherSet, false}}}
	if oneIn(t, 10) {
		e.name, e.acts = "deleted namespace", []fleetAct{deleteNamespace{}}
	}
	return e
}

func anyFleetFaults(t *rapid.T) (faults []fault) {
	for range oneOf(t, 0, 1, 1, 2) {
		f := anyFault(t, killBefore, killAfter, killAfter, loseReply, refuseWrite, refuseRead, lagWatch, lagWatch)
		f.site, f.route, f.skip = east, oneOf(t, toSource, toSource, toTarget, toSecond), f.skip*oneOf(t, 1, 3)
		faults = append(faults, *f)
	}
	return faults
}

func anyFleetAct(t *rapid.T) fleetAct {
	p := oneOf(t, partA, partA, partB, partB, partC, volume, volume, retained)
	// A Namespace or CRD moves or goes if the fleet began with one.
	existing := oneOf(t, p, p, space, custom)
	return oneOf[fleetAct](t,
		putPart{p, anySlot(t), oneOf(t, "1", "2", "3")}, putPart{p, anySlot(t), "2"},
		dropPart{existing}, dropPart{p},
		movePart{existing, anySlot(t), true}, movePart{p, anySlot(t), false},
		soak{anySet(t)}, pauseSet{anySet(t)}, rename{anySet(t)},
		toggleSelected{anyTarget(t)}, toggleTarget{anyTarget(t)}, toggleStage{anyTarget(t)},
		deleteChild{anySet(t), anyTarget(t)},
		editClass{oneOf(t, builtIn, alias, canary, prod)},
		emptyBundle{anySlot(t)}, deleteBundle{anySlot(t), oneIn(t, 3)},
		giveTime{}, giveTime{},
	)
}

func anyRestore(t *rapid.T) restoreSource {
	a := restoreSource{order: rapid.Uint64().Draw(t, "order"), withStatus: oneIn(t, 2), running: oneIn(t, 2)}
	if oneIn(t, 2) { // Without its status a child has no inventory, and nothing to delete.
		a.setsLate, a.withStatus = true, true
	}
	return a
}

func anySlot(t *rapid.T) slot     { return oneOf(t, plain, oneSet, otherSet) }
func anySet(t *rapid.T) slot      { return oneOf(t, oneSet, otherSet) }
func anyTarget(t *rapid.T) string { return oneOf(t, canary, prod) }
