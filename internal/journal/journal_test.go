package journal

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

func TestJournal(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	RunSpecs(t, "Journal")
}

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func intentIn(namespace string, names ...string) graftv1alpha1.JournalEntrySpec {
	intent := graftv1alpha1.JournalEntrySpec{}
	if namespace != "" {
		intent.ManagedResource = graftv1alpha1.JournalSubject{Namespace: namespace, Name: "web"}
	}
	for _, name := range names {
		intent.Objects = append(intent.Objects, graftv1alpha1.JournalObject{
			APIVersion: "v1", Kind: "ConfigMap", Name: name, UID: "uid", Action: graftv1alpha1.ActionDelete, Cause: graftv1alpha1.CauseLeftBundle})
	}
	return intent
}

var _ = It("a whole bundle of the longest names is split into entries that etcd takes", func() {
	intent := intentIn("shop", strings.Fields(strings.Repeat(strings.Repeat("n", 253)+" ", 5001))...)
	intent.Time = metav1.NewMicroTime(noon)
	names, total := map[string]bool{}, 0
	for _, entry := range split(intent, "graft") {
		Expect(json.Marshal(entry)).To(WithTransform(func(text []byte) int { return len(text) }, BeNumerically("<", 512<<10)))
		Expect(validation.IsDNS1123Subdomain(entry.Name)).To(BeEmpty())
		Expect(summarize(entry)).To(Equal(summary{entry.Name, noon, len(entry.Spec.Objects)}))
		names[entry.Name], total = true, total+len(entry.Spec.Objects)
	}
	Expect(names).To(HaveLen(11))
	Expect(total).To(Equal(5001))
})

var _ = DescribeTable("retention removes",
	func(l limits, want ...string) {
		entries := []summary{{"older", noon.Add(-2 * time.Hour), 1}, {"new", noon, 10}, {"old", noon.Add(-time.Hour), 10}}
		var removed []string
		for _, entry := range l.surplus(entries, noon) {
			removed = append(removed, entry.name)
		}
		Expect(removed).To(HaveExactElements(want))
	},
	Entry("nothing within the limits", limits{2 * time.Hour, size{3, 21}}),
	Entry("what is too old", limits{90 * time.Minute, size{3, 21}}, "older"),
	Entry("the oldest of too many entries", limits{2 * time.Hour, size{1, 21}}, "old", "older"),
	Entry("the oldest of too many objects, with no gap", limits{2 * time.Hour, size{3, 11}}, "old", "older"),
)

var _ = DescribeTable("a query",
	func(query Query, objects int) {
		entry := graftv1alpha1.JournalEntry{Spec: intentIn("shop", "a", "b")}
		entry.Spec.Time, entry.Spec.Set, entry.Spec.Target = metav1.NewMicroTime(noon), "site", "eu"
		cut, picked := query.pick(entry)
		Expect(picked).To(Equal(objects > 0))
		if picked {
			Expect(cut.Spec.Objects).To(HaveLen(objects))
		}
	},
	Entry("picks by the ManagedResource", Query{Name: "web", Target: "eu", Since: noon}, 2),
	Entry("picks by the Set", Query{Name: "site"}, 2),
	Entry("cuts other objects", Query{Object: func(o graftv1alpha1.JournalObject) bool { return o.Name == "b" }}, 1),
	Entry("skips an entry without the object", Query{Object: func(graftv1alpha1.JournalObject) bool { return false }}, 0),
	Entry("skips another name", Query{Name: "db"}, 0),
	Entry("skips another Target", Query{Target: "us"}, 0),
	Entry("skips what is older", Query{Since: noon.Add(time.Second)}, 0),
)
