package cli

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
)

var auditedID = inventory.ID{Kind: "ConfigMap", Namespace: "shop", Name: "flags"}

// lister returns the ManagedResource shop/<name> of the cluster id "a", which lists auditedID with that hash.
func lister(name, hash string, state inventory.State) *managedResource {
	mr := &managedResource{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Annotations: map[string]string{graftv1alpha1.Origin: "a:shop/" + name}}}
	entry := inventory.Entry{Ref: inventory.Ref{ID: auditedID, Version: "v1"}, ManifestHash: hash, State: state}
	mr.Status.Resources = inventory.Inventory{auditedID: entry}.References(1 << 20)
	return mr
}

var _ = DescribeTable("an audit",
	func(object *sighting, resources []*managedResource, want ...findingType) {
		books, seen := newLedger("", ""), &census{objects: map[inventory.ID]sighting{}}
		books.add(lister("elsewhere", "h", ""), false)
		for _, mr := range resources {
			books.add(mr, true)
		}
		if object != nil {
			object.ID, object.uid = auditedID, "uid"
			seen.objects[auditedID] = *object
		}
		findings, _ := books.compare(seen)
		found := []findingType{}
		for _, f := range findings {
			found = append(found, f.Type)
		}
		Expect(found).To(ConsistOf(want))
	},
	Entry("passes what is listed and stamped", &sighting{stamp: "a:shop/web"}, []*managedResource{lister("web", "h", "")}),
	Entry("finds a stamp without its ManagedResource", &sighting{stamp: "a:shop/web"}, nil, orphaned),
	Entry("finds a stamp that is listed for another cluster only", &sighting{stamp: "a:shop/elsewhere"}, nil, orphaned),
	Entry("finds it despite graft's own owner reference", &sighting{stamp: "a:shop/web",
		owners: []metav1.OwnerReference{{APIVersion: resourceKind.GroupVersion().String(), Kind: resourceKind.Kind}}}, nil, orphaned),
	Entry("skips a child's copy of the stamp", &sighting{stamp: "a:shop/web", owners: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment"}}}, nil),
	Entry("skips another source's object", &sighting{stamp: "b:shop/web"}, nil),
	Entry("skips what is left to the collector", &sighting{stamp: "a:shop/web", collectable: true}, nil),
	Entry("finds a missing object", nil, []*managedResource{lister("web", "h", "")}, missing),
	Entry("does not miss a Job that has expired", nil, []*managedResource{lister("web", "h", inventory.Complete)}),
	Entry("does not miss what is leaving", nil, []*managedResource{lister("web", "h", inventory.Leaving)}),
	Entry("finds a lost stamp", &sighting{}, []*managedResource{lister("web", "h", "")}, foreign),
	Entry("finds the same name from another source", &sighting{stamp: "b:shop/web"}, []*managedResource{lister("web", "h", "")}, foreign),
	Entry("finds a conflict", &sighting{stamp: "a:shop/db"}, []*managedResource{lister("web", "h", ""), lister("db", "other", "")}, foreign),
	Entry("passes a shared object", &sighting{stamp: "a:shop/db"}, []*managedResource{lister("web", "h", ""), lister("db", "h", "")}),
)

var _ = It("does not miss the objects of a kind that could not be listed", func() {
	books := newLedger("", "")
	books.add(lister("web", "h", ""), true)
	findings, _ := books.compare(&census{blind: sets.New(auditedID.GroupKind())})
	Expect(findings).To(BeEmpty())
})

var _ = It("calls no object an orphan that is listed for a cluster which is only assumed", func() {
	books, mr := newLedger("", ""), lister("web", "h", "")
	books.add(mr, false)
	books.unplaced.Insert(client.ObjectKeyFromObject(mr))
	findings, _ := books.compare(&census{objects: map[inventory.ID]sighting{auditedID: {Ref: inventory.Ref{ID: auditedID}, stamp: "a:shop/web"}}})
	Expect(findings).To(BeEmpty())
})
