package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ManagedResourceSetStatus says how far the rollout is.
type ManagedResourceSetStatus struct {
	// observedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// observedInputs is a checksum of the generation, the Secrets and the Targets
	// that this status describes, so that a client can tell when it is outdated.
	// +optional
	ObservedInputs string `json:"observedInputs,omitempty"`
	// revision is the hash of the revision being rolled out.
	// +optional
	Revision string `json:"revision,omitempty"`
	// stableRevision is the hash of the last revision that got through every stage.
	// A new Target gets it while it waits for its turn.
	// +optional
	StableRevision string `json:"stableRevision,omitempty"`
	// rejectedRevision is the hash of the revision that was rolled back. The Targets stay at
	// stableRevision, which the counts are then about, until the spec has another, or graft rollout retry asks for this one again.
	// +optional
	RejectedRevision string `json:"rejectedRevision,omitempty"`
	// rollback says when and why. It is set together with rejectedRevision.
	// +optional
	Rollback *Rollback `json:"rollback,omitempty"`
	// waiting says since when Ready has had its reason. It is unset while Ready is True.
	// +optional
	Waiting *Waiting `json:"waiting,omitempty"`

	Counts `json:",inline"`

	// stages has the counts of each stage, in order. The Targets that no stage
	// picks come last, as "rest".
	// +optional
	Stages []StageStatus `json:"stages,omitempty"`
	// failures gives the causes, for at most ten Targets.
	// +optional
	Failures []Failure `json:"failures,omitempty"`
	// holds lists the deletions that the policy protect keeps back.
	// +optional
	Holds []Hold `json:"holds,omitempty"`
	// updatingSince is when the first Target got new content in the rollout that
	// is under way. Trouble on a Target that has had none since is no part of it.
	// +optional
	UpdatingSince *metav1.Time `json:"updatingSince,omitempty"`
	// lease is the namespace/name of the Lease of the graft that serves the Set.
	// It is empty without leader election.
	// +optional
	Lease string `json:"lease,omitempty"`
	// revisions is the history, oldest first: the last five, and any older one
	// that is stable or that a child is still at.
	// +optional
	// +kubebuilder:validation:MaxItems=200
	Revisions []RevisionRecord `json:"revisions,omitempty"`
	// conditions holds Ready, which is True when every Target is done.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Counts says how far a group of Targets is.
type Counts struct {
	// targets is the number of Targets.
	// +optional
	Targets int32 `json:"targets"`
	// updated is how many have been given the current revision and values, without
	// those that are ignored or suspended and have never applied it.
	// +optional
	Updated int32 `json:"updated"`
	// done is how many of those are applied, healthy and rolled out.
	// +optional
	Done int32 `json:"done"`
	// failed is how many missed the deadline or cannot have a child.
	// +optional
	Failed int32 `json:"failed"`
}

// StageStatus says how far one stage is.
type StageStatus struct {
	// name is the stage's name.
	Name string `json:"name"`

	Counts `json:",inline"`

	// inProgress says that a rollout has reached this stage, and none has passed it
	// since. If such a stage loses all its Targets, the rollout halts.
	// +optional
	InProgress bool `json:"inProgress,omitempty"`
	// soakingUntil is when the stage's soak ends. It is set only during the soak.
	// +optional
	SoakingUntil *metav1.Time `json:"soakingUntil,omitempty"`
	// request is what an Approval would let through. A stage has one if it
	// needs approval, or if a window has held up its present change.
	// +optional
	Request *ApprovalRequest `json:"request,omitempty"`
}

// Rollback is the decision to reject a revision.
type Rollback struct {
	// time is when it was made.
	Time metav1.Time `json:"time"`
	// toRevision is the hash of the revision that the Targets go back to.
	ToRevision string `json:"toRevision"`
	// message is the failure that led to it, for people.
	Message string `json:"message"`
}

// Waiting is the wait that the Ready condition describes.
type Waiting struct {
	// since is when it began.
	Since metav1.Time `json:"since"`
	// stage is the one that holds the rollout up, if one does.
	// +optional
	Stage string `json:"stage,omitempty"`
	// until is when the next window opens, if the wait is for one and an opening is in sight.
	// +optional
	Until *metav1.Time `json:"until,omitempty"`
	// mayIgnoreWindows says that an Approval with ignoreWindows would let some of the stage's Targets go on.
	// +optional
	MayIgnoreWindows bool `json:"mayIgnoreWindows,omitempty"`
}

// Failure says what is wrong on one Target.
type Failure struct {
	// target is the Target's name.
	Target string `json:"target"`
	// reason is the cause, as one word for programs.
	Reason string `json:"reason"`
	// message is the cause, and what to do, for people.
	Message string `json:"message"`
}

// Hold is a deletion that waits for a confirmation.
type Hold struct {
	// cause is Deletion for that of the Set, Deselection, or Prune for a revision
	// that drops a claim, a Namespace, a CustomResourceDefinition or everything.
	Cause HoldCause `json:"cause"`
	// target is the Target's name. It is empty for a Deletion, which is about all of them.
	// +optional
	Target string `json:"target,omitempty"`
	// token lets the deletion go ahead once it is in the Set's annotation
	// graft.dev/confirm-deletion. It confirms no later one.
	Token string `json:"token"`
	// message says what is held, for people.
	Message string `json:"message"`
}

// HoldCause is what would delete objects.
type HoldCause string

// The causes of a Hold.
const (
	HoldDeletion    HoldCause = "Deletion"
	HoldDeselection HoldCause = "Deselection"
	HoldPrune       HoldCause = "Prune"
)

// RevisionRecord is one entry of a Set's history.
type RevisionRecord struct {
	// number counts up from 1. A revision that comes back gets a new number.
	Number int64 `json:"number"`
	// hash identifies the template, the content of its Secrets and the patches. Children carry
	// it in the annotation graft.dev/revision.
	Hash string `json:"hash"`
	// time is when the revision became the current one.
	Time metav1.Time `json:"time"`
	// changeCause is the template's annotation kubernetes.io/change-cause, or empty
	// if that was left over from the revision before.
	// +optional
	ChangeCause *string `json:"changeCause,omitempty"`
	// author is who made the revision, as graft apply or graft rollout undo claimed. Nothing verifies it.
	// +optional
	Author string `json:"author,omitempty"`
	// template is the template, with secretRefs that name immutable copies.
	// Putting it into spec.template rolls back to this revision.
	Template Template `json:"template"`
	// patches are the revision's spec.patches, which go back together with its template.
	// +optional
	// +listType=atomic
	Patches []Patch `json:"patches,omitempty"`
}
