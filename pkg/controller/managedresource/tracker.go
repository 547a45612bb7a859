package managedresource

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/target"
)

// passTracker is what the passes over different ManagedResources, and the event
// handlers, know of each other.
type passTracker struct {
	mu     sync.Mutex
	states map[types.NamespacedName]*passState
	// waiters are, for each ManagedResource, those whose last pass depended on it.
	waiters map[types.NamespacedName]sets.Set[types.NamespacedName]
}

type passState struct {
	memory *memory
	// resourceVersion is the last that a pass wrote or found in order.
	resourceVersion string
	// written is the ManagedResource as a pass last wrote it, until the cache has caught up.
	written *resourcesv1alpha1.ManagedResource
	// inputs are the last that the status is known to describe.
	inputs status.Inputs
	// queued says that its last pass found no memory, and waits for its turn.
	queued bool
	// peers are those it waits on, and peerChanged says that one has changed since.
	peers       []types.NamespacedName
	peerChanged bool
}

func newPassTracker() *passTracker {
	return &passTracker{states: map[types.NamespacedName]*passState{}, waiters: map[types.NamespacedName]sets.Set[types.NamespacedName]{}}
}

// recall returns a fresh memory unless the ManagedResource and its connection are the same as before.
func (t *passTracker) recall(mr client.Object, cluster *target.Cluster) *memory {
	name := client.ObjectKeyFromObject(mr)
	var known *memory
	t.with(name, func(state *passState) { known = state.memory })
	if known != nil && known.uid == mr.GetUID() && known.cluster == cluster {
		return known
	}
	t.forget(name)
	fresh := &memory{uid: mr.GetUID(), cluster: cluster, repairs: repairs{}}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.states[name] = &passState{memory: fresh}
	return fresh
}

func (t *passTracker) forget(name types.NamespacedName) {
	var known *memory
	t.with(name, func(state *passState) {
		known = state.memory
		t.stopWaiting(name, state)
		delete(t.states, name)
	})
	if known != nil {
		known.unwatch(name)
	}
}

func (t *passTracker) with(name types.NamespacedName, do func(*passState)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if state := t.states[name]; state != nil {
		do(state)
	}
}

func (t *passTracker) startPass(name types.NamespacedName) {
	t.with(name, func(state *passState) { t.stopWaiting(name, state) })
}

func (t *passTracker) stopWaiting(name types.NamespacedName, state *passState) {
	for _, peer := range state.peers {
		if t.waiters[peer].Delete(name).Len() == 0 {
			delete(t.waiters, peer)
		}
	}
	state.peers, state.peerChanged = nil, false
}

// waitOn has any change of a peer bring about a full pass.
func (t *passTracker) waitOn(name, peer types.NamespacedName) {
	t.with(name, func(state *passState) {
		if t.waiters[peer] == nil {
			t.waiters[peer] = sets.New[types.NamespacedName]()
		}
		if !t.waiters[peer].Has(name) {
			t.waiters[peer].Insert(name)
			state.peers = append(state.peers, peer)
		}
	})
}

// concerned returns who has to look at a change of a ManagedResource: those who
// wait on it, and itself unless the change is its own pass's.
func (t *passTracker) concerned(mr client.Object) (names []types.NamespacedName) {
	name := client.ObjectKeyFromObject(mr)
	t.mu.Lock()
	defer t.mu.Unlock()
	if state := t.states[name]; state == nil || state.resourceVersion != mr.GetResourceVersion() {
		names = append(names, name)
	} else {
		state.written = nil
	}
	return append(names, t.markWaiters(name)...)
}

// waitersOf returns those who have to look at a change of something that is no ManagedResource.
func (t *passTracker) waitersOf(peer types.NamespacedName) []types.NamespacedName {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.markWaiters(peer)
}

func (t *passTracker) markWaiters(peer types.NamespacedName) (names []types.NamespacedName) {
	for waiter := range t.waiters[peer] {
		t.states[waiter].peerChanged = true
		names = append(names, waiter)
	}
	return names
}

func (t *passTracker) markCurrent(name types.NamespacedName, resourceVersion string) {
	t.with(name, func(state *passState) { state.resourceVersion = resourceVersion })
}

func (t *passTracker) markWritten(mr resourcesv1alpha1.ManagedResource) {
	t.with(client.ObjectKeyFromObject(&mr), func(state *passState) { state.resourceVersion, state.written = mr.ResourceVersion, &mr })
}

// latest returns what a pass has written, if the cache has yet to show it. Under
// load, each look at the older version would cost a full pass or a refused write.
func (t *passTracker) latest(cached *resourcesv1alpha1.ManagedResource) *resourcesv1alpha1.ManagedResource {
	t.with(client.ObjectKeyFromObject(cached), func(state *passState) {
		if state.written != nil && source.Older(cached.ResourceVersion, state.written.ResourceVersion) {
			cached = new(*state.written)
		} else {
			state.written = nil
		}
	})
	return cached
}

// isCurrent reports whether neither a ManagedResource nor its peers have changed since its last pass.
func (t *passTracker) isCurrent(mr client.Object) (current bool) {
	t.with(client.ObjectKeyFromObject(mr), func(state *passState) {
		current = state.resourceVersion == mr.GetResourceVersion() && !state.peerChanged
	})
	return current
}

func (t *passTracker) markSeen(name types.NamespacedName, inputs status.Inputs) {
	t.with(name, func(state *passState) { state.inputs = inputs })
}

func (t *passTracker) markQueued(name types.NamespacedName, queued bool) {
	t.with(name, func(state *passState) { state.queued = queued })
}

// seen returns the last inputs whose claims a ManagedResource has recorded, and whether it waits for memory.
func (t *passTracker) seen(name types.NamespacedName) (inputs status.Inputs, queued bool) {
	t.with(name, func(state *passState) { inputs, queued = state.inputs, state.queued })
	return inputs, queued
}
