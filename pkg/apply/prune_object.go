package apply

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// observe reads the object live, and the wanted objects that may be the same one.
func (p *pass) observe(ctx context.Context, item *pruneItem) {
	item.Live, item.result.Err = p.Cluster.Get(ctx, item.Entry.Ref)
	if apierrors.IsForbidden(item.result.Err) {
		if item.Unread = p.Owner.NeedsNoRead(item.Dropped); item.Unread {
			item.result.Err = nil
		} else {
			item.result.Err = fmt.Errorf("%w; grant %s that right%s", item.result.Err, cmp.Or(p.Cluster.Tenant(), "graft"), p.otherWayOut(item.Entry))
		}
	}
	if item.Live == nil {
		return
	}
	item.Live = p.writer.retain(item.Live)
	aliases, declared := p.Owner.Aliases(p.desired, item.Entry.ID)
	item.Keep = item.Keep || declared
	for _, alias := range aliases {
		other, err := p.Cluster.Get(ctx, alias.Ref)
		if err != nil {
			item.result.Err = err
			return
		}
		item.Aliased = item.Aliased || other != nil && other.GetUID() == item.Live.GetUID()
	}
}

func (p *pass) otherWayOut(entry inventory.Entry) string {
	switch {
	case !p.Owner.MayLeaveUnread(entry):
		return ""
	case p.leaving:
		return ", or set keepObjects to leave all that remains as it is"
	default:
		return ", or put its manifest back with " + resourcesv1alpha1.Mode + "=" + resourcesv1alpha1.ModeIgnore + " to leave it as it is"
	}
}

// releaseOrFinalize does what a dropped object needs, short of deleting it.
func (p *pass) releaseOrFinalize(ctx context.Context, item *pruneItem) {
	for attempt := 1; item.result.Err == nil && item.Live != nil; attempt++ {
		switch item.result.Verb {
		case plan.Release:
			p.announcePrune(ctx, []*pruneItem{item})
			_, item.result.Err = p.writer.Patch(ctx, item.Live, p.Owner.ReleasePatchFor(item.Dropped, p.Owner.ComesBack(item.cause)))
		case plan.Forget:
			if patch := p.Owner.CollectorPatch(item.Dropped); patch != nil {
				_, item.result.Err = p.writer.Patch(ctx, item.Live, patch)
			}
		case plan.Wait:
			item.result.Pending = true
			item.result.RetryAt, item.result.Err = p.finalize(ctx, item.Live)
		default:
		}
		if !p.lookAgain(ctx, item, attempt) {
			return
		}
	}
}

// lookAgain decides anew about an object that changed under a write. It reports whether it did.
func (p *pass) lookAgain(ctx context.Context, item *pruneItem, attempt int) bool {
	if !isStale(item.result.Err) && !apierrors.IsNotFound(item.result.Err) || attempt == attempts {
		return false
	}
	wasDelete := item.result.Verb == plan.Delete
	item.result.Pending = false
	p.observe(ctx, item)
	p.decideAll(ctx, []*pruneItem{item})
	// The holds have been applied by now, so only a delete that passed them may go ahead.
	if item.deletable() && (!wasDelete || p.isGuarded(item)) {
		item.postpone(plan.Action{Verb: plan.Wait, Reason: "changed while it was being pruned"})
		return false
	}
	p.holdProtected([]*pruneItem{item})
	return true
}

// checkGone leaves a deleted object pending while it exists. A StatefulSet's claims are not waited for.
func (p *pass) checkGone(ctx context.Context, item *pruneItem) {
	if item.statefulSet != nil {
		return
	}
	if after, err := p.Cluster.Get(ctx, item.Entry.Ref); err != nil || after != nil {
		item.postpone(plan.Action{Verb: plan.Delete, Reason: "is being deleted"})
	}
}

// finalize removes the finalizers of an object of ours that has been in
// deletion for too long. It returns when to look at the object again, if it knows.
func (p *pass) finalize(ctx context.Context, live *unstructured.Unstructured) (time.Time, error) {
	if plan.UnpinPatch(live) != nil && !p.Owner.IsAnothers(live) { // No one is waiting for that hook's outcome any more.
		_, err := p.unpin(ctx, live)
		return time.Now(), client.IgnoreNotFound(err)
	}
	due, err := p.Owner.FinalizeAt(live)
	if err != nil || due.IsZero() || time.Now().Before(due) {
		return due, because(status.BadInput, err)
	}
	if len(live.GetFinalizers()) > 0 {
		live, err = p.writer.Patch(ctx, live, map[string]any{"metadata": map[string]any{"finalizers": nil}})
	}
	if err == nil && plan.IsNamespace(inventory.IDOf(live)) {
		err = p.writer.FinalizeNamespace(ctx, live)
	}
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return time.Time{}, err
}
