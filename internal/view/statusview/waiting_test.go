package statusview

import (
	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

var _ = ginkgo.DescribeTable("the command that lets a rollout go on",
	func(reason, message, want string) {
		set := &graftv1alpha1.ManagedResourceSet{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "web"}, Status: graftv1alpha1.ManagedResourceSetStatus{
			Revision: "b", StableRevision: "a", Waiting: &graftv1alpha1.Waiting{Stage: "prod"},
			Conditions: []metav1.Condition{{Type: graftv1alpha1.Ready, Reason: reason, Message: message}},
		}}
		Expect(WaitingOf(set).Command).To(Equal(want))
	},
	ginkgo.Entry("approves", "AwaitingApproval", "", "graft rollout approve web -n ns --stage prod"),
	ginkgo.Entry("ignores windows where the controller offers that", "OutsideWindow", "run 'graft rollout approve web -n ns --stage prod --ignore-windows'",
		"graft rollout approve web -n ns --stage prod --ignore-windows"),
	ginkgo.Entry("is none for a lender's window", "OutsideWindow", "ChangeWindow lender/freeze denies changes", ""),
	ginkgo.Entry("resumes", "Paused", "", "graft rollout resume web -n ns"),
	ginkgo.Entry("undoes a halt", "Halted", "", "graft rollout undo web -n ns --to-stable"),
	ginkgo.Entry("is none for a soak", "Soaking", "", ""),
)
