package view

import (
	"cmp"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// RolloutOf returns a Set's spec.rollout, or the defaults.
func RolloutOf(set *graftv1alpha1.ManagedResourceSet) graftv1alpha1.Rollout {
	return *cmp.Or(set.Spec.Rollout, &graftv1alpha1.Rollout{})
}

// RevisionOf returns the zero record for a revision that the history lacks.
func RevisionOf(set *graftv1alpha1.ManagedResourceSet, hash string) graftv1alpha1.RevisionRecord {
	for _, record := range set.Status.Revisions {
		if record.Hash == hash {
			return record
		}
	}
	return graftv1alpha1.RevisionRecord{}
}
