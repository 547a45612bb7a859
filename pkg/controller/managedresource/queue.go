package managedresource

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/scheduler"
	"github.com/graft/graft/internal/status"
)

// newQueue returns client-go's, in the order of scheduler.Turns.
func (r *reconciler) newQueue(name string, backoff workqueue.TypedRateLimiter[reconcile.Request]) queue {
	ordered := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[reconcile.Request]{Name: name, Queue: scheduler.NewTurns(r.lanes.Rank)})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[reconcile.Request]{Name: name, Queue: ordered})
	return workqueue.NewTypedRateLimitingQueueWithConfig(backoff, workqueue.TypedRateLimitingQueueConfig[reconcile.Request]{DelayingQueue: delaying})
}

// rank lets the children of one Set share their turns, and the other ManagedResources of one cluster.
func (r *reconciler) rank(name types.NamespacedName) scheduler.Rank {
	ctx, mr := context.Background(), &resourcesv1alpha1.ManagedResource{}
	if r.cache.Get(ctx, name, mr, client.UnsafeDisableDeepCopy) != nil {
		return scheduler.Rank{Urgency: scheduler.Repair}
	}
	rank := scheduler.Rank{Urgency: scheduler.Recheck, Group: cmp.Or(mr.Labels[graftv1alpha1.SetLabel], "class "+mr.Class())}
	switch seen, _ := r.tracker.seen(name); {
	case status.Echoed(mr) != inputsOf(ctx, r.cache, mr):
		rank.Urgency = scheduler.Change
	case seen != status.Inputs{}:
		rank.Urgency = scheduler.Repair
	}
	return rank
}
