package fleet

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/internal/fleet"
	. "github.com/graft/graft/test/harness"
)

// approveByHand makes an Approval as someone would who has no CLI. further is YAML.
func approveByHand(set *FleetSet, stage, further string) {
	GinkgoHelper()
	Source.CreateObjects(set.Key.Namespace, ApprovalYAML(UniqueName("yes"),
		fmt.Sprintf("set: %s, stage: %s, revision: %q, %s", set.Key.Name, stage, fleet.RequestOf(set.Typed(), stage).Revision, further)))
}

const freezeSpec = `type: Deny, from: "2020-01-01T00:00:00Z", reason: stock-taking`

var _ = Describe("the gates of a Set", func() {
	var ns string
	var canary, prod *FleetTarget
	BeforeEach(func() {
		ns = NewNamespace(Third())
		canary, prod = Source.AddTarget(ns, "canary", Target, "stage: canary"), Source.AddTarget(ns, "prod", Third(), "")
	})

	It("let each change into prod by an Approval of its own, and none into a new Set of the same name", func() {
		const stages = "rollout: {stages: [" + fleetCanaryStage + ", {name: prod, approval: true}]}"
		set := Source.AddSet(ns, "web", "1", stages)
		Expect(set.WaitReason("AwaitingApproval", "graft rollout approve web -n "+ns+" --stage prod").Waiting.Stage).To(Equal("prod"))
		Expect(set.Child(prod).Exists()).To(BeFalse())
		approveByHand(set, "prod", "")
		set.WaitReason("RolledOut")
		set.WaitEvent("AwaitingApproval", "revision 1")
		set.WaitEvent("Approved", "stage prod")

		By("holding a Target's values")
		prod.Patch("{spec: {values: {region: west}}}")
		set.WaitReason("AwaitingApproval", "older than the present request")
		approveByHand(set, "prod", "request: "+fleet.RequestOf(set.Typed(), "prod").ID)
		set.WaitReason("RolledOut")

		children := []*Bundle{set.Child(canary), set.Child(prod)}
		set.Delete()
		for _, gone := range []*Object{children[0].Object, children[1].Object, set.Object} {
			gone.WaitGone()
		}
		Eventually(set.Owned("Secret")).Should(BeEmpty())
		Source.AddSet(ns, "web", "1", stages).WaitReason("AwaitingApproval")
		Expect(set.Child(prod).Exists()).To(BeFalse())
	})

	It("keep an Approval while the Target gets the secret values that it is for", func() {
		Source.PutSecret(ns, "values", map[string][]byte{"password": []byte("a")})
		prod.Patch("{spec: {secretValuesRef: {name: values}}}")
		canary.Patch("{metadata: {labels: {out: x}}}")
		set := Source.AddSet(ns, "web", "1", "rollout: {stages: [{name: prod, approval: true}]}").Ship("1", passwordYAML)
		for _, password := range []string{"a", "b"} {
			Source.PutSecret(ns, "values", map[string][]byte{"password": []byte(password)})
			id := set.WaitReason("AwaitingApproval").Stages[0].Request.ID
			Source.Object("Secret", ns, "values").Annotate("refreshed", password)
			Expect(set.WaitReason("AwaitingApproval").Stages[0].Request.ID).To(Equal(id))
			approveByHand(set, "prod", "")
			Expect(set.WaitReason("RolledOut").Stages[0].Request.ID).To(Equal(id))
		}
	})

	It("change nothing in a freeze but for drift, and go on by the clock when it ends", func() {
		set := Source.AddSet(ns, "web", "1", "whenDeselected: Delete")
		set.WaitReason("RolledOut")
		freeze := Source.CreateObjects(ns, WindowYAML("freeze", freezeSpec))
		set.Ship("2")
		prod.Patch("{metadata: {labels: {out: x}}}")
		late := Source.AddTarget(ns, "late", Target, "")
		set.WaitReason("OutsideWindow", "stock-taking", "no opening is in sight")
		set.WaitEvent("OutsideWindow", "stock-taking")

		set.On(canary).PatchAs("kubectl-edit", "{data: {key: drift}}")
		Eventually(set.On(canary).Value).Should(Equal("1"))
		Expect([]any{set.On(prod).Value(), set.On(late).Value()}).To(Equal([]any{"1", nil}))

		freeze.Patch(fmt.Sprintf("{spec: {until: %q}}", time.Now().Add(3*time.Second).Format(time.RFC3339)))
		set.WaitReason("RolledOut")
		set.On(prod).WaitGone()
		Expect([]any{set.On(canary).Value(), set.On(late).Value()}).To(HaveEach("2"))
	})

	It("let a fix through a freeze by an Approval, and keep a deleted Set until it is lifted", func() {
		set := Source.AddSet(ns, "web", "1", "")
		set.WaitReason("RolledOut")
		freeze := Source.CreateObjects(ns, WindowYAML("freeze", freezeSpec))
		set.Ship("2").WaitReason("OutsideWindow", "--ignore-windows")
		approveByHand(set, "rest", "ignoreWindows: true")
		set.WaitReason("RolledOut")

		set.Delete()
		Eventually(set.FieldAt("status.conditions.0.message")).Should(HavePrefix("a deletion waits"))
		Expect(set.On(prod).Value()).To(Equal("2"))
		freeze.Delete()
		set.WaitGone()
		set.On(prod).WaitGone()
	})

	It("bind a tenant to its lender's freeze", func() {
		team := NewNamespace(Third())
		prod.Patch("{spec: {tenants: [" + team + "]}}")
		freeze := Source.CreateObjects(ns, WindowYAML("freeze", freezeSpec))
		borrowed := &FleetTarget{Object: Source.CreateObjects(team, TargetYAML("prod", "", "kubeconfigSecretRef: {from: Targets, namespace: "+ns+", name: prod}"))}
		borrowed.WaitReason("Connected")
		set := Source.AddSet(team, "web", "1", "")
		set.WaitReason("OutsideWindow", ns+"/freeze")
		approveByHand(set, "rest", "ignoreWindows: true")
		set.WaitEvent("Approved")
		Expect(set.Child(borrowed).Exists()).To(BeFalse())
		freeze.Delete()
		set.Child(borrowed).WaitExists()
	})
})
