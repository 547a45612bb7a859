package managedresource

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

const (
	// claimWait is how long a delete waits for a ManagedResource that was edited at the same time.
	claimWait = 2 * time.Second
	// longestClaimWait bounds the wait for one that has been edited, but whose turn has not come.
	longestClaimWait = time.Minute
	shortestRetry    = 200 * time.Millisecond
)

// backoff is the share of the time in trouble so far that the next try waits.
type backoff float64

const (
	failureBackoff backoff = 1
	pendingBackoff backoff = 0.25
)

func (p *pass) retryDelay(share backoff) time.Duration {
	return min(max(time.Duration(float64(p.clock.Since(p.memory.troubledSince))*float64(share)), shortestRetry), p.SyncPeriod)
}

// nextLook returns the delay after a pass that left something to do.
func (p *pass) nextLook(outcome apply.Outcome, share backoff) time.Duration {
	now, delay := p.clock.Now(), p.retryDelay(share)
	if left := p.memory.leavingSince.Add(claimWait).Sub(now); left > 0 && share == pendingBackoff {
		delay = left
	}
	for _, result := range outcome.Results {
		due := result.RetryAt
		if result.Verb == plan.Pause {
			due = p.memory.repairs.resumeAt(result.ID, p.SyncPeriod)
		}
		if !due.IsZero() {
			delay = min(delay, max(due.Sub(now), soon))
		}
	}
	return delay
}

// untilNextSync keeps the period's rhythm, however often health wakes the ManagedResource in between.
func (p *pass) untilNextSync() time.Duration {
	now, since := p.clock.Now(), p.memory.lastPass
	if p.AlwaysUpdate {
		since = p.memory.lastForced
	}
	delay := p.SyncPeriod - now.Sub(since)%p.SyncPeriod
	if !p.memory.settled {
		for id := range p.memory.repairs {
			if resume := p.memory.repairs.resumeAt(id, p.SyncPeriod); resume.After(p.memory.lastPass) {
				delay = min(delay, resume.Sub(now))
			}
		}
	}
	return max(delay, soon)
}

// awaitsClaims reports whether it is too early to delete: an object that moves
// between two ManagedResources may leave the one just before it joins the other.
func (p *pass) awaitsClaims(ctx context.Context, entries inventory.Inventory) bool {
	hasDropped := false
	for _, entry := range entries {
		hasDropped = hasDropped || entry.State == inventory.Leaving
	}
	if !hasDropped {
		return false
	}
	if p.memory.leavingSince.IsZero() {
		p.memory.leavingSince = p.clock.Now()
	}
	waited := p.clock.Since(p.memory.leavingSince)
	return waited < claimWait || waited < longestClaimWait && p.aPeerIsUnread(ctx)
}

// aPeerIsUnread reports whether a ManagedResource of the same cluster has a
// change whose claims are not yet recorded, as after a restart or under load.
func (p *pass) aPeerIsUnread(ctx context.Context) bool {
	var list resourcesv1alpha1.ManagedResourceList
	if err := p.cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return true
	}
	for i := range list.Items {
		peer, name := &list.Items[i], client.ObjectKeyFromObject(&list.Items[i])
		a := p.assign(peer)
		if name == p.name || a.idle || a.leaving || a.ignored || p.locate(peer.Namespace, a.class) != apply.SameCluster {
			continue
		}
		route, _ := p.Pool.Get(peer.Namespace, a.class)
		if seen, _ := p.board.seen(name); !route.Elsewhere && seen != inputsOf(ctx, p.cache, peer) && !p.cameLater(peer) {
			return true
		}
	}
	return false
}

// cameLater reports whether a peer was created too late to have been edited together with this
// ManagedResource. Otherwise a steady stream of new ones could put every delete off.
func (p *pass) cameLater(peer client.Object) bool {
	return peer.GetCreationTimestamp().After(p.memory.leavingSince.Add(claimWait))
}
