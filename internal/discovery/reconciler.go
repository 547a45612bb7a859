package discovery

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/source"
)

const (
	parallelWrites = 16
	// writeRetry is the pause before a write that the server has refused is tried again.
	writeRetry = 10 * time.Second
)

type reconciler struct {
	client       client.Client
	cache, live  client.Reader
	events       events.EventRecorder
	lister       *lister
	builtInClass string
	startWatch   func(client.ObjectKey, *listing) context.CancelFunc

	// watches holds, for each TargetDiscovery, the function that stops its watch.
	watches sync.Map
	// settled holds the TargetDiscoveries for which a pass has found nothing more that it could do.
	settled sync.Map
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	name, d := request.NamespacedName, &graftv1alpha1.TargetDiscovery{}
	if stop, found := r.watches.LoadAndDelete(name); found {
		stop.(context.CancelFunc)()
	}
	if err := r.live.Get(ctx, name, d); err != nil {
		r.settled.Delete(name)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	// Kubernetes deletes the Targets of one that is deleted. A restore has yet to bring those of one that waits.
	if d.DeletionTimestamp != nil || d.Annotations[resourcesv1alpha1.Operation] == resourcesv1alpha1.OperationWaitForState {
		r.settled.Store(name, true)
		return reconcile.Result{}, nil
	}
	return source.Result(r.serve(ctx, name, d))
}

// serve returns how long it is until time alone calls for another pass, or 0.
func (r *reconciler) serve(ctx context.Context, name client.ObjectKey, d *graftv1alpha1.TargetDiscovery) (after time.Duration, _ error) {
	found, problem := r.lister.list(ctx, d)
	if problem != nil {
		r.settled.Store(name, true)
		if problem.Reason != graftv1alpha1.ReasonInvalidSpec {
			after = pollPeriod
		}
		return after, r.writeStatus(ctx, d, withReady(d, problem.Reason, problem.Error()))
	}
	r.watches.Store(name, r.startWatch(name, found))
	var targets graftv1alpha1.TargetList
	if err := r.cache.List(ctx, &targets, client.InNamespace(d.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return 0, fmt.Errorf("cannot list Targets: %w", err)
	}
	p := decide(d, slices.Collect(maps.Values(found.entries)), targets.Items, r.builtInClass)
	created, failures, err := r.carryOut(ctx, d, p.changes)
	if err != nil {
		return 0, err
	}
	if len(failures) == len(p.changes) {
		r.settled.Store(name, true)
	}
	if len(failures) > 0 {
		after = writeRetry
	}
	return after, r.writeStatus(ctx, d, statusOf(d, len(p.kept)+created, append(p.notices, failures...)))
}

// carryOut tries every change. Its error is a lost race, after which the status would be out of date.
func (r *reconciler) carryOut(ctx context.Context, d *graftv1alpha1.TargetDiscovery, changes []change) (created int, failures []graftv1alpha1.Notice, stale error) {
	results := make([]error, len(changes))
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	for i, c := range changes {
		writes.Go(func() error { results[i] = r.write(ctx, c); return nil })
	}
	_ = writes.Wait() // The errors are in results.
	for i, err := range results {
		switch c := changes[i]; {
		case source.IsStale(err) || apierrors.IsAlreadyExists(err) || c.live != nil && apierrors.IsNotFound(err):
			stale = source.ErrStale
		case err != nil:
			message := fmt.Sprintf("cannot write its Target: %v", err)
			if apierrors.IsForbidden(err) {
				message += fmt.Sprintf("; the chart grants the rights for rbac.discovery={%s}", d.Spec.From)
			}
			failures = append(failures, graftv1alpha1.Notice{Target: cmp.Or(c.live, c.next).Name, Reason: graftv1alpha1.ReasonWriteFailed, Message: source.Shorten(message)})
		case c.live == nil:
			created++
		}
	}
	return created, failures, stale
}

func (r *reconciler) write(ctx context.Context, c change) (err error) {
	if c.live == nil {
		if err = r.client.Create(ctx, c.next); err == nil {
			log.FromContext(ctx).Info("Created a Target", "target", c.next.Name)
		}
		return err
	}
	if c.next != nil {
		err = r.client.Patch(ctx, c.next, client.MergeFromWithOptions(c.live, client.MergeFromWithOptimisticLock{}))
	}
	if err != nil || !c.removes {
		return err
	}
	t := cmp.Or(c.next, c.live).DeepCopy()
	if err = r.client.Delete(ctx, t, client.Preconditions{UID: &t.UID, ResourceVersion: &t.ResourceVersion}); err == nil {
		log.FromContext(ctx).Info("Deleted a Target that has lost its entry; the objects in its cluster stay", "target", t.Name)
	}
	return err
}

// writeStatus announces a trouble once, when it begins.
func (r *reconciler) writeStatus(ctx context.Context, d *graftv1alpha1.TargetDiscovery, status graftv1alpha1.TargetDiscoveryStatus) error {
	if equality.Semantic.DeepEqual(d.Status, status) {
		return nil
	}
	before, next := meta.FindStatusCondition(d.Status.Conditions, graftv1alpha1.Ready), d.DeepCopy() // The watch still reads d.
	next.Status = status
	if err := r.client.Status().Update(ctx, next); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("cannot write the status of TargetDiscovery %s: %w", d.Name, err))
	}
	if ready := meta.FindStatusCondition(next.Status.Conditions, graftv1alpha1.Ready); ready.Status == metav1.ConditionFalse && (before == nil || before.Reason != ready.Reason) {
		log.FromContext(ctx).Info("A TargetDiscovery needs attention", "reason", ready.Reason, "cause", ready.Message)
		r.events.Eventf(next, nil, corev1.EventTypeWarning, ready.Reason, "Discover", "%s", ready.Message)
	}
	return nil
}
