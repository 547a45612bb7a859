package view

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// ErrUnplaceable marks an owner reference that can lead nowhere.
var ErrUnplaceable = errors.New("the reference is invalid")

// IsToResource reports whether a reference is graft's own, which makes the object no one's child.
func IsToResource(reference metav1.OwnerReference) bool {
	return schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind) == ResourceKind
}

// ReadOwner looks where the garbage collector would. The owner is nil if it is not there.
func ReadOwner(ctx context.Context, cluster *Connection, dependent inventory.ID, reference metav1.OwnerReference) (inventory.ID, *unstructured.Unstructured, error) {
	resource, err := cluster.ResolveAnyVersion(ctx, schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind))
	if err != nil {
		return inventory.ID{}, nil, err
	}
	location, err := plan.LocateOwner(dependent, reference, resource.Namespaced)
	if err != nil {
		return location.ID, nil, fmt.Errorf("%w: %w", ErrUnplaceable, err)
	}
	owner, err := cluster.Get(ctx, location)
	return location.ID, owner, err
}
