package plan

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/inventory"
)

var _ = DescribeTable("a pattern of managers",
	func(patterns, manager string, want bool) {
		Expect(compileManagers(strings.Split(patterns, ",")).MatchString(manager)).To(Equal(want))
	},
	Entry("matches any ending", "kubectl*,k9s", "kubectl-edit", true),
	Entry("matches whole names only", "kubectl*,k9s", "k9s-operator", false),
	Entry("takes a dot as a dot", "a.b", "axb", false),
	Entry("matches everybody", "*", "Go-http-client/2.0", true),
)

var _ = DescribeTable("a live label or annotation that the manifest lacks",
	func(key string, previous map[string]string, force, goes bool) {
		stale := staleKeys(map[string]string{key: "1", "wanted": "1"}, map[string]string{"wanted": "2"}, previous, force)
		if goes {
			Expect(stale).To(Equal(map[string]any{key: nil}))
		} else {
			Expect(stale).To(BeEmpty())
		}
	},
	Entry("stays if somebody else added it", "a", nil, false, false),
	Entry("goes if it was wanted", "a", map[string]string{"a": "1"}, false, true),
	Entry("stays if it was wanted and then edited", "a", map[string]string{"a": "0"}, false, false),
	Entry("goes by force", "a", nil, true, true),
	Entry("goes if it is a collector's reference", resourcesv1alpha1.ReferencePrefix+"secret-0", nil, false, true),
	Entry("stays despite force if it is the stamp", resourcesv1alpha1.Origin, nil, true, false),
	Entry("stays despite force if its controller would put it back", "deployment.kubernetes.io/revision", nil, true, false),
)

var _ = Describe("the fields of another manager", func() {
	const (
		data      = `{"f:data": {"f:theirs": {}}}`
		adopting  = true
		repairing = false
	)

	DescribeTable("become ours, so that an apply can remove them",
		func(manager, fields string, isAdoption, moves bool) {
			owner := plainOwner()
			wanted := wantedBy(owner, aConfigMap, `metadata: {labels: {wanted: x}}`)
			live := objectOf(aConfigMap, `metadata: {annotations: {resources.gardener.cloud/origin: shop/web}, managedFields: [`+
				heldBy(FieldManager, "Apply", `{"f:data": {"f:ours": {}}}`)+`, `+heldBy(manager, "Update", fields)+`]}`)
			entry := inventory.Entry{ManifestHash: wanted.hash, LiveHash: "earlier"}
			if isAdoption {
				entry = inventory.Entry{}
			}
			theirs, ours := decodeFields(live.GetManagedFields()[1]), ownFields(live)

			patch := owner.TidyPatch(wanted, entry, live)
			if !moves {
				Expect(patch).To(BeNil())
				return
			}
			Expect(content.Get(patch, "metadata", "managedFields")).To(HaveExactElements(Satisfy(func(entry metav1.ManagedFieldsEntry) bool {
				return entry.Manager == FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply && decodeFields(entry).Equals(markTidied(ours.Union(theirs), ""))
			})))
		},
		Entry("a person's", "kubectl-edit", data, repairing, true),
		Entry("a person's owner reference", "k9s", `{"f:metadata": {"f:ownerReferences": {}}}`, repairing, true),
		Entry("our own from a whole update", FieldManager, data, repairing, true),
		Entry("Gardener's on adoption", "gardener-resource-manager", data, adopting, true),
		Entry("Helm's on adoption", "helm", data, adopting, true),
		Entry("a wanted label on adoption", "helm", `{"f:metadata": {"f:labels": {"f:wanted": {}}}}`, adopting, true),
		Entry("not those of Gardener's other controllers later on", "gardener-resource-manager", data, repairing, false),
		Entry("not a controller's", "cainjector", data, adopting, false),
		Entry("not a person's label", "kubectl-label", `{"f:metadata": {"f:labels": {"f:theirs": {}}}}`, repairing, false),
		Entry("not a person's finalizer", "kubectl-edit", `{"f:metadata": {"f:finalizers": {}}}`, repairing, false),
		Entry("not a restart", "kubectl-rollout",
			`{"f:spec": {"f:template": {"f:metadata": {"f:annotations": {"f:kubectl.kubernetes.io/restartedAt": {}}}}}}`, repairing, false),
	)
})

var _ = It("rewrites the version of every manager, and only where one differs", func() {
	live := objectOf(aWidget, `metadata: {managedFields: [{manager: a, apiVersion: example.test/v1}, {manager: b, apiVersion: example.test/v0}]}`)
	entries := content.Get(VersionPatch(live), "metadata", "managedFields")
	Expect(entries).To(And(HaveLen(2), HaveEach(HaveField("APIVersion", "example.test/v1"))))

	live.SetManagedFields(entries.([]metav1.ManagedFieldsEntry))
	Expect(VersionPatch(live)).To(BeNil())
})

var _ = It("takes over Gardener's fields of an object that was only stamped so far", func() {
	owner := plainOwner()
	wanted := wantedBy(owner, aConfigMap, ``)
	live := objectOf(aConfigMap, `metadata: {annotations: {resources.gardener.cloud/origin: shop/web}, managedFields: [`+
		heldBy(FieldManager, "Update", `{"f:metadata": {"f:annotations": {}}}`)+`, `+heldBy("gardener-resource-manager", "Update", `{"f:data": {}}`)+`]}`)
	patch := owner.TidyPatch(wanted, inventory.Entry{ManifestHash: wanted.hash}, live)
	Expect(content.Get(patch, "metadata", "managedFields")).To(HaveExactElements(HaveField("Manager", FieldManager)))
})

var _ = It("does not remove a label by force that is among the ignored fields", func() {
	owner := ownerWithSpec(resourcesv1alpha1.ManagedResourceSpec{ForceOverwriteLabels: new(true)})
	wanted := wantedBy(owner, aConfigMap, `metadata: {annotations: {graft.dev/ignore-fields: /metadata/labels/a~1b}}`)
	patch := owner.TidyPatch(wanted, inventory.Entry{}, objectOf(aConfigMap, `metadata: {labels: {a/b: x, c: x}}`))
	Expect(patch).To(Equal(contentOf(`{metadata: {labels: {c: null}}}`)))
})

var _ = DescribeTable("whoever is reverted, a field stays with a controller that would put it back",
	func(manager string, want bool, field ...string) {
		Expect(wantedBy(plainOwner(), aClusterRole, `aggregationRule: {}`).leavesWith(manager, path(field...))).To(Equal(want))
	},
	Entry("aggregated rules", "clusterrole-aggregation-controller", true, "rules"),
	Entry("a certificate", "cainjector", true, "spec", "caBundle"),
	Entry("but not with a person", "kubectl-edit", false, "spec", "caBundle"),
)

var _ = It("marks our fields as tidied once, and differently for each version of the object", func() {
	ours := fieldpath.NewSet(path("data", "key"))
	want := fieldpath.NewSet(path("data", "key"), path("metadata", "annotations", "graft.dev/tidied-2"))
	Expect(markTidied(markTidied(ours, "1"), "2").String()).To(Equal(want.String()))
})
