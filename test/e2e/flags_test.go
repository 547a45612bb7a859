package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

var _ = Describe("the flags and the start of graft run", func() {
	It("takes every flag of Gardener's standalone applier, and names those without effect", func() {
		ns := newNamespace()
		inert := []string{"--target-cache-resync-period=1h", "--target-disable-cache=true", "--health-max-concurrent-workers=3",
			"--health-sync-period=1m", "--secret-max-concurrent-workers=3", "--leader-election-resource-lock=configmapsleases"}
		g := startGraft(ns, append([]string{"--cache-resync-period=1h", "--max-concurrent-workers=1", "--always-update=false",
			"--garbage-collector-sync-period=1h", "--cluster-id=", "--profiling"}, inert...)...)
		g.newBundle(ns, "app", configMapYAML("a", "1")).waitApplied()

		Expect(target.configMap(ns, "a").stamp()).To(Equal(ns + "/app"))
		for _, flag := range inert {
			name, _, _ := strings.Cut(flag, "=")
			Expect(g.Logs()).To(ContainSubstring(name + " has no effect"))
		}
		Expect(g.Logs()).To(ContainSubstring(`"level":"WARN","msg":"The target is remote and the cluster id is empty`))
		Expect(append(source.requests(g.class, ""), target.requests(g.class, "")...)).To(HaveEach(HaveField("UserAgent", HavePrefix("graft/"))))
		Eventually(func() []controlplane.Request { return target.requests(g.class, "") }).
			Should(ContainElement(HaveField("URI", ContainSubstring("garbage-collectable-reference"))))
		Expect(httpGet(g.MetricsURL + "/debug/pprof/heap?debug=1")).To(HavePrefix("heap profile"))
		unprofiled := must(http.Get(shared.MetricsURL + "/debug/pprof/heap"))
		defer unprofiled.Body.Close()
		Expect(unprofiled).To(HaveHTTPStatus(http.StatusNotFound))

		Expect(g.Terminate()).To(BeZero())
		for line := range strings.Lines(g.Logs()) {
			Expect(json.Valid([]byte(line))).To(BeTrue(), line)
		}
	})

	It("runs from Gardener's configuration file, over which flags win", func() {
		ns, other, class := newNamespace(), newNamespace(), uniqueName("file")
		g := launchGraftWith("--cluster-id=flag", "--config="+tempFile("config.yaml", fmt.Sprintf(`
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
`, source.Kubeconfig, ns, target.Kubeconfig, class)))
		outside := draftBundle(other, "app", configMapYAML("a", "1")).withClass(class).create()
		draftBundle(ns, "app", configMapYAML("a", "1")).withClass(class).create().waitApplied()

		Expect(target.configMap(ns, "a").stamp()).To(Equal("flag:" + ns + "/app"))
		Expect(target.configMap(ns, "a").labels()).To(HaveKeyWithValue(resourcesv1alpha1.ManagedBy, "file"))
		Expect(outside.mr().Finalizers).To(BeEmpty())
		Expect(strings.Count(g.Logs(), `fields="[controllers.tokenRequestor server.webhooks webhooks]"`)).To(Equal(1))
	})

	It("is ready while standing by and with a dead target, and hands its Lease over on SIGTERM", func() {
		ns := newNamespace()
		relay, deadTarget := target.newRelay("dead")
		relay.Stop()
		// The Lease outlasts the spec, so only a release can explain a new holder.
		flags := []string{"--leader-election", "--leader-election-lease-duration=1h", "--leader-election-retry-period=200ms", "--target-kubeconfig=" + deadTarget}
		holder := func() any {
			return source.object("coordination.k8s.io/v1/Lease", ns, "graft").field("spec.holderIdentity")
		}
		leader := startGraft(ns, flags...)
		Eventually(leader.Metrics).Should(ContainSubstring("graft_built_in_target_up 0"))
		first := holder()
		standby := startGraft(ns, flags...)
		for _, g := range []*ownGraft{leader, standby} {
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
		g := startGraft(newNamespace(), "--resource-class=*")
		Eventually(g.Metrics).Should(ContainSubstring("graft_built_in_target_up 1"))
		Expect(g.Metrics()).NotTo(ContainSubstring("graft_targets"))
		Expect(strings.Count(g.Logs(), "Running without Targets")).To(Equal(1))
	})

	It("writes no CRD that is current", func() {
		g := startGraft(newNamespace(), "--install-crds")
		Expect(source.requests(g.class, "")).To(ContainElement(HaveField("Resource", "customresourcedefinitions")))
		Expect(source.writes(g.class, "")).To(BeEmpty())
	})

	It("stops cleanly while the source has not answered yet", func() {
		relay, kubeconfig := source.newRelay("slow")
		asked := make(chan struct{}, 100)
		relay.SetHook(func(e *controlplane.Exchange) { asked <- struct{}{}; <-e.Done() })
		g := launchGraftWith("--kubeconfig=" + kubeconfig)
		Eventually(asked).Should(Receive())
		Expect(g.Terminate()).To(BeZero())
	})

	It("exits with the cause when the source is down, or forbids it to read", func() {
		relay, kubeconfig := source.newRelay("down")
		relay.Stop()
		for kubeconfig, cause := range map[string]string{
			kubeconfig: "cannot reach the source cluster",
			must(source.NewUser("nobody")).Kubeconfig: "graft lacks a right in the source cluster",
		} {
			g := launchGraftWith("--kubeconfig=" + kubeconfig)
			Expect(g.Wait()).To(Equal(1))
			Expect(g.Logs()).To(ContainSubstring(cause))
		}
	})
})
