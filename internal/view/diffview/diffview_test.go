package diffview

import (
	"encoding/base64"
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/bundle"
)

func TestSuite(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "diffview")
}

func parse[T any](format string, args ...any) (value T) {
	GinkgoHelper()
	Expect(yaml.Unmarshal(fmt.Appendf(nil, format, args...), &value)).To(Succeed())
	return value
}

var _ = It("a Secret's diff has neither value, also where an annotation repeats one", func() {
	secret := func(value, copied string) *unstructured.Unstructured {
		return parse[*unstructured.Unstructured](`{apiVersion: v1, kind: Secret, metadata: {name: db, annotations: {original: "was %s", team: %s}}, data: {password: %s}}`,
			copied, value[:3], base64.StdEncoding.EncodeToString([]byte(value)))
	}
	diff := Objects(secret("old-hunter2", "old-hunter2"), secret("new-hunter2", "old-hunter2"))
	Expect(diff).To(And(ContainSubstring("+  password: '*** (after)'"), ContainSubstring("+    team: new"), ContainSubstring("original: '***'")))
	Expect(diff).NotTo(ContainSubstring("hunter2"))
})

var _ = It("a Secret's diff hides an annotation that repeats a value with a placeholder", func() {
	secret := parse[*unstructured.Unstructured](`{apiVersion: v1, kind: Secret, metadata: {name: db, annotations: {copy: %q}}, stringData: {url: %[1]q}}`, "hunter2@${graft.host}")
	Expect(Objects(nil, secret)).To(And(ContainSubstring("copy: '***'"), Not(ContainSubstring("hunter2"))))
})

var _ = DescribeTable("a changed patch",
	func(patch string, showsValue bool) {
		diff := comparePatches(parse[[]graftv1alpha1.Patch](patch, "old-hunter2"), parse[[]graftv1alpha1.Patch](patch, "new-hunter2"))
		if showsValue {
			Expect(diff).To(ContainSubstring("new-hunter2"))
		} else {
			Expect(diff).To(And(ContainSubstring("*** (after)"), Not(ContainSubstring("hunter2"))))
		}
	},
	Entry("shows for a ConfigMap", `[{object: {kind: ConfigMap}, merge: {data: {a: %s}}}]`, true),
	Entry("is hidden for a Secret", `[{object: {kind: Secret}, merge: {stringData: {a: %s}}}]`, false),
	Entry("is hidden for any kind", `[{object: {name: db}, json: [{op: add, path: /stringData/a, value: %s}]}]`, false),
)

var _ = It("two bundles differ by identity, and not by order", func() {
	jobs := func(metadata ...string) (manifests []bundle.Manifest) {
		for _, fields := range metadata {
			manifests = append(manifests, bundle.Manifest{Object: parse[*unstructured.Unstructured](`{apiVersion: batch/v1, kind: Job, metadata: {%s}}`, fields)})
		}
		return manifests
	}
	var found []string
	for _, object := range Manifests(
		jobs("name: gone", "name: same", "generateName: a-", "generateName: b-"),
		jobs("generateName: b-", "generateName: a-, labels: {x: z}", "generateName: b-", "name: same"),
	) {
		found = append(found, fmt.Sprint(object.Difference, " ", object.Name))
	}
	Expect(found).To(Equal([]string{"added b-* (2)", "changed a-*", "removed gone"}))
})
