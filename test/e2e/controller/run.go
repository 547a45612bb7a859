package controller

import (
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("graft run", func() {
	It("serves probes and metrics, and stops cleanly on SIGTERM, leaving its objects", func() {
		ns := NewNamespace()
		g := StartGraft(ns)
		g.NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitApplied()

		Expect(g.Probe("/healthz")).To(Succeed())
		Expect(g.Probe("/readyz")).To(Succeed())
		Expect(g.Metrics()).To(ContainSubstring("\ngraft_"))

		Expect(g.Terminate()).To(BeZero())
		Expect(g.Logs()).NotTo(ContainSubstring(`"level":"ERROR"`))
		Expect(Target.ConfigMap(ns, "a").Exists()).To(BeTrue())
	})

	It("stops cleanly on SIGTERM while the target keeps a write waiting", func() {
		ns := NewNamespace()
		relay, kubeconfig := Target.NewRelay(UniqueName("held"))
		held := make(chan struct{}, 100)
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.IsWrite() && e.Resource == "configmaps" {
				held <- struct{}{}
				<-e.Done()
			}
		})
		g := StartGraft(ns, "--target-kubeconfig="+kubeconfig)
		g.NewBundle(ns, "app", ConfigMapYAML("a", "1"))
		Eventually(held).Should(Receive())
		Expect(g.Terminate()).To(BeZero())
	})

	It("fails /healthz while the source does not answer", func() {
		relay, kubeconfig := Source.NewRelay(UniqueName("cut"))
		g := StartGraft(NewNamespace(), "--kubeconfig="+kubeconfig)
		relay.SetHook(func(e *controlplane.Exchange) { e.Fail(http.StatusServiceUnavailable) })
		Expect(g.Probe("/healthz")).NotTo(Succeed())
		relay.SetHook(nil)
		Expect(g.Probe("/healthz")).To(Succeed())
	})

	It("gives up, or stops when told to, while its cache cannot fill", func() {
		ns := NewNamespace()
		relay, kubeconfig := Source.NewRelay(UniqueName("unlisted"))
		refused := make(chan struct{}, 1000)
		relay.SetHook(func(e *controlplane.Exchange) {
			// The look at start asks for a single item.
			if e.Resource == "managedresources" && !strings.HasSuffix(e.URI, "limit=1") {
				refused <- struct{}{}
				e.Fail(http.StatusInternalServerError)
			}
		})
		patient := LaunchGraft(ns, "--kubeconfig="+kubeconfig, "--cache-sync-timeout=1h")
		Eventually(refused).Should(Receive())
		Expect(patient.Terminate()).To(BeZero())

		impatient := LaunchGraft(ns, "--kubeconfig="+kubeconfig, "--cache-sync-timeout=1s")
		Eventually(impatient.Exited()).Should(BeClosed())
		Expect(impatient.Wait()).To(BeNumerically(">", 0))
		Expect(impatient.Logs()).To(ContainSubstring("raise --cache-sync-timeout"))
	})

	It("serves only its own namespace and class", func() {
		ns, elsewhere := NewNamespace(), NewNamespace()
		g := StartGraft(ns)
		otherNamespace := g.NewBundle(elsewhere, "app", ConfigMapYAML("a", "1"))
		otherClass := DraftBundle(ns, "other", ConfigMapYAML("b", "1")).WithClass(UniqueName("nobody")).Create()

		served := g.NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitHealthy()
		Expect(served.MR().Finalizers).To(ConsistOf("resources.gardener.cloud/gardener-resource-manager-" + g.Class))
		for _, b := range []*Bundle{otherNamespace, otherClass} {
			Expect(b.MR().Finalizers).To(BeEmpty())
			Expect(b.MR().Status).To(BeZero())
		}
		Expect(Target.ConfigMap(elsewhere, "a").Exists()).To(BeFalse())
		Expect(Target.ConfigMap(ns, "b").Exists()).To(BeFalse())
	})

	It("lets only the leader write, and the standby take over", func() {
		ns := NewNamespace()
		election := []string{"--leader-election=true", "--leader-election-namespace=" + ns, "--leader-election-retry-period=500ms"}
		leader := StartGraft(ns, election...)
		b := leader.NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitApplied()
		lease := Source.Object("Lease", ns, "graft")
		firstHolder := lease.Field("spec.holderIdentity")
		Expect(firstHolder).NotTo(BeEmpty())

		standby := StartGraft(ns, append(election, "--resource-class="+leader.Class)...)
		b.Update(ConfigMapYAML("a", "2")).WaitApplied()
		Expect(Target.WritesBy(standby.Class, ns)).To(BeEmpty())

		Expect(leader.Terminate()).To(BeZero())
		b.Update(ConfigMapYAML("a", "3")).WaitApplied()
		Expect(Target.ConfigMap(ns, "a").Value()).To(Equal("3"))
		Expect(lease.Field("spec.holderIdentity")).NotTo(Equal(firstHolder))
	})
})

// The identity is one per cluster, so these specs have a source of their own.
var _ = Describe("--cluster-id, in a cluster that is its own target", Ordered, ContinueOnFailure, func() {
	var own *Cluster
	BeforeAll(func() { own = NewCluster(controlplane.Options{}) })

	launch := func(setting, identity string) *controlplane.Graft {
		if identity != "" {
			DeferCleanup(own.CreateObjects("kube-system", `{apiVersion: v1, kind: ConfigMap,
  metadata: {name: cluster-identity, namespace: $NS}, data: {cluster-identity: "`+identity+`"}}`).Delete)
		}
		return LaunchGraftWith("--kubeconfig="+own.Kubeconfig, "--install-crds", "--cluster-id="+setting)
	}

	It("serves ManagedResources before the CRDs of Targets and Sets are there", func() {
		own.Kubectl("create", "-f", Must(controlplane.RepositoryRoot())+"/apis/crds/resources.gardener.cloud_managedresources.yaml").OK()
		own.Kubectl("wait", "--for=condition=Established", "--timeout=2m", "crd", "--all").OK()
		g := LaunchGraftWith("--kubeconfig=" + own.Kubeconfig)
		DraftBundle("default", "app", ConfigMapYAML("a", "1")).In(own).Create().WaitApplied().Remove()
		Expect(g.Logs()).To(ContainSubstring("Running without Targets"))
	})

	DescribeTable("gives the stamp its prefix",
		func(setting, identity, prefix string) {
			Expect(launch(setting, identity).WaitReady()).To(Succeed())
			ns := UniqueName("id")
			own.CreateNamespace(ns)
			b := DraftBundle(ns, "app", ConfigMapYAML("a", "1")).In(own).Create().WaitApplied()
			Expect(own.ConfigMap(ns, "a").Stamp()).To(Equal(prefix + ns + "/app"))
			b.Remove()
			Expect(own.ConfigMap(ns, "a").Exists()).To(BeFalse())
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
		Expect(g.Logs()).To(ContainAll("no identity", "kube-system/cluster-identity"))
	})
})
