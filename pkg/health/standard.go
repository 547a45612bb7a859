package health

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
)

// withoutStatus lists, by group, the built-in kinds that have no status.
var withoutStatus = map[string][]string{
	"": {"ConfigMap", "Endpoints", "Event", "LimitRange", "PodTemplate", "Secret", "ServiceAccount"},
	"admissionregistration.k8s.io": {
		"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration",
		"ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
	},
	"apps":                      {"ControllerRevision"},
	"certificates.k8s.io":       {"ClusterTrustBundle"},
	"coordination.k8s.io":       {"Lease", "LeaseCandidate"},
	"discovery.k8s.io":          {"EndpointSlice"},
	"events.k8s.io":             {"Event"},
	"networking.k8s.io":         {"IPAddress", "IngressClass", "NetworkPolicy"},
	"node.k8s.io":               {"RuntimeClass"},
	"rbac.authorization.k8s.io": {"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"},
	"resource.k8s.io":           {"DeviceClass", "ResourceClaimTemplate", "ResourceSlice"},
	"scheduling.k8s.io":         {"PriorityClass"},
	"storage.k8s.io":            {"CSIDriver", "CSIStorageCapacity", "StorageClass", "VolumeAttributesClass"},
}

func hasStatus(kind schema.GroupKind) bool {
	return !slices.Contains(withoutStatus[kind.Group], kind.Kind)
}

func checkStandard(live *unstructured.Unstructured) Verdict {
	result, err := kstatus.Compute(live)
	if err != nil {
		// The library's error quotes the object's content.
		return Verdict{Error: "its status does not follow the Kubernetes conventions; give it a graft.dev/healthy-when annotation"}
	}
	var reason string
	if len(result.Conditions) > 0 {
		reason = result.Conditions[0].Reason
	}
	switch result.Status {
	case kstatus.CurrentStatus:
		return Verdict{}
	case kstatus.TerminatingStatus:
		return Verdict{Unhealthy: "it is being deleted"}
	case kstatus.FailedStatus:
		return Verdict{Unhealthy: withReason("it has stalled", reason)}
	default:
		message := withReason("it is not ready", reason)
		return Verdict{Unhealthy: message, Progressing: message}
	}
}
