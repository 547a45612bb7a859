package render

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/bundle"
)

func TestRender(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "render")
}

const (
	deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop, labels: {tier: front}},
  spec: {replicas: 1, template: {spec: {containers: [{name: main, image: "app:1"}, {name: proxy, image: "proxy:1"}]}}}}`
	widget = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: "w-${graft.target}"}, spec: {size: 1, parts: [{name: a}, {name: b}]}}`
	login  = `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: hunter2, host: db}}`
)

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

func stored(manifests ...string) []*corev1.Secret {
	return []*corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Data: map[string][]byte{"app.yaml": []byte(strings.Join(manifests, "\n---\n"))}}}
}

func loaded(manifests ...string) *Loaded {
	GinkgoHelper()
	return must(Parse(stored(manifests...), true))
}

// patchesOf does not validate.
func patchesOf(list string) (patches []graftv1alpha1.Patch) {
	GinkgoHelper()
	Expect(yaml.UnmarshalStrict([]byte("["+list+"]"), &patches)).To(Succeed())
	return patches
}

func targetNamed(name string, labels ...string) *graftv1alpha1.Target {
	target := &graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}
	target.Spec.Values = map[string]string{"n": "7"}
	for _, label := range labels {
		target.Labels[label] = "yes"
	}
	return target
}

// childWith is that of the Target eu, which has the label gpu and the value n.
func childWith(patches string) *resourcesv1alpha1.ManagedResource {
	GinkgoHelper()
	d := DifferencesFor(graftv1alpha1.Template{}, patchesOf(patches), targetNamed("eu", "gpu"))
	return &resourcesv1alpha1.ManagedResource{ObjectMeta: metav1.ObjectMeta{
		Labels:      map[string]string{graftv1alpha1.SetLabel: "web"},
		Annotations: map[string]string{graftv1alpha1.Values: d.Values, graftv1alpha1.Patches: d.Patches},
	}}
}

// fieldOf takes "Kind/path/to/field", and returns JSON.
func fieldOf(rendered *bundle.Bundle, field string) []byte {
	path := strings.Split(field, "/")
	for _, m := range rendered.Manifests {
		if m.Object.GetKind() == path[0] {
			return must(json.Marshal(content.Get(m.Object.Object, path[1:]...)))
		}
	}
	return []byte("omitted")
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
