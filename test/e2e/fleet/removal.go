package fleet

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("the objects of a Set", func() {
	var ns string
	var eu *FleetTarget
	var set *FleetSet
	BeforeEach(func() {
		ns = NewNamespace(Third())
		eu = Source.AddTarget(ns, "eu", Third(), "")
		set = Source.AddSet(ns, "web", "1", "whenDeselected: Delete")
		set.WaitReason("RolledOut")
	})
	protect := func() {
		GinkgoHelper()
		set.Patch(`{spec: {template: {metadata: {annotations: {graft.dev/protect: "true"}}}}}`)
		set.WaitReason("RolledOut", "revision 1")
		Expect(set.Child(eu).Annotations()).To(HaveKeyWithValue("graft.dev/protect", "true"))
	}
	held := func(cause graftv1alpha1.HoldCause) (token string) {
		GinkgoHelper()
		Eventually(func(g Gomega) {
			status := set.Typed().Status
			g.Expect(status.Holds).To(ConsistOf(HaveField("Cause", cause)))
			token = status.Holds[0].Token
			g.Expect(status.Conditions).To(ConsistOf(And(HaveField("Reason", "DeletionPending"), HaveField("Message", ContainSubstring(token)))))
		}).Should(Succeed())
		return token
	}

	It("outlive a child that is deleted by hand, and go to its successor", func() {
		child, uid := set.Child(eu), set.On(eu).UID()
		first := child.UID()
		child.Delete()
		Eventually(func() string { return string(child.Read().GetUID()) }).ShouldNot(BeElementOf("", string(first)))
		child.WaitHealthy()
		Expect([]any{set.On(eu).UID(), set.On(eu).Stamp()}).To(Equal([]any{uid, child.Origin()}))
	})

	It("stay on a Target that is deselected during a pause, until that ends", func() {
		set.Patch("{spec: {rollout: {paused: true}}}")
		eu.Patch("{metadata: {labels: {out: x}}}")
		set.WaitReason("Paused", "Target eu")
		Expect(set.Child(eu).MR().DeletionTimestamp).To(BeNil())

		set.Patch("{spec: {rollout: null}}")
		set.On(eu).WaitGone()
	})

	It("go with a Set that is deleted in the foreground", func() {
		Expect(Source.Delete(Ctx, set.Stub(), client.PropagationPolicy(metav1.DeletePropagationForeground))).To(Succeed())
		set.WaitGone()
		Expect(set.On(eu).Exists()).To(BeFalse())
	})

	It("wait under protect for the token of each deselection", func() {
		protect()
		intact := ExpectIntact(set.On(eu))
		eu.Patch("{metadata: {labels: {out: x}}}")
		first := held(graftv1alpha1.HoldDeselection)
		set.WaitEvent("DeletionPending", "Target eu")
		eu.Patch("{metadata: {labels: {out: null}}}")
		set.WaitReason("RolledOut")

		set.Annotate(graftv1alpha1.ConfirmDeletion, first)
		eu.Patch("{metadata: {labels: {out: x}}}")
		second := held(graftv1alpha1.HoldDeselection)
		intact()
		set.Annotate(graftv1alpha1.ConfirmDeletion, first+","+second)
		set.On(eu).WaitGone()
		set.WaitReason("NoTargets")
	})

	It("wait under protect for a confirmation on the Set when the bundle becomes empty", func() {
		protect()
		Source.PutSecret(ns, "web", ManifestData(ns, nil))
		token := held(graftv1alpha1.HoldPrune)
		Expect(set.On(eu).Exists()).To(BeTrue())
		set.Annotate(graftv1alpha1.ConfirmDeletion, token)
		set.On(eu).WaitGone()
		Expect(set.WaitReason("RolledOut").Holds).To(BeEmpty())
	})

	It("are released when a held deletion of the Set gets keepObjects", func() {
		protect()
		child, intact := set.Child(eu), ExpectIntact(set.On(eu))
		set.Delete()
		held(graftv1alpha1.HoldDeletion)
		set.Patch("{spec: {template: {spec: {keepObjects: true}}}}")
		set.WaitGone()
		child.WaitGone()
		intact()
	})

	It("wait under protect when the source's namespace is deleted", func() {
		protect()
		child, intact := set.Child(eu), ExpectIntact(set.On(eu))
		Source.Object("Namespace", "", ns).Delete()
		token := held(graftv1alpha1.HoldDeletion)
		Eventually(child.Terminating).Should(BeTrue())
		intact()
		set.Annotate(graftv1alpha1.ConfirmDeletion, token)
		set.On(eu).WaitGone()
		eu.WaitGone()
	})

	It("are reported as Degraded from when they break until they recover", func() {
		Source.PutSecret(ns, "web", ManifestData(ns, []string{DeploymentYAML("web", 0)}))
		deployment := Third().Object("Deployment", ns, "web").WaitExists()
		deployment.MakeAvailable()
		set.WaitReason("RolledOut", "revision 2")

		deployment.PatchStatus(`{conditions: [{type: Available, status: "False", reason: MinimumReplicasUnavailable}]}`)
		Expect(set.WaitReason("Degraded", "Target eu").Failures).To(ConsistOf(HaveField("Reason", "DeploymentUnhealthy")))
		set.WaitEvent("Degraded", "Target eu")
		deployment.MakeAvailable()
		set.WaitReason("RolledOut")
		set.WaitEvent("Recovered", "No longer Degraded")
	})
})
