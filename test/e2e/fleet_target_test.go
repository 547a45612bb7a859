package e2e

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
)

// fleetTokenKubeconfig makes a ServiceAccount that is an administrator of the target.
func fleetTokenKubeconfig(namespace, name string) []byte {
	GinkgoHelper()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	Expect(target.Create(ctx, account)).To(Succeed())
	target.create(namespace, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS-%[1]s},
  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, namespace: $NS, name: %[1]s}]}`, name))
	request := &authenticationv1.TokenRequest{}
	Expect(target.SubResource("token").Create(ctx, account, request)).To(Succeed())
	return must(target.NewTokenUser(request.Status.Token)).KubeconfigData
}

func fleetClusterUID(c *cluster) string {
	return string(c.object("Namespace", "", metav1.NamespaceSystem).uid())
}

var _ = Describe("a Target", func() {
	var ns string
	BeforeEach(func() { ns = newNamespace(third()) })

	It("serves its class on its cluster, and a class change empties the old cluster", func() {
		stray := draftBundle(ns, "stray", configMapYAML("stray", "1")).withClass("nowhere").create()
		eu := source.fleetAddTarget(ns, "eu", third(), "").waitReason("Connected")
		Expect(eu.typed().Status).To(And(HaveField("Class", "eu"), HaveField("Version", HavePrefix("v1.")),
			HaveField("ClusterUID", BeEquivalentTo(fleetClusterUID(third())))))

		b, onEU := eu.newBundle("app", "1")
		b.waitHealthy()
		Expect(onEU.stamp()).To(Equal(b.origin()))
		Expect(target.configMap(ns, "app").exists()).To(BeFalse())

		b.patch("{spec: {class: null}}")
		target.configMap(ns, "app").waitExists()
		Expect(onEU.exists()).To(BeFalse())
		Expect(stray.mr().Finalizers).To(BeEmpty())
		Expect(target.configMap(ns, "stray").exists()).To(BeFalse())
	})

	It("applies and prunes nothing in another cluster until that is accepted", func() {
		eu := source.fleetAddTarget(ns, "eu", target, "")
		b, original := eu.newBundle("app", "1")
		b.waitApplied()
		lookalike := third().create(ns, annotatedYAML(configMapYAML("app", "theirs"), "resources.gardener.cloud/origin", b.origin()))

		eu.setKubeconfig(fleetKubeconfig(third(), ns))
		eu.waitReason("IdentityChanged", graftv1alpha1.AcceptCluster+"="+fleetClusterUID(third()))
		eu.annotate(graftv1alpha1.AcceptCluster, "some-other-uid")
		b.update(configMapYAML("next", "2")).waitReason("ApplyFailed", "another cluster")
		Consistently(lookalike.value).Should(Equal("theirs"))
		Expect(third().writes(ns, "")).To(BeEmpty())

		eu.annotate(graftv1alpha1.AcceptCluster, fleetClusterUID(third()))
		eu.waitReason("Connected")
		third().configMap(ns, "next").waitExists()
		Expect(original.value()).To(Equal("1"))
		eu.waitEvent("ClusterAccepted", fleetClusterUID(target))
	})

	It("goes on when a token is rotated and the old one revoked", func() {
		eu := source.fleetAddTargetVia(ns, "eu", target, "", fleetTokenKubeconfig(ns, "first"))
		b, applied := eu.newBundle("app", "1")
		uid := applied.waitExists().uid()

		eu.setKubeconfig(fleetTokenKubeconfig(ns, "second"))
		target.object("ClusterRoleBinding", "", ns+"-first").delete()
		target.object("ServiceAccount", ns, "first").delete()
		b.update(configMapYAML("app", "2")).waitHealthy()
		applied.patchAs("kubectl-edit", "{data: {key: drift}}")
		Eventually(applied.value).Should(Equal("2"))
		Expect(applied.uid()).To(Equal(uid))

		eu.setKubeconfig(must(target.NewTokenUser("not-a-valid-token")).KubeconfigData)
		eu.waitReason("Unauthorized", ": Unauthorized")
	})

	It("says what is wrong with its Secret, and runs no program from it", func() {
		eu := &fleetTarget{source.create(ns, fleetTargetYAML("eu", "", "kubeconfigSecretRef: {name: eu}")), target}
		eu.waitReason("CannotReadSecret", "not found")
		source.putSecret(ns, "eu", map[string][]byte{"other": nil})
		eu.waitReason("CannotReadSecret", "no key kubeconfig or value")

		marker := filepath.Join(GinkgoT().TempDir(), "ran")
		kubeconfig := must(clientcmd.Load(fleetKubeconfig(target, ns)))
		*kubeconfig.AuthInfos[kubeconfig.Contexts[kubeconfig.CurrentContext].AuthInfo] = clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", Command: "touch", Args: []string{marker}, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		}}
		eu.setKubeconfig(must(clientcmd.Write(*kubeconfig)))
		eu.waitReason("InvalidKubeconfig", "has exec")
		b, _ := eu.newBundle("app", "1")
		b.waitReason("ApplyFailed", "Target eu", "has exec")
		Expect(marker).NotTo(BeAnExistingFile())

		source.putSecret(ns, "eu", map[string][]byte{"value": fleetKubeconfig(target, ns)})
		b.waitHealthy()
	})

	It("keeps its class against a second Target, which no Set then reaches", func() {
		first := source.fleetAddTarget(ns, "eu", target, "out: x").waitReason("Connected")
		source.putSecret(ns, "also", map[string][]byte{"kubeconfig": fleetKubeconfig(third(), ns)})
		second := &fleetTarget{source.create(ns, fleetTargetYAML("also", "", "class: eu, kubeconfigSecretRef: {name: also}")), third()}
		second.waitReason("DuplicateClass", "Target eu")
		set := source.fleetAddSet(ns, "web", "1", "")
		Expect(set.waitReason("Degraded").Failures).To(ConsistOf(HaveField("Reason", "DuplicateClass")))
		Expect(set.owned("ManagedResource")()).To(BeEmpty())

		first.delete()
		set.waitReason("RolledOut")
		Expect(set.on(second).value()).To(Equal("1"))
	})

	It("blocks the built-in class in its namespace if it has that class", func() {
		wrong := source.fleetAddTarget(ns, "resources", third(), "").waitReason("BuiltInClass", "--resource-class")
		b := newBundle(ns, "app", configMapYAML("app", "1")).waitReason("ApplyFailed", "Target resources")
		Expect([]bool{target.configMap(ns, "app").exists(), third().configMap(ns, "app").exists()}).To(HaveEach(BeFalse()))

		wrong.delete()
		b.waitApplied()
		Expect(target.configMap(ns, "app").value()).To(Equal("1"))
	})

	It("outlives its ManagedResources, takes no new one meanwhile, and is outlived by its Secret", func() {
		eu := source.fleetAddTarget(ns, "eu", third(), "")
		b, applied := eu.newBundle("app", "1")
		b.waitApplied()
		Eventually(fleetFinalizers(eu.secret())).Should(Equal(graftv1alpha1.Finalizer))

		eu.secret().delete()
		eu.delete()
		eu.waitReason("DeletionPending", "app")
		late, lateObject := eu.newBundle("late", "1")
		b.update(configMapYAML("app", "2")).waitApplied()

		b.remove()
		Expect(applied.exists()).To(BeFalse())
		eu.waitGone()
		eu.secret().waitGone()
		Expect(lateObject.exists()).To(BeFalse())
		late.remove()
	})

	It("protects a shared Secret until the last Target has left it", func() {
		eu := source.fleetAddTarget(ns, "eu", target, "")
		us := &fleetTarget{source.create(ns, fleetTargetYAML("us", "", "kubeconfigSecretRef: {name: eu}")), target}
		us.waitReason("Connected")
		eu.delete()
		eu.waitGone()
		Consistently(fleetFinalizers(eu.secret())).Should(Equal(graftv1alpha1.Finalizer))

		source.putSecret(ns, "us", map[string][]byte{"admin": fleetKubeconfig(target, ns)})
		us.patch("{spec: {kubeconfigSecretRef: {name: us, key: admin}}}")
		Eventually(fleetFinalizers(eu.secret())).Should(BeEmpty())
		Eventually(fleetFinalizers(us.secret())).Should(Equal(graftv1alpha1.Finalizer))
		b, _ := us.newBundle("app", "1")
		b.waitApplied()
	})

	It("is not deselected by being unreachable, and goes only once it is abandoned", func() {
		relay, kubeconfig := target.newRelay(ns)
		eu := source.fleetAddTargetVia(ns, "eu", target, "", must(os.ReadFile(kubeconfig)))
		set := source.fleetAddSet(ns, "web", "1", "whenDeselected: Delete")
		set.waitReason("RolledOut")
		child := set.child(eu)

		relay.Stop()
		eu.waitReason("Unreachable")
		Consistently(child.terminating).Should(BeFalse())
		eu.delete()
		eu.waitReason("DeletionPending", child.key.Name, graftv1alpha1.Abandon)

		eu.annotate(graftv1alpha1.Abandon, "true")
		eu.waitGone()
		child.waitEvent("Abandoned", "web-eu")
		Expect(child.exists()).To(BeFalse())
		Expect(set.on(eu).value()).To(Equal("1"))
	})

	It("delays no other Target when it never answers, with more ManagedResources than workers", func() {
		relay, kubeconfig := target.newRelay(ns)
		stuck := source.fleetAddTargetVia(ns, "stuck", target, "", must(os.ReadFile(kubeconfig))).waitReason("Connected")
		// Its probes still pass, so each of its ManagedResources hangs in a write for as long as the spec runs.
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.IsWrite() {
				<-e.Done()
			}
		})
		var last *testBundle
		for i := range 24 {
			last, _ = stuck.newBundle(fmt.Sprint("stuck-", i), "1")
		}
		b, _ := source.fleetAddTarget(ns, "eu", third(), "").newBundle("app", "1")
		b.waitHealthy()
		Expect(last.applied().Reason).NotTo(BeElementOf("ApplySucceeded", "ApplyFailed"))

		relay.SetHook(nil)
		relay.Disconnect()
		last.waitApplied()
		stuck.annotate(graftv1alpha1.Abandon, "true") // The relay stops before the namespace is emptied.
	})

	It("leaves nothing behind when the whole namespace is deleted", func() {
		eu, us := source.fleetAddTarget(ns, "eu", target, ""), source.fleetAddTarget(ns, "us", third(), "")
		set := source.fleetAddSet(ns, "web", "1", "")
		b, applied := eu.newBundle("app", "1")
		b.waitApplied()
		set.waitReason("RolledOut")

		namespace := source.object("Namespace", "", ns)
		namespace.delete()
		namespace.waitGone()
		Expect([]bool{applied.exists(), set.on(eu).exists(), set.on(us).exists()}).To(HaveEach(BeFalse()))
	})
})
