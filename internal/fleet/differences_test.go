package fleet

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/status"
)

// differing has rolled out a patch for the Targets with the label small, which none has, and secret values.
func differing() *world {
	w := newWorld(0)
	w.Set.Spec.Patches = []graftv1alpha1.Patch{{
		TargetSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"small": "yes"}}, Object: graftv1alpha1.ObjectSelector{Name: "data"}, Omit: true,
	}}
	w.SecretValues = map[string]SecretValues{"canary": {Copy: "c1"}, "prod": {Copy: "p1"}}
	w.settle()
	return w.after(time.Hour)
}

var _ = Describe("differences between clusters", func() {
	DescribeTable("wait for their stage, and are repaired as they were,",
		func(change func(w *world, target string), key string, want OmegaMatcher) {
			w := differing()
			before := w.child("prod").Annotations[key]
			change(w, "canary")
			change(w, "prod")
			Expect(w.pass()).To(Equal("promote canary"))
			w.child("prod").Spec.SecretRefs = nil
			Expect(w.pass()).To(Equal("repair prod"))
			Expect(w.child("prod").Annotations[key]).To(Equal(before))
			w.settle()
			Expect(w.child("prod").Annotations).To(HaveKeyWithValue(key, want))
			Expect(w.Set.Status.Revisions).To(HaveLen(1))
		},
		Entry("for a label that a patch selects", func(w *world, t string) { w.target(t).Labels["small"] = "yes" }, graftv1alpha1.Patches, ContainSubstring("omit")),
		Entry("for new secret values", func(w *world, t string) { w.SecretValues[t] = SecretValues{Copy: t} }, graftv1alpha1.SecretValues, Equal("prod")),
		Entry("for secret values that are taken away", func(w *world, t string) { delete(w.SecretValues, t) }, graftv1alpha1.SecretValues, BeEmpty()),
	)

	It("start nothing for another label", func() {
		w := differing()
		w.target("prod").Labels["other"] = "yes"
		Expect(w.pass()).To(BeEmpty())
	})

	It("make a revision of patches, and go with it", func() {
		w := differing()
		w.target("canary").Labels["small"] = "yes"
		w.settle()
		w.Set.Spec.Patches = nil
		w.settle()
		Expect(w.child("canary").Annotations).NotTo(HaveKey(graftv1alpha1.Patches))
		Expect(w.Set.Status.Revisions).To(HaveExactElements(HaveField("Patches", HaveLen(1)), HaveField("Patches", BeEmpty())))
	})

	It("give a new Target the stable revision's patches and its secret values", func() {
		w := differing()
		w.Set.Spec.Patches = nil
		w.WithoutSecretValues = []string{w.plan().Revision.Hash}
		w.Targets = append(w.Targets, graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Name: "new", Labels: map[string]string{"small": "yes"}}})
		w.SecretValues["new"] = SecretValues{Copy: "n1"}
		Expect(w.pass()).To(Equal("promote canary, create new"))
		Expect(w.child("new").Annotations).To(And(HaveKey(graftv1alpha1.Patches), HaveKeyWithValue(graftv1alpha1.SecretValues, "n1")))
		Expect(w.child("canary").Annotations[graftv1alpha1.SecretValues]).To(BeEmpty())
	})

	It("fail a Target whose secret values cannot be read, which keeps its own and is still safeguarded", func() {
		w := differing()
		w.SecretValues["canary"] = SecretValues{Problem: &graftv1alpha1.Failure{Reason: "CannotReadSecret", Message: "it is gone"}}
		w.content, w.Set.Spec.Template.Spec.KeepObjects = "2", new(true)
		Expect(w.pass()).To(Equal("repair canary, repair prod"))
		Expect(w.ready()).To(And(HaveField("Reason", "Halted"), HaveField("Message", ContainSubstring("Target canary: it is gone"))))
		Expect(w.child("canary").Annotations).To(HaveKeyWithValue(graftv1alpha1.SecretValues, "c1"))
	})

	It("need a new confirmation each time that a label omits something precious", func() {
		w := differing()
		hold := func() (ofSet, ofChild string) {
			w.target("prod").Labels["small"] = "yes"
			Expect(w.after(time.Minute).pass()).To(Equal("promote prod"))
			w.report("prod", status.Protected, resourcesv1alpha1.Condition{Type: resourcesv1alpha1.ResourcesApplied, Status: resourcesv1alpha1.ConditionProgressing})
			Expect(w.pass()).To(BeEmpty())
			return w.Set.Status.Holds[0].Token, protect.Token(w.child("prod"))
		}
		ofSet, ofChild := hold()
		w.Set.Annotations = map[string]string{graftv1alpha1.ConfirmDeletion: ofSet}
		Expect(w.pass()).To(Equal("repair prod"))
		delete(w.target("prod").Labels, "small")
		w.settle()
		_, again := hold()
		Expect(again).NotTo(Equal(ofChild))
	})
})
