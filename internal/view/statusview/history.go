package statusview

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/view"
)

// History is the kept revisions of a Set, oldest first.
type History struct {
	Revisions []Revision `json:"revisions"`
}

// Revision is one entry of a History.
type Revision struct {
	Number      int64       `json:"number"`
	Hash        string      `json:"hash"`
	Time        metav1.Time `json:"time"`
	Current     bool        `json:"current"`
	Stable      bool        `json:"stable"`
	Rejected    bool        `json:"rejected,omitempty"`
	Targets     int         `json:"targets"`
	ChangeCause string      `json:"changeCause,omitempty"`
	Author      string      `json:"author,omitempty"`
}

// HistoryOf counts a Set's children by revision.
func HistoryOf(set *graftv1alpha1.ManagedResourceSet, children map[string]*resourcesv1alpha1.ManagedResource) History {
	atRevision := map[string]int{}
	for _, child := range children {
		atRevision[fleet.AppliedRevision(child)]++
	}
	h := History{Revisions: []Revision{}}
	for _, record := range set.Status.Revisions {
		h.Revisions = append(h.Revisions, Revision{
			Number: record.Number, Hash: record.Hash, Time: record.Time, Targets: atRevision[record.Hash],
			Current: record.Hash == set.Status.Revision, Stable: record.Hash == set.Status.StableRevision,
			Rejected:    record.Hash == set.Status.RejectedRevision && view.IsRejected(set),
			ChangeCause: fleet.ChangeCause(set, record), Author: record.Author,
		})
	}
	return h
}
