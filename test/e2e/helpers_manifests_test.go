package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	"sigs.k8s.io/yaml"
)

// joinManifests makes one stream of documents, with namespace in place of $NS.
func joinManifests(namespace string, manifests ...string) string {
	return strings.ReplaceAll(strings.Join(manifests, "\n---\n"), "$NS", namespace)
}

// configMapYAML has one entry, named "key".
func configMapYAML(name, value string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: ConfigMap
metadata: {name: %q, namespace: $NS}
data: {key: %q}
`, name, value)
}

// deploymentYAML has one container, named "main", and selects the label app=<name>.
// With no replicas, makeAvailable is enough for it to count as rolled out.
func deploymentYAML(name string, replicas int) string {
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

// widgetCRDYAML defines the namespaced kind Widget of <group>/v1, which takes any field.
func widgetCRDYAML(group string) string {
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

func widgetYAML(group, name string) string {
	return fmt.Sprintf("apiVersion: %s/v1\nkind: Widget\nmetadata: {name: %q, namespace: $NS}\nspec: {size: 1}\n", group, name)
}

// annotatedYAML adds an annotation to a manifest.
func annotatedYAML(manifest, key, value string) string {
	GinkgoHelper()
	u := parseManifests(manifest)[0]
	annotations := u.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	u.SetAnnotations(annotations)
	return string(must(yaml.Marshal(u.Object)))
}
