package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/credentials"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/pkg/target"
)

const maxNamedUsers = 5

// nextStatus is the status that a Target's writer gives it. users are the
// ManagedResources that hold up its deletion.
func nextStatus(t *graftv1alpha1.Target, writer graftv1alpha1.Writer, inputs string, state target.State, users []string) graftv1alpha1.TargetStatus {
	status := *t.Status.DeepCopy()
	status.Class, status.Writer, status.ClusterUID = t.Class(), &writer, nextPin(t, state)
	accepted := state.Err != nil && status.ClusterUID != t.Pin()
	if state.Err == nil {
		status.Version = cmp.Or(state.Version, status.Version)
	}
	switch {
	case accepted || errors.Is(state.Err, target.ErrConnecting):
		return status // The condition and its inputs stand until the probe ends, so that a restart writes nothing.
	case len(users) > 0:
		setReady(t, &status, metav1.ConditionFalse, graftv1alpha1.ReasonDeletionPending, deletionMessage(users, state.Err, isAbandoned(t)))
	case state.Err != nil:
		reason, message := explain(state.Err)
		setReady(t, &status, metav1.ConditionFalse, reason, message)
	default:
		setReady(t, &status, metav1.ConditionTrue, graftv1alpha1.ReasonConnected, "the cluster answers, and is the pinned one")
	}
	status.ObservedInputs = inputs
	return status
}

// nextPin moves the pin only from nothing, or to the very cluster that a person has accepted.
func nextPin(t *graftv1alpha1.Target, state target.State) types.UID {
	pin := t.Pin()
	if changed, found := errors.AsType[*target.IdentityChangedError](state.Err); found &&
		(pin == "" || t.Annotations[graftv1alpha1.AcceptCluster] == string(changed.Found)) {
		return changed.Found
	}
	if state.Err == nil {
		return cmp.Or(pin, state.UID)
	}
	return pin
}

// refusedStatus is that of a Target that no one serves.
func refusedStatus(t *graftv1alpha1.Target, cause error) graftv1alpha1.TargetStatus {
	status := *t.Status.DeepCopy()
	status.Class, status.Writer, status.ObservedInputs = t.Class(), nil, ""
	reason, message := explain(cause)
	setReady(t, &status, metav1.ConditionFalse, reason, message)
	return status
}

func explain(err error) (reason, message string) {
	if p, found := errors.AsType[*source.Problem](err); found {
		return p.Reason, err.Error()
	}
	if changed, found := errors.AsType[*target.IdentityChangedError](err); found {
		return graftv1alpha1.ReasonIdentityChanged, fmt.Sprintf("%v; restore the kubeconfig, or move to that cluster with the annotation %s=%s",
			err, graftv1alpha1.AcceptCluster, changed.Found)
	}
	if _, found := errors.AsType[*credentials.PluginError](err); found {
		return graftv1alpha1.ReasonPluginFailed, err.Error()
	}
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return graftv1alpha1.ReasonUnauthorized, fmt.Sprintf("%v; renew the kubeconfig's credentials, or give them the right", err)
	}
	return graftv1alpha1.ReasonUnreachable, err.Error()
}

func deletionMessage(users []string, connectionErr error, abandoned bool) string {
	names := strings.Join(users[:min(len(users), maxNamedUsers)], ", ")
	if len(users) > maxNamedUsers {
		names += " and others"
	}
	message := fmt.Sprintf("waiting for these ManagedResources to be deleted or to change class: %s", names)
	if connectionErr != nil && !abandoned {
		message += fmt.Sprintf("; to let them go without a connection, set the annotation %s=true; %v", graftv1alpha1.Abandon, connectionErr)
	}
	return message
}

func setReady(t *graftv1alpha1.Target, status *graftv1alpha1.TargetStatus, ready metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: graftv1alpha1.Ready, Status: ready, Reason: reason, Message: source.Shorten(message), ObservedGeneration: t.Generation,
	})
}

// writeStatus carries the resourceVersion, which is what makes a claim safe.
func (r *reconciler) writeStatus(ctx context.Context, t *graftv1alpha1.Target, status graftv1alpha1.TargetStatus) error {
	if equality.Semantic.DeepEqual(t.Status, status) {
		return nil
	}
	t.Status = status
	err := r.client.Status().Update(ctx, t)
	if apierrors.IsNotFound(err) {
		err = source.ErrStale
	}
	if err != nil {
		return fmt.Errorf("cannot write the status of Target %s: %w", t.Name, err)
	}
	return nil
}

// annotate sets annotations, and removes those whose value is "". It writes only if that is a change.
func (r *reconciler) annotate(ctx context.Context, t *graftv1alpha1.Target, annotations map[string]string) error {
	before := t.DeepCopy()
	for key, value := range annotations {
		if delete(t.Annotations, key); value != "" {
			metav1.SetMetaDataAnnotation(&t.ObjectMeta, key, value)
		}
	}
	if maps.Equal(before.Annotations, t.Annotations) {
		return nil
	}
	if err := r.client.Patch(ctx, t, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("cannot annotate Target %s: %w", t.Name, err)
	}
	return nil
}

func (r *reconciler) announceAcceptance(t *graftv1alpha1.Target, previous types.UID) {
	if previous != "" {
		r.events.Eventf(t, nil, corev1.EventTypeWarning, "ClusterAccepted", "Pin",
			"Moved from cluster %s to cluster %s; what was applied to the first stays there", previous, t.Status.ClusterUID)
	}
}
