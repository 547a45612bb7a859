package apply

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/deletion"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// waitersPerSlot bounds the objects that wait for the journal, each of which holds its live copy.
const waitersPerSlot = 32

// batch applies the objects of a stage side by side. Only its own read shows that an object is to be adopted or
// recreated, so such an object waits until all others have ended or wait too. One journal entry then covers them.
type batch struct {
	journal *deletion.Journal
	slots   chan struct{}

	mu sync.Mutex
	// busy counts the tasks that have neither ended nor wait.
	busy    int
	intents []deletion.Intent
	stored  chan struct{}
}

func newBatch(journal *deletion.Journal, width int) *batch {
	return &batch{journal: journal, slots: make(chan struct{}, width), stored: make(chan struct{})}
}

func (b *batch) run(ctx context.Context, tasks int, do func(int)) {
	var running sync.WaitGroup
	b.busy = tasks
	for i := range tasks {
		b.slots <- struct{}{}
		running.Go(func() {
			do(i)
			b.yield(ctx)
			<-b.slots
		})
	}
	running.Wait()
}

// announce returns once a task's intent is in the journal.
func (b *batch) announce(ctx context.Context, intent deletion.Intent) {
	if b.journal.Lacks(intent) {
		stored := b.yield(ctx, intent)
		<-b.slots
		<-stored
		b.slots <- struct{}{}
	}
}

func (b *batch) yield(ctx context.Context, intents ...deletion.Intent) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	stored := b.stored
	b.busy, b.intents = b.busy-1, append(b.intents, intents...)
	if b.busy == 0 && len(b.intents) > 0 || len(b.intents) >= cap(b.slots)*waitersPerSlot {
		b.journal.Announce(ctx, sorted(b.intents)...)
		b.busy, b.intents, b.stored = b.busy+len(b.intents), nil, make(chan struct{})
		close(stored)
	}
	return stored
}

// announcePrune puts the deletes and releases among the items in the journal.
func (p *pass) announcePrune(ctx context.Context, items []*pruneItem) {
	var intents []deletion.Intent
	for _, item := range items {
		switch {
		case item.deletable():
			intents = append(intents, deletion.IntentOf(item.Live, graftv1alpha1.ActionDelete, item.cause))
		case item.result.Verb == plan.Release && item.result.Err == nil && item.Live != nil:
			intents = append(intents, deletion.IntentOf(item.Live, graftv1alpha1.ActionRelease, item.cause))
		}
	}
	p.Journal.Announce(ctx, sorted(intents)...)
}

// closeIntents leaves open only what a later pass will try again.
func (p *pass) closeIntents() {
	open := sets.New[inventory.ID]()
	for _, result := range p.results {
		if result.unfinished() {
			open.Insert(result.ID)
		}
	}
	p.Journal.Retain(func(intent deletion.Intent) bool {
		entry, listed := p.entries[idOf(intent)]
		return open.Has(idOf(intent)) || listed && !entry.Wanted()
	})
}

func idOf(intent deletion.Intent) inventory.ID {
	return inventory.ID{Group: schema.FromAPIVersionAndKind(intent.APIVersion, intent.Kind).Group, Kind: intent.Kind, Namespace: intent.Namespace, Name: intent.Name}
}

func sorted(intents []deletion.Intent) []deletion.Intent {
	slices.SortFunc(intents, func(a, b deletion.Intent) int { return idOf(a).Compare(idOf(b)) })
	return intents
}
