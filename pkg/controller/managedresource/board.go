package managedresource

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/pkg/target"
)

// board is what the passes over different ManagedResources, and the event
// handlers, know of each other.
type board struct {
	mu    sync.Mutex
	notes map[types.NamespacedName]*note
	// waiters are, for each ManagedResource, those whose last pass depended on it.
	waiters map[types.NamespacedName]sets.Set[types.NamespacedName]
}

type note struct {
	memory *memory
	// resourceVersion is the last that a pass wrote or found in order.
	resourceVersion string
	// written is the ManagedResource as a pass last wrote it, until the cache has caught up.
	written *resourcesv1alpha1.ManagedResource
	// inputs are the last that the status is known to describe.
	inputs string
	// peers are those it waits on, and peerChanged says that one has changed since.
	peers       []types.NamespacedName
	peerChanged bool
}

func newBoard() *board {
	return &board{notes: map[types.NamespacedName]*note{}, waiters: map[types.NamespacedName]sets.Set[types.NamespacedName]{}}
}

// recall returns a fresh memory unless the ManagedResource and its connection are the same as before.
func (b *board) recall(mr client.Object, cluster *target.Cluster) *memory {
	name := client.ObjectKeyFromObject(mr)
	var known *memory
	b.with(name, func(n *note) { known = n.memory })
	if known != nil && known.uid == mr.GetUID() && known.cluster == cluster {
		return known
	}
	b.forget(name)
	fresh := &memory{uid: mr.GetUID(), cluster: cluster, repairs: repairs{}}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notes[name] = &note{memory: fresh}
	return fresh
}

func (b *board) forget(name types.NamespacedName) {
	var known *memory
	b.with(name, func(n *note) {
		known = n.memory
		b.stopWaiting(name, n)
		delete(b.notes, name)
	})
	if known != nil {
		known.unwatch(name)
	}
}

func (b *board) with(name types.NamespacedName, do func(*note)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if n := b.notes[name]; n != nil {
		do(n)
	}
}

func (b *board) startPass(name types.NamespacedName) {
	b.with(name, func(n *note) { b.stopWaiting(name, n) })
}

func (b *board) stopWaiting(name types.NamespacedName, n *note) {
	for _, peer := range n.peers {
		if b.waiters[peer].Delete(name).Len() == 0 {
			delete(b.waiters, peer)
		}
	}
	n.peers, n.peerChanged = nil, false
}

// waitOn has any change of a peer bring about a full pass.
func (b *board) waitOn(name, peer types.NamespacedName) {
	b.with(name, func(n *note) {
		if b.waiters[peer] == nil {
			b.waiters[peer] = sets.New[types.NamespacedName]()
		}
		if !b.waiters[peer].Has(name) {
			b.waiters[peer].Insert(name)
			n.peers = append(n.peers, peer)
		}
	})
}

// concerned returns who has to look at a change of a ManagedResource: those who
// wait on it, and itself unless the change is its own pass's.
func (b *board) concerned(mr client.Object) (names []types.NamespacedName) {
	name := client.ObjectKeyFromObject(mr)
	b.mu.Lock()
	defer b.mu.Unlock()
	if n := b.notes[name]; n == nil || n.resourceVersion != mr.GetResourceVersion() {
		names = append(names, name)
	} else {
		n.written = nil
	}
	for waiter := range b.waiters[name] {
		b.notes[waiter].peerChanged = true
		names = append(names, waiter)
	}
	return names
}

func (b *board) markCurrent(name types.NamespacedName, resourceVersion string) {
	b.with(name, func(n *note) { n.resourceVersion = resourceVersion })
}

func (b *board) markWritten(mr resourcesv1alpha1.ManagedResource) {
	b.with(client.ObjectKeyFromObject(&mr), func(n *note) { n.resourceVersion, n.written = mr.ResourceVersion, &mr })
}

// latest returns what a pass has written, if the cache has yet to show it. Under
// load, each look at the older version would cost a full pass or a refused write.
func (b *board) latest(cached *resourcesv1alpha1.ManagedResource) *resourcesv1alpha1.ManagedResource {
	b.with(client.ObjectKeyFromObject(cached), func(n *note) {
		if n.written != nil && source.Older(cached.ResourceVersion, n.written.ResourceVersion) {
			cached = new(*n.written)
		} else {
			n.written = nil
		}
	})
	return cached
}

// isCurrent reports whether neither a ManagedResource nor its peers have changed since its last pass.
func (b *board) isCurrent(mr client.Object) (current bool) {
	b.with(client.ObjectKeyFromObject(mr), func(n *note) { current = n.resourceVersion == mr.GetResourceVersion() && !n.peerChanged })
	return current
}

func (b *board) markSeen(name types.NamespacedName, inputs string) {
	b.with(name, func(n *note) { n.inputs = inputs })
}

// seen returns the inputs that a ManagedResource's status describes, or false if it is not served here.
func (b *board) seen(name types.NamespacedName) (inputs string, served bool) {
	b.with(name, func(n *note) { inputs, served = n.inputs, true })
	return inputs, served
}
