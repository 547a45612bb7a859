package statusview

import (
	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/internal/view"
)

var _ = ginkgo.DescribeTable("the head of a report",
	func(head, below, want view.State) {
		report := &Report{Objects: []Object{{Verdict: below.Because("")}}, Targets: []Target{{Stage: "rest", Verdict: below.Because("")}}}
		report.State = head
		report.agreeWithObjects()
		report.agreeWithTargets()
		Expect(report.State).To(Equal(want))
	},
	ginkgo.Entry("is not Ready above a missing object", view.StateReady, view.StateMissing, view.StateUnhealthy),
	ginkgo.Entry("is not Ready above another's object", view.StateReady, view.StateForeign, view.StateUnhealthy),
	ginkgo.Entry("is not Ready above one that is being deleted", view.StateReady, view.StateDeleting, view.StateUnhealthy),
	ginkgo.Entry("stays Ready while a workload is scaled", view.StateReady, view.StateRollingOut, view.StateReady),
	ginkgo.Entry("stays Ready above what could not be read", view.StateReady, view.StateUnknown, view.StateReady),
	ginkgo.Entry("keeps the controller's failure", view.StateFailed, view.StateMissing, view.StateFailed),
	ginkgo.Entry("is not RolledOut above a suspended Target", view.State("RolledOut"), view.StateSuspended, view.StatePending),
	ginkgo.Entry("is RolledOut above a ready one", view.State("RolledOut"), view.StateReady, view.State("RolledOut")),
)
