package harness

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/andybalholm/brotli"
	jsonpatch "github.com/evanphx/json-patch/v5"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// JoinManifests makes one stream of documents, with namespace in place of $NS.
func JoinManifests(namespace string, manifests ...string) string {
	return strings.ReplaceAll(strings.Join(manifests, "\n---\n"), "$NS", namespace)
}

// ConfigMapYAML has one entry, named "key".
func ConfigMapYAML(name, value string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: ConfigMap
metadata: {name: %q, namespace: $NS}
data: {key: %q}
`, name, value)
}

// DeploymentYAML has one container, named "main", and selects the label app=<name>.
// With no replicas, MakeAvailable is enough for it to count as rolled out.
func DeploymentYAML(name string, replicas int) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]q, namespace: $NS}
spec:
  replicas: %[2]d
  selector: {matchLabels: {app: %[1]q}}
  template:
    metadata: {labels: {app: %[1]q}}
    spec: {containers: [{name: main, image: "app:1"}]}
`, name, replicas)
}

// WidgetCRDYAML defines the namespaced kind Widget of <group>/v1, which takes any field.
func WidgetCRDYAML(group string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`, group)
}

// WidgetYAML is an instance of WidgetCRDYAML, with spec.size 1.
func WidgetYAML(group, name string) string {
	return fmt.Sprintf("apiVersion: %s/v1\nkind: Widget\nmetadata: {name: %q, namespace: $NS}\nspec: {size: 1}\n", group, name)
}

// AnnotatedYAML adds an annotation to a manifest.
func AnnotatedYAML(manifest, key, value string) string {
	GinkgoHelper()
	u := ParseManifests(manifest)[0]
	annotations := u.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	u.SetAnnotations(annotations)
	return string(Must(yaml.Marshal(u.Object)))
}

// ParseManifests splits a stream of documents, and leaves out the empty ones.
func ParseManifests(text string) []*unstructured.Unstructured {
	GinkgoHelper()
	var objects []*unstructured.Unstructured
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects
		}
		Expect(err).NotTo(HaveOccurred())
		u := &unstructured.Unstructured{}
		Expect(utilyaml.Unmarshal(document, &u.Object)).To(Succeed())
		if len(u.Object) > 0 {
			objects = append(objects, u)
		}
	}
}

// MergedYAML applies merge patches, written as YAML, to a manifest.
func MergedYAML(manifest string, patches ...string) string {
	GinkgoHelper()
	merged := Must(yaml.YAMLToJSON([]byte(manifest)))
	for _, patch := range patches {
		merged = Must(jsonpatch.MergePatch(merged, Must(yaml.YAMLToJSON([]byte(patch)))))
	}
	return string(Must(yaml.JSONToYAML(merged)))
}

// FlowYAML is a namespaced manifest from its further top-level fields.
func FlowYAML(apiVersion, kind, name, fields string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %q, namespace: $NS}\n%s\n", apiVersion, kind, name, fields)
}

// WithContainer replaces a workload's containers by one named "main" with these fields.
func WithContainer(workload, fields string) string {
	GinkgoHelper()
	return MergedYAML(workload, `spec: {template: {spec: {containers: [{name: main, `+fields+`}]}}}`)
}

// WorkloadOfKind is DeploymentYAML, without a replica count, for the other kinds of the group apps.
func WorkloadOfKind(kind, name string) string {
	GinkgoHelper()
	return MergedYAML(DeploymentYAML(name, 0), `{kind: `+kind+`, spec: {replicas: null}}`)
}

// OneShotJobYAML is a Job whose Pod is not restarted.
func OneShotJobYAML(name string) string {
	return FlowYAML("batch/v1", "Job", name, `spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "app:1"}]}}}`)
}

// PortServiceYAML is a Service with one port and no selector.
func PortServiceYAML(name string, port int) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: $NS}, spec: {ports: [{port: %d}]}}", name, port)
}

// BareNamespaceYAML is a Namespace with nothing but its name.
func BareNamespaceYAML(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %s}\n", name)
}

// BareClaimYAML is a PersistentVolumeClaim of 1Gi.
func BareClaimYAML(name, accessMode string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %s, namespace: $NS}
spec: {accessModes: [%s], resources: {requests: {storage: 1Gi}}}
`, name, accessMode)
}

// Compress is BrotliOf for text.
func Compress(text string) []byte {
	GinkgoHelper()
	return BrotliOf([]byte(text))
}

// HeldConfigMapYAML is a ConfigMap that a finalizer keeps from going.
func HeldConfigMapYAML(name string) string {
	return MergedYAML(ConfigMapYAML(name, "1"), `metadata: {finalizers: [example.test/hold]}`)
}

const (
	ClaimSpec      = `{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`
	ClaimTemplates = `spec: {volumeClaimTemplates: [{metadata: {name: data}, spec: ` + ClaimSpec + `}]}`
)

const (
	WebDeploymentYAML = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: $NS}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: "app:1", env: [{name: A, value: a}, {name: B, value: b}]}]}
`
	WebServiceYAML = `apiVersion: v1
kind: Service
metadata: {name: web, namespace: $NS}
spec: {selector: {app: web}, ports: [{name: http, port: 80}]}
`
	LoginSecretYAML = `apiVersion: v1
kind: Secret
metadata: {name: login, namespace: $NS}
stringData: {password: first}
`
	FirstContainer = "spec.template.spec.containers.0."
)

// ManyConfigMaps are named <prefix>0, <prefix>1 and so on.
func ManyConfigMaps(prefix string, count int) (manifests []string) {
	for i := range count {
		manifests = append(manifests, ConfigMapYAML(fmt.Sprint(prefix, i), "1"))
	}
	return manifests
}

// BrotliOf compresses data for a Secret's key that ends in .br.
func BrotliOf(data []byte) []byte {
	GinkgoHelper()
	var compressed bytes.Buffer
	writer := brotli.NewWriterLevel(&compressed, 4)
	Must(writer.Write(data))
	Expect(writer.Close()).To(Succeed())
	return compressed.Bytes()
}
