package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ManagedResource keeps the manifests in a list of Secrets applied to a cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=mr
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Class",type=string,JSONPath=`.spec.class`,description="The class, which picks the target cluster."
// +kubebuilder:printcolumn:name="Applied",type=string,JSONPath=`.status.conditions[?(@.type=="ResourcesApplied")].status`,description="Whether every object is applied."
// +kubebuilder:printcolumn:name="Healthy",type=string,JSONPath=`.status.conditions[?(@.type=="ResourcesHealthy")].status`,description="Whether every object is healthy."
// +kubebuilder:printcolumn:name="Progressing",type=string,JSONPath=`.status.conditions[?(@.type=="ResourcesProgressing")].status`,description="Whether an object is still rolling out."
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ManagedResource struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what to apply, and where.
	Spec ManagedResourceSpec `json:"spec,omitempty"`
	// status holds the conditions and the inventory.
	Status ManagedResourceStatus `json:"status,omitempty"`
}

// ManagedResourceList is a list of ManagedResources.
//
// +kubebuilder:object:root=true
type ManagedResourceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ManagedResource `json:"items"`
}

// ManagedResourceSpec says what to apply, and where.
type ManagedResourceSpec struct {
	// class picks the target cluster. Changing it empties the old cluster first,
	// unless keepObjects is set. When unset or empty, it is "resources".
	// +optional
	Class *string `json:"class,omitempty"`
	// secretRefs names the Secrets, in this namespace, that hold the manifests.
	// Every key is read; one that ends in ".br" is Brotli-compressed. An empty
	// list is an empty bundle, and prunes everything.
	SecretRefs []corev1.LocalObjectReference `json:"secretRefs"`
	// injectLabels are added to every object, to its pod template and to its
	// claim templates. They win over the manifest's labels.
	// +optional
	InjectLabels map[string]string `json:"injectLabels,omitempty"`
	// forceOverwriteLabels removes the labels that others put on the objects.
	// When unset, they stay.
	// +optional
	ForceOverwriteLabels *bool `json:"forceOverwriteLabels,omitempty"`
	// forceOverwriteAnnotations removes the annotations that others put on the
	// objects. When unset, they stay.
	// +optional
	ForceOverwriteAnnotations *bool `json:"forceOverwriteAnnotations,omitempty"`
	// keepObjects releases the objects instead of deleting them when this
	// ManagedResource is deleted or changes class. It does not stop pruning.
	// +optional
	KeepObjects *bool `json:"keepObjects,omitempty"`
	// equivalences are sets of kinds that name the same object, so that a
	// manifest can move from one to another without a delete. The moves out of
	// the group "extensions" are built in.
	// +optional
	Equivalences [][]metav1.GroupKind `json:"equivalences,omitempty"`
	// deletePersistentVolumeClaims deletes a StatefulSet's claims together with
	// it. When unset, they stay.
	// +optional
	DeletePersistentVolumeClaims *bool `json:"deletePersistentVolumeClaims,omitempty"`
}

// ManagedResourceStatus holds the conditions and the inventory.
type ManagedResourceStatus struct {
	// conditions are ResourcesApplied, ResourcesHealthy and ResourcesProgressing.
	// Those of other types are left as they are.
	// +optional
	Conditions []Condition `json:"conditions,omitempty"`
	// observedGeneration is the generation that was last applied in full.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// resources is the inventory: every object that may exist because of this
	// ManagedResource. An object is listed before it is created.
	// +optional
	Resources []ObjectReference `json:"resources,omitempty"`
	// secretsDataChecksum is the SHA-256 of the content that was last applied in full.
	// +optional
	SecretsDataChecksum *string `json:"secretsDataChecksum,omitempty"`
}

// ObjectReference is one entry of the inventory.
type ObjectReference struct {
	corev1.ObjectReference `json:",inline"`

	// labels are the labels that the object was given.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// annotations are the manifest's annotations, and graft's record of the entry.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// ConditionType names a condition.
type ConditionType string

// ConditionStatus is True, False, Unknown or Progressing.
type ConditionStatus string

// Condition is one aspect of a ManagedResource's state.
type Condition struct {
	// type names the condition.
	Type ConditionType `json:"type"`
	// status is True, False, Unknown or Progressing.
	Status ConditionStatus `json:"status"`
	// lastTransitionTime is when the status last changed.
	LastTransitionTime metav1.Time `json:"lastTransitionTime"`
	// lastUpdateTime is when the reason or the message last changed.
	LastUpdateTime metav1.Time `json:"lastUpdateTime"`
	// reason is the cause, as one word for programs.
	Reason string `json:"reason"`
	// message is the cause, and what to do, for people.
	Message string `json:"message"`
	// codes are Gardener's error codes. graft sets none.
	// +optional
	Codes []string `json:"codes,omitempty"`
}
