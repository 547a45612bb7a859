package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

func preserveAutoscaler(kind, name string) string {
	return flowYAML("autoscaling/v2", "HorizontalPodAutoscaler", name,
		fmt.Sprintf(`spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: %s, name: %s}}`, kind, name))
}

// scaleAs sets the replicas through the scale subresource, as an autoscaler and kubectl scale do.
func (o *object) scaleAs(manager string, replicas int) {
	GinkgoHelper()
	o.cluster.kubectl("patch", o.kind.Kind, o.key.Name, "-n", o.key.Namespace, "--subresource=scale", "--type=merge",
		"--field-manager="+manager, fmt.Sprintf(`--patch={"spec": {"replicas": %d}}`, replicas)).ok()
}

var _ = Describe("an update preserves", func() {
	const (
		container = "spec.template.spec.containers.0."
		newImage  = `image: "app:2"`
	)
	var ns string
	BeforeEach(func() { ns = newNamespace() })

	It("neither replicas nor resources unless it has a reason to", func() {
		newBundle(ns, "app", withContainer(deploymentYAML("web", 2), `image: "app:1", resources: {requests: {cpu: "1"}}`),
			preserveAutoscaler("StatefulSet", "web")).waitApplied()
		live := target.object("Deployment", ns, "web")
		live.scaleAs("kubectl", 7)
		Eventually(live.fieldAt("spec.replicas")).Should(BeEquivalentTo(2))
		live.patch(`spec: {template: {spec: {containers: [{name: main, image: "app:1", resources: {requests: {cpu: "3"}}}]}}}`)
		Eventually(live.fieldAt(container + "resources.requests.cpu")).Should(Equal("1"))
	})

	DescribeTable("the replicas",
		func(kind, patch string, autoscaled bool) {
			if autoscaled {
				target.create(ns, preserveAutoscaler(kind, "web"))
			}
			manifest := mergedYAML(workloadOfKind(kind, "web"), patch)
			b := newBundle(ns, "app", manifest).waitApplied()
			live := target.object(kind, ns, "web")
			live.scaleAs("kube-controller-manager", 7)

			b.update(withContainer(manifest, newImage)).waitApplied()
			Expect(live.field(container + "image")).To(Equal("app:2"))
			Expect(live.field("spec.replicas")).To(BeEquivalentTo(7))
		},
		Entry("of a Deployment under an autoscaler", "Deployment", `spec: {replicas: 2}`, true),
		Entry("of a StatefulSet under an autoscaler", "StatefulSet", `spec: {replicas: 2}`, true),
		Entry("that the manifest omits", "StatefulSet", `{}`, false),
		Entry("with preserve-replicas", "Deployment", `{metadata: {annotations: {`+resourcesv1alpha1.PreserveReplicas+`: "true"}}, spec: {replicas: 2}}`, false),
	)

	It("the replicas that the manifest stops naming", func() {
		b := newBundle(ns, "app", deploymentYAML("web", 3)).waitApplied()
		b.update(workloadOfKind("Deployment", "web")).waitApplied()
		Expect(target.object("Deployment", ns, "web").field("spec.replicas")).To(BeEquivalentTo(3))
	})

	It("the replicas only for as long as there is an autoscaler", func() {
		b := newBundle(ns, "app", deploymentYAML("web", 2), preserveAutoscaler("Deployment", "web")).waitApplied()
		live := target.object("Deployment", ns, "web")
		live.scaleAs("kube-controller-manager", 7)
		b.completeForcedPass()
		Expect(live.field("spec.replicas")).To(BeEquivalentTo(7))

		b.update(deploymentYAML("web", 2)).waitApplied().reconcile()
		Eventually(live.fieldAt("spec.replicas")).Should(BeEquivalentTo(2))
	})

	It("CPU and memory with preserve-resources, but not those of init containers", func() {
		pod := func(image, cpu, more string) string {
			return fmt.Sprintf(`spec: {template: {spec: {initContainers: [{name: init, image: a, resources: {requests: {cpu: %[2]q}}}],
  containers: [{name: main, image: %[1]q, resources: {requests: {cpu: %[2]q}%[3]s}}]}}}`, image, cpu, more)
		}
		manifest := annotatedYAML(workloadOfKind("DaemonSet", "agent"), resourcesv1alpha1.PreserveResources, "true")
		b := newBundle(ns, "app", mergedYAML(manifest, pod("app:1", "1", ""))).waitApplied()
		live := target.object("DaemonSet", ns, "agent")
		live.patchAs("kubectl-edit", pod("app:1", "3", ", limits: {memory: 1Gi}"))

		b.update(mergedYAML(manifest, pod("app:2", "2", ""))).waitApplied()
		Expect(live.field(container + "image")).To(Equal("app:2"))
		Expect(live.field(container + "resources")).To(equalYAML(`{requests: {cpu: "3"}, limits: {memory: 1Gi}}`))
		Expect(live.field("spec.template.spec.initContainers.0.resources.requests.cpu")).To(Equal("2"))
		b.expectAtRest(live)
	})

	It("a rollout restart, even over the manifest's", func() {
		const key = "kubectl.kubernetes.io/restartedAt"
		b := newBundle(ns, "app", deploymentYAML("web", 1)).waitApplied()
		live := target.object("Deployment", ns, "web")
		target.kubectl("rollout", "restart", "deployment/web", "-n", ns).ok()
		restarted := live.field("spec.template.metadata.annotations")
		Expect(restarted).To(HaveKey(key))
		generation := live.get().GetGeneration()

		b.expectAtRest(live)
		Expect(live.get().GetGeneration()).To(Equal(generation))
		Expect(b.events()).NotTo(ContainElement(HavePrefix("Repaired")))
		b.update(mergedYAML(deploymentYAML("web", 2), `spec: {template: {metadata: {annotations: {`+key+`: never}}}}`)).waitApplied()
		Expect(live.field("spec.template.metadata.annotations")).To(Equal(restarted))
	})

	It("a StatefulSet's claim templates, through a change of size and of the injected labels", func() {
		manifest := mergedYAML(workloadOfKind("StatefulSet", "db"), contractClaimTemplates)
		b := newBundle(ns, "app", manifest).waitApplied()
		live := target.object("StatefulSet", ns, "db")
		templates := live.field("spec.volumeClaimTemplates")

		b.patch(`spec: {injectLabels: {team: a}}`)
		b.update(withContainer(strings.Replace(manifest, "1Gi", "2Gi", 1), newImage)).waitApplied()
		Expect(live.field(container + "image")).To(Equal("app:2"))
		Expect(live.field("spec.volumeClaimTemplates")).To(Equal(templates))
		b.expectAtRest(live)
	})

	It("a Job's generated selector and labels", func() {
		b := newBundle(ns, "app", oneShotJobYAML("once")).waitApplied()
		live := target.object("Job", ns, "once")
		selector, template := live.field("spec.selector"), live.field("spec.template")

		b.update(mergedYAML(oneShotJobYAML("once"), `spec: {parallelism: 3}`)).waitApplied()
		Expect(live.field("spec")).To(And(HaveKeyWithValue("parallelism", int64(3)), HaveKeyWithValue("selector", selector), HaveKeyWithValue("template", template)))
	})

	It("what was allocated to a Service", func() {
		service := func(spec string) string {
			return flowYAML("v1", "Service", "web", `spec: {type: LoadBalancer, externalTrafficPolicy: Local, `+spec+`}`)
		}
		b := newBundle(ns, "app", service(`loadBalancerIP: 127.0.0.9, ports: [{name: a, port: 80}, {name: b, port: 81}]`)).waitApplied()
		live := target.object("Service", ns, "web")
		allocated := func() (values []any) {
			for _, field := range []string{"clusterIP", "loadBalancerIP", "healthCheckNodePort", "ports.0.nodePort", "ports.1.nodePort"} {
				values = append(values, live.field("spec."+field))
			}
			return values
		}
		before := allocated()
		Expect(before).NotTo(ContainElement(BeNil()))

		b.update(service(`clusterIP: 127.96.0.77, ports: [{name: a, port: 8080}, {name: renamed, port: 81}]`)).waitApplied()
		Expect(live.field("spec.ports")).To(HaveExactElements(HaveKeyWithValue("port", int64(8080)), HaveKeyWithValue("name", "renamed")))
		Expect(allocated()).To(Equal(before))
	})

	It("no cluster IP for an external name", func() {
		inside, outside := flowYAML("v1", "Service", "web", `spec: {ports: [{port: 80}]}`), flowYAML("v1", "Service", "web", `spec: {type: ExternalName, externalName: a.test}`)
		b := newBundle(ns, "app", inside).waitApplied().completeForcedPass()
		live := target.object("Service", ns, "web")
		b.update(outside).waitApplied()
		Expect(live.field("spec.clusterIP")).To(BeNil())
		b.update(inside).waitApplied()
		Expect(live.field("spec")).To(And(HaveKeyWithValue("type", "ClusterIP"), HaveKey("clusterIP"), Not(HaveKey("externalName"))))
	})

	It("a ServiceAccount's secrets, which count on creation only", func() {
		account := func(name string) string {
			return flowYAML("v1", "ServiceAccount", "web", fmt.Sprintf("secrets: [{name: %[1]s}]\nimagePullSecrets: [{name: %[1]s}]", name))
		}
		b := newBundle(ns, "app", account("first")).waitApplied()
		live := target.object("ServiceAccount", ns, "web")
		live.patchAs("kubectl-patch", `imagePullSecrets: [{name: first}, {name: added}]`)

		b.update(account("second")).waitApplied()
		Expect(live.field("secrets")).To(equalYAML(`[{name: first}]`))
		Expect(live.field("imagePullSecrets")).To(equalYAML(`[{name: first}, {name: added}]`))
	})

	It("finalizers and the status, but no owner reference that a person added", func() {
		service := func(finalizer string) string {
			return mergedYAML(flowYAML("v1", "Service", "web", `spec: {type: LoadBalancer, ports: [{port: 80}]}`), `metadata: {finalizers: [`+finalizer+`]}`)
		}
		b := newBundle(ns, "app", service("example.test/first")).waitApplied()
		live, owner := target.object("Service", ns, "web"), target.create(ns, configMapYAML("owner", "1"))
		DeferCleanup(live.patch, `metadata: {finalizers: null}`)
		live.patchStatus(`loadBalancer: {ingress: [{hostname: a.test}]}`)
		live.patchAs("kubectl-edit", fmt.Sprintf(`metadata: {finalizers: [example.test/first, example.test/added],
  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %q}]}`, owner.uid()))

		b.update(service("example.test/second")).waitHealthy()
		Expect(live.get().GetFinalizers()).To(ConsistOf("example.test/first", "example.test/added"))
		Expect(live.get().GetOwnerReferences()).To(BeEmpty())
	})

	It("the fields in graft.dev/ignore-fields, and no others", func() {
		manifests := func(value string) []string {
			const key = "graft.dev/ignore-fields"
			return []string{
				annotatedYAML(flowYAML("v1", "ConfigMap", "a", fmt.Sprintf(`data: {once: %[1]s, edited: %[1]s, a.b: %[1]s, key: %[1]s}`, value)), key, "/data/once, /data/edited, /data/a.b"),
				annotatedYAML(flowYAML("v1", "Secret", "b", `stringData: {key: `+value+`}`), key, "/stringData/key"),
			}
		}
		b := newBundle(ns, "app", manifests("old")...).waitApplied()
		live := target.configMap(ns, "a")
		live.patchAs("kubectl-edit", `data: {edited: mine, a.b: null}`)

		b.update(manifests("new")...).waitApplied()
		Expect(live.field("data")).To(equalYAML(`{once: old, edited: mine, key: new}`))
		Expect(target.object("Secret", ns, "b").value()).To(Equal("b2xk"))
		b.expectAtRest(live)
	})
})
