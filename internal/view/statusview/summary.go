// Package statusview reports how ManagedResources and Sets stand, down to the stuck pod.
package statusview

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/view"
)

// Summary is a row of the table, and the head of a report.
type Summary struct {
	view.ObjectName
	view.Verdict
	Created metav1.Time `json:"created"`
	// A ManagedResource has these.
	Class       string `json:"class,omitempty"`
	ObjectCount *int   `json:"objectCount,omitempty"`
	// A Set has these.
	Revision int64                 `json:"revision,omitempty"`
	Counts   *graftv1alpha1.Counts `json:"counts,omitempty"`
}

// Summarise goes by the status alone.
func Summarise(of view.Subject) Summary {
	row := Summary{ObjectName: of.Name(), Created: of.Object().GetCreationTimestamp()}
	if set := of.Set; set != nil {
		row.Verdict, row.Counts, row.Revision = view.JudgeSet(set, ""), &set.Status.Counts, view.RevisionNumber(set, set.Status.Revision)
	} else {
		row.Verdict, row.Class, row.ObjectCount = view.VerdictOf(status.Of(of.MR)), of.MR.Class(), new(len(of.MR.Status.Resources))
	}
	return row
}

// List returns a row for each Set, and for each ManagedResource that belongs to none.
func List(ctx context.Context, r *view.Reader, namespace string) ([]Summary, error) {
	subjects, err := r.ListSubjects(ctx, namespace)
	items := []Summary{}
	for _, each := range subjects {
		items = append(items, Summarise(each))
	}
	slices.SortStableFunc(items, func(a, b Summary) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return items, err
}
