// Package v1alpha1 is graft's own API: Targets, ManagedResourceSets,
// JournalEntries and the graft.dev/ labels and annotations.
//
// +kubebuilder:object:generate=true
// +groupName=graft.dev
package v1alpha1
