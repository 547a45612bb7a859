package managedresourceset

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	eventsource "sigs.k8s.io/controller-runtime/pkg/source"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/budget"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/tenancy"
	"github.com/graft/graft/pkg/policy"
)

const (
	workers = 8
	// bySet finds children and copies by the LabelValue of their Set's name.
	bySet = "graft.dev/set"
	// bySecret finds Sets by the Secrets of their template.
	bySecret = "graft.dev/template-secret"
	// byValues finds Targets by the Secret of their secret values.
	byValues = "graft.dev/secret-values"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Options configure the controller.
type Options struct {
	// ResourceClass is the built-in class. A Target of that class gets no child.
	ResourceClass string
	// Policies are the defaults, of which protect bears on a Set.
	Policies policy.Policies
	// Lease is the namespace/name of the Lease that the controller runs under, if any.
	Lease string
	// Tenancy says whose ChangeWindows bind a Target that borrows its cluster. Nil is the zero Policy.
	Tenancy *tenancy.Policy
	// WatchesGates says that the source lets graft watch Approvals and ChangeWindows. Otherwise each pass asks for them.
	WatchesGates bool
	// Applier, if set, is the controller of ManagedResources in this process. A child that it serves is created with its finalizer.
	Applier interface {
		Create(ctx context.Context, source client.Client, live client.Reader, child *resourcesv1alpha1.ManagedResource) error
	}
	// Journal, if set, stores which Targets a rollback is about to take back.
	Journal interface {
		Store(context.Context, graftv1alpha1.JournalEntrySpec) (stored bool)
	}
}

// Add runs the controller of ManagedResourceSets in a manager. Shards do not run it.
func Add(mgr manager.Manager, opts Options) error {
	definitions, err := source.NewDefinitions(mgr)
	if err != nil {
		return err
	}
	opts.Tenancy = cmp.Or(opts.Tenancy, &tenancy.Policy{})
	r := &reconciler{
		definitions: definitions,
		client:      mgr.GetClient(),
		cache:       mgr.GetCache(),
		live:        mgr.GetAPIReader(),
		events:      mgr.GetEventRecorder("graft"),
		Options:     opts,
		now:         time.Now,
	}
	var woken queue // It is set before any worker runs.
	r.budget = budget.New(func(name client.ObjectKey) { woken.Add(reconcile.Request{NamespacedName: name}) })
	ctx, indexer := context.Background(), mgr.GetFieldIndexer()
	if err := errors.Join(
		indexer.IndexField(ctx, &resourcesv1alpha1.ManagedResource{}, bySet, setKeys),
		indexer.IndexField(ctx, source.SecretMetadata(), bySet, setKeys),
		indexer.IndexField(ctx, &graftv1alpha1.ManagedResourceSet{}, bySecret, templateSecrets),
		indexer.IndexField(ctx, &graftv1alpha1.Target{}, byValues, valuesSecret),
	); err != nil {
		return err
	}
	// Annotations confirm a Set's deletions, and say what becomes of a deleted Target's objects.
	specChanged := predicate.Or(predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{}, predicate.AnnotationChangedPredicate{})
	b := builder.ControllerManagedBy(mgr)
	if opts.WatchesGates {
		b.Watches(&graftv1alpha1.Approval{}, r.batched(setOfApproval)).Watches(&graftv1alpha1.ChangeWindow{}, r.batched(r.setsBoundBy))
	}
	return b.
		For(&graftv1alpha1.ManagedResourceSet{}, builder.WithPredicates(specChanged)).
		Watches(&resourcesv1alpha1.ManagedResource{}, r.batched(r.setsOfChild)).
		Watches(&graftv1alpha1.Target{}, r.batched(r.setsBoundBy), builder.WithPredicates(specChanged)).
		WatchesMetadata(&corev1.Secret{}, r.batched(r.setsOfSecret)).
		WatchesRawSource(eventsource.Func(func(_ context.Context, q queue) error { woken = q; return nil })).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, RateLimiter: source.RetryLimiter()}).
		Complete(r)
}

// setKeys goes by the label only without an owner, as after a restore from a backup.
func setKeys(object client.Object) []string {
	if name := owningSet(object); name != "" {
		return []string{graftv1alpha1.LabelValue(name)}
	}
	if label := object.GetLabels()[graftv1alpha1.SetLabel]; label != "" {
		return []string{label}
	}
	return nil
}

func owningSet(object client.Object) string {
	if owner := protect.SetOf(object); owner != nil {
		return owner.Name
	}
	return ""
}

func templateSecrets(object client.Object) []string {
	return secretNames(object.(*graftv1alpha1.ManagedResourceSet).Spec.Template.Spec)
}

func valuesSecret(object client.Object) []string {
	if ref := object.(*graftv1alpha1.Target).Spec.SecretValuesRef; ref != nil {
		return []string{ref.Name}
	}
	return nil
}

func (r *reconciler) setsOfChild(ctx context.Context, child client.Object) []client.ObjectKey {
	if name := owningSet(child); name != "" {
		return []client.ObjectKey{{Namespace: child.GetNamespace(), Name: name}}
	}
	if len(setKeys(child)) > 0 {
		return r.setsOfNamespace(ctx, child)
	}
	return nil
}

func setOfApproval(_ context.Context, approval client.Object) []client.ObjectKey {
	return []client.ObjectKey{{Namespace: approval.GetNamespace(), Name: approval.(*graftv1alpha1.Approval).Spec.Set}}
}

func (r *reconciler) setsOfNamespace(ctx context.Context, object client.Object) []client.ObjectKey {
	return r.setNames(ctx, client.InNamespace(object.GetNamespace()))
}

func (r *reconciler) setsOfSecret(ctx context.Context, secret client.Object) []client.ObjectKey {
	var targets graftv1alpha1.TargetList
	err := r.cache.List(ctx, &targets, client.InNamespace(secret.GetNamespace()), client.MatchingFields{byValues: secret.GetName()}, client.UnsafeDisableDeepCopy)
	if err != nil || len(targets.Items) > 0 {
		return r.setsOfNamespace(ctx, secret)
	}
	users := r.setNames(ctx, client.InNamespace(secret.GetNamespace()), client.MatchingFields{bySecret: secret.GetName()})
	return append(users, r.setsOfChild(ctx, secret)...)
}

func (r *reconciler) setNames(ctx context.Context, opts ...client.ListOption) []client.ObjectKey {
	var sets graftv1alpha1.ManagedResourceSetList
	if err := r.cache.List(ctx, &sets, append(opts, client.UnsafeDisableDeepCopy)...); err != nil {
		log.FromContext(ctx).Error(err, "Cannot list ManagedResourceSets")
	}
	names := make([]client.ObjectKey, len(sets.Items))
	for i := range sets.Items {
		names[i] = client.ObjectKeyFromObject(&sets.Items[i])
	}
	return names
}

// batched wakes Sets after a delay that grows with their size. A pass looks at every
// Target, so a pass for each event would cost the square of their number.
func (r *reconciler) batched(setsOf func(context.Context, client.Object) []client.ObjectKey) handler.EventHandler {
	wake := func(ctx context.Context, object client.Object, q queue) {
		for _, key := range setsOf(ctx, object) {
			q.AddAfter(reconcile.Request{NamespacedName: key}, r.batchDelay(key))
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { wake(ctx, e.Object, q) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) { wake(ctx, e.ObjectNew, q) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { wake(ctx, e.Object, q) },
	}
}
