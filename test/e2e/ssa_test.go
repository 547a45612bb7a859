package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

// ssaDefinition is widgetCRDYAML with the given properties of spec in each version. The last one is stored.
func ssaDefinition(group, properties string, versions ...string) string {
	var list []string
	for i, version := range versions {
		list = append(list, fmt.Sprintf(`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema:
  {type: object, properties: {spec: {type: object, properties: {%s}}}}}}`, version, i == len(versions)-1, properties))
	}
	return mergedYAML(widgetCRDYAML(group), `spec: {versions: [`+strings.Join(list, ", ")+`]}`)
}

// ssaWebhook guards one namespace's ConfigMaps with a Service that does not exist, so it fails without a connection.
func ssaWebhook(name, failurePolicy, caBundle string) string {
	return flowYAML("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", name, fmt.Sprintf(`webhooks:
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
	BeforeEach(func() { ns, group = newNamespace(), uniqueName("ssa")+".test" })

	Describe("with other writers", func() {
		It("reverts a person's env entry and renumbered port", func() {
			newBundle(ns, "app", withContainer(deploymentYAML("web", 1), `image: a, env: [{name: A, value: x}]`),
				flowYAML("v1", "Service", "web", `spec: {ports: [{name: http, port: 80}]}`)).waitApplied()
			deployment, service := target.object("Deployment", ns, "web"), target.object("Service", ns, "web")

			target.kubectl("set", "env", "deployment/web", "B=x", "-n", ns).ok()
			service.patchAs("kubectl-edit", `spec: {ports: [{name: http, port: 81, targetPort: 80}]}`)
			Eventually(deployment.fieldAt(container + "env")).Should(equalYAML(`[{name: A, value: x}]`))
			Eventually(service.fieldAt("spec.ports")).Should(equalYAML(`[{name: http, port: 80, targetPort: 80, protocol: TCP}]`))
		})

		It("leaves the rules of an aggregated ClusterRole to their controller", func() {
			const api, kind = "rbac.authorization.k8s.io/v1", "ClusterRole"
			b := newBundle(ns, "app",
				flowYAML(api, kind, ns+"-sum", "rules: []\naggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: $NS}}]}"),
				mergedYAML(flowYAML(api, kind, ns+"-part", `rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]`), `metadata: {labels: {part-of: $NS}}`),
			).waitApplied()
			sum := target.object(kind, "", ns+"-sum")
			Eventually(sum.fieldAt("rules")).Should(HaveLen(1))
			b.expectAtRest(sum)
		})

		DescribeTable("leaves an injected caBundle",
			func(placeholder string) {
				b := newBundle(ns, "app", ssaWebhook(ns, "Ignore", placeholder)).waitApplied()
				live := target.object("ValidatingWebhookConfiguration", "", ns)
				target.kubectl("patch", "validatingwebhookconfiguration", ns, "--field-manager=cainjector",
					`--patch={"webhooks": [{"name": "guard.example.test", "clientConfig": {"caBundle": "cmVhbA=="}}]}`).ok()
				b.expectAtRest(live)
				Expect(live.field("webhooks.0.clientConfig.caBundle")).To(Equal("cmVhbA=="))

				b.update(ssaWebhook(ns, "Fail", placeholder)).waitApplied()
				Expect(live.field("webhooks.0.clientConfig.caBundle")).To(Equal("cmVhbA=="))
			},
			Entry("over an empty one", ""),
			Entry("over a dummy", "Cg=="),
		)

		It("removes a service account that leaves the manifest or that a person set", func() {
			b := newBundle(ns, "app", mergedYAML(deploymentYAML("web", 1), `spec: {template: {spec: {serviceAccountName: first}}}`)).waitApplied()
			account := target.object("Deployment", ns, "web").fieldAt("spec.template.spec.serviceAccountName")
			b.update(deploymentYAML("web", 1)).waitApplied()
			Expect(account()).To(BeNil())
			target.kubectl("set", "serviceaccount", "deployment/web", "edited", "-n", ns).ok()
			Eventually(account).Should(BeNil())
		})

		It("removes a controller's additions too for --revert-managers=*", func() {
			startGraft(ns, "--revert-managers=*").newBundle(ns, "app", configMapYAML("a", "1")).waitApplied()
			live := target.configMap(ns, "a")
			live.patchAs("operator", `{data: {added: x}, metadata: {labels: {added: x}}}`)
			Eventually(live.fieldAt("data")).Should(equalYAML(`{key: "1"}`))
			Expect(live.labels()).To(HaveKey("added"))
		})

		It("restores the managed-by label, without taking the object for gone", func() {
			newBundle(ns, "app", configMapYAML("a", "1")).waitApplied()
			live := target.configMap(ns, "a")
			uid := live.uid()
			live.patchAs("kubectl-label", `metadata: {labels: null}`)
			Eventually(live.labels).Should(HaveKey(resourcesv1alpha1.ManagedBy))
			Expect(live.uid()).To(Equal(uid))
		})
	})

	Describe("with manifests as people write them", func() {
		It("removes a key that leaves stringData, and reverts an edit of one", func() {
			b := newBundle(ns, "app", flowYAML("v1", "Secret", "a", `stringData: {key: abc, dropped: abc}`)).waitApplied()
			live := target.object("Secret", ns, "a")
			b.update(flowYAML("v1", "Secret", "a", `stringData: {key: abc}`)).waitApplied()
			Expect(live.field("data")).To(equalYAML(`{key: YWJj}`))
			live.patch(`stringData: {key: edited}`)
			Eventually(live.value).Should(Equal("YWJj"))
		})

		DescribeTable("applies repeated keys of a list, and later their removal",
			func(field, repeated, changed, single string) {
				with := func(list string) string { return withContainer(deploymentYAML("web", 1), `image: a, `+field+`: `+list) }
				live := target.object("Deployment", ns, "web")
				b := newBundle(ns, "app", mergedYAML(with(repeated), `spec: {minReadySeconds: 5}`)).waitApplied()
				uid := live.uid()
				Expect(live.field(container + field)).To(equalYAML(repeated))
				b.expectAtRest(live)

				live.patchAs("injector", `spec: {template: {metadata: {annotations: {injected: x}}}}`)
				target.kubectl("set", "serviceaccount", "deployment/web", "edited", "-n", ns).ok()
				Eventually(live.fieldAt("spec.template.spec.serviceAccountName")).Should(BeNil())

				for _, list := range []string{changed, single, repeated} {
					b.update(with(list)).waitApplied()
					Expect(live.field(container + field)).To(equalYAML(list))
					Expect(live.field("spec.minReadySeconds")).To(BeNil())
					Expect(live.field("spec.template.metadata.annotations")).To(HaveKey("injected"))
				}
				Expect(live.uid()).To(Equal(uid))
			},
			Entry("env names", "env", `[{name: A, value: a}, {name: A, value: b}]`, `[{name: A, value: a}, {name: A, value: c}]`, `[{name: B, value: a}]`),
			Entry("one port under two names", "ports",
				`[{name: a, containerPort: 80, protocol: TCP}, {name: b, containerPort: 80, protocol: TCP}]`,
				`[{name: a, containerPort: 80, protocol: TCP}, {name: c, containerPort: 80, protocol: TCP}]`, `[{name: a, containerPort: 80, protocol: TCP}]`),
		)

		It("applies the empty items that a template leaves in a list", func() {
			b := newBundle(ns, "app", mergedYAML(deploymentYAML("web", 1), `spec: {template: {spec: {imagePullSecrets: [{name: ""}, {}]}}}`),
				flowYAML("v1", "ServiceAccount", "web", "secrets: [null]")).waitApplied()
			b.expectAtRest(target.object("Deployment", ns, "web"))
		})

		It("names the field whose value has the wrong type", func() {
			newBundle(ns, "app", withContainer(deploymentYAML("web", 1), `image: a, env: [{name: PORT, value: 80}]`)).waitReason("ApplyFailed", `env[name="PORT"].value`)
		})

		It("leaves no default behind of a volume source or a probe that is replaced", func() {
			pod := func(volume, probes string) string {
				return mergedYAML(withContainer(deploymentYAML("web", 1), `image: a, `+probes), `spec: {template: {spec: {volumes: [{name: a, `+volume+`}]}}}`)
			}
			b := newBundle(ns, "app", pod(`configMap: {name: a}`, `livenessProbe: {httpGet: {port: 80}}, readinessProbe: {httpGet: {port: 80}}`)).waitApplied()
			live := target.object("Deployment", ns, "web")
			b.update(pod(`emptyDir: {}`, `livenessProbe: {tcpSocket: {port: 80}}`)).waitApplied()
			Expect(live.field("spec.template.spec.volumes")).To(equalYAML(`[{name: a, emptyDir: {}}]`))
			Expect(live.field(container + "livenessProbe")).To(And(HaveKey("tcpSocket"), Not(HaveKey("httpGet"))))
			Expect(live.field(container + "readinessProbe")).To(BeNil())
		})

		It("applies one port for TCP and for UDP", func() {
			dns := func(ports string) string {
				return flowYAML("v1", "Service", "dns", `spec: {type: NodePort, ports: [`+ports+`]}`)
			}
			b := newBundle(ns, "app", dns(`{name: tcp, port: 53}`)).waitApplied()
			live := target.object("Service", ns, "dns")
			b.update(dns(`{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}`)).waitApplied()
			Expect(live.field("spec.ports")).To(HaveExactElements(HaveKeyWithValue("protocol", "TCP"), HaveKeyWithValue("protocol", "UDP")))
			b.expectAtRest(live)
		})

		It("changes a strategy and a Service's type in place, although it may recreate", func() {
			manifests := func(strategy, serviceType string) []string {
				return []string{
					annotatedYAML(mergedYAML(deploymentYAML("web", 1), `spec: {strategy: `+strategy+`}`), resourcesv1alpha1.DeleteOnInvalidUpdate, "true"),
					annotatedYAML(flowYAML("v1", "Service", "web", `spec: {type: `+serviceType+`, ports: [{port: 80}]}`), resourcesv1alpha1.DeleteOnInvalidUpdate, "true"),
				}
			}
			b := newBundle(ns, "app", manifests("null", "NodePort")...).waitApplied()
			deployment, service := target.object("Deployment", ns, "web"), target.object("Service", ns, "web")
			deploymentUID, serviceUID := deployment.uid(), service.uid()
			deployment.patchAs("injector", `spec: {template: {metadata: {annotations: {injected: x}}}}`)

			b.update(manifests("{type: Recreate}", "ClusterIP")...).waitApplied()
			Expect(deployment.field("spec.strategy")).To(equalYAML(`{type: Recreate}`))
			Expect(deployment.field("spec.template.metadata.annotations")).To(HaveKey("injected"))
			Expect(service.field("spec.ports.0")).NotTo(HaveKey("nodePort"))
			Expect(deployment.uid()).To(Equal(deploymentUID))
			Expect(service.uid()).To(Equal(serviceUID))
			b.expectAtRest(deployment, service)
		})

		It("comes to rest on empty, null and unnormalised values, and keeps their meaning", func() {
			b := newBundle(ns, "app", `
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
status: {}`, flowYAML("v1", "ConfigMap", "empty", "data: null\nstatus: {}"),
				flowYAML("networking.k8s.io/v1", "NetworkPolicy", "all", `spec: {podSelector: {}, ingress: [{from: [{podSelector: {}}]}]}`)).waitApplied()
			deployment, policy := target.object("Deployment", ns, "web"), target.object("NetworkPolicy", ns, "all")

			Expect(deployment.field("spec.template.spec.volumes")).To(equalYAML(`[{name: scratch, emptyDir: {}}]`))
			Expect(policy.field("spec.ingress")).To(equalYAML(`[{from: [{podSelector: {}}]}]`))
			b.expectAtRest(deployment, policy, target.configMap(ns, "empty"))
		})

		It("does not overwrite a status that is no subresource", func() {
			definition := strings.Replace(widgetCRDYAML(group), "    subresources: {status: {}}\n", "", 1)
			b := newBundle(ns, "app", definition, widgetYAML(group, "a")+"status: {phase: exported}").waitApplied()
			live := target.object(group+"/v1/Widget", ns, "a")
			Expect(live.field("status")).To(BeNil())
			live.patch(`status: {phase: ready}`)
			b.completeForcedPass()
			Expect(live.field("status.phase")).To(Equal("ready"))
		})

		It("drops a null list of a custom object, and keeps a null that the schema allows", func() {
			b := newBundle(ns, "app", ssaDefinition(group, `list: {type: array, items: {type: string}}, maybe: {type: string, nullable: true, default: x}`, "v1"),
				flowYAML(group+"/v1", "Widget", "a", `spec: {list: null, maybe: null}`)).waitApplied()
			live := target.object(group+"/v1/Widget", ns, "a")
			Expect(live.field("spec")).To(equalYAML(`{maybe: null}`))
			b.expectAtRest(live)
		})
	})

	Describe("with unknown fields", func() {
		misspelt := func(image string) string {
			return mergedYAML(withContainer(deploymentYAML("web", 1), `image: `+image+`, imagePolicy: Always`), `{spec: {replica: 3}, extra: {a: b}}`)
		}
		fields := []string{"extra", "spec.replica", "spec.template.spec.containers[0].imagePolicy"}

		It("applies without them and names them all, on a create and on an update", func() {
			b := newBundle(ns, "app", misspelt("a")).waitApplied().waitReason("ApplySucceeded", fields...)
			live := target.object("Deployment", ns, "web")
			b.waitEvent("UnknownFields", fields...)
			b.update(misspelt("b")).waitApplied().waitReason("ApplySucceeded", fields...)
			Expect(live.field(container + "image")).To(Equal("b"))
			writes := len(target.writes(sharedUser, ns))
			b.patch(`spec: {keepObjects: false}`) // A whole pass over the same content.
			b.waitApplied().waitReason("ApplySucceeded", fields...)
			Expect(target.writes(sharedUser, ns)).To(HaveLen(writes))

			b.update(deploymentYAML("web", 1)).waitApplied()
			Expect(b.applied().Message).NotTo(ContainSubstring("replica"))
		})

		It("refuses the object under unknown-fields: reject", func() {
			draftBundle(ns, "app", misspelt("a"), configMapYAML("a", "1")).withAnnotation("graft.dev/unknown-fields", "reject").create().
				waitReason("ApplyFailed", fields...)
			Expect(target.object("Deployment", ns, "web").exists()).To(BeFalse())
			Expect(target.configMap(ns, "a").exists()).To(BeTrue())
		})

		It("copes with them next to repeated keys, and in a custom object", func() {
			newBundle(ns, "app", withContainer(deploymentYAML("web", 1), `image: a, typo: 1, env: [{name: A}, {name: A}]`),
				ssaDefinition(group, `size: {type: integer}`, "v1"), mergedYAML(widgetYAML(group, "a"), `spec: {colour: red}`),
			).waitApplied().waitReason("ApplySucceeded", "typo", "spec.colour")
			Expect(target.object("Deployment", ns, "web").field(container + "env")).To(HaveLen(2))
			Expect(target.object(group+"/v1/Widget", ns, "a").field("spec")).To(equalYAML(`{size: 1}`))
		})

		It("applies a field that the definition gains in the same change", func() {
			const size, colour = `size: {type: integer}`, `, colour: {type: string}`
			b := newBundle(ns, "app", ssaDefinition(group, size, "v1"), widgetYAML(group, "a")).waitApplied()
			b.update(mergedYAML(widgetYAML(group, "a"), `spec: {colour: red}`), ssaDefinition(group, size+colour, "v1")).waitApplied()
			Expect(target.object(group+"/v1/Widget", ns, "a").field("spec")).To(equalYAML(`{size: 1, colour: red}`))
			Expect(b.applied().Message).NotTo(ContainSubstring("colour"))
		})
	})

	Describe("when things are broken", func() {
		It("repairs managedFields that name a dropped version", func() {
			const properties = `size: {type: integer}, theirs: {type: string}`
			definition := target.create(ns, ssaDefinition(group, properties, "v1", "v2"))
			b := newBundle(ns, "app", widgetYAML(group, "a")).waitApplied()
			target.object(group+"/v1/Widget", ns, "a").patch(`spec: {theirs: x}`)
			definition.patch(ssaDefinition(group, properties, "v2"))
			Eventually(func() int { return target.kubectl("get", "--raw", "/apis/"+group+"/v1/widgets").Code }).ShouldNot(BeZero())

			b.update(flowYAML(group+"/v2", "Widget", "a", `spec: {size: 2}`)).waitApplied()
			Expect(target.kubectl("get", "--raw", "/apis/"+group+"/v2/namespaces/"+ns+"/widgets/a").ok()).To(ContainSubstring(`"spec":{"size":2,"theirs":"x"}`))
		})

		It("applies the repair of a fail-closed webhook although earlier objects fail", func() {
			b := newBundle(ns, "app", ssaWebhook(ns, "Fail", "")).waitApplied()
			Eventually(func() string {
				return target.kubectl("create", "configmap", "probe", "--dry-run=server", "-n", ns).Stderr
			}).Should(ContainSubstring("guard.example.test"))

			b.update(configMapYAML("a", "1"), ssaWebhook(ns, "Ignore", "")).waitApplied()
			Expect(target.configMap(ns, "a").value()).To(Equal("1"))
		})

		It("applies the other objects, lists every failure, and caps the server's words", func() {
			b := newBundle(ns, "app", configMapYAML("good", "1"), deploymentYAML("negative", -1),
				flowYAML("v1", "Service", "far", `spec: {ports: [{port: 99999}]}`),
				mergedYAML(configMapYAML("wordy", "1"), `metadata: {labels: {a: `+strings.Repeat("x", 50_000)+`}}`),
			).waitReason("ApplyFailed", ns+"/negative", ns+"/far", ns+"/wordy")
			Expect(target.configMap(ns, "good").exists()).To(BeTrue())
			Expect(len(b.applied().Message)).To(BeNumerically("<", 5_000))
			Expect(b.mr().Status.ObservedGeneration).To(BeZero())
		})

		It("does not take the resizing of an unbound claim for a reason to recreate it", func() {
			claim := annotatedYAML(flowYAML("v1", "PersistentVolumeClaim", "data", "spec: "+contractClaimSpec), resourcesv1alpha1.DeleteOnInvalidUpdate, "true")
			b := newBundle(ns, "app", claim).waitApplied()
			live := target.object("PersistentVolumeClaim", ns, "data")
			b.update(strings.Replace(claim, "1Gi", "2Gi", 1)).waitReason("ApplyFailed", "PersistentVolumeClaim")
			Expect(live.get().GetDeletionTimestamp()).To(BeNil())
			Expect(live.field("spec.resources.requests.storage")).To(Equal("1Gi"))
		})

		It("is not held up by a dead APIService or a dead conversion webhook", func() {
			private := newCluster(controlplane.Options{})
			private.createNamespace(ns)
			definition := private.create(ns, ssaDefinition(group, `size: {type: integer}`, "v2", "v1"))
			g := startGraft(ns, "--target-kubeconfig="+private.Kubeconfig)
			g.newBundle(ns, "earlier", widgetYAML(group, "a")).waitApplied()
			definition.patch(`spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: absent}}}}}`)
			private.create(ns, `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.dead.test}, spec: {group: dead.test, version: v1,
  groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: default, name: absent}}}`)
			Eventually(func() string { return private.kubectl("get", "widgets.v2."+group, "a", "-n", ns).Stderr }).Should(ContainSubstring("conversion webhook"))

			g.newBundle(ns, "mixed", configMapYAML("a", "1"), widgetYAML("dead.test", "dead"), flowYAML(group+"/v2", "Widget", "unconverted", `spec: {}`)).
				waitReason("ApplyFailed", ns+"/dead", ns+"/unconverted")
			Expect(private.configMap(ns, "a").exists()).To(BeTrue())
			g.newBundle(ns, "other", configMapYAML("b", "1")).waitHealthy().remove()
		})
	})
})
