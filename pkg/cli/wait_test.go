package cli

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/plan"
)

type managedResource = resourcesv1alpha1.ManagedResource

// reported returns a ManagedResource of generation 2, with the statuses of Applied, Healthy and Progressing.
func reported(observed int64, statuses, message string) *managedResource {
	mr := &managedResource{ObjectMeta: metav1.ObjectMeta{Generation: 2}}
	mr.Status.ObservedGeneration = observed
	kinds := []resourcesv1alpha1.ConditionType{resourcesv1alpha1.ResourcesApplied, resourcesv1alpha1.ResourcesHealthy, resourcesv1alpha1.ResourcesProgressing}
	for i, status := range strings.Fields(statuses) {
		status, reason, _ := strings.Cut(status, "/")
		mr.Status.Conditions = append(mr.Status.Conditions,
			resourcesv1alpha1.Condition{Type: kinds[i], Status: resourcesv1alpha1.ConditionStatus(status), Reason: reason, Message: message})
	}
	return mr
}

func (o outlook) course() string {
	return map[[2]bool]string{{false, false}: "goes on", {true, false}: "succeeds", {false, true}: "fails"}[[2]bool{o.reached, o.stuck}]
}

var _ = DescribeTable("a wait for a ManagedResource",
	func(mr *managedResource, goal goal, wantState state, wantCourse string) {
		o := resourceOutlook(nil, mr, goal)
		Expect(o.State).To(Equal(wantState))
		Expect(o.course()).To(Equal(wantCourse))
	},
	Entry("with no controller", reported(0, "", ""), untilApplied, statePending, "goes on"),
	Entry("with the success of the generation before", reported(1, "True True False", ""), untilApplied, statePending, "goes on"),
	Entry("before the checks", reported(2, "True Unknown Unknown", ""), untilHealthy, stateChecking, "goes on"),
	Entry("that is healthy but rolling out", reported(2, "True True True", ""), untilHealthy, stateRollingOut, "goes on"),
	Entry("that is unhealthy", reported(2, "True False True", ""), untilHealthy, stateUnhealthy, "goes on"),
	Entry("that is unhealthy, for applied", reported(2, "True False True", ""), untilApplied, stateUnhealthy, "succeeds"),
	Entry("that is done", reported(2, "True True False", ""), untilHealthy, stateReady, "succeeds"),
	Entry("that was ignored until now", reported(2, "True/"+resourcesv1alpha1.ReasonIgnored+" True False", ""), untilApplied, statePending, "goes on"),
	Entry("that was refused", reported(1, "False True False", "is invalid"), untilHealthy, stateFailed, "fails"),
	Entry("whose webhook is starting", reported(1, "False", "failed calling webhook"), untilHealthy, stateFailed, "goes on"),
	Entry("that is pruning", reported(1, "Progressing/DeletionPending", "is being deleted"), untilHealthy, stateApplying, "goes on"),
	Entry("whose prune is held", reported(1, "Progressing/DeletionPending", "Namespace a "+plan.HoldCascade([]string{"b"}).Reason), untilHealthy, stateHeld, "fails"),
)

var _ = It("takes neither an earlier failure nor an ignored ManagedResource's good looks for a result", func() {
	mr := reported(1, "False", "is invalid")
	Expect(resourceOutlook(mr.Status.DeepCopy(), mr, untilHealthy).course()).To(Equal("goes on"))
	mr = reported(2, "True True False", "")
	mr.Annotations = map[string]string{resourcesv1alpha1.Ignore: "true"}
	Expect(resourceOutlook(nil, mr, untilApplied).course()).To(Equal("fails"))
})

var _ = DescribeTable("a wait for a Set at revision 2",
	func(reason string, childRevision int, child *managedResource, goal goal, maxFailures int, want string) {
		report := &statusReport{
			summary: summary{verdict: verdict{State: state(reason)}, Revision: 2, Counts: &graftv1alpha1.Counts{Targets: 1, Updated: 1}},
			Targets: []targetStatus{{Stage: "rest", Revision: int64(childRevision), child: child, verdict: judgeResource(child)}},
		}
		Expect(setOutlook(report, graftv1alpha1.Rollout{MaxFailures: int32(maxFailures)}, goal).course()).To(Equal(want))
	},
	Entry("that is rolled out", "RolledOut", 2, reported(2, "True True False", ""), untilHealthy, 0, "succeeds"),
	Entry("whose status is behind", "Pending", 2, reported(2, "True True False", ""), untilApplied, 0, "goes on"),
	Entry("that soaks", "Soaking", 2, reported(2, "True True False", ""), untilHealthy, 0, "goes on"),
	Entry("whose child is applied", "Progressing", 2, reported(2, "True False", ""), untilApplied, 0, "succeeds"),
	Entry("whose child is applied at revision 1", "Progressing", 1, reported(2, "True", ""), untilApplied, 0, "goes on"),
	Entry("whose child was refused", "Progressing", 2, reported(1, "False", ""), untilHealthy, 0, "fails"),
	Entry("whose child was refused, within the budget", "Progressing", 2, reported(1, "False", ""), untilHealthy, 1, "goes on"),
	Entry("whose child was refused at revision 1", "Progressing", 1, reported(1, "False", ""), untilHealthy, 0, "goes on"),
	Entry("whose new Secret is missing", "CannotReadSecret", 2, reported(2, "True True False", ""), untilApplied, 0, "fails"),
	Entry("that has halted", "Halted", 2, reported(2, "True False", ""), untilHealthy, 0, "fails"),
)

var _ = DescribeTable("a wait after a change to a held ManagedResource",
	func(message, want string) {
		before := reported(1, "Progressing/DeletionPending True False", "Namespace a is held: b")
		Expect(resourceOutlook(&before.Status, reported(1, "Progressing/DeletionPending Unknown Unknown", message), untilHealthy).course()).To(Equal(want))
	},
	Entry("passes over the hold that was carried along", "Namespace a is held: b", "goes on"),
	Entry("ends at a new hold", "Namespace c is held: d", "fails"),
)
