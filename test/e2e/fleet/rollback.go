package fleet

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	. "github.com/graft/graft/test/harness"
)

const passwordYAML = `{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: $NS}, stringData: {password: "${graft.secret.password}"}}`

var _ = Describe("a Set with onFailure Rollback", func() {
	var ns string
	var canary, prod *FleetTarget
	var set *FleetSet
	BeforeEach(func() {
		ns = NewNamespace(Third())
		canary, prod = Source.AddTarget(ns, "canary", Target, "stage: canary"), Source.AddTarget(ns, "prod", Third(), "")
		set = Source.AddSet(ns, "web", "1", "rollout: {onFailure: Rollback, stages: ["+fleetCanaryStage+"]}")
		set.WaitReason("RolledOut")
	})
	// giveUp shortens the deadline once the canary shows its fault, so that a slow machine misses none before.
	giveUp := func(reason string) {
		GinkgoHelper()
		set.Child(canary).WaitReason(reason)
		set.Patch("{spec: {rollout: {progressDeadline: 1s}}}")
	}
	waitBack := func() graftv1alpha1.ManagedResourceSetStatus {
		GinkgoHelper()
		Eventually(func() graftv1alpha1.ManagedResourceSetStatus { return set.Typed().Status }).
			Should(And(HaveField("RejectedRevision", Not(BeEmpty())), HaveField("Done", BeEquivalentTo(2))))
		Expect([]any{set.On(canary).Value(), set.On(prod).Value()}).To(HaveEach("1"))
		set.Patch("{spec: {rollout: {progressDeadline: 10m}}}")
		return set.WaitReason("RolledBack", "graft rollout retry web")
	}

	It("takes a bad canary back in a freeze, releases its claim, and stays there until a retry", func() {
		set.Patch("{spec: {template: {metadata: {annotations: {graft.dev/adopt: never}}}}}")
		set.WaitReason("RolledOut", "revision 2")
		foreign := Target.CreateObjects(ns, ConfigMapYAML("foreign", "1"))
		added := []string{BareClaimYAML("data", "ReadWriteOnce"), ConfigMapYAML("extra", "1"), AnnotatedYAML(ConfigMapYAML("foreign", "1"), "graft.dev/adopt", "always")}
		set.Ship("bad", added...)
		claim, extra := Target.Object("PersistentVolumeClaim", ns, "data").WaitExists(), Target.ConfigMap(ns, "extra").WaitExists()
		intact := ExpectIntact(claim, foreign)
		Eventually(foreign.Stamp).ShouldNot(BeEmpty())
		freeze := Source.CreateObjects(ns, WindowYAML("freeze", freezeSpec))
		Eventually(set.On(canary).Value).Should(Equal("bad"))
		set.Patch("{spec: {rollout: {progressDeadline: 1s}}}")

		status := waitBack()
		Expect([]any{extra.Exists(), claim.Stamp(), status.RejectedRevision}).To(Equal([]any{false, "", status.Revision}))
		set.WaitEvent("RolledBack", "revision 3 was rolled back to revision 2", "Target canary")
		var journal graftv1alpha1.JournalEntryList
		Expect(Source.List(Ctx, &journal, client.InNamespace(ns))).To(Succeed())
		Expect(journal.Items).To(ContainElement(HaveField("Spec", And(HaveField("Target", "canary"), HaveField("Rollback", Equal(status.Rollback))))))

		By("applying the same again")
		freeze.Delete()
		Source.Object("Secret", ns, "web").Delete()
		set.WaitReason("CannotReadSecret")
		set.Ship("bad", added...).WaitReason("RolledBack")
		Expect(set.On(canary).Value()).To(Equal("1"))

		set.Annotate(graftv1alpha1.Retry, fleet.RetryMark(status.Rollback))
		Eventually(claim.Stamp).Should(Equal(set.Child(canary).Origin()))
		intact()
	})

	DescribeTable("takes back a revision", func(manifest, reason string) {
		set.Ship("2", manifest)
		giveUp(reason)
		waitBack()
	},
		Entry("that the cluster refuses", ConfigMapYAML("No_Name", "1"), "ApplyFailed"),
		Entry("that cannot be decoded", "{kind: [", "DecodingFailed"),
	)

	It("gives prod nothing when the rejected revision was the first to use secret values", func() {
		Source.PutSecret(ns, "values", map[string][]byte{"password": []byte("a")})
		for _, t := range []*FleetTarget{canary, prod} {
			t.Patch("{spec: {secretValuesRef: {name: values}}}")
		}
		set.WaitReason("RolledOut")
		before := set.Child(prod).Annotations()
		set.Ship("bad", passwordYAML)
		giveUp("ConfigMapUnhealthy")
		waitBack()
		Expect(set.Child(prod).Annotations()).To(Equal(before))
	})

	It("halts for an outage, and goes on after it", func() {
		canary.SetKubeconfig(TokenKubeconfig("wrong"))
		canary.WaitReason("Unauthorized")
		set.Ship("2").Patch("{spec: {rollout: {progressDeadline: 1s}}}")
		set.WaitReason("Halted", "It is not rolled back", "only unreachable")
		set.Patch("{spec: {rollout: {progressDeadline: 10m}}}")
		canary.SetKubeconfig(KubeconfigFor(Target, ns))
		set.WaitReason("RolledOut", "revision 2")
	})

	It("halts where a definition has changed", func() {
		definition := WidgetCRDYAML(ns + ".example")
		set.Ship("1", definition).WaitReason("RolledOut", "revision 2")
		set.Ship("bad", MergedYAML(definition, "{spec: {names: {categories: ["+ns+"]}}}"))
		giveUp("ConfigMapUnhealthy")
		set.WaitReason("Halted", "It is not rolled back", "revision 3 changed CustomResourceDefinition widgets.")
	})

	It("halts after a pre-upgrade hook", func() {
		set.Patch("{spec: {template: {metadata: {annotations: {graft.dev/hooks: run}}}}}")
		set.WaitReason("RolledOut", "revision 2")
		set.Ship("bad", AnnotatedYAML(ConfigMapYAML("migrate", "1"), "helm.sh/hook", "pre-upgrade"))
		giveUp("ConfigMapUnhealthy")
		set.WaitReason("Halted", "It is not rolled back", "pre-upgrade hook ConfigMap "+ns+"/migrate")
	})
})
