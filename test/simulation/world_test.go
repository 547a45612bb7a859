package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/pkg/inventory"
)

const (
	sets, targets = 2, 3
	namespace     = "fleet"
	protectKey    = graftv1alpha1.Prefix + "protect"
)

var (
	setNames    = [sets]string{"a", "b"}
	targetNames = [targets]string{"t0", "t1", "t2"}
)

// content is what a Set's Secret holds.
type content struct {
	// objects has a bit for each of x, y and a claim, which both Sets may have, and one for the Set's own object.
	objects uint8
	version int
	// bad never becomes healthy.
	bad bool
	// migrates leaves no way back.
	migrates bool
}

func (c content) String() string {
	return fmt.Sprintf("%04b.%d.%t.%t", c.objects, c.version, c.bad, c.migrates)
}

// child is a stored ManagedResource. Like everything in the source it is replaced and never edited.
type child struct {
	resourcesv1alpha1.ManagedResource

	entries inventory.Inventory
	// recorded is the content and the values that the entries were last recorded for.
	recorded string
}

// object is one in a cluster. Its address stands for its UID and resourceVersion.
type object struct{ stamp, data string }

type cluster struct {
	objects    map[inventory.ID]*object
	down, sick bool
}

// source is what the API server stores, or what a cache has seen of it.
type source struct {
	sets     [sets]*graftv1alpha1.ManagedResourceSet
	targets  [targets]*graftv1alpha1.Target
	children [sets][targets]*child
}

type world struct {
	source
	witness

	// gates are replaced and never edited. hasGates says that the history has acts on them.
	gates, cachedGates *fleet.Gates
	hasGates           bool

	cache    source
	secrets  map[string]content
	clusters [targets]cluster
	// terminating is the namespace, a kind whose CRD is being deleted, or "".
	terminating string
	// dumped are the Sets of a dump that are yet to be applied.
	dumped [sets]*graftv1alpha1.ManagedResourceSet

	random *rand.Rand
	now    time.Time
	// version counts the writes to the source and the clusters.
	version int
	// wake is when time alone next changes each Set's plan.
	wake   [sets]time.Time
	atRest [sets + sets*targets]sight

	// calm says that nothing comes between the requests of a pass.
	calm bool
	// passes are those in flight, and crashes counts the deaths that end them.
	passes  []int
	crashes int

	flaw flaw
	*workshop
	// log is nil unless the history is to be shown.
	log func(string, ...any)
}

func (w *world) note(format string, args ...any) {
	if w.log != nil {
		w.log("%s%*s%s", w.now.Format("15:04:05 "), 2*len(w.passes), "", fmt.Sprintf(format, args...))
	}
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

// touch gives metadata that is about to be stored a new version.
func (w *world) touch(m *metav1.ObjectMeta) {
	w.version++
	m.ResourceVersion = strconv.Itoa(w.version)
	if m.UID == "" {
		m.UID, m.Generation, m.CreationTimestamp = types.UID("uid"+m.ResourceVersion), max(m.Generation, 1), metav1.NewTime(w.now)
	}
}

func isGone(m *metav1.ObjectMeta) bool { return m.DeletionTimestamp != nil && len(m.Finalizers) == 0 }

func (w *world) markDeleted(m *metav1.ObjectMeta) {
	if m.DeletionTimestamp == nil {
		m.DeletionTimestamp = new(metav1.NewTime(w.now))
		m.Generation++
	}
}

func detach(m *metav1.ObjectMeta) {
	m.Labels, m.Annotations, m.Finalizers = maps.Clone(m.Labels), maps.Clone(m.Annotations), slices.Clone(m.Finalizers)
}

func (w *world) editSet(s int, edit func(*graftv1alpha1.ManagedResourceSet)) {
	if w.sets[s] == nil {
		return
	}
	next := *w.sets[s]
	detach(&next.ObjectMeta)
	edit(&next)
	if w.touch(&next.ObjectMeta); isGone(&next.ObjectMeta) {
		w.sets[s] = nil
	} else {
		w.sets[s] = &next
	}
}

func (w *world) editSpec(s int, edit func(*graftv1alpha1.ManagedResourceSetSpec)) {
	w.editSet(s, func(set *graftv1alpha1.ManagedResourceSet) {
		set.Spec = *set.Spec.DeepCopy()
		edit(&set.Spec)
		set.Generation++
	})
}

func (w *world) editTarget(t int, edit func(*graftv1alpha1.Target)) {
	if w.targets[t] != nil {
		next := *w.targets[t]
		detach(&next.ObjectMeta)
		edit(&next)
		w.touch(&next.ObjectMeta)
		w.targets[t] = &next
	}
}

func (w *world) editChild(s, t int, edit func(*child)) {
	before := w.children[s][t]
	if before == nil {
		return
	}
	next := *before
	detach(&next.ObjectMeta)
	edit(&next)
	if w.touch(&next.ObjectMeta); isGone(&next.ObjectMeta) {
		w.children[s][t] = nil
	} else {
		w.children[s][t] = &next
	}
}

// writeChild creates or updates a child as the API server would, and reports whether it did.
func (w *world) writeChild(s, t int, mr *resourcesv1alpha1.ManagedResource) bool {
	live := w.children[s][t]
	switch {
	case mr.ResourceVersion == "" && live == nil && w.terminating != namespace:
		created := &child{ManagedResource: *mr}
		w.touch(&created.ObjectMeta)
		w.children[s][t] = created
	case live != nil && live.ResourceVersion == mr.ResourceVersion:
		w.editChild(s, t, func(c *child) {
			c.Labels, c.Annotations, c.OwnerReferences = mr.Labels, mr.Annotations, mr.OwnerReferences
			if !equality.Semantic.DeepEqual(&c.Spec, &mr.Spec) {
				c.Spec = mr.Spec
				c.Generation++
			}
		})
	default:
		return false
	}
	return true
}

func (w *world) deleteChild(s, t int) {
	if c := w.children[s][t]; c != nil && c.DeletionTimestamp == nil {
		w.editChild(s, t, func(c *child) { w.markDeleted(&c.ObjectMeta) })
	}
}

// collect is one step of Kubernetes' own controllers for a Set and a Target, and of the Target's.
func (w *world) collect(s, t int) {
	set, c := w.sets[s], w.children[s][t]
	inForeground := set != nil && slices.Contains(set.Finalizers, metav1.FinalizerDeleteDependents)
	switch target := w.targets[t]; {
	case c != nil && c.DeletionTimestamp == nil && (!w.ownerExists(s, c) || inForeground || w.terminating == namespace || w.terminating == resourcesv1alpha1.Kind):
		w.note("Kubernetes deletes the child of %s on %s", setNames[s], targetNames[t])
		w.deleteChild(s, t)
	case target != nil && target.DeletionTimestamp == nil && (w.terminating == namespace || w.terminating == graftv1alpha1.TargetKind):
		w.note("Kubernetes deletes Target %s", target.Name)
		w.editTarget(t, func(target *graftv1alpha1.Target) { w.markDeleted(&target.ObjectMeta) })
	case set != nil && set.DeletionTimestamp == nil && (w.terminating == namespace || w.terminating == graftv1alpha1.SetKind):
		w.note("Kubernetes deletes Set %s", set.Name)
		w.editSet(s, func(set *graftv1alpha1.ManagedResourceSet) { w.markDeleted(&set.ObjectMeta) })
	case inForeground && w.children[s] == [targets]*child{}:
		w.editSet(s, func(set *graftv1alpha1.ManagedResourceSet) {
			removeFinalizer(&set.ObjectMeta, metav1.FinalizerDeleteDependents)
		})
	case target != nil && target.DeletionTimestamp != nil && !w.isServed(0, t) && !w.isServed(1, t):
		w.note("Target %s is gone", target.Name)
		w.targets[t] = nil
		w.version++
	case w.terminating != "" && w.hasTerminated():
		w.note("%s has terminated, and is there again", w.terminating)
		w.terminating = ""
		w.version++
	}
}

func (w *world) hasTerminated() bool {
	switch w.terminating {
	case graftv1alpha1.SetKind:
		return w.sets == source{}.sets
	case graftv1alpha1.TargetKind:
		return w.targets == source{}.targets
	case resourcesv1alpha1.Kind:
		return w.children == source{}.children
	default:
		return w.source == source{}
	}
}

func (w *world) definitionIsTerminating() bool {
	return w.terminating != "" && w.terminating != namespace
}

func (w *world) isServed(s, t int) bool {
	return w.children[s][t] != nil && len(w.children[s][t].Finalizers) > 0
}

func (w *world) ownerExists(s int, c *child) bool {
	return w.sets[s] != nil && protect.SetOf(c).UID == w.sets[s].UID
}

func removeFinalizer(m *metav1.ObjectMeta, finalizer string) {
	m.Finalizers = slices.DeleteFunc(m.Finalizers, func(f string) bool { return f == finalizer })
}

// run makes a pass, unless the same one is in flight. It calls next before each request, and ends if that is false.
func (w *world) run(id int, pass func(next func() bool)) {
	if slices.Contains(w.passes, id) {
		return
	}
	w.passes = append(w.passes, id)
	crashes := w.crashes
	pass(func() bool {
		for !w.calm && len(w.passes) < 3 && w.crashes == crashes && w.oneIn(6) {
			w.step()
		}
		return w.crashes == crashes
	})
	w.passes = w.passes[:len(w.passes)-1]
}

func (w *world) catchUp() { w.cache, w.cachedGates = w.source, w.gates }

// round gives everything its turn, with caches that are up to date.
func (w *world) round() {
	for s := range sets {
		w.catchUp()
		w.unlessAtRest(s, sight{set: w.sets[s], gates: w.gates, targets: w.targets, children: w.children[s], content: w.secrets[setNames[s]]}, func() { w.passSet(s) })
		for t := range targets {
			w.collect(s, t)
			if c := w.children[s][t]; c != nil && !c.isApplied() {
				w.passChild(s, t)
			} else if c != nil {
				seen := sight{children: [targets]*child{c, w.children[1-s][t]}, targets: w.targets, down: w.clusters[t].down, sick: w.clusters[t].sick}
				for i, id := range idsOf(s) {
					seen.objects[i] = w.clusters[t].objects[id]
				}
				w.unlessAtRest(sets+s*targets+t, seen, func() { w.passChild(s, t) })
			}
		}
	}
}

// sight is all that a pass depends on.
type sight struct {
	set         *graftv1alpha1.ManagedResourceSet
	gates       *fleet.Gates
	targets     [targets]*graftv1alpha1.Target
	children    [targets]*child
	content     content
	objects     [4]*object
	down, sick  bool
	terminating string
	now         time.Time
}

// unlessAtRest leaves out a pass that has seen the same before, and done nothing.
func (w *world) unlessAtRest(id int, seen sight, pass func()) {
	if seen.terminating, seen.now = w.terminating, w.now; w.atRest[id] != seen {
		before := w.version
		if pass(); w.calm && w.version == before {
			w.atRest[id] = seen
		}
	}
}

func (c *child) isApplied() bool {
	return c.DeletionTimestamp == nil && c.Status.Condition(resourcesv1alpha1.ResourcesApplied).Status == resourcesv1alpha1.ConditionTrue
}

// step lets one thing happen.
func (w *world) step() {
	s, t := w.random.IntN(sets), w.random.IntN(targets)
	switch n := w.random.IntN(100); {
	case n < 30:
		w.act(s, t)
	case n < 48:
		w.passSet(s)
	case n < 72:
		w.passChild(s, t)
	case n < 77:
		w.collect(s, t)
	case n < 82:
		w.cache.targets = w.targets
	case n < 87:
		w.cache.children, w.cachedGates = w.children, w.gates
	case n < 92:
		w.now = w.now.Add([]time.Duration{time.Second, 2 * time.Minute, 11 * time.Minute}[w.random.IntN(3)])
	case len(w.passes) > 0:
		w.note("graft crashes")
		w.crashes++
		w.catchUp()
	default:
		w.round()
	}
}
