package fleet

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
)

const pastDeadline = 11 * time.Minute

var sick = resourcesv1alpha1.Condition{Type: resourcesv1alpha1.ResourcesHealthy, Status: resourcesv1alpha1.ConditionFalse, Message: "it crashes"}

func applied(is resourcesv1alpha1.ConditionStatus) resourcesv1alpha1.Condition {
	return resourcesv1alpha1.Condition{Type: resourcesv1alpha1.ResourcesApplied, Status: is}
}

// try gives the canary a revision that makes it unhealthy.
func (w *world) try(content string) *world {
	GinkgoHelper()
	w.content = content
	Expect(w.pass()).To(Equal("promote canary"))
	w.report("canary", status.None, sick)
	w.pass()
	return w
}

// confirm lets the deadline pass, and has the canary answer that it is still unhealthy.
func (w *world) confirm() *world {
	GinkgoHelper()
	Expect(w.after(pastDeadline).pass()).To(Equal("recheck canary"))
	Expect(w.after(time.Second).pass()).To(BeEmpty())
	Expect(w.Set.Status.Failed).To(BeEquivalentTo(1))
	Expect(w.ready().Reason).To(Equal("Progressing"))
	w.report("canary", status.None, sick)
	return w
}

var _ = Describe("onFailure Rollback", func() {
	var w *world
	BeforeEach(func() {
		w = rolledOut()
		w.Set.Spec.Rollout.OnFailure = graftv1alpha1.OnFailureRollback
	})

	It("takes a bad canary back past every gate, stores that first, and stays there", func() {
		w.try("bad").confirm().freeze("")
		w.Set.Spec.Rollout.Stages[0].Approval = true
		plan := w.plan()
		intent, isNeeded := plan.Intent()
		Expect([]any{isNeeded, intent.RejectedRevision, plan.Actions[0].Rollback}).To(Equal([]any{true, w.Set.Status.Revision, intent.Rollback}))

		Expect(w.pass()).To(Equal("promote canary"))
		stable := w.Set.Status.StableRevision
		Expect(w.child("canary").Annotations).To(And(HaveKeyWithValue(graftv1alpha1.Revision, stable), HaveKeyWithValue(graftv1alpha1.RolledBack, stable),
			HaveKey(graftv1alpha1.Reverting), Not(HaveKey(graftv1alpha1.OnTrial))))
		w.Gates = Gates{}
		w.settle()
		Expect(w.ready()).To(And(HaveField("Reason", "RolledBack"), HaveField("Message", And(ContainSubstring("rollout retry web"), HaveSuffix("it crashes")))))
		Expect(w.Set.Status.StableRevision).To(Equal(stable))
		w.expectAtRest()
	})

	It("goes on with a rollback of which only the intent was stored", func() {
		w.Set.Status, _ = w.try("bad").confirm().plan().Intent()
		w.report("canary", status.None)
		Expect(w.plan().NewRollback()).To(BeNil())
		Expect(w.pass()).To(Equal("promote canary"))
	})

	It("tries again once for a retry, and for a newer revision", func() {
		w.try("bad").confirm().settleBack()
		w.Set.Annotations = map[string]string{graftv1alpha1.Retry: RetryMark(w.Set.Status.Rollback)}
		w.try("bad").confirm().settleBack()
		w.expectAtRest()
		Expect(w.ship("2").ready().Reason).To(Equal("RolledOut"))
		Expect(w.child("canary").Annotations).NotTo(Or(HaveKey(graftv1alpha1.Reverting), HaveKey(graftv1alpha1.RolledBack)))
	})

	It("gives a new Target the stable revision meanwhile", func() {
		w.try("bad").confirm().settleBack()
		w.addTarget("late")
		w.settle()
		Expect(w.child("late").Annotations[graftv1alpha1.Revision]).To(Equal(w.Set.Status.StableRevision))
	})

	It("takes no new values past a gate", func() {
		w.Set.Spec.Rollout.Stages[0].Selector.MatchLabels = nil
		w.content = "bad"
		w.pass()
		w.report("canary", status.None, sick)
		w.report("prod", status.None)
		w.freeze("")
		w.setValue("prod", "new")
		Expect(w.confirm().pass()).To(Equal("promote canary"))
		w.report("canary", status.None)
		Expect(w.after(24 * time.Hour).pass()).To(Equal("promote prod"))
		Expect(w.child("prod").Annotations).To(HaveKey(graftv1alpha1.Reverting))
	})

	It("takes no secret values past a gate that only the stable revision uses", func() {
		w.SecretValues = map[string]SecretValues{"canary": {Copy: "first"}}
		w.settle()
		w.content = "bad"
		w.WithoutSecretValues = []string{w.plan().Revision.Hash}
		w.try("bad").freeze("")
		w.SecretValues["canary"] = SecretValues{Copy: "rotated"}
		Expect(w.confirm().pass()).To(BeEmpty())
		Expect(w.ready()).To(And(HaveField("Reason", "RolledBack"), HaveField("Message", ContainSubstring("Target canary is not well while it waits"))))
	})

	It("still spares what the rejected revision added, if a newer one comes before the canary has gone back", func() {
		Expect(w.try("bad").confirm().pass()).To(Equal("promote canary"))
		w.content = "2"
		Expect(w.pass()).To(Equal("promote canary"))
		Expect(w.child("canary").Annotations).To(HaveKey(graftv1alpha1.Reverting))
	})

	It("gives a canary that was suspected, and was well, its time for a later repair", func() {
		w.try("2").confirm().settle()
		w.after(time.Hour).Set.Spec.Template.Spec.KeepObjects = new(true)
		w.pass()
		w.pass()
		Expect(w.Set.Status.Failed).To(BeZero())
	})

	It("works without stages", func() {
		w.Set.Spec.Rollout.Stages, w.content = nil, "bad"
		w.pass()
		w.report("canary", status.None, sick)
		w.report("prod", status.None)
		Expect(w.confirm().pass()).To(Equal("promote canary, promote prod"))
	})

	It("goes on if the canary turns out to have recovered while no graft looked", func() {
		w.try("2").confirm().report("canary", status.None)
		Expect(w.pass()).To(Equal("promote prod"))
	})

	It("gives a canary a whole deadline after an outage", func() {
		w.try("2").after(time.Minute).report("canary", status.Unreachable, applied("False"))
		Expect(w.after(time.Hour).pass()).To(BeEmpty())
		w.report("canary", status.None, sick)
		Expect(w.after(9 * time.Minute).pass()).To(BeEmpty())
		Expect(w.plan().Next()).To(Equal(w.Now.Add(time.Minute + time.Second)))
	})

	DescribeTable("halts, and says why, when", func(fail func(), why string) {
		fail()
		Expect(w.after(pastDeadline).pass()).To(BeEmpty())
		Expect(w.ready()).To(And(HaveField("Reason", "Halted"), HaveField("Message", ContainSubstring(why))))
		w.expectAtRest()
	},
		Entry("the cluster is unreachable", func() { w.try("2").report("canary", status.Unreachable, applied("False")) }, "only unreachable"),
		Entry("it is suspended", func() { w.try("2").report("canary", status.Suspension, applied("Progressing")) }, "suspended"),
		Entry("no graft reports", func() { w.content = "2"; w.pass() }, "only unreachable"),
		Entry("no graft answers the last check", func() { w.try("bad").after(pastDeadline).pass() }, "only unreachable"),
		Entry("there is no stable revision", func() { w.try("bad").Set.Status.StableRevision = "" }, "there is no stable revision"),
		Entry("it is paused", func() { w.try("bad").Set.Spec.Rollout.Paused = true }, "paused"),
		Entry("an older graft serves the canary", func() { w.silent = true; w.try("bad") }, "older graft"),
		Entry("the manifests say so", func() { w.harm = "changed a definition"; w.try("bad") }, "on Target canary, revision 2 changed a definition"),
		Entry("a revision on the way was irreversible", func() {
			w.Set.Spec.Template.Metadata.Annotations = map[string]string{graftv1alpha1.Irreversible: "true"}
			w.try("bad").Set.Spec.Template.Metadata.Annotations = nil
			w.try("worse")
		}, "revision 2 has the annotation graft.dev/irreversible"),
		Entry("a revision on the way is no longer known", func() {
			for i := range 6 {
				w.try(fmt.Sprint("bad", i))
			}
		}, "may have had revision 2"),
	)
})

func (w *world) settleBack() {
	GinkgoHelper()
	Expect(w.pass()).To(Equal("promote canary"))
	w.settle()
	Expect(w.ready().Reason).To(Equal("RolledBack"))
}
