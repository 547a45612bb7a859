package target

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/target"
)

const (
	// entryGrace is how long discovery has to delete a Target after its credentials have gone.
	entryGrace = 10 * time.Second
	// mixUpPoll is how often a Target that leads to another's cluster looks whether that one has gone or moved.
	mixUpPoll = 2 * time.Second
)

// keepsConnection is for a Target whose credentials are missing. They vanish together
// with a discovered Target's entry, and the connection is needed to release its objects.
func (r *reconciler) keepsConnection(s *session, t *graftv1alpha1.Target) bool {
	if t.Discovery() == "" || s.cluster == nil || s.pin != t.Pin() {
		return false
	}
	if s.missingSince.IsZero() {
		s.missingSince = time.Now()
		time.AfterFunc(entryGrace, func() { r.wake(s.class) })
	}
	return t.DeletionTimestamp != nil || time.Since(s.missingSince) < entryGrace
}

// rebuildOf returns the change of cluster that a discovered Target has met, or nil.
func rebuildOf(t *graftv1alpha1.Target, state target.State) *target.IdentityChangedError {
	changed, _ := errors.AsType[*target.IdentityChangedError](state.Err)
	if t.Discovery() == "" || t.DeletionTimestamp != nil {
		return nil
	}
	return changed
}

// acceptRebuilt moves a discovered Target to the cluster that its entry now leads
// to, unless that is the cluster of another Target: then credentials have been mixed up.
func (r *reconciler) acceptRebuilt(ctx context.Context, t *graftv1alpha1.Target, state target.State) error {
	changed := rebuildOf(t, state)
	if changed == nil {
		return nil
	}
	var targets graftv1alpha1.TargetList
	if err := r.cache.List(ctx, &targets, client.InNamespace(t.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("cannot list Targets: %w", err)
	}
	if slices.ContainsFunc(targets.Items, func(other graftv1alpha1.Target) bool { return other.Pin() == changed.Found }) {
		return nil
	}
	return r.annotate(ctx, t, map[string]string{graftv1alpha1.AcceptCluster: string(changed.Found)})
}
