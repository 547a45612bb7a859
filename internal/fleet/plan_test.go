package fleet

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/rollout"
)

var _ = DescribeTable("a canary that has soaked for longer than the deadline does not fail, nor end its soak,",
	func(edit func(*world, *resourcesv1alpha1.ManagedResource)) {
		for _, silent := range []bool{false, true} {
			w := newWorld(time.Hour)
			w.silent, w.Set.Spec.Rollout.MaxFailures = silent, 1
			w.settle()

			edit(w.after(30*time.Minute), w.child("canary"))
			Expect(w.pass()).To(Equal("repair canary"))
			Expect(w.Set.Status.Failed).To(BeZero())
			Expect(w.after(time.Minute).pass()).To(BeEmpty())
			Expect(w.Set.Status.Failed).To(BeZero())

			w.after(time.Minute).settle()
			Expect(w.Set.Status.Stages[0].SoakingUntil.Time).To(BeTemporally("~", noon.Add(time.Hour), time.Second))
		}
	},
	Entry("when it gets keepObjects", func(w *world, _ *resourcesv1alpha1.ManagedResource) {
		w.Set.Spec.Template.Spec.KeepObjects = new(true)
	}),
	Entry("when an edit of it is reverted", func(_ *world, child *resourcesv1alpha1.ManagedResource) {
		child.Spec.InjectLabels = map[string]string{"by": "hand"}
		child.Generation++
	}),
)

var _ = Describe("a plan", func() {
	It("gives a child that was annotated by hand one new deadline to report", func() {
		w := newWorld(time.Hour)
		w.settle()
		w.after(30 * time.Minute).child("canary").Annotations["graft.dev/cascade"] = "allow"
		Expect(w.pass()).To(Equal("repair canary"))
		Expect(w.after(9 * time.Minute).pass()).To(BeEmpty())
		Expect(w.Set.Status.Failed).To(BeZero())
		Expect(w.after(2 * time.Minute).pass()).To(BeEmpty())
		Expect(w.ready().Reason).To(Equal("Halted"))
	})

	It("comes to rest although a webhook undoes every repair", func() {
		w := rolledOut()
		admit := func() { w.child("prod").Spec.InjectLabels = map[string]string{"by": "webhook"} }
		admit()
		generation := w.child("prod").Generation
		w.pass()
		admit()
		w.child("prod").Generation = generation
		again := w.after(time.Hour).plan()
		Expect(again.Actions).To(ConsistOf(HaveField("Child.ObjectMeta", w.child("prod").ObjectMeta)))
		Expect(again.Status(nil).Done).To(BeEquivalentTo(2))
	})

	DescribeTable("never takes a verdict on earlier values",
		func(silent bool, markers int) {
			w := newWorld(0)
			w.silent = silent
			w.settle()
			for _, value := range []string{"a", "b", "a"} {
				w.setValue("canary", value)
				w.setValue("prod", value)
				Expect(w.pass()).To(Equal("promote canary"))
				Expect(w.pass()).To(BeEmpty())
				w.report("canary", status.None)
				Expect(w.pass()).To(Equal("promote prod"))
				w.settle()
				Expect(w.Children).To(HaveEach(HaveField("Spec.Equivalences", HaveLen(markers))))
			}
		},
		Entry("from a graft that echoes its inputs, and writes no marker", false, 0),
		Entry("from one that does not", true, 1),
	)

	It("ends a soak only on a verdict that it has asked for since", func() {
		w := newWorld(time.Minute)
		w.settle()
		Expect(w.after(2 * time.Minute).pass()).To(Equal("recheck canary"))
		Expect(w.child("canary")).To(And(HaveField("Annotations", HaveKey(graftv1alpha1.CheckRequested)), HaveField("Spec.Equivalences", BeEmpty())))
		Expect(w.pass()).To(BeEmpty())
		w.report("canary", status.None)
		Expect(w.pass()).To(Equal("create prod"))
	})

	It("does not end it on a check that claims to be from the future", func() {
		w := newWorld(time.Minute)
		w.pass()
		w.child("canary").Annotations[graftv1alpha1.CheckRequested] = "4000000000"
		w.settle()
		Expect(w.after(2 * time.Minute).pass()).To(Equal("recheck canary"))
	})

	It("takes children with markers as they are, also once their status has an echo", func() {
		w := newWorld(time.Hour)
		w.silent = true
		w.settle()
		w.write(rollout.Recheck(w.child("canary"), noon))
		w.settle()
		stored, until := w.child("canary").DeepCopy(), w.Set.Status.Stages[0].SoakingUntil
		Expect(stored.Spec.Equivalences).To(HaveLen(2))

		w.after(30 * time.Minute).silent = false
		w.report("canary", status.None)
		Expect(w.pass()).To(BeEmpty())
		Expect(w.Set.Status.Stages[0].SoakingUntil).To(Equal(until))

		w.content = "2"
		Expect(w.pass()).To(Equal("promote canary"))
		Expect(w.child("canary").Spec.Equivalences).To(BeEmpty())
	})

	It("only repairs and removes while the template is broken", func() {
		w := rolledOut()
		w.Set.Spec.Template.Metadata.Annotations = map[string]string{"graft.dev/prnue": "first"}
		w.child("canary").Spec.InjectLabels = map[string]string{"by": "hand"}
		w.target("prod").Labels["out"] = "x"
		w.Targets = append(w.Targets, graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Name: "new"}})
		Expect(w.pass()).To(Equal("repair canary, remove prod"))
		Expect(w.ready().Reason).To(Equal("InvalidSpec"))
	})
})

var _ = Describe("the end state", func() {
	It("is where the passes lead, whatever waits now", func() {
		w := rolledOut()
		w.Set.Spec.Rollout.Paused = true
		w.Set.Spec.Template.Spec.InjectLabels = map[string]string{"new": "label"}
		w.target("canary").Labels["out"] = "x"
		ends, err := EndState(w.Snapshot)
		Expect(err).NotTo(HaveOccurred())
		Expect(ends).To(HaveExactElements(
			And(HaveField("Target.Name", "prod"), HaveField("Leaves", false), HaveField("Child.Spec.InjectLabels", HaveKey("new")), HaveField("Child.Status", w.child("prod").Status)),
			And(HaveField("Target.Name", "canary"), HaveField("Leaves", true), HaveField("Child.Spec.KeepObjects", HaveValue(BeTrue()))),
		))
	})

	It("leaves out a child whose Target is gone", func() {
		w := rolledOut()
		w.Targets = slices.Delete(w.Targets, 1, 2)
		Expect(EndState(w.Snapshot)).To(ConsistOf(HaveField("Target.Name", "canary")))
	})

	It("has no departure for a Set that orphans its children", func() {
		w := rolledOut()
		setGoes(w)
		protecting(w)
		Expect(EndState(w.Snapshot)).To(HaveEach(And(HaveField("Leaves", true), HaveField("Child.Annotations", HaveKey(graftv1alpha1.Removal)))))
		orphaning(w)
		Expect(EndState(w.Snapshot)).To(BeEmpty())
	})
})
