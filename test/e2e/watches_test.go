package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

// watchesWaitStarted waits until the audit log shows a watch of each resource.
func watchesWaitStarted(g *ownGraft, resources ...string) {
	GinkgoHelper()
	for _, resource := range resources {
		Eventually(func() []controlplane.Request { return target.requests(g.class, "") }).Should(
			ContainElement(And(HaveField("Verb", "watch"), HaveField("Resource", resource))))
	}
}

// watchesTally knows which watches are open through a relay.
type watchesTally struct {
	mu       sync.Mutex
	accepted []*controlplane.Exchange
}

func (t *watchesTally) hook(e *controlplane.Exchange) {
	if e.Verb == "watch" && e.Forward() == http.StatusOK {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.accepted = append(t.accepted, e)
	}
}

func (t *watchesTally) exchanges() []*controlplane.Exchange {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.accepted), func(e *controlplane.Exchange) bool {
		select {
		case <-e.Done():
			return true
		default:
			return false
		}
	})
}

// open lists "namespace/resource", with no namespace for a watch that spans the cluster.
func (t *watchesTally) open() (watches []string) {
	for _, e := range t.exchanges() {
		watches = append(watches, e.Namespace+"/"+e.Resource)
	}
	return watches
}

// watchesGrant lets a user do the verbs to ConfigMaps in one namespace of the target.
func watchesGrant(user, namespace, verbs string) {
	GinkgoHelper()
	target.create(namespace, fmt.Sprintf(`apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: %[1]s, namespace: $NS}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [%[3]s]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: %[1]s, namespace: $NS}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]s}
subjects: [{kind: User, name: %[2]s}]`, uniqueName("grant"), user, verbs))
}

func watchesRepairs(o *object) {
	GinkgoHelper()
	before := o.value()
	o.patch(`{data: {key: edited}}`)
	Eventually(o.value).Should(Equal(before))
}

var _ = Describe("watches", func() {
	var (
		ns, user string
		relay    *controlplane.Relay
		tally    *watchesTally
	)
	BeforeEach(func() {
		ns, user, tally = newNamespace(), uniqueName("watcher"), &watchesTally{}
		relay, _ = target.newRelay(user)
		relay.SetHook(tally.hook)
	})
	// as starts a controller whose user is in those groups.
	as := func(groups []string, flags ...string) *ownGraft {
		return startGraft(ns, append(flags, "--target-kubeconfig="+must(relay.NewUser(user, groups...)).Kubeconfig)...)
	}
	admin := []string{controlplane.Masters}
	in := func(namespace, manifest string) string { return joinManifests(namespace, manifest) }

	It("are one per kind, filtered by label, of metadata unless health needs more, and stop with their last object", func() {
		g := as(admin)
		first := g.newBundle(ns, "first", configMapYAML("a", "1"), driftSecretYAML, driftDeploymentYAML).waitApplied()
		second := g.newBundle(ns, "second", configMapYAML("b", "1")).waitApplied()
		Eventually(tally.open).Should(ConsistOf(ns+"/configmaps", ns+"/secrets", ns+"/deployments"))
		for _, e := range tally.exchanges() {
			Expect(e.URI).To(ContainSubstring("managed-by%%3D%s", resourcesv1alpha1.DefaultManagedBy))
			Expect(strings.Contains(e.Header.Get("Accept"), "PartialObjectMetadata")).To(Equal(e.Resource != "deployments"), e.Resource)
		}

		By("spanning the cluster once a second namespace is in use")
		other := newNamespace()
		second.update(configMapYAML("b", "1"), in(other, configMapYAML("c", "1"))).waitApplied()
		Eventually(tally.open).Should(ConsistOf("/configmaps", ns+"/secrets", ns+"/deployments"))
		watchesRepairs(target.configMap(ns, "a"))
		watchesRepairs(target.configMap(other, "c"))

		first.remove()
		Eventually(tally.open).Should(ConsistOf("/configmaps"))
		watchesRepairs(target.configMap(ns, "b"))
		second.remove()
		Eventually(tally.open).Should(BeEmpty())
	})

	It("leave no goroutine behind", func() {
		g := as(admin, "--profiling")
		goroutines := func() int {
			// Those of the metrics server and of idle connections come and go.
			stacks := strings.Split(httpGet(g.MetricsURL+"/debug/pprof/goroutine?debug=2"), "\n\n")
			return len(slices.DeleteFunc(stacks, func(stack string) bool { return strings.Contains(stack, "net/http.(*conn") }))
		}
		cycle := func() {
			b := g.newBundle(ns, "app", configMapYAML("a", "1"), driftSecretYAML, driftServiceYAML).waitHealthy()
			Eventually(tally.open).Should(HaveLen(3))
			relay.Disconnect()
			watchesRepairs(target.configMap(ns, "a"))
			b.remove()
			Eventually(tally.open).Should(BeEmpty())
		}
		cycle()
		baseline := goroutines()
		for range 3 {
			cycle()
		}
		Eventually(goroutines).Should(BeNumerically("<=", baseline))
	})

	It("list again when their resource version has expired, and miss nothing", func() {
		g := as(admin)
		g.newBundle(ns, "app", configMapYAML("edited", "1"), configMapYAML("deleted", "1")).waitHealthy()
		watchesRepairs(target.configMap(ns, "edited"))

		resumed, expire := make(chan struct{}), make(chan struct{})
		first := sync.OnceFunc(func() { close(resumed) })
		relay.SetHook(func(e *controlplane.Exchange) {
			select {
			case <-expire:
			default:
				if e.Verb == "watch" {
					first()
					select {
					case <-expire:
					case <-e.Done():
					}
					e.Fail(http.StatusGone)
				}
			}
		})
		relay.Disconnect()
		Eventually(resumed).Should(BeClosed())
		target.configMap(ns, "edited").patch(`{data: {key: "2"}}`)
		target.configMap(ns, "deleted").delete()
		close(expire)

		Eventually(target.configMap(ns, "edited").value).Should(Equal("1"))
		target.configMap(ns, "deleted").waitExists()
		watchesRepairs(target.configMap(ns, "deleted"))
	})

	It("survive a restart of the API server, after which nothing is applied again", func() {
		private := newCluster(controlplane.Options{Audit: true})
		private.createNamespace(ns)
		g := startGraft(ns, "--target-kubeconfig="+private.adminKubeconfig(user))
		b := g.newBundle(ns, "app", configMapYAML("a", "1"), configMapYAML("b", "1")).waitHealthy()
		watchesRepairs(private.configMap(ns, "a"))
		before := len(private.writes(user, ns))

		private.StopAPIServer()
		Expect(private.StartAPIServer()).To(Succeed())
		watchesRepairs(private.configMap(ns, "a"))
		b.waitHealthy()
		watchesRepairs(private.configMap(ns, "a"))
		Expect(private.writes(user, ns)[before:]).To(HaveEach(HaveField("Name", "a")))
	})

	It("start from a list of several pages where the server streams none", func() {
		relay.SetHook(func(e *controlplane.Exchange) {
			if strings.Contains(e.URI, "sendInitialEvents") {
				e.Fail(http.StatusUnprocessableEntity)
			}
		})
		// A rule of health needs whole objects, which are listed a hundred at a time.
		manifests := append(economyConfigMaps("c", 100), annotatedYAML(configMapYAML("last", "1"), "graft.dev/healthy-when", "has(self.data)"))
		as(admin).newBundle(ns, "app", manifests...).waitHealthy()
		watchesRepairs(target.configMap(ns, "last"))
		Expect(target.requests(user, ns)).To(ContainElement(HaveField("URI", ContainSubstring("continue="))))
		Expect(target.requests(user, ns)).NotTo(ContainElement(And(HaveField("Verb", "get"), HaveField("Name", Not(Equal("last"))))))
	})

	It("do not undo a change because they lag", func() {
		g := as(admin, "--sync-period=300ms")
		b := g.newBundle(ns, "app", configMapYAML("a", "1")).waitHealthy()
		watchesRepairs(target.configMap(ns, "a"))
		relay.SetWatchLag(1 << 40)
		b.update(configMapYAML("a", "2"), configMapYAML("b", "1")).waitHealthy()
		before := len(target.requests(user, ns))
		economyWaitPasses(g, 2)
		relay.SetWatchLag(0)
		economyWaitPasses(g, 3)
		Expect(target.requests(user, ns)[before:]).To(BeEmpty())
	})

	It("are per namespace where RBAC forbids more", func() {
		other := newNamespace()
		watchesGrant(user, ns, `"*"`)
		watchesGrant(user, other, `"*"`)
		as(nil).newBundle(ns, "app", configMapYAML("a", "1"), in(other, configMapYAML("b", "1"))).waitHealthy()

		Eventually(tally.open).Should(ConsistOf(ns+"/configmaps", other+"/configmaps"))
		watchesRepairs(target.configMap(ns, "a"))
		watchesRepairs(target.configMap(other, "b"))
	})

	DescribeTable("give way to a read each sync period, and come back with the right to watch",
		func(verbs string) {
			watchesGrant(user, ns, verbs)
			g := as(nil, "--sync-period=500ms")
			g.newBundle(ns, "app", configMapYAML("a", "1"), configMapYAML("b", "1")).waitHealthy()

			watchesRepairs(target.configMap(ns, "a"))
			target.configMap(ns, "a").delete()
			target.configMap(ns, "a").waitExists()
			Expect(tally.open()).To(BeEmpty())
			Expect(slices.DeleteFunc(target.writes(user, ns), func(r controlplane.Request) bool { return r.Name != "b" || r.Code == http.StatusForbidden })).To(HaveLen(1))
			Expect(strings.Count(g.Logs(), "Cannot watch")).To(Equal(1))

			watchesGrant(user, ns, "list, watch")
			Eventually(tally.open).Should(ConsistOf(ns + "/configmaps"))
		},
		Entry("where neither list nor watch is allowed", "get, create, patch, delete"),
		Entry("where only list is allowed", "get, list, create, patch, delete"),
	)
})
