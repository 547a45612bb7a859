package apply

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/deletion"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// updateOrRecreate recreates an object only for a change that no update can make.
func (s *sender) updateOrRecreate(ctx context.Context, entry inventory.Entry, around plan.Surroundings) (written, error) {
	_, notAllowed := s.wanted.DecideRecreate(around.Live)
	// An edit that an update leaves out is no reason for a delete during a repair, an upgrade, a takeover or an adoption.
	needsNew := plan.IsChanging(entry) && !plan.IsNew(entry) && s.wanted.NeedsNewObject(around.Live)
	if needsNew && notAllowed == nil {
		return s.recreate(ctx, around, errors.New("an update would leave its edit out"))
	}
	updated, refusal := s.writer.update(ctx, s, entry, around)
	switch answer, _ := statusOf(refusal); {
	case plan.ChangesImmutableField(answer) || needsNew && apierrors.IsInvalid(refusal):
		return s.recreate(ctx, around, refusal)
	case notAllowed == nil && plan.MayChangeImmutableField(s.wanted.ID, answer):
		if result, err := s.recreate(ctx, around, refusal); result.recreated || !apierrors.IsInvalid(err) {
			return result, err
		}
	}
	return written{object: updated}, refusal
}

// recreate deletes an object and creates its replacement, if that is allowed
// and a dry run shows that it will work. refusal says why an update will not do.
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
		return written{}, because(status.Refused, fmt.Errorf("%w; %w", refusal, err))
	}
	around.Live = nil
	replacement := s.Owner.Render(s.wanted, around)
	s.dropUnknownFields(replacement)
	if err := s.checkReplacement(ctx, replacement, live); err != nil {
		return written{}, fmt.Errorf("it has to be recreated, but stays because its replacement would be refused: %w", err)
	}
	if hold, held := s.Owner.Protect(s.wanted.ID, live, false, s.WayOut); held && !s.Confirmed && plan.HoldsData(s.wanted.ID) {
		return written{}, because(status.Protected, fmt.Errorf("it has to be recreated, but %s", hold.Reason))
	}
	// Otherwise the object would go, and only its replacement be refused.
	if s.BeforeWrite != nil {
		if err := s.BeforeWrite(); err != nil {
			return written{}, err
		}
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
	err := s.createAsDryRun(ctx, object)
	// A quota is checked last, and still counts the old object.
	if excess := excessOf(err); excess.any() {
		old, _ := plan.Rehearsal(live, live)
		if _, oldErr := s.Cluster.Writer(true).Put(ctx, old, nil); excess.fitsWithout(excessOf(oldErr)) {
			err = nil
		}
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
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

// createAsDryRun leaves out what a real create would.
func (s *sender) createAsDryRun(ctx context.Context, object *unstructured.Unstructured) error {
	_, err := s.Cluster.Writer(true).Put(ctx, object, nil)
	if len(unknownFieldsIn(err)) == 0 {
		return err
	}
	if err := s.leaveOutUnknownFields(ctx, object, err); err != nil {
		return err
	}
	_, err = s.Cluster.Writer(true).Put(ctx, object, nil)
	return err
}
