// Package scheduler says which passes may run, and when the next one is due.
//
// Turns orders the passes that wait. Three limits bound the passes in flight. Lanes limits those against one cluster.
// The workers limit those that wait for the source. A pass that waits long for its
// cluster gives its worker back, up to Detaching's limit, so that clusters which
// answer probes and stall on all else do not keep the others from their turn.
package scheduler

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Queue is a controller's queue.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Detaching is a reconciler that lets a pass which waits for its cluster run on without a worker.
type Detaching struct {
	Inner reconcile.Reconciler
	// Patience is how long a pass keeps its worker while others take as long. While they are quick, it is a quarter of that.
	Patience time.Duration
	// Limit is how many passes may run without one.
	Limit int
	Queue func() Queue
	// Backoff is for detached passes that fail. The queue's own takes a returned worker for a success.
	Backoff workqueue.TypedRateLimiter[reconcile.Request]

	mu sync.Mutex
	// detached holds the passes that run without a worker, and whether each has been woken since.
	detached map[reconcile.Request]bool
	stopped  bool
	running  sync.WaitGroup
	// usual is a moving mean of how long passes take.
	usual time.Duration
}

type ending struct {
	result reconcile.Result
	err    error
}

type atClusterKey struct{}

// AtCluster marks the pass of a context as waiting for its cluster, until done is called.
func AtCluster(ctx context.Context) (done func()) {
	calls, found := ctx.Value(atClusterKey{}).(*atomic.Int32)
	if !found {
		return func() {}
	}
	calls.Add(1)
	return func() { calls.Add(-1) }
}

// Reconcile never lets two passes over one object overlap.
func (d *Detaching) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var atCluster atomic.Int32
	ended := d.begin(context.WithValue(ctx, atClusterKey{}, &atCluster), request)
	if ended == nil {
		return reconcile.Result{}, nil
	}
	for {
		select {
		case end := <-ended:
			d.Backoff.Forget(request)
			return end.result, end.err
		case <-time.After(d.patience()):
			if atCluster.Load() > 0 && d.detach(request) {
				go func() { d.requeue(ctx, request, <-ended) }()
				return reconcile.Result{}, nil
			}
		}
	}
}

// begin returns nil if no pass may start now.
func (d *Detaching) begin(ctx context.Context, request reconcile.Request) <-chan ending {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, isRunning := d.detached[request]; isRunning {
		d.detached[request] = true
		return nil
	}
	if d.stopped {
		return nil
	}
	ended := make(chan ending, 1)
	d.running.Go(func() {
		defer func() {
			// As the controller does on its own goroutines: one bundle must not end the process.
			if cause := recover(); cause != nil {
				ended <- ending{err: fmt.Errorf("panic: %v\n%s", cause, debug.Stack())}
			}
		}()
		started := time.Now()
		result, err := d.Inner.Reconcile(ctx, request)
		d.noteDuration(time.Since(started))
		ended <- ending{result, err}
	})
	return ended
}

func (d *Detaching) noteDuration(took time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// It rises fast and sinks slowly: where all passes are slow, more of them at once help no one.
	if step := min(took, d.Patience) - d.usual; step > 0 {
		d.usual += step / 8
	} else {
		d.usual += step / 64
	}
}

func (d *Detaching) patience() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return min(max(4*d.usual, d.Patience/4), d.Patience)
}

// detach reports false if too many passes run without a worker already.
func (d *Detaching) detach(request reconcile.Request) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.detached) >= d.Limit {
		return false
	}
	if d.detached == nil {
		d.detached = map[reconcile.Request]bool{}
	}
	d.detached[request] = false
	return true
}

// requeue does for a detached pass what the controller does for the others.
func (d *Detaching) requeue(ctx context.Context, request reconcile.Request, end ending) {
	d.mu.Lock()
	woken := d.detached[request]
	delete(d.detached, request)
	d.mu.Unlock()

	if end.err != nil {
		log.FromContext(ctx).Error(end.err, "Reconciler error")
	} else {
		d.Backoff.Forget(request)
	}
	switch {
	case woken:
		d.Queue().Add(request)
	case end.err != nil:
		d.Queue().AddAfter(request, d.Backoff.When(request))
	case end.result.RequeueAfter > 0:
		d.Queue().AddAfter(request, end.result.RequeueAfter)
	}
}

// Start keeps the manager, and so its Lease, until every pass has ended.
func (d *Detaching) Start(ctx context.Context) error {
	<-ctx.Done()
	d.mu.Lock()
	d.stopped = true
	d.mu.Unlock()
	d.running.Wait()
	return nil
}
