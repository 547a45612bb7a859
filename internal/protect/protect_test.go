package protect

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
)

func TestProtect(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "protect")
}

type resource = resourcesv1alpha1.ManagedResource

func with(edits ...func(*resource)) *resource {
	mr := &resource{ObjectMeta: metav1.ObjectMeta{UID: "uid", Generation: 1}}
	for _, edit := range edits {
		edit(mr)
	}
	return mr
}

func deleted(mr *resource) { mr.DeletionTimestamp = &metav1.Time{} }
func kept(mr *resource)    { mr.Spec.KeepObjects = new(true) }
func marked(mr *resource)  { MarkRemoval(mr, graftv1alpha1.CauseDeselected) }
func copied(mr *resource)  { mr.UID = "another" }

func child(mr *resource) {
	mr.OwnerReferences = []metav1.OwnerReference{{APIVersion: graftv1alpha1.GroupVersion.String(), Kind: graftv1alpha1.SetKind, Controller: new(true)}}
}

var _ = DescribeTable("the objects of a ManagedResource that leaves",
	func(mr *resource, seen Circumstances, disposal Disposal, cause string) {
		Expect(DecideDeparture(mr, seen)).To(Equal(Departure{disposal, graftv1alpha1.JournalCause(cause), disposal == Delete && SetOf(mr) != nil}))
	},
	Entry("go with it", with(deleted), Circumstances{}, Delete, "ManagedResourceDeleted"),
	Entry("stay with keepObjects", with(deleted, child, marked, kept), Circumstances{}, Release, "Deselected"),
	Entry("stay when a CRD goes", with(deleted, child, marked), Circumstances{DefinitionTerminating: true}, Release, "DefinitionDeleted"),
	Entry("go on its Set's word, also after the Set", with(deleted, child, marked), Circumstances{}, Delete, "Deselected"),
	Entry("wait for that word", with(deleted, child), Circumstances{SetExists: true}, AwaitSet, "ManagedResourceDeleted"),
	Entry("stay if its Set is unknown", with(deleted, child), Circumstances{}, Release, "SetUnknown"),
	Entry("stay if the word was to another", with(deleted, child, marked, copied), Circumstances{}, Release, "SetUnknown"),
	Entry("go after an edit of the class", with(), Circumstances{ClassEdited: true}, Delete, "ClassChanged"),
	Entry("stay if that may name the same cluster", with(), Circumstances{ClassEdited: true, MayBeSameCluster: true}, Release, "ClassChanged"),
	Entry("stay after a change of the flag", with(), Circumstances{}, Release, "NoLongerServed"),
	Entry("wait for the Set to repair a child's class", with(child, marked), Circumstances{ClassEdited: true, SetExists: true}, AwaitSet, "ClassChanged"),
)

var _ = DescribeTable("a class counts as edited",
	func(placement, finalizerClass string, want bool) {
		mr := with()
		mr.Annotations = map[string]string{graftv1alpha1.Placement: placement}
		mr.Spec.Class, mr.Finalizers = new("seed"), []string{resourcesv1alpha1.Finalizer(finalizerClass)}
		Expect(ClassWasEdited(mr)).To(Equal(want))
	},
	Entry("if it was served as another", Placement("resources", "cluster"), "resources", true),
	Entry("not if it was served as this one, under *", Placement("seed", ""), "resources", false),
	Entry("without a record, if the finalizer names another", "", "shoot", true),
	Entry("but not for the default finalizer alone", "", "resources", false),
)

var _ = It("gives a token that confirms no later deletion", func() {
	token := func(secrets string, edits ...func(*resource)) string {
		return TokenAt(with(edits...), status.Inputs{Secrets: secrets})
	}
	edited := func(mr *resource) { mr.Generation++ }
	filled := func(mr *resource) { mr.Annotations = map[string]string{graftv1alpha1.Values: "{}"} }
	Expect(token("1")).NotTo(BeElementOf(token("2"), token("1", edited), token("1", filled), token("1", copied), token("1", deleted)))
	Expect(token("1", deleted)).To(Equal(token("2", deleted)))

	confirmed := &metav1.ObjectMeta{Annotations: map[string]string{graftv1alpha1.ConfirmDeletion: "ab, cd"}}
	Expect([]bool{Confirms(confirmed, "cd"), Confirms(confirmed, "c"), Confirms(with(), "")}).To(Equal([]bool{true, false, false}))
})
