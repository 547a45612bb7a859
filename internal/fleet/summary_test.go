package fleet

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
)

func crashes(target string) edit {
	return func(w *world) {
		w.report(target, status.None, resourcesv1alpha1.Condition{
			Type: resourcesv1alpha1.ResourcesHealthy, Status: resourcesv1alpha1.ConditionFalse, Reason: "DeploymentUnhealthy", Message: "its pods crash"})
	}
}

func dies(target string) edit {
	return func(w *world) {
		w.report(target, status.Unreachable, resourcesv1alpha1.Condition{
			Type: resourcesv1alpha1.ResourcesApplied, Status: resourcesv1alpha1.ConditionFalse, Reason: "ApplyFailed", Message: "no answer"})
	}
}

func suspended(target string) edit {
	return func(w *world) {
		w.child(target).Annotations[graftv1alpha1.Suspend] = "[…]"
		observed := w.child(target).Status.ObservedGeneration
		w.report(target, status.Suspension, resourcesv1alpha1.Condition{
			Type: resourcesv1alpha1.ResourcesApplied, Status: resourcesv1alpha1.ConditionProgressing, Reason: "Suspended", Message: "a hotfix"})
		w.child(target).Status.ObservedGeneration = observed
	}
}

func recovers(target string) edit { return func(w *world) { w.report(target, status.None) } }
func shipping(w *world)           { w.content = "2" }
func anHourOn(w *world)           { w.after(time.Hour) }
func joining(w *world) {
	w.Targets = append(w.Targets, graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Name: "new", UID: "n"}})
}

var _ = DescribeTable("after a rollout, Ready says",
	func(reason, message string, edits ...edit) {
		w := rolledOut()
		for _, change := range edits {
			change(w)
			w.pass()
		}
		Expect(w.ready().Reason).To(Equal(reason))
		Expect(w.ready().Message).To(MatchRegexp(message))
		isReady := w.ready().Status == metav1.ConditionTrue
		Expect(isReady).To(Equal(reason == "RolledOut"))
	},
	Entry("when pods crash", "Degraded", `Target canary \(1 of 2\).*its pods crash$`, crashes("canary")),
	Entry("when they still do after the deadline", "Degraded", "Target canary", crashes("canary"), anHourOn),
	Entry("when they do during a pause", "Degraded", "Target prod", pausing, crashes("prod")),
	Entry("when they do while another Target has joined", "Degraded", "Target prod ", crashes("prod"), joining, recovers("new")),
	Entry("when clusters die", "Unreachable", "Targets canary, prod .*no answer", dies("canary"), dies("prod")),
	Entry("when they stay dead", "Unreachable", "Target canary", dies("canary"), anHourOn),
	Entry("when both happen", "Degraded", "Targets canary, prod", dies("canary"), crashes("prod")),
	Entry("when a cluster is back", "RolledOut", "every Target$", dies("canary"), anHourOn, recovers("canary")),
	Entry("when a child is suspended", "Suspended", "Target prod: a hotfix", suspended("prod")),
	Entry("when a Target vanishes", "TargetMissing", "Target prod", func(w *world) { w.Targets = w.Targets[:1] }),
	Entry("when a new Target is starting", "Progressing", "stage rest waits for Target new.*its pods crash", joining, crashes("new")),
	Entry("when that never starts", "Degraded", "Target new", joining, crashes("new"), anHourOn),
	Entry("when new values are starting", "Progressing", "Target canary", func(w *world) { w.setValue("canary", "a") }, crashes("canary")),
	Entry("when a new revision meets a dead cluster", "Progressing", "stage canary waits for Target canary. Target canary: no answer", shipping, dies("canary")),
	Entry("when it meets a Target that no graft serves", "Progressing", "check its Target, which is InvalidKubeconfig: no user", shipping, func(w *world) {
		w.target("canary").Status.Conditions = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionFalse, Reason: "InvalidKubeconfig", Message: "no user"}}
	}),
	Entry("when it fails", "Halted", "undo web --to-stable.*its pods crash", shipping, crashes("canary"), anHourOn),
	Entry("when its canary is suspended", "Progressing", "Target canary: a hotfix", shipping, suspended("canary")),
	Entry("when a stage is misspelt", "RolledOut", "; stage canary selects no Target$", func(w *world) {
		w.Set.Spec.Rollout.Stages[0].Selector.MatchLabels = map[string]string{"stage": "cannary"}
	}),
	Entry("when the template names copies", "RolledOut", "edits of other Secrets do nothing", func(w *world) { w.Set.Spec.Template = w.Set.Status.Revisions[0].Template }),
)

var _ = Describe("a canary that is stopped", func() {
	It("is not on a revision that it never applied, and its forced conditions never count", func() {
		w := rolledOut()
		w.child("canary").Annotations[resourcesv1alpha1.Ignore] = "true"
		w.report("canary", status.None)
		shipping(w)
		for _, actions := range []string{"promote canary", ""} {
			Expect(w.pass()).To(Equal(actions))
			Expect(w.Set.Status.Updated).To(BeZero())
		}
		Expect(AppliedRevision(w.child("canary"))).To(BeEmpty())

		w.report("canary", status.None)
		delete(w.child("canary").Annotations, resourcesv1alpha1.Ignore)
		Expect(w.pass()).To(Equal("repair canary"))
		Expect(w.pass()).To(BeEmpty())
		Expect(w.Set.Status.Done).To(BeZero())
	})

	It("keeps its suspension through a promotion and a repair", func() {
		w := rolledOut()
		suspended("canary")(w)
		shipping(w)
		Expect(w.pass()).To(Equal("promote canary"))
		keepingAll(w)
		Expect(w.pass()).To(Equal("repair canary, repair prod"))
		Expect(w.child("canary").Annotations).To(HaveKey(graftv1alpha1.Suspend))
	})
})
