package apply

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/budget"
	"github.com/graft/graft/internal/deletion"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

// liveWriter changes the cluster.
type liveWriter struct {
	target.Writer
	pass *pass
	// redefined says until when a kind may be served as it was before this pass wrote its definition.
	redefined map[schema.GroupKind]time.Time
}

// Apply tries again while the server may not have caught up with a definition.
func (w *liveWriter) Apply(ctx context.Context, object, seen *unstructured.Unstructured) (result *unstructured.Unstructured, err error) {
	_ = wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) { // The last apply's error is the one to report.
		result, err = w.Writer.Apply(ctx, object, seen)
		mayBeLag := target.IsNotServed(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || isInternal(err, "failed to create typed patch object")
		return !mayBeLag || time.Now().After(w.redefined[object.GroupVersionKind().GroupKind()]), nil
	})
	return result, err
}

func (w *liveWriter) create(ctx context.Context, s *sender, around plan.Surroundings) (*unstructured.Unstructured, error) {
	return w.sendAndAwait(ctx, s, s.Owner.Render(s.wanted, around), nil)
}

func (w *liveWriter) update(ctx context.Context, s *sender, entry inventory.Entry, around plan.Surroundings) (updated *unstructured.Unstructured, err error) {
	wasUntracked := len(around.Live.GetManagedFields()) == 0
	if updated, err = w.tidyAndSend(ctx, s, entry, around); err != nil || !wasUntracked {
		return updated, err
	}
	around.Live = updated // Only now has the server said which fields the object had before.
	return w.tidyAndSend(ctx, s, entry, around)
}

func (w *liveWriter) tidyAndSend(ctx context.Context, s *sender, entry inventory.Entry, around plan.Surroundings) (_ *unstructured.Unstructured, err error) {
	live, object := around.Live, s.Owner.Render(s.wanted, around)
	if patch := s.Owner.TidyPatch(s.wanted, entry, live); patch != nil {
		if live, err = w.Patch(ctx, live, patch); err != nil {
			return nil, err
		}
	}
	return w.sendAndAwait(ctx, s, object, live)
}

func (w *liveWriter) sendAndAwait(ctx context.Context, s *sender, object, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	sent, err := s.send(ctx, object, live)
	if err != nil || !plan.IsDefinition(s.wanted.ID) {
		return sent, err
	}
	return s.awaitEstablished(ctx, s.wanted, sent)
}

func (w *liveWriter) recreate(ctx context.Context, s *sender, live, replacement *unstructured.Unstructured, propagation metav1.DeletionPropagation) (written, error) {
	// Only what bears our stamp is ever deleted, so an adoption is completed first.
	live, err := s.stamp(ctx, s.wanted, live)
	if err != nil {
		return written{}, err
	}
	switch result := w.delete(ctx, deletion.Request{Object: live, Cause: graftv1alpha1.CauseImmutableField, Propagation: propagation}); result.Outcome {
	case deletion.Stale:
		return written{}, errChanged
	case deletion.Failed:
		return written{}, result.Err
	default:
	}
	created, err := w.sendAndAwait(ctx, s, replacement, nil)
	if isStale(err) || excessOf(err).any() { // The old object, or its share of a quota, has yet to go.
		return written{recreated: true}, nil
	}
	return written{object: created, recreated: true}, err
}

func (w *liveWriter) prune(ctx context.Context, items []*pruneItem) bool {
	inParallel(items, func(_ int, item *pruneItem) { w.pruneOne(ctx, item) })
	return len(items) > 0
}

func (w *liveWriter) pruneOne(ctx context.Context, item *pruneItem) {
	if item.hasUnrecordedVolumes {
		item.postpone(plan.Action{Verb: plan.Wait, Reason: "is deleted once its PersistentVolumeClaims are recorded"})
		return
	}
	for attempt := 1; item.deletable(); attempt++ {
		result := w.delete(ctx, deletion.Request{Object: item.Live, Cause: item.cause, Propagation: item.propagation()})
		if item.result.Err = result.Err; result.Outcome == deletion.Deleted {
			w.pass.checkGone(ctx, item)
			return
		}
		if !w.pass.lookAgain(ctx, item, attempt) {
			return
		}
	}
	w.pass.releaseOrFinalize(ctx, item)
}

func (w *liveWriter) delete(ctx context.Context, request deletion.Request) deletion.Result {
	result := deletion.Delete(ctx, w.Writer, w.pass.Journal, request)
	if result.Outcome == deletion.Deleted {
		budget.Progress(ctx)
	}
	return result
}

func (w *liveWriter) describe(result *Result, wanted *plan.Wanted, _, after *unstructured.Unstructured) {
	if wanted != nil {
		result.entry = w.pass.Owner.Applied(wanted, result.entry, w.pass.Cluster.Watches.Note(after).Footprint)
	}
}

// retain saves the memory of a large bundle's content, which no rule looks at.
func (*liveWriter) retain(live *unstructured.Unstructured) *unstructured.Unstructured {
	return plan.CutForPrune(live)
}

func (w *liveWriter) note(wanted *plan.Wanted, _ plan.Verb) {
	if kind, isDefinition := wanted.Defines(); isDefinition {
		w.redefined[kind] = time.Now().Add(definitionLag)
	}
}

func (*liveWriter) simulated(inventory.ID) bool { return false }

func (*liveWriter) waitsFor(result Result) bool { return result.unfinished() }
