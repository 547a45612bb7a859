package apply

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// writer is all in which a live pass and a dry run differ. The decisions are the same for both.
type writer interface {
	// These are single requests, as target.Writer sends them.
	Apply(ctx context.Context, object, seen *unstructured.Unstructured) (*unstructured.Unstructured, error)
	Put(ctx context.Context, object, seen *unstructured.Unstructured) (*unstructured.Unstructured, error)
	Patch(ctx context.Context, seen *unstructured.Unstructured, patch map[string]any) (*unstructured.Unstructured, error)
	Delete(ctx context.Context, seen *unstructured.Unstructured, propagation metav1.DeletionPropagation) error
	FinalizeNamespace(ctx context.Context, seen *unstructured.Unstructured) error

	create(ctx context.Context, s *sender, around plan.Surroundings) (*unstructured.Unstructured, error)
	update(ctx context.Context, s *sender, entry inventory.Entry, around plan.Surroundings) (*unstructured.Unstructured, error)
	// recreate deletes live and creates its replacement.
	recreate(ctx context.Context, s *sender, live, replacement *unstructured.Unstructured, propagation metav1.DeletionPropagation) (written, error)
	// prune deletes dropped objects that nothing holds. It reports whether it sent any request.
	prune(ctx context.Context, items []*pruneItem) (sent bool)

	// describe completes the result of a change from before to after. wanted is nil for a dropped object.
	describe(result *Result, wanted *plan.Wanted, before, after *unstructured.Unstructured)
	// retain returns what has to be kept of a dropped object while it is pruned.
	retain(live *unstructured.Unstructured) *unstructured.Unstructured
	// note is told, between stages, of each object that was written.
	note(wanted *plan.Wanted, verb plan.Verb)
	// simulated reports whether an object counts as created although it does not exist.
	simulated(id inventory.ID) bool
	// waitsFor reports whether a result puts off the steps after it.
	waitsFor(result Result) bool
}
