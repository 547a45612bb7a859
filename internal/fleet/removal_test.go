package fleet

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/rollout"
)

type edit = func(*world)

func deleting(w *world)      { w.Set.Spec.WhenDeselected = graftv1alpha1.Delete }
func pausing(w *world)       { w.Set.Spec.Rollout.Paused = true }
func deselecting(w *world)   { w.target("prod").Labels["out"] = "x" }
func reselecting(w *world)   { delete(w.target("prod").Labels, "out") }
func protecting(w *world)    { w.annotateTemplate(protectKey, "true") }
func byDefault(w *world)     { w.Policies.Protect = true }
func keepingAll(w *world)    { w.Set.Spec.Template.Spec.KeepObjects = new(true) }
func setGoes(w *world)       { w.Set.DeletionTimestamp = &metav1.Time{Time: w.Now} }
func targetGoes(w *world)    { w.target("prod").DeletionTimestamp = &metav1.Time{Time: w.Now} }
func childGoes(w *world)     { w.child("prod").DeletionTimestamp = &metav1.Time{Time: w.Now} }
func crdGoes(w *world)       { w.DefinitionTerminating = true }
func namespaceGoes(w *world) { w.NamespaceTerminating = true }
func orphaning(w *world)     { w.Set.Finalizers = []string{metav1.FinalizerOrphanDependents} }
func aPass(w *world)         { w.pass() }
func onRemovalDelete(w *world) {
	w.target("prod").Annotations = map[string]string{graftv1alpha1.OnRemoval: "Delete"}
}

func discovered(w *world) {
	owner := &metav1.ObjectMeta{Name: "all"}
	w.target("prod").OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.DiscoveryKind))}
}

func narrowing(w *world) {
	w.Set.Spec.TargetSelector.MatchLabels = map[string]string{"stage": "canary"}
}
func widening(w *world) { w.Set.Spec.TargetSelector = metav1.LabelSelector{} }
func resuming(w *world) { w.Set.Spec.Rollout.Paused = false }

func confirming(w *world) {
	GinkgoHelper()
	w.pass()
	Expect(w.ready()).To(And(HaveField("Reason", "DeletionPending"), HaveField("Message", ContainSubstring(w.Set.Status.Holds[0].Token))))
	w.Set.Annotations = map[string]string{graftv1alpha1.ConfirmDeletion: "other, " + w.Set.Status.Holds[0].Token}
}

func (w *world) annotateTemplate(key, value string) {
	metadata := metav1.ObjectMeta{Annotations: w.Set.Spec.Template.Metadata.Annotations}
	metav1.SetMetaDataAnnotation(&metadata, key, value)
	w.Set.Spec.Template.Metadata.Annotations = metadata.Annotations
}

// fate is what the child's own controller would do with the objects on prod.
func (w *world) fate() string {
	child := w.child("prod")
	if child.DeletionTimestamp == nil {
		return "stay"
	}
	departure := protect.DecideDeparture(child, protect.Circumstances{SetExists: true})
	return map[protect.Disposal]string{protect.AwaitSet: "wait", protect.Release: "are released", protect.Delete: "are deleted"}[departure.Disposal]
}

var _ = DescribeTable("the objects on a Target",
	func(fate string, edits ...edit) {
		w := rolledOut()
		for _, change := range edits {
			change(w)
		}
		w.pass()
		Expect(w.fate()).To(Equal(fate))
	},
	Entry("when it is deselected", "are released", deselecting),
	Entry("when it is deselected under Delete", "are deleted", deleting, deselecting),
	Entry("when it is deselected under Delete with keepObjects", "are released", deleting, keepingAll, deselecting),
	Entry("when it is selected again while they are being deleted", "are released", deleting, deselecting, aPass, reselecting),
	Entry("when the child is deleted by hand", "are released", deleting, childGoes),
	Entry("when the child is deleted by hand during a pause", "are released", deleting, pausing, childGoes),

	Entry("when it is deselected during a pause", "stay", pausing, deselecting),
	Entry("when it is deselected under Delete during a pause", "stay", deleting, pausing, deselecting),
	Entry("when its child is deleted too", "wait", deleting, pausing, deselecting, childGoes),
	Entry("when it is deleted during a pause", "are released", pausing, targetGoes),
	Entry("when it is deleted under Delete during a pause", "stay", deleting, pausing, targetGoes),
	Entry("when it is removed with an order to delete during a pause", "are deleted", pausing, onRemovalDelete, targetGoes),

	Entry("when it was discovered, and its labels change", "are released", deleting, discovered, aPass, deselecting),
	Entry("when it was discovered, and its labels change before the Set has seen it", "are released", deleting, discovered, deselecting),
	Entry("when it was discovered, and is deleted", "are released", deleting, discovered, aPass, onRemovalDelete, targetGoes),
	Entry("when it was discovered, and the selector is edited", "are deleted", deleting, discovered, aPass, narrowing),
	Entry("when it was discovered, and both change during a pause", "are released", deleting, discovered, aPass, pausing, deselecting, aPass, narrowing, aPass, resuming),
	Entry("when it was discovered, and a wider selector had kept it until an edit", "are deleted", deleting, discovered, aPass, widening, aPass, deselecting, aPass, narrowing),
	Entry("when it was discovered, and the Set is deleted", "are deleted", deleting, discovered, aPass, setGoes),
	Entry("when it was discovered, and the Set is deleted after its labels changed", "are released", deleting, discovered, aPass, deselecting, setGoes),

	Entry("when the Set is deleted", "are deleted", setGoes),
	Entry("when a paused Set is deleted", "are deleted", pausing, setGoes),
	Entry("when the Set is deleted in the foreground", "are deleted", setGoes, childGoes),
	Entry("when the Set is deleted just after a deselection", "are released", deselecting, setGoes),
	Entry("when the Set is deleted with orphans", "stay", orphaning, setGoes),
	Entry("when it orphans a child that was deleted by hand", "are released", childGoes, orphaning, setGoes),
	Entry("when the namespace takes the child first", "wait", namespaceGoes, childGoes),
	Entry("when the namespace takes the Target first", "stay", namespaceGoes, targetGoes),
	Entry("when the namespace has taken all", "are deleted", namespaceGoes, childGoes, targetGoes, aPass, func(w *world) { setGoes(w.after(time.Minute)) }),
	Entry("when the Sets' CRD is deleted", "are released", protecting, crdGoes, setGoes),
	Entry("when the Targets' CRD is deleted", "are released", deleting, pausing, crdGoes, targetGoes),

	Entry("under protect, when it is deselected under Keep", "are released", protecting, deselecting),
	Entry("under protect, when it is deselected", "stay", protecting, deleting, deselecting),
	Entry("under protect by default", "stay", byDefault, deleting, deselecting),
	Entry("under a misspelt protect", "stay", func(w *world) { w.annotateTemplate(protectKey, "yes") }, deleting, deselecting),
	Entry("without protect in spite of the default", "are deleted", byDefault, func(w *world) { w.annotateTemplate(protectKey, "false") }, deleting, deselecting),
	Entry("under protect, when it is removed with an order to delete", "stay", protecting, onRemovalDelete, targetGoes),
	Entry("under protect, once a deselection is confirmed", "are deleted", protecting, deleting, deselecting, confirming),
	Entry("under protect, with the token of an earlier deselection", "stay", protecting, deleting, deselecting, confirming, reselecting, aPass, deselecting),
	Entry("under protect, with the token of an earlier child", "stay", protecting, deleting, deselecting, confirming, func(w *world) { w.child("prod").UID = "next" }),
	Entry("under protect, with a deselection's token when the Set is deleted", "stay", protecting, deleting, deselecting, confirming, setGoes),
	Entry("under protect, when the Set is deleted", "stay", protecting, setGoes),
	Entry("under protect, when the namespace is deleted", "wait", protecting, namespaceGoes, childGoes, setGoes),
	Entry("under protect, once the Set's deletion is confirmed", "are deleted", protecting, setGoes, confirming),
	Entry("under protect, when a held deletion gets keepObjects", "are released", protecting, setGoes, aPass, keepingAll),
)

var _ = Describe("a removal", func() {
	It("keeps its token while the delete fails", func() {
		w := rolledOut()
		for _, change := range []edit{protecting, deleting, deselecting, confirming} {
			change(w)
		}
		w.Set.Status = w.plan().Status(nil)
		w.Set.ResourceVersion = "later"
		Expect(w.pass()).To(Equal("remove prod"))
		w.pass()
		Expect(w.Set.Status.Holds).To(BeEmpty())
	})

	It("that waits for a pause keeps the Set from being ready", func() {
		w := rolledOut()
		pausing(w)
		deselecting(w)
		w.pass()
		Expect(w.ready()).To(And(HaveField("Reason", "Paused"), HaveField("Message", ContainSubstring("Target prod"))))
	})

	It("that was cut off leaves no mark on a child that is wanted again", func() {
		w := rolledOut()
		deselecting(w)
		w.write(w.plan().Actions[0].Child)
		reselecting(w)
		Expect(w.pass()).To(Equal("repair prod"))
		Expect(w.child("prod")).To(And(HaveField("Annotations", Not(HaveKey(graftv1alpha1.Removal))), HaveField("Spec.KeepObjects", BeNil())))
	})
})

var _ = Describe("a Set from a dump", func() {
	It("adopts the children that name its old UID, and waits for those that are being collected", func() {
		w := rolledOut()
		w.Set.UID, w.Set.Status = "new", graftv1alpha1.ManagedResourceSetStatus{}
		childGoes(w)
		Expect(w.pass()).To(Equal("repair canary"))
		Expect(w.child("canary").OwnerReferences).To(ConsistOf(HaveField("UID", w.Set.UID)))
		Expect(w.Set.Status.Failed).To(BeZero())
	})

	It("does not go past a canary that no one has judged yet", func() {
		w := newWorld(0)
		w.Set.Spec.Rollout.MaxFailures = 1
		w.pass()
		w.after(time.Hour).child("canary").CreationTimestamp = metav1.NewTime(w.Now)
		Expect(w.after(time.Hour).pass()).To(Equal("repair canary"))
		Expect(w.pass()).To(BeEmpty())
	})
})

var _ = Describe("the policy protect", func() {
	It("reaches and leaves all children at once, and is no revision", func() {
		w := rolledOut()
		pausing(w)
		revision := w.Set.Status.Revision
		protecting(w)
		Expect(w.pass()).To(Equal("repair canary, repair prod"))
		Expect(w.Children).To(HaveEach(HaveField("Annotations", HaveKeyWithValue(protectKey, "true"))))
		Expect(w.Set.Status.Revisions).To(ConsistOf(And(HaveField("Hash", revision), HaveField("Template.Metadata.Annotations", HaveKey(protectKey)))))

		w.Set.Spec.Template.Metadata.Annotations = nil
		w.settle()
		Expect(w.Children).To(HaveEach(HaveField("Annotations", Not(HaveKey(protectKey)))))
		Expect(TemplateOf(w.Set, w.Set.Status.Revisions[0]).Metadata).To(BeZero())
	})

	It("outlives an undo", func() {
		w := rolledOut()
		first := w.Set.Status.Revisions[0]
		protecting(w)
		w.Set.Spec.Template = TemplateOf(w.Set, first)
		Expect(w.Set.Spec.Template.Metadata.Annotations).To(HaveKeyWithValue(protectKey, "true"))
		Expect(rollout.Revise(w.Set, []string{"1"}).Hash).To(Equal(first.Hash))
	})

	Describe("on a prune", func() {
		var w *world
		holds := func(target string) {
			w.report(target, status.Protected, resourcesv1alpha1.Condition{Type: resourcesv1alpha1.ResourcesApplied, Status: resourcesv1alpha1.ConditionProgressing})
		}
		isConfirmed := func(target string) bool { return protect.Confirms(w.child(target), protect.Token(w.child(target))) }
		BeforeEach(func() {
			w = rolledOut()
			protecting(w)
			w.setValue("canary", "a")
			w.content = "2"
			w.pass()
			holds("canary")
			confirming(w)
			Expect(w.Set.Status.Holds).To(ConsistOf(And(HaveField("Cause", graftv1alpha1.HoldPrune), HaveField("Target", "canary"))))
			Expect(w.pass()).To(Equal("repair canary"))
			Expect(isConfirmed("canary")).To(BeTrue())
		})

		It("takes one confirmation for the whole rollout", func() {
			w.report("canary", status.None)
			Expect(w.pass()).To(Equal("promote prod"))
			holds("prod")
			w.pass()
			Expect(isConfirmed("prod")).To(BeTrue())
		})

		DescribeTable("asks again",
			func(changes ...edit) {
				for _, change := range changes {
					w.settle()
					change(w)
					w.pass()
				}
				holds("canary")
				w.pass()
				Expect(isConfirmed("canary")).To(BeFalse())
			},
			Entry("for a revision that comes back", func(w *world) { w.content = "1" }, func(w *world) { w.content = "2" }),
			Entry("for other values", func(w *world) { w.setValue("canary", "b") }),
			Entry("for values that come back", func(w *world) { w.setValue("canary", "b") }, func(w *world) { w.setValue("canary", "a") }),
		)

		It("does not confirm what an edit of the child has caused", func() {
			w.settle()
			w.child("prod").Spec.SecretRefs = nil
			w.child("prod").Generation++
			holds("prod")
			w.pass()
			Expect(w.child("prod").Annotations).NotTo(HaveKey(graftv1alpha1.ConfirmDeletion))
		})
	})
})

var _ = It("gives each revision its own change-cause or none, and its author only", func() {
	w := rolledOut()
	ship := func(content string) {
		w.content = content
		w.settle()
	}
	history := func() (lines []string) {
		for _, record := range w.Set.Status.Revisions {
			lines = append(lines, strings.TrimSpace(fmt.Sprint(record.Number, " ", ChangeCause(w.Set, record), " ", record.Author)))
		}
		return lines
	}
	w.annotateTemplate(changeCauseKey, "fix")
	ClaimAuthorOf(w.Set, "ann", rollout.Revise(w.Set, []string{"2"}).Hash)
	ship("2")
	ship("3")
	w.annotateTemplate(changeCauseKey, "feature")
	ship("4")
	Expect(history()).To(Equal([]string{"1", "2 fix ann", "3", "4 feature"}))

	w.annotateTemplate(changeCauseKey, "fix")
	ship("3")
	Expect(history()).To(Equal([]string{"1", "2 fix ann", "4 feature", "5"}))

	By("reading records that have only their template")
	w.Set.Status.Revisions = []graftv1alpha1.RevisionRecord{{Number: 1, Hash: "a", Template: w.Set.Spec.Template}, {Number: 2, Hash: "b", Template: w.Set.Spec.Template}}
	Expect(history()).To(Equal([]string{"1 fix", "2"}))
})
