package health

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// strategy is a workload of two pods, in a bundle of the same name.
type strategy struct{ name, kind, spec string }

var strategies = []strategy{
	{"rolling", "Deployment", ""},
	{"recreate", "Deployment", "strategy: {type: Recreate}"},
	{"all-at-once", "Deployment", "strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 100%}}"},
	{"no-deadline", "Deployment", "progressDeadlineSeconds: 2147483647"},
	{"overlapping", "Deployment", ""},
	{"ordinals", "StatefulSet", "podManagementPolicy: Parallel"},
	{"partition", "StatefulSet", "podManagementPolicy: Parallel, updateStrategy: {rollingUpdate: {partition: 1}}"},
	{"ordinals-on-delete", "StatefulSet", "updateStrategy: {type: OnDelete}"},
	{"nodes", "DaemonSet", ""},
	{"nodes-on-delete", "DaemonSet", "updateStrategy: {type: OnDelete}"},
}

// replacesPods is false for the strategy that kubectl has no verdict on.
func (s strategy) replacesPods() bool { return !strings.Contains(s.spec, "OnDelete") }

func (s strategy) manifest(image string) string {
	manifest := MergedYAML(FlowYAML("apps/v1", s.kind, s.name, fmt.Sprintf(`spec: {selector: {matchLabels: {app: %s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: %s}]}}}`, s.name, image)), "spec: {"+s.spec+"}")
	if s.kind == "DaemonSet" {
		return manifest
	}
	return AnnotatedYAML(MergedYAML(manifest, "spec: {replicas: 2}"), resourcesv1alpha1.PreserveReplicas, "true")
}

// verdictLog has every status that the ManagedResources of a namespace pass through.
type verdictLog struct {
	mu       sync.Mutex
	statuses map[string][]resourcesv1alpha1.ManagedResourceStatus
}

func logVerdicts(ctx context.Context, namespace string) *verdictLog {
	log := &verdictLog{statuses: map[string][]resourcesv1alpha1.ManagedResourceStatus{}}
	source, list := Must(client.NewWithWatch(Source.Config, client.Options{Scheme: Scheme})), &resourcesv1alpha1.ManagedResourceList{}
	Expect(source.List(ctx, list, client.InNamespace(namespace))).To(Succeed())
	// The server may end a watch at any time.
	events := Must(watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return source.Watch(ctx, list, &client.ListOptions{Namespace: namespace, Raw: &options})
		},
	}))
	go func() {
		for event := range events.ResultChan() {
			if mr, ok := event.Object.(*resourcesv1alpha1.ManagedResource); ok {
				log.mu.Lock()
				log.statuses[mr.Name] = append(log.statuses[mr.Name], mr.Status)
				log.mu.Unlock()
			}
		}
	}()
	return log
}

// ofCurrentContent says, for each status since the bundle's content last changed, whether it was green.
func (l *verdictLog) ofCurrentContent(b *Bundle) (green []bool) {
	checksum := *b.MR().Status.SecretsDataChecksum
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, status := range l.statuses[b.Key.Name] {
		has := func(reason string) bool {
			return slices.ContainsFunc(status.Conditions, func(c resourcesv1alpha1.Condition) bool { return c.Reason == reason })
		}
		if green = append(green, has("ResourcesHealthy") && has("ResourcesRolledOut")); status.SecretsDataChecksum == nil || *status.SecretsDataChecksum != checksum {
			green = nil
		}
	}
	return green
}

// workloads are all the strategies in one cluster, whose pods start unless their image is held back.
type workloads struct {
	cluster   *Cluster
	graft     *OwnGraft
	namespace string
	bundles   map[strategy]*Bundle
	verdicts  *verdictLog
	heldImage atomic.Value
}

func startWorkloads(ctx context.Context) *workloads {
	w := &workloads{cluster: NewCluster(controlplane.Options{Controllers: controlplane.WorkloadControllers}), bundles: map[strategy]*Bundle{}}
	w.namespace = NewNamespace(w.cluster)
	w.verdicts = logVerdicts(ctx, w.namespace)
	go w.cluster.RunPods(ctx, func(pod *corev1.Pod) bool { return w.heldImage.Load() != pod.Spec.Containers[0].Image })
	w.addNode("a")
	w.addNode("b")
	w.cluster.CreateObjects(w.namespace, MergedYAML(strategy{"neighbour", "Deployment", ""}.manifest("other"),
		`spec: {selector: {matchLabels: {app: overlapping, track: canary}}, template: {metadata: {labels: {app: overlapping, track: canary}}}}`))
	w.graft = StartGraft(w.namespace, "--target-kubeconfig="+w.cluster.Kubeconfig)
	for _, s := range strategies {
		w.bundles[s] = w.graft.NewBundle(w.namespace, s.name, s.manifest("v1"))
	}
	return w
}

func (w *workloads) addNode(name string) {
	w.cluster.CreateObjects("", "{apiVersion: v1, kind: Node, metadata: {name: "+name+"}}").Patch("spec: {taints: null}")
}

func (w *workloads) ship(image string) {
	for s, b := range w.bundles {
		b.Update(s.manifest(image))
	}
}

func (w *workloads) kubectlWaits(s strategy) bool {
	return strings.HasPrefix(w.cluster.Kubectl("rollout", "status", "--watch=false", "-n", w.namespace, s.kind+"/"+s.name).OK(), "Waiting")
}

func (w *workloads) waitPendingPod(s strategy) {
	GinkgoHelper()
	Eventually(func() ([]corev1.Pod, error) {
		var pods corev1.PodList
		err := w.cluster.List(Ctx, &pods, client.InNamespace(w.namespace), client.MatchingLabels{"app": s.name}, client.MatchingFields{"status.phase": "Pending"})
		return pods.Items, err
	}).ShouldNot(BeEmpty(), s.name)
}

func (w *workloads) expectDone() {
	GinkgoHelper()
	for s, b := range w.bundles {
		b.WaitHealthy()
		Expect(s.replacesPods() && w.kubectlWaits(s)).To(BeFalse(), s.name)
	}
}

func (w *workloads) expectStalled() {
	GinkgoHelper()
	for s, b := range w.bundles {
		if b.WaitApplied(); !s.replacesPods() {
			b.WaitHealthy()
			continue
		}
		w.waitPendingPod(s)
		Expect(w.kubectlWaits(s)).To(BeTrue(), s.name)
	}
	for s, b := range w.bundles {
		if s.replacesPods() {
			Eventually(w.verdicts.ofCurrentContent).WithArguments(b).ShouldNot(BeEmpty(), s.name)
			Expect(w.verdicts.ofCurrentContent(b)).To(HaveEach(false), s.name)
		}
	}
}

func (w *workloads) scale(replicas int) {
	for _, s := range strategies {
		if s.kind != "DaemonSet" {
			w.cluster.Object(s.kind, w.namespace, s.name).ScaleAs("autoscaler", replicas)
		}
	}
}

var _ = It("a workload's verdict agrees with kubectl rollout status, under the real controllers and for each strategy", func(ctx SpecContext) {
	w := startWorkloads(ctx)
	w.expectDone()

	By("a rollout that stalls, and then gets through")
	w.heldImage.Store("v2")
	w.ship("v2")
	w.expectStalled()
	w.heldImage.Store("")
	w.expectDone()

	By("a rollout that is taken back while it stalls")
	w.heldImage.Store("v3")
	w.ship("v3")
	w.expectStalled()
	w.ship("v2")
	w.expectDone()

	By("a rollback that stalls, where the old ReplicaSet and the old condition are still there")
	w.heldImage.Store("v3")
	w.ship("v3")
	w.expectStalled()
	w.heldImage.Store("")
	w.expectDone()

	By("an undo to what the pod below a partition still runs, while the pod above it is slow to go")
	partitioned := strategies[slices.IndexFunc(strategies, func(s strategy) bool { return s.name == "partition" })]
	b, slow := w.bundles[partitioned], w.cluster.Object("Pod", w.namespace, "partition-1")
	slow.Patch("metadata: {finalizers: [example.com/slow]}")
	b.Update(partitioned.manifest("v1")).WaitReason("StatefulSetProgressing", "from the partition on")
	Expect(w.kubectlWaits(partitioned)).To(BeFalse(), "kubectl counts the pod below")
	Expect(w.verdicts.ofCurrentContent(b)).NotTo(ContainElement(true))
	slow.Patch("metadata: {finalizers: null}")
	b.WaitHealthy()
	Expect(slow.Field("spec.containers.0.image")).To(Equal("v1"))
	b.Update(partitioned.manifest("v3")).WaitHealthy()

	By("an autoscaler and a new node, with pods that take their time")
	before := map[strategy]int{}
	for s, b := range w.bundles {
		Eventually(w.verdicts.ofCurrentContent).WithArguments(b).Should(ContainElement(true))
		before[s] = len(w.verdicts.ofCurrentContent(b))
	}
	w.heldImage.Store("v3")
	w.scale(6)
	w.addNode("c")
	for _, s := range strategies {
		w.waitPendingPod(s)
	}
	w.heldImage.Store("")
	w.scale(3)
	for s, b := range w.bundles {
		Eventually(func() bool { return s.replacesPods() && w.kubectlWaits(s) }).Should(BeFalse(), s.name)
		Expect(w.verdicts.ofCurrentContent(b)[before[s]:]).NotTo(ContainElement(false), s.name)
	}

	By("the loss of all pods, where the strategy keeps the condition Available")
	w.heldImage.Store("v3")
	Expect(w.cluster.DeleteAllOf(Ctx, &corev1.Pod{}, client.InNamespace(w.namespace), client.MatchingLabels{"app": "all-at-once"})).To(Succeed())
	b = Source.Bundle(w.namespace, "all-at-once").WaitReason("DeploymentUnhealthy", "none of its pods")
	w.heldImage.Store("")
	b.WaitReason("ResourcesHealthy")

	By("a scaling by the manifest that stalls, and a restart of graft")
	grown := strategy{"grown", "Deployment", ""}
	sized := func(replicas string) string {
		return AnnotatedYAML(MergedYAML(grown.manifest("v4"), "spec: {replicas: "+replicas+"}"), resourcesv1alpha1.PreserveReplicas, "false")
	}
	b = w.graft.NewBundle(w.namespace, grown.name, sized("4")).WaitHealthy()
	w.heldImage.Store("v4")
	b.Update(sized("5")).WaitReason("DeploymentProgressing", "added pods")
	w.waitPendingPod(grown)
	w.graft.Restart()
	b.CompletePass()
	Expect(w.kubectlWaits(grown)).To(BeTrue())
	Expect(w.verdicts.ofCurrentContent(b)).To(HaveEach(false))

	By("and a restart with an inventory that has no room for hashes and marks")
	w.graft.Kill()
	mr := b.MR()
	mr.Status.Resources = inventory.Read(mr.Status.Resources).References(0)
	Expect(Source.Status().Update(Ctx, mr)).To(Succeed())
	b.Annotate(graftv1alpha1.Suspend, `[{"until": "2999-01-01T00:00:00Z", "reason": "so that it is judged before it is applied"}]`)
	w.graft.Restart()
	Expect(b.WaitReason(graftv1alpha1.ReasonSuspended).Progressing().Reason).To(Equal("DeploymentProgressing"))
	b.Annotate(graftv1alpha1.Suspend, "")
	b.CompletePass().WaitReason("DeploymentProgressing", "added pods")
	Expect(w.verdicts.ofCurrentContent(b)).NotTo(ContainElement(true))
	w.heldImage.Store("")
	b.WaitHealthy()

	By("but a pod that is lost after that is no rollout, whoever restarts")
	w.heldImage.Store("v4")
	var pods corev1.PodList
	Expect(w.cluster.List(Ctx, &pods, client.InNamespace(w.namespace), client.MatchingLabels{"app": grown.name})).To(Succeed())
	Expect(w.cluster.Delete(Ctx, &pods.Items[0])).To(Succeed())
	w.waitPendingPod(grown)
	Eventually(w.kubectlWaits).WithArguments(grown).Should(BeTrue())
	w.graft.Restart()
	b.CompletePass().WaitHealthy()

	By("an adoption that adds a pod, and leaves the template as it is")
	adopted := strategy{"adopted", "Deployment", ""}
	w.cluster.CreateObjects(w.namespace, MergedYAML(adopted.manifest("v5"),
		"spec: {replicas: 4, template: {metadata: {labels: {resources.gardener.cloud/managed-by: gardener}}}}"))
	Eventually(w.kubectlWaits).WithArguments(adopted).Should(BeFalse())
	w.heldImage.Store("v5")
	b = w.graft.NewBundle(w.namespace, adopted.name, AnnotatedYAML(MergedYAML(adopted.manifest("v5"), "spec: {replicas: 5}"), resourcesv1alpha1.PreserveReplicas, "false"))
	w.waitPendingPod(adopted)
	b.WaitReason("DeploymentProgressing", "added pods")
	Expect(w.verdicts.ofCurrentContent(b)).To(HaveEach(false))
	w.heldImage.Store("")
	b.WaitHealthy()
})

var _ = It("an APIService is not rolled out while it is not available", func() {
	ns, group := NewNamespace(), UniqueName("absent")+".example.com"
	private := NewCluster(controlplane.Options{}) // It would fail the discovery of other specs.
	g := StartGraft(ns, "--target-kubeconfig="+private.Kubeconfig)
	service := func(backend string) string {
		return fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.%s},
  spec: {group: %[1]s, version: v1, groupPriorityMinimum: 1, versionPriority: 1%s}}`, group, backend)
	}
	b := g.NewBundle(ns, "app", service(", service: {namespace: default, name: absent}"))
	b.WaitReason("APIServiceProgressing", "ServiceNotFound").WaitReason("APIServiceUnhealthy")
	b.Update(service("")).WaitHealthy()
})
