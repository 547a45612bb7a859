package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// TargetDiscovery keeps one Target for each cluster of an inventory. It never deletes
// a workload: when a Target of its goes, the objects in that cluster are released.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=graft
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="From",type=string,JSONPath=`.spec.from`
// +kubebuilder:printcolumn:name="Targets",type=integer,JSONPath=`.status.targets`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type TargetDiscovery struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says which entries of which inventory become Targets.
	Spec TargetDiscoverySpec `json:"spec"`
	// status says what was found.
	// +optional
	Status TargetDiscoveryStatus `json:"status,omitzero"`
}

// TargetDiscoveryList is a list of TargetDiscoveries.
//
// +kubebuilder:object:root=true
type TargetDiscoveryList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TargetDiscovery `json:"items"`
}

// Inventory is a kind of list of clusters.
type Inventory string

// The inventories.
const (
	FromClusterAPI     Inventory = "ClusterAPI"
	FromArgoCD         Inventory = "ArgoCD"
	FromClusterProfile Inventory = "ClusterProfile"
	FromSecrets        Inventory = "Secrets"
	FromTargets        Inventory = "Targets"
)

// TargetDiscoverySpec says which entries of which inventory become Targets.
//
// +kubebuilder:validation:XValidation:rule="!has(self.key) || self.from == 'Secrets'",message="key is only for from: Secrets"
// +kubebuilder:validation:XValidation:rule="has(self.__namespace__) == (self.from == 'Targets')",message="from: Targets needs namespace, and the others read only their own"
// +kubebuilder:validation:XValidation:rule="self.from != 'Secrets' || has(self.selector) && (has(self.selector.matchLabels) && size(self.selector.matchLabels) > 0 || has(self.selector.matchExpressions) && size(self.selector.matchExpressions) > 0)",message="from: Secrets needs a selector, or every Secret would count as a cluster"
type TargetDiscoverySpec struct {
	// from is the inventory: Cluster API's Clusters, Argo CD's cluster Secrets, ClusterProfiles or Secrets
	// that hold a kubeconfig, all of this namespace; or the Targets that another namespace lends to this one.
	// +kubebuilder:validation:Enum=ClusterAPI;ArgoCD;ClusterProfile;Secrets;Targets
	From Inventory `json:"from"`
	// selector picks entries by their labels. When unset, it picks all. Secrets needs one.
	// +optional
	Selector metav1.LabelSelector `json:"selector,omitzero"`
	// key is, for Secrets, the key that holds the kubeconfig. When unset, it is "kubeconfig", or failing that "value".
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key,omitempty"`
	// namespace is, for Targets, the namespace that lends them.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace,omitempty"`
	// template is what each Target gets besides its entry's name and labels.
	// +optional
	Template TargetTemplate `json:"template,omitzero"`
}

// TargetTemplate is what a discovered Target gets besides its entry's name and labels.
type TargetTemplate struct {
	// labels are added to the entry's, and win over them.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// values are the Target's spec.values.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	// +kubebuilder:validation:XValidation:rule="!('target' in self)",message="the key target is reserved: it holds the Target's name"
	Values map[string]string `json:"values,omitempty"`
	// valuesFromLabels maps the key of a value to the label that holds it. Where the
	// label is missing, the key has what values gives it, or is not set.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	// +kubebuilder:validation:XValidation:rule="!('target' in self)",message="the key target is reserved: it holds the Target's name"
	ValuesFromLabels map[string]string `json:"valuesFromLabels,omitempty"`
}

// TargetDiscoveryStatus says what a TargetDiscovery has found.
type TargetDiscoveryStatus struct {
	// targets is the number of entries that have their Target.
	// +optional
	Targets int32 `json:"targets"`
	// notices names the first 20 entries that wait or need attention, the latter first.
	// +optional
	// +listType=atomic
	Notices []Notice `json:"notices,omitempty"`
	// conditions holds Ready, which is False when the inventory cannot be read or an entry needs attention.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Notice is what there is to say about one entry of an inventory.
type Notice struct {
	// target is the name that the entry's Target has, or would have.
	Target string `json:"target"`
	// reason is Waiting, which needs no attention; or NameTaken, DuplicateCluster or WriteFailed.
	Reason string `json:"reason"`
	// message says what happened, and what to do.
	Message string `json:"message"`
}

// The reasons of a TargetDiscovery's Ready condition and notices, besides
// ReasonInvalidSpec and ReasonWriteFailed. Only ReasonDiscovered comes with True.
const (
	ReasonDiscovered       = "Discovered"
	ReasonNotServed        = "NotServed"
	ReasonCannotList       = "CannotList"
	ReasonWaiting          = "Waiting"
	ReasonNameTaken        = "NameTaken"
	ReasonDuplicateCluster = "DuplicateCluster"
)

// What discovery puts on Targets, and on the children that go to them.
const (
	// DiscoveryLabel names the TargetDiscovery that made a Target. The name passes through LabelValue.
	DiscoveryLabel = Prefix + "discovery"
	// DiscoveredLabels lists, with commas between them, the keys of a Target's labels that discovery has set.
	DiscoveredLabels = metaPrefix + "discovered-labels"
	// DiscoveredAccess is a digest of how a ClusterProfile says that its cluster is reached.
	DiscoveredAccess = metaPrefix + "discovered-access"
	// SelectedBy, on the child of a discovered Target, is the Set's selector that last picked that Target.
	SelectedBy = metaPrefix + "selected-by"
)

// IsDiscovered reports whether a TargetDiscovery made the Target, even if that has since let go of it.
func (t *Target) IsDiscovered() bool { return t.Labels[DiscoveryLabel] != "" }

// Discovery returns the name of the TargetDiscovery that controls the Target, or "".
func (t *Target) Discovery() string {
	owner := metav1.GetControllerOfNoCopy(t)
	if owner == nil || owner.Kind != DiscoveryKind || owner.APIVersion != GroupVersion.String() {
		return ""
	}
	return owner.Name
}
