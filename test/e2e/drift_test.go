package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

const (
	driftDeploymentYAML = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: $NS}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: "app:1", env: [{name: A, value: a}, {name: B, value: b}]}]}
`
	driftServiceYAML = `apiVersion: v1
kind: Service
metadata: {name: web, namespace: $NS}
spec: {selector: {app: web}, ports: [{name: http, port: 80}]}
`
	driftSecretYAML = `apiVersion: v1
kind: Secret
metadata: {name: login, namespace: $NS}
stringData: {password: first}
`
	driftContainer = "spec.template.spec.containers.0."
)

// driftEnv is a merge patch that replaces the container's environment.
func driftEnv(entries string) string {
	return `{spec: {template: {spec: {containers: [{name: main, image: "app:1", env: [` + entries + `]}]}}}}`
}

func driftWaitField(o *object, path string, matcher OmegaMatcher) {
	GinkgoHelper()
	Eventually(func() any { return o.field(path) }).Should(matcher, "%s of %s", path, o)
}

// driftProveSeen returns once graft has dealt with every earlier change of the bundle's
// ConfigMaps: their events arrive in order, and this one's repair comes last.
func driftProveSeen(sentinel *object) {
	GinkgoHelper()
	for range 2 { // The second repair is in a pass that starts after the first has ended.
		before := sentinel.value()
		sentinel.patch(`{data: {key: disturbed}}`)
		Eventually(sentinel.value).Should(Equal(before))
	}
}

// Each controller here has a sync period of an hour, so only a watch can bring a repair about.
var _ = Describe("drift", func() {
	var ns string
	BeforeEach(func() { ns = newNamespace() })

	It("is repaired when a field is edited or removed, or the object deleted, with an Event", func() {
		b := startGraft(ns).newBundle(ns, "app", configMapYAML("edited", "1"), configMapYAML("emptied", "1"), configMapYAML("deleted", "1"), driftSecretYAML).waitHealthy()

		edited := target.configMap(ns, "edited")
		uid := edited.uid()
		edited.patchAs("some-operator", `{data: {key: "2"}}`)
		Eventually(edited.value).Should(Equal("1"))
		Expect(edited.uid()).To(Equal(uid))
		b.waitEvent("Repaired", "ConfigMap "+ns+"/edited", "by some-operator")

		emptied := target.configMap(ns, "emptied")
		emptied.patchAs("kubectl-edit", `{data: null}`)
		Eventually(emptied.value).Should(Equal("1"))
		b.waitEvent("Repaired", "ConfigMap "+ns+"/emptied")

		deleted := target.configMap(ns, "deleted")
		deleted.delete()
		Eventually(deleted.stamp).Should(Equal(b.origin()))
		b.waitEvent("Repaired", "ConfigMap "+ns+"/deleted", "created again")

		secret := target.object("Secret", ns, "login")
		secret.patchAs("kubectl-edit", `{stringData: {password: second}}`)
		driftWaitField(secret, "data.password", Equal("Zmlyc3Q="))
		b.waitHealthy()
	})

	It("is repaired in lists: an order, an added entry, a renumbered port and a scale", func() {
		startGraft(ns).newBundle(ns, "app", driftDeploymentYAML, driftServiceYAML).waitApplied()
		web := target.object("Deployment", ns, "web")

		web.patchAs("kubectl-edit", driftEnv("{name: B, value: b}, {name: A, value: a}"))
		driftWaitField(web, driftContainer+"env.0.name", Equal("A"))

		web.patchAs("kubectl-edit", driftEnv("{name: A, value: a}, {name: B, value: b}, {name: DEBUG, value: x}"))
		driftWaitField(web, driftContainer+"env", HaveLen(2))

		Expect(target.SubResource("scale").Patch(ctx, web.stub(), mergePatch(`{spec: {replicas: 3}}`), client.FieldOwner("kubectl"))).To(Succeed())
		driftWaitField(web, "spec.replicas", BeEquivalentTo(0))

		service := target.object("Service", ns, "web")
		service.patchAs("kubectl-edit", `{spec: {ports: [{name: http, port: 81}]}}`)
		driftWaitField(service, "spec.ports", HaveExactElements(HaveKeyWithValue("port", BeEquivalentTo(80))))
	})

	It("is repaired in place when the managed-by label, the stamp or managedFields are removed", func() {
		b := startGraft(ns).newBundle(ns, "app", configMapYAML("a", "1")).waitHealthy()
		a := target.configMap(ns, "a")
		uid := a.uid()

		a.patchAs("kubectl-label", fmt.Sprintf(`{metadata: {labels: {%q: null}}}`, resourcesv1alpha1.ManagedBy))
		Eventually(a.labels).Should(HaveKey(resourcesv1alpha1.ManagedBy))
		a.annotate(resourcesv1alpha1.Origin, "")
		Eventually(a.stamp).Should(Equal(b.origin()))
		a.patch(`{metadata: {managedFields: [{}]}, data: {key: "2"}}`)
		Eventually(a.value).Should(Equal("1"))

		Expect(a.uid()).To(Equal(uid))
		b.waitHealthy()
	})

	It("loses what people add, and keeps what controllers add, labels, annotations and finalizers", func() {
		g := startGraft(ns)
		b := g.newBundle(ns, "app", configMapYAML("a", "1"), configMapYAML("sentinel", "1")).waitHealthy()
		a := target.configMap(ns, "a")

		before := len(target.writes(g.class, ns))
		a.patchAs("ca-injector", `{data: {ca: injected}}`)
		driftProveSeen(target.configMap(ns, "sentinel"))
		Expect(target.writes(g.class, ns)[before:]).To(HaveEach(HaveField("Name", "sentinel")))

		a.patchAs("kubectl-edit", `{metadata: {labels: {team: a}, annotations: {note: b}, finalizers: [example.com/hold]}, data: {debug: "on"}}`)
		driftWaitField(a, "data", Equal(map[string]any{"key": "1", "ca": "injected"}))
		b.waitEvent("Repaired", "by kubectl-edit")
		a.patchAs("k9s", `{data: {debug: "on"}}`)
		driftWaitField(a, "data.debug", BeNil())

		Expect(a.labels()).To(HaveKeyWithValue("team", "a"))
		Expect(a.annotations()).To(HaveKeyWithValue("note", "b"))
		Expect(a.get().GetFinalizers()).To(ConsistOf("example.com/hold"))
		a.patch(`{metadata: {finalizers: null}}`)
	})

	It("follows --revert-managers, also for what was added before", func() {
		g := startGraft(ns, "--revert-managers=argo*")
		g.newBundle(ns, "app", configMapYAML("a", "1")).waitHealthy()
		a := target.configMap(ns, "a")

		a.patchAs("kubectl-edit", `{data: {person: x}}`)
		a.patchAs("ca-injector", `{data: {ca: x}}`)
		a.patchAs("argocd", `{data: {argo: x}}`)
		driftWaitField(a, "data", Equal(map[string]any{"key": "1", "person": "x", "ca": "x"}))

		g.restart("--revert-managers=*")
		driftWaitField(a, "data", Equal(map[string]any{"key": "1"}))
	})

	It("is repaired if it happened while graft was down", func() {
		g := startGraft(ns)
		g.newBundle(ns, "app", configMapYAML("edited", "1"), configMapYAML("deleted", "1"), configMapYAML("untouched", "1")).waitHealthy()
		g.Kill()
		before := len(target.writes(g.class, ns))
		target.configMap(ns, "edited").patch(`{data: {key: "2"}}`)
		target.configMap(ns, "deleted").delete()

		g.restart()
		Eventually(target.configMap(ns, "edited").value).Should(Equal("1"))
		target.configMap(ns, "deleted").waitExists()
		Expect(target.writes(g.class, ns)[before:]).NotTo(ContainElement(HaveField("Name", "untouched")))
	})

	It("backs off from a fight, says so, and goes on repairing other objects", func() {
		b := startGraft(ns).newBundle(ns, "app", configMapYAML("contested", "1"), configMapYAML("other", "1")).waitHealthy()
		contested := target.configMap(ns, "contested")
		Eventually(func() []string {
			contested.patchAs("rival", `{data: {key: theirs}}`)
			return b.events()
		}).Should(ContainElement(And(HavePrefix("BackingOff"), ContainSubstring("contested"))))

		driftProveSeen(target.configMap(ns, "other"))
		By("repairing it once the pause is over")
		Eventually(contested.value).Should(Equal("1"))
		Eventually(func() string { return b.applied().Message }).ShouldNot(ContainSubstring("contested"))
	})

	It("backs off when two bundles both have adopt=always", func() {
		g := startGraft(ns)
		greedy := func(value string) string {
			return annotatedYAML(configMapYAML("contested", value), graftv1alpha1.Prefix+"adopt", "always")
		}
		first := g.newBundle(ns, "first", greedy("1")).waitApplied()
		uid := target.configMap(ns, "contested").uid()
		second := g.newBundle(ns, "second", greedy("2"))
		Eventually(func() []string { return slices.Concat(first.events(), second.events()) }).Should(ContainElement(HavePrefix("BackingOff")))

		// Pauses double, so that even a quarter of an hour has room for no more than this.
		Consistently(func() int { return len(target.writes(g.class, ns)) }, "2s").Should(BeNumerically("<", 60))
		Expect(target.configMap(ns, "contested").uid()).To(Equal(uid))
	})

	Describe("that is not there", func() {
		applies := func(g *ownGraft) func() int {
			return func() int { return len(target.writes(g.class, ns)) }
		}

		It("is applied all the same each period under --always-update, with no Event and no status write", func() {
			g := startGraft(ns, "--always-update", "--sync-period=500ms")
			b := g.newBundle(ns, "app", configMapYAML("a", "1")).waitHealthy()
			version := b.mr().ResourceVersion
			Eventually(applies(g)).Should(BeNumerically(">=", applies(g)()+3))
			Expect(b.mr().ResourceVersion).To(Equal(version))
			Expect(strings.Join(b.events(), "\n")).To(BeEmpty())
		})

		It("is applied all the same, once, on request", func() {
			g := startGraft(ns)
			b := g.newBundle(ns, "app", configMapYAML("a", "1"), configMapYAML("b", "1")).waitHealthy()
			Eventually(applies(g)).Should(Equal(2))
			b.reconcile()
			Eventually(applies(g)).Should(Equal(4))
			Consistently(applies(g)).Should(Equal(4))
		})
	})
})

var _ = DescribeTable("a repair that is cut off between its two writes is taken up again",
	func(crash bool) {
		ns := newNamespace()
		g, relay := graftBehindRelay(ns)
		g.newBundle(ns, "app", configMapYAML("a", "1")).waitHealthy()
		a := target.configMap(ns, "a")

		tidied := make(chan struct{})
		cutOff := sync.OnceFunc(func() { close(tidied) })
		relay.SetHook(func(e *controlplane.Exchange) {
			if bytes.Contains(e.Body, []byte("managedFields")) && e.Forward() == http.StatusOK {
				cutOff()
				if crash {
					<-e.Done()
				}
				e.Drop()
			}
		})
		a.patchAs("kubectl-edit", "{data: {key: edited}}")
		Eventually(tidied).Should(BeClosed())
		if crash {
			g.restart()
		}
		Eventually(a.value).Should(Equal("1"))
		Expect(a.get().GetManagedFields()).To(HaveExactElements(HaveField("FieldsV1.GetRawString()", Not(ContainSubstring("tidied")))))
	},
	Entry("after a lost reply", false),
	Entry("after a crash", true),
)
