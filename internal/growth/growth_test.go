package growth

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/pkg/health"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

func TestGrowth(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "growth")
}

var (
	recorded, marked, hashless = inventory.Entry{ManifestHash: "a"}, inventory.Entry{ManifestHash: "a", Changed: true}, inventory.Entry{}
	written, untouched         = plan.Footprint{WrittenAt: 1}, plan.Footprint{}
	lacksPods, complete        = health.Verdict{MayBeGrowing: true}, health.Verdict{}
)

var _ = DescribeTable("a Deployment is rolling out, and its entry marked",
	func(entry inventory.Entry, live plan.Footprint, verdict health.Verdict, want bool) {
		entry, verdict = Judge(entry, live, verdict)
		isRollingOut := verdict.Progressing != ""
		Expect([]bool{isRollingOut, entry.Changed}).To(HaveEach(want))
	},
	Entry("while it lacks pods after a change", marked, written, lacksPods, true),
	Entry("no longer once it has them", marked, written, complete, false),
	Entry("not if it loses one later", recorded, written, lacksPods, false),
	Entry("while it lacks pods after a write that has no record", hashless, written, lacksPods, true),
	Entry("not if it has them", hashless, written, complete, false),
	Entry("not if only Gardener has written it", hashless, untouched, lacksPods, false),
)
