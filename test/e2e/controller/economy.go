package controller

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// economyWork returns graft's requests to the target, without watches and probes.
func economyWork(g *OwnGraft) []controlplane.Request {
	return slices.DeleteFunc(Target.RequestsBy(g.Class, ""), func(r controlplane.Request) bool { return r.Verb == "watch" || r.IsProbe() })
}

var _ = Describe("the cost in requests", func() {
	var ns string
	BeforeEach(func() { ns = NewNamespace() })

	mixed := []string{ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1"), LoginSecretYAML, WebServiceYAML, WebDeploymentYAML}
	rolledOut := func(g *OwnGraft, manifests ...string) (*Bundle, *Object) {
		GinkgoHelper()
		b := g.NewBundle(ns, "app", manifests...).WaitApplied()
		web := Target.Object("Deployment", ns, "web")
		web.MakeAvailable()
		return b.WaitHealthy(), web
	}

	It("is none at rest, also while a status changes, and one status write for a change of health", func() {
		g := StartGraft(ns, "--sync-period=300ms")
		b, web := rolledOut(g, mixed...)
		WaitWatching(g, "configmaps", "secrets", "services", "deployments", "pods")
		WaitPasses(g, 3)
		work, writes := len(economyWork(g)), len(Source.WritesBy(g.Class, ""))

		for i := range 4 {
			web.PatchStatus(fmt.Sprintf("{collisionCount: %d}", i+1))
			WaitPasses(g, 1)
		}
		Expect(economyWork(g)[work:]).To(BeEmpty())
		Expect(Source.WritesBy(g.Class, "")[writes:]).To(BeEmpty())

		web.PatchStatus(`{conditions: [{type: Available, status: "False"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}`)
		b.WaitReason("DeploymentUnhealthy")
		WaitPasses(g, 3)
		Expect(economyWork(g)[work:]).To(BeEmpty())
		Expect(Source.WritesBy(g.Class, "")[writes:]).To(HaveExactElements(HaveField("Subresource", "status")))
	})

	It("is no write for a restart, and no read but of an object whose repair was not stored", func() {
		g := StartGraft(ns, "--sync-period=300ms")
		b, _ := rolledOut(g, mixed...)
		Target.ConfigMap(ns, "a").Delete()
		b.WaitEvent("Repaired")
		WaitPasses(g, 3)
		g.Kill()
		work, writes := len(economyWork(g)), len(Source.WritesBy(g.Class, ""))
		earlier := len(Target.RequestsBy(g.Class, ns))

		g.Restart()
		// Pods are watched once a pass has got as far as health.
		Eventually(func() []controlplane.Request { return Target.RequestsBy(g.Class, ns)[earlier:] }).Should(ContainElement(HaveField("Resource", "pods")))
		WaitPasses(g, 3)
		ofObjects := slices.DeleteFunc(economyWork(g)[work:], func(r controlplane.Request) bool { return r.Namespace != ns || r.Verb == "list" })
		Expect(ofObjects).To(ConsistOf(And(HaveField("Verb", "get"), HaveField("Resource", "configmaps"), HaveField("Name", "a"))))
		Expect(Source.WritesBy(g.Class, "")[writes:]).To(BeEmpty())
	})

	It("is one for a new object, and at most three for a change", func() {
		g := StartGraft(ns)
		many := ManyConfigMaps("c", 40)
		b, web := rolledOut(g, append(slices.Clip(many), WebDeploymentYAML)...)
		WaitWatching(g, "configmaps", "deployments", "pods")
		ofObjects := func() []controlplane.Request {
			return slices.DeleteFunc(economyWork(g), func(r controlplane.Request) bool { return r.Namespace != ns || r.Name == "" })
		}
		Expect(ofObjects()).To(HaveLen(41))

		before := len(economyWork(g))
		many[7] = ConfigMapYAML("c7", "2")
		b.Update(append(slices.Clip(many), WebDeploymentYAML)...).WaitHealthy()
		Expect(Target.ConfigMap(ns, "c7").Value()).To(Equal("2"))
		Consistently(func() int { return len(economyWork(g)) - before }).Should(BeNumerically("<=", 3))

		before = len(economyWork(g))
		b.Update(append(many, strings.Replace(WebDeploymentYAML, "app:1", "app:2", 1))...).WaitApplied()
		Expect(web.Field(FirstContainer + "image")).To(Equal("app:2"))
		Consistently(func() int { return len(economyWork(g)) - before }).Should(BeNumerically("<=", 3))
	})

	It("is one refused streaming list at most, however many kinds are watched", func() {
		g := StartGraft(ns)
		g.NewBundle(ns, "app", ConfigMapYAML("a", "1"), LoginSecretYAML, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a, namespace: $NS}}").WaitHealthy()
		listings := func() []controlplane.Request {
			return slices.DeleteFunc(Target.RequestsBy(g.Class, ns), func(r controlplane.Request) bool {
				return r.Verb != "list" && !strings.Contains(r.URI, "sendInitialEvents")
			})
		}
		WaitWatching(g, "configmaps", "secrets", "serviceaccounts")
		Consistently(func() int { return len(listings()) }).Should(BeNumerically("<=", 3+1))
	})

	It("is no pass and no refused write for a cache that lags behind graft's own writes", func() {
		user := UniqueName("lagging")
		relay, kubeconfig := Source.NewRelay(user)
		g := StartGraft(ns, "--kubeconfig="+kubeconfig, "--sync-period=300ms")
		var b *Bundle
		RaceFirst(relay, func(e *controlplane.Exchange) bool { return e.IsWrite() },
			func() { b = g.NewBundle(ns, "app", ConfigMapYAML("a", "1")) },
			func() { relay.SetWatchLag(time.Hour) })
		b.WaitHealthy()
		WaitPasses(g, 3)
		requests := Source.RequestsBy(user, ns)
		Expect(requests).NotTo(ContainElement(HaveField("Code", http.StatusConflict)))
		Expect(requests).NotTo(ContainElement(And(HaveField("Verb", "get"), HaveField("Resource", "managedresources"))))
	})
})

var _ = Describe("the pace of requests", func() {
	var (
		ns    string
		relay *controlplane.Relay
		g     *OwnGraft
	)
	BeforeEach(func() {
		ns = NewNamespace()
		var kubeconfig string
		relay, kubeconfig = Target.NewRelay(UniqueName("paced"))
		g = StartGraft(ns, "--target-kubeconfig="+kubeconfig)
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
		g.NewBundle(ns, "app", ConfigMapYAML("throttled", "1")).WaitApplied()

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
		var large []*Bundle
		for _, name := range []string{"large-a", "large-b", "large-c"} {
			large = append(large, g.NewBundle(ns, name, ManyConfigMaps(name, 40)...))
			if len(large) == 1 {
				Eventually(held.Load).Should(BeNumerically(">=", 16), "a bundle's objects go out side by side")
				g.NewBundle(ns, "small", ConfigMapYAML("small", "1")).WaitApplied()
			}
		}
		Eventually(held.Load).Should(BeEquivalentTo(bound))
		Consistently(held.Load).Should(BeEquivalentTo(bound))

		close(release)
		for _, b := range large {
			b.WaitApplied()
		}
	})
})
