package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/graft/graft/pkg/inventory"
)

const (
	admissionGroup = "admissionregistration.k8s.io"
	rbacGroup      = "rbac.authorization.k8s.io"
)

// The kinds that have rules of their own.
var (
	namespaceKind      = schema.GroupKind{Kind: "Namespace"}
	configMapKind      = schema.GroupKind{Kind: "ConfigMap"}
	secretKind         = schema.GroupKind{Kind: "Secret"}
	serviceKind        = schema.GroupKind{Kind: "Service"}
	serviceAccountKind = schema.GroupKind{Kind: "ServiceAccount"}
	claimKind          = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	volumeKind         = schema.GroupKind{Kind: "PersistentVolume"}
	deploymentKind     = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	statefulSetKind    = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	daemonSetKind      = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	jobKind            = schema.GroupKind{Group: "batch", Kind: "Job"}
	cronJobKind        = schema.GroupKind{Group: "batch", Kind: "CronJob"}
	clusterRoleKind    = schema.GroupKind{Group: rbacGroup, Kind: "ClusterRole"}
	crdKind            = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	apiServiceKind     = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	mutatingHookKind   = schema.GroupKind{Group: admissionGroup, Kind: "MutatingWebhookConfiguration"}
	validatingHookKind = schema.GroupKind{Group: admissionGroup, Kind: "ValidatingWebhookConfiguration"}
)

var builtInGroups = sets.New("", "apps", "autoscaling", "batch", "extensions", "policy", admissionGroup, rbacGroup,
	crdKind.Group, apiServiceKind.Group, "certificates.k8s.io", "coordination.k8s.io", "discovery.k8s.io", "events.k8s.io",
	"flowcontrol.apiserver.k8s.io", "networking.k8s.io", "node.k8s.io", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io")

// IsBuiltIn reports whether kube-apiserver itself serves a group.
func IsBuiltIn(group string) bool { return builtInGroups.Has(group) }

// IsDefinition reports whether an object is a CustomResourceDefinition.
func IsDefinition(id inventory.ID) bool { return id.GroupKind() == crdKind }

// IsNamespace reports whether an object is a Namespace.
func IsNamespace(id inventory.ID) bool { return id.GroupKind() == namespaceKind }

// IsSecret reports whether an object's content must never be shown.
func IsSecret(id inventory.ID) bool { return id.GroupKind() == secretKind }

var builtInEquivalences = [][]schema.GroupKind{
	{{Group: "extensions", Kind: "Deployment"}, deploymentKind},
	{{Group: "extensions", Kind: "DaemonSet"}, daemonSetKind},
	{{Group: "extensions", Kind: "StatefulSet"}, statefulSetKind},
	{{Group: "extensions", Kind: "ReplicaSet"}, {Group: "apps", Kind: "ReplicaSet"}},
	{{Group: "extensions", Kind: "Ingress"}, {Group: "networking.k8s.io", Kind: "Ingress"}},
	{{Group: "extensions", Kind: "NetworkPolicy"}, {Group: "networking.k8s.io", Kind: "NetworkPolicy"}},
}

// equivalents returns the kinds that name the same objects as kind, itself
// included. Sets that share a member are one set.
func (o *Owner) equivalents(kind schema.GroupKind) sets.Set[schema.GroupKind] {
	all := slices.Clone(builtInEquivalences)
	for _, declared := range o.spec.Equivalences {
		var set []schema.GroupKind
		for _, member := range declared {
			set = append(set, schema.GroupKind(member))
		}
		all = append(all, set)
	}
	found := sets.New(kind)
	for size := 0; size != found.Len(); {
		size = found.Len()
		for _, set := range all {
			if found.HasAny(set...) {
				found.Insert(set...)
			}
		}
	}
	return found
}
