package plan

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
)

// contentOf reads content with whole numbers as int64, as the decoder and the client do.
func contentOf(text string) any {
	GinkgoHelper()
	var holder map[string]any
	Expect(yaml.Unmarshal([]byte("value: "+text), &holder)).To(Succeed())
	return holder["value"]
}

// objectOf returns an object of a kind, such as "apiVersion: v1, kind: Service", with more top-level fields.
func objectOf(kind, fields string) *unstructured.Unstructured {
	GinkgoHelper()
	object := &unstructured.Unstructured{Object: contentOf("{" + kind + ", " + fields + "}").(map[string]any)}
	object.SetName("it")
	return object
}

// ownerWithSpec returns the ManagedResource shop/web under a controller without flags.
func ownerWithSpec(spec resourcesv1alpha1.ManagedResourceSpec) *Owner {
	GinkgoHelper()
	mr := &resourcesv1alpha1.ManagedResource{Spec: spec}
	mr.Namespace, mr.Name = "shop", "web"
	owner, err := NewOwner(mr, DefaultSettings(), false)
	Expect(err).NotTo(HaveOccurred())
	return owner
}

func plainOwner() *Owner { return ownerWithSpec(resourcesv1alpha1.ManagedResourceSpec{}) }

func wantedBy(owner *Owner, kind, fields string) *Wanted {
	GinkgoHelper()
	object := objectOf(kind, fields)
	return owner.want(inventory.IDOf(object), bundle.Manifest{Object: object})
}

// haveAt matches an object that has a value, or "null" for none, at a JSON pointer.
func haveAt(pointer, want string) OmegaMatcher {
	GinkgoHelper()
	paths, err := content.ParsePointers(pointer)
	Expect(err).NotTo(HaveOccurred())
	return WithTransform(func(object *unstructured.Unstructured) []any {
		return []any{content.Get(object.Object, paths[0]...)}
	}, Equal([]any{contentOf(want)}))
}

const (
	aConfigMap   = "apiVersion: v1, kind: ConfigMap"
	aService     = "apiVersion: v1, kind: Service"
	aDeployment  = "apiVersion: apps/v1, kind: Deployment"
	aStatefulSet = "apiVersion: apps/v1, kind: StatefulSet"
	aCronJob     = "apiVersion: batch/v1, kind: CronJob"
	aClusterRole = "apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole"
	aWidget      = "apiVersion: example.test/v1, kind: Widget"
)

var _ = Describe("a wanted object", func() {
	const injected = `{team: a, resources.gardener.cloud/managed-by: gardener}`

	DescribeTable("gets the injected labels by its shape",
		func(kind, fields, pointer, want string) {
			owner := ownerWithSpec(resourcesv1alpha1.ManagedResourceSpec{InjectLabels: map[string]string{"team": "a", resourcesv1alpha1.ManagedBy: "me"}})
			wanted := wantedBy(owner, kind, fields)
			Expect(wanted.Err).NotTo(HaveOccurred())
			Expect(wanted.object).To(haveAt(pointer, want))
		},
		Entry("over its own", aConfigMap, `metadata: {labels: {team: b}}`, "/metadata/labels", injected),
		Entry("in the template of any kind", aWidget, `spec: {template: {}}`, "/spec/template/metadata/labels", injected),
		Entry("in each claim template", aStatefulSet, `spec: {volumeClaimTemplates: [{}, {}]}`, "/spec/volumeClaimTemplates/1/metadata/labels", injected),
		Entry("not in a selector", aDeployment, `spec: {selector: {matchLabels: {app: x}}}`, "/spec/selector/matchLabels", `{app: x}`),
		Entry("not in a CronJob's template", aCronJob, `spec: {jobTemplate: {spec: {template: {}}}}`, "/spec/jobTemplate", `{spec: {template: {}}}`),
		Entry("not in the template of an ignored object", aDeployment,
			`metadata: {annotations: {resources.gardener.cloud/ignore: "1"}}, spec: {template: {}}`, "/spec/template", `{}`),
	)

	DescribeTable("loses what server-side apply would misread",
		func(kind, fields, want string) {
			object := wantedBy(plainOwner(), kind, fields).object
			object.SetLabels(nil)
			Expect(object).To(Equal(objectOf(kind, want)))
		},
		Entry("nulls in a built-in kind", aConfigMap, `data: null, metadata: {annotations: null}`, ``),
		Entry("the rules of an aggregated role", aClusterRole, `aggregationRule: {}, rules: []`, `aggregationRule: {}`),
		Entry("but not the rules of another role", aClusterRole, `rules: []`, `rules: []`),
		Entry("an exported Job's old UID", "apiVersion: batch/v1, kind: Job", `spec: {selector: {matchLabels: {controller-uid: u}}}`, `spec: {}`),
		Entry("but not a selector that is meant", "apiVersion: batch/v1, kind: Job",
			`spec: {manualSelector: true, selector: {matchLabels: {controller-uid: u}}}`, `spec: {manualSelector: true, selector: {matchLabels: {controller-uid: u}}}`),
		Entry("and no empty map", aWidget, `spec: {emptyDir: {}}`, `spec: {emptyDir: {}}`),
	)

	DescribeTable("is refused",
		func(fields, cause string) {
			Expect(wantedBy(plainOwner(), aWidget, fields).Err).To(MatchError(ContainSubstring(cause)))
		},
		Entry("for a template that is no map", `spec: {template: text}`, "spec.template"),
		Entry("for a misspelt key", `metadata: {annotations: {graft.dev/adopts: never}}`, "graft.dev/adopt,"),
		Entry("for a policy that only a ManagedResource takes", `metadata: {annotations: {graft.dev/prune: first}}`, "graft.dev/prune is not known here"),
		Entry("for a field that is no JSON pointer", `metadata: {annotations: {graft.dev/ignore-fields: spec.size}}`, "JSON pointer"),
		Entry("for a broken expression", `metadata: {annotations: {graft.dev/healthy-when: "self.a =="}}`, "graft.dev/healthy-when"),
	)

	It("keeps annotations that quote a Secret out of the inventory, and on the object", func() {
		wanted := wantedBy(plainOwner(), "apiVersion: v1, kind: Secret", `data: {empty: "", flag: dHJ1ZQ==, lines: YQpi}, metadata: {annotations: `+
			`{encoded: "a YQpi", raw: "a true", json: '"a\nb"', note: fine, resources.gardener.cloud/ignore: "true"}}`)
		Expect(wanted.annotations).To(Equal(map[string]string{"note": "fine", resourcesv1alpha1.Ignore: "true"}))
		Expect(wanted.object.GetAnnotations()).To(HaveLen(5))
	})

	It("has a hash that follows its content", func() {
		hash := func(fields string) string { return wantedBy(plainOwner(), aConfigMap, fields).hash }
		Expect(hash(`data: {a: x, b: z}`)).To(Equal(hash(`data: {b: z, a: x}, binaryData: null`)))
		Expect(hash(`data: {a: x}`)).NotTo(Equal(hash(`data: {a: z}`)))
	})
})
