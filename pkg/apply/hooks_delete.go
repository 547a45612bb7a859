package apply

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/budget"
	"github.com/graft/graft/internal/deletion"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// cleanUp deletes the hooks whose policy asks for that, in their order, and reports whether they are gone.
func (p *pass) cleanUp(ctx context.Context, all []plan.Hook) (done bool) {
	var items []*pruneItem
	for _, hook := range all {
		entry := p.entries[hook.ID]
		if cause := hook.CleanupCause(p.entries); cause != "" && !entry.Hook.Gone {
			items = append(items, &pruneItem{Dropped: plan.Dropped{Entry: entry}, cause: cause, result: Result{Ref: entry.Ref, Hook: hook.Event.String(), Dropped: true}})
		}
	}
	inParallel(items, func(_ int, item *pruneItem) { p.observe(ctx, item) })
	// What is marked to be kept stays in the inventory too.
	items = slices.DeleteFunc(items, func(item *pruneItem) bool { return p.Owner.DecideDropped(item.Dropped).Verb == plan.Release })
	p.decideAll(ctx, items)
	p.holdProtected(items)
	p.holdSuspended(items)
	p.announcePrune(ctx, slices.DeleteFunc(slices.Clone(items), func(item *pruneItem) bool { return item.deletable() && p.isGuarded(item) }))

	done = true
	for _, item := range items {
		p.releaseOrFinalize(ctx, item)
		p.deleteInStages(ctx, []*pruneItem{item})
		if p.report(item.result); item.result.unfinished() {
			done = false
			continue
		}
		entry := p.entries[item.Entry.ID]
		entry.Hook.Gone, entry.Hook.Pinned = true, false
		p.entries[entry.ID] = entry
	}
	return done
}

// deleteHook deletes a hook of ours that is in the way of a newer change. The result is pending while the object exists.
func (p *pass) deleteHook(ctx context.Context, live *unstructured.Unstructured, cause graftv1alpha1.JournalCause) Result {
	request := deletion.Request{Object: live, Cause: cause, Propagation: metav1.DeletePropagationBackground}
	// Its pods have to be gone before those of its successor come.
	if hooks.MayHavePods(live) {
		request.Propagation = metav1.DeletePropagationForeground
	}
	if result := deletion.Delete(ctx, p.writer, p.Journal, request); result.Err != nil {
		return unlessStale(result.Err)
	}
	budget.Progress(ctx)
	id := inventory.IDOf(live)
	if after, err := p.Cluster.Get(ctx, inventory.Ref{ID: id, Version: live.GroupVersionKind().Version}); err != nil || after != nil {
		return Result{Action: plan.Action{Verb: plan.Wait, Reason: "is left from an earlier run, and is being deleted"}, Pending: true, Cause: status.Hook, RetryAt: time.Now()}
	}
	return Result{}
}
