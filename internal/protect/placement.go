package protect

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// Placement returns the annotation that says at which spec.class a ManagedResource is served, and in which cluster.
func Placement(class string, cluster types.UID) string { return class + "@" + string(cluster) }

// PlacementOf reads that annotation. Either part may be empty.
func PlacementOf(mr *resourcesv1alpha1.ManagedResource) (class string, cluster types.UID) {
	placement := mr.Annotations[graftv1alpha1.Placement]
	at := strings.LastIndex(placement, "@")
	return placement[:max(at, 0)], types.UID(placement[at+1:])
}

// ClassWasEdited reports whether spec.class is known to have changed since a ManagedResource was last served.
// The default finalizer alone does not tell: under --resource-class=* every class has it.
func ClassWasEdited(mr *resourcesv1alpha1.ManagedResource) bool {
	if class, _ := PlacementOf(mr); class != "" {
		return class != mr.Class()
	}
	class, held := resourcesv1alpha1.FinalizerClass(mr.Finalizers)
	return held && class != resourcesv1alpha1.DefaultClass && class != mr.Class()
}
