package controller

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("the flags and the start of graft run", func() {
	It("takes every flag of Gardener's standalone applier, and names those without effect", func() {
		ns := NewNamespace()
		inert := []string{"--target-cache-resync-period=1h", "--target-disable-cache=true", "--health-max-concurrent-workers=3",
			"--health-sync-period=1m", "--secret-max-concurrent-workers=3", "--leader-election-resource-lock=configmapsleases"}
		g := StartGraft(ns, append([]string{"--cache-resync-period=1h", "--max-concurrent-workers=1", "--always-update=false",
			"--garbage-collector-sync-period=1h", "--cluster-id=", "--profiling"}, inert...)...)
		g.NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitApplied()

		Expect(Target.ConfigMap(ns, "a").Stamp()).To(Equal(ns + "/app"))
		for _, flag := range inert {
			name, _, _ := strings.Cut(flag, "=")
			Expect(g.Logs()).To(ContainSubstring(name + " has no effect"))
		}
		Expect(g.Logs()).To(ContainSubstring(`"level":"WARN","msg":"The target is remote and the cluster id is empty`))
		Expect(append(Source.RequestsBy(g.Class, ""), Target.RequestsBy(g.Class, "")...)).To(HaveEach(HaveField("UserAgent", HavePrefix("graft/"))))
		Eventually(func() []controlplane.Request { return Target.RequestsBy(g.Class, "") }).
			Should(ContainElement(HaveField("URI", ContainSubstring("garbage-collectable-reference"))))
		Expect(HTTPGet(g.MetricsURL + "/debug/pprof/heap?debug=1")).To(HavePrefix("heap profile"))
		unprofiled := Must(http.Get(Shared.MetricsURL + "/debug/pprof/heap"))
		defer unprofiled.Body.Close()
		Expect(unprofiled).To(HaveHTTPStatus(http.StatusNotFound))

		Expect(g.Terminate()).To(BeZero())
		for line := range strings.Lines(g.Logs()) {
			Expect(json.Valid([]byte(line))).To(BeTrue(), line)
		}
	})

	It("runs from Gardener's configuration file, over which flags win", func() {
		ns, other, class := NewNamespace(), NewNamespace(), UniqueName("file")
		g := LaunchGraftWith("--cluster-id=flag", "--config="+TempFile("config.yaml", fmt.Sprintf(`
apiVersion: resourcemanager.config.gardener.cloud/v1alpha1
kind: ResourceManagerConfiguration
sourceClientConnection: {kubeconfig: %q, namespaces: [%s], qps: 100, burst: 130}
targetClientConnection: {kubeconfig: %q, qps: 100, burst: 130}
logFormat: text
server: {webhooks: {port: 9449, tls: {serverCertDir: /nonexistent}}}
controllers:
  clusterID: file
  resourceClass: %s
  managedResource: {managedByLabelValue: file}
  tokenRequestor: {enabled: true}
webhooks: {highAvailabilityConfig: {enabled: true}}
`, Source.Kubeconfig, ns, Target.Kubeconfig, class)))
		outside := DraftBundle(other, "app", ConfigMapYAML("a", "1")).WithClass(class).Create()
		DraftBundle(ns, "app", ConfigMapYAML("a", "1")).WithClass(class).Create().WaitApplied()

		Expect(Target.ConfigMap(ns, "a").Stamp()).To(Equal("flag:" + ns + "/app"))
		Expect(Target.ConfigMap(ns, "a").Labels()).To(HaveKeyWithValue(resourcesv1alpha1.ManagedBy, "file"))
		Expect(outside.MR().Finalizers).To(BeEmpty())
		Expect(strings.Count(g.Logs(), `fields="[controllers.tokenRequestor server.webhooks webhooks]"`)).To(Equal(1))
	})

	It("is ready while standing by and with a dead target, and hands its Lease over on SIGTERM", func() {
		ns := NewNamespace()
		relay, deadTarget := Target.NewRelay("dead")
		relay.Stop()
		// The Lease outlasts the spec, so only a release can explain a new holder.
		flags := []string{"--leader-election", "--leader-election-lease-duration=1h", "--leader-election-retry-period=200ms", "--target-kubeconfig=" + deadTarget}
		holder := func() any {
			return Source.Object("coordination.k8s.io/v1/Lease", ns, "graft").Field("spec.holderIdentity")
		}
		leader := StartGraft(ns, flags...)
		Eventually(leader.Metrics).Should(ContainSubstring("graft_built_in_target_up 0"))
		first := holder()
		standby := StartGraft(ns, flags...)
		for _, g := range []*OwnGraft{leader, standby} {
			Eventually(g.Probe).WithArguments("/readyz").Should(Succeed())
			Expect(g.Probe("/healthz")).To(Succeed())
		}
		Expect(standby.Metrics()).NotTo(ContainSubstring("graft_managed_resources"))

		Expect(leader.Terminate()).To(BeZero())
		Expect(leader.Logs()).NotTo(ContainSubstring("leader election lost"))
		Eventually(holder).ShouldNot(BeElementOf(first, ""))
		Eventually(standby.Metrics).Should(ContainSubstring("graft_managed_resources"))
	})

	It("runs without Targets and Sets for class *, and still reports its built-in target", func() {
		g := StartGraft(NewNamespace(), "--resource-class=*")
		Eventually(g.Metrics).Should(ContainSubstring("graft_built_in_target_up 1"))
		Expect(g.Metrics()).NotTo(ContainSubstring("graft_targets"))
		Expect(strings.Count(g.Logs(), "Running without Targets")).To(Equal(1))
	})

	It("writes no CRD that is current", func() {
		g := StartGraft(NewNamespace(), "--install-crds")
		Expect(Source.RequestsBy(g.Class, "")).To(ContainElement(HaveField("Resource", "customresourcedefinitions")))
		Expect(Source.WritesBy(g.Class, "")).To(BeEmpty())
	})

	It("stops cleanly while the source has not answered yet", func() {
		relay, kubeconfig := Source.NewRelay("slow")
		asked := make(chan struct{}, 100)
		relay.SetHook(func(e *controlplane.Exchange) { asked <- struct{}{}; <-e.Done() })
		g := LaunchGraftWith("--kubeconfig=" + kubeconfig)
		Eventually(asked).Should(Receive())
		Expect(g.Terminate()).To(BeZero())
	})

	It("exits with the cause when the source is down, or forbids it to read", func() {
		relay, kubeconfig := Source.NewRelay("down")
		relay.Stop()
		for kubeconfig, cause := range map[string]string{
			kubeconfig: "cannot reach the source cluster",
			Must(Source.NewUser("nobody")).Kubeconfig: "graft lacks a right in the source cluster",
		} {
			g := LaunchGraftWith("--kubeconfig=" + kubeconfig)
			Expect(g.Wait()).To(Equal(1))
			Expect(g.Logs()).To(ContainSubstring(cause))
		}
	})
})
