package managedresourceset

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
)

// unwatchedRetry is how often a Set that waits at a gate looks at it, where no watch would tell.
const unwatchedRetry = time.Minute

// readGates takes a kind that is not served for one without objects. Its error is one that may pass by itself.
func (r *reconciler) readGates(ctx context.Context, reader client.Reader, s fleet.Snapshot) (fleet.Gates, error) {
	gates, namespaces := fleet.Gates{Lenders: map[string]*graftv1alpha1.Target{}}, sets.New(s.Set.Namespace)
	for i := range s.Targets {
		name, borrows := s.Targets[i].Lender()
		if !borrows {
			continue
		}
		// Without a lender that agrees, the Target leads nowhere.
		if lender := (&graftv1alpha1.Target{}); r.cache.Get(ctx, name, lender, client.UnsafeDisableDeepCopy) == nil && r.Tenancy.Lends(lender, s.Set.Namespace) {
			gates.Lenders[s.Targets[i].Name] = lender
			namespaces.Insert(lender.Namespace)
		}
	}
	list := func(kind string, into client.ObjectList, namespace string) error {
		switch err := reader.List(ctx, into, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); {
		case err == nil || meta.IsNoMatchError(err) || apierrors.IsNotFound(err):
			return nil
		case apierrors.IsForbidden(err):
			gates.Unreadable = fmt.Errorf("graft may not list the %ss of namespace %s, so it changes nothing; grant it list and watch", kind, namespace)
			return nil
		default:
			return fmt.Errorf("cannot list the %ss of namespace %s: %w", kind, namespace, err)
		}
	}
	var approvals graftv1alpha1.ApprovalList
	err := list(graftv1alpha1.ApprovalKind, &approvals, s.Set.Namespace)
	gates.Approvals = approvals.Items
	for _, namespace := range sets.List(namespaces) {
		var windows graftv1alpha1.ChangeWindowList
		err = errors.Join(err, list(graftv1alpha1.WindowKind, &windows, namespace))
		gates.Windows = append(gates.Windows, windows.Items...)
	}
	return gates, err
}

// nextLookAtGates returns zero unless a Set waits at a gate whose opening would bring no event.
func (r *reconciler) nextLookAtGates(plan *fleet.Plan) time.Time {
	if plan.WaitsAtGate() && (!r.WatchesGates || plan.Gates.Unreadable != nil) {
		return r.now().Add(unwatchedRetry)
	}
	return time.Time{}
}

// setsBoundBy wakes the Sets of an object's namespace, and those of the namespaces that borrow a Target of it.
func (r *reconciler) setsBoundBy(ctx context.Context, object client.Object) []client.ObjectKey {
	var lenders graftv1alpha1.TargetList
	if target, isTarget := object.(*graftv1alpha1.Target); isTarget {
		lenders.Items = []graftv1alpha1.Target{*target}
	} else if err := r.cache.List(ctx, &lenders, client.InNamespace(object.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "Cannot list Targets")
	}
	namespaces := sets.New(object.GetNamespace())
	for i := range lenders.Items {
		namespaces.Insert(lenders.Items[i].Spec.Tenants...)
	}
	var bound []client.ObjectKey
	for namespace := range namespaces {
		bound = append(bound, r.setNames(ctx, client.InNamespace(namespace))...)
	}
	return bound
}
