// Package inventory is the identity of objects, and the record of them that a
// ManagedResource keeps in status.resources.
//
// An entry is written before its object is created and removed only once the
// object is seen to be gone, released or another's. So the record may list too
// much, never too little.
package inventory

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ID names an object in one cluster. It has no version, because every version
// of a kind shows the same object. A cluster-scoped object has no namespace.
type ID struct {
	Group, Kind, Namespace, Name string
}

// IDOf returns the identity of an object as it is written.
func IDOf(object *unstructured.Unstructured) ID {
	kind := object.GroupVersionKind()
	return ID{Group: kind.Group, Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// GroupKind returns the object's kind.
func (id ID) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: id.Group, Kind: id.Kind}
}

// String reads "ConfigMap shop/flags", or "Namespace shop".
func (id ID) String() string {
	if id.Namespace == "" {
		return id.Kind + " " + id.Name
	}
	return id.Kind + " " + id.Namespace + "/" + id.Name
}

// Compare orders identities as Gardener orders its inventory.
func (id ID) Compare(other ID) int {
	return strings.Compare(id.sortKey(), other.sortKey())
}

func (id ID) sortKey() string {
	namespace := id.Namespace
	if namespace == "" && id.Kind != "Namespace" {
		namespace = "default"
	}
	return id.Group + "/" + id.Kind + "/" + namespace + "/" + id.Name
}

// Ref is an identity with the version through which to reach the object.
type Ref struct {
	ID
	Version string
}

// GroupVersionKind returns the kind at that version.
func (r Ref) GroupVersionKind() schema.GroupVersionKind {
	return r.GroupKind().WithVersion(r.Version)
}
