package plan

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
)

var _ = Describe("an owner reference in a manifest", func() {
	reference := metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Widget", Name: "a"}
	owner := func() *unstructured.Unstructured {
		return fromYAML(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: a, uid: real}}`)
	}

	It("is looked for where the garbage collector will look", func() {
		clusterScoped := inventory.ID{Kind: "Namespace", Name: "shop"}
		Expect(LocateOwner(flagsID, reference, true)).To(HaveField("Namespace", "shop"))
		Expect(LocateOwner(flagsID, reference, false)).To(HaveField("Namespace", ""))
		Expect(LocateOwner(clusterScoped, reference, false)).To(HaveField("Namespace", ""))
		_, err := LocateOwner(clusterScoped, reference, true)
		Expect(err).To(MatchError(ContainSubstring("needs a cluster-scoped owner")))
	})

	DescribeTable("is checked",
		func(uid string, found *unstructured.Unstructured, cause string) {
			withUID := reference
			withUID.UID = types.UID(uid)
			checked, err := CheckOwner(withUID, inventory.ID{Kind: "Widget", Namespace: "shop", Name: "a"}, found)
			if cause != "" {
				Expect(err).To(MatchError(ContainSubstring(cause)))
				return
			}
			Expect(err).NotTo(HaveOccurred())
			Expect(checked.UID).To(BeEquivalentTo("real"))
		},
		Entry("and kept with the right UID", "real", owner(), ""),
		Entry("and resolved by name without one", "", owner(), ""),
		Entry("and refused with another", "stale", owner(), "has the UID real, not stale"),
		Entry("and refused without an owner", "", nil, "Widget shop/a does not exist"),
		Entry("and refused while the owner is being deleted", "real", beingDeleted(owner()), "is being deleted"),
	)
})

var _ = Describe("the reference to the ManagedResource", func() {
	on := underPolicy("owner-references", "true")
	references := func(owner *Owner, manifest, live *unstructured.Unstructured) []metav1.OwnerReference {
		return owner.Render(desiredBy(owner, manifest).Objects[0], Surroundings{Live: live}).GetOwnerReferences()
	}

	It("is in the object that is created", func() {
		Expect(references(webOwner(on), fromYAML(flagsYAML), nil)).To(ConsistOf(metav1.OwnerReference{
			APIVersion: "resources.gardener.cloud/v1alpha1", Kind: "ManagedResource", Name: "web", UID: "web-uid",
		}))
	})

	It("is left out in another cluster", func() {
		owner := webOwner(on)
		owner.inSource = false
		Expect(references(owner, fromYAML(flagsYAML), nil)).To(BeEmpty())
	})

	DescribeTable("is left out",
		func(manifest, live *unstructured.Unstructured, options ...ownerOption) {
			Expect(references(webOwner(options...), manifest, live)).To(BeEmpty())
		},
		Entry("by default", fromYAML(flagsYAML), nil),
		Entry("in another namespace", fromYAML(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: bank}}`), nil, on),
		Entry("on a cluster-scoped object", fromYAML(`{apiVersion: v1, kind: Namespace, metadata: {name: shop}}`), nil, on),
		Entry("with keep-object in the manifest", fromYAML(flagsYAML, resourcesv1alpha1.KeepObject, "true"), nil, on),
		Entry("with keep-object on the live object", fromYAML(flagsYAML), flagsStamped(webStamp, resourcesv1alpha1.KeepObject, "true"), on),
		Entry("with keepObjects", fromYAML(flagsYAML), nil, on,
			ownerOption(func(mr *resourcesv1alpha1.ManagedResource, _ *Settings) { mr.Spec.KeepObjects = new(true) })),
	)
})
