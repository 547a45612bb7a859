package auditview

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/implied"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
)

// FindingType names what is wrong with an object.
type FindingType string

const (
	orphaned       FindingType = "Orphaned"
	missing        FindingType = "Missing"
	foreign        FindingType = "Foreign"
	dangerousOwner FindingType = "OwnerReference"
)

// Finding is one object on which a cluster and the inventories disagree.
type Finding struct {
	Type   FindingType `json:"type"`
	Target string      `json:"target,omitempty"`
	view.ObjectName
	ManagedResource string `json:"managedResource"`
	Message         string `json:"message"`

	version string
}

// listing is one ManagedResource's entry for an object.
type listing struct {
	inventory.Entry
	mr *resourcesv1alpha1.ManagedResource
}

func (l listing) finding(kind FindingType, format string, args ...any) Finding {
	return Finding{Type: kind, ObjectName: view.ObjectName(l.ID), ManagedResource: client.ObjectKeyFromObject(l.mr).String(),
		Message: fmt.Sprintf(format, args...), version: l.Version}
}

func (l listing) isNamedBy(stamp origin.Origin) bool {
	return l.mr.Namespace == stamp.Namespace && l.mr.Name == stamp.Name
}

// records are what the source says should be in one cluster. Their rules are pure.
type records struct {
	// namespace and class, where set, narrow the ManagedResources that are audited.
	namespace, class string
	resources        map[types.NamespacedName]*resourcesv1alpha1.ManagedResource
	listings         map[inventory.ID][]listing
	clusterIDs       sets.Set[string]
	// unplaced are the ManagedResources whose cluster is only assumed, and may be this one.
	unplaced sets.Set[types.NamespacedName]
}

func newRecords(namespace, class string) *records {
	return &records{
		namespace: namespace, class: class, resources: map[types.NamespacedName]*resourcesv1alpha1.ManagedResource{},
		listings: map[inventory.ID][]listing{}, clusterIDs: sets.New[string](), unplaced: sets.New[types.NamespacedName](),
	}
}

func (l *records) add(mr *resourcesv1alpha1.ManagedResource, isInCluster bool) {
	l.resources[client.ObjectKeyFromObject(mr)] = mr
	if shown, ok := origin.Parse(mr.Annotations[graftv1alpha1.Origin]); ok {
		l.clusterIDs.Insert(shown.ClusterID)
	}
	if isInCluster {
		for id, entry := range inventory.Read(mr.Status.Resources) {
			l.listings[id] = append(l.listings[id], listing{entry, mr})
		}
	}
}

func (l *records) covers(mr *resourcesv1alpha1.ManagedResource) bool {
	return cmp.Or(l.namespace, mr.Namespace) == mr.Namespace && cmp.Or(l.class, view.InventoryClass(mr)) == view.InventoryClass(mr)
}

func (l *records) wants(each listing) bool {
	return each.Wanted() && each.mr.DeletionTimestamp == nil && l.covers(each.mr)
}

// audited returns a listing by which an object is wanted.
func (l *records) audited(id inventory.ID) (listing, bool) {
	if i := slices.IndexFunc(l.listings[id], l.wants); i >= 0 {
		return l.listings[id][i], true
	}
	return listing{}, false
}

// compare returns the findings, and how many objects are another source's.
func (l *records) compare(seen *scan) (findings []Finding, otherSources int) {
	for id, listings := range l.listings {
		if seen.saw(id.GroupKind()) {
			findings = append(findings, l.judgeListed(listings, seen)...)
		}
	}
	ours, listedUIDs := l.accountFor(seen)
	for _, object := range seen.objects {
		stamp, isStamped := origin.Parse(object.stamp)
		switch {
		case !isStamped || object.isChild() || object.deleting || object.collectable:
		case ours.Len() > 0 && !ours.Has(stamp.ClusterID):
			otherSources++
		case !listedUIDs.Has(object.uid):
			findings = append(findings, l.judgeUnlisted(object, stamp)...)
		}
	}
	return findings, otherSources
}

func (l *records) judgeListed(listings []listing, seen *scan) (findings []Finding) {
	for _, each := range listings {
		object, exists := seen.objects[each.ID]
		switch name := client.ObjectKeyFromObject(each.mr); {
		case !l.wants(each) || each.IsHook() || each.AwaitsStep():
		case !exists && !each.Finished():
			findings = append(findings, each.finding(missing, "%s lists it, and it does not exist", name))
		case exists && !isRightfullyStamped(object.stamp, each, listings):
			findings = append(findings, each.finding(foreign, "%s lists it, and its stamp is %s", name, cmp.Or(object.stamp, "missing")))
		}
	}
	return findings
}

// accountFor returns this source's cluster ids, and the objects that are listed by whom their stamp names.
func (l *records) accountFor(seen *scan) (clusterIDs sets.Set[string], listed sets.Set[types.UID]) {
	clusterIDs, listed = l.clusterIDs.Clone(), sets.New[types.UID]()
	for id, object := range seen.objects {
		stamp, _ := origin.Parse(object.stamp)
		if i := slices.IndexFunc(l.listings[id], func(each listing) bool { return each.isNamedBy(stamp) }); i >= 0 {
			listed.Insert(object.uid)
			if l.listings[id][i].mr.Annotations[graftv1alpha1.Origin] == "" {
				clusterIDs.Insert(stamp.ClusterID) // Gardener's applier shows its id only on the objects.
			}
		}
	}
	return clusterIDs, listed
}

// isChild tells the copy of a stamp, which a controller puts on what it makes, from a stamp.
func (s seenObject) isChild() bool {
	return slices.ContainsFunc(s.owners, func(reference metav1.OwnerReference) bool { return !view.IsToResource(reference) })
}

// isRightfullyStamped also accepts an object that is shared with its owner, or on its way from it.
func isRightfullyStamped(stamp string, ours listing, all []listing) bool {
	if stamp == "" {
		// Gardener's applier does not stamp what it only creates.
		return resourcesv1alpha1.IsTruthy(ours.Annotations[resourcesv1alpha1.Ignore])
	}
	return implied.IsMarked(ours.Annotations) || slices.ContainsFunc(all, func(owner listing) bool {
		isShared := owner.ManifestHash != "" && owner.ManifestHash == ours.ManifestHash
		return view.IsStampOf(stamp, owner.mr) && (owner.mr == ours.mr || isShared || !owner.Wanted())
	})
}

func (l *records) judgeUnlisted(object seenObject, stamp origin.Origin) []Finding {
	name := types.NamespacedName{Namespace: stamp.Namespace, Name: stamp.Name}
	found := Finding{Type: orphaned, ObjectName: view.ObjectName(object.ID), ManagedResource: name.String(), version: object.Version}
	switch mr := l.resources[name]; {
	case l.unplaced.Has(name) && view.Lists(mr, object.ID):
		return nil
	case mr == nil && cmp.Or(l.namespace, stamp.Namespace) == stamp.Namespace:
		found.Message = fmt.Sprintf("its stamp is %s, and there is no such ManagedResource", stamp)
	case mr != nil && l.covers(mr):
		found.Message = fmt.Sprintf("its stamp is %s, which does not list it for this cluster", stamp)
	default:
		return nil
	}
	return []Finding{found}
}

// absent returns the ManagedResources of which the cluster has no object at all.
func (l *records) absent(seen *scan) []*resourcesv1alpha1.ManagedResource {
	found := map[*resourcesv1alpha1.ManagedResource]bool{}
	for id, listings := range l.listings {
		for _, each := range listings {
			if l.wants(each) {
				found[each.mr] = found[each.mr] || seen.objects[id].stamp != "" || !seen.saw(id.GroupKind())
			}
		}
	}
	maps.DeleteFunc(found, func(_ *resourcesv1alpha1.ManagedResource, hasObject bool) bool { return hasObject })
	return slices.Collect(maps.Keys(found))
}
