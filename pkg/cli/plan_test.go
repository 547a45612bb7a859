package cli

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
)

var _ = DescribeTable("seen from a Target, a class without one",
	func(shownOrigin, shard string, builtIn types.UID, want apply.Place) {
		t := graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "eu-1", Labels: map[string]string{graftv1alpha1.ShardLabel: shard}}}
		peer := heldBy("seed", "seed")
		peer.Annotations = map[string]string{graftv1alpha1.Origin: shownOrigin}
		where := locator{
			landscape: landscape{targets: []graftv1alpha1.Target{t}, resources: []*managedResource{peer}},
			mr:        heldBy("eu-1", "eu-1"), clusterID: "ours", here: "here", builtIn: func() types.UID { return builtIn },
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
	func(entry inventory.Entry, statuses string, want ...state) {
		db, web := reported(2, statuses, ""), &managedResource{}
		db.Name, web.Annotations = "db", map[string]string{graftv1alpha1.DependsOn: "db"}
		var states []state
		for _, awaited := range (landscape{resources: []*managedResource{db}}).awaitedBy(web, inventory.Inventory{{Name: "a"}: entry}) {
			states = append(states, awaited.State)
		}
		Expect(states).To(HaveExactElements(want))
	},
	Entry("goes ahead once that is ready", inventory.Entry{State: inventory.Pending}, "True True False"),
	Entry("waits while that rolls out", inventory.Entry{State: inventory.Pending}, "True True True", stateRollingOut),
	Entry("repairs while that is unhealthy", inventory.Entry{ManifestHash: "a", LiveHash: "b"}, "True False False"),
	Entry("drops nothing while that is unhealthy", inventory.Entry{State: inventory.Leaving}, "True False False", stateUnhealthy),
	Entry("drops while that prunes", inventory.Entry{State: inventory.Leaving}, "Progressing/DeletionPending"),
	Entry("creates nothing while that prunes", inventory.Entry{State: inventory.Pending}, "Progressing/DeletionPending", stateApplying),
)
