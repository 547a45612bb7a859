package bundle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/implied"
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
		if m.Object.GetNamespace() == "" && isNamespaced(m, defined) {
			manifests[i].Object = m.Object.DeepCopy()
			manifests[i].Object.SetNamespace(namespace)
		}
	}
	return manifests
}

// impliedNamespaces returns the Namespaces that the objects need, but for those that every cluster has.
func impliedNamespaces(manifests []Manifest) (namespaces []Manifest) {
	defined, needed := clusterScopedDefinitions(manifests), sets.New[string]()
	present := sets.New("", metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease)
	for _, m := range manifests {
		if m.Object.GetKind() == "Namespace" && m.Object.GetAPIVersion() == "v1" {
			present.Insert(m.Object.GetName())
		} else if isNamespaced(m, defined) && (isHookOnly(m) || annotationsOf(m.Object)[resourcesv1alpha1.Mode] != resourcesv1alpha1.ModeIgnore) {
			needed.Insert(m.Object.GetNamespace())
		}
	}
	for _, name := range sets.List(needed.Difference(present)) {
		namespaces = append(namespaces, Manifest{Object: implied.Namespace(name), Source: Source{Key: "--create-namespace"}})
	}
	return namespaces
}

func isNamespaced(m Manifest, definedAsClusterScoped map[schema.GroupKind]bool) bool {
	kind := m.Object.GroupVersionKind().GroupKind()
	return !definedAsClusterScoped[kind] && !IsClusterScoped(kind)
}

// IsClusterScoped reports whether a kind is built in, and known to have no namespace.
func IsClusterScoped(kind schema.GroupKind) bool {
	return slices.Contains(clusterScoped[kind.Group], kind.Kind)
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
