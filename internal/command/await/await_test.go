package await

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
	"github.com/graft/graft/internal/view/viewtest"
)

func (o outlook) course() string {
	return map[[2]bool]string{{false, false}: "goes on", {true, false}: "succeeds", {false, true}: "fails"}[[2]bool{o.reached, o.stuck}]
}

var _ = DescribeTable("a wait for a ManagedResource",
	func(mr *resourcesv1alpha1.ManagedResource, goal Goal, wantState view.State, wantCourse string) {
		o := resourceOutlook(nil, mr, goal)
		Expect(o.State).To(Equal(wantState))
		Expect(o.course()).To(Equal(wantCourse))
	},
	Entry("with no controller", viewtest.Reported(0, "", ""), Applied, view.StatePending, "goes on"),
	Entry("with the success of the generation before", viewtest.Reported(1, "True True False", ""), Applied, view.StatePending, "goes on"),
	Entry("before the checks", viewtest.Reported(2, "True Unknown Unknown", ""), Healthy, view.StateChecking, "goes on"),
	Entry("that is healthy but rolling out", viewtest.Reported(2, "True True True", ""), Healthy, view.StateRollingOut, "goes on"),
	Entry("that is unhealthy", viewtest.Reported(2, "True False True", ""), Healthy, view.StateUnhealthy, "goes on"),
	Entry("that is unhealthy, for applied", viewtest.Reported(2, "True False True", ""), Applied, view.StateUnhealthy, "succeeds"),
	Entry("that is done", viewtest.Reported(2, "True True False", ""), Healthy, view.StateReady, "succeeds"),
	Entry("that was ignored until now", viewtest.Reported(2, "True/"+resourcesv1alpha1.ReasonIgnored+" True False", ""), Applied, view.StatePending, "goes on"),
	Entry("that was refused", viewtest.Reported(1, "False True False", "is invalid"), Healthy, view.StateFailed, "fails"),
	Entry("whose webhook is starting", viewtest.Echoing(viewtest.Reported(1, "False", ""), status.WebhookUnavailable), Healthy, view.StateFailed, "goes on"),
	Entry("whose cluster is down", viewtest.Echoing(viewtest.Reported(1, "False", ""), status.Unreachable), Healthy, view.StateFailed, "goes on"),
	Entry("whose refusal only sounds like an outage", viewtest.Echoing(viewtest.Reported(1, "False", "failed calling webhook"), status.Refused), Healthy, view.StateFailed, "fails"),
	Entry("that is pruning", viewtest.Reported(1, "Progressing/DeletionPending", "is being deleted"), Healthy, view.StateApplying, "goes on"),
	Entry("whose prune is held", viewtest.Echoing(viewtest.Reported(1, "Progressing/DeletionPending", ""), status.Cascade), Healthy, view.StateHeld, "fails"),
)

var _ = It("takes neither an earlier failure nor an ignored ManagedResource's good looks for a result", func() {
	mr := viewtest.Reported(1, "False", "is invalid")
	Expect(resourceOutlook(mr.Status.DeepCopy(), mr, Healthy).course()).To(Equal("goes on"))
	mr = viewtest.Reported(2, "True True False", "")
	mr.Annotations = map[string]string{resourcesv1alpha1.Ignore: "true"}
	Expect(resourceOutlook(nil, mr, Applied).course()).To(Equal("fails"))
})

var _ = DescribeTable("a wait for a Set at revision 2",
	func(reason string, childRevision int, child *resourcesv1alpha1.ManagedResource, goal Goal, maxFailures int, want string) {
		report := &statusview.Report{
			Summary: statusview.Summary{Verdict: view.Verdict{State: view.State(reason)}, Revision: 2, Counts: &graftv1alpha1.Counts{Targets: 1, Updated: 1}},
			Targets: []statusview.Target{{Stage: "rest", Revision: int64(childRevision), Child: child, Verdict: view.VerdictOf(status.Of(child))}},
		}
		Expect(setOutlook(report, graftv1alpha1.Rollout{MaxFailures: int32(maxFailures)}, goal).course()).To(Equal(want))
	},
	Entry("that is rolled out", "RolledOut", 2, viewtest.Reported(2, "True True False", ""), Healthy, 0, "succeeds"),
	Entry("whose status is behind", "Pending", 2, viewtest.Reported(2, "True True False", ""), Applied, 0, "goes on"),
	Entry("that soaks", "Soaking", 2, viewtest.Reported(2, "True True False", ""), Healthy, 0, "goes on"),
	Entry("whose child is applied", "Progressing", 2, viewtest.Reported(2, "True False", ""), Applied, 0, "succeeds"),
	Entry("whose child is applied at revision 1", "Progressing", 1, viewtest.Reported(2, "True", ""), Applied, 0, "goes on"),
	Entry("whose child was refused", "Progressing", 2, viewtest.Reported(1, "False", ""), Healthy, 0, "fails"),
	Entry("whose child was refused, within the budget", "Progressing", 2, viewtest.Reported(1, "False", ""), Healthy, 1, "goes on"),
	Entry("whose child was refused at revision 1", "Progressing", 1, viewtest.Reported(1, "False", ""), Healthy, 0, "goes on"),
	Entry("whose new Secret is missing", "CannotReadSecret", 2, viewtest.Reported(2, "True True False", ""), Applied, 0, "fails"),
	Entry("that was rolled back, while a child is still applied", "RolledBack", 2, viewtest.Reported(2, "True False", ""), Applied, 0, "fails"),
	Entry("that has halted", "Halted", 2, viewtest.Reported(2, "True False", ""), Healthy, 0, "fails"),
)

var _ = DescribeTable("a wait after a change to a held ManagedResource",
	func(generation int, want string) {
		mr := viewtest.Echoing(viewtest.Reported(1, "Progressing/DeletionPending Unknown Unknown", "Namespace a is held: b"), status.Cascade)
		mr.Generation = int64(generation)
		Expect(resourceOutlook(mr.Status.DeepCopy(), mr, Healthy).course()).To(Equal(want))
	},
	Entry("passes over the hold of earlier content", 3, "goes on"),
	Entry("ends at a hold of this content, also in the same words", 2, "fails"),
)

var _ = It("does not take the success of earlier values, whether or not the status echoes them", func() {
	for _, mr := range []*resourcesv1alpha1.ManagedResource{viewtest.Reported(2, "True True False", ""), viewtest.Echoing(viewtest.Reported(2, "True True False", ""), status.None)} {
		mr.Annotations = map[string]string{graftv1alpha1.Values: `{"v":"2"}`}
		Expect(resourceOutlook(mr.Status.DeepCopy(), mr, Healthy).course()).To(Equal("goes on"))
	}
})

var _ = DescribeTable("the advice after a failed wait for revision b",
	func(state, stable, want string) {
		set := &graftv1alpha1.ManagedResourceSet{Status: graftv1alpha1.ManagedResourceSetStatus{
			Revision: "b", StableRevision: stable, Revisions: []graftv1alpha1.RevisionRecord{{Hash: "a"}, {Hash: "b"}},
		}}
		set.Name = "web"
		command, _ := advice(set, view.State(state))
		Expect(command).To(Equal(want))
	},
	Entry("is the stable revision", "Halted", "a", "rollout undo web --to-stable"),
	Entry("is no undo without one", "Halted", "", "rollout history web"),
	Entry("is none for trouble that no change caused", "Degraded", "b", ""),
	Entry("is the stable one for a change that never became a revision", "InvalidSpec", "b", "rollout undo web --to-stable"),
	Entry("is no undo at a gate", "AwaitingApproval", "a", ""),
	Entry("is to resume", "Paused", "a", "rollout resume web"),
)
