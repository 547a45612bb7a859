package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// ManagedResourceSet keeps one ManagedResource, its child, on every Target that
// it selects, and rolls changes out to them in stages.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=mrs,categories=graft
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Targets",type=integer,JSONPath=`.status.targets`,description="The selected Targets."
// +kubebuilder:printcolumn:name="Updated",type=integer,JSONPath=`.status.updated`,description="Those that have been given the current revision."
// +kubebuilder:printcolumn:name="Done",type=integer,JSONPath=`.status.done`,description="Those that are applied, healthy and rolled out at it."
// +kubebuilder:printcolumn:name="Failed",type=integer,JSONPath=`.status.failed`,description="Those that missed the deadline."
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=`.status.revision`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ManagedResourceSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what goes to which Targets, and in what order.
	Spec ManagedResourceSetSpec `json:"spec"`
	// status says how far the rollout is.
	// +optional
	Status ManagedResourceSetStatus `json:"status,omitzero"`
}

// ManagedResourceSetList is a list of ManagedResourceSets.
//
// +kubebuilder:object:root=true
type ManagedResourceSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ManagedResourceSet `json:"items"`
}

// ManagedResourceSetSpec says what goes to which Targets, and in what order.
type ManagedResourceSetSpec struct {
	// targetSelector picks Targets of this namespace by their labels; {} picks all.
	// A Target that is being deleted is never picked; an unreachable one still is.
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, (has(e.values) && size(e.values) > 0) ? e.operator in ['In', 'NotIn'] : e.operator in ['Exists', 'DoesNotExist'])",message="an operator is In or NotIn with values, or Exists or DoesNotExist without"
	TargetSelector metav1.LabelSelector `json:"targetSelector"`
	// template is the ManagedResource that each Target gets. A change to it, or to
	// the content of its Secrets, is a new revision and starts a rollout.
	// +kubebuilder:validation:XValidation:rule="self.spec.secretRefs.all(ref, has(ref.name) && size(ref.name) > 0)",message="every entry of secretRefs needs a name"
	Template Template `json:"template"`
	// patches change or omit objects on some Targets. All that match apply, in
	// order, after the values. They are part of the revision. One that matches no
	// object, or changes an object's identity, stops the rollout before it starts.
	// +optional
	// +listType=atomic
	Patches []Patch `json:"patches,omitempty"`
	// whenDeselected says what becomes of the objects in a cluster whose Target is
	// no longer picked: Keep releases them, and Delete deletes them. It does not
	// apply to deleting the Set, which deletes them unless the template has keepObjects.
	// +optional
	// +kubebuilder:default=Keep
	WhenDeselected DeselectionPolicy `json:"whenDeselected,omitempty"`
	// rollout orders and limits the updates. When unset, all Targets are updated at once.
	// +optional
	Rollout *Rollout `json:"rollout,omitempty"`
}

// DeselectionPolicy says what becomes of the objects on a deselected Target.
//
// +kubebuilder:validation:Enum=Keep;Delete
type DeselectionPolicy string

// The values of whenDeselected.
const (
	Keep   DeselectionPolicy = "Keep"
	Delete DeselectionPolicy = "Delete"
)

// Template is the ManagedResource that each Target gets.
type Template struct {
	// metadata holds the labels and annotations of each child.
	// +optional
	Metadata TemplateMetadata `json:"metadata,omitzero"`
	// spec is the spec of each child, without class. keepObjects reaches every
	// child at once, whatever the state of the rollout.
	// +kubebuilder:validation:XValidation:rule="!has(self.class)",message="class must not be set: each child gets the class of its Target"
	Spec resourcesv1alpha1.ManagedResourceSpec `json:"spec"`
}

// TemplateMetadata holds the labels and annotations of each child.
type TemplateMetadata struct {
	// labels go on each child, not on the objects that it applies.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// annotations go on each child. graft.dev/depends-on names other Sets, and
	// means their children on the same Target. graft.dev/values holds defaults,
	// which a Target's values override. graft.dev/protect is no part of a revision,
	// and reaches every child at once.
	// +optional
	// +kubebuilder:validation:XValidation:rule="['graft.dev/revision', 'graft.dev/origin', 'graft.dev/controller-flags', 'gardener.cloud/operation'].all(key, !(key in self))",message="graft.dev/revision, graft.dev/origin, graft.dev/controller-flags and gardener.cloud/operation cannot be in a template: graft writes or removes them"
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Rollout orders and limits the updates of a Set's children.
type Rollout struct {
	// stages are updated one after the other. A Target is in the first stage that
	// picks it; those that none picks go last, all at once.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	Stages []Stage `json:"stages,omitempty"`
	// progressDeadline is how long a Target may take to become applied, healthy
	// and rolled out before it counts as failed. graft keeps trying after that,
	// and a Target that recovers no longer counts. When unset, it is 10m.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="must be a positive duration, such as 10m"
	ProgressDeadline *metav1.Duration `json:"progressDeadline,omitempty"`
	// maxFailures is how many failed Targets, over all stages, the rollout goes
	// past. One more halts it, until they recover or a newer revision arrives.
	// When unset, it is 0.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	MaxFailures int32 `json:"maxFailures,omitempty"`
	// onFailure says what happens then. Halt waits. Rollback takes the Targets that got the revision
	// back to status.stableRevision, past approvals and windows, unless that could do harm or no
	// good. It does not touch the spec. When unset, it is Halt.
	// +optional
	OnFailure FailurePolicy `json:"onFailure,omitempty"`
	// paused stops children from being created, updated or removed. Each cluster is
	// still repaired at the revision that it has. A Target that is being deleted
	// still leaves, if its objects stay or it has the annotation graft.dev/on-removal.
	// +optional
	Paused bool `json:"paused,omitempty"`
}

// FailurePolicy says what a rollout does when more Targets fail than it goes past.
//
// +kubebuilder:validation:Enum=Halt;Rollback
type FailurePolicy string

// The values of onFailure.
const (
	OnFailureHalt     FailurePolicy = "Halt"
	OnFailureRollback FailurePolicy = "Rollback"
)

// Stage is a group of Targets that is updated before the next.
type Stage struct {
	// name identifies the stage in the status. "rest" is taken.
	// +kubebuilder:validation:XValidation:rule="self != 'rest'",message="rest is the name of the Targets that no stage picks"
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// selector picks among the Set's Targets that no earlier stage has. When
	// unset, it picks all of them.
	// +optional
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15].all(i, i >= size(self.matchExpressions) || (has(self.matchExpressions[i].values) && size(self.matchExpressions[i].values) > 0 ? self.matchExpressions[i].operator in ['In', 'NotIn'] : self.matchExpressions[i].operator in ['Exists', 'DoesNotExist']))",message="an operator is In or NotIn with values, or Exists or DoesNotExist without"
	// ---
	// The rule counts to 16 because the server prices a loop over the list itself
	// beyond its budget. The controller refuses a bad expression after those.
	Selector metav1.LabelSelector `json:"selector,omitzero"`
	// maxConcurrent is how many Targets of this stage may be updating at a time.
	// When unset, there is no limit.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	MaxConcurrent int32 `json:"maxConcurrent,omitempty"`
	// maxConcurrentPercent is the same as a share of the stage's Targets, rounded
	// down, but at least one. With both set, the lower limit counts.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	MaxConcurrentPercent int32 `json:"maxConcurrentPercent,omitempty"`
	// approval makes every change of this stage's Targets wait for an Approval: a
	// revision, new values, patches or secret values, and the first content of a new Target.
	// +optional
	Approval bool `json:"approval,omitempty"`
	// soak is how long all Targets of this stage have to be healthy, without a
	// break, before the rollout moves on. Each is checked once more at the end.
	// When unset, it moves on at once.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration that is not negative, such as 10m"
	Soak *metav1.Duration `json:"soak,omitempty"`
}
