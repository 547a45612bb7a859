package auditview

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/inventory"
)

var auditedID = inventory.ID{Kind: "ConfigMap", Namespace: "shop", Name: "flags"}

// lister returns the ManagedResource shop/<name> of the cluster id "a", which lists auditedID with that hash.
func lister(name, hash string, state inventory.State) *resourcesv1alpha1.ManagedResource {
	mr := &resourcesv1alpha1.ManagedResource{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Annotations: map[string]string{graftv1alpha1.Origin: "a:shop/" + name}}}
	entry := inventory.Entry{Ref: inventory.Ref{ID: auditedID, Version: "v1"}, ManifestHash: hash, State: state}
	mr.Status.Resources = inventory.Inventory{auditedID: entry}.References(1 << 20)
	return mr
}

var _ = DescribeTable("an audit",
	func(object *seenObject, resources []*resourcesv1alpha1.ManagedResource, want ...FindingType) {
		listed, seen := newRecords("", ""), &scan{objects: map[inventory.ID]seenObject{}}
		listed.add(lister("elsewhere", "h", ""), false)
		for _, mr := range resources {
			listed.add(mr, true)
		}
		if object != nil {
			object.ID, object.uid = auditedID, "uid"
			seen.objects[auditedID] = *object
		}
		findings, _ := listed.compare(seen)
		found := []FindingType{}
		for _, f := range findings {
			found = append(found, f.Type)
		}
		Expect(found).To(ConsistOf(want))
	},
	Entry("passes what is listed and stamped", &seenObject{stamp: "a:shop/web"}, []*resourcesv1alpha1.ManagedResource{lister("web", "h", "")}),
	Entry("finds a stamp without its ManagedResource", &seenObject{stamp: "a:shop/web"}, nil, orphaned),
	Entry("finds a stamp that is listed for another cluster only", &seenObject{stamp: "a:shop/elsewhere"}, nil, orphaned),
	Entry("finds it despite graft's own owner reference", &seenObject{stamp: "a:shop/web",
		owners: []metav1.OwnerReference{{APIVersion: view.ResourceKind.GroupVersion().String(), Kind: view.ResourceKind.Kind}}}, nil, orphaned),
	Entry("skips a child's copy of the stamp", &seenObject{stamp: "a:shop/web", owners: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment"}}}, nil),
	Entry("skips another source's object", &seenObject{stamp: "b:shop/web"}, nil),
	Entry("skips what is left to the collector", &seenObject{stamp: "a:shop/web", collectable: true}, nil),
	Entry("finds a missing object", nil, []*resourcesv1alpha1.ManagedResource{lister("web", "h", "")}, missing),
	Entry("does not miss a Job that has expired", nil, []*resourcesv1alpha1.ManagedResource{lister("web", "h", inventory.Complete)}),
	Entry("does not miss what is leaving", nil, []*resourcesv1alpha1.ManagedResource{lister("web", "h", inventory.Leaving)}),
	Entry("finds a lost stamp", &seenObject{}, []*resourcesv1alpha1.ManagedResource{lister("web", "h", "")}, foreign),
	Entry("finds the same name from another source", &seenObject{stamp: "b:shop/web"}, []*resourcesv1alpha1.ManagedResource{lister("web", "h", "")}, foreign),
	Entry("finds a conflict", &seenObject{stamp: "a:shop/db"}, []*resourcesv1alpha1.ManagedResource{lister("web", "h", ""), lister("db", "other", "")}, foreign),
	Entry("passes a shared object", &seenObject{stamp: "a:shop/db"}, []*resourcesv1alpha1.ManagedResource{lister("web", "h", ""), lister("db", "h", "")}),
)

var _ = It("does not miss the objects of a kind that could not be listed", func() {
	listed := newRecords("", "")
	listed.add(lister("web", "h", ""), true)
	findings, _ := listed.compare(&scan{blind: sets.New(auditedID.GroupKind())})
	Expect(findings).To(BeEmpty())
})

var _ = It("calls no object an orphan that is listed for a cluster which is only assumed", func() {
	listed, mr := newRecords("", ""), lister("web", "h", "")
	listed.add(mr, false)
	listed.unplaced.Insert(client.ObjectKeyFromObject(mr))
	findings, _ := listed.compare(&scan{objects: map[inventory.ID]seenObject{auditedID: {Ref: inventory.Ref{ID: auditedID}, stamp: "a:shop/web"}}})
	Expect(findings).To(BeEmpty())
})
