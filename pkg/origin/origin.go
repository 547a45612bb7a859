// Package origin is the stamp that says which ManagedResource owns an object.
package origin

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// Origin names a ManagedResource across source clusters.
type Origin struct {
	// ClusterID tells source clusters apart. It may be empty, and may contain colons.
	ClusterID string
	Namespace string
	Name      string
}

// String returns the stamp: [<cluster id>:]<namespace>/<name>.
func (o Origin) String() string {
	if o.ClusterID == "" {
		return o.Namespace + "/" + o.Name
	}
	return o.ClusterID + ":" + o.Namespace + "/" + o.Name
}

// Parse reads a stamp. It reports false for text that String cannot have made.
func Parse(stamp string) (Origin, bool) {
	// Only the cluster id can contain a colon, so the last one ends it.
	colon := strings.LastIndex(stamp, ":")
	namespace, name, _ := strings.Cut(stamp[colon+1:], "/")
	if colon == 0 || namespace == "" || name == "" || strings.Contains(name, "/") {
		return Origin{}, false
	}
	return Origin{ClusterID: stamp[:max(colon, 0)], Namespace: namespace, Name: name}, true
}

// StampOf returns an object's stamp as it is written, or "" if it has none.
func StampOf(object metav1.Object) string {
	return object.GetAnnotations()[resourcesv1alpha1.Origin]
}
