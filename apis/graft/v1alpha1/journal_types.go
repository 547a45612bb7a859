package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// JournalEntry records that graft was about to delete, recreate, release or adopt
// objects, or to roll a Target back. It is stored before the act, so it is an intent: the act may have failed.
// It has no owner, and outlives the ManagedResource.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="ManagedResource",type=string,JSONPath=`.spec.managedResource.name`
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.spec.target`
// +kubebuilder:printcolumn:name="Action",type=string,JSONPath=`.spec.objects[0].action`,description="That of the first object."
// +kubebuilder:printcolumn:name="Cause",type=string,JSONPath=`.spec.objects[0].cause`,description="That of the first object."
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.spec.time`
type JournalEntry struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what graft was about to do, where and why. It is immutable.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a JournalEntry is immutable"
	Spec JournalEntrySpec `json:"spec"`
}

// JournalEntryList is a list of JournalEntries.
//
// +kubebuilder:object:root=true
type JournalEntryList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []JournalEntry `json:"items"`
}

// JournalEntrySpec says what graft was about to do, where and why.
type JournalEntrySpec struct {
	// time is when graft decided.
	Time metav1.MicroTime `json:"time"`
	// managedResource is the one whose objects these are. It is unset for the garbage collector.
	// +optional
	ManagedResource JournalSubject `json:"managedResource,omitzero"`
	// set is the ManagedResourceSet of which it is a child, if any.
	// +optional
	Set string `json:"set,omitempty"`
	// target is the Target's name. It is empty for the built-in target.
	// +optional
	Target string `json:"target,omitempty"`
	// clusterUID is the UID of the cluster's kube-system Namespace, if it is known.
	// +optional
	ClusterUID types.UID `json:"clusterUID,omitempty"`
	// revision is the hash of the Set's revision that the child was at.
	// +optional
	Revision string `json:"revision,omitempty"`
	// checksum is that of the bundle being applied, or else of the last that was.
	// +optional
	Checksum string `json:"checksum,omitempty"`
	// author is who last changed the ManagedResource, as graft apply claims it.
	// +optional
	Author string `json:"author,omitempty"`
	// objects are those concerned.
	// +optional
	// +kubebuilder:validation:MaxItems=1000
	Objects []JournalObject `json:"objects,omitempty"`
	// rollback is set, in place of objects, where a Set takes the child back from its revision.
	// +optional
	Rollback *Rollback `json:"rollback,omitempty"`
}

// JournalSubject names a ManagedResource, which may be in another namespace than the entry.
type JournalSubject struct {
	// namespace is its namespace.
	Namespace string `json:"namespace"`
	// name is its name.
	Name string `json:"name"`
	// uid tells it from others that have had that name.
	// +optional
	UID types.UID `json:"uid,omitempty"`
}

// JournalObject is what was about to happen to one object.
type JournalObject struct {
	// apiVersion is the object's group and version.
	APIVersion string `json:"apiVersion"`
	// kind is its kind.
	Kind string `json:"kind"`
	// namespace is empty for a cluster-scoped object.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// name is its name.
	Name string `json:"name"`
	// uid tells it from others that have had that name.
	UID types.UID `json:"uid"`
	// action is Delete, Recreate, Release, Adopt or Abandon.
	Action JournalAction `json:"action"`
	// cause says why, as one word for programs.
	Cause JournalCause `json:"cause"`
}

// JournalAction is what graft was about to do to an object.
type JournalAction string

// The actions in the journal.
const (
	ActionDelete   JournalAction = "Delete"
	ActionRecreate JournalAction = "Recreate"
	ActionRelease  JournalAction = "Release"
	ActionAdopt    JournalAction = "Adopt"
	// ActionAbandon leaves an object as it is, stamp and all, in a cluster that cannot be used. Its UID is not known.
	ActionAbandon JournalAction = "Abandon"
)

// JournalCause is why graft was about to act on an object.
type JournalCause string

// The causes in the journal.
const (
	CauseLeftBundle         JournalCause = "LeftBundle"
	CauseJoinedBundle       JournalCause = "JoinedBundle"
	CauseImmutableField     JournalCause = "ImmutableField"
	CauseStatefulSetDeleted JournalCause = "StatefulSetDeleted"
	CauseUnreferenced       JournalCause = "Unreferenced"

	// These are for a hook: it is to run again, or its delete policy asks for it.
	CauseHookReplaced  JournalCause = "HookReplaced"
	CauseHookSucceeded JournalCause = "HookSucceeded"
	CauseHookFailed    JournalCause = "HookFailed"

	// These are for a whole bundle that leaves its cluster.
	CauseResourceDeleted   JournalCause = "ManagedResourceDeleted"
	CauseSetDeleted        JournalCause = "SetDeleted"
	CauseDeselected        JournalCause = "Deselected"
	CauseClassChanged      JournalCause = "ClassChanged"
	CauseNoLongerServed    JournalCause = "NoLongerServed"
	CauseSetUnknown        JournalCause = "SetUnknown"
	CauseDefinitionDeleted JournalCause = "DefinitionDeleted"
)
