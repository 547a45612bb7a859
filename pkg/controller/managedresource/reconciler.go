// Package managedresource keeps the objects of each ManagedResource applied.
//
// A full pass reads the ManagedResource and its Secrets live, records what it
// is about to do, and only then touches the target. Between changes, a wake-up
// compares the watches with what the last pass left and sends no request. What
// is remembered for that may be lost at any time: it costs a full pass.
package managedresource

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

// soon is the delay of a pass that only has to see what happened meanwhile.
const soon = 20 * time.Millisecond

type reconciler struct {
	Options
	settings plan.Settings

	client      client.Client
	cache, live client.Reader
	lists       client.Reader
	recorder    events.EventRecorder
	clock       clock.PassiveClock
	queue       queue
	board       *board
	gate        *gate
}

// assignment says what is to be done for a ManagedResource, in the cluster of which class.
type assignment struct {
	class string
	// held says that it has that class's finalizer, and so may have objects there.
	held bool
	// leaving says that it is being deleted, or has moved to another class.
	leaving bool
	ignored bool
	// idle says that there is nothing to do, whoever serves the class.
	idle bool
}

func (r *reconciler) assign(mr *resourcesv1alpha1.ManagedResource) assignment {
	wanted := mr.Class()
	if r.ResourceClass == resourcesv1alpha1.AllClasses {
		wanted = resourcesv1alpha1.DefaultClass
	}
	var a assignment
	if a.class, a.held = resourcesv1alpha1.FinalizerClass(mr.Finalizers); !a.held {
		a.class = wanted
	}
	deleting := mr.DeletionTimestamp != nil
	a.ignored = resourcesv1alpha1.IsTruthy(mr.Annotations[resourcesv1alpha1.Ignore]) && !deleting
	a.leaving = deleting || a.class != wanted && !a.ignored
	a.idle = deleting && !a.held || mr.Annotations[resourcesv1alpha1.Operation] == resourcesv1alpha1.OperationWaitForState
	return a
}

// pass is one look at one ManagedResource.
type pass struct {
	*reconciler
	assignment
	name  types.NamespacedName
	route target.Route
	// mr may share its content with the cache: its fields are replaced, never edited.
	mr     *resourcesv1alpha1.ManagedResource
	memory *memory
	// inputs stands for everything that the desired objects are made from.
	inputs string
	// events counts those that it has had cause for.
	events map[eventClass]int
}

// begin returns nil for a ManagedResource that is not this process's to serve.
func (r *reconciler) begin(ctx context.Context, mr *resourcesv1alpha1.ManagedResource) *pass {
	p := &pass{reconciler: r, assignment: r.assign(mr), name: client.ObjectKeyFromObject(mr), mr: mr}
	var served bool
	if p.route, served = r.Pool.Get(mr.Namespace, p.class); !served || p.route.Elsewhere || p.idle {
		r.board.forget(p.name)
		return nil
	}
	p.memory = r.board.recall(mr, p.route.Cluster)
	p.inputs = inputsOf(ctx, r.cache, mr)
	return p
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	defer r.gate.leave(request.NamespacedName)
	if r.Started != nil && !r.Started() {
		return reconcile.Result{RequeueAfter: 5 * soon}, nil
	}
	after, err := r.serve(ctx, request.NamespacedName)
	switch {
	case ctx.Err() != nil:
		return reconcile.Result{}, nil
	case apierrors.IsConflict(err):
		return reconcile.Result{RequeueAfter: soon}, nil // The ManagedResource changed under a write.
	case apierrors.IsNotFound(err):
		r.board.forget(request.NamespacedName)
		return reconcile.Result{}, nil
	case err != nil:
		return reconcile.Result{}, err
	default:
		return reconcile.Result{RequeueAfter: after}, nil
	}
}

// serve returns when to look again, or 0 to wait for a change.
func (r *reconciler) serve(ctx context.Context, name types.NamespacedName) (time.Duration, error) {
	mr := &resourcesv1alpha1.ManagedResource{}
	if err := r.cache.Get(ctx, name, mr, client.UnsafeDisableDeepCopy); err != nil {
		return 0, err
	}
	p := r.begin(ctx, r.board.latest(mr))
	if p == nil {
		return 0, nil
	}
	if p.atRest() {
		return p.untilNextSync(), p.reportHealth(ctx)
	}
	if !r.gate.enter(p.route.Cluster, name) {
		return 0, nil
	}
	// Without the finalizer, the write that adds it proves the cache current.
	if p.held {
		mr = &resourcesv1alpha1.ManagedResource{}
		if err := r.live.Get(ctx, name, mr); err != nil {
			return 0, err
		}
		if p = r.begin(ctx, mr); p == nil {
			return 0, nil
		}
	}
	return p.run(ctx)
}

func (p *pass) run(ctx context.Context) (after time.Duration, err error) {
	p.board.startPass(p.name)
	p.memory.startPass(p.inputs, p.leaving, p.clock.Now())
	switch unusable := p.route.Usable(); {
	case p.ignored:
		p.memory.unwatch(p.name)
		err = p.writeConditions(ctx, ignoredConditions()...)
	case errors.Is(unusable, target.ErrConnecting):
		return p.SyncPeriod, nil // The pool wakes us.
	case p.leaving:
		return p.leave(ctx)
	case p.route.Closing && !p.held:
		err = p.writeConditions(ctx, notApplied(resourcesv1alpha1.ReasonApplyFailed, "The Target of class "+p.class+" is being deleted, and takes no new ManagedResource."))
	case unusable != nil:
		after, err = p.SyncPeriod, p.writeConditions(ctx, notApplied(resourcesv1alpha1.ReasonApplyFailed, unusable.Error()))
	default:
		after, err = p.converge(ctx)
	}
	if err == nil {
		p.board.markSeen(p.name, p.inputs)
	}
	return after, err
}

// isChild reports whether a Set made the ManagedResource. There may be thousands
// like it, so that the source's work on each sets the pace of a rollout.
func (p *pass) isChild() bool { return p.mr.Labels[graftv1alpha1.SetLabel] != "" }

func (p *pass) newOwner() (*plan.Owner, error) {
	inSource := p.BuiltInIsSource && p.Pool.IsBuiltIn(p.route.Cluster) || p.SourceUID != "" && p.SourceUID == p.route.Identity()
	return plan.NewOwner(p.mr, p.settingsHere(), inSource)
}

// settingsHere leaves nothing to the garbage collector where it does not run.
func (p *pass) settingsHere() plan.Settings {
	settings := p.settings
	settings.GarbageCollector = settings.GarbageCollector && p.Pool.IsBuiltIn(p.route.Cluster)
	return settings
}

// newApplier is called after the pass's last write of the ManagedResource before it touches the target.
func (p *pass) newApplier(owner *plan.Owner) *apply.Applier {
	return &apply.Applier{Cluster: p.route.Cluster, Owner: owner, Peers: &apply.Peers{
		Self:            p.name,
		ResourceVersion: p.mr.ResourceVersion,
		Live:            p.lists,
		Cache:           p.cache,
		Namespaces:      p.Namespaces,
		Locate:          p.locate,
		OnRead:          p.waitOn,
	}}
}

func (p *pass) waitOn(peer types.NamespacedName) { p.board.waitOn(p.name, peer) }

// locate says whether a class in a namespace leads to this pass's cluster.
func (p *pass) locate(namespace, class string) apply.Place {
	route, served := p.Pool.Get(namespace, class)
	switch ours, theirs := p.route.Identity(), route.Identity(); {
	case !served || len(p.Namespaces) > 0 && !slices.Contains(p.Namespaces, namespace):
		return apply.Unknown
	case route.Cluster == p.route.Cluster || ours != "" && ours == theirs:
		return apply.SameCluster
	case ours != "" && theirs != "":
		return apply.OtherCluster
	default:
		return apply.Unknown
	}
}
