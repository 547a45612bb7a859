package planview

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/viewtest"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
)

var _ = DescribeTable("the clusters in a plan for class seed",
	func(stored *resourcesv1alpha1.ManagedResource, observed, want int) {
		stored.Status.ObservedGeneration = int64(observed)
		planned := stored.DeepCopy()
		planned.Spec.Class = new("seed")
		Expect((&planner{Overview: view.Overview{Resources: []*resourcesv1alpha1.ManagedResource{stored}}}).jobsForResource(planned, nil)).To(HaveLen(want))
	},
	Entry("are one under a controller of class *", viewtest.HeldBy("resources", "seed"), 2, 1),
	Entry("are two for a move that no controller has seen", viewtest.HeldBy("resources", "seed"), 1, 2),
	Entry("are two for a move that is only planned", viewtest.HeldBy("resources", "resources"), 2, 2),
)

var _ = DescribeTable("a Set that keeps, on a Target marked to purge,",
	func(deleted *metav1.Time, keeps bool) {
		set := &graftv1alpha1.ManagedResourceSet{Spec: graftv1alpha1.ManagedResourceSetSpec{WhenDeselected: graftv1alpha1.Keep}}
		t := &graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: deleted, Annotations: map[string]string{graftv1alpha1.OnRemoval: "Delete"}}}
		Expect(fleet.KeepsObjects(set, t)).To(Equal(keeps))
	},
	Entry("keeps while the Target stays", nil, true),
	Entry("deletes once the Target goes", new(metav1.Now()), false),
)

var _ = DescribeTable("seen from a Target, a class without one",
	func(shownOrigin, shard string, builtIn types.UID, want apply.Place) {
		t := graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "eu-1", Labels: map[string]string{graftv1alpha1.ShardLabel: shard}}}
		peer := viewtest.HeldBy("seed", "seed")
		peer.Annotations = map[string]string{graftv1alpha1.Origin: shownOrigin}
		where := locator{
			Overview: view.Overview{Targets: []graftv1alpha1.Target{t}, Resources: []*resourcesv1alpha1.ManagedResource{peer}},
			mr:       viewtest.HeldBy("eu-1", "eu-1"), clusterID: "ours", here: "here", builtIn: func() types.UID { return builtIn },
		}
		Expect(where.locate("shop", "seed")).To(Equal(want))
	},
	Entry("is in the same cluster if the built-in target is", "ours:shop/db", "", types.UID("here"), apply.SameCluster),
	Entry("is in another if the built-in target is", "ours:shop/db", "", types.UID("there"), apply.OtherCluster),
	Entry("is unplaced if the built-in target is", "ours:shop/db", "", types.UID(""), apply.Unknown),
	Entry("is unplaced if no graft serves it", "", "", types.UID("here"), apply.Unknown),
	Entry("is unplaced under another cluster id", "theirs:shop/db", "", types.UID("here"), apply.Unknown),
	Entry("is unplaced for a shard", "ours:shop/db", "west", types.UID("here"), apply.Unknown),
)

var _ = DescribeTable("a plan that depends on db",
	func(entry inventory.Entry, statuses string, want ...view.State) {
		db, web := viewtest.Reported(2, statuses, ""), &resourcesv1alpha1.ManagedResource{}
		db.Name, web.Annotations = "db", map[string]string{graftv1alpha1.DependsOn: "db"}
		var states []view.State
		for _, awaited := range (&planner{Overview: view.Overview{Resources: []*resourcesv1alpha1.ManagedResource{db}}}).awaitedBy(context.Background(), web, inventory.Inventory{{Name: "a"}: entry}) {
			states = append(states, awaited.State)
		}
		Expect(states).To(HaveExactElements(want))
	},
	Entry("goes ahead once that is ready", inventory.Entry{State: inventory.Pending}, "True True False"),
	Entry("waits while that rolls out", inventory.Entry{State: inventory.Pending}, "True True True", view.StateRollingOut),
	Entry("repairs while that is unhealthy", inventory.Entry{ManifestHash: "a", LiveHash: "b"}, "True False False"),
	Entry("drops nothing while that is unhealthy", inventory.Entry{State: inventory.Leaving}, "True False False", view.StateUnhealthy),
	Entry("drops while that prunes", inventory.Entry{State: inventory.Leaving}, "Progressing/DeletionPending"),
	Entry("creates nothing while that prunes", inventory.Entry{State: inventory.Pending}, "Progressing/DeletionPending", view.StateApplying),
)

var _ = It("names a cycle of dependencies, although each of them is ready", func() {
	db, web := viewtest.Reported(2, "True True False", ""), &resourcesv1alpha1.ManagedResource{}
	db.Name, db.Annotations = "db", map[string]string{graftv1alpha1.DependsOn: "web"}
	web.Name, web.Annotations = "web", map[string]string{graftv1alpha1.DependsOn: "db"}
	p := &planner{Overview: view.Overview{Resources: []*resourcesv1alpha1.ManagedResource{db}}}
	Expect(p.awaitedBy(context.Background(), web, inventory.Inventory{{Name: "a"}: {State: inventory.Pending}})).
		To(ConsistOf(HaveField("Message", ContainSubstring("web -> db -> web"))))
})

var _ = DescribeTable("a new class, for objects in cluster a,",
	func(leadsTo types.UID, leaves bool) {
		t := graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "new"}, Status: graftv1alpha1.TargetStatus{ClusterUID: leadsTo}}
		mr := viewtest.HeldBy("old", "new")
		mr.Annotations = map[string]string{graftv1alpha1.Placement: protect.Placement("old", "a")}
		Expect((&planner{Overview: view.Overview{Targets: []graftv1alpha1.Target{t}}}).jobsForResource(mr, nil)[0].leaves).To(Equal(leaves))
	},
	Entry("deletes nothing if it leads there too", types.UID("a"), false),
	Entry("leaves if it leads elsewhere", types.UID("b"), true),
)
