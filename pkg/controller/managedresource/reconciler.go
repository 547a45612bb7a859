package managedresource

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/budget"
	"github.com/graft/graft/internal/claims"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/scheduler"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/suspend"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

type reconciler struct {
	Options

	client      client.Client
	cache, live client.Reader
	copies      *source.ImmutableSecrets
	index       *claims.Index
	unread      suspects
	sets        *claims.Sets
	definitions *source.Definitions
	recorder    events.EventRecorder
	routine     flowcontrol.PassiveRateLimiter
	clock       clock.PassiveClock
	queue       scheduler.Queue
	tracker     *passTracker
	budget      *budget.Budget
	lanes       *scheduler.Lanes[*target.Cluster]
	// firstInformed returns the time of its first call, which follows the start.
	firstInformed func() time.Time
}

// pass is one look at one ManagedResource.
type pass struct {
	assignment
	*resource
	route       target.Route
	memory      *memory
	suspensions suspend.List
	// outdated says why the pass could not write to the target, if its ManagedResource turned out not to be the present one.
	outdated error
}

// report is what a pass comes to.
type report struct {
	update
	// backoff is zero if nothing is left to do.
	backoff   scheduler.Backoff
	deadlines []time.Time
	// last says that only a change calls for another pass.
	last bool
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	defer r.lanes.Leave(request.NamespacedName)
	defer r.isUnread(ctx, request.NamespacedName)
	if r.Started != nil && !r.Started() {
		return reconcile.Result{RequeueAfter: 5 * scheduler.Soon}, nil
	}
	after, err := r.serve(ctx, request.NamespacedName)
	switch {
	case ctx.Err() != nil:
		return reconcile.Result{}, nil
	case apierrors.IsConflict(err) || errors.Is(err, errReassigned) || errors.Is(err, claims.ErrOutdated):
		return reconcile.Result{RequeueAfter: scheduler.Soon}, nil
	case target.IsAbsent(err):
		r.tracker.forget(request.NamespacedName)
		return reconcile.Result{}, nil
	case err != nil:
		return reconcile.Result{}, err
	default:
		return reconcile.Result{RequeueAfter: after}, nil
	}
}

// errReassigned ends a pass that has changed the finalizer. The next one starts from that.
var errReassigned = errors.New("its finalizer has changed")

// serve returns when to look again, or 0 to wait for a change.
func (r *reconciler) serve(ctx context.Context, name types.NamespacedName) (time.Duration, error) {
	mr := &resourcesv1alpha1.ManagedResource{}
	if err := r.cache.Get(ctx, name, mr, client.UnsafeDisableDeepCopy); err != nil {
		return 0, err
	}
	mr = r.tracker.latest(mr)
	if r.mayTakeOver(mr) {
		return 0, r.takeOver(ctx, mr)
	}
	p := r.begin(ctx, mr)
	if p == nil {
		return 0, nil
	}
	if r.atRest(p) {
		return r.conclude(ctx, p, r.reportHealth(ctx, p))
	}
	if wait := r.waitBeforeLeaving(ctx, p); wait > 0 {
		return wait, nil
	}
	if !r.lanes.Enter(p.route.Cluster, name) {
		return 0, nil
	}
	if p.held && r.needsLiveRead(p) {
		mr = &resourcesv1alpha1.ManagedResource{}
		if err := r.live.Get(ctx, name, mr); err != nil {
			return 0, err
		}
		if p = r.begin(ctx, mr); p == nil {
			return 0, nil
		}
		p.isConfirmed = true
	}
	outcome, err := r.runWithinBudget(ctx, p)
	if err != nil {
		return 0, err
	}
	return r.conclude(ctx, p, outcome)
}

// needsLiveRead is false where confirmCurrent will do: most passes write the ManagedResource first, or write nothing at all.
func (r *reconciler) needsLiveRead(p *pass) bool {
	return p.leaving || r.AlwaysUpdate || hooks.RunOf(&p.mr.Status).State != "" || !p.isChild()
}

// confirmCurrent keeps a pass that started from a cache that lags from writing to the target. A delete has its own check, with the claims.
func (r *reconciler) confirmCurrent(ctx context.Context, p *pass) error {
	if p.isConfirmed {
		return nil
	}
	live := &resourcesv1alpha1.ManagedResource{}
	if p.outdated = r.live.Get(ctx, p.name, live); p.outdated == nil && live.ResourceVersion != p.mr.ResourceVersion {
		p.outdated = claims.ErrOutdated
	}
	if p.outdated != nil {
		return claims.ErrOutdated // An error of the source must not be taken for the target's.
	}
	return nil
}

// begin returns nil for a ManagedResource that is not this process's to serve.
func (r *reconciler) begin(ctx context.Context, mr *resourcesv1alpha1.ManagedResource) *pass {
	p := &pass{assignment: r.assign(mr), resource: r.newResource(mr)}
	var served bool
	if p.route, served = r.Pool.Get(mr.Namespace, p.class); !served || p.route.Elsewhere || p.idle {
		r.tracker.forget(p.name)
		return nil
	}
	p.leaving = p.leaving || p.route.Releasing && p.held && !p.ignored && protect.SetOf(mr) == nil
	p.memory = r.tracker.recall(mr, p.route.Cluster)
	p.inputs = inputsOf(ctx, r.cache, mr)
	return p
}

// runWithinBudget reports nothing for a pass that found no memory. The budget wakes it in its turn.
func (r *reconciler) runWithinBudget(ctx context.Context, p *pass) (report, error) {
	ctx, lease := r.budget.Begin(ctx, p.name)
	defer lease.End()
	outcome, err := r.run(ctx, p)
	r.tracker.markQueued(p.name, lease.Waiting())
	switch {
	case lease.Waiting():
		p.memory.settled = false
		return report{last: true}, nil
	case errors.Is(context.Cause(ctx), budget.ErrStalled) && !p.leaving:
		p.memory.settled = false
		return report{update: failed(resourcesv1alpha1.ReasonApplyFailed, status.Unreachable, budget.ErrStalled), backoff: scheduler.AfterFailure}, nil
	default:
		return outcome, err
	}
}

func (r *reconciler) run(ctx context.Context, p *pass) (report, error) {
	r.tracker.startPass(p.name)
	p.memory.startPass(p.inputs, p.leaving, r.clock.Now())
	if p.mr.Annotations[graftv1alpha1.CheckRequested] != "" && status.Echoed(p.mr).Resource != p.inputs.Resource {
		p.memory.checkRequested = true
	}
	switch unusable := p.route.Usable(); {
	case p.ignored:
		p.memory.unwatch(p.name)
		return report{update: update{conditions: ignoredConditions(), cause: status.None}, last: true}, nil
	case errors.Is(unusable, target.ErrConnecting):
		return report{}, nil // The pool wakes us.
	case p.leaving:
		return r.leave(ctx, p)
	case p.route.Closing && !p.held:
		closing := fmt.Errorf("The Target of class %s is being deleted, and takes no new ManagedResource.", p.class)
		return report{update: failed(resourcesv1alpha1.ReasonApplyFailed, status.TargetUnusable, closing), last: true}, nil
	case unusable != nil:
		return report{update: failed(resourcesv1alpha1.ReasonApplyFailed, causeOfUnusable(unusable), unusable)}, nil
	default:
		return r.converge(ctx, p)
	}
}

// conclude stores a report, and returns when the next pass is due.
func (r *reconciler) conclude(ctx context.Context, p *pass, outcome report) (time.Duration, error) {
	if len(outcome.conditions) > 0 {
		if err := p.writeStatus(ctx, outcome.update); err != nil {
			p.memory.settled = false
			return 0, err
		}
		r.tracker.markSeen(p.name, p.inputs)
	}
	if outcome.last {
		return 0, nil
	}
	return r.next(p.memory, outcome).Delay(r.clock.Now(), r.SyncPeriod), nil
}

func (r *reconciler) next(m *memory, outcome report) scheduler.Next {
	next := scheduler.Next{
		Backoff: outcome.backoff, TroubledSince: m.troubledSince, PendingUntil: m.leavingSince.Add(claimWait),
		PeriodStart: m.lastPass, Deadlines: outcome.deadlines,
	}
	if r.AlwaysUpdate && !m.lastForced.IsZero() {
		next.PeriodStart = m.lastForced
	}
	return next
}

// readPolicies reads the annotations that steer a pass. With an error, the Owner is still good for releasing objects.
func (r *reconciler) readPolicies(p *pass) (*plan.Owner, error) {
	inSource := r.BuiltInIsSource && r.Pool.IsBuiltIn(p.route.Cluster) || r.SourceUID != "" && r.SourceUID == p.route.Identity()
	owner, err := plan.NewOwner(p.mr, r.settingsFor(p.route), inSource)
	if err == nil {
		p.suspensions, err = suspend.Active(p.mr, r.clock.Now())
	}
	return owner, err
}

// settingsFor leaves nothing to the garbage collector where it does not run, nor for a tenant.
func (o *Options) settingsFor(route target.Route) plan.Settings {
	return plan.Settings{
		ClusterID: o.ClusterID, PreviousClusterIDs: o.PreviousClusterIDs, ManagedBy: o.ManagedBy,
		RevertManagers: o.RevertManagers, Policies: o.Policies, Tenancy: o.Tenancy,
		GarbageCollector: o.GarbageCollector && o.Pool.IsBuiltIn(route.Cluster) && !route.Tenant, CollectorNamespaces: o.CollectorNamespaces,
	}
}

// newApplier is called after the pass's last write of the ManagedResource before it touches the target.
func (r *reconciler) newApplier(p *pass, owner *plan.Owner) *apply.Applier {
	return &apply.Applier{Cluster: p.route.Cluster, Owner: owner, Peers: &apply.Peers{
		Self:            p.name,
		ResourceVersion: p.mr.ResourceVersion,
		Live:            r.live,
		Index:           r.index,
		Cache:           r.cache,
		Namespaces:      r.Namespaces,
		Locate:          func(namespace, class string) apply.Place { return r.locate(p.route, namespace, class) },
		OnRead:          p.waitOn,
		Sets:            r.sets,
		RejectingSet:    claims.RejectingSet(p.mr),
		OnSet:           func(set types.NamespacedName) { p.waitOn(setAsPeer(set)) },
		Tenants: &claims.Tenants{Self: p.route.Tenant, Cluster: p.route.Cluster, RouteOf: func(namespace, class string) target.Route {
			route, _ := r.Pool.Get(namespace, class)
			return route
		}},
	}}
}
