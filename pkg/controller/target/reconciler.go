// Package target connects to the clusters that Targets name, and tells the pool
// which cluster serves which class.
//
// Its unit of work is a class in a namespace, so that two Targets of one class are
// judged together. It records first: the pool gets a connection only once the Target
// has its finalizer, its pinned identity and this process as its writer. No pass waits
// for a cluster; a connection wakes its class when its state changes.
package target

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/pkg/target"
)

type reconciler struct {
	Options

	client      client.Client
	cache, live client.Reader
	lists       client.Reader
	events      events.EventRecorder
	self        graftv1alpha1.Writer
	leases      *leaseObserver
	wake        func(class client.ObjectKey)

	// running is held for reading by each pass, and for writing to stop them all.
	running sync.RWMutex
	stopped bool

	mu       sync.Mutex
	sessions map[client.ObjectKey]*session
	// unvisited are the classes from before the start that have yet to have a pass, with the time of the start. isRouted says that they are all there.
	unvisited sync.Map
	isRouted  atomic.Bool
}

// Reconcile implements reconcile.Reconciler. The request names a namespace and a class.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	r.running.RLock()
	defer r.running.RUnlock()
	if r.stopped {
		return reconcile.Result{}, nil
	}
	targets, err := r.listTargets(ctx, byClass, request.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	if len(targets) == 0 {
		r.endSession(request.NamespacedName)
		r.unvisited.Delete(request.NamespacedName)
		return reconcile.Result{}, nil
	}
	holder := &targets[0]
	for i := range targets {
		if targets[i].Outranks(holder) {
			holder = &targets[i]
		}
	}
	s := r.sessionOf(holder, r.standingOf(ctx, holder))
	after, err := r.serve(ctx, s, holder)
	r.noteVisit(s, err)
	r.wakeBorrowers(ctx, holder)
	for i := range targets {
		if duplicate := &targets[i]; duplicate != holder {
			err = errors.Join(err, r.refuseDuplicate(ctx, duplicate, holder))
		}
	}
	return source.Result(after, err)
}

func (r *reconciler) listTargets(ctx context.Context, index string, key client.ObjectKey) ([]graftv1alpha1.Target, error) {
	var targets graftv1alpha1.TargetList
	if err := r.cache.List(ctx, &targets, client.InNamespace(key.Namespace), client.MatchingFields{index: key.Name}); err != nil {
		return nil, fmt.Errorf("cannot list Targets: %w", err)
	}
	return targets.Items, nil
}

// serve returns how long it is until time alone calls for another pass, or 0.
func (r *reconciler) serve(ctx context.Context, s *session, t *graftv1alpha1.Target) (time.Duration, error) {
	if source.Older(t.ResourceVersion, s.version) {
		return 0, nil // The cache has yet to show our own write, and will wake us when it does.
	}
	defer func() { s.version = t.ResourceVersion }()

	if err := r.confirmWriter(ctx, s, t); err != nil {
		return 0, client.IgnoreNotFound(err)
	}
	if t.Class() == r.ResourceClass {
		return r.refuseBuiltIn(ctx, s, t)
	}
	if !r.isAssigned(s, t) {
		return 0, r.handOver(ctx, s, t)
	}
	if free, err := r.mayWrite(ctx, s, t); !free {
		s.disconnect(target.Route{Elsewhere: true, UID: t.Pin()})
		return leasePoll, err
	}
	if t.DeletionTimestamp != nil && !hasFinalizer(t) {
		s.disconnect(goneRoute(t))
		return 0, nil
	}
	if err := source.AddFinalizer(ctx, r.client, t); err != nil {
		return 0, err
	}
	readErr := r.reach(ctx, s, t)
	r.announceRenewalFailure(ctx, s, t)
	after, err := r.record(ctx, s, t, s.state())
	return after, errors.Join(readErr, err)
}

// record writes what a Target's connection has shown, and only then hands the connection out.
func (r *reconciler) record(ctx context.Context, s *session, t *graftv1alpha1.Target, state target.State) (time.Duration, error) {
	if errors.Is(state.Err, target.ErrConnecting) && !r.isWriter(t) && t.DeletionTimestamp == nil && !isAbandoned(t) {
		return 0, nil // The claim goes with the first probe's result, which saves a write.
	}
	if err := r.acceptRebuilt(ctx, t, state); err != nil {
		return 0, err
	}
	users, err := r.remainingUsers(ctx, t)
	if err != nil {
		return 0, err
	}
	before := t.Pin()
	status := nextStatus(t, r.self, s.inputs(t), explainExpiry(state, s.validity(), time.Now()), users)
	if !errors.Is(state.Err, target.ErrConnecting) {
		status.CredentialsExpire = expiryOf(s.validity())
	}
	if err := r.writeStatus(ctx, t, status); err != nil {
		return 0, err
	}
	if before != t.Pin() {
		if state.Err != nil {
			r.announceAcceptance(t, before)
			return time.Millisecond, nil //nolint:nilerr // The next pass connects with the new pin.
		}
		s.pin = t.Pin()
	}
	// The copy of the pin survives a restore that drops the status.
	if err := r.annotate(ctx, t, map[string]string{graftv1alpha1.PinnedCluster: string(t.Pin())}); err != nil {
		return 0, err
	}
	s.publish(routeOf(t, s.cluster, state))
	if t.DeletionTimestamp != nil && len(users) == 0 {
		return r.finishDeletion(ctx, s, t)
	}
	if rebuildOf(t, state) != nil {
		return mixUpPoll, nil //nolint:nilerr // The status has it.
	}
	return r.expireRemoval(ctx, s, t)
}

// refuseBuiltIn blocks a class that could mean either of two clusters, whichever shard the Target is for.
func (r *reconciler) refuseBuiltIn(ctx context.Context, s *session, t *graftv1alpha1.Target) (time.Duration, error) {
	state := target.State{Err: &source.Problem{Reason: graftv1alpha1.ReasonBuiltInClass, Err: fmt.Errorf(
		"the class of Target %s, %s, is also graft's --resource-class, so it could mean two clusters; "+
			"delete the Target, or run graft with another --resource-class", t.Name, t.Class())}}
	if r.isWriter(t) && hasFinalizer(t) {
		// It was served before --resource-class changed, so it still has to outlive its ManagedResources.
		return r.record(ctx, s, t, state)
	}
	s.disconnect(target.Route{Err: state.Err, Elsewhere: r.Shard != ""})
	if hasFinalizer(t) && t.DeletionTimestamp != nil && r.isAssigned(s, t) {
		// Whoever served it may be gone, and then no one else would let it go.
		if free, err := r.mayWrite(ctx, s, t); !free {
			return leasePoll, err
		}
		return r.record(ctx, s, t, state)
	}
	if !r.isAssigned(s, t) || t.Status.Writer != nil {
		return 0, nil // A graft with another built-in class may be serving it.
	}
	return 0, r.writeStatus(ctx, t, refusedStatus(t, state.Err))
}

func (r *reconciler) refuseDuplicate(ctx context.Context, t, holder *graftv1alpha1.Target) error {
	if r.standingOf(ctx, t).Shard(t) != r.Shard {
		return nil
	}
	cause := &source.Problem{Reason: graftv1alpha1.ReasonDuplicateClass, Err: fmt.Errorf(
		"the class %s belongs to Target %s; delete this Target, and create it with another spec.class", t.Class(), holder.Name)}
	if err := r.writeStatus(ctx, t, refusedStatus(t, cause)); err != nil {
		return err
	}
	return source.RemoveFinalizer(ctx, r.client, t)
}

func routeOf(t *graftv1alpha1.Target, cluster *target.Cluster, state target.State) target.Route {
	route := target.Route{Target: t.Name, UID: t.Pin(), Closing: t.DeletionTimestamp != nil, Abandoned: isAbandoned(t)}
	route.Releasing = isReleasing(t)
	if cluster != nil && route.UID != "" {
		route.Cluster = cluster
	} else {
		route.Err = fmt.Errorf("cannot use Target %s: %w", t.Name, state.Err)
	}
	return route
}

func hasFinalizer(t *graftv1alpha1.Target) bool {
	return slices.Contains(t.Finalizers, graftv1alpha1.Finalizer)
}

func isAbandoned(t *graftv1alpha1.Target) bool {
	return t.Annotations[graftv1alpha1.Abandon] == "true" || isReleasing(t)
}

// isReleasing is true of a discovered Target that is going. It must not wait for anyone, or it would keep out a cluster that is rebuilt.
func isReleasing(t *graftv1alpha1.Target) bool {
	return t.DeletionTimestamp != nil && t.Discovery() != ""
}
