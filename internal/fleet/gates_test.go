package fleet

import (
	"errors"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/status"
)

// withApproval puts all but the canary into a stage prod that needs approval.
func (w *world) withApproval() *world {
	w.Set.Spec.Rollout.Stages = append(w.Set.Spec.Rollout.Stages, graftv1alpha1.Stage{Name: "prod", Approval: true})
	return w
}

func (w *world) ship(content string) *world {
	w.content = content
	w.pass()
	w.settle()
	return w
}

// approve answers a stage's present request.
func (w *world) approve(stage string, edits ...func(*graftv1alpha1.ApprovalSpec)) {
	request, name := RequestOf(w.Set, stage), fmt.Sprint("yes", len(w.Gates.Approvals))
	spec := graftv1alpha1.ApprovalSpec{Set: w.Set.Name, Stage: stage, Revision: request.Revision, Request: request.ID}
	for _, edit := range edits {
		edit(&spec)
	}
	w.Gates.Approvals = append(w.Gates.Approvals, graftv1alpha1.Approval{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}, Spec: spec})
}

func byHand(spec *graftv1alpha1.ApprovalSpec)          { spec.Request = "" }
func ignoringWindows(spec *graftv1alpha1.ApprovalSpec) { spec.IgnoreWindows = true }

// freeze denies changes for a day, from now on.
func (w *world) freeze(namespace string) *graftv1alpha1.ChangeWindowSpec {
	w.Gates.Windows = append(w.Gates.Windows, graftv1alpha1.ChangeWindow{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "freeze"},
		Spec:       graftv1alpha1.ChangeWindowSpec{Type: graftv1alpha1.WindowDeny, Until: &metav1.Time{Time: w.Now.Add(24 * time.Hour)}},
	})
	return &w.Gates.Windows[len(w.Gates.Windows)-1].Spec
}

func (w *world) addTarget(name string) {
	w.Targets = append(w.Targets, graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{}}})
}

func (w *world) expectAtRest() {
	GinkgoHelper()
	before := w.Set.Status.DeepCopy()
	Expect(w.after(time.Hour).pass()).To(BeEmpty())
	Expect(w.Set.Status).To(Equal(*before))
}

var _ = Describe("a stage with approval", func() {
	var w *world
	BeforeEach(func() { w = rolledOut().withApproval().ship("2") })

	It("waits without a write or a timer, says for what and since when, and goes on with an Approval", func() {
		Expect(w.ready()).To(And(HaveField("Reason", "AwaitingApproval"), HaveField("Message", ContainSubstring("graft rollout approve web -n  --stage prod"))))
		Expect(w.Set.Status.Waiting).To(HaveValue(Equal(graftv1alpha1.Waiting{Since: metav1.NewTime(w.Now), Stage: "prod"})))
		w.expectAtRest()
		Expect(w.plan().Next()).To(BeZero())

		w.approve("prod")
		Expect(w.pass()).To(Equal("promote prod"))
		w.settle()
		Expect(w.ready().Reason).To(Equal("RolledOut"))
		Expect(RequestOf(w.Set, "prod").ApprovedBy).To(Equal("yes0"))
	})

	It("takes an Approval without a request id that came after the request", func() {
		w.approve("prod", byHand)
		Expect(w.pass()).To(Equal("promote prod"))
	})

	DescribeTable("is not opened by an Approval", func(edit func(*graftv1alpha1.ApprovalSpec)) {
		w.approve("prod", edit)
		w.approve("prod", edit, byHand)
		Expect(w.pass()).To(BeEmpty())
	},
		Entry("of another stage", func(s *graftv1alpha1.ApprovalSpec) { s.Stage = "canary" }),
		Entry("of another Set", func(s *graftv1alpha1.ApprovalSpec) { s.Set = "api" }),
		Entry("of another revision", func(s *graftv1alpha1.ApprovalSpec) { s.Revision = w.Set.Status.StableRevision }),
	)

	DescribeTable("needs a fresh Approval", func(change func()) {
		w.approve("prod")
		w.approve("prod", byHand)
		w.Set.Spec.Rollout.Paused = true
		change()
		w.pass()
		w.Set.Spec.Rollout.Paused = false
		w.settle()
		Expect(w.ready().Reason).To(Equal("AwaitingApproval"))
		Expect(w.child("prod").Annotations[graftv1alpha1.Revision]).To(Equal(w.Set.Status.StableRevision))
		w.approve("prod")
		Expect(w.pass()).To(ContainSubstring("promote prod"))
	},
		Entry("for a newer revision", func() { w.content = "3" }),
		Entry("for a revision that has come back", func() { w.ship("3").content = "2" }),
		Entry("for new values", func() { w.setValue("prod", "a") }),
		Entry("for values that have come back", func() { w.setValue("prod", "a"); w.pass(); w.target("prod").Spec.Values = nil }),
		Entry("for new secret values", func() { w.SecretValues = map[string]SecretValues{"prod": {Copy: "next"}} }),
		Entry("for a new Target", func() { w.addTarget("late") }),
		Entry("for a new Set of the same name", func() { w.Set.UID = "successor" }),
	)

	It("gives a new Target not even the stable revision", func() {
		w.addTarget("late")
		Expect(w.pass()).To(BeEmpty())
	})

	It("keeps its Approval while the template cannot be read", func() {
		w.approve("prod")
		w.Set.Spec.Template.Metadata.Annotations = map[string]string{graftv1alpha1.Irreversible: "yes"}
		Expect(w.pass()).To(BeEmpty())
		Expect(w.ready().Message).To(ContainSubstring(`must be "true" or "false"`))
		w.Set.Spec.Template.Metadata.Annotations = nil
		Expect(w.pass()).To(Equal("promote prod"))
	})
})

var _ = Describe("a freeze", func() {
	var w *world
	BeforeEach(func() {
		w = rolledOut()
		w.Set.Spec.WhenDeselected = graftv1alpha1.Delete
		w.freeze("")
	})

	DescribeTable("holds back, until it ends and with no deadline running,", func(change func(), then string) {
		end := w.Now.Add(24 * time.Hour)
		change()
		Expect(w.pass()).To(BeEmpty())
		Expect(w.ready()).To(And(HaveField("Reason", "OutsideWindow"), HaveField("Message", ContainSubstring("2030-01-02T13:00:00Z"))))
		Expect(w.Set.Status.Waiting.Until.Time).To(Equal(end))
		Expect(w.plan().Next()).To(Equal(end))
		w.expectAtRest()

		w.Now = end
		Expect(w.pass()).To(Equal(then))
		Expect(w.Set.Status.Failed).To(BeZero())
	},
		Entry("a revision", func() { w.content = "2" }, "promote canary"),
		Entry("values", func() { w.setValue("prod", "a") }, "promote prod"),
		Entry("a new Target", func() { w.addTarget("late") }, "create late"),
		Entry("a deselection", func() { w.target("prod").Labels["out"] = "x" }, "remove prod"),
		Entry("the Set's deletion", func() { w.Set.DeletionTimestamp = &metav1.Time{Time: w.Now} }, "remove canary, remove prod"),
	)

	It("lets a child be repaired, and one go that leaves its objects", func() {
		w.Set.Spec.WhenDeselected, w.target("prod").Labels["out"] = graftv1alpha1.Keep, "x"
		w.child("canary").Spec.InjectLabels = map[string]string{"by": "hand"}
		Expect(w.pass()).To(Equal("repair canary, remove prod"))
	})

	It("keeps the confirmation of a deselection", func() {
		w.Policies.Protect, w.target("prod").Labels["out"] = true, "x"
		w.pass()
		w.Set.Annotations = map[string]string{graftv1alpha1.ConfirmDeletion: w.Set.Status.Holds[0].Token}
		Expect([]string{w.pass(), w.pass(), w.after(24 * time.Hour).pass()}).To(Equal([]string{"", "", "remove prod"}))
	})

	It("still binds a Target that one edit has taken out of both it and the Set", func() {
		w.Gates.Windows[0].Spec.TargetSelector.MatchLabels = map[string]string{"stage": "canary"}
		w.Set.Spec.TargetSelector = w.Gates.Windows[0].Spec.TargetSelector
		delete(w.target("canary").Labels, "stage")
		Expect(w.pass()).NotTo(ContainSubstring("canary"))
		Expect(w.after(24 * time.Hour).pass()).To(ContainSubstring("remove canary"))
	})

	It("is assumed for a borrowed Target that has no lender", func() {
		w.Gates, w.content = Gates{}, "2"
		w.target("canary").Spec.KubeconfigSecretRef.From = graftv1alpha1.FromTargets
		Expect(w.pass()).To(BeEmpty())
		Expect(w.Set.Status.Failures).To(ConsistOf(HaveField("Reason", "NotLent")))
	})

	It("is named beside whatever else the Set waits for", func() {
		w.Set.Spec.Rollout.Stages[0].Approval, w.target("prod").Labels["out"] = true, "x"
		Expect(w.ship("2").ready()).To(And(HaveField("Reason", "AwaitingApproval"), HaveField("Message", HaveSuffix("a deletion also waits for a window on Target prod"))))
	})

	It("binds only what it selects", func() {
		w.Gates.Windows[0].Spec.TargetSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "stage", Operator: "DoesNotExist"}}
		Expect(w.ship("2").Set.Status.Waiting.Stage).To(Equal("rest"))
		w.Gates.Windows[0].Spec.SetSelector.MatchLabels = map[string]string{"tier": "data"}
		Expect(w.pass()).To(Equal("promote prod"))
	})

	It("is lifted for one stage by an Approval that ignores windows, but not for a delete", func() {
		w.ship("2").approve("canary")
		Expect(w.pass()).To(BeEmpty())
		w.approve("canary", ignoringWindows)
		Expect(w.pass()).To(Equal("promote canary"))
		w.settle()
		Expect(w.ready().Message).To(ContainSubstring("--stage rest --ignore-windows"))
		w.approve("rest", ignoringWindows)
		w.target("prod").Labels["out"] = "x"
		Expect(w.pass()).To(BeEmpty())
	})

	It("of a lender is not lifted by the tenant's Approval, Allow or labels", func() {
		w.Gates.Windows[0].Spec.Type = graftv1alpha1.WindowAllow
		w.freeze("platform").SetSelector.MatchLabels = map[string]string{"tier": "data"}
		w.Gates.Lenders = map[string]*graftv1alpha1.Target{"canary": {ObjectMeta: metav1.ObjectMeta{Namespace: "platform"}}}
		w.ship("2").approve("canary", ignoringWindows)
		Expect(w.pass()).To(BeEmpty())
		Expect(w.ready().Message).To(And(ContainSubstring("platform/freeze"), Not(ContainSubstring("--ignore-windows"))))
	})

	It("is assumed while the windows cannot be read", func() {
		w.Gates = Gates{Unreadable: errors.New("no right")}
		w.target("prod").Labels["out"] = "x"
		Expect(w.ship("2").pass()).To(BeEmpty())
		Expect(w.ready().Message).To(ContainSubstring("no right"))
	})
})

var _ = DescribeTable("maxConcurrentPercent", func(percent, count, started int) {
	w := newWorld(0)
	w.Set.Spec.Rollout.Stages = []graftv1alpha1.Stage{{Name: "all", MaxConcurrentPercent: int32(percent), MaxConcurrent: int32(count)}}
	for i := range 17 {
		w.addTarget(fmt.Sprint("t", i))
	}
	Expect(w.plan().Actions).To(HaveLen(started))
},
	Entry("rounds down", 25, 0, 4),
	Entry("starts at least one", 1, 0, 1),
	Entry("gives way to a lower count", 50, 2, 2),
	Entry("lowers a count", 11, 5, 2),
)

var _ = DescribeTable("a held prune does not go ahead in a freeze", func(letGo func(*world)) {
	w := rolledOut()
	w.Policies.Protect, w.content = true, "2"
	w.pass()
	w.report("canary", status.Protected, applied("Progressing"))
	w.pass()
	w.freeze("")
	letGo(w)
	Expect(w.pass()).NotTo(ContainSubstring("canary"))
	Expect(w.after(24 * time.Hour).pass()).To(Equal("repair canary"))
},
	Entry("by a confirmation", func(w *world) {
		w.Set.Annotations = map[string]string{graftv1alpha1.ConfirmDeletion: w.Set.Status.Holds[0].Token}
	}),
	Entry("by the end of protect", func(w *world) { w.Set.Spec.Template.Metadata.Annotations = map[string]string{protectKey: "false"} }),
)
