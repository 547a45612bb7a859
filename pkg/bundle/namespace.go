package bundle

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// clusterScoped lists such built-in kinds by group. A kind that is missing here
// gets a namespace, which the controller clears once it has asked the cluster.
var clusterScoped = map[string][]string{
	"": {"Namespace", "Node", "PersistentVolume"},
	"admissionregistration.k8s.io": {
		"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
	},
	"apiextensions.k8s.io":         {definitionKind},
	"apiregistration.k8s.io":       {"APIService"},
	"certificates.k8s.io":          {"CertificateSigningRequest", "ClusterTrustBundle"},
	"flowcontrol.apiserver.k8s.io": {"FlowSchema", "PriorityLevelConfiguration"},
	"networking.k8s.io":            {"IPAddress", "IngressClass", "ServiceCIDR"},
	"node.k8s.io":                  {"RuntimeClass"},
	"rbac.authorization.k8s.io":    {"ClusterRole", "ClusterRoleBinding"},
	"resource.k8s.io":              {"DeviceClass", "ResourceSlice"},
	"scheduling.k8s.io":            {"PriorityClass"},
	"storage.k8s.io":               {"CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"},
}

// withNamespace gives the namespace to copies of the objects that need one.
func withNamespace(manifests []Manifest, namespace string) []Manifest {
	if namespace == "" {
		return manifests
	}
	defined := clusterScopedDefinitions(manifests)
	manifests = slices.Clone(manifests)
	for i, m := range manifests {
		kind := m.Object.GroupVersionKind().GroupKind()
		if m.Object.GetNamespace() == "" && !defined[kind] && !slices.Contains(clusterScoped[kind.Group], kind.Kind) {
			manifests[i].Object = m.Object.DeepCopy()
			manifests[i].Object.SetNamespace(namespace)
		}
	}
	return manifests
}

func clusterScopedDefinitions(manifests []Manifest) map[schema.GroupKind]bool {
	defined := map[schema.GroupKind]bool{}
	for _, m := range manifests {
		if m.Object.GetKind() != definitionKind {
			continue
		}
		group, _, _ := unstructured.NestedString(m.Object.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(m.Object.Object, "spec", "names", "kind")
		scope, _, _ := unstructured.NestedString(m.Object.Object, "spec", "scope")
		defined[schema.GroupKind{Group: group, Kind: kind}] = scope == "Cluster"
	}
	return defined
}
