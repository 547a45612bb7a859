package managedresource

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/scheduler"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
	"github.com/graft/graft/pkg/target"
)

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
	wanted := r.wantedClass(mr)
	var a assignment
	if a.class, a.held = resourcesv1alpha1.FinalizerClass(mr.Finalizers); !a.held {
		a.class = wanted
	}
	deleting := mr.DeletionTimestamp != nil
	a.ignored = status.IsIgnored(mr) && !deleting
	a.leaving = deleting || a.class != wanted && !a.ignored
	a.idle = deleting && !a.held || mr.Annotations[resourcesv1alpha1.Operation] == resourcesv1alpha1.OperationWaitForState
	return a
}

// wantedClass returns the class whose finalizer a ManagedResource is to have.
func (r *reconciler) wantedClass(mr *resourcesv1alpha1.ManagedResource) string {
	if r.ResourceClass == resourcesv1alpha1.AllClasses {
		return resourcesv1alpha1.DefaultClass
	}
	return mr.Class()
}

// locate says whether a class in a namespace leads to the same cluster as a route.
func (r *reconciler) locate(ours target.Route, namespace, class string) apply.Place {
	theirs, served := r.Pool.Get(namespace, class)
	switch known := ours.Identity() != "" && theirs.Identity() != ""; {
	case !served || len(r.Namespaces) > 0 && !slices.Contains(r.Namespaces, namespace):
		return apply.Unknown
	case known && ours.Identity() == theirs.Identity() || ours.Cluster.SharesConnection(theirs.Cluster):
		return apply.SameCluster
	case known:
		return apply.OtherCluster
	default:
		return apply.Unknown
	}
}

// mayTakeOver reports whether a ManagedResource's new class is served here, and is only
// another name for the cluster that its objects are in.
func (r *reconciler) mayTakeOver(mr *resourcesv1alpha1.ManagedResource) bool {
	a := r.assign(mr)
	if !a.leaving || a.idle || mr.DeletionTimestamp != nil {
		return false
	}
	to, served := r.Pool.Get(mr.Namespace, r.wantedClass(mr))
	if !served || to.Elsewhere || to.Closing || to.Usable() != nil {
		return false
	}
	if _, knowsOld := r.Pool.Get(mr.Namespace, a.class); knowsOld {
		return r.locate(to, mr.Namespace, a.class) == apply.SameCluster
	}
	// Unless the class was edited, the finalizer may be that of a graft which runs beside this one.
	_, cluster := protect.PlacementOf(mr)
	return cluster != "" && cluster == to.Identity() && mr.Annotations[graftv1alpha1.Origin] == r.stampOf(mr) &&
		(protect.ClassWasEdited(mr) || mr.Annotations[graftv1alpha1.Lease] == r.Lease)
}

// takeOver swaps the finalizers, and keeps the inventory.
func (r *reconciler) takeOver(ctx context.Context, mr *resourcesv1alpha1.ManagedResource) error {
	from, to := r.assign(mr).class, r.wantedClass(mr)
	if err := r.newResource(mr).patchMetadata(ctx, append(finalizersWithout(mr, from), resourcesv1alpha1.Finalizer(to)), nil); err != nil {
		return err
	}
	log.FromContext(ctx).Info("Kept the objects: the new class leads to the same cluster", "from", from, "to", to)
	r.tracker.forget(client.ObjectKeyFromObject(mr))
	return errReassigned
}

func (o *Options) stampOf(mr *resourcesv1alpha1.ManagedResource) string {
	return origin.Origin{ClusterID: o.ClusterID, Namespace: mr.Namespace, Name: mr.Name}.String()
}

// forgetEarlierCluster is for a Target that has moved to another cluster, where a Job with a time to live
// would else pass for one that has run. It comes before addFinalizer, which notes the new cluster.
func (p *pass) forgetEarlierCluster(ctx context.Context) error {
	if _, placed := protect.PlacementOf(p.mr); placed == "" || p.route.Identity() == "" || placed == p.route.Identity() {
		return nil
	}
	entries := inventory.Read(p.mr.Status.Resources)
	for id, entry := range entries {
		if entry.Finished() {
			entry.State, entry.EndUnseen = inventory.Pending, false
		}
		entry.LiveHash, entry.EarlierRuns = "", ""
		entries[id] = entry
	}
	return p.writeStatus(ctx, update{inventory: entries})
}

// marksOf returns the annotations that show who serves a ManagedResource, and where. One of "" is left out.
func (o *Options) marksOf(mr *resourcesv1alpha1.ManagedResource, route target.Route) map[string]string {
	return map[string]string{
		graftv1alpha1.Origin:          o.stampOf(mr),
		graftv1alpha1.ControllerFlags: o.settingsFor(route).Describe(),
		graftv1alpha1.Lease:           o.Lease,
		graftv1alpha1.Placement:       protect.Placement(mr.Class(), route.Identity()),
	}
}

// Create creates a ManagedResource. If a controller with these options would take it up now,
// it gets at once what the first pass would spend a write on.
func (o *Options) Create(ctx context.Context, source client.Client, live client.Reader, mr *resourcesv1alpha1.ManagedResource) error {
	route, served := o.Pool.Get(mr.Namespace, mr.Class())
	if !served || route.Elsewhere || route.Closing || route.Usable() != nil || status.IsIgnored(mr) || mr.Annotations[resourcesv1alpha1.Operation] != "" {
		return source.Create(ctx, mr)
	}
	mr.Finalizers = append(mr.Finalizers, resourcesv1alpha1.Finalizer(mr.Class()))
	for key, value := range o.marksOf(mr, route) {
		if value != "" {
			metav1.SetMetaDataAnnotation(&mr.ObjectMeta, key, value)
		}
	}
	if err := source.Create(ctx, mr); err != nil || !o.hasLostTarget(mr.Namespace, mr.Class()) {
		return err
	}
	return (&reconciler{client: source, live: live, tracker: newPassTracker()}).withdrawFinalizer(ctx, mr, mr.Class())
}

// hasLostTarget reports whether a Target may have gone before it could see a new finalizer. No one would then take that off.
func (o *Options) hasLostTarget(namespace, class string) bool {
	route, served := o.Pool.Get(namespace, class)
	return !served || route.Closing
}

// addFinalizer also adds the marks, and takes a request for a pass off.
func (r *reconciler) addFinalizer(ctx context.Context, p *pass) error {
	annotations := r.marksOf(p.mr, p.route)
	if p.mr.Annotations[resourcesv1alpha1.Operation] == resourcesv1alpha1.OperationReconcile {
		annotations[resourcesv1alpha1.Operation] = ""
		p.memory.forceRequested = true
	}
	if p.held {
		return p.patchMetadata(ctx, p.mr.Finalizers, annotations)
	}
	if err := p.patchMetadata(ctx, append(slices.Clone(p.mr.Finalizers), resourcesv1alpha1.Finalizer(p.class)), annotations); err != nil {
		return err
	}
	if r.hasLostTarget(p.mr.Namespace, p.class) {
		return cmp.Or(r.withdrawFinalizer(ctx, p.mr, p.class), errReassigned)
	}
	return nil
}

// withdrawFinalizer is removeFinalizer for a ManagedResource that may get no further pass. It stays on one that has recorded objects since.
func (r *reconciler) withdrawFinalizer(ctx context.Context, placed *resourcesv1alpha1.ManagedResource, class string) error {
	mayHelp := func(err error) bool { return !apierrors.IsNotFound(err) && ctx.Err() == nil }
	return retry.OnError(wait.Backoff{Steps: 10, Duration: scheduler.Soon, Factor: 2}, mayHelp, func() error {
		mr := &resourcesv1alpha1.ManagedResource{}
		if err := r.live.Get(ctx, client.ObjectKeyFromObject(placed), mr); err != nil || mr.UID != placed.UID || len(mr.Status.Resources) > len(placed.Status.Resources) {
			return err
		}
		return r.newResource(mr).removeFinalizer(ctx, class)
	})
}
