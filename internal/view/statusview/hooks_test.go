package statusview

import (
	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/inventory"
)

var _ = ginkgo.DescribeTable("a hook whose object is absent",
	func(state inventory.HookState, ofRun string, want view.State) {
		run := hooks.Run{Operation: hooks.Upgrade, State: hooks.Going, ID: "now"}
		entry := inventory.Entry{Hook: inventory.Hook{State: state, Run: "pre-upgrade." + ofRun}}
		Expect(Inspector{run: run}.judge(entry, nil).State).To(Equal(want))
	},
	ginkgo.Entry("is not missed once it has succeeded", inventory.HookSucceeded, "now", view.StateReady),
	ginkgo.Entry("is awaited while it starts", inventory.HookStarting, "now", view.StateRunning),
	ginkgo.Entry("still shows its failure", inventory.HookFailed, "now", view.StateFailed),
	ginkgo.Entry("does not hold an earlier failure against this change", inventory.HookFailed, "earlier", view.StateReady),
)
