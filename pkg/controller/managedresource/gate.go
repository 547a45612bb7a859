package managedresource

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/graft/graft/pkg/target"
)

// gate bounds the passes that run against each cluster. One that finds no room
// gives its worker back and is woken in its turn, so a slow cluster delays no other.
type gate struct {
	limit int
	wake  func(types.NamespacedName)

	mu       sync.Mutex
	admitted map[types.NamespacedName]*target.Cluster
	lanes    map[*target.Cluster]*lane
}

type lane struct {
	running int
	parked  []types.NamespacedName
}

func newGate(limit int, wake func(types.NamespacedName)) *gate {
	return &gate{limit: limit, wake: wake, admitted: map[types.NamespacedName]*target.Cluster{}, lanes: map[*target.Cluster]*lane{}}
}

// enter reports whether a pass may run now.
func (g *gate) enter(cluster *target.Cluster, name types.NamespacedName) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, found := g.admitted[name]; found {
		return true
	}
	if g.lanes[cluster] == nil {
		g.lanes[cluster] = &lane{}
	}
	lane := g.lanes[cluster]
	if lane.running < g.limit {
		lane.running++
		g.admitted[name] = cluster
		return true
	}
	if !slices.Contains(lane.parked, name) {
		lane.parked = append(lane.parked, name)
	}
	return false
}

// leave passes a place on. It ends every reconcile, so a place that was kept
// for a ManagedResource is not lost if that turns out to need none.
func (g *gate) leave(name types.NamespacedName) {
	g.mu.Lock()
	defer g.mu.Unlock()
	cluster, found := g.admitted[name]
	if !found {
		return
	}
	delete(g.admitted, name)
	lane := g.lanes[cluster]
	for len(lane.parked) > 0 {
		next := lane.parked[0]
		lane.parked = lane.parked[1:]
		if _, isElsewhere := g.admitted[next]; !isElsewhere {
			g.admitted[next] = cluster
			g.wake(next)
			return
		}
	}
	if lane.running--; lane.running == 0 {
		delete(g.lanes, cluster)
	}
}
