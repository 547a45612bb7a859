package apply

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

var claimKind = schema.GroupVersionKind{Version: "v1", Kind: "PersistentVolumeClaim"}

// settle does what a dropped object needs, short of deleting it.
func (p *pass) settle(ctx context.Context, l *leaver) {
	for attempt := 1; l.result.Err == nil; attempt++ {
		switch l.result.Verb {
		case plan.Release:
			_, l.result.Err = p.writer.Patch(ctx, l.Live, p.Owner.ReleasePatch(l.Live))
		case plan.Wait:
			l.result.Pending = true
			l.result.RetryAt, l.result.Err = p.finalize(ctx, l.Live)
		default:
		}
		if !p.lookAgain(ctx, l, attempt) {
			return
		}
	}
}

// lookAgain decides anew about an object that changed under a write. It reports whether it did.
func (p *pass) lookAgain(ctx context.Context, l *leaver, attempt int) bool {
	if !isStale(l.result.Err) && !apierrors.IsNotFound(l.result.Err) || attempt == attempts {
		return false
	}
	wasDoomed := l.result.Verb == plan.Delete
	l.result.Pending = false
	p.observe(ctx, l)
	p.decideAll(ctx, []*leaver{l})
	// Past the limit and the guard, a delete can only be one that had passed them.
	if l.open() && (!wasDoomed || p.Owner.Guards(l.Entry.ID, l.Live)) {
		l.postpone(plan.Action{Verb: plan.Wait, Reason: "changed while it was being pruned"})
		return false
	}
	return true
}

// delete deletes an object, and then reads whether it is gone.
func (p *pass) delete(ctx context.Context, l *leaver) {
	for attempt := 1; l.open(); attempt++ {
		if l.result.Err = p.deleteClaims(ctx, l); l.result.Err == nil {
			l.result.Err = p.writer.Delete(ctx, l.Live, plan.Propagation(l.Entry.ID))
		}
		if l.result.Err == nil {
			after, err := p.Cluster.Get(ctx, l.Entry.Ref)
			if l.result.Pending = err != nil || after != nil; l.result.Pending {
				l.result.Reason = "is being deleted"
			}
			return
		}
		if !p.lookAgain(ctx, l, attempt) {
			return
		}
	}
	p.settle(ctx, l)
}

// deleteClaims deletes the claims that go with a StatefulSet, and does not wait for them.
func (p *pass) deleteClaims(ctx context.Context, l *leaver) error {
	selector, hasClaims := p.Owner.ClaimsOf(l.Entry.ID, l.Live)
	if !hasClaims {
		return nil
	}
	// The claims go first, or a crash would leak them. So the StatefulSet's own delete has to be sure to pass.
	if err := p.Cluster.Writer(true).Delete(ctx, l.Live, plan.Propagation(l.Entry.ID)); err != nil {
		return err
	}
	resource, err := p.Cluster.Resolve(ctx, claimKind)
	if err != nil {
		return err
	}
	claims, err := p.Cluster.List(ctx, resource, l.Entry.Namespace, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return fmt.Errorf("cannot list its claims: %w", err)
	}
	for _, claim := range claims {
		if claim.GetDeletionTimestamp() == nil && plan.IsClaimOf(l.Live, &claim) {
			if err := p.writer.Delete(ctx, &claim, metav1.DeletePropagationBackground); err != nil {
				return fmt.Errorf("cannot delete its claim %s: %w", claim.GetName(), err)
			}
		}
	}
	return nil
}

// finalize removes the finalizers of an object of ours that has been in
// deletion for too long. It returns when to look at the object again, if it knows.
func (p *pass) finalize(ctx context.Context, live *unstructured.Unstructured) (time.Time, error) {
	due, err := p.Owner.FinalizeAt(live)
	if err != nil || due.IsZero() || time.Now().Before(due) {
		return due, err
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
