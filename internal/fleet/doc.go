// Package fleet plans one pass of a ManagedResourceSet: a Snapshot goes in, and
// Actions on its children come out, with the status that follows. It is pure, so
// the controller, graft plan and the simulation all get the same answer.
//
// Decide pairs each Target with its child (placement.go) and proposes what that
// child needs: to be created, promoted, repaired, rechecked (plan.go) or removed
// (removal.go). Every proposal passes the same gates (gates.go). A rollout waits for
// one of these, and the message of the Set's Ready condition (summary.go) says which:
//
//   - The template or a patch is invalid, or one of its Secrets cannot be read or copied.
//   - The Target's secret values cannot be read or copied, its class is another Target's or graft's own, or its child has
//     another owner. It then counts as failed at once.
//   - The Target's earlier child is still being deleted, or the source refuses the write of a child.
//   - spec.rollout.paused is set. That also keeps a deselected Target's child.
//   - It is not the Target's turn, as rollout.Decide works out: an earlier stage has a
//     Target that is not done, is soaking, has yet to answer the check that ends its
//     soak, or has lost all its Targets; maxConcurrent others of its own stage are
//     updating; or more have failed than maxFailures allows.
//   - Its stage needs an Approval that answers the request in the status (approvals.go).
//   - The Target is outside its ChangeWindows or its lender's, or those cannot be read (windows.go). That also holds deletes.
//   - The revision has been rejected, and the Targets stay at the stable one (rollback.go).
//   - The policy protect holds a deletion until its token is confirmed (holds.go).
//   - The namespace is being deleted, and the Set is about to be.
//
// A Target is done when status.Of says that its child is ready at the current revision, with its values, patches and secret
// values (differences.go). Until then the child's status says what is in the way (internal/status/cause.go), such as:
//
//   - A hook that runs or has failed, or a wave that is not healthy yet (package hooks).
//   - A cluster that is out of reach, a Target with spec.paused, or one that a tenant may not use. None of these is skipped.
//   - A manifest that does not render for this Target, or that the cluster refuses or forbids, as it may to a tenant.
//   - A dependency, a suspension, a held prune, or an object that is not healthy or not rolled out.
//
// A Target that is not done within spec.rollout.progressDeadline counts as failed, also while a hook still runs. Failures halt
// only a rollout that has stages or onFailure Rollback. That goes back once the failures are confirmed (suspects.go), unless
// what the children have had since the stable revision (trial.go) makes that harmful (package rollback).
//
// A rollout has no cursor: what it has done is written on the children (child.go), so a restart at any point changes nothing.
package fleet
