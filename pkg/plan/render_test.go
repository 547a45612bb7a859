package plan

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

var _ = Describe("what is sent", func() {
	const ignored = `metadata: {annotations: {resources.gardener.cloud/ignore: "true"}}`

	It("bears our stamp, whatever stamp the manifest was exported with", func() {
		owner := plainOwner()
		wanted := wantedBy(owner, aConfigMap, `metadata: {annotations: {resources.gardener.cloud/origin: other/place}}`)
		Expect(owner.Render(wanted, Surroundings{}).GetAnnotations()).To(Equal(map[string]string{
			resourcesv1alpha1.Origin: "shop/web", resourcesv1alpha1.Description: description,
		}))
	})

	It("does not warn people off an ignored object", func() {
		owner := plainOwner()
		Expect(owner.Render(wantedBy(owner, aConfigMap, ignored), Surroundings{}).GetAnnotations()).To(Equal(map[string]string{
			resourcesv1alpha1.Origin: "shop/web", resourcesv1alpha1.Ignore: "true",
		}))
	})

	It("leaves the wanted object as it was, for the next pass", func() {
		owner := plainOwner()
		wanted := wantedBy(owner, aDeployment, `spec: {replicas: 1}`)
		before := wanted.object.DeepCopy()
		Expect(owner.Render(wanted, Surroundings{Live: objectOf(aDeployment, `spec: {replicas: 5}`), Autoscaled: true})).To(haveAt("/spec/replicas", `5`))
		Expect(wanted.object).To(Equal(before))
	})

	DescribeTable("to an existing ignored object is",
		func(live, want string) {
			owner := plainOwner()
			patch := owner.StampPatch(wantedBy(owner, aConfigMap, ignored), objectOf(aConfigMap, live))
			if want == "" {
				Expect(patch).To(BeNil())
			} else {
				Expect(patch).To(Equal(contentOf(want)))
			}
		},
		Entry("the stamp and the label, less the description", `metadata: {annotations: {resources.gardener.cloud/description: x}}`,
			`{metadata: {labels: {resources.gardener.cloud/managed-by: gardener}, `+
				`annotations: {resources.gardener.cloud/origin: shop/web, resources.gardener.cloud/description: null}}}`),
		Entry("nothing once it has them",
			`metadata: {labels: {resources.gardener.cloud/managed-by: gardener}, annotations: {resources.gardener.cloud/origin: shop/web}}`, ``),
	)

	It("keeps, in a whole update, the metadata and status that an apply would keep", func() {
		live := objectOf(aWidget, `status: {ready: true}, spec: {old: 1}, metadata: {finalizers: [a/b], labels: {theirs: x, dropped: x, wanted: x}, managedFields: [`+
			heldBy(FieldManager, "Update", `{"f:metadata": {"f:labels": {"f:dropped": {}}}}`)+`]}`)
		Expect(Replacement(objectOf(aWidget, `spec: {new: 1}, metadata: {labels: {wanted: z}}`), live)).To(Equal(
			objectOf(aWidget, `status: {ready: true}, spec: {new: 1}, metadata: {finalizers: [a/b], labels: {theirs: x, wanted: z}}`)))
	})

	It("keeps, in a whole update, what controllers added, but no default and nothing that we dropped", func() {
		live := objectOf(aWidget, `spec: {default: 1, map: {ours: 1, theirs: 1}, list: [{name: a, theirs: 1}, {name: dropped, theirs: 1}, {name: added, size: 1}]}, `+
			`metadata: {managedFields: [`+
			heldBy(FieldManager, "Apply", `{"f:spec": {"f:map": {"f:ours": {}}, "f:list": {'k:{"name":"a"}': {}, 'k:{"name":"dropped"}': {}}}}`)+`, `+
			heldBy("injector", "Update", `{"f:spec": {"f:map": {".": {}, "f:theirs": {}}, "f:list": `+
				`{'k:{"name":"a"}': {"f:theirs": {}}, 'k:{"name":"dropped"}': {"f:theirs": {}}, 'k:{"name":"added"}': {".": {}, "f:name": {}}}}}`)+`]}`)
		Expect(Replacement(objectOf(aWidget, `spec: {list: [{name: a}]}`), live)).To(
			haveAt("/spec", `{map: {theirs: 1}, list: [{name: a, theirs: 1}, {name: added, size: 1}]}`))
	})
})
