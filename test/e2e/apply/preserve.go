package apply

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	. "github.com/graft/graft/test/harness"
)

func preserveAutoscaler(kind, name string) string {
	return FlowYAML("autoscaling/v2", "HorizontalPodAutoscaler", name,
		fmt.Sprintf(`spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: %s, name: %s}}`, kind, name))
}

var _ = Describe("an update preserves", func() {
	const (
		container = "spec.template.spec.containers.0."
		newImage  = `image: "app:2"`
	)
	var ns string
	BeforeEach(func() { ns = NewNamespace() })

	It("neither replicas nor resources unless it has a reason to", func() {
		NewBundle(ns, "app", WithContainer(DeploymentYAML("web", 2), `image: "app:1", resources: {requests: {cpu: "1"}}`),
			preserveAutoscaler("StatefulSet", "web")).WaitApplied()
		live := Target.Object("Deployment", ns, "web")
		live.ScaleAs("kubectl", 7)
		Eventually(live.FieldAt("spec.replicas")).Should(BeEquivalentTo(2))
		live.Patch(`spec: {template: {spec: {containers: [{name: main, image: "app:1", resources: {requests: {cpu: "3"}}}]}}}`)
		Eventually(live.FieldAt(container + "resources.requests.cpu")).Should(Equal("1"))
	})

	DescribeTable("the replicas",
		func(kind, patch string, autoscaled bool) {
			if autoscaled {
				Target.CreateObjects(ns, preserveAutoscaler(kind, "web"))
			}
			manifest := MergedYAML(WorkloadOfKind(kind, "web"), patch)
			b := NewBundle(ns, "app", manifest).WaitApplied()
			live := Target.Object(kind, ns, "web")
			live.ScaleAs("kube-controller-manager", 7)

			b.Update(WithContainer(manifest, newImage)).WaitApplied()
			Expect(live.Field(container + "image")).To(Equal("app:2"))
			Expect(live.Field("spec.replicas")).To(BeEquivalentTo(7))
		},
		Entry("of a Deployment under an autoscaler", "Deployment", `spec: {replicas: 2}`, true),
		Entry("of a StatefulSet under an autoscaler", "StatefulSet", `spec: {replicas: 2}`, true),
		Entry("that the manifest omits", "StatefulSet", `{}`, false),
		Entry("with preserve-replicas", "Deployment", `{metadata: {annotations: {`+resourcesv1alpha1.PreserveReplicas+`: "true"}}, spec: {replicas: 2}}`, false),
	)

	It("the replicas that the manifest stops naming", func() {
		b := NewBundle(ns, "app", DeploymentYAML("web", 3)).WaitApplied()
		b.Update(WorkloadOfKind("Deployment", "web")).WaitApplied()
		Expect(Target.Object("Deployment", ns, "web").Field("spec.replicas")).To(BeEquivalentTo(3))
	})

	It("the replicas only for as long as there is an autoscaler", func() {
		b := NewBundle(ns, "app", DeploymentYAML("web", 2), preserveAutoscaler("Deployment", "web")).WaitApplied()
		live := Target.Object("Deployment", ns, "web")
		live.ScaleAs("kube-controller-manager", 7)
		b.CompleteForcedPass()
		Expect(live.Field("spec.replicas")).To(BeEquivalentTo(7))

		b.Update(DeploymentYAML("web", 2)).WaitApplied().Reconcile()
		Eventually(live.FieldAt("spec.replicas")).Should(BeEquivalentTo(2))
	})

	It("CPU and memory with preserve-resources, but not those of init containers", func() {
		pod := func(image, cpu, more string) string {
			return fmt.Sprintf(`spec: {template: {spec: {initContainers: [{name: init, image: a, resources: {requests: {cpu: %[2]q}}}],
  containers: [{name: main, image: %[1]q, resources: {requests: {cpu: %[2]q}%[3]s}}]}}}`, image, cpu, more)
		}
		manifest := AnnotatedYAML(WorkloadOfKind("DaemonSet", "agent"), resourcesv1alpha1.PreserveResources, "true")
		b := NewBundle(ns, "app", MergedYAML(manifest, pod("app:1", "1", ""))).WaitApplied()
		live := Target.Object("DaemonSet", ns, "agent")
		live.PatchAs("kubectl-edit", pod("app:1", "3", ", limits: {memory: 1Gi}"))

		b.Update(MergedYAML(manifest, pod("app:2", "2", ""))).WaitApplied()
		Expect(live.Field(container + "image")).To(Equal("app:2"))
		Expect(live.Field(container + "resources")).To(EqualYAML(`{requests: {cpu: "3"}, limits: {memory: 1Gi}}`))
		Expect(live.Field("spec.template.spec.initContainers.0.resources.requests.cpu")).To(Equal("2"))
		b.ExpectAtRest(live)
	})

	It("a rollout restart, even over the manifest's", func() {
		const key = "kubectl.kubernetes.io/restartedAt"
		b := NewBundle(ns, "app", DeploymentYAML("web", 1)).WaitApplied()
		live := Target.Object("Deployment", ns, "web")
		Target.Kubectl("rollout", "restart", "deployment/web", "-n", ns).OK()
		restarted := live.Field("spec.template.metadata.annotations")
		Expect(restarted).To(HaveKey(key))
		generation := live.Get().GetGeneration()

		b.ExpectAtRest(live)
		Expect(live.Get().GetGeneration()).To(Equal(generation))
		Expect(b.Events()).NotTo(ContainElement(HavePrefix("Repaired")))
		b.Update(MergedYAML(DeploymentYAML("web", 2), `spec: {template: {metadata: {annotations: {`+key+`: never}}}}`)).WaitApplied()
		Expect(live.Field("spec.template.metadata.annotations")).To(Equal(restarted))
	})

	It("a StatefulSet's claim templates, through a change of size and of the injected labels", func() {
		manifest := MergedYAML(WorkloadOfKind("StatefulSet", "db"), ClaimTemplates)
		b := NewBundle(ns, "app", manifest).WaitApplied()
		live := Target.Object("StatefulSet", ns, "db")
		templates := live.Field("spec.volumeClaimTemplates")

		b.Patch(`spec: {injectLabels: {team: a}}`)
		b.Update(WithContainer(strings.Replace(manifest, "1Gi", "2Gi", 1), newImage)).WaitApplied()
		Expect(live.Field(container + "image")).To(Equal("app:2"))
		Expect(live.Field("spec.volumeClaimTemplates")).To(Equal(templates))
		b.ExpectAtRest(live)
	})

	It("a Job's generated selector and labels", func() {
		b := NewBundle(ns, "app", OneShotJobYAML("once")).WaitApplied()
		live := Target.Object("Job", ns, "once")
		selector, template := live.Field("spec.selector"), live.Field("spec.template")

		b.Update(MergedYAML(OneShotJobYAML("once"), `spec: {parallelism: 3}`)).WaitApplied()
		Expect(live.Field("spec")).To(And(HaveKeyWithValue("parallelism", int64(3)), HaveKeyWithValue("selector", selector), HaveKeyWithValue("template", template)))
	})

	It("what was allocated to a Service", func() {
		service := func(spec string) string {
			return FlowYAML("v1", "Service", "web", `spec: {type: LoadBalancer, externalTrafficPolicy: Local, `+spec+`}`)
		}
		b := NewBundle(ns, "app", service(`loadBalancerIP: 127.0.0.9, ports: [{name: a, port: 80}, {name: b, port: 81}]`)).WaitApplied()
		live := Target.Object("Service", ns, "web")
		allocated := func() (values []any) {
			for _, field := range []string{"clusterIP", "loadBalancerIP", "healthCheckNodePort", "ports.0.nodePort", "ports.1.nodePort"} {
				values = append(values, live.Field("spec."+field))
			}
			return values
		}
		before := allocated()
		Expect(before).NotTo(ContainElement(BeNil()))

		b.Update(service(`clusterIP: 127.96.0.77, ports: [{name: a, port: 8080}, {name: renamed, port: 81}]`)).WaitApplied()
		Expect(live.Field("spec.ports")).To(HaveExactElements(HaveKeyWithValue("port", int64(8080)), HaveKeyWithValue("name", "renamed")))
		Expect(allocated()).To(Equal(before))
	})

	It("no cluster IP for an external name", func() {
		inside, outside := FlowYAML("v1", "Service", "web", `spec: {ports: [{port: 80}]}`), FlowYAML("v1", "Service", "web", `spec: {type: ExternalName, externalName: a.test}`)
		b := NewBundle(ns, "app", inside).WaitApplied().CompleteForcedPass()
		live := Target.Object("Service", ns, "web")
		b.Update(outside).WaitApplied()
		Expect(live.Field("spec.clusterIP")).To(BeNil())
		b.Update(inside).WaitApplied()
		Expect(live.Field("spec")).To(And(HaveKeyWithValue("type", "ClusterIP"), HaveKey("clusterIP"), Not(HaveKey("externalName"))))
	})

	It("a ServiceAccount's secrets, which count on creation only", func() {
		account := func(name string) string {
			return FlowYAML("v1", "ServiceAccount", "web", fmt.Sprintf("secrets: [{name: %[1]s}]\nimagePullSecrets: [{name: %[1]s}]", name))
		}
		b := NewBundle(ns, "app", account("first")).WaitApplied()
		live := Target.Object("ServiceAccount", ns, "web")
		live.PatchAs("kubectl-patch", `imagePullSecrets: [{name: first}, {name: added}]`)

		b.Update(account("second")).WaitApplied()
		Expect(live.Field("secrets")).To(EqualYAML(`[{name: first}]`))
		Expect(live.Field("imagePullSecrets")).To(EqualYAML(`[{name: first}, {name: added}]`))
	})

	It("finalizers and the status, but no owner reference that a person added", func() {
		service := func(finalizer string) string {
			return MergedYAML(FlowYAML("v1", "Service", "web", `spec: {type: LoadBalancer, ports: [{port: 80}]}`), `metadata: {finalizers: [`+finalizer+`]}`)
		}
		b := NewBundle(ns, "app", service("example.test/first")).WaitApplied()
		live, owner := Target.Object("Service", ns, "web"), Target.CreateObjects(ns, ConfigMapYAML("owner", "1"))
		DeferCleanup(live.Patch, `metadata: {finalizers: null}`)
		live.PatchStatus(`loadBalancer: {ingress: [{hostname: a.test}]}`)
		live.PatchAs("kubectl-edit", fmt.Sprintf(`metadata: {finalizers: [example.test/first, example.test/added],
  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %q}]}`, owner.UID()))

		b.Update(service("example.test/second")).WaitHealthy()
		Expect(live.Get().GetFinalizers()).To(ConsistOf("example.test/first", "example.test/added"))
		Expect(live.Get().GetOwnerReferences()).To(BeEmpty())
	})

	It("the fields in graft.dev/ignore-fields, and no others", func() {
		manifests := func(value string) []string {
			const key = "graft.dev/ignore-fields"
			return []string{
				AnnotatedYAML(FlowYAML("v1", "ConfigMap", "a", fmt.Sprintf(`data: {once: %[1]s, edited: %[1]s, a.b: %[1]s, key: %[1]s}`, value)), key, "/data/once, /data/edited, /data/a.b"),
				AnnotatedYAML(FlowYAML("v1", "Secret", "b", `stringData: {key: `+value+`}`), key, "/stringData/key"),
			}
		}
		b := NewBundle(ns, "app", manifests("old")...).WaitApplied()
		live := Target.ConfigMap(ns, "a")
		live.PatchAs("kubectl-edit", `data: {edited: mine, a.b: null}`)

		b.Update(manifests("new")...).WaitApplied()
		Expect(live.Field("data")).To(EqualYAML(`{once: old, edited: mine, key: new}`))
		Expect(Target.Object("Secret", ns, "b").Value()).To(Equal("b2xk"))
		b.ExpectAtRest(live)
	})
})
