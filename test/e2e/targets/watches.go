package targets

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
	. "github.com/graft/graft/test/harness"
)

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
	Target.CreateObjects(namespace, fmt.Sprintf(`apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: %[1]s, namespace: $NS}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [%[3]s]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: %[1]s, namespace: $NS}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]s}
subjects: [{kind: User, name: %[2]s}]`, UniqueName("grant"), user, verbs))
}

func watchesRepairs(o *Object) {
	GinkgoHelper()
	before := o.Value()
	o.Patch(`{data: {key: edited}}`)
	Eventually(o.Value).Should(Equal(before))
}

var _ = Describe("watches", func() {
	var (
		ns, user string
		relay    *controlplane.Relay
		tally    *watchesTally
	)
	BeforeEach(func() {
		ns, user, tally = NewNamespace(), UniqueName("watcher"), &watchesTally{}
		relay, _ = Target.NewRelay(user)
		relay.SetHook(tally.hook)
	})
	// as starts a controller whose user is in those groups.
	as := func(groups []string, flags ...string) *OwnGraft {
		return StartGraft(ns, append(flags, "--target-kubeconfig="+Must(relay.NewUser(user, groups...)).Kubeconfig)...)
	}
	admin := []string{controlplane.Masters}
	in := func(namespace, manifest string) string { return JoinManifests(namespace, manifest) }

	It("are one per kind, filtered by label, of metadata unless health needs more, and stop with their last object", func() {
		g := as(admin)
		first := g.NewBundle(ns, "first", ConfigMapYAML("a", "1"), LoginSecretYAML, WebDeploymentYAML).WaitApplied()
		second := g.NewBundle(ns, "second", ConfigMapYAML("b", "1")).WaitApplied()
		Eventually(tally.open).Should(ConsistOf(ns+"/configmaps", ns+"/secrets", ns+"/deployments"))
		for _, e := range tally.exchanges() {
			Expect(e.URI).To(ContainSubstring("managed-by%%3D%s", resourcesv1alpha1.DefaultManagedBy))
			Expect(strings.Contains(e.Header.Get("Accept"), "PartialObjectMetadata")).To(Equal(e.Resource != "deployments"), e.Resource)
		}

		By("spanning the cluster once a second namespace is in use")
		other := NewNamespace()
		second.Update(ConfigMapYAML("b", "1"), in(other, ConfigMapYAML("c", "1"))).WaitApplied()
		Eventually(tally.open).Should(ConsistOf("/configmaps", ns+"/secrets", ns+"/deployments"))
		watchesRepairs(Target.ConfigMap(ns, "a"))
		watchesRepairs(Target.ConfigMap(other, "c"))

		first.Remove()
		Eventually(tally.open).Should(ConsistOf("/configmaps"))
		watchesRepairs(Target.ConfigMap(ns, "b"))
		second.Remove()
		Eventually(tally.open).Should(BeEmpty())
	})

	It("leave no goroutine behind", func() {
		g := as(admin, "--profiling")
		goroutines := func() int {
			// Those of the metrics server and of idle connections come and go.
			stacks := strings.Split(HTTPGet(g.MetricsURL+"/debug/pprof/goroutine?debug=2"), "\n\n")
			return len(slices.DeleteFunc(stacks, func(stack string) bool { return strings.Contains(stack, "net/http.(*conn") }))
		}
		cycle := func() {
			b := g.NewBundle(ns, "app", ConfigMapYAML("a", "1"), LoginSecretYAML, WebServiceYAML).WaitHealthy()
			Eventually(tally.open).Should(HaveLen(3))
			relay.Disconnect()
			watchesRepairs(Target.ConfigMap(ns, "a"))
			b.Remove()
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
		g.NewBundle(ns, "app", ConfigMapYAML("edited", "1"), ConfigMapYAML("deleted", "1")).WaitHealthy()
		watchesRepairs(Target.ConfigMap(ns, "edited"))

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
		Target.ConfigMap(ns, "edited").Patch(`{data: {key: "2"}}`)
		Target.ConfigMap(ns, "deleted").Delete()
		close(expire)

		Eventually(Target.ConfigMap(ns, "edited").Value).Should(Equal("1"))
		Target.ConfigMap(ns, "deleted").WaitExists()
		watchesRepairs(Target.ConfigMap(ns, "deleted"))
	})

	It("survive a restart of the API server, after which nothing is applied again", func() {
		private := NewCluster(controlplane.Options{Audit: true})
		private.CreateNamespace(ns)
		g := StartGraft(ns, "--target-kubeconfig="+private.AdminKubeconfig(user))
		b := g.NewBundle(ns, "app", ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1")).WaitHealthy()
		watchesRepairs(private.ConfigMap(ns, "a"))
		before := len(private.WritesBy(user, ns))

		private.StopAPIServer()
		Expect(private.StartAPIServer()).To(Succeed())
		watchesRepairs(private.ConfigMap(ns, "a"))
		b.WaitHealthy()
		watchesRepairs(private.ConfigMap(ns, "a"))
		Expect(private.WritesBy(user, ns)[before:]).To(HaveEach(HaveField("Name", "a")))
	})

	It("start from a list of several pages where the server streams none", func() {
		relay.SetHook(func(e *controlplane.Exchange) {
			if strings.Contains(e.URI, "sendInitialEvents") {
				e.Fail(http.StatusUnprocessableEntity)
			}
		})
		// A rule of health needs whole objects, which are listed a hundred at a time.
		manifests := append(ManyConfigMaps("c", 100), AnnotatedYAML(ConfigMapYAML("last", "1"), "graft.dev/healthy-when", "has(self.data)"))
		as(admin).NewBundle(ns, "app", manifests...).WaitHealthy()
		watchesRepairs(Target.ConfigMap(ns, "last"))
		Expect(Target.RequestsBy(user, ns)).To(ContainElement(HaveField("URI", ContainSubstring("continue="))))
		Expect(Target.RequestsBy(user, ns)).NotTo(ContainElement(And(HaveField("Verb", "get"), HaveField("Name", Not(Equal("last"))))))
	})

	It("do not undo a change because they lag", func() {
		g := as(admin, "--sync-period=300ms")
		b := g.NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitHealthy()
		watchesRepairs(Target.ConfigMap(ns, "a"))
		relay.SetWatchLag(1 << 40)
		b.Update(ConfigMapYAML("a", "2"), ConfigMapYAML("b", "1")).WaitHealthy()
		before := len(Target.RequestsBy(user, ns))
		WaitPasses(g, 2)
		relay.SetWatchLag(0)
		WaitPasses(g, 3)
		Expect(Target.RequestsBy(user, ns)[before:]).To(BeEmpty())
	})

	It("are per namespace where RBAC forbids more", func() {
		other := NewNamespace()
		watchesGrant(user, ns, `"*"`)
		watchesGrant(user, other, `"*"`)
		as(nil).NewBundle(ns, "app", ConfigMapYAML("a", "1"), in(other, ConfigMapYAML("b", "1"))).WaitHealthy()

		Eventually(tally.open).Should(ConsistOf(ns+"/configmaps", other+"/configmaps"))
		watchesRepairs(Target.ConfigMap(ns, "a"))
		watchesRepairs(Target.ConfigMap(other, "b"))
	})

	DescribeTable("give way to a read each sync period, and come back with the right to watch",
		func(verbs string) {
			watchesGrant(user, ns, verbs)
			g := as(nil, "--sync-period=500ms")
			g.NewBundle(ns, "app", ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1")).WaitHealthy()

			watchesRepairs(Target.ConfigMap(ns, "a"))
			Target.ConfigMap(ns, "a").Delete()
			Target.ConfigMap(ns, "a").WaitExists()
			Expect(tally.open()).To(BeEmpty())
			Expect(slices.DeleteFunc(Target.WritesBy(user, ns), func(r controlplane.Request) bool { return r.Name != "b" || r.Code == http.StatusForbidden })).To(HaveLen(1))
			Expect(strings.Count(g.Logs(), "Cannot watch")).To(Equal(1))

			watchesGrant(user, ns, "list, watch")
			Eventually(tally.open).Should(ConsistOf(ns + "/configmaps"))
		},
		Entry("where neither list nor watch is allowed", "get, create, patch, delete"),
		Entry("where only list is allowed", "get, list, create, patch, delete"),
	)
})
