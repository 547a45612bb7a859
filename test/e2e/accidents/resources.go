package accidents

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/status"
	. "github.com/graft/graft/test/harness"
)

// waitForCause waits for a status that is about the present ManagedResource and has that cause.
func waitForCause(b *Bundle, cause status.Cause, words ...string) {
	GinkgoHelper()
	Eventually(func() status.Status { return status.Of(b.MR()) }).Should(And(HaveField("Cause", cause), HaveField("Message", ContainAll(words...))))
}

var _ = Describe("a ManagedResource's class", func() {
	It("is handed over when it becomes another name for the same cluster, also one whose Target comes later", func() {
		ns := NewNamespace()
		b := NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitHealthy()
		uid := Target.ConfigMap(ns, "a").UID()

		b.Patch("spec: {class: alias}")
		waitForCause(b, status.HandOver, "does not serve the class")
		Consistently(Target.ConfigMap(ns, "a").Exists, "3s").Should(BeTrue()) // Longer than a delete waits for claims.
		alias := Source.AddTargetVia(ns, "alias", Target, "", []byte("no kubeconfig"))
		waitForCause(b, status.HandOver, "may be the same")
		alias.SetKubeconfig(KubeconfigFor(Target, ns))
		Expect(b.WaitHealthy().MR().Finalizers).To(ConsistOf(resourcesv1alpha1.Finalizer("alias")))
		b.Patch("spec: {class: null}")
		Expect(b.WaitHealthy().MR().Finalizers).To(ConsistOf(resourcesv1alpha1.Finalizer(resourcesv1alpha1.DefaultClass)))
		Expect(Target.ConfigMap(ns, "a").UID()).To(Equal(uid))
	})

	It("does not change with --resource-class, from or to *", func() {
		ns := NewNamespace(Third()) // In the shared source, the shared graft would take the default finalizer for its own.
		g := StartGraft(ns, "--kubeconfig="+Third().Kubeconfig, "--install-crds", "--resource-class=*")
		b := DraftBundle(ns, "app", ConfigMapYAML("a", "1")).In(Third()).WithClass("seed").Create().WaitHealthy()
		a := Target.ConfigMap(ns, "a")
		uid, finalizers := a.UID(), func() []string { return b.MR().Finalizers }

		for _, class := range []string{"seed", "*"} {
			g.Restart("--resource-class=" + class)
			Eventually(finalizers).Should(ConsistOf(resourcesv1alpha1.Finalizer(class)))
			Expect(b.WaitHealthy().Inventory()).To(ConsistOf("ConfigMap/a"))
		}
		g.Restart("--resource-class=resources")
		Eventually(finalizers).Should(BeEmpty())
		Expect(a.UID()).To(Equal(uid))
		Expect(a.Stamp()).To(BeEmpty())
	})
})

var _ = Describe("a protected ManagedResource", func() {
	var (
		ns string
		b  *Bundle
	)
	BeforeEach(func() {
		ns = NewNamespace(Third())
		b = DraftBundle(ns, "app", ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1"), BareClaimYAML("data", "ReadWriteOnce")).
			WithAnnotation("graft.dev/protect", "true").Create().WaitApplied()
		DeferCleanup(func() {
			Expect(client.IgnoreNotFound(Source.Patch(Ctx, b.Stub(), MergePatch("spec: {keepObjects: true}")))).To(Succeed())
		})
	})
	waitHeld := func() (token string) {
		GinkgoHelper()
		Eventually(func(g Gomega) {
			mr := b.MR()
			token = protect.Token(mr)
			g.Expect(status.Of(mr)).To(And(HaveField("Cause", status.Protected), HaveField("Reason", "DeletionPending"), HaveField("Message", ContainSubstring(token))))
		}).Should(Succeed())
		return token
	}

	DescribeTable("keeps its objects until the slip is confirmed",
		func(slip func()) {
			slip()
			token := waitHeld()
			Expect(Target.ConfigMap(ns, "a").Exists()).To(BeTrue())
			b.Annotate(graftv1alpha1.ConfirmDeletion, token)
			Target.ConfigMap(ns, "a").WaitGone()
		},
		Entry("when it is deleted", func() { b.Delete() }),
		Entry("when its namespace is deleted", func() { Source.Object("Namespace", "", ns).Delete(); Eventually(b.Terminating).Should(BeTrue()) }),
		Entry("when its bundle becomes empty", func() { b.Update() }),
		Entry("when its class leads to another cluster", func() {
			Source.AddTarget(ns, "other", Third(), "").WaitReason("Connected")
			b.Patch("spec: {class: other}")
		}),
	)

	It("prunes a claim only when that is confirmed, and takes no earlier confirmation for it", func() {
		claim := Target.Object("PersistentVolumeClaim", ns, "data")
		b.Update(ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1"))
		first := waitHeld()
		b.Update(ConfigMapYAML("a", "1"), BareClaimYAML("data", "ReadWriteOnce")).WaitApplied()
		Expect(Target.ConfigMap(ns, "b").Exists()).To(BeFalse())

		b.Annotate(graftv1alpha1.ConfirmDeletion, first)
		b.Update(ConfigMapYAML("a", "1"))
		second := waitHeld()
		Expect(claim.Terminating()).To(BeFalse())
		b.Annotate(graftv1alpha1.ConfirmDeletion, first+","+second)
		Eventually(func() bool { return claim.Exists() && !claim.Terminating() }).Should(BeFalse())
	})
})

var _ = Describe("a suspended ManagedResource", func() {
	It("is not repaired, changed or pruned, is never green, and goes on by itself", func() {
		ns := NewNamespace()
		b := StartGraft(ns).NewBundle(ns, "app", ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1"), ConfigMapYAML("c", "1")).WaitHealthy()
		suspend := func(d time.Duration, object string) {
			b.Annotate(graftv1alpha1.Suspend, fmt.Sprintf(`[{"until": %q, "reason": "hotfix"%s}]`, time.Now().Add(d).Format(time.RFC3339), object))
		}
		edited, changed, dropped := Target.ConfigMap(ns, "a"), Target.ConfigMap(ns, "b"), Target.ConfigMap(ns, "c")

		suspend(time.Hour, "")
		waitForCause(b, status.Suspension, "hotfix")
		edited.PatchAs("kubectl-edit", "data: {key: edited}")
		b.Update(ConfigMapYAML("a", "1"), ConfigMapYAML("b", "2"))
		Consistently(func() []any { return []any{edited.Value(), changed.Value(), dropped.Exists()} }, "3s").Should(Equal([]any{"edited", "1", true}))

		suspend(time.Hour, `, "object": {"kind": "configmap", "name": "a"}`)
		Eventually(changed.Value).Should(Equal("2"))
		waitForCause(b, status.Suspension, "hotfix")
		Expect(b.Applied()).To(HaveField("Reason", "Suspended"))
		Expect(edited.Value()).To(Equal("edited"))

		suspend(3*time.Second, "")
		b.WaitHealthy()
		Expect(edited.Value()).To(Equal("1"))
		Expect(dropped.Exists()).To(BeFalse())
	})
})

var _ = It("keeps the inventory of a child that is deleted by hand during an outage or a suspension", func() {
	ns := NewNamespace()
	eu := Source.AddTarget(ns, "eu", Target, "")
	set := Source.AddSet(ns, "app", "1", "")
	set.WaitReason("RolledOut")
	child := set.Child(eu)
	uid, objectUID := child.UID(), set.On(eu).UID()
	child.Annotate(graftv1alpha1.Suspend, `[{"until": "2999-01-01T00:00:00Z", "reason": "hotfix"}]`)
	eu.SetKubeconfig([]byte("no kubeconfig"))
	eu.WaitReason("InvalidKubeconfig")

	child.Delete()
	waitForCause(child, status.TargetUnusable)
	eu.SetKubeconfig(KubeconfigFor(Target, ns))
	waitForCause(child, status.Suspension)
	Expect(child.UID()).To(Equal(uid))
	Expect(child.Inventory()).To(HaveLen(1))

	child.Annotate(graftv1alpha1.Suspend, "[]")
	Eventually(func() types.UID { return child.MR().UID }).ShouldNot(BeElementOf(uid, types.UID("")))
	child.WaitHealthy()
	Expect(set.On(eu).UID()).To(Equal(objectUID))
})
