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
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// YAMLOf writes a typed manifest. Apply configurations suit best: they hold only the fields that were set.
func YAMLOf(manifest any) string {
	text, err := yaml.Marshal(manifest)
	utilruntime.Must(err) // Not an assertion: tables build their manifests before any spec runs.
	return string(text)
}

// JoinManifests makes one stream of documents, with namespace in place of $NS.
func JoinManifests(namespace string, manifests ...string) string {
	return strings.ReplaceAll(strings.Join(manifests, "\n---\n"), "$NS", namespace)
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

// FlowYAML is a namespaced manifest from its further top-level fields, which stay as they were typed, valid or not.
func FlowYAML(apiVersion, kind, name, fields string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %q, namespace: $NS}\n%s\n", apiVersion, kind, name, fields)
}

// WithContainer replaces a workload's containers by one named "main" with these fields.
func WithContainer(workload, fields string) string {
	GinkgoHelper()
	return MergedYAML(workload, `spec: {template: {spec: {containers: [{name: main, `+fields+`}]}}}`)
}

// Compress is BrotliOf for text.
func Compress(text string) []byte {
	GinkgoHelper()
	return BrotliOf([]byte(text))
}

// Pieces for MergedYAML and FlowYAML.
const (
	ClaimSpec      = `{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`
	ClaimTemplates = `spec: {volumeClaimTemplates: [{metadata: {name: data}, spec: ` + ClaimSpec + `}]}`
)

// BrotliOf compresses data for a Secret's key that ends in .br.
func BrotliOf(data []byte) []byte {
	GinkgoHelper()
	var compressed bytes.Buffer
	writer := brotli.NewWriterLevel(&compressed, 4)
	Must(writer.Write(data))
	Expect(writer.Close()).To(Succeed())
	return compressed.Bytes()
}
