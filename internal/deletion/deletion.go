// Package deletion is the controller's only code that deletes an object in a target cluster.
//
// To learn why an object was deleted, take its cause from `graft history` or the
// log, and follow it to the rule that decided:
//
//	cause               rule                              carried out in
//	LeftBundle          plan.Owner.DecideDropped          pkg/apply/prune.go
//	StatefulSetDeleted  plan.Owner.ClaimsOf, IsClaimOf    pkg/apply/volumes.go
//	ImmutableField      plan.Wanted.DecideRecreate        pkg/apply/recreate.go
//	HookReplaced        plan.Hook.Replaces                pkg/apply/hooks.go
//	HookSucceeded       plan.Hook.CleanupCause            pkg/apply/hooks_delete.go
//	HookFailed          plan.Hook.CleanupCause            pkg/apply/hooks_delete.go
//	Unreferenced        isCandidate, referencesOf         pkg/controller/garbagecollector
//
// Every other cause says why a whole bundle left its cluster: protect.DecideDeparture
// decides that for a ManagedResource, and internal/fleet/removal.go decides Deselected
// and SetDeleted. Its objects are then pruned as for LeftBundle. What can hold a delete
// is in pkg/apply/holds.go and cascade.go, and in package claims.
//
// A delete names the UID and resourceVersion that the rule saw, so the API server
// refuses it if the object has changed since. What Kubernetes deletes in turn, such
// as dependents and the content of a Namespace, does not pass through here. Nor does
// `graft target remove`, which deletes the account that `graft target add` made.
package deletion

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// Client sends a delete with the UID and resourceVersion of seen as its preconditions.
type Client interface {
	Delete(ctx context.Context, seen *unstructured.Unstructured, propagation metav1.DeletionPropagation) error
}

// Request asks for one object to be deleted.
type Request struct {
	// Object is as it was read for the decision, with its UID.
	Object      *unstructured.Unstructured
	Cause       graftv1alpha1.JournalCause
	Propagation metav1.DeletionPropagation
}

// Intent returns what the journal records of a request.
func (r Request) Intent() Intent {
	if r.Cause == graftv1alpha1.CauseImmutableField {
		return IntentOf(r.Object, graftv1alpha1.ActionRecreate, r.Cause)
	}
	return IntentOf(r.Object, graftv1alpha1.ActionDelete, r.Cause)
}

// Outcome says how a request ended.
type Outcome int

// The outcomes of a request.
const (
	// Failed may also be a delete whose answer was lost.
	Failed Outcome = iota
	// Deleted objects may still wait for their finalizers.
	Deleted
	// Stale objects have changed or gone since they were read. Read them, and decide again.
	Stale
)

// Result is the answer to a request. Err is nil only for Deleted.
type Result struct {
	Outcome Outcome
	Err     error
}

// Delete deletes one object, after putting it in the journal if the caller has not.
func Delete(ctx context.Context, client Client, journal *Journal, request Request) Result {
	if request.Object.GetUID() == "" || request.Cause == "" {
		return Result{Failed, errors.New("a delete needs the object's UID and a cause")}
	}
	journal.Announce(ctx, request.Intent())
	switch err := client.Delete(ctx, request.Object, request.Propagation); {
	case err == nil:
		return Result{Deleted, nil}
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return Result{Stale, err}
	default:
		return Result{Failed, err}
	}
}
