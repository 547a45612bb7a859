package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of graft's own kinds.
var GroupVersion = schema.GroupVersion{Group: "graft.dev", Version: "v1alpha1"}

// The kinds of this group.
const (
	TargetKind       = "Target"
	SetKind          = "ManagedResourceSet"
	JournalEntryKind = "JournalEntry"
	DiscoveryKind    = "TargetDiscovery"
	ApprovalKind     = "Approval"
	WindowKind       = "ChangeWindow"
)

// AddToScheme registers the kinds of this group and their lists.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Target{}, &TargetList{}, &ManagedResourceSet{}, &ManagedResourceSetList{},
		&JournalEntry{}, &JournalEntryList{}, &TargetDiscovery{}, &TargetDiscoveryList{},
		&Approval{}, &ApprovalList{}, &ChangeWindow{}, &ChangeWindowList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
