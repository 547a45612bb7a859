package targets

import (
	"fmt"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// fleetTokenKubeconfig makes a ServiceAccount that is an administrator of the target.
func fleetTokenKubeconfig(namespace, name string) []byte {
	GinkgoHelper()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	Expect(Target.Create(Ctx, account)).To(Succeed())
	Target.CreateObjects(namespace, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS-%[1]s},
  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, namespace: $NS, name: %[1]s}]}`, name))
	request := &authenticationv1.TokenRequest{}
	Expect(Target.SubResource("token").Create(Ctx, account, request)).To(Succeed())
	return Must(Target.NewTokenUser(request.Status.Token)).KubeconfigData
}

func fleetClusterUID(c *Cluster) string {
	return string(c.Object("Namespace", "", metav1.NamespaceSystem).UID())
}

var _ = Describe("a Target", func() {
	var ns string
	BeforeEach(func() { ns = NewNamespace(Third()) })

	It("serves its class on its cluster, and a class change empties the old cluster", func() {
		stray := DraftBundle(ns, "stray", ConfigMapYAML("stray", "1")).WithClass("nowhere").Create()
		eu := Source.AddTarget(ns, "eu", Third(), "").WaitReason("Connected")
		Expect(eu.Typed().Status).To(And(HaveField("Class", "eu"), HaveField("Version", HavePrefix("v1.")),
			HaveField("ClusterUID", BeEquivalentTo(fleetClusterUID(Third())))))

		b, onEU := eu.NewBundle("app", "1")
		b.WaitHealthy()
		Expect(onEU.Stamp()).To(Equal(b.Origin()))
		Expect(Target.ConfigMap(ns, "app").Exists()).To(BeFalse())

		b.Patch("{spec: {class: null}}")
		Target.ConfigMap(ns, "app").WaitExists()
		Expect(onEU.Exists()).To(BeFalse())
		Expect(stray.MR().Finalizers).To(BeEmpty())
		Expect(Target.ConfigMap(ns, "stray").Exists()).To(BeFalse())
	})

	It("applies and prunes nothing in another cluster until that is accepted", func() {
		eu := Source.AddTarget(ns, "eu", Target, "")
		b, original := eu.NewBundle("app", "1")
		b.WaitApplied()
		lookalike := Third().CreateObjects(ns, AnnotatedYAML(ConfigMapYAML("app", "theirs"), "resources.gardener.cloud/origin", b.Origin()))

		eu.SetKubeconfig(KubeconfigFor(Third(), ns))
		eu.WaitReason("IdentityChanged", graftv1alpha1.AcceptCluster+"="+fleetClusterUID(Third()))
		eu.Annotate(graftv1alpha1.AcceptCluster, "some-other-uid")
		b.Update(ConfigMapYAML("next", "2")).WaitReason("ApplyFailed", "another cluster")
		Consistently(lookalike.Value).Should(Equal("theirs"))
		Expect(Third().WritesBy(ns, "")).To(BeEmpty())

		eu.Annotate(graftv1alpha1.AcceptCluster, fleetClusterUID(Third()))
		eu.WaitReason("Connected")
		Third().ConfigMap(ns, "next").WaitExists()
		Expect(original.Value()).To(Equal("1"))
		eu.WaitEvent("ClusterAccepted", fleetClusterUID(Target))
	})

	It("goes on when a token is rotated and the old one revoked", func() {
		eu := Source.AddTargetVia(ns, "eu", Target, "", fleetTokenKubeconfig(ns, "first"))
		b, applied := eu.NewBundle("app", "1")
		uid := applied.WaitExists().UID()

		eu.SetKubeconfig(fleetTokenKubeconfig(ns, "second"))
		Target.Object("ClusterRoleBinding", "", ns+"-first").Delete()
		Target.Object("ServiceAccount", ns, "first").Delete()
		b.Update(ConfigMapYAML("app", "2")).WaitHealthy()
		applied.PatchAs("kubectl-edit", "{data: {key: drift}}")
		Eventually(applied.Value).Should(Equal("2"))
		Expect(applied.UID()).To(Equal(uid))

		eu.SetKubeconfig(Must(Target.NewTokenUser("not-a-valid-token")).KubeconfigData)
		eu.WaitReason("Unauthorized", ": Unauthorized")
	})

	It("says what is wrong with its Secret, and runs no program from it", func() {
		eu := &FleetTarget{Object: Source.CreateObjects(ns, TargetYAML("eu", "", "kubeconfigSecretRef: {name: eu}")), Remote: Target}
		eu.WaitReason("CannotReadSecret", "not found")
		Source.PutSecret(ns, "eu", map[string][]byte{"other": nil})
		eu.WaitReason("CannotReadSecret", "no key kubeconfig or value")

		marker := filepath.Join(GinkgoT().TempDir(), "ran")
		kubeconfig := Must(clientcmd.Load(KubeconfigFor(Target, ns)))
		*kubeconfig.AuthInfos[kubeconfig.Contexts[kubeconfig.CurrentContext].AuthInfo] = clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", Command: "touch", Args: []string{marker}, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		}}
		eu.SetKubeconfig(Must(clientcmd.Write(*kubeconfig)))
		eu.WaitReason("InvalidKubeconfig", "has exec")
		b, _ := eu.NewBundle("app", "1")
		b.WaitReason("ApplyFailed", "Target eu", "has exec")
		Expect(marker).NotTo(BeAnExistingFile())

		Source.PutSecret(ns, "eu", map[string][]byte{"value": KubeconfigFor(Target, ns)})
		b.WaitHealthy()
	})

	It("keeps its class against a second Target, which no Set then reaches", func() {
		first := Source.AddTarget(ns, "eu", Target, "out: x").WaitReason("Connected")
		Source.PutSecret(ns, "also", map[string][]byte{"kubeconfig": KubeconfigFor(Third(), ns)})
		second := &FleetTarget{Object: Source.CreateObjects(ns, TargetYAML("also", "", "class: eu, kubeconfigSecretRef: {name: also}")), Remote: Third()}
		second.WaitReason("DuplicateClass", "Target eu")
		set := Source.AddSet(ns, "web", "1", "")
		Expect(set.WaitReason("Degraded").Failures).To(ConsistOf(HaveField("Reason", "DuplicateClass")))
		Expect(set.Owned("ManagedResource")()).To(BeEmpty())

		first.Delete()
		set.WaitReason("RolledOut")
		Expect(set.On(second).Value()).To(Equal("1"))
	})

	It("blocks the built-in class in its namespace if it has that class", func() {
		wrong := Source.AddTarget(ns, "resources", Third(), "").WaitReason("BuiltInClass", "--resource-class")
		b := NewBundle(ns, "app", ConfigMapYAML("app", "1")).WaitReason("ApplyFailed", "Target resources")
		Expect([]bool{Target.ConfigMap(ns, "app").Exists(), Third().ConfigMap(ns, "app").Exists()}).To(HaveEach(BeFalse()))

		wrong.Delete()
		b.WaitApplied()
		Expect(Target.ConfigMap(ns, "app").Value()).To(Equal("1"))
	})

	It("outlives its ManagedResources, takes no new one meanwhile, and is outlived by its Secret", func() {
		eu := Source.AddTarget(ns, "eu", Third(), "")
		b, applied := eu.NewBundle("app", "1")
		b.WaitApplied()
		Eventually(FinalizersOf(eu.Secret())).Should(Equal(graftv1alpha1.Finalizer))

		eu.Secret().Delete()
		eu.Delete()
		eu.WaitReason("DeletionPending", "app")
		late, lateObject := eu.NewBundle("late", "1")
		b.Update(ConfigMapYAML("app", "2")).WaitApplied()

		b.Remove()
		Expect(applied.Exists()).To(BeFalse())
		eu.WaitGone()
		eu.Secret().WaitGone()
		Expect(lateObject.Exists()).To(BeFalse())
		late.Remove()
	})

	It("protects a shared Secret until the last Target has left it", func() {
		eu := Source.AddTarget(ns, "eu", Target, "")
		us := &FleetTarget{Object: Source.CreateObjects(ns, TargetYAML("us", "", "kubeconfigSecretRef: {name: eu}")), Remote: Target}
		us.WaitReason("Connected")
		eu.Delete()
		eu.WaitGone()
		Consistently(FinalizersOf(eu.Secret())).Should(Equal(graftv1alpha1.Finalizer))

		Source.PutSecret(ns, "us", map[string][]byte{"admin": KubeconfigFor(Target, ns)})
		us.Patch("{spec: {kubeconfigSecretRef: {name: us, key: admin}}}")
		Eventually(FinalizersOf(eu.Secret())).Should(BeEmpty())
		Eventually(FinalizersOf(us.Secret())).Should(Equal(graftv1alpha1.Finalizer))
		b, _ := us.NewBundle("app", "1")
		b.WaitApplied()
	})

	It("is not deselected by being unreachable, and goes only once it is abandoned", func() {
		relay, kubeconfig := Target.NewRelay(ns)
		eu := Source.AddTargetVia(ns, "eu", Target, "", Must(os.ReadFile(kubeconfig)))
		set := Source.AddSet(ns, "web", "1", "whenDeselected: Delete")
		set.WaitReason("RolledOut")
		child := set.Child(eu)

		relay.Stop()
		eu.WaitReason("Unreachable")
		Consistently(child.Terminating).Should(BeFalse())
		eu.Delete()
		eu.WaitReason("DeletionPending", child.Key.Name, graftv1alpha1.Abandon)

		eu.Annotate(graftv1alpha1.Abandon, "true")
		eu.WaitGone()
		child.WaitEvent("Abandoned", "web-eu")
		Expect(child.Exists()).To(BeFalse())
		Expect(set.On(eu).Value()).To(Equal("1"))
	})

	It("delays no other Target when it never answers, with more ManagedResources than workers", func() {
		relay, kubeconfig := Target.NewRelay(ns)
		stuck := Source.AddTargetVia(ns, "stuck", Target, "", Must(os.ReadFile(kubeconfig))).WaitReason("Connected")
		// Its probes still pass, so each of its ManagedResources hangs in a write for as long as the spec runs.
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.IsWrite() {
				<-e.Done()
			}
		})
		var last *Bundle
		for i := range 24 {
			last, _ = stuck.NewBundle(fmt.Sprint("stuck-", i), "1")
		}
		b, _ := Source.AddTarget(ns, "eu", Third(), "").NewBundle("app", "1")
		b.WaitHealthy()
		Expect(last.Applied().Reason).NotTo(BeElementOf("ApplySucceeded", "ApplyFailed"))

		relay.SetHook(nil)
		relay.Disconnect()
		last.WaitApplied()
		stuck.Annotate(graftv1alpha1.Abandon, "true") // The relay stops before the namespace is emptied.
	})

	It("leaves nothing behind when the whole namespace is deleted", func() {
		eu, us := Source.AddTarget(ns, "eu", Target, ""), Source.AddTarget(ns, "us", Third(), "")
		set := Source.AddSet(ns, "web", "1", "")
		b, applied := eu.NewBundle("app", "1")
		b.WaitApplied()
		set.WaitReason("RolledOut")

		namespace := Source.Object("Namespace", "", ns)
		namespace.Delete()
		namespace.WaitGone()
		Expect([]bool{applied.Exists(), set.On(eu).Exists(), set.On(us).Exists()}).To(HaveEach(BeFalse()))
	})
})
