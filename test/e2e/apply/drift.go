package apply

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
	. "github.com/graft/graft/test/harness"
)

// driftEnv is a merge patch that replaces the container's environment.
func driftEnv(entries string) string {
	return `{spec: {template: {spec: {containers: [{name: main, image: "app:1", env: [` + entries + `]}]}}}}`
}

func driftWaitField(o *Object, path string, matcher OmegaMatcher) {
	GinkgoHelper()
	Eventually(func() any { return o.Field(path) }).Should(matcher, "%s of %s", path, o)
}

// driftProveSeen returns once graft has dealt with every earlier change of the bundle's
// ConfigMaps: their events arrive in order, and this one's repair comes last.
func driftProveSeen(sentinel *Object) {
	GinkgoHelper()
	for range 2 { // The second repair is in a pass that starts after the first has ended.
		before := sentinel.Value()
		sentinel.Patch(`{data: {key: disturbed}}`)
		Eventually(sentinel.Value).Should(Equal(before))
	}
}

// Each controller here has a sync period of an hour, so only a watch can bring a repair about.
var _ = Describe("drift", func() {
	var ns string
	BeforeEach(func() { ns = NewNamespace() })

	It("is repaired when a field is edited or removed, or the object deleted, with an Event", func() {
		b := StartGraft(ns).NewBundle(ns, "app", ConfigMapYAML("edited", "1"), ConfigMapYAML("emptied", "1"), ConfigMapYAML("deleted", "1"), LoginSecretYAML).WaitHealthy()

		edited := Target.ConfigMap(ns, "edited")
		uid := edited.UID()
		edited.PatchAs("some-operator", `{data: {key: "2"}}`)
		Eventually(edited.Value).Should(Equal("1"))
		Expect(edited.UID()).To(Equal(uid))
		b.WaitEvent("Repaired", "ConfigMap "+ns+"/edited", "by some-operator")

		emptied := Target.ConfigMap(ns, "emptied")
		emptied.PatchAs("kubectl-edit", `{data: null}`)
		Eventually(emptied.Value).Should(Equal("1"))
		b.WaitEvent("Repaired", "ConfigMap "+ns+"/emptied")

		deleted := Target.ConfigMap(ns, "deleted")
		deleted.Delete()
		Eventually(deleted.Stamp).Should(Equal(b.Origin()))
		b.WaitEvent("Repaired", "ConfigMap "+ns+"/deleted", "created again")

		secret := Target.Object("Secret", ns, "login")
		secret.PatchAs("kubectl-edit", `{stringData: {password: second}}`)
		driftWaitField(secret, "data.password", Equal("Zmlyc3Q="))
		b.WaitHealthy()
	})

	It("is repaired in lists: an order, an added entry, a renumbered port and a scale", func() {
		StartGraft(ns).NewBundle(ns, "app", WebDeploymentYAML, WebServiceYAML).WaitApplied()
		web := Target.Object("Deployment", ns, "web")

		web.PatchAs("kubectl-edit", driftEnv("{name: B, value: b}, {name: A, value: a}"))
		driftWaitField(web, FirstContainer+"env.0.name", Equal("A"))

		web.PatchAs("kubectl-edit", driftEnv("{name: A, value: a}, {name: B, value: b}, {name: DEBUG, value: x}"))
		driftWaitField(web, FirstContainer+"env", HaveLen(2))

		Expect(Target.SubResource("scale").Patch(Ctx, web.Stub(), MergePatch(`{spec: {replicas: 3}}`), client.FieldOwner("kubectl"))).To(Succeed())
		driftWaitField(web, "spec.replicas", BeEquivalentTo(0))

		service := Target.Object("Service", ns, "web")
		service.PatchAs("kubectl-edit", `{spec: {ports: [{name: http, port: 81}]}}`)
		driftWaitField(service, "spec.ports", HaveExactElements(HaveKeyWithValue("port", BeEquivalentTo(80))))
	})

	It("is repaired in place when the managed-by label, the stamp or managedFields are removed", func() {
		b := StartGraft(ns).NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitHealthy()
		a := Target.ConfigMap(ns, "a")
		uid := a.UID()

		a.PatchAs("kubectl-label", fmt.Sprintf(`{metadata: {labels: {%q: null}}}`, resourcesv1alpha1.ManagedBy))
		Eventually(a.Labels).Should(HaveKey(resourcesv1alpha1.ManagedBy))
		a.Annotate(resourcesv1alpha1.Origin, "")
		Eventually(a.Stamp).Should(Equal(b.Origin()))
		a.Patch(`{metadata: {managedFields: [{}]}, data: {key: "2"}}`)
		Eventually(a.Value).Should(Equal("1"))

		Expect(a.UID()).To(Equal(uid))
		b.WaitHealthy()
	})

	It("loses what people add, and keeps what controllers add, labels, annotations and finalizers", func() {
		g := StartGraft(ns)
		b := g.NewBundle(ns, "app", ConfigMapYAML("a", "1"), ConfigMapYAML("sentinel", "1")).WaitHealthy()
		a := Target.ConfigMap(ns, "a")

		before := len(Target.WritesBy(g.Class, ns))
		a.PatchAs("ca-injector", `{data: {ca: injected}}`)
		driftProveSeen(Target.ConfigMap(ns, "sentinel"))
		Expect(Target.WritesBy(g.Class, ns)[before:]).To(HaveEach(HaveField("Name", "sentinel")))

		a.PatchAs("kubectl-edit", `{metadata: {labels: {team: a}, annotations: {note: b}, finalizers: [example.com/hold]}, data: {debug: "on"}}`)
		driftWaitField(a, "data", Equal(map[string]any{"key": "1", "ca": "injected"}))
		b.WaitEvent("Repaired", "by kubectl-edit")
		a.PatchAs("k9s", `{data: {debug: "on"}}`)
		driftWaitField(a, "data.debug", BeNil())

		Expect(a.Labels()).To(HaveKeyWithValue("team", "a"))
		Expect(a.Annotations()).To(HaveKeyWithValue("note", "b"))
		Expect(a.Get().GetFinalizers()).To(ConsistOf("example.com/hold"))
		a.Patch(`{metadata: {finalizers: null}}`)
	})

	It("follows --revert-managers, also for what was added before", func() {
		g := StartGraft(ns, "--revert-managers=argo*")
		g.NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitHealthy()
		a := Target.ConfigMap(ns, "a")

		a.PatchAs("kubectl-edit", `{data: {person: x}}`)
		a.PatchAs("ca-injector", `{data: {ca: x}}`)
		a.PatchAs("argocd", `{data: {argo: x}}`)
		driftWaitField(a, "data", Equal(map[string]any{"key": "1", "person": "x", "ca": "x"}))

		g.Restart("--revert-managers=*")
		driftWaitField(a, "data", Equal(map[string]any{"key": "1"}))
	})

	It("is repaired if it happened while graft was down", func() {
		g := StartGraft(ns)
		g.NewBundle(ns, "app", ConfigMapYAML("edited", "1"), ConfigMapYAML("deleted", "1"), ConfigMapYAML("untouched", "1")).WaitHealthy()
		g.Kill()
		before := len(Target.WritesBy(g.Class, ns))
		Target.ConfigMap(ns, "edited").Patch(`{data: {key: "2"}}`)
		Target.ConfigMap(ns, "deleted").Delete()

		g.Restart()
		Eventually(Target.ConfigMap(ns, "edited").Value).Should(Equal("1"))
		Target.ConfigMap(ns, "deleted").WaitExists()
		Expect(Target.WritesBy(g.Class, ns)[before:]).NotTo(ContainElement(HaveField("Name", "untouched")))
	})

	It("backs off from a fight, says so, and goes on repairing other objects", func() {
		b := StartGraft(ns).NewBundle(ns, "app", ConfigMapYAML("contested", "1"), ConfigMapYAML("other", "1")).WaitHealthy()
		contested := Target.ConfigMap(ns, "contested")
		Eventually(func() []string {
			contested.PatchAs("rival", `{data: {key: theirs}}`)
			return b.Events()
		}).Should(ContainElement(And(HavePrefix("BackingOff"), ContainSubstring("contested"))))

		driftProveSeen(Target.ConfigMap(ns, "other"))
		By("repairing it once the pause is over")
		Eventually(contested.Value).Should(Equal("1"))
		Eventually(func() string { return b.Applied().Message }).ShouldNot(ContainSubstring("contested"))
	})

	It("backs off when two bundles both have adopt=always", func() {
		g := StartGraft(ns)
		greedy := func(value string) string {
			return AnnotatedYAML(ConfigMapYAML("contested", value), graftv1alpha1.Prefix+"adopt", "always")
		}
		first := g.NewBundle(ns, "first", greedy("1")).WaitApplied()
		uid := Target.ConfigMap(ns, "contested").UID()
		second := g.NewBundle(ns, "second", greedy("2"))
		Eventually(func() []string { return slices.Concat(first.Events(), second.Events()) }).Should(ContainElement(HavePrefix("BackingOff")))

		// Pauses double, so that even a quarter of an hour has room for no more than this.
		Consistently(func() int { return len(Target.WritesBy(g.Class, ns)) }, "2s").Should(BeNumerically("<", 60))
		Expect(Target.ConfigMap(ns, "contested").UID()).To(Equal(uid))
	})

	Describe("that is not there", func() {
		applies := func(g *OwnGraft) func() int {
			return func() int { return len(Target.WritesBy(g.Class, ns)) }
		}

		It("is applied all the same each period under --always-update, with no Event and no status write", func() {
			g := StartGraft(ns, "--always-update", "--sync-period=500ms")
			b := g.NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitHealthy()
			version := b.MR().ResourceVersion
			Eventually(applies(g)).Should(BeNumerically(">=", applies(g)()+3))
			Expect(b.MR().ResourceVersion).To(Equal(version))
			Expect(strings.Join(b.Events(), "\n")).To(BeEmpty())
		})

		It("is applied all the same, once, on request", func() {
			g := StartGraft(ns)
			b := g.NewBundle(ns, "app", ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1")).WaitHealthy()
			Eventually(applies(g)).Should(Equal(2))
			b.Reconcile()
			Eventually(applies(g)).Should(Equal(4))
			Consistently(applies(g)).Should(Equal(4))
		})
	})
})

var _ = DescribeTable("a repair that is cut off between its two writes is taken up again",
	func(crash bool) {
		ns := NewNamespace()
		g, relay := GraftBehindRelay(ns)
		g.NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitHealthy()
		a := Target.ConfigMap(ns, "a")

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
		a.PatchAs("kubectl-edit", "{data: {key: edited}}")
		Eventually(tidied).Should(BeClosed())
		if crash {
			g.Restart()
		}
		Eventually(a.Value).Should(Equal("1"))
		Expect(a.Get().GetManagedFields()).To(HaveExactElements(HaveField("FieldsV1.GetRawString()", Not(ContainSubstring("tidied")))))
	},
	Entry("after a lost reply", false),
	Entry("after a crash", true),
)
