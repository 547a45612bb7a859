package scheduler

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Lanes bounds the passes that run against each cluster. One that finds no room
// gives its worker back and is woken in its turn, so a slow cluster delays no other.
type Lanes[C comparable] struct {
	limit int
	rank  func(types.NamespacedName) Rank
	wake  func(types.NamespacedName)

	mu       sync.Mutex
	admitted map[types.NamespacedName]C
	lanes    map[C]*lane
}

type lane struct {
	running int
	parked  *Turns
}

// NewLanes admits limit passes to each cluster, and calls wake for one whose turn has come.
func NewLanes[C comparable](limit int, rank func(types.NamespacedName) Rank, wake func(types.NamespacedName)) *Lanes[C] {
	return &Lanes[C]{limit: limit, rank: rank, wake: wake, admitted: map[types.NamespacedName]C{}, lanes: map[C]*lane{}}
}

// Enter reports whether a pass may run now.
func (l *Lanes[C]) Enter(cluster C, name types.NamespacedName) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, found := l.admitted[name]; found {
		return true
	}
	if l.lanes[cluster] == nil {
		l.lanes[cluster] = &lane{parked: NewTurns(l.rank)}
	}
	lane := l.lanes[cluster]
	if lane.running < l.limit {
		lane.running++
		l.admitted[name] = cluster
		return true
	}
	lane.parked.Push(reconcile.Request{NamespacedName: name})
	return false
}

// Leave passes a place on. It ends every reconcile, so a place that was kept
// for a ManagedResource is not lost if that turns out to need none.
func (l *Lanes[C]) Leave(name types.NamespacedName) {
	if heir, found := l.passOn(name); found {
		l.wake(heir)
	}
}

// Rank is for the queue that wake adds to. A pass whose place is kept goes first there, or a change would wait for that place.
func (l *Lanes[C]) Rank(name types.NamespacedName) Rank {
	rank := l.rank(name)
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, hasPlace := l.admitted[name]; hasPlace {
		rank.Urgency = Change
	}
	return rank
}

func (l *Lanes[C]) passOn(name types.NamespacedName) (heir types.NamespacedName, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	cluster, found := l.admitted[name]
	if !found {
		return heir, false
	}
	delete(l.admitted, name)
	lane := l.lanes[cluster]
	for lane.parked.Len() > 0 {
		next := lane.parked.Pop().NamespacedName
		if _, isElsewhere := l.admitted[next]; !isElsewhere {
			l.admitted[next] = cluster
			return next, true
		}
	}
	if lane.running--; lane.running == 0 {
		delete(l.lanes, cluster)
	}
	return heir, false
}
