package apply

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/deletion"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/plan"
)

func changesImmutableField(err error) bool {
	answer, ok := statusOf(err)
	return ok && plan.ChangesImmutableField(answer)
}

// recreate deletes an object and creates its replacement, if that is allowed
// and a dry run shows that it will work. refusal is the server's answer to the update.
func (s *sender) recreate(ctx context.Context, around plan.Surroundings, refusal error) (written, error) {
	// The refusal holds only for the version that it was about. After any change,
	// one of our own attempts included, the update is tried again.
	live, err := s.Cluster.Get(ctx, s.wanted.Ref)
	if err != nil {
		return written{}, err
	}
	if live == nil || live.GetUID() != around.Live.GetUID() || live.GetResourceVersion() != around.Live.GetResourceVersion() {
		return written{}, errChanged
	}
	propagation, err := s.wanted.DecideRecreate(live)
	if err != nil {
		return written{}, fmt.Errorf("%w; %w", refusal, err)
	}
	around.Live = nil
	replacement := s.Owner.Render(s.wanted, around)
	s.dropUnknownFields(replacement)
	if err := s.checkReplacement(ctx, replacement, live); err != nil {
		return written{}, fmt.Errorf("it has to be recreated, but stays because its replacement would be refused: %w", err)
	}
	intent := deletion.IntentOf(live, graftv1alpha1.ActionRecreate, graftv1alpha1.CauseImmutableField)
	hold, held := s.guard(ctx, s.wanted.ID, live, nil)
	if !held && s.Journal.Lacks(intent) {
		s.batch.announce(ctx, intent)
		hold, held = s.guard(ctx, s.wanted.ID, live, nil) // That may have been a long wait.
	}
	if held {
		return written{}, because(status.Cascade, fmt.Errorf("it has to be recreated, but %s", hold.Reason))
	}
	return s.writer.recreate(ctx, s, live, replacement, propagation)
}

var errChanged = &apierrors.StatusError{ErrStatus: metav1.Status{Reason: metav1.StatusReasonConflict, Message: "it keeps changing"}}

// checkReplacement creates it as a dry run. It relies on the server saying Invalid before it says AlreadyExists.
func (s *sender) checkReplacement(ctx context.Context, replacement, live *unstructured.Unstructured) error {
	object, clusterIP := plan.Rehearsal(replacement, live)
	if _, err := s.Cluster.Writer(true).Put(ctx, object, nil); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	if clusterIP == "" {
		return nil
	}
	services, err := s.Cluster.Resolve(ctx, object.GroupVersionKind())
	if err != nil {
		return err
	}
	holders, err := s.Cluster.List(ctx, services, metav1.NamespaceAll, metav1.ListOptions{FieldSelector: "spec.clusterIP=" + clusterIP})
	if err == nil && len(holders) > 0 {
		err = because(status.Refused, fmt.Errorf("the cluster IP %s belongs to Service %s/%s", clusterIP, holders[0].GetNamespace(), holders[0].GetName()))
	}
	return err
}
