package target

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/target"
)

func TestTargetController(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Target controller")
}

var _ = DescribeTable("the pin",
	func(pin, accepted string, state target.State, want string) {
		t := &graftv1alpha1.Target{}
		t.Status.ClusterUID, t.Annotations = types.UID(pin), map[string]string{graftv1alpha1.AcceptCluster: accepted}
		Expect(nextPin(t, state)).To(BeEquivalentTo(want))
	},
	Entry("is set at the first contact", "", "", target.State{UID: "a"}, "a"),
	Entry("is not set by a failed probe", "", "", target.State{UID: "a", Err: errors.New("down")}, ""),
	Entry("stays when another cluster answers", "a", "", target.State{Err: &target.IdentityChangedError{Found: "b"}}, "a"),
	Entry("stays when yet another was accepted", "a", "c", target.State{Err: &target.IdentityChangedError{Found: "b"}}, "a"),
	Entry("stays until the accepted cluster answers", "a", "b", target.State{UID: "a"}, "a"),
	Entry("moves to the accepted cluster", "a", "b", target.State{Err: &target.IdentityChangedError{Found: "b"}}, "b"),
)

var _ = DescribeTable("the pin of a Target that was restored",
	func(stored string, state target.State, want string) {
		t := &graftv1alpha1.Target{}
		t.Status.ClusterUID, t.Annotations = types.UID(stored), map[string]string{graftv1alpha1.PinnedCluster: "a"}
		Expect(nextPin(t, state)).To(BeEquivalentTo(want))
	},
	Entry("comes from the annotation while the cluster is down", "", target.State{Err: errors.New("down")}, "a"),
	Entry("stays when another cluster answers", "", target.State{Err: &target.IdentityChangedError{Found: "b"}}, "a"),
	Entry("is not moved back by an older dump", "b", target.State{UID: "b"}, "b"),
)

var _ = Describe("another shard's Lease", func() {
	var now time.Time
	var observer *leaseObserver
	BeforeEach(func() {
		observer = &leaseObserver{now: func() time.Time { return now }, seen: map[string]*observedLease{}}
	})
	expiredAfter := func(seconds int, version, holder string) bool {
		now = now.Add(time.Duration(seconds) * time.Second)
		lease := &coordinationv1.Lease{}
		if lease.ResourceVersion = version; version != "" {
			lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(10))}
		}
		return observer.observe("graft/shard", lease, now)
	}

	It("expires once it has stood still for its duration", func() {
		Expect([]bool{expiredAfter(0, "1", "a"), expiredAfter(9, "2", "a"), expiredAfter(9, "2", "a"), expiredAfter(2, "2", "a")}).
			To(Equal([]bool{false, false, false, true}))
	})
	It("is free at once when it is released", func() {
		Expect(expiredAfter(0, "1", "")).To(BeTrue())
	})
	It("has to stay missing for a while", func() {
		Expect([]bool{expiredAfter(0, "", ""), expiredAfter(16, "", "")}).To(Equal([]bool{false, true}))
	})
})
