package apply

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

// dryRunWriter changes nothing. It asks the server about each write by itself,
// and makes up for the earlier writes that the server has not kept.
type dryRunWriter struct {
	target.Writer
	created sets.Set[inventory.ID]
	defined sets.Set[schema.GroupKind]
}

func (w *dryRunWriter) create(ctx context.Context, s *sender, around plan.Surroundings) (*unstructured.Unstructured, error) {
	created, err := s.send(ctx, s.Owner.Render(s.wanted, around), nil)
	if lacksNamespace(err) && !w.created.Has(inventory.ID{Kind: "Namespace", Name: s.wanted.Namespace}) {
		return nil, err
	}
	missing := apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && strings.Contains(err.Error(), "not found")
	if target.IsNotServed(err) && w.defined.Has(s.wanted.GroupKind()) || missing && len(w.created) > 0 {
		return s.Owner.Render(s.wanted, around), nil // A live pass would have made what it lacks.
	}
	return created, err
}

func (w *dryRunWriter) update(ctx context.Context, s *sender, entry inventory.Entry, around plan.Surroundings) (*unstructured.Unstructured, error) {
	live, object := around.Live, s.Owner.Render(s.wanted, around)
	patch := s.Owner.TidyPatch(s.wanted, entry, live)
	if patch == nil {
		return s.send(ctx, object, live)
	}
	tidied, err := w.Patch(ctx, live, patch)
	if err != nil {
		return nil, err
	}
	applied, err := s.send(ctx, object, live)
	if err != nil {
		return nil, err
	}
	// One more dry run brings back the defaults among the fields that go.
	if defaulted, err := w.Put(ctx, plan.AsIfTidied(live, tidied, applied), live); err == nil {
		return defaulted, nil
	}
	return applied, nil
}

func (*dryRunWriter) recreate(_ context.Context, _ *sender, _, replacement *unstructured.Unstructured, _ metav1.DeletionPropagation) (written, error) {
	return written{object: replacement, recreated: true}, nil
}

func (*dryRunWriter) prune(context.Context, []*pruneItem) bool { return false }

func (*dryRunWriter) describe(result *Result, _ *plan.Wanted, before, after *unstructured.Unstructured) {
	result.Before, result.After = before, after
}

func (*dryRunWriter) retain(live *unstructured.Unstructured) *unstructured.Unstructured { return live }

func (w *dryRunWriter) note(wanted *plan.Wanted, verb plan.Verb) {
	if verb == plan.Create {
		w.created.Insert(wanted.ID)
	}
	if kind, isDefinition := wanted.Defines(); isDefinition {
		w.defined.Insert(kind)
	}
}

func (w *dryRunWriter) simulated(id inventory.ID) bool { return w.created.Has(id) }

// waitsFor lets a dry run show every step, also those behind a hold.
func (*dryRunWriter) waitsFor(Result) bool { return false }
