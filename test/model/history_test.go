package model

import (
	"net/http"
	"slices"
	"time"

	"pgregory.net/rapid"
)

// site is a source cluster and its controller. Its value is the cluster id.
type site string

const (
	east site = "east"
	west site = "west"
)

// owner is one of the ManagedResources. Two have the same namespace and name,
// so that only the cluster id tells their stamps apart.
type owner struct {
	site site
	name string
}

var (
	eastA, eastB, westA = owner{east, "a"}, owner{east, "b"}, owner{west, "a"}
	owners              = []owner{eastA, eastB, westA}
)

// object is the name of an object in the target, which also fixes its kind.
type object string

const (
	// widget is of a custom kind, so it depends on discovery and has a stage of its own.
	widget object = "widget"
	// frozen is an immutable ConfigMap, which an edit has to recreate.
	frozen object = "frozen"
	// kept has keep-object.
	kept object = "kept"
	// bystander is in no bundle, ever.
	bystander object = "bystander"
)

// There are few objects, so that the ManagedResources meet on them.
var bundled = []object{"x", "y", "z", widget, frozen, kept}

type history struct {
	// policies are annotations on the ManagedResources.
	policies map[owner]map[string]string
	// oneWorker puts the passes of a controller in a row.
	oneWorker bool
	steps     []step
	// closing strikes while all ManagedResources are deleted at the end.
	closing fault
}

type step struct {
	// fault, if any, is armed before the act.
	fault *fault
	act   act
	pause pause
	// revive starts the controllers that have died. Until then, acts pile up.
	revive bool
}

type pause string

const (
	noPause   pause = "none"
	untilIdle pause = "until the controllers are idle"
	pastGrace pause = "until prunes have begun"
)

// The acts on bundles.
type (
	put struct {
		by      owner
		objects []object
		value   string
	}
	drop struct {
		by owner
		// nth counts among the objects that the bundle has by then, as it does in move.
		nth int
	}
	move struct {
		from, to      owner
		nth           int
		receiverFirst bool
	}
	// stalledMove refuses the receiver's applies for longer than a prune waits, so that only its claim holds the delete.
	stalledMove struct{ move }
	swap        struct{ one, other owner }
	breakInput  struct {
		by  owner
		how string
	}
	deleteResource struct {
		by          owner
		secretFirst bool
	}
)

// The acts in the target, by someone with kubectl.
type (
	// makeByHand replaces the object if it exists. With stampOf, it copies graft's marks.
	makeByHand struct {
		object  object
		stampOf *owner
	}
	restampByHand struct {
		object object
		// stampOf is nil to remove the stamp.
		stampOf *owner
	}
	editByHand struct {
		object object
		key    string
	}
	deleteByHand struct{ object object }
)

const (
	badYAML       = "a YAML error"
	cutShort      = "a compressed value cut short"
	missingSecret = "a missing Secret"
)

// fault strikes requests of one controller to one of its servers.
type fault struct {
	kind  faultKind
	site  site
	route route
	// resource, if set, is the only one that it strikes.
	resource string
	// skip is how many of the requests that it could strike pass first, and times how many it strikes. With 0, it lasts.
	skip, times int
	code        int
	lag         time.Duration
	// stampOf and replace say what a race does to the object.
	stampOf *owner
	replace bool
	// disconnect makes a lost route break the open watches too.
	disconnect bool
}

type faultKind string

const (
	killBefore    faultKind = "kill before a write"
	killAfter     faultKind = "kill after a write"
	loseReply     faultKind = "lost reply"
	refuseWrite   faultKind = "refused write"
	refuseApply   faultKind = "refused apply"
	refuseRead    faultKind = "refused read"
	failDiscovery faultKind = "failed discovery"
	lagWatch      faultKind = "lagging watch"
	raceWrite     faultKind = "race with a write"
	raceDelete    faultKind = "race with a delete"
	lostRoute     faultKind = "lost route"
)

func oneOf[T any](t *rapid.T, values ...T) T {
	// SampledFrom favours its first values; fair bits make a repeated value count for what it says.
	index := 0
	for range 10 {
		if index *= 2; rapid.Bool().Draw(t, "bit") {
			index++
		}
	}
	return values[index%len(values)]
}

func oneIn(t *rapid.T, n int) bool { return oneOf(t, append(make([]bool, n-1), true)...) }

var anyHistory = rapid.Custom(func(t *rapid.T) history {
	h := history{policies: map[owner]map[string]string{}, oneWorker: oneIn(t, 2)}
	for _, by := range owners {
		h.policies[by] = map[string]string{
			"graft.dev/adopt": oneOf(t, "unowned", "unowned", "unowned", "never"),
			"graft.dev/prune": oneOf(t, "last", "last", "first"),
		}
		first := put{by, rapid.Permutation(bundled).Draw(t, "objects")[:oneOf(t, 1, 2, 3)], "1"}
		if by == westA {
			first.objects = first.objects[:1] // Or most histories would be one long conflict.
		}
		h.steps = append(h.steps, anyStep(t, first))
	}
	for range oneOf(t, 8, 10, 12, 14) {
		h.steps = append(h.steps, anyStep(t, anyAct(t)))
	}
	h.closing = *anyFault(t, raceDelete, raceDelete, killBefore, killAfter, loseReply, refuseWrite, failDiscovery)
	return h
})

func anyStep(t *rapid.T, act act) step {
	s := step{act: act, pause: oneOf(t, noPause, noPause, untilIdle, untilIdle, untilIdle, pastGrace), revive: oneIn(t, 2)}
	if oneIn(t, 2) {
		s.fault = anyFault(t, killBefore, killAfter, killAfter, loseReply, loseReply, refuseWrite, refuseWrite, refuseRead, failDiscovery, lagWatch, raceWrite, raceDelete)
	}
	return s
}

func anyAct(t *rapid.T) act {
	by, name, nth := oneOf(t, eastA, eastA, eastB, eastB, westA), oneOf(t, bundled...), oneOf(t, 0, 1, 2, 3, 4, 5)
	other := oneOf(t, slices.DeleteFunc([]owner{eastA, eastA, eastA, eastB, eastB, eastB, westA}, func(o owner) bool { return o == by })...)
	edit := put{by, []object{name}, oneOf(t, "1", "1", "2", "3")}
	return oneOf[act](t,
		edit, edit, edit, edit,
		drop{by, nth}, drop{by, nth}, drop{by, nth},
		move{by, other, nth, true}, move{by, other, nth, false},
		oneOf[act](t, swap{by, other}, swap{by, other}, stalledMove{move{eastA, eastB, nth, true}}),
		breakInput{by, oneOf(t, badYAML, cutShort, missingSecret)},
		deleteResource{by, oneIn(t, 2)},
		makeByHand{name, nil},
		makeByHand{oneOf(t, name, bystander), &by},
		restampByHand{name, oneOf(t, nil, &by)},
		editByHand{name, oneOf(t, valueKey, "added")},
		deleteByHand{name},
	)
}

func anyFault(t *rapid.T, kinds ...faultKind) *fault {
	f := &fault{
		kind: oneOf(t, kinds...),
		site: oneOf(t, east, east, east, west), route: oneOf(t, toTarget, toSource), skip: oneOf(t, 0, 0, 1, 2, 3), times: 1,
	}
	switch f.kind {
	case refuseWrite:
		f.code, f.times = oneOf(t, http.StatusConflict, http.StatusTooManyRequests, http.StatusInternalServerError), oneOf(t, 1, 2, 4)
	case refuseRead:
		f.code, f.times = oneOf(t, http.StatusTooManyRequests, http.StatusInternalServerError), oneOf(t, 1, 2, 4)
	case failDiscovery:
		f.code, f.times, f.skip, f.route = oneOf(t, http.StatusInternalServerError, http.StatusServiceUnavailable), oneOf(t, 2, 6, 20), 0, toTarget
	case lagWatch:
		f.lag = oneOf(t, 300*time.Millisecond, time.Second, 3*time.Second)
	case raceWrite, raceDelete:
		f.route, f.skip, f.replace, f.stampOf = toTarget, 0, oneIn(t, 2), oneOf(t, nil, nil, &eastB, &westA)
	default:
	}
	return f
}
