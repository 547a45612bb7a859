package accidents

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

var _ = It("lets a leader that was frozen during a takeover write nothing more", func() {
	ns := NewNamespace()
	old := StartGraft(ns, "--leader-election", "--leader-election-lease-duration=5s", "--leader-election-renew-deadline=4s", "--leader-election-retry-period=300ms")
	relay, kubeconfig := Target.NewRelay(old.Class)
	b, frozen := old.NewBundle(ns, "app").WaitApplied(), make(chan struct{})
	relay.SetHook(func(e *controlplane.Exchange) {
		if e.IsWrite() {
			<-frozen // Its first writes are on their way when it stops, and most are still to come.
		}
	})
	flags := old.Flags
	old.Restart("--target-kubeconfig=" + kubeconfig)
	b.Update(ManyConfigMaps("old", 120)...).WaitReason("ApplyProgressing")
	Expect(old.Freeze()).To(Succeed())
	close(frozen)

	LaunchGraftWith(append(flags, "--target-kubeconfig="+Target.AdminKubeconfig(UniqueName("next")))...)
	b.Update(ConfigMapYAML("new", "1")).WaitApplied()
	before := len(Target.WritesBy(old.Class, ns))
	Expect(old.Continue()).To(Succeed())
	Expect(old.Wait()).NotTo(BeZero())
	Expect(Target.WritesBy(old.Class, ns)).To(HaveLen(before))
	Expect(Target.EverythingStamped(b.Origin())).To(HaveLen(1))
})

// These specs have a source of their own, since they delete its CRDs.
var _ = Describe("deleting one of graft's CRDs", Ordered, ContinueOnFailure, func() {
	var hub *Cluster
	BeforeAll(func() { hub = NewCluster(controlplane.Options{Controllers: []string{"garbagecollector"}}) })

	DescribeTable("releases the objects",
		func(definition string, mayReadDefinitions bool) {
			ns := NewNamespace(hub)
			g := StartGraft(ns, "--kubeconfig="+hub.Kubeconfig, "--install-crds")
			if !mayReadDefinitions {
				user := rbacv1.Subject{Kind: rbacv1.UserKind, Name: UniqueName("tenant")}
				Expect(hub.Create(Ctx, &rbacv1.RoleBinding{
					ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: user.Name},
					RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"}, Subjects: []rbacv1.Subject{user},
				})).To(Succeed())
				g.Restart("--kubeconfig="+Must(hub.NewUser(user.Name)).Kubeconfig, "--install-crds=false")
			}
			eu := hub.AddTarget(ns, "eu", Target, "")
			set := hub.AddSet(ns, "app", "1", "whenDeselected: Delete")
			set.WaitReason("RolledOut")
			object := set.On(eu)
			uid := object.UID()

			crd := hub.Object("CustomResourceDefinition", "", definition)
			crd.Delete()
			crd.WaitGone()
			Eventually(object.Stamp).Should(BeEmpty())
			Expect(object.UID()).To(Equal(uid))
			if definition == "targets.graft.dev" {
				set.Delete() // No graft would serve it when the next entry deletes its kind.
				set.WaitGone()
			}
		},
		Entry("that of Targets", "targets.graft.dev", true),
		Entry("that of Sets, with rights to one namespace only", "managedresourcesets.graft.dev", false),
		Entry("that of ManagedResources", "managedresources.resources.gardener.cloud", true),
	)
})
