package target

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/pkg/target"
)

// closingGrace lets a pass that began before the route was closing add its finalizer.
const closingGrace = time.Second

// remainingUsers names the ManagedResources whose inventory is in a deleted Target's cluster.
func (r *reconciler) remainingUsers(ctx context.Context, t *graftv1alpha1.Target) ([]string, error) {
	if t.DeletionTimestamp == nil {
		return nil, nil
	}
	var users resourcesv1alpha1.ManagedResourceList
	if err := r.cache.List(ctx, &users, client.InNamespace(t.Namespace), client.MatchingFields{byClass: t.Class()}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("cannot list ManagedResources: %w", err)
	}
	var names []string
	for i := range users.Items {
		names = append(names, users.Items[i].Name)
	}
	slices.Sort(names)
	return names, nil
}

// finishDeletion removes the finalizer of a deleted Target, if a live read confirms that nothing uses it.
func (r *reconciler) finishDeletion(ctx context.Context, s *session, t *graftv1alpha1.Target) (time.Duration, error) {
	if wait := closingGrace - time.Since(s.closingSince); wait > 0 {
		return wait, nil
	}
	resources := &metav1.PartialObjectMetadataList{}
	resources.SetGroupVersionKind(resourcesv1alpha1.GroupVersion.WithKind(resourcesv1alpha1.Kind + "List"))
	if err := r.lists.List(ctx, resources, client.InNamespace(t.Namespace)); err != nil {
		return 0, fmt.Errorf("cannot list ManagedResources: %w", err)
	}
	for i := range resources.Items {
		if slices.Contains(finalizerClass(&resources.Items[i]), t.Class()) {
			return closingGrace, nil
		}
	}
	s.disconnect(goneRoute(t))
	return 0, source.RemoveFinalizer(ctx, r.client, t)
}

// removalGrace is how long `graft target remove` has between annotating a Target and deleting it.
const removalGrace = 5 * time.Second

// expireRemoval takes back the annotations of a removal that was interrupted, so that they cannot decide a later one.
func (r *reconciler) expireRemoval(ctx context.Context, s *session, t *graftv1alpha1.Target) (time.Duration, error) {
	if t.Annotations[graftv1alpha1.RemovalPending] == "" || t.DeletionTimestamp != nil {
		return 0, nil
	}
	if s.removalVersion != t.ResourceVersion {
		s.removalSince, s.removalVersion = time.Now(), t.ResourceVersion
	}
	if wait := removalGrace - time.Since(s.removalSince); wait > 0 {
		return wait, nil
	}
	return 0, r.annotate(ctx, t, map[string]string{graftv1alpha1.RemovalPending: "", graftv1alpha1.OnRemoval: protect.OwnOnRemoval(t)})
}

// goneRoute is that of a Target that graft has finished with.
func goneRoute(t *graftv1alpha1.Target) target.Route {
	return target.Route{Err: fmt.Errorf("cannot use Target %s: it is being deleted", t.Name), UID: t.Pin(), Closing: true}
}

// syncSecretFinalizer gives a Secret the finalizer for exactly as long as a Target names it, unless it is
// another controller's. Going by the Secret covers one that is shared, and one that a Target left while graft was not running.
func (r *reconciler) syncSecretFinalizer(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	secret := source.SecretMetadata()
	if err := r.cache.Get(ctx, request.NamespacedName, secret); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	targets, err := r.listTargets(ctx, bySecret, request.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	// A Secret that discovery has found is its inventory's.
	if len(targets) == 0 || belongsToAnother(secret) || slices.ContainsFunc(targets, func(t graftv1alpha1.Target) bool { return t.IsDiscovered() }) {
		return source.Result(0, source.RemoveFinalizer(ctx, r.client, secret))
	}
	return source.Result(0, client.IgnoreNotFound(source.AddFinalizer(ctx, r.client, secret)))
}

// managerLabels mark the Secrets of tools that replace them when they see fit.
var managerLabels = []string{"cluster.x-k8s.io/cluster-name", "argocd.argoproj.io/secret-type"}

// belongsToAnother reports whether a finalizer on a Secret would hold up another controller.
func belongsToAnother(secret metav1.Object) bool {
	return slices.ContainsFunc(managerLabels, func(label string) bool { return secret.GetLabels()[label] != "" }) ||
		slices.ContainsFunc(secret.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
			return owner.APIVersion != graftv1alpha1.GroupVersion.String()
		})
}
