package scheduler

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// orderOf takes passes as "<urgency>:<namespace>/<group><number>", and returns them without their urgency.
func orderOf(pushed string) string {
	var urgency Urgency
	turns := NewTurns(func(name types.NamespacedName) Rank { return Rank{urgency, name.Name[:1]} })
	for pass := range strings.FieldsSeq(pushed) {
		urgency = Urgency(strings.IndexByte("crk", pass[0]))
		turns.Push(reconcile.Request{NamespacedName: types.NamespacedName{Namespace: pass[2:3], Name: pass[4:]}})
	}
	var order []string
	for turns.Len() > 0 {
		order = append(order, turns.Pop().String())
	}
	return strings.Join(order, " ")
}

var _ = DescribeTable("waiting passes", func(pushed, want string) { Expect(orderOf(pushed)).To(Equal(want)) },
	Entry("keep their order", "c:n/a1 c:n/a2 c:n/a3", "n/a1 n/a2 n/a3"),
	Entry("wait once", "c:n/a1 c:n/a2 c:n/a1 k:n/a1", "n/a1 n/a2"),
	Entry("go by urgency", "k:n/a1 r:n/a2 c:n/a3", "n/a3 n/a2 n/a1"),
	Entry("move up when they become more urgent", "k:n/a1 k:n/a2 c:n/a2", "n/a2 n/a1"),
	Entry("take turns by namespace", "c:n/a1 c:n/b1 c:n/c1 c:m/a1", "n/a1 m/a1 n/b1 n/c1"),
	Entry("take turns by group", "c:n/a1 c:n/a2 c:n/a3 c:n/b1", "n/a1 n/b1 n/a2 n/a3"),
)

var _ = It("lets no stream of changes starve a repair or a recheck", func() {
	pushed := "k:k/a1 r:r/a1"
	for i := range 100 {
		pushed += fmt.Sprint(" c:n/a", i)
	}
	Expect(strings.Fields(orderOf(pushed))[:2*lowestEvery]).To(ContainElements("k/a1", "r/a1"))
})
