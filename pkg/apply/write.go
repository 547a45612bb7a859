package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

var autoscalerKind = schema.GroupVersionKind{Group: "autoscaling", Version: "v2", Kind: "HorizontalPodAutoscaler"}

// written is what a create or an update came to.
type written struct {
	// object is nil while a replacement waits for the old object to go.
	object        *unstructured.Unstructured
	unknownFields string
	recreated     bool
}

// write makes an object that is absent, ours or adoptable as it is wanted.
func (p *pass) write(ctx context.Context, wanted *plan.Wanted, entry inventory.Entry, live *unstructured.Unstructured) (written, error) {
	if live != nil && wanted.CreateOnly() {
		stamped, err := p.stamp(ctx, wanted, live)
		return written{object: stamped}, err
	}
	around, err := p.survey(ctx, wanted, live)
	if err != nil {
		return written{}, err
	}
	s := &sender{pass: p, wanted: wanted}
	var result written
	if live == nil {
		result.object, err = s.create(ctx, around)
	} else if result.object, err = s.update(ctx, entry, around); changesImmutableField(err) {
		result, err = s.recreate(ctx, around, err)
	}
	if err == nil && result.object != nil && !p.DryRun && plan.IsDefinition(wanted.ID) {
		result.object, err = p.awaitEstablished(ctx, wanted, result.object)
	}
	result.unknownFields = strings.Join(s.showable(s.unknownFields), ",")
	return result, err
}

func (p *pass) stamp(ctx context.Context, wanted *plan.Wanted, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if patch := p.Owner.StampPatch(wanted, live); patch != nil {
		return p.writer.Patch(ctx, live, patch)
	}
	return live, nil
}

// survey reads what else the object to send depends on.
func (p *pass) survey(ctx context.Context, wanted *plan.Wanted, live *unstructured.Unstructured) (around plan.Surroundings, err error) {
	around.Live = live
	if around.Owners, err = p.checkOwners(ctx, wanted); err != nil || live == nil || !wanted.NeedsAutoscalers(live) {
		return around, err
	}
	resource, err := p.Cluster.ResolveAnyVersion(ctx, autoscalerKind)
	if target.IsNotServed(err) {
		return around, nil
	}
	var autoscalers []unstructured.Unstructured
	if err == nil {
		autoscalers, err = p.Cluster.List(ctx, resource, wanted.Namespace, metav1.ListOptions{})
	}
	if err != nil {
		return around, fmt.Errorf("cannot tell whether an autoscaler sets its replicas: %w", err)
	}
	around.Autoscaled = slices.ContainsFunc(autoscalers, func(autoscaler unstructured.Unstructured) bool { return p.Owner.Autoscales(&autoscaler, wanted) })
	return around, nil
}

func (s *sender) create(ctx context.Context, around plan.Surroundings) (*unstructured.Unstructured, error) {
	object := s.Owner.Render(s.wanted, around)
	created, err := s.send(ctx, object, nil)
	if s.DryRun && s.lacksPrerequisite(err) {
		return s.Owner.Render(s.wanted, around), nil
	}
	return created, err
}

// lacksPrerequisite reports whether a dry run failed only for want of something
// that a real pass would have made by now.
func (s *sender) lacksPrerequisite(err error) bool {
	_, redefined := s.redefined[s.wanted.GroupKind()]
	missing := apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && strings.Contains(err.Error(), "not found")
	return target.IsNotServed(err) && redefined || missing && len(s.created) > 0
}

func (s *sender) update(ctx context.Context, entry inventory.Entry, around plan.Surroundings) (*unstructured.Unstructured, error) {
	wasUntracked := len(around.Live.GetManagedFields()) == 0
	updated, err := s.tidyAndSend(ctx, entry, around)
	if err == nil && wasUntracked && !s.DryRun {
		// Only now has the server said which fields the object had before.
		around.Live = updated
		return s.tidyAndSend(ctx, entry, around)
	}
	return updated, err
}

func (s *sender) tidyAndSend(ctx context.Context, entry inventory.Entry, around plan.Surroundings) (*unstructured.Unstructured, error) {
	live, object := around.Live, s.Owner.Render(s.wanted, around)
	patch := s.Owner.TidyPatch(s.wanted, entry, live)
	if patch == nil {
		return s.send(ctx, object, live)
	}
	tidied, err := s.writer.Patch(ctx, live, patch)
	if err != nil {
		return nil, err
	}
	if !s.DryRun {
		return s.send(ctx, object, tidied)
	}
	applied, err := s.send(ctx, object, live)
	if err != nil {
		return nil, err
	}
	// One more dry run brings back the defaults among the fields that go.
	if defaulted, err := s.writer.Put(ctx, plan.AsIfTidied(live, tidied, applied), live); err == nil {
		return defaulted, nil
	}
	return applied, nil
}
