package managedresourceset

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/budget"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/metrics"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/internal/rollback"
	"github.com/graft/graft/pkg/bundle"
)

// inspect adds to harms those of some ways back, up to the first that has one.
func (r *reconciler) inspect(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, ways []fleet.WayBack, harms map[string]string) error {
	ctx, lease := r.budget.Begin(ctx, client.ObjectKeyFromObject(set))
	defer lease.End()
	defer budget.StartReading(ctx)()
	loaded := map[string]*render.Loaded{}
	manifestsOf := func(rendering fleet.Rendering) (_ *bundle.Bundle, err error) {
		revision := rendering.Revision
		if loaded[revision.Hash] == nil {
			if loaded[revision.Hash], err = render.Load(ctx, r.live, set.Namespace, revision.Template.Spec.SecretRefs, true); err != nil {
				delete(loaded, revision.Hash)
				return nil, err
			}
		}
		return loaded[revision.Hash].WithoutSecretValues(rendering.Differences)
	}
	for _, way := range ways {
		harm, err := harmOf(way, manifestsOf)
		if err != nil {
			return fmt.Errorf("cannot tell whether a rollback is safe: %w", err)
		}
		if harms[way.Key()] = harm; harm != "" {
			break
		}
	}
	return nil
}

// harmOf returns an error only where another try may help.
func harmOf(way fleet.WayBack, manifestsOf func(fleet.Rendering) (*bundle.Bundle, error)) (string, error) {
	stable, err := manifestsOf(way.To)
	if apierrors.IsNotFound(err) || isMalformed(err) {
		return "has no way back, since the stable revision cannot be rendered: " + err.Error(), nil
	} else if err != nil {
		return "", err
	}
	switch tried, err := manifestsOf(way.From); {
	case isMalformed(err):
		return "", nil // Nothing of it was applied.
	case apierrors.IsNotFound(err):
		return "cannot be inspected: " + err.Error(), nil
	case err != nil:
		return "", err
	default:
		deletesClaims := ptr.Deref(way.From.Revision.Template.Spec.DeletePersistentVolumeClaims, false)
		return rollback.Harm(stable.Manifests, tried.Manifests, rollback.Policies{RunsHooks: way.RunsHooks, DeletesClaims: deletesClaims}), nil
	}
}

func isMalformed(err error) bool {
	return errors.As(err, new(*bundle.Error)) || errors.As(err, new(*render.SpecError))
}

// announceRollback is for one that has just been stored.
func (r *reconciler) announceRollback(plan *fleet.Plan) {
	metrics.RolledBack()
	r.events.Eventf(plan.Set, nil, corev1.EventTypeWarning, graftv1alpha1.ReasonRolledBack, "RollBack", "%s", plan.DescribeRollback())
}

// journalReturn records that a child is about to go back. The entry is the same each time, so a restart adds none.
func (r *reconciler) journalReturn(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, action fleet.Action) {
	if r.Journal == nil {
		return
	}
	child := action.Live
	r.Journal.Store(ctx, graftv1alpha1.JournalEntrySpec{
		Time:            metav1.NewMicroTime(action.Rollback.Time.Time),
		ManagedResource: graftv1alpha1.JournalSubject{Namespace: child.Namespace, Name: child.Name, UID: child.UID},
		Set:             set.Name, Target: action.Target.Name, ClusterUID: action.Target.Pin(),
		Revision: child.Annotations[graftv1alpha1.Revision], Rollback: action.Rollback,
	})
}

// announceUnderRollback records the start and the end of trouble that does not move the reason, since that stays RolledBack.
func (r *reconciler) announceUnderRollback(plan *fleet.Plan, memory *memory) {
	switch before, message := memory.noteTrouble(plan); {
	case memory.trouble == before || reasonOf(plan.Set.Status) != graftv1alpha1.ReasonRolledBack:
	case memory.trouble != "":
		r.events.Eventf(plan.Set, nil, corev1.EventTypeWarning, memory.trouble, "RollOut", "%s", message)
	default:
		r.events.Eventf(plan.Set, nil, corev1.EventTypeNormal, "Recovered", "RollOut", "No longer %s: %s", before, message)
	}
}

// noteTrouble brings trouble up to date with a Set's stored status. It returns the trouble before that, and the message for an Event.
func (m *memory) noteTrouble(plan *fleet.Plan) (before, message string) {
	before, reason := m.trouble, graftv1alpha1.ReasonRolledOut
	if reasonOf(plan.Set.Status) == graftv1alpha1.ReasonRolledBack {
		reason, message = plan.DescribeStable()
	}
	if reason == graftv1alpha1.ReasonRolledOut {
		m.trouble = ""
	} else if slices.Contains(needAttention, reason) {
		m.trouble = reason
	}
	return before, message
}
