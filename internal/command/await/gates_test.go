package await

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/view"
)

var _ = DescribeTable("whether a wait outlasts a state",
	func(reason string, opensIn, timeout time.Duration, want bool) {
		set := &graftv1alpha1.ManagedResourceSet{Status: graftv1alpha1.ManagedResourceSetStatus{
			Revision: "b", StableRevision: "a", Waiting: &graftv1alpha1.Waiting{}, Conditions: []metav1.Condition{{Type: graftv1alpha1.Ready, Reason: reason}},
		}}
		set.Spec.Rollout = &graftv1alpha1.Rollout{OnFailure: graftv1alpha1.OnFailureRollback}
		if opensIn > 0 {
			set.Status.Waiting.Until = &metav1.Time{Time: time.Now().Add(opensIn)}
		}
		Expect(Within(timeout).outlasts(set, view.State(reason))).To(Equal(want))
	},
	Entry("a window that opens in time", "OutsideWindow", time.Minute, time.Hour, true),
	Entry("a window that opens too late", "OutsideWindow", time.Hour, time.Minute, false),
	Entry("any opening, without a timeout", "OutsideWindow", time.Hour, time.Duration(0), true),
	Entry("a freeze without an end", "OutsideWindow", time.Duration(0), time.Duration(0), false),
	Entry("an approval", "AwaitingApproval", time.Duration(0), time.Duration(0), false),
	Entry("a refusal that is rolled back in time", "Progressing", time.Duration(0), time.Hour, true),
	Entry("a refusal that is rolled back too late", "Progressing", time.Duration(0), time.Minute, false),
	Entry("a halt", "Halted", time.Duration(0), time.Hour, false),
)
