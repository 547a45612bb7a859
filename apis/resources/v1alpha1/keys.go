package v1alpha1

import "strconv"

const prefix = "resources.gardener.cloud/"

// Annotations on a ManagedResource.
const (
	// Operation asks for a pass ("reconcile") or for none at all ("wait-for-state").
	Operation             = "gardener.cloud/operation"
	OperationReconcile    = "reconcile"
	OperationWaitForState = "wait-for-state"

	// Ignore, when truthy, suspends a ManagedResource. On a manifest, it means
	// that the object is created and then left as it is.
	Ignore = prefix + "ignore"
)

// What graft writes on each object.
const (
	// Origin is the stamp: [<cluster id>:]<namespace>/<name> of the owner.
	Origin = prefix + "origin"
	// Description warns people that their edits are reverted.
	Description = prefix + "description"
	// ManagedBy is the label that graft's watches select.
	ManagedBy = prefix + "managed-by"
	// DefaultManagedBy is the value of ManagedBy unless another is configured.
	DefaultManagedBy = "gardener"
)

// Annotations on a manifest.
const (
	// Mode set to ModeIgnore releases the object without deleting it.
	Mode       = prefix + "mode"
	ModeIgnore = "Ignore"
	// PreserveReplicas set to "true" keeps the live replica count.
	PreserveReplicas = prefix + "preserve-replicas"
	// PreserveResources set to "true" keeps the live CPU and memory of containers.
	PreserveResources = prefix + "preserve-resources"
	// DeleteOnInvalidUpdate, when truthy, recreates the object to change an immutable field.
	DeleteOnInvalidUpdate = prefix + "delete-on-invalid-update"
	// DeletionPropagationOnInvalidUpdate is the propagation policy of that delete.
	DeletionPropagationOnInvalidUpdate = prefix + "deletion-propagation-on-invalid-update"
	// KeepObject, when truthy, releases the object where it would be deleted.
	KeepObject = prefix + "keep-object"
	// FinalizeDeletionAfter is how long finalizers may hold up the object's deletion.
	FinalizeDeletionAfter = prefix + "finalize-deletion-after"
	// SkipHealthCheck set to "true" asks no more of the object than that it exists.
	SkipHealthCheck = prefix + "skip-health-check"
)

// Keys of the garbage collector.
const (
	// GarbageCollectable is the label that leaves a ConfigMap or Secret to the collector.
	GarbageCollectable = prefix + "garbage-collectable-reference"
	// ReferencePrefix starts the annotations that keep such an object alive.
	ReferencePrefix = "reference." + prefix
)

// IsTruthy reports whether an annotation's value counts as true.
func IsTruthy(value string) bool {
	truthy, err := strconv.ParseBool(value)
	return err == nil && truthy
}
