package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Patch changes or omits objects of a Set's bundle. It has one of merge, json and omit.
type Patch struct {
	// targetSelector picks among the Set's Targets. A change of a Target's labels
	// that changes its patches is a rollout. When unset, it picks all.
	// +optional
	TargetSelector *metav1.LabelSelector `json:"targetSelector,omitempty"`
	// object picks objects as the bundle has them, before any patch. Every field
	// that is set has to match, and at least one has to be set.
	Object ObjectSelector `json:"object"`
	// merge is a strategic merge patch for a built-in kind, and a JSON merge patch for any other.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Merge *runtime.RawExtension `json:"merge,omitempty"`
	// json is a JSON patch, as in RFC 6902.
	// +optional
	// +listType=atomic
	JSON []PatchOperation `json:"json,omitempty"`
	// omit leaves the objects out. Where they exist, they are pruned.
	// +optional
	Omit bool `json:"omit,omitempty"`
}

// ObjectSelector picks objects of a bundle.
type ObjectSelector struct {
	// group is the API group, such as apps. When unset, any matches.
	// +optional
	Group string `json:"group,omitempty"`
	// kind is the kind, such as Deployment.
	// +optional
	Kind string `json:"kind,omitempty"`
	// namespace is the namespace. A manifest that names none is in default.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// name is the whole name.
	// +optional
	Name string `json:"name,omitempty"`
	// labelSelector picks by the labels in the manifest.
	// +optional
	LabelSelector *metav1.LabelSelector `json:"labelSelector,omitempty"`
}

// PatchOperation is one step of a JSON patch.
type PatchOperation struct {
	// op is what to do.
	// +kubebuilder:validation:Enum=add;remove;replace;move;copy;test
	Op string `json:"op"`
	// path is a JSON pointer, such as /spec/replicas.
	Path string `json:"path"`
	// from is the JSON pointer that move and copy read.
	// +optional
	From string `json:"from,omitempty"`
	// value is what add and replace put there, or what test expects.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Value *runtime.RawExtension `json:"value,omitempty"`
}
