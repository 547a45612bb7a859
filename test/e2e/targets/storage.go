package targets

import (
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/target"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// valued are objects without a generation, or with the value in a label, and the field that holds it.
var valued = []struct{ kind, fields, path string }{
	{"v1/ConfigMap", "data: {key: $V}", "data.key"},
	{"v1/Secret", "data: {key: $V}", "data.key"},
	{"v1/Service", "spec: {selector: {app: $V}, ports: [{port: 80}]}", "spec.selector.app"},
	{"rbac.authorization.k8s.io/v1/Role", `rules: [{apiGroups: [""], verbs: [get], resources: [$V]}]`, "rules.0.resources.0"},
	{"networking.k8s.io/v1/NetworkPolicy", "metadata: {labels: {value: $V}}\nspec: {podSelector: {}}", "metadata.labels.value"},
}

func valuedManifests(value string) (manifests []string) {
	for _, v := range valued {
		i := strings.LastIndex(v.kind, "/")
		manifests = append(manifests, MergedYAML(FlowYAML(v.kind[:i], v.kind[i+1:], "it", ""), strings.ReplaceAll(v.fields, "$V", value)))
	}
	return manifests
}

func waitValues(cluster *Cluster, namespace, value string) {
	GinkgoHelper()
	for _, v := range valued {
		// A probe, or several where lists come from the API server's cache, may have to pass first.
		Eventually(cluster.Object(v.kind, namespace, "it").FieldAt(v.path)).WithTimeout(2*time.Minute).Should(Equal(value), v.kind)
	}
}

func objectRequests(cluster *Cluster, user string) []controlplane.Request {
	return slices.DeleteFunc(cluster.RequestsBy(user, ""), func(r controlplane.Request) bool { return r.Name == "" || r.Namespace == "" })
}

var _ = Describe("a target's etcd", func() {
	It("is made good after a restore, whether the API server or graft restart or not", func() {
		private := NewCluster(controlplane.Options{Audit: true})
		ns := NewNamespace(private)
		g := StartGraft(ns, "--target-kubeconfig="+private.AdminKubeconfig(ns), "--sync-period=1s")
		b := g.NewBundle(ns, "app", valuedManifests("olds")...).WaitHealthy()
		// This one's probe may not span the cluster.
		other := NewNamespace(private)
		confined := StartGraft(other, "--target-kubeconfig="+private.Kubeconfig, "--extra-target-namespace="+other).NewBundle(other, "app", valuedManifests("olds")...).WaitHealthy()
		snapshot := Must(private.SnapshotEtcd())
		passADay := func() {
			for i := range 200 {
				private.CreateObjects(ns, ConfigMapYAML(fmt.Sprint("other-", i), "1"))
			}
		}
		restoreAndRestart := func() {
			private.StopAPIServer()
			Expect(private.RestoreEtcd(snapshot)).To(Succeed())
			Expect(private.StartAPIServer()).To(Succeed())
		}
		passADay()
		b.Update(valuedManifests("news")...).WaitHealthy()
		confined.Update(valuedManifests("news")...).WaitHealthy()
		waitValues(private, ns, "news")

		By("under a running API server")
		Expect(private.RestoreEtcd(snapshot)).To(Succeed())
		waitValues(private, ns, "news")
		waitValues(private, other, "news")

		By("with a restart of the API server that graft sleeps through")
		Expect(g.Freeze()).To(Succeed())
		restoreAndRestart()
		Expect(g.Continue()).To(Succeed())
		waitValues(private, ns, "news")
		Eventually(func() int {
			before := len(objectRequests(private, ns))
			WaitPasses(g, 3)
			return len(objectRequests(private, ns)) - before
		}).WithTimeout(time.Minute).Should(BeZero(), "it comes to rest again")

		By("while graft is down")
		g.Kill()
		restoreAndRestart()
		g.Restart()
		waitValues(private, ns, "news")
	})

	DescribeTable("is made good after a restore that no probe sees, under a running API server", func(compact bool) {
		private := NewCluster(controlplane.Options{Audit: true})
		ns := NewNamespace(private)
		g := StartGraft(ns, "--target-kubeconfig="+private.AdminKubeconfig(ns), "--sync-period=1s")
		b := g.NewBundle(ns, "app", valuedManifests("olds")...).WaitHealthy()
		// This one is down meanwhile, and starts on the stale caches of the server.
		other := NewNamespace(private)
		down := StartGraft(other, "--target-kubeconfig="+private.Kubeconfig)
		downBundle := down.NewBundle(other, "app", valuedManifests("olds")...).WaitHealthy()
		snapshot := Must(private.SnapshotEtcd())
		b.Update(valuedManifests("news")...).WaitHealthy()
		downBundle.Update(valuedManifests("news")...).WaitHealthy()
		waitValues(private, ns, "news")
		waitValues(private, other, "news")

		down.Kill()
		lastWrite := time.Now().Unix()
		Expect(g.Freeze()).To(Succeed())
		Expect(private.RestoreEtcdAhead(snapshot, compact)).To(Succeed())
		waitValues(private, ns, "olds")
		Eventually(func() int64 { return time.Now().Unix() }).Should(BeNumerically(">", lastWrite), "no real restore fits within a second")
		Expect(g.Continue()).To(Succeed())
		down.Restart()

		By("a later write of graft's, which is stored, does not vouch for the lost ones")
		g.NewBundle(ns, "later", ConfigMapYAML("later", "1")).WaitHealthy()
		waitValues(private, ns, "news")
		waitValues(private, other, "news")

		By("it comes to rest, and the watches work")
		Eventually(func() int {
			before := len(objectRequests(private, ns))
			WaitPasses(g, 3)
			return len(objectRequests(private, ns)) - before
		}).WithTimeout(time.Minute).Should(BeZero())
		private.ConfigMap(ns, "it").PatchAs("kubectl-edit", "data: {key: edit}")
		waitValues(private, ns, "news")
	},
		Entry("when etcd makes up its revisions at once", false),
		Entry("when the revision is raised and compacted", true),
	)

	It("is asked at rest only for what graft wrote last, which sets off nothing", func() {
		ns := NewNamespace()
		g := StartGraft(ns, "--sync-period=1s")
		b := g.NewBundle(ns, "app", valuedManifests("olds")...).WaitHealthy()
		b.Update(append(valuedManifests("olds"), ConfigMapYAML("last", "1"))...).WaitHealthy()
		WaitWatching(g, "configmaps", "secrets", "services", "roles", "networkpolicies")
		WaitPasses(g, 3)
		work := len(objectRequests(Target, g.Class))
		readBacks := func() []controlplane.Request {
			return slices.DeleteFunc(slices.Clone(Must(Target.Requests())), func(r controlplane.Request) bool { return r.User != g.Class || !r.IsReadBack() })
		}
		ofLast := func() []controlplane.Request {
			return slices.DeleteFunc(readBacks(), func(r controlplane.Request) bool { return r.Name != "last" })
		}

		Eventually(ofLast).WithTimeout(3 * time.Minute).WithPolling(time.Second).Should(HaveLen(2))
		first, second := ofLast()[0], ofLast()[1]
		Expect(readBacks()).To(HaveLen(slices.Index(readBacks(), first)+2), "the second round is one request")
		Expect(second.Received.Sub(first.Received)).To(BeNumerically(">", 30*time.Second), "it does not come with each probe")
		Expect(objectRequests(Target, g.Class)[work:]).To(BeEmpty())
	})

	It("is missed once it is dead, also without the right to list Namespaces", func() {
		private := NewCluster(controlplane.Options{})
		eu := Source.AddTarget(NewNamespace(private), "eu", private, "").WaitReason("Connected")
		limited := connect(Must(private.NewUser("nobody")).Kubeconfig, 0, target.Options{})

		private.StopEtcd()
		Eventually(func() error { return limited.State().Err }).WithTimeout(time.Minute).Should(MatchError(ContainSubstring("etcd")))
		Eventually(eu.Field).WithArguments("status.conditions.0.reason").WithTimeout(time.Minute).Should(Equal("Unreachable"))
		Expect(private.StartEtcd()).To(Succeed())
		Eventually(eu.Field).WithArguments("status.conditions.0.reason").WithTimeout(time.Minute).Should(Equal("Connected"))
	})
})

var _ = Describe("values under graft's own field manager", func() {
	It("are put back without waiting for a sync, and after a restart", func() {
		ns := NewNamespace()
		g := StartGraft(ns)
		g.NewBundle(ns, "app", valuedManifests("good")...).WaitHealthy()
		tamper := func() {
			for _, v := range valued {
				live := Target.Object(v.kind, ns, "it").Get()
				manifest := ParseManifests(JoinManifests(ns, valuedManifests("evil")[slices.Index(valued, v)]))[0]
				labels := live.GetLabels()
				if labels["value"] != "" {
					labels["value"] = "evil"
				}
				manifest.SetLabels(labels)
				manifest.SetAnnotations(live.GetAnnotations())
				Expect(Target.Apply(Ctx, client.ApplyConfigurationFromUnstructured(manifest), client.FieldOwner("graft"), client.ForceOwnership)).To(Succeed())
			}
		}
		tamper()
		waitValues(Target, ns, "good")

		g.Kill()
		tamper()
		g.Restart()
		waitValues(Target, ns, "good")
	})

	normalised := []string{
		WithContainer(DeploymentYAML("web", 0), "image: app, resources: {requests: {cpu: 0.5}}"),
		FlowYAML("v1", "ResourceQuota", "it", "spec: {hard: {requests.storage: 1024Mi}}"),
		FlowYAML("v1", "LimitRange", "it", "spec: {limits: [{type: Container, max: {cpu: 0.5}}]}"),
		FlowYAML("autoscaling/v2", "HorizontalPodAutoscaler", "it", "spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: other}}"),
	}

	It("cost no request when a status changes, and no write when the server has normalised them", func() {
		ns := NewNamespace()
		g := StartGraft(ns, "--sync-period=300ms")
		b := g.NewBundle(ns, "app", normalised...).WaitApplied()
		WaitWatching(g, "deployments", "resourcequotas", "limitranges", "horizontalpodautoscalers")
		WaitPasses(g, 3)
		requests, writes := len(objectRequests(Target, g.Class)), len(Target.WritesBy(g.Class, ns))
		Target.Object("ResourceQuota", ns, "it").PatchStatus("used: {requests.storage: 1Mi}")
		Target.Object("autoscaling/v2/HorizontalPodAutoscaler", ns, "it").PatchStatus("desiredReplicas: 2")
		WaitPasses(g, 3)
		Expect(objectRequests(Target, g.Class)[requests:]).To(BeEmpty())

		By("another's annotation, which costs one read")
		Target.Object("v1/LimitRange", ns, "it").Annotate("note", "1")
		WaitPasses(g, 5)
		Eventually(func() []controlplane.Request { return objectRequests(Target, g.Class)[requests:] }).Should(HaveExactElements(HaveField("Verb", "get")))

		By("hashes without values, as an earlier release stored them")
		g.Kill()
		mr := b.MR()
		stored := mr.Status.DeepCopy().Resources
		for _, entry := range mr.Status.Resources {
			hash := entry.Annotations[graftv1alpha1.Applied]
			entry.Annotations[graftv1alpha1.Applied] = hash[:len(hash)-10] + "older"
		}
		Expect(Source.Status().Update(Ctx, mr)).To(Succeed())
		g.Restart()
		Eventually(func() string { return b.MR().Status.Resources[0].Annotations[graftv1alpha1.Applied] }).Should(HaveLen(len(stored[0].Annotations[graftv1alpha1.Applied])))
		Expect(Target.WritesBy(g.Class, ns)[writes:]).To(BeEmpty())
	})
})

var _ = It("a probe does not wait behind slow work, and that work finishes", func() {
	ns := NewNamespace()
	// The queue takes longer than the pause before a probe and that probe's timeout together.
	cluster := connect(Target.AdminKubeconfig(ns), 3, target.Options{RequireUID: true})
	var reads errgroup.Group
	reads.SetLimit(64)
	for range 3 * 24 {
		reads.Go(func() error {
			_, err := cluster.Get(Ctx, configMapRef(ns, "absent"))
			return err
		})
	}
	Expect(reads.Wait()).To(Succeed())
	Expect(cluster.State().Err).NotTo(HaveOccurred())
})

var _ = It("bundles that take a minute under --target-qps are applied", func() {
	ns := NewNamespace()
	g := StartGraft(ns, "--target-qps=5")
	bundles := []*Bundle{g.NewBundle(ns, "a", ManyConfigMaps("a", 150)...), g.NewBundle(ns, "b", ManyConfigMaps("b", 150)...)}
	for _, b := range bundles {
		Eventually(func() string { return b.Applied().Reason }).WithTimeout(4 * time.Minute).Should(Equal("ApplySucceeded"))
	}
})
