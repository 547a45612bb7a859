package historyview

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/journal"
)

func TestHistory(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "History")
}

func at(minute int) time.Time { return time.Date(2026, 1, 1, 0, minute, 0, 0, time.UTC) }

func entry(minute int, set, revision, author string, causes ...graftv1alpha1.JournalCause) []graftv1alpha1.JournalEntry {
	spec := graftv1alpha1.JournalEntrySpec{Time: metav1.NewMicroTime(at(minute)), Set: set, Revision: revision, Author: author,
		ManagedResource: graftv1alpha1.JournalSubject{Namespace: "fleet", Name: "child"}}
	for _, cause := range causes {
		spec.Objects = append(spec.Objects, graftv1alpha1.JournalObject{Cause: cause})
	}
	return []graftv1alpha1.JournalEntry{{Spec: spec}}
}

var _ = DescribeTable("the timeline",
	func(query journal.Query, entries []graftv1alpha1.JournalEntry, want ...string) {
		set := graftv1alpha1.ManagedResourceSet{ObjectMeta: metav1.ObjectMeta{Namespace: "fleet", Name: "web"}}
		set.Status.Revisions = []graftv1alpha1.RevisionRecord{
			{Number: 1, Hash: "a", Time: metav1.NewTime(at(10)), Author: "ada", ChangeCause: new("start")},
			{Number: 2, Hash: "b", Time: metav1.NewTime(at(20)), Author: "bob", ChangeCause: new("tidy")},
		}
		targets := []graftv1alpha1.Target{{ObjectMeta: metav1.ObjectMeta{Namespace: "fleet", Name: "eu"}}}
		var got []string
		for _, e := range merge(query, entries, []graftv1alpha1.ManagedResourceSet{set}, targets).Events {
			got = append(got, fmt.Sprintf("%s %d %s/%s %d", e.Type, e.Number, e.Author, e.ChangeCause, len(e.Objects)))
		}
		Expect(got).To(HaveExactElements(want))
	},
	Entry("gives a prune the author and cause of its revision", journal.Query{}, entry(15, "web", "a", "", graftv1alpha1.CauseLeftBundle),
		"Revision 1 ada/start 0", "Intent 1 ada/start 1", "Revision 2 bob/tidy 0"),
	Entry("blames no author for a deselection", journal.Query{Since: at(21)}, entry(25, "web", "b", "bob", graftv1alpha1.CauseDeselected), "Intent 2 / 1"),
	Entry("does not blame who brought a revision back later", journal.Query{Since: at(21)}, entry(5, "web", "b", "", graftv1alpha1.CauseLeftBundle), "Intent 0 / 1"),
	Entry("keeps an entry's own author, and parts its causes", journal.Query{Name: "child"},
		entry(5, "", "", "eve", graftv1alpha1.CauseLeftBundle, graftv1alpha1.CauseUnreferenced, graftv1alpha1.CauseLeftBundle), "Intent 0 eve/ 2", "Intent 0 / 1"),
	Entry("has the revisions of a Set that selects the Target", journal.Query{Target: "eu", Since: at(11)}, nil, "Revision 2 bob/tidy 0"),
	Entry("has none for another Target", journal.Query{Target: "us"}, nil),
)
