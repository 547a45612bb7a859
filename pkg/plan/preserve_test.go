package plan

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

func renderedOver(kind, manifest, live string) *unstructured.Unstructured {
	GinkgoHelper()
	owner := plainOwner()
	return owner.Render(wantedBy(owner, kind, manifest), Surroundings{Live: objectOf(kind, live)})
}

// heldBy returns one entry of managedFields, as YAML.
func heldBy(manager, operation, fields string) string {
	return fmt.Sprintf(`{manager: %s, operation: %s, fieldsType: FieldsV1, fieldsV1: %s}`, manager, operation, fields)
}

var _ = Describe("an update", func() {
	const (
		keepReplicas  = `metadata: {annotations: {resources.gardener.cloud/preserve-replicas: "true"}}, `
		keepResources = `metadata: {annotations: {resources.gardener.cloud/preserve-resources: "true"}}, `
		aClaim        = "apiVersion: v1, kind: PersistentVolumeClaim"
		aVolume       = "apiVersion: v1, kind: PersistentVolume"
		anAccount     = "apiVersion: v1, kind: ServiceAccount"
		ofHelm        = `metadata: {annotations: {meta.helm.sh/release-name: web}}, `
	)

	DescribeTable("sends",
		func(kind, manifest, live, pointer, want string) {
			Expect(renderedOver(kind, manifest, live)).To(haveAt(pointer, want))
		},
		Entry("the manifest's replicas", aDeployment, `spec: {replicas: 2}`, `spec: {replicas: 7}`, "/spec/replicas", `2`),
		Entry("no label that would restart Helm's pods", aDeployment, `spec: {template: {metadata: {labels: {a: b}}}}`,
			ofHelm+`spec: {template: {metadata: {labels: {a: b}}}}`, "/spec/template", `{metadata: {labels: {a: b}}}`),
		Entry("no empty metadata in its place", aWidget, `spec: {template: {size: 1}}`, ofHelm+`spec: {template: {size: 1}}`, "/spec/template", `{size: 1}`),
		Entry("the label to Helm's pods that have it", aDeployment, `spec: {template: {}}`,
			ofHelm+`spec: {template: {metadata: {labels: {resources.gardener.cloud/managed-by: gardener}}}}`,
			"/spec/template", `{metadata: {labels: {resources.gardener.cloud/managed-by: gardener}}}`),
		Entry("the live replicas if it has none", aStatefulSet, `spec: {}`, `spec: {replicas: 7}`, "/spec/replicas", `7`),
		Entry("the live replicas if asked to, zero included", aDeployment, keepReplicas+`spec: {replicas: 2}`, `spec: {replicas: 0}`, "/spec/replicas", `0`),
		Entry("the manifest's replicas for other kinds", aWidget, keepReplicas+`spec: {replicas: 2}`, `spec: {replicas: 7}`, "/spec/replicas", `2`),
		Entry("live CPU and memory by container name, and no other resource", aDeployment,
			keepResources+`spec: {template: {spec: {containers: [{name: a, resources: {requests: {cpu: 1, memory: 1, gpu: 1}}}, {name: new}]}}}`,
			`spec: {template: {spec: {containers: [{name: old, resources: {requests: {cpu: 9}}}, {name: a, resources: {requests: {cpu: 2, gpu: 2}, limits: {memory: 3}}}]}}}`,
			"/spec/template/spec/containers", `[{name: a, resources: {requests: {cpu: 2, memory: 1, gpu: 1}, limits: {memory: 3}}}, {name: new}]`),
		Entry("the manifest's resources for init containers", aDeployment,
			keepResources+`spec: {template: {spec: {initContainers: [{name: a}]}}}`,
			`spec: {template: {spec: {initContainers: [{name: a, resources: {requests: {cpu: 2}}}]}}}`, "/spec/template/spec/initContainers", `[{name: a}]`),
		Entry("the live restartedAt over the manifest's", aCronJob,
			`spec: {jobTemplate: {spec: {template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: old}}}}}}`,
			`spec: {jobTemplate: {spec: {template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: new, other: x}}}}}}`,
			"/spec/jobTemplate/spec/template/metadata/annotations", `{kubectl.kubernetes.io/restartedAt: new}`),
		Entry("an empty alias for a service account that is dropped", aDeployment, `spec: {template: {spec: {}}}`,
			`spec: {template: {spec: {serviceAccountName: a, serviceAccount: a}}}`, "/spec/template/spec", `{serviceAccount: ""}`),
		Entry("both names of a service account that is changed by its alias", aDeployment, `spec: {template: {spec: {serviceAccount: b}}}`,
			`spec: {template: {spec: {serviceAccountName: a, serviceAccount: a}}}`, "/spec/template/spec", `{serviceAccountName: b, serviceAccount: b}`),
		Entry("the live claim templates", aStatefulSet, `spec: {volumeClaimTemplates: [{spec: {a: 2}}]}`, `spec: {volumeClaimTemplates: [{spec: {a: 1}}]}`,
			"/spec/volumeClaimTemplates", `[{spec: {a: 1}}]`),
		Entry("no claim templates if there are none", aStatefulSet, `spec: {volumeClaimTemplates: [{}]}`, `spec: {}`, "/spec/volumeClaimTemplates", `null`),
		Entry("a Job's generated selector and labels, and not ours if it was made without", "apiVersion: batch/v1, kind: Job", `spec: {template: {}}`,
			`spec: {selector: {matchLabels: {uid: u}}, template: {metadata: {labels: {uid: u}}}}`, "/spec",
			`{selector: {matchLabels: {uid: u}}, template: {metadata: {labels: {uid: u}}}}`),
		Entry("an account's live secrets", anAccount, `secrets: [{name: a}]`, `secrets: [{name: b}]`, "/secrets", `[{name: b}]`),
		Entry("no pull secrets if an account has none", anAccount, `imagePullSecrets: [{name: a}]`, ``, "/imagePullSecrets", `null`),
		Entry("a claim's volume and default class", aClaim, `spec: {}`, `spec: {volumeName: v, storageClassName: c}`, "/spec", `{volumeName: v, storageClassName: c}`),
		Entry("a claim's wish for no class", aClaim, `spec: {storageClassName: ""}`, `spec: {storageClassName: c}`, "/spec", `{storageClassName: ""}`),
		Entry("the binding of a reserved volume", aVolume, `spec: {claimRef: {name: a}}`, `spec: {claimRef: {name: a, uid: u}}`, "/spec/claimRef", `{name: a, uid: u}`),
		Entry("a volume's new reservation", aVolume, `spec: {claimRef: {name: b}}`, `spec: {claimRef: {name: a, uid: u}}`, "/spec/claimRef", `{name: b}`),
		Entry("the live state of ignored fields, absent included", aWidget,
			`metadata: {annotations: {graft.dev/ignore-fields: "/spec/a,/spec/b"}}, spec: {a: 1, b: 1, c: 1}`, `spec: {a: 2, c: 2}`, "/spec", `{a: 2, c: 1}`),
		Entry("an ignored field of the item of the same name, and the manifest's for a new item", aWidget,
			`metadata: {annotations: {graft.dev/ignore-fields: "/spec/0/image,/spec/1/image"}}, spec: [{name: a, image: ours}, {name: new, image: ours}]`,
			`spec: [{name: injected, image: proxy}, {name: a, image: live}]`, "/spec", `[{name: a, image: live}, {name: new, image: ours}]`),
		Entry("an ignored item without a name by its index, and none that is not wanted", aWidget,
			`metadata: {annotations: {graft.dev/ignore-fields: "/spec/args/1,/spec/other/0"}}, spec: {args: [a, b]}`,
			`spec: {args: [c, d], other: [e]}`, "/spec", `{args: [a, d]}`),
		Entry("no finalizer that the object lacks", aConfigMap, `metadata: {finalizers: [a/b]}`, ``, "/metadata/finalizers", `null`),
		Entry("our own finalizers and nobody else's", aConfigMap, ``,
			`metadata: {finalizers: [a/b, c/d], managedFields: [`+heldBy("graft", "Apply", `{"f:metadata": {"f:finalizers": {'v:"a/b"': {}}}}`)+`]}`,
			"/metadata/finalizers", `[a/b]`),
	)

	DescribeTable("of a Service sends",
		func(manifest, live, want string) {
			Expect(renderedOver(aService, "spec: "+manifest, "spec: "+live)).To(haveAt("/spec", want))
		},
		Entry("the live cluster IP over the manifest's", `{clusterIP: a}`, `{clusterIP: b}`, `{clusterIP: b}`),
		Entry("None over the live cluster IP", `{clusterIP: None}`, `{clusterIP: b}`, `{clusterIP: None}`),
		Entry("no cluster IP for an external name", `{type: ExternalName}`, `{clusterIP: b}`, `{type: ExternalName}`),
		Entry("the node port of the same name or number", `{type: NodePort, ports: [{name: a, port: 9}, {name: z, port: 2}, {name: c, port: 3, nodePort: 5}]}`,
			`{ports: [{name: a, port: 1, nodePort: 31}, {name: b, port: 2, nodePort: 32}, {name: c, port: 3, nodePort: 33}]}`,
			`{type: NodePort, ports: [{name: a, port: 9, nodePort: 31}, {name: z, port: 2, nodePort: 32}, {name: c, port: 3, nodePort: 5}]}`),
		Entry("each node port once", `{type: NodePort, ports: [{name: b, port: 1}, {name: a, port: 2}]}`, `{ports: [{name: a, port: 1, nodePort: 31}]}`,
			`{type: NodePort, ports: [{name: b, port: 1}, {name: a, port: 2, nodePort: 31}]}`),
		Entry("no node port for a cluster IP", `{ports: [{port: 1}]}`, `{type: NodePort, ports: [{port: 1, nodePort: 31}]}`, `{ports: [{port: 1}]}`),
		Entry("a load balancer's address and health check port", `{type: LoadBalancer, externalTrafficPolicy: Local}`,
			`{type: LoadBalancer, externalTrafficPolicy: Local, loadBalancerIP: a, healthCheckNodePort: 31}`,
			`{type: LoadBalancer, externalTrafficPolicy: Local, loadBalancerIP: a, healthCheckNodePort: 31}`),
		Entry("no health check port once traffic is not local", `{type: LoadBalancer}`,
			`{type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 31}`, `{type: LoadBalancer}`),
	)

	DescribeTable("of an APIService sends the certificate",
		func(manifest, holder, want string) {
			live := `spec: {caBundle: live}, metadata: {managedFields: [` + heldBy(holder, "Update", `{"f:spec": {"f:caBundle": {}}}`) + `]}`
			Expect(renderedOver("apiVersion: apiregistration.k8s.io/v1, kind: APIService", "spec: "+manifest, live)).To(haveAt("/spec/caBundle", want))
		},
		Entry("of a controller over a dummy", `{caBundle: dummy}`, "cainjector", `live`),
		Entry("of the manifest over a person's", `{caBundle: new}`, "kubectl-edit", `new`),
		Entry("of the manifest over Gardener's", `{caBundle: new}`, "gardener-resource-manager", `new`),
		Entry("of the manifest over our own", `{caBundle: new}`, "graft", `new`),
	)

	DescribeTable("finds its autoscaler",
		func(target string, want bool) {
			owner := ownerWithSpec(resourcesv1alpha1.ManagedResourceSpec{
				Equivalences: [][]metav1.GroupKind{{{Group: "example.test", Kind: "App"}, {Group: "extensions", Kind: "Deployment"}}},
			})
			autoscaler := objectOf("apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler", "spec: {scaleTargetRef: "+target+"}")
			Expect(owner.Autoscales(autoscaler, wantedBy(owner, aDeployment, ``))).To(Equal(want))
		},
		Entry("in any version", `{apiVersion: apps/v1beta2, kind: Deployment, name: it}`, true),
		Entry("through a built-in equivalence", `{apiVersion: extensions/v1beta1, kind: Deployment, name: it}`, true),
		Entry("through a declared one that extends it", `{apiVersion: example.test/v1, kind: App, name: it}`, true),
		Entry("not by another name", `{apiVersion: apps/v1, kind: Deployment, name: other}`, false),
		Entry("not by another kind", `{apiVersion: apps/v1, kind: StatefulSet, name: it}`, false),
	)
})
