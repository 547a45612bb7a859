package claims

import (
	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/protect"
)

// RejectingSet returns the Set that has taken a child back from its spec, if any. That spec claims nothing from the child.
func RejectingSet(child *resourcesv1alpha1.ManagedResource) types.NamespacedName {
	set := protect.SetOf(child)
	if set == nil || child.DeletionTimestamp != nil || child.Annotations[graftv1alpha1.Reverting] == "" {
		return types.NamespacedName{}
	}
	return types.NamespacedName{Namespace: child.Namespace, Name: set.Name}
}
