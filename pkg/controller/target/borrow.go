package target

import (
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/tenancy"
	"github.com/graft/graft/pkg/target"
)

// byLender finds Targets by the namespace/name of the one that they borrow from.
const byLender = "graft.dev/lender"

func lenderOf(object client.Object) []string {
	if from, borrows := object.(*graftv1alpha1.Target).Lender(); borrows {
		return []string{from.String()}
	}
	return nil
}

// standingOf takes a lender that cannot be read, as in a namespace that graft does not serve, for none.
func (r *reconciler) standingOf(ctx context.Context, t *graftv1alpha1.Target) tenancy.Standing {
	lender := &graftv1alpha1.Target{}
	if from, borrows := t.Lender(); !borrows || r.cache.Get(ctx, from, lender) != nil {
		lender = nil
	}
	return r.Tenancy.Judge(t, lender)
}

// reach gives a session the connection that its Target's standing allows. Nothing of a refused Target is read or dialled.
func (r *reconciler) reach(ctx context.Context, s *session, t *graftv1alpha1.Target) error {
	switch {
	case s.standing.Refusal != nil:
		s.fail(s.standing.Reason, s.standing.Refusal)
	case s.standing.Lender != nil:
		r.borrow(s, t, s.standing.Lender)
	default:
		if s.cluster != nil && s.cluster.Tenant() != "" {
			s.pause() // It was borrowed until now.
		}
		return r.connect(ctx, s, t)
	}
	return nil
}

// borrow puts the tenant's identity on the connection that the lender has been given.
func (r *reconciler) borrow(s *session, t, lender *graftv1alpha1.Target) {
	lent, routed := r.Pool.Get(lender.Namespace, lender.Class())
	switch {
	case t.Spec.Paused || lender.Spec.Paused:
		s.fail(graftv1alpha1.ReasonPaused, errPaused)
	case !routed || lent.Elsewhere && lent.Err == nil || errors.Is(lent.Err, target.ErrConnecting):
		s.pause()
	case lent.Target != lender.Name || lent.Cluster == nil || lent.Err != nil:
		s.refuse(fmt.Errorf("its lender, Target %s, cannot be used now; that Target shows the cause", client.ObjectKeyFromObject(lender)))
	case t.Pin() != "" && t.Pin() != lent.UID:
		s.refuse(&target.IdentityChangedError{Pinned: t.Pin(), Found: lent.UID})
	case !s.cluster.SharesConnection(lent.Cluster):
		s.pause()
		s.cluster = lent.Cluster.As(t.Namespace, func() {
			s.changed.Store(true)
			r.wake(s.class)
		})
	}
}

func (s *session) refuse(cause error) {
	s.pause()
	s.failure = cause
}

// borrowersOf returns the classes of the Targets that name a lender, whether or not it lends to them.
func (r *reconciler) borrowersOf(ctx context.Context, lender client.Object) (requests []reconcile.Request) {
	targets, err := r.listTargets(ctx, byLender, client.ObjectKey{Name: client.ObjectKeyFromObject(lender).String()})
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot list Targets")
	}
	for i := range targets {
		requests = append(requests, reconcile.Request{NamespacedName: classKey(&targets[i])})
	}
	return requests
}

// wakeBorrowers has them follow a lender's route, which may change without a write of the Target.
func (r *reconciler) wakeBorrowers(ctx context.Context, lender *graftv1alpha1.Target) {
	if len(lender.Spec.Tenants) > 0 {
		for _, borrower := range r.borrowersOf(ctx, lender) {
			r.wake(borrower.NamespacedName)
		}
	}
}
