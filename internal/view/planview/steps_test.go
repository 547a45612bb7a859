package planview

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

var _ = Describe("the changes of a bundle with waves", func() {
	namespace, early := inventory.ID{Kind: "Namespace", Name: "shop"}, inventory.ID{Kind: "ConfigMap", Namespace: "shop", Name: "early"}
	objects := []hooks.Object{{ID: namespace}, {ID: early, Spec: hooks.Spec{Wave: -1}}}
	change := func(verb plan.Verb, id inventory.ID) Change {
		return Change{Action: verb, ObjectName: view.ObjectName(id), dropped: verb == plan.Delete}
	}
	old := change(plan.Delete, inventory.ID{Kind: "ConfigMap", Name: "old"})

	DescribeTable("are planned",
		func(pruneFirst bool, done int, changes []Change, want ...string) {
			steps := hooks.Sequence(objects, hooks.Upgrade, pruneFirst)[done:]
			arranged, _ := arrange(changes, apply.Preview{Steps: steps, Hooks: make([][]apply.Result, len(steps))})
			var lines []string
			for _, c := range arranged {
				lines = append(lines, fmt.Sprintf("%s: %s", c.Step, c.Name))
			}
			Expect(lines).To(Equal(want))
		},
		Entry("with a new Namespace before what needs it", false, 0, []Change{old, change(plan.Create, early), change(plan.Create, namespace)},
			"prerequisites: shop", "wave -1: early", "prune: old"),
		Entry("with one that exists in its own wave", false, 0, []Change{change(plan.Update, namespace), change(plan.Update, early)},
			"wave -1: early", "wave 0: shop"),
		Entry("with the prune first if the policy says so", true, 0, []Change{change(plan.Update, early), old}, "prune: old", "wave -1: early"),
		Entry("with the repair of a wave that is done before all steps", false, 2, []Change{change(plan.Update, namespace), change(plan.Update, early)},
			": early", "wave 0: shop"),
	)
})
