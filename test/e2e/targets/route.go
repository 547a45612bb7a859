package targets

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/target"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// connect gives a spec a connection of its own, which it drives without a controller.
func connect(kubeconfig string, qps float32, options target.Options) *target.Cluster {
	GinkgoHelper()
	config := Must(clientcmd.BuildConfigFromFlags("", kubeconfig))
	config.QPS, config.Burst = qps, 1
	cluster := Must(target.Connect(config, options))
	DeferCleanup(cluster.Close)
	Expect(cluster.AwaitProbe(Ctx).Err).NotTo(HaveOccurred())
	return cluster
}

func configMapRef(namespace, name string) inventory.Ref {
	return inventory.Ref{ID: inventory.ID{Kind: "ConfigMap", Namespace: namespace, Name: name}, Version: "v1"}
}

var _ = Describe("a proxy that answers 404", func() {
	replies := map[string]controlplane.Hook{
		"text": (*controlplane.Exchange).LoseRoute,
		"HTML": func(e *controlplane.Exchange) { e.Reply(http.StatusNotFound, "text/html", "<h1>Not Found</h1>") },
		"JSON": func(e *controlplane.Exchange) {
			e.Reply(http.StatusNotFound, "application/json", `{"message":"no route"}`)
		},
		"a Status that names the object": func(e *controlplane.Exchange) {
			e.Reply(http.StatusNotFound, "application/json", fmt.Sprintf(
				`{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"NotFound","code":404,"details":{"kind":%q,"name":%q}}`, e.Resource, e.Name))
		},
	}
	for form, reply := range replies {
		It("with "+form+" is an outage, on a connection that stays open and when the route flaps", func() {
			ns := NewNamespace()
			Target.CreateObjects(ns, ConfigMapYAML("a", "1"))
			for _, pinned := range []bool{false, true} {
				relay, kubeconfig := Target.NewRelay(ns)
				cluster := connect(kubeconfig, 0, target.Options{RequireUID: pinned})
				usable := func() error { return cluster.State().Err }
				configMaps := Must(cluster.Resolve(Ctx, schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}))
				role := inventory.Ref{ID: inventory.ID{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole", Name: "cluster-admin"}, Version: "v1"}

				relay.SetHook(reply)
				Expect(cluster.Get(Ctx, configMapRef(ns, "a"))).Error().To(Satisfy(target.IsOutage))
				Expect(cluster.Get(Ctx, role)).Error().To(Satisfy(target.IsOutage))
				Expect(cluster.List(Ctx, configMaps, ns, metav1.ListOptions{})).Error().To(Satisfy(target.IsOutage))
				Expect(cluster.StoredResources(Ctx)).Error().To(Satisfy(target.IsOutage))
				Eventually(usable).Should(MatchError(ContainSubstring("a proxy answered 404")))
				relay.SetHook(nil)
				Eventually(usable).Should(Succeed())

				relay.SetHook(func(e *controlplane.Exchange) {
					if rand.IntN(3) == 0 {
						reply(e)
					}
				})
				for range 40 {
					for _, ref := range []inventory.Ref{role, configMapRef(ns, "a")} {
						live, err := cluster.Get(Ctx, ref)
						Expect(live != nil || target.IsOutage(err)).To(BeTrue(), "%s: %v", ref, err)
					}
				}
				relay.SetHook(nil)
				Eventually(func() (any, error) { return cluster.Get(Ctx, configMapRef(ns, "absent")) }).Should(BeNil())
			}
		})
	}

	It("is borne with if it only keeps /version and /readyz to itself", func() {
		relay, kubeconfig := Target.NewRelay(UniqueName("narrow"))
		relay.SetHook(func(e *controlplane.Exchange) {
			if !strings.HasPrefix(e.URI, "/api") {
				e.LoseRoute()
			}
		})
		unserved := inventory.Ref{ID: inventory.ID{Group: "absent.example.com", Kind: "Widget", Name: "a"}, Version: "v1"}
		Expect(connect(kubeconfig, 0, target.Options{}).Get(Ctx, unserved)).To(BeNil())
	})

	It("to a /readyz that has answered before leaves open whether a kind is served", func() {
		relay, kubeconfig := Target.NewRelay(UniqueName("unready"))
		cluster := connect(kubeconfig, 0, target.Options{})
		unserved := inventory.Ref{ID: inventory.ID{Group: "absent.example.com", Kind: "Widget", Name: "a"}, Version: "v1"}
		Expect(cluster.Get(Ctx, unserved)).To(BeNil())
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.URI == "/readyz" {
				e.LoseRoute()
			}
		})
		Expect(cluster.Get(Ctx, unserved)).Error().To(Satisfy(target.IsOutage))
	})

	It("makes a deleted ManagedResource keep its inventory until the route is back", func() {
		ns := NewNamespace()
		relay, kubeconfig := Target.NewRelay(ns)
		eu := Source.AddTargetVia(ns, "eu", Target, "", Must(os.ReadFile(kubeconfig)))
		b := DraftBundle(ns, "app", FlowYAML("rbac.authorization.k8s.io/v1", "Role", "a", "")).WithClass("eu").Create().WaitApplied()

		relay.SetHook((*controlplane.Exchange).LoseRoute)
		b.Delete()
		eu.WaitReason("Unreachable", "404")
		b.WaitReason("DeletionPending", "404")
		Expect(b.Inventory()).To(ConsistOf("Role/a"))

		relay.SetHook(nil)
		b.WaitGone()
		Expect(Target.Object("rbac.authorization.k8s.io/v1/Role", ns, "a").Exists()).To(BeFalse())
	})
})

var _ = Describe("a list whose second page has expired", func() {
	const count = 502
	It("comes out whole, for a watch and for a search", func() {
		ns := NewNamespace()
		g, relay := GraftBehindRelay(ns)
		var expired atomic.Int64
		relay.SetHook(func(e *controlplane.Exchange) {
			if strings.Contains(e.URI, "sendInitialEvents") {
				e.Fail(http.StatusUnprocessableEntity)
			} else if strings.Contains(e.URI, "continue=") {
				expired.Add(1)
				e.Reply(http.StatusGone, "application/json", `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","code":410}`)
			}
		})
		b := g.NewBundle(ns, "app", ManyConfigMaps("c", count)...).WaitHealthy()
		Eventually(expired.Load).ShouldNot(BeZero())
		// A repair shows that the watch runs, and that a pass has judged what it listed.
		Target.ConfigMap(ns, "c0").Delete()
		b.WaitEvent("Repaired")
		user := Must(relay.NewUser(ns, controlplane.Masters))
		var reads []string
		for _, r := range Must(Target.Requests()) {
			if r.Namespace == ns && r.Verb == "get" && r.Resource == "configmaps" && r.Name != "c0" {
				reads = append(reads, r.Name)
			}
		}
		Expect(reads).To(BeEmpty(), "these were taken for missing")

		cluster, visits := connect(user.Kubeconfig, 0, target.Options{}), 0
		configMaps := Must(cluster.Resolve(Ctx, schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}))
		Expect(cluster.EachMetadata(Ctx, configMaps, ns, "resources.gardener.cloud/managed-by", func(*metav1.PartialObjectMetadata) { visits++ })).To(Succeed())
		Expect(visits).To(Equal(count))
	})
})

var _ = Describe("a Target", func() {
	It("keeps its pin when a dump of it is applied without the status", func() {
		ns := NewNamespace()
		eu := Source.AddTarget(ns, "eu", Target, "").WaitReason("Connected")
		pin := eu.Typed().Status.ClusterUID
		Eventually(eu.Annotations).Should(HaveKeyWithValue(graftv1alpha1.PinnedCluster, string(pin)))
		dump := TempFile("target.json", string(Must(json.Marshal(eu.Get()))))
		eu.Delete()
		eu.WaitGone()

		eu.SetKubeconfig(KubeconfigFor(Source, ns))
		Source.Kubectl("apply", "-f", dump).OK()
		eu.WaitReason("IdentityChanged")
		Expect(eu.Typed().Status.ClusterUID).To(Equal(pin))
	})

	It("says which version of its kubeconfig Ready is about", func() {
		eu := Source.AddTarget(NewNamespace(), "eu", Target, "").WaitReason("Connected")
		eu.SetKubeconfig([]byte("{"))
		var ready *metav1.Condition
		Eventually(func() *metav1.Condition {
			ready = eu.Typed().CurrentReady(eu.Secret().Get().GetResourceVersion())
			return ready
		}).ShouldNot(BeNil())
		Expect(ready.Reason).To(Equal("InvalidKubeconfig"))
	})

	DescribeTable("takes its finalizer off another controller's Secret",
		func(metadata func(owner *Object) string) {
			ns := NewNamespace()
			eu := Source.AddTarget(ns, "eu", Target, "").WaitReason("Connected")
			Eventually(FinalizersOf(eu.Secret())).Should(ContainSubstring(graftv1alpha1.Finalizer))
			eu.Secret().Patch("metadata: " + metadata(Source.CreateObjects(ns, ConfigMapYAML("owner", "1"))))
			Eventually(FinalizersOf(eu.Secret())).ShouldNot(ContainSubstring(graftv1alpha1.Finalizer))

			eu.Secret().Delete()
			eu.Secret().WaitGone()
			eu.WaitReason("CannotReadSecret")
		},
		Entry("of Cluster API", func(*Object) string { return `{labels: {cluster.x-k8s.io/cluster-name: eu}}` }),
		Entry("of Argo CD", func(*Object) string { return `{labels: {argocd.argoproj.io/secret-type: cluster}}` }),
		Entry("with an owner", func(owner *Object) string {
			return fmt.Sprintf(`{ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %q}]}`, owner.UID())
		}),
	)
})
