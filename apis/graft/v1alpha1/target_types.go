package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Target is a cluster. It serves the ManagedResources of its namespace that
// have its class, and ManagedResourceSets select it by its labels.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=graft
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="has(self.spec.class) || size(self.metadata.name) <= 37",message="a name of more than 37 characters cannot be the class: set spec.class"
// +kubebuilder:validation:XValidation:rule="(has(self.spec.class) ? self.spec.class : self.metadata.name) == (has(oldSelf.spec.class) ? oldSelf.spec.class : self.metadata.name)",message="spec.class is immutable: create another Target"
// +kubebuilder:printcolumn:name="Class",type=string,JSONPath=`.status.class`,description="The class of the ManagedResources that go to this cluster."
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`,description="Whether graft can work in the cluster."
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`,description="The cluster's Kubernetes version."
// +kubebuilder:printcolumn:name="Shard",type=string,JSONPath=`.status.writer.shard`,priority=1,description="The shard that writes to the cluster."
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.status.clusterUID`,priority=1,description="The pinned identity."
// +kubebuilder:printcolumn:name="Expires",type=string,JSONPath=`.status.credentialsExpire`,priority=1,description="When the credentials run out."
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Target struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says how to reach the cluster.
	Spec TargetSpec `json:"spec"`
	// status says which cluster it is, and whether graft can work in it.
	// +optional
	Status TargetStatus `json:"status,omitzero"`
}

// TargetList is a list of Targets.
//
// +kubebuilder:object:root=true
type TargetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Target `json:"items"`
}

// TargetSpec says how to reach a cluster.
type TargetSpec struct {
	// kubeconfigSecretRef names the Secret, in this namespace, that holds the
	// kubeconfig. Auth providers and file paths are refused, and so is exec unless
	// graft's --credential-providers allows it. New credentials for the same cluster take effect at once.
	KubeconfigSecretRef SecretKeyReference `json:"kubeconfigSecretRef"`
	// class is the spec.class of the ManagedResources that go to this cluster.
	// It is immutable, and only the first Target of a class in a namespace is
	// served. When unset, it is the Target's name.
	// +optional
	// +kubebuilder:validation:MaxLength=37
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
	Class string `json:"class,omitempty"`
	// values fill ${graft.KEY} in the manifests of every ManagedResourceSet that
	// selects this Target. Changing one is a rollout. The key "target" is always
	// there, and holds the Target's name.
	// +optional
	// +kubebuilder:validation:MaxProperties=256
	// +kubebuilder:validation:XValidation:rule="!('target' in self)",message="the key target is reserved: it holds the Target's name"
	Values map[string]string `json:"values,omitempty"`
	// tenants are the namespaces that may borrow this Target. Their bundles go over its connection
	// as the user graft:tenant:<namespace>. Removing one stops its work, and deletes nothing.
	// A borrowed Target cannot be lent on.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Tenants []string `json:"tenants,omitempty"`
	// paused stops every request to the cluster. On a discovered Target it follows the entry.
	// +optional
	Paused bool `json:"paused,omitempty"`
	// secretValuesRef names a Secret, in this namespace, whose keys fill
	// ${graft.secret.KEY} in the Secrets of every ManagedResourceSet that selects
	// this Target. Changing its data is a rollout of the Sets that use it.
	// +optional
	SecretValuesRef *SecretReference `json:"secretValuesRef,omitempty"`
}

// SecretReference names a Secret in the same namespace.
type SecretReference struct {
	// name is the Secret's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// SecretKeyReference names one value of a Secret in the same namespace.
type SecretKeyReference struct {
	// name is the Secret's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
	// key is the key in the Secret. When unset, it is "kubeconfig", or failing
	// that "value", which Cluster API writes.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key,omitempty"`
	// from says that name is no Secret with a kubeconfig, but Argo CD's cluster Secret, a
	// ClusterProfile, or a Target that another namespace lends. A TargetDiscovery sets it.
	// +optional
	// +kubebuilder:validation:Enum=ArgoCD;ClusterProfile;Targets
	From Inventory `json:"from,omitempty"`
	// namespace is that of the lent Target. It counts only with from: Targets.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace,omitempty"`
}

// TargetStatus says which cluster a Target is, and whether graft can work in it.
type TargetStatus struct {
	// class is the class in effect: spec.class, or the name.
	// +optional
	Class string `json:"class,omitempty"`
	// clusterUID is the UID of the cluster's kube-system Namespace, pinned at the
	// first contact. A kubeconfig that leads elsewhere stops all work until the
	// annotation graft.dev/accept-cluster names the new UID.
	// +optional
	ClusterUID types.UID `json:"clusterUID,omitempty"`
	// version is the Kubernetes version that the cluster last reported.
	// +optional
	Version string `json:"version,omitempty"`
	// credentialsExpire is when the token or client certificate in use runs out. It
	// moves with each renewal, and is unset if the credentials name no end.
	// +optional
	CredentialsExpire *metav1.Time `json:"credentialsExpire,omitempty"`
	// writer is the one graft that may write to the cluster. Another waits until
	// it lets go or its Lease expires.
	// +optional
	Writer *Writer `json:"writer,omitempty"`
	// observedInputs names the generation, and the version of the kubeconfig's Secret,
	// that Ready is about. It is empty for a Target that is refused whatever its Secret holds.
	// +optional
	ObservedInputs string `json:"observedInputs,omitempty"`
	// conditions holds Ready, with the cause when graft cannot work in the cluster.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Writer names one deployment of graft.
type Writer struct {
	// shard is its --shard. It is empty for the graft without one.
	// +optional
	Shard string `json:"shard,omitempty"`
	// lease is the namespace/name of its Lease. It is empty without leader election.
	// +optional
	Lease string `json:"lease,omitempty"`
}
