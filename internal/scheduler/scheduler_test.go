package scheduler

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
)

func TestScheduler(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "scheduler")
}

var _ = It("parks passes per cluster, and loses no place", func() {
	var woken []string
	g := NewLanes[string](1, func(types.NamespacedName) Rank { return Rank{Urgency: Recheck} }, func(name types.NamespacedName) { woken = append(woken, name.Name) })
	slow, fast := "slow", "fast"
	a, b, c, d := types.NamespacedName{Name: "a"}, types.NamespacedName{Name: "b"}, types.NamespacedName{Name: "c"}, types.NamespacedName{Name: "d"}

	Expect([]bool{g.Enter(slow, a), g.Enter(slow, b), g.Enter(slow, c), g.Enter(fast, d)}).To(Equal([]bool{true, false, false, true}))
	g.Leave(a)
	Expect(woken).To(Equal([]string{"b"}))
	Expect(g.Enter(slow, a)).To(BeFalse(), "the place is kept for b")
	Expect([]Urgency{g.Rank(b).Urgency, g.Rank(c).Urgency}).To(Equal([]Urgency{Change, Recheck}))
	g.Leave(b) // It turned out to need no pass.
	Expect(g.Enter(slow, c)).To(BeTrue())
	for _, name := range []types.NamespacedName{c, a, d} {
		g.Leave(name)
	}
	Expect(woken).To(Equal([]string{"b", "c", "a"}))
	Expect(g.lanes).To(BeEmpty())
})

func at(seconds int) time.Time { return time.Unix(int64(1000+seconds), 0) }

var _ = DescribeTable("the next pass",
	func(next Next, want time.Duration) { Expect(next.Delay(at(0), time.Minute)).To(Equal(want)) },
	Entry("keeps the period's rhythm", Next{PeriodStart: at(-70)}, 50*time.Second),
	Entry("waits as long again after a failure", Next{Backoff: AfterFailure, TroubledSince: at(-8)}, 8*time.Second),
	Entry("waits less for what is pending", Next{Backoff: WhilePending, TroubledSince: at(-8)}, 2*time.Second),
	Entry("is never a busy loop", Next{Backoff: AfterFailure, TroubledSince: at(0)}, shortestRetry),
	Entry("is never past the period", Next{Backoff: AfterFailure, TroubledSince: at(-900)}, time.Minute),
	Entry("comes when a wait ends", Next{Backoff: WhilePending, TroubledSince: at(0), PendingUntil: at(2)}, 2*time.Second),
	Entry("does not put a retry off for that", Next{Backoff: AfterFailure, TroubledSince: at(-1), PendingUntil: at(2)}, time.Second),
	Entry("comes at the first deadline", Next{PeriodStart: at(0), Deadlines: []time.Time{at(9), {}, at(3)}}, 3*time.Second),
	Entry("comes soon after a missed one", Next{PeriodStart: at(0), Deadlines: []time.Time{at(-3)}}, Soon),
)
