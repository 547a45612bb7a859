package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
)

// economyMetric sums the series that start with prefix.
func economyMetric(g *ownGraft, prefix string) (sum float64) {
	GinkgoHelper()
	for line := range strings.Lines(must(g.Metrics())) {
		if fields := strings.Fields(line); strings.HasPrefix(line, prefix) {
			sum += must(strconv.ParseFloat(fields[len(fields)-1], 64))
		}
	}
	return sum
}

// economyWaitPasses waits until graft has looked at its one ManagedResource so many more times.
func economyWaitPasses(g *ownGraft, more float64) {
	GinkgoHelper()
	passes := func() float64 {
		return economyMetric(g, `controller_runtime_reconcile_total{controller="managedresource"`)
	}
	Eventually(passes).Should(BeNumerically(">=", passes()+more))
}

// economyWork returns graft's requests to the target, without watches and probes.
func economyWork(g *ownGraft) []controlplane.Request {
	return slices.DeleteFunc(target.requests(g.class, ""), func(r controlplane.Request) bool { return r.Verb == "watch" || r.URI == "/version" })
}

func economyConfigMaps(prefix string, count int) (manifests []string) {
	for i := range count {
		manifests = append(manifests, configMapYAML(fmt.Sprint(prefix, i), "1"))
	}
	return manifests
}

var _ = Describe("the cost in requests", func() {
	var ns string
	BeforeEach(func() { ns = newNamespace() })

	mixed := []string{configMapYAML("a", "1"), configMapYAML("b", "1"), driftSecretYAML, driftServiceYAML, driftDeploymentYAML}
	rolledOut := func(g *ownGraft, manifests ...string) (*testBundle, *object) {
		GinkgoHelper()
		b := g.newBundle(ns, "app", manifests...).waitApplied()
		web := target.object("Deployment", ns, "web")
		web.makeAvailable()
		return b.waitHealthy(), web
	}

	It("is none at rest, also while a status changes, and one status write for a change of health", func() {
		g := startGraft(ns, "--sync-period=300ms")
		b, web := rolledOut(g, mixed...)
		watchesWaitStarted(g, "configmaps", "secrets", "services", "deployments", "pods")
		economyWaitPasses(g, 3)
		work, writes := len(economyWork(g)), len(source.writes(g.class, ""))

		for i := range 4 {
			web.patchStatus(fmt.Sprintf("{collisionCount: %d}", i+1))
			economyWaitPasses(g, 1)
		}
		Expect(economyWork(g)[work:]).To(BeEmpty())
		Expect(source.writes(g.class, "")[writes:]).To(BeEmpty())

		web.patchStatus(`{conditions: [{type: Available, status: "False"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}`)
		b.waitReason("DeploymentUnhealthy")
		economyWaitPasses(g, 3)
		Expect(economyWork(g)[work:]).To(BeEmpty())
		Expect(source.writes(g.class, "")[writes:]).To(HaveExactElements(HaveField("Subresource", "status")))
	})

	It("is no write for a restart, and no read but of an object whose repair was not stored", func() {
		g := startGraft(ns, "--sync-period=300ms")
		b, _ := rolledOut(g, mixed...)
		target.configMap(ns, "a").delete()
		b.waitEvent("Repaired")
		economyWaitPasses(g, 3)
		g.Kill()
		work, writes := len(economyWork(g)), len(source.writes(g.class, ""))
		earlier := len(target.requests(g.class, ns))

		g.restart()
		// Pods are watched once a pass has got as far as health.
		Eventually(func() []controlplane.Request { return target.requests(g.class, ns)[earlier:] }).Should(ContainElement(HaveField("Resource", "pods")))
		economyWaitPasses(g, 3)
		ofObjects := slices.DeleteFunc(economyWork(g)[work:], func(r controlplane.Request) bool { return r.Namespace != ns || r.Verb == "list" })
		Expect(ofObjects).To(ConsistOf(And(HaveField("Verb", "get"), HaveField("Resource", "configmaps"), HaveField("Name", "a"))))
		Expect(source.writes(g.class, "")[writes:]).To(BeEmpty())
	})

	It("is one for a new object, and at most three for a change", func() {
		g := startGraft(ns)
		many := economyConfigMaps("c", 40)
		b, web := rolledOut(g, append(slices.Clip(many), driftDeploymentYAML)...)
		watchesWaitStarted(g, "configmaps", "deployments", "pods")
		ofObjects := func() []controlplane.Request {
			return slices.DeleteFunc(economyWork(g), func(r controlplane.Request) bool { return r.Namespace != ns || r.Name == "" })
		}
		Expect(ofObjects()).To(HaveLen(41))

		before := len(economyWork(g))
		many[7] = configMapYAML("c7", "2")
		b.update(append(slices.Clip(many), driftDeploymentYAML)...).waitHealthy()
		Expect(target.configMap(ns, "c7").value()).To(Equal("2"))
		Consistently(func() int { return len(economyWork(g)) - before }).Should(BeNumerically("<=", 3))

		before = len(economyWork(g))
		b.update(append(many, strings.Replace(driftDeploymentYAML, "app:1", "app:2", 1))...).waitApplied()
		Expect(web.field(driftContainer + "image")).To(Equal("app:2"))
		Consistently(func() int { return len(economyWork(g)) - before }).Should(BeNumerically("<=", 3))
	})

	It("is one refused streaming list at most, however many kinds are watched", func() {
		g := startGraft(ns)
		g.newBundle(ns, "app", configMapYAML("a", "1"), driftSecretYAML, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a, namespace: $NS}}").waitHealthy()
		listings := func() []controlplane.Request {
			return slices.DeleteFunc(target.requests(g.class, ns), func(r controlplane.Request) bool {
				return r.Verb != "list" && !strings.Contains(r.URI, "sendInitialEvents")
			})
		}
		watchesWaitStarted(g, "configmaps", "secrets", "serviceaccounts")
		Consistently(func() int { return len(listings()) }).Should(BeNumerically("<=", 3+1))
	})

	It("is no pass and no refused write for a cache that lags behind graft's own writes", func() {
		user := uniqueName("lagging")
		relay, kubeconfig := source.newRelay(user)
		g := startGraft(ns, "--kubeconfig="+kubeconfig, "--sync-period=300ms")
		var b *testBundle
		raceFirst(relay, func(e *controlplane.Exchange) bool { return e.IsWrite() },
			func() { b = g.newBundle(ns, "app", configMapYAML("a", "1")) },
			func() { relay.SetWatchLag(time.Hour) })
		b.waitHealthy()
		economyWaitPasses(g, 3)
		requests := source.requests(user, ns)
		Expect(requests).NotTo(ContainElement(HaveField("Code", http.StatusConflict)))
		Expect(requests).NotTo(ContainElement(And(HaveField("Verb", "get"), HaveField("Resource", "managedresources"))))
	})
})

var _ = Describe("the pace of requests", func() {
	var (
		ns    string
		relay *controlplane.Relay
		g     *ownGraft
	)
	BeforeEach(func() {
		ns = newNamespace()
		var kubeconfig string
		relay, kubeconfig = target.newRelay(uniqueName("paced"))
		g = startGraft(ns, "--target-kubeconfig="+kubeconfig)
	})

	It("waits as long as a 429 asks, and then goes on", func() {
		var mu sync.Mutex
		var tries []time.Time
		relay.SetHook(func(e *controlplane.Exchange) {
			mu.Lock()
			defer mu.Unlock()
			if e.Name == "throttled" {
				if tries = append(tries, e.Received); len(tries) == 1 {
					e.FailRetryAfter(http.StatusTooManyRequests, "2")
				}
			}
		})
		g.newBundle(ns, "app", configMapYAML("throttled", "1")).waitApplied()

		mu.Lock()
		defer mu.Unlock()
		Expect(tries).To(HaveLen(2))
		Expect(tries[1].Sub(tries[0])).To(BeNumerically(">=", 2*time.Second)) // Load can only lengthen it.
	})

	It("is bounded per cluster, and leaves room for a small bundle beside large ones that are stuck", func() {
		const bound = 64
		var held atomic.Int64
		release := make(chan struct{})
		relay.SetHook(func(e *controlplane.Exchange) {
			if strings.HasPrefix(e.Name, "large") {
				held.Add(1)
				select {
				case <-release:
				case <-e.Done():
				}
			}
		})
		var large []*testBundle
		for _, name := range []string{"large-a", "large-b", "large-c"} {
			large = append(large, g.newBundle(ns, name, economyConfigMaps(name, 40)...))
			if len(large) == 1 {
				Eventually(held.Load).Should(BeNumerically(">=", 16), "a bundle's objects go out side by side")
				g.newBundle(ns, "small", configMapYAML("small", "1")).waitApplied()
			}
		}
		Eventually(held.Load).Should(BeEquivalentTo(bound))
		Consistently(held.Load).Should(BeEquivalentTo(bound))

		close(release)
		for _, b := range large {
			b.waitApplied()
		}
	})
})
