package managedresource

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// overtime gives a worker back when a pass takes long, and lets the pass run on
// without it. So the workers bound how fast passes start, and however many
// clusters stall, they cannot keep the others from having their turn.
type overtime struct {
	inner reconcile.Reconciler
	// patience is how long a pass may hold its worker.
	patience time.Duration
	queue    func() queue
	// backoff is for late passes that fail. The queue's own takes a returned worker for a success.
	backoff workqueue.TypedRateLimiter[reconcile.Request]

	mu sync.Mutex
	// late holds the passes that run without a worker, and whether each has been woken since.
	late    map[reconcile.Request]bool
	stopped bool
	running sync.WaitGroup
}

type ending struct {
	result reconcile.Result
	err    error
}

// Reconcile never lets two passes over one ManagedResource overlap.
func (o *overtime) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	ended := o.begin(ctx, request)
	if ended == nil {
		return reconcile.Result{}, nil
	}
	select {
	case end := <-ended:
		o.backoff.Forget(request)
		return end.result, end.err
	case <-time.After(o.patience):
		o.mu.Lock()
		defer o.mu.Unlock()
		o.late[request] = false
		go func() { o.requeue(ctx, request, <-ended) }()
		return reconcile.Result{}, nil
	}
}

// begin returns nil if no pass may start now.
func (o *overtime) begin(ctx context.Context, request reconcile.Request) <-chan ending {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, isRunning := o.late[request]; isRunning || o.stopped {
		o.late[request] = true
		return nil
	}
	ended := make(chan ending, 1)
	o.running.Go(func() {
		defer func() {
			// As the controller does on its own goroutines: one bundle must not end the process.
			if cause := recover(); cause != nil {
				ended <- ending{err: fmt.Errorf("panic: %v\n%s", cause, debug.Stack())}
			}
		}()
		result, err := o.inner.Reconcile(ctx, request)
		ended <- ending{result, err}
	})
	return ended
}

// requeue does for a late pass what the controller does for the others.
func (o *overtime) requeue(ctx context.Context, request reconcile.Request, end ending) {
	o.mu.Lock()
	woken := o.late[request]
	delete(o.late, request)
	o.mu.Unlock()

	if end.err != nil {
		log.FromContext(ctx).Error(end.err, "Reconciler error")
	} else {
		o.backoff.Forget(request)
	}
	switch {
	case woken:
		o.queue().Add(request)
	case end.err != nil:
		o.queue().AddAfter(request, o.backoff.When(request))
	case end.result.RequeueAfter > 0:
		o.queue().AddAfter(request, end.result.RequeueAfter)
	}
}

// Start keeps the manager, and so its Lease, until every pass has ended.
func (o *overtime) Start(ctx context.Context) error {
	<-ctx.Done()
	o.mu.Lock()
	o.stopped = true
	o.mu.Unlock()
	o.running.Wait()
	return nil
}
