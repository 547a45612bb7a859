package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// manifest is one object, encoded before any clock starts.
type manifest struct {
	apiVersion, kind, namespace, name string
	body                              []byte
}

// workload is equal parts ConfigMap (1 kB), Secret, ServiceAccount, Role and Deployment.
func workload(namespace string, size int) []manifest { return namedWorkload(namespace, "app", size) }

func namedWorkload(namespace, prefix string, size int) []manifest {
	var manifests []manifest
	for i := range size / 5 {
		name := fmt.Sprintf("%s-%04d", prefix, i)
		manifests = append(manifests,
			configMap(namespace, name, 1000),
			secret(namespace, name, 32),
			newManifest("v1", "ServiceAccount", namespace, name, `"automountServiceAccountToken":false`),
			newManifest("rbac.authorization.k8s.io/v1", "Role", namespace, name, `"rules":[{"apiGroups":[""],"resources":["configmaps"],"verbs":["get","list","watch"]}]`),
			deployment(namespace, name, "app:1"))
	}
	return manifests
}

func configMap(namespace, name string, size int) manifest {
	return newManifest("v1", "ConfigMap", namespace, name, fmt.Sprintf(`"data":{"key":%q}`, randomText(size)))
}

func secret(namespace, name string, size int) manifest {
	return newManifest("v1", "Secret", namespace, name, fmt.Sprintf(`"data":{"key":%q}`, base64.StdEncoding.EncodeToString([]byte(randomText(size)))))
}

// deployment has no replicas, so that it can be rolled out where no pod runs.
func deployment(namespace, name, image string) manifest {
	return newManifest("apps/v1", "Deployment", namespace, name, fmt.Sprintf(`"spec":{"replicas":0,"selector":{"matchLabels":{"app":%[1]q}},`+
		`"template":{"metadata":{"labels":{"app":%[1]q}},"spec":{"serviceAccountName":%[1]q,"containers":[{"name":"main","image":%[2]q,`+
		`"ports":[{"containerPort":8080}],"resources":{"requests":{"cpu":"10m","memory":"32Mi"}}}]}}}`, name, image))
}

func newManifest(apiVersion, kind, namespace, name, fields string) manifest {
	body := fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"namespace":%q,"name":%q},%s}`, apiVersion, kind, namespace, name, fields)
	return manifest{apiVersion, kind, namespace, name, body}
}

func (m manifest) path() string {
	root := "/api/"
	if strings.Contains(m.apiVersion, "/") {
		root = "/apis/"
	}
	return root + m.apiVersion + "/namespaces/" + m.namespace + "/" + strings.ToLower(m.kind) + "s/" + m.name
}

func (m manifest) object() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	check(json.Unmarshal(m.body, object))
	return object
}

// randomText does not compress to nothing, as a repeated letter would.
func randomText(size int) string {
	text := make([]byte, size)
	for i := range text {
		text[i] = 'a' + rand.N[byte](26)
	}
	return string(text)
}
