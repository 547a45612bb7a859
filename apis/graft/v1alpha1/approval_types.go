package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Approval lets one revision of a ManagedResourceSet into one stage. It answers the request
// that the Set's status shows when it is made, and no later one.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Set",type=string,JSONPath=`.spec.set`
// +kubebuilder:printcolumn:name="Stage",type=string,JSONPath=`.spec.stage`
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=`.spec.revision`
// +kubebuilder:printcolumn:name="Ignores windows",type=boolean,JSONPath=`.spec.ignoreWindows`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Approval struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what is approved. It is immutable; to withdraw an Approval, delete it.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="an Approval is immutable: create another"
	Spec ApprovalSpec `json:"spec"`
}

// ApprovalList is a list of Approvals.
//
// +kubebuilder:object:root=true
type ApprovalList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Approval `json:"items"`
}

// ApprovalSpec says what is approved.
type ApprovalSpec struct {
	// set is the name of a ManagedResourceSet of this namespace.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Set string `json:"set"`
	// stage is the name of one of its stages, or "rest".
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Stage string `json:"stage"`
	// revision is the hash that the stage's request has, as in the Set's status.revision.
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule="self.matches('^[0-9a-f]{16}$')",message="must be the hash in the Set's status.revision, and not the revision's number"
	Revision string `json:"revision"`
	// request is the id of the stage's request. With it, the Approval cannot
	// answer a request that has replaced the one that you looked at.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Request string `json:"request,omitempty"`
	// ignoreWindows also lets the revision past the ChangeWindows of this namespace. A lender's still hold.
	// +optional
	IgnoreWindows bool `json:"ignoreWindows,omitempty"`
}

// ApprovalRequest is what an Approval for a stage would let through.
type ApprovalRequest struct {
	// id changes with the Set's UID, the revision, and the stage's Targets, their values, patches and secret values.
	ID string `json:"id"`
	// revision is the revision's hash.
	Revision string `json:"revision"`
	// approvedBy is the name of the Approval that answers the request, if one does.
	// +optional
	ApprovedBy string `json:"approvedBy,omitempty"`
	// outdated are the UIDs of the Approvals without a request that were there before this one, and so do not answer it.
	// +optional
	// +listType=atomic
	Outdated []string `json:"outdated,omitempty"`
}
