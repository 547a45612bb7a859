package bundle

import (
	"bytes"
	"errors"
	"testing"

	"github.com/andybalholm/brotli"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestBundle(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "bundle")
}

const (
	byteOrderMark = "\uFEFF"
	noBreakSpace  = "\u00A0"
)

// configMap has three lines.
func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\n"
}

func jsonConfigMap(name string) string {
	return `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"` + name + `"}}`
}

// These have three lines too.
const (
	widget     = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\n"
	secretHead = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
)

// secret takes keys and values in turn.
func secret(name string, data ...string) *corev1.Secret {
	s := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{}}
	for i := 0; i < len(data); i += 2 {
		s.Data[data[i]] = []byte(data[i+1])
	}
	return s
}

func stored(text string) []*corev1.Secret {
	return []*corev1.Secret{secret("web", "app.yaml", text)}
}

func compressed(text string) string {
	var out bytes.Buffer
	writer := brotli.NewWriterLevel(&out, 2)
	if _, err := writer.Write([]byte(text)); errors.Join(err, writer.Close()) != nil {
		panic("compressing in memory failed")
	}
	return out.String()
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

func refusal(bundle *Bundle, err error) *Error {
	GinkgoHelper()
	located, isLocated := errors.AsType[*Error](err)
	Expect(isLocated).To(BeTrue(), "the error is %v", err)
	Expect(bundle).To(BeNil())
	return located
}

func names(manifests []Manifest) []string {
	var names []string
	for _, m := range manifests {
		names = append(names, m.Object.GetName())
	}
	return names
}

func contents(manifests []Manifest) []map[string]any {
	var contents []map[string]any
	for _, m := range manifests {
		contents = append(contents, m.Object.Object)
	}
	return contents
}
