// Package deletion is the controller's only code that deletes an object in a target cluster.
//
// To learn why an object was deleted, take its cause from `graft history` or the
// log, and follow it to the rule that decided:
//
//	cause               rule                              carried out in
//	LeftBundle          plan.Owner.DecideDropped          pkg/apply/prune.go
//	StatefulSetDeleted  plan.Owner.ClaimsOf, IsClaimOf    pkg/apply/volumes.go
//	ImmutableField      plan.Wanted.DecideRecreate        pkg/apply/recreate.go
//	HookReplaced        plan.Hook.Replaces                pkg/apply/hooks.go, makeWay
//	HookReplaced        a newer change overtook its run   pkg/apply/hooks.go, releasePin
//	HookSucceeded       plan.Hook.CleanupCause            pkg/apply/hooks_delete.go
//	HookFailed          plan.Hook.CleanupCause            pkg/apply/hooks_delete.go
//	Unreferenced        isCandidate, referencesOf         pkg/controller/garbagecollector
//
// An object also leaves its bundle when a Set's patch omits it or a value renames it, so a change of a Target's labels can do it.
//
// Every other cause of a delete says why a whole bundle left its cluster: protect.DecideDeparture decides that for a ManagedResource,
// and internal/fleet/removal.go decides Deselected and SetDeleted. Its objects are then pruned as for LeftBundle.
//
// What keeps an object:
//
//   - The annotation resources.gardener.cloud/keep-object, or Helm's, Argo CD's or Flux's like it (pkg/plan/keep.go), on the object.
//     The garbage collector does not read these: it spares what is referred to, lacks its label, or is a tenant's.
//   - Against a prune: another bundle that wants it (package claims), or a stamp that is not this bundle's.
//   - When a whole bundle leaves: spec.keepObjects. For Deselected, also a whenDeselected other than Delete, unless the deleted
//     Target's graft.dev/on-removal overrides it. A Target that a Set loses through discovery always keeps its objects.
//   - StatefulSetDeleted needs spec.deletePersistentVolumeClaims. ImmutableField needs the annotation delete-on-invalid-update,
//     except on an immutable ConfigMap or Secret, or a Job or Pod that was a hook. A hook goes by its delete policy, but a Job
//     or Pod is replaced whatever that says.
//
// What holds a delete (pkg/apply/holds.go and cascade.go):
//
//   - The policy protect, if it is on: the emptying of a bundle, and the loss of a PersistentVolumeClaim, Namespace or CRD.
//   - The policy prune-limit, if it is set: a change that prunes too much. It counts no hooks, and lets a whole bundle leave.
//   - The policy cascade, by default: a Namespace or CRD that would take others' objects along.
//   - A suspension, a paused Target, or RBAC in the target, where a tenant's bundle deletes with the tenant's rights.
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
