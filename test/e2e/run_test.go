package e2e

import (
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
)

var _ = Describe("graft run", func() {
	It("serves probes and metrics, and stops cleanly on SIGTERM, leaving its objects", func() {
		ns := newNamespace()
		g := startGraft(ns)
		g.newBundle(ns, "app", configMapYAML("a", "1")).waitApplied()

		Expect(g.Probe("/healthz")).To(Succeed())
		Expect(g.Probe("/readyz")).To(Succeed())
		Expect(g.Metrics()).To(ContainSubstring("\ngraft_"))

		Expect(g.Terminate()).To(BeZero())
		Expect(g.Logs()).NotTo(ContainSubstring(`"level":"ERROR"`))
		Expect(target.configMap(ns, "a").exists()).To(BeTrue())
	})

	It("stops cleanly on SIGTERM while the target keeps a write waiting", func() {
		ns := newNamespace()
		relay, kubeconfig := target.newRelay(uniqueName("held"))
		held := make(chan struct{}, 100)
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.IsWrite() && e.Resource == "configmaps" {
				held <- struct{}{}
				<-e.Done()
			}
		})
		g := startGraft(ns, "--target-kubeconfig="+kubeconfig)
		g.newBundle(ns, "app", configMapYAML("a", "1"))
		Eventually(held).Should(Receive())
		Expect(g.Terminate()).To(BeZero())
	})

	It("fails /healthz while the source does not answer", func() {
		relay, kubeconfig := source.newRelay(uniqueName("cut"))
		g := startGraft(newNamespace(), "--kubeconfig="+kubeconfig)
		relay.SetHook(func(e *controlplane.Exchange) { e.Fail(http.StatusServiceUnavailable) })
		Expect(g.Probe("/healthz")).NotTo(Succeed())
		relay.SetHook(nil)
		Expect(g.Probe("/healthz")).To(Succeed())
	})

	It("gives up, or stops when told to, while its cache cannot fill", func() {
		ns := newNamespace()
		relay, kubeconfig := source.newRelay(uniqueName("unlisted"))
		refused := make(chan struct{}, 1000)
		relay.SetHook(func(e *controlplane.Exchange) {
			// The look at start asks for a single item.
			if e.Resource == "managedresources" && !strings.HasSuffix(e.URI, "limit=1") {
				refused <- struct{}{}
				e.Fail(http.StatusInternalServerError)
			}
		})
		patient := launchGraft(ns, "--kubeconfig="+kubeconfig, "--cache-sync-timeout=1h")
		Eventually(refused).Should(Receive())
		Expect(patient.Terminate()).To(BeZero())

		impatient := launchGraft(ns, "--kubeconfig="+kubeconfig, "--cache-sync-timeout=1s")
		Eventually(impatient.Exited()).Should(BeClosed())
		Expect(impatient.Wait()).To(BeNumerically(">", 0))
		Expect(impatient.Logs()).To(ContainSubstring("raise --cache-sync-timeout"))
	})

	It("serves only its own namespace and class", func() {
		ns, elsewhere := newNamespace(), newNamespace()
		g := startGraft(ns)
		otherNamespace := g.newBundle(elsewhere, "app", configMapYAML("a", "1"))
		otherClass := draftBundle(ns, "other", configMapYAML("b", "1")).withClass(uniqueName("nobody")).create()

		served := g.newBundle(ns, "app", configMapYAML("a", "1")).waitHealthy()
		Expect(served.mr().Finalizers).To(ConsistOf("resources.gardener.cloud/gardener-resource-manager-" + g.class))
		for _, b := range []*testBundle{otherNamespace, otherClass} {
			Expect(b.mr().Finalizers).To(BeEmpty())
			Expect(b.mr().Status).To(BeZero())
		}
		Expect(target.configMap(elsewhere, "a").exists()).To(BeFalse())
		Expect(target.configMap(ns, "b").exists()).To(BeFalse())
	})

	It("lets only the leader write, and the standby take over", func() {
		ns := newNamespace()
		election := []string{"--leader-election=true", "--leader-election-namespace=" + ns, "--leader-election-retry-period=500ms"}
		leader := startGraft(ns, election...)
		b := leader.newBundle(ns, "app", configMapYAML("a", "1")).waitApplied()
		lease := source.object("Lease", ns, "graft")
		firstHolder := lease.field("spec.holderIdentity")
		Expect(firstHolder).NotTo(BeEmpty())

		standby := startGraft(ns, append(election, "--resource-class="+leader.class)...)
		b.update(configMapYAML("a", "2")).waitApplied()
		Expect(target.writes(standby.class, ns)).To(BeEmpty())

		Expect(leader.Terminate()).To(BeZero())
		b.update(configMapYAML("a", "3")).waitApplied()
		Expect(target.configMap(ns, "a").value()).To(Equal("3"))
		Expect(lease.field("spec.holderIdentity")).NotTo(Equal(firstHolder))
	})
})

// The identity is one per cluster, so these specs have a source of their own.
var _ = Describe("--cluster-id, in a cluster that is its own target", Ordered, ContinueOnFailure, func() {
	var own *cluster
	BeforeAll(func() { own = newCluster(controlplane.Options{}) })

	launch := func(setting, identity string) *controlplane.Graft {
		if identity != "" {
			DeferCleanup(own.create("kube-system", `{apiVersion: v1, kind: ConfigMap,
  metadata: {name: cluster-identity, namespace: $NS}, data: {cluster-identity: "`+identity+`"}}`).delete)
		}
		return launchGraftWith("--kubeconfig="+own.Kubeconfig, "--install-crds", "--cluster-id="+setting)
	}

	It("serves ManagedResources before the CRDs of Targets and Sets are there", func() {
		own.kubectl("create", "-f", must(controlplane.RepositoryRoot())+"/apis/crds/resources.gardener.cloud_managedresources.yaml").ok()
		own.kubectl("wait", "--for=condition=Established", "--timeout=2m", "crd", "--all").ok()
		g := launchGraftWith("--kubeconfig=" + own.Kubeconfig)
		draftBundle("default", "app", configMapYAML("a", "1")).in(own).create().waitApplied().remove()
		Expect(g.Logs()).To(ContainSubstring("Running without Targets"))
	})

	DescribeTable("gives the stamp its prefix",
		func(setting, identity, prefix string) {
			Expect(launch(setting, identity).WaitReady()).To(Succeed())
			ns := uniqueName("id")
			own.createNamespace(ns)
			b := draftBundle(ns, "app", configMapYAML("a", "1")).in(own).create().waitApplied()
			Expect(own.configMap(ns, "a").stamp()).To(Equal(prefix + ns + "/app"))
			b.remove()
			Expect(own.configMap(ns, "a").exists()).To(BeFalse())
		},
		Entry("empty", "", "garden", ""),
		Entry("a literal, which may hold colons", "eu:west", "garden", "eu:west:"),
		Entry("<default> with an identity", "<default>", "garden", "garden:"),
		Entry("<default> without one", "<default>", "", ""),
		Entry("<cluster>", "<cluster>", "garden", "garden:"),
	)

	It("refuses to start as <cluster> without an identity", func() {
		g := launch("<cluster>", "")
		Expect(g.Wait()).To(BeNumerically(">", 0))
		Expect(g.Logs()).To(containAll("no identity", "kube-system/cluster-identity"))
	})
})
