package bundle

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

var _ = Describe("masking", func() {
	live := func(kind string, data map[string]any) *unstructured.Unstructured {
		object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": kind, "data": data, "stringData": "hunter2"}}
		object.SetAnnotations(map[string]string{corev1.LastAppliedConfigAnnotation: "hunter2"})
		return object
	}

	It("hides every value of a Secret, in a copy", func() {
		object := live("Secret", map[string]any{"a": "hunter2"})
		Expect(Mask(object).MarshalJSON()).To(MatchJSON(
			`{"apiVersion":"v1","kind":"Secret","metadata":{"annotations":{}},"data":{"a":"***"},"stringData":"***"}`))
		Expect(object).To(Equal(live("Secret", map[string]any{"a": "hunter2"})))
	})

	It("leaves other kinds alone", func() {
		Expect(Mask(live("ConfigMap", map[string]any{"a": "b"})).Object["data"]).To(HaveKeyWithValue("a", "b"))
	})

	It("shows which values change", func() {
		before, after := MaskChange(
			live("Secret", map[string]any{"same": "1", "changed": "2", "gone": "3"}),
			live("Secret", map[string]any{"same": "1", "changed": "4"}))
		Expect(before.Object["data"]).To(Equal(map[string]any{"same": "***", "changed": "*** (before)", "gone": "***"}))
		Expect(after.Object["data"]).To(Equal(map[string]any{"same": "***", "changed": "*** (after)"}))
	})

	It("takes a creation", func() {
		before, after := MaskChange(nil, live("Secret", map[string]any{"a": "1"}))
		Expect(before).To(BeNil())
		Expect(after.Object["data"]).To(Equal(map[string]any{"a": "***"}))
	})
})
