package discovery

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// readCluster reads a Cluster of Cluster API. What it needs is in the same place in v1beta1 and v1beta2.
func readCluster(_ *graftv1alpha1.TargetDiscovery, cluster *unstructured.Unstructured) (entry, bool) {
	e := entryNamedAfter(cluster, graftv1alpha1.SecretKeyReference{Name: cluster.GetName() + "-kubeconfig", Key: "value"})
	_, annotated := cluster.GetAnnotations()["cluster.x-k8s.io/paused"] // With any value.
	paused, _, _ := unstructured.NestedBool(cluster.Object, "spec", "paused")
	e.paused = paused || annotated
	if !isInitialized(cluster) {
		e.waiting = "its control plane is not initialized yet"
	}
	return e, true
}

// isInitialized does not ask for Available: that needs a CNI, which graft may be the one to ship.
func isInitialized(cluster *unstructured.Unstructured) bool {
	initialized, _, _ := unstructured.NestedBool(cluster.Object, "status", "initialization", "controlPlaneInitialized") // Since v1beta2.
	conditions, _, _ := unstructured.NestedSlice(cluster.Object, "status", "conditions")
	return initialized || slices.ContainsFunc(conditions, func(condition any) bool {
		fields, _ := condition.(map[string]any)
		return fields["type"] == "ControlPlaneInitialized" && fields["status"] == "True"
	})
}
