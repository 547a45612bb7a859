package scheduler

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Urgency is what a pass is for.
type Urgency int

// The urgencies, the most pressing first.
const (
	// Change is something that a person or a Set has asked for.
	Change Urgency = iota
	// Repair is all else that follows an earlier pass.
	Repair
	// Recheck is the first look after a start, which most often finds nothing to do.
	Recheck
	urgencies
)

// lowestEvery is how often the turn goes to the least pressing, so that a stream of changes starves nothing.
const lowestEvery = 10

// Rank says when a pass has its turn.
type Rank struct {
	Urgency Urgency
	// Group names those of its namespace that share their turns with it.
	Group string
}

// Turns is the order of waiting passes: by urgency, then each namespace in turn, and then each
// of its groups in turn. It is a workqueue.Queue, and like any of those needs its owner's lock.
type Turns struct {
	rank    func(types.NamespacedName) Rank
	rotas   [urgencies]rota
	waiting map[types.NamespacedName]Urgency
	taken   int
}

// NewTurns calls rank each time that a pass is asked for.
func NewTurns(rank func(types.NamespacedName) Rank) *Turns {
	return &Turns{rank: rank, waiting: map[types.NamespacedName]Urgency{}}
}

// Push adds a pass. One that waits already keeps its place, unless it has become more urgent.
func (t *Turns) Push(request reconcile.Request) {
	rank := t.rank(request.NamespacedName)
	if before, waits := t.waiting[request.NamespacedName]; !waits || rank.Urgency < before {
		t.waiting[request.NamespacedName] = rank.Urgency
		t.rotas[rank.Urgency].push(request.Namespace, rank.Group, request.Name)
	}
}

// Touch is Push, as a work queue calls it for a pass that waits.
func (t *Turns) Touch(request reconcile.Request) { t.Push(request) }

// Len returns how many passes wait.
func (t *Turns) Len() int { return len(t.waiting) }

// Pop returns the pass whose turn it is. There has to be one.
func (t *Turns) Pop() reconcile.Request {
	order := [...]Urgency{Change, Repair, Recheck}
	if t.taken++; t.taken%lowestEvery == 0 {
		// Those below the first take this turn in turn.
		order = [...]Urgency{Recheck, Repair, Change}
		if t.taken/lowestEvery%2 == 0 {
			slices.Reverse(order[:2])
		}
	}
	for _, urgency := range order {
		for path := t.rotas[urgency].pop(); path != nil; path = t.rotas[urgency].pop() {
			// A pass that became more urgent has left its old place behind.
			name := types.NamespacedName{Namespace: path[0], Name: path[2]}
			if now, waits := t.waiting[name]; waits && now == urgency {
				delete(t.waiting, name)
				return reconcile.Request{NamespacedName: name}
			}
		}
	}
	panic("no pass waits")
}

// rota is a tree of paths, whose branches take turns at every level.
type rota struct {
	order []string
	below map[string]*rota
}

func (r *rota) push(path ...string) {
	if len(path) == 0 {
		return
	}
	if r.below == nil {
		r.below = map[string]*rota{}
	}
	if r.below[path[0]] == nil {
		r.order, r.below[path[0]] = append(r.order, path[0]), &rota{}
	}
	r.below[path[0]].push(path[1:]...)
}

// pop returns nil if there is no path.
func (r *rota) pop() []string {
	if len(r.order) == 0 {
		return nil
	}
	first, branch := r.order[0], r.below[r.order[0]]
	r.order = r.order[1:]
	path := append([]string{first}, branch.pop()...)
	if len(branch.order) > 0 {
		r.order = append(r.order, first)
	} else {
		delete(r.below, first)
	}
	return path
}
