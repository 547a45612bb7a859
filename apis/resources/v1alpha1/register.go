// Package v1alpha1 is Gardener's ManagedResource API. Its schema never grows,
// so that a cluster can go back to Gardener's applier at any time.
//
// +kubebuilder:object:generate=true
// +groupName=resources.gardener.cloud
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of ManagedResource.
var GroupVersion = schema.GroupVersion{Group: "resources.gardener.cloud", Version: "v1alpha1"}

// Kind is the kind of a ManagedResource.
const Kind = "ManagedResource"

// AddToScheme registers ManagedResource and its list.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &ManagedResource{}, &ManagedResourceList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
