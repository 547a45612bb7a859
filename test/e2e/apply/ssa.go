package apply

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// ssaDefinition is WidgetCRDYAML with the given properties of spec in each version. The last one is stored.
func ssaDefinition(group, properties string, versions ...string) string {
	var list []string
	for i, version := range versions {
		list = append(list, fmt.Sprintf(`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema:
  {type: object, properties: {spec: {type: object, properties: {%s}}}}}}`, version, i == len(versions)-1, properties))
	}
	return MergedYAML(WidgetCRDYAML(group), `spec: {versions: [`+strings.Join(list, ", ")+`]}`)
}

// ssaWebhook guards one namespace's ConfigMaps with a Service that does not exist, so it fails without a connection.
func ssaWebhook(name, failurePolicy, caBundle string) string {
	return FlowYAML("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", name, fmt.Sprintf(`webhooks:
- name: guard.example.test
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: %s
  clientConfig: {service: {namespace: $NS, name: absent}, caBundle: %q}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}]`, failurePolicy, caBundle))
}

var _ = Describe("server-side apply", func() {
	const container = "spec.template.spec.containers.0."
	var ns, group string
	BeforeEach(func() { ns, group = NewNamespace(), UniqueName("ssa")+".test" })

	Describe("with other writers", func() {
		It("reverts a person's env entry and renumbered port", func() {
			NewBundle(ns, "app", WithContainer(DeploymentYAML("web", 1), `image: a, env: [{name: A, value: x}]`),
				FlowYAML("v1", "Service", "web", `spec: {ports: [{name: http, port: 80}]}`)).WaitApplied()
			deployment, service := Target.Object("Deployment", ns, "web"), Target.Object("Service", ns, "web")

			Target.Kubectl("set", "env", "deployment/web", "B=x", "-n", ns).OK()
			service.PatchAs("kubectl-edit", `spec: {ports: [{name: http, port: 81, targetPort: 80}]}`)
			Eventually(deployment.FieldAt(container + "env")).Should(EqualYAML(`[{name: A, value: x}]`))
			Eventually(service.FieldAt("spec.ports")).Should(EqualYAML(`[{name: http, port: 80, targetPort: 80, protocol: TCP}]`))
		})

		It("leaves the rules of an aggregated ClusterRole to their controller", func() {
			const api, kind = "rbac.authorization.k8s.io/v1", "ClusterRole"
			b := NewBundle(ns, "app",
				FlowYAML(api, kind, ns+"-sum", "rules: []\naggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: $NS}}]}"),
				MergedYAML(FlowYAML(api, kind, ns+"-part", `rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]`), `metadata: {labels: {part-of: $NS}}`),
			).WaitApplied()
			sum := Target.Object(kind, "", ns+"-sum")
			Eventually(sum.FieldAt("rules")).Should(HaveLen(1))
			b.ExpectAtRest(sum)
		})

		DescribeTable("leaves an injected caBundle",
			func(placeholder string) {
				b := NewBundle(ns, "app", ssaWebhook(ns, "Ignore", placeholder)).WaitApplied()
				live := Target.Object("ValidatingWebhookConfiguration", "", ns)
				Target.Kubectl("patch", "validatingwebhookconfiguration", ns, "--field-manager=cainjector",
					`--patch={"webhooks": [{"name": "guard.example.test", "clientConfig": {"caBundle": "cmVhbA=="}}]}`).OK()
				b.ExpectAtRest(live)
				Expect(live.Field("webhooks.0.clientConfig.caBundle")).To(Equal("cmVhbA=="))

				b.Update(ssaWebhook(ns, "Fail", placeholder)).WaitApplied()
				Expect(live.Field("webhooks.0.clientConfig.caBundle")).To(Equal("cmVhbA=="))
			},
			Entry("over an empty one", ""),
			Entry("over a dummy", "Cg=="),
		)

		It("removes a service account that leaves the manifest or that a person set", func() {
			b := NewBundle(ns, "app", MergedYAML(DeploymentYAML("web", 1), `spec: {template: {spec: {serviceAccountName: first}}}`)).WaitApplied()
			account := Target.Object("Deployment", ns, "web").FieldAt("spec.template.spec.serviceAccountName")
			b.Update(DeploymentYAML("web", 1)).WaitApplied()
			Expect(account()).To(BeNil())
			Target.Kubectl("set", "serviceaccount", "deployment/web", "edited", "-n", ns).OK()
			Eventually(account).Should(BeNil())
		})

		It("removes a controller's additions too for --revert-managers=*", func() {
			StartGraft(ns, "--revert-managers=*").NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitApplied()
			live := Target.ConfigMap(ns, "a")
			live.PatchAs("operator", `{data: {added: x}, metadata: {labels: {added: x}}}`)
			Eventually(live.FieldAt("data")).Should(EqualYAML(`{key: "1"}`))
			Expect(live.Labels()).To(HaveKey("added"))
		})

		It("restores the managed-by label, without taking the object for gone", func() {
			NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitApplied()
			live := Target.ConfigMap(ns, "a")
			uid := live.UID()
			live.PatchAs("kubectl-label", `metadata: {labels: null}`)
			Eventually(live.Labels).Should(HaveKey(resourcesv1alpha1.ManagedBy))
			Expect(live.UID()).To(Equal(uid))
		})
	})

	Describe("with manifests as people write them", func() {
		It("removes a key that leaves stringData, and reverts an edit of one", func() {
			b := NewBundle(ns, "app", FlowYAML("v1", "Secret", "a", `stringData: {key: abc, dropped: abc}`)).WaitApplied()
			live := Target.Object("Secret", ns, "a")
			b.Update(FlowYAML("v1", "Secret", "a", `stringData: {key: abc}`)).WaitApplied()
			Expect(live.Field("data")).To(EqualYAML(`{key: YWJj}`))
			live.Patch(`stringData: {key: edited}`)
			Eventually(live.Value).Should(Equal("YWJj"))
		})

		DescribeTable("applies repeated keys of a list, and later their removal",
			func(field, repeated, changed, single string) {
				with := func(list string) string { return WithContainer(DeploymentYAML("web", 1), `image: a, `+field+`: `+list) }
				live := Target.Object("Deployment", ns, "web")
				b := NewBundle(ns, "app", MergedYAML(with(repeated), `spec: {minReadySeconds: 5}`)).WaitApplied()
				uid := live.UID()
				Expect(live.Field(container + field)).To(EqualYAML(repeated))
				b.ExpectAtRest(live)

				live.PatchAs("injector", `spec: {template: {metadata: {annotations: {injected: x}}}}`)
				Target.Kubectl("set", "serviceaccount", "deployment/web", "edited", "-n", ns).OK()
				Eventually(live.FieldAt("spec.template.spec.serviceAccountName")).Should(BeNil())

				for _, list := range []string{changed, single, repeated} {
					b.Update(with(list)).WaitApplied()
					Expect(live.Field(container + field)).To(EqualYAML(list))
					Expect(live.Field("spec.minReadySeconds")).To(BeNil())
					Expect(live.Field("spec.template.metadata.annotations")).To(HaveKey("injected"))
				}
				Expect(live.UID()).To(Equal(uid))
			},
			Entry("env names", "env", `[{name: A, value: a}, {name: A, value: b}]`, `[{name: A, value: a}, {name: A, value: c}]`, `[{name: B, value: a}]`),
			Entry("one port under two names", "ports",
				`[{name: a, containerPort: 80, protocol: TCP}, {name: b, containerPort: 80, protocol: TCP}]`,
				`[{name: a, containerPort: 80, protocol: TCP}, {name: c, containerPort: 80, protocol: TCP}]`, `[{name: a, containerPort: 80, protocol: TCP}]`),
		)

		It("applies the empty items that a template leaves in a list", func() {
			b := NewBundle(ns, "app", MergedYAML(DeploymentYAML("web", 1), `spec: {template: {spec: {imagePullSecrets: [{name: ""}, {}]}}}`),
				FlowYAML("v1", "ServiceAccount", "web", "secrets: [null]")).WaitApplied()
			b.ExpectAtRest(Target.Object("Deployment", ns, "web"))
		})

		It("names the field whose value has the wrong type", func() {
			NewBundle(ns, "app", WithContainer(DeploymentYAML("web", 1), `image: a, env: [{name: PORT, value: 80}]`)).WaitReason("ApplyFailed", `env[name="PORT"].value`)
		})

		It("leaves no default behind of a volume source or a probe that is replaced", func() {
			pod := func(volume, probes string) string {
				return MergedYAML(WithContainer(DeploymentYAML("web", 1), `image: a, `+probes), `spec: {template: {spec: {volumes: [{name: a, `+volume+`}]}}}`)
			}
			b := NewBundle(ns, "app", pod(`configMap: {name: a}`, `livenessProbe: {httpGet: {port: 80}}, readinessProbe: {httpGet: {port: 80}}`)).WaitApplied()
			live := Target.Object("Deployment", ns, "web")
			b.Update(pod(`emptyDir: {}`, `livenessProbe: {tcpSocket: {port: 80}}`)).WaitApplied()
			Expect(live.Field("spec.template.spec.volumes")).To(EqualYAML(`[{name: a, emptyDir: {}}]`))
			Expect(live.Field(container + "livenessProbe")).To(And(HaveKey("tcpSocket"), Not(HaveKey("httpGet"))))
			Expect(live.Field(container + "readinessProbe")).To(BeNil())
		})

		It("applies one port for TCP and for UDP", func() {
			dns := func(ports string) string {
				return FlowYAML("v1", "Service", "dns", `spec: {type: NodePort, ports: [`+ports+`]}`)
			}
			b := NewBundle(ns, "app", dns(`{name: tcp, port: 53}`)).WaitApplied()
			live := Target.Object("Service", ns, "dns")
			b.Update(dns(`{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}`)).WaitApplied()
			Expect(live.Field("spec.ports")).To(HaveExactElements(HaveKeyWithValue("protocol", "TCP"), HaveKeyWithValue("protocol", "UDP")))
			b.ExpectAtRest(live)
		})

		It("changes a strategy and a Service's type in place, although it may recreate", func() {
			manifests := func(strategy, serviceType string) []string {
				return []string{
					AnnotatedYAML(MergedYAML(DeploymentYAML("web", 1), `spec: {strategy: `+strategy+`}`), resourcesv1alpha1.DeleteOnInvalidUpdate, "true"),
					AnnotatedYAML(FlowYAML("v1", "Service", "web", `spec: {type: `+serviceType+`, ports: [{port: 80}]}`), resourcesv1alpha1.DeleteOnInvalidUpdate, "true"),
				}
			}
			b := NewBundle(ns, "app", manifests("null", "NodePort")...).WaitApplied()
			deployment, service := Target.Object("Deployment", ns, "web"), Target.Object("Service", ns, "web")
			deploymentUID, serviceUID := deployment.UID(), service.UID()
			deployment.PatchAs("injector", `spec: {template: {metadata: {annotations: {injected: x}}}}`)

			b.Update(manifests("{type: Recreate}", "ClusterIP")...).WaitApplied()
			Expect(deployment.Field("spec.strategy")).To(EqualYAML(`{type: Recreate}`))
			Expect(deployment.Field("spec.template.metadata.annotations")).To(HaveKey("injected"))
			Expect(service.Field("spec.ports.0")).NotTo(HaveKey("nodePort"))
			Expect(deployment.UID()).To(Equal(deploymentUID))
			Expect(service.UID()).To(Equal(serviceUID))
			b.ExpectAtRest(deployment, service)
		})

		It("comes to rest on empty, null and unnormalised values, and keeps their meaning", func() {
			b := NewBundle(ns, "app", `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: $NS, annotations: {}, creationTimestamp: null}
spec:
  selector: {matchLabels: {app: web}}
  strategy: {}
  template:
    metadata: {labels: {app: web}, annotations: {}, creationTimestamp: null}
    spec:
      nodeSelector: {}
      tolerations: []
      volumes: [{name: scratch, emptyDir: {}}]
      containers: [{name: main, image: a, env: null, args: [], resources: {requests: {cpu: 0.5, memory: 1024Mi}}}]
status: {}`, FlowYAML("v1", "ConfigMap", "empty", "data: null\nstatus: {}"),
				FlowYAML("networking.k8s.io/v1", "NetworkPolicy", "all", `spec: {podSelector: {}, ingress: [{from: [{podSelector: {}}]}]}`)).WaitApplied()
			deployment, policy := Target.Object("Deployment", ns, "web"), Target.Object("NetworkPolicy", ns, "all")

			Expect(deployment.Field("spec.template.spec.volumes")).To(EqualYAML(`[{name: scratch, emptyDir: {}}]`))
			Expect(policy.Field("spec.ingress")).To(EqualYAML(`[{from: [{podSelector: {}}]}]`))
			b.ExpectAtRest(deployment, policy, Target.ConfigMap(ns, "empty"))
		})

		It("does not overwrite a status that is no subresource", func() {
			definition := WidgetCRDManifest(group)
			definition.Spec.Versions[0].Subresources = nil
			b := NewBundle(ns, "app", YAMLOf(definition), WidgetYAML(group, "a")+"status: {phase: exported}").WaitApplied()
			live := Target.Object(group+"/v1/Widget", ns, "a")
			Expect(live.Field("status")).To(BeNil())
			live.Patch(`status: {phase: ready}`)
			b.CompleteForcedPass()
			Expect(live.Field("status.phase")).To(Equal("ready"))
		})

		It("drops a null list of a custom object, and keeps a null that the schema allows", func() {
			b := NewBundle(ns, "app", ssaDefinition(group, `list: {type: array, items: {type: string}}, maybe: {type: string, nullable: true, default: x}`, "v1"),
				FlowYAML(group+"/v1", "Widget", "a", `spec: {list: null, maybe: null}`)).WaitApplied()
			live := Target.Object(group+"/v1/Widget", ns, "a")
			Expect(live.Field("spec")).To(EqualYAML(`{maybe: null}`))
			b.ExpectAtRest(live)
		})
	})

	Describe("with unknown fields", func() {
		misspelt := func(image string) string {
			return MergedYAML(WithContainer(DeploymentYAML("web", 1), `image: `+image+`, imagePolicy: Always`), `{spec: {replica: 3}, extra: {a: b}}`)
		}
		fields := []string{"extra", "spec.replica", "spec.template.spec.containers[0].imagePolicy"}

		It("applies without them and names them all, on a create and on an update", func() {
			b := NewBundle(ns, "app", misspelt("a")).WaitApplied().WaitReason("ApplySucceeded", fields...)
			live := Target.Object("Deployment", ns, "web")
			b.WaitEvent("UnknownFields", fields...)
			b.Update(misspelt("b")).WaitApplied().WaitReason("ApplySucceeded", fields...)
			Expect(live.Field(container + "image")).To(Equal("b"))
			writes := len(Target.WritesBy(SharedUser, ns))
			b.Patch(`spec: {keepObjects: false}`) // A whole pass over the same content.
			b.WaitApplied().WaitReason("ApplySucceeded", fields...)
			Expect(Target.WritesBy(SharedUser, ns)).To(HaveLen(writes))

			b.Update(DeploymentYAML("web", 1)).WaitApplied()
			Expect(b.Applied().Message).NotTo(ContainSubstring("replica"))
		})

		It("refuses the object under unknown-fields: reject", func() {
			DraftBundle(ns, "app", misspelt("a"), ConfigMapYAML("a", "1")).WithAnnotation("graft.dev/unknown-fields", "reject").Create().
				WaitReason("ApplyFailed", fields...)
			Expect(Target.Object("Deployment", ns, "web").Exists()).To(BeFalse())
			Expect(Target.ConfigMap(ns, "a").Exists()).To(BeTrue())
		})

		It("copes with them next to repeated keys, and in a custom object", func() {
			NewBundle(ns, "app", WithContainer(DeploymentYAML("web", 1), `image: a, typo: 1, env: [{name: A}, {name: A}]`),
				ssaDefinition(group, `size: {type: integer}`, "v1"), MergedYAML(WidgetYAML(group, "a"), `spec: {colour: red}`),
			).WaitApplied().WaitReason("ApplySucceeded", "typo", "spec.colour")
			Expect(Target.Object("Deployment", ns, "web").Field(container + "env")).To(HaveLen(2))
			Expect(Target.Object(group+"/v1/Widget", ns, "a").Field("spec")).To(EqualYAML(`{size: 1}`))
		})

		It("applies a field that the definition gains in the same change", func() {
			const size, colour = `size: {type: integer}`, `, colour: {type: string}`
			b := NewBundle(ns, "app", ssaDefinition(group, size, "v1"), WidgetYAML(group, "a")).WaitApplied()
			b.Update(MergedYAML(WidgetYAML(group, "a"), `spec: {colour: red}`), ssaDefinition(group, size+colour, "v1")).WaitApplied()
			Expect(Target.Object(group+"/v1/Widget", ns, "a").Field("spec")).To(EqualYAML(`{size: 1, colour: red}`))
			Expect(b.Applied().Message).NotTo(ContainSubstring("colour"))
		})
	})

	Describe("when things are broken", func() {
		It("repairs managedFields that name a dropped version", func() {
			const properties = `size: {type: integer}, theirs: {type: string}`
			definition := Target.CreateObjects(ns, ssaDefinition(group, properties, "v1", "v2"))
			b := NewBundle(ns, "app", WidgetYAML(group, "a")).WaitApplied()
			Target.Object(group+"/v1/Widget", ns, "a").Patch(`spec: {theirs: x}`)
			definition.Patch(ssaDefinition(group, properties, "v2"))
			Eventually(func() int { return Target.Kubectl("get", "--raw", "/apis/"+group+"/v1/widgets").Code }).ShouldNot(BeZero())

			b.Update(FlowYAML(group+"/v2", "Widget", "a", `spec: {size: 2}`)).WaitApplied()
			Expect(Target.Kubectl("get", "--raw", "/apis/"+group+"/v2/namespaces/"+ns+"/widgets/a").OK()).To(ContainSubstring(`"spec":{"size":2,"theirs":"x"}`))
		})

		It("applies the repair of a fail-closed webhook although earlier objects fail", func() {
			b := NewBundle(ns, "app", ssaWebhook(ns, "Fail", "")).WaitApplied()
			Eventually(func() string {
				return Target.Kubectl("create", "configmap", "probe", "--dry-run=server", "-n", ns).Stderr
			}).Should(ContainSubstring("guard.example.test"))

			b.Update(ConfigMapYAML("a", "1"), ssaWebhook(ns, "Ignore", "")).WaitApplied()
			Expect(Target.ConfigMap(ns, "a").Value()).To(Equal("1"))
		})

		It("applies the other objects, lists every failure, and caps the server's words", func() {
			b := NewBundle(ns, "app", ConfigMapYAML("good", "1"), DeploymentYAML("negative", -1),
				FlowYAML("v1", "Service", "far", `spec: {ports: [{port: 99999}]}`),
				MergedYAML(ConfigMapYAML("wordy", "1"), `metadata: {labels: {a: `+strings.Repeat("x", 50_000)+`}}`),
			).WaitReason("ApplyFailed", ns+"/negative", ns+"/far", ns+"/wordy")
			Expect(Target.ConfigMap(ns, "good").Exists()).To(BeTrue())
			Expect(len(b.Applied().Message)).To(BeNumerically("<", 5_000))
			Expect(b.MR().Status.ObservedGeneration).To(BeZero())
		})

		It("does not take the resizing of an unbound claim for a reason to recreate it", func() {
			claim := AnnotatedYAML(FlowYAML("v1", "PersistentVolumeClaim", "data", "spec: "+ClaimSpec), resourcesv1alpha1.DeleteOnInvalidUpdate, "true")
			b := NewBundle(ns, "app", claim).WaitApplied()
			live := Target.Object("PersistentVolumeClaim", ns, "data")
			b.Update(strings.Replace(claim, "1Gi", "2Gi", 1)).WaitReason("ApplyFailed", "PersistentVolumeClaim")
			Expect(live.Get().GetDeletionTimestamp()).To(BeNil())
			Expect(live.Field("spec.resources.requests.storage")).To(Equal("1Gi"))
		})

		It("is not held up by a dead APIService or a dead conversion webhook", func() {
			private := NewCluster(controlplane.Options{})
			private.CreateNamespace(ns)
			definition := private.CreateObjects(ns, ssaDefinition(group, `size: {type: integer}`, "v2", "v1"))
			g := StartGraft(ns, "--target-kubeconfig="+private.Kubeconfig)
			g.NewBundle(ns, "earlier", WidgetYAML(group, "a")).WaitApplied()
			definition.Patch(`spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: absent}}}}}`)
			private.CreateObjects(ns, `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.dead.test}, spec: {group: dead.test, version: v1,
  groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: default, name: absent}}}`)
			Eventually(func() string { return private.Kubectl("get", "widgets.v2."+group, "a", "-n", ns).Stderr }).Should(ContainSubstring("conversion webhook"))

			g.NewBundle(ns, "mixed", ConfigMapYAML("a", "1"), WidgetYAML("dead.test", "dead"), FlowYAML(group+"/v2", "Widget", "unconverted", `spec: {}`)).
				WaitReason("ApplyFailed", ns+"/dead", ns+"/unconverted")
			Expect(private.ConfigMap(ns, "a").Exists()).To(BeTrue())
			g.NewBundle(ns, "other", ConfigMapYAML("b", "1")).WaitHealthy().Remove()
		})
	})
})
