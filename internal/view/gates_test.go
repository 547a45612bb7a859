package view

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

var _ = DescribeTable("a Set whose condition says RolledBack",
	func(hasRollback bool, retry string, want State) {
		set := &graftv1alpha1.ManagedResourceSet{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{graftv1alpha1.Retry: retry}}}
		set.Status.Conditions = []metav1.Condition{{Type: graftv1alpha1.Ready, Reason: graftv1alpha1.ReasonRolledBack}}
		if hasRollback {
			set.Status.Rollback = &graftv1alpha1.Rollback{Time: metav1.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)}
		}
		Expect(JudgeSet(set, "").State).To(Equal(want))
	},
	Entry("is that", true, "", State("RolledBack")),
	Entry("is that after the retry of an earlier rollback", true, "2027-01-01T00:00:00Z", State("RolledBack")),
	Entry("is pending after a retry", true, "2027-01-02T00:00:00Z", StatePending),
	Entry("is pending between the controller's two writes", false, "2027-01-02T00:00:00Z", StatePending),
)

var _ = DescribeTable("a server that drops all gates",
	func(sent graftv1alpha1.Rollout, want string) {
		if err := CheckGatesKept(sent, &graftv1alpha1.ManagedResourceSet{}); want == "" {
			Expect(err).NotTo(HaveOccurred())
		} else {
			Expect(err).To(MatchError(ContainSubstring(want)))
		}
	},
	Entry("may drop the default", graftv1alpha1.Rollout{OnFailure: graftv1alpha1.OnFailureHalt}, ""),
	Entry("is found out by onFailure", graftv1alpha1.Rollout{OnFailure: graftv1alpha1.OnFailureRollback}, "onFailure"),
	Entry("is found out by a stage", graftv1alpha1.Rollout{Stages: []graftv1alpha1.Stage{{}, {Approval: true, MaxConcurrentPercent: 5}}}, "approval and maxConcurrentPercent"),
)
