package statusview

import (
	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

var _ = ginkgo.DescribeTable("the command that lets a rollout go on",
	func(reason string, mayIgnore bool, want string) {
		set := &graftv1alpha1.ManagedResourceSet{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "web"}, Status: graftv1alpha1.ManagedResourceSetStatus{
			Revision: "b", StableRevision: "a", Waiting: &graftv1alpha1.Waiting{Stage: "prod", MayIgnoreWindows: mayIgnore},
			Conditions: []metav1.Condition{{Type: graftv1alpha1.Ready, Reason: reason}},
		}}
		Expect(WaitingOf(set).Command).To(Equal(want))
	},
	ginkgo.Entry("approves", "AwaitingApproval", false, "graft rollout approve web -n ns --stage prod"),
	ginkgo.Entry("ignores windows where the controller offers that", "OutsideWindow", true,
		"graft rollout approve web -n ns --stage prod --ignore-windows"),
	ginkgo.Entry("is none for a lender's window", "OutsideWindow", false, ""),
	ginkgo.Entry("resumes", "Paused", false, "graft rollout resume web -n ns"),
	ginkgo.Entry("undoes a halt", "Halted", false, "graft rollout undo web -n ns --to-stable"),
	ginkgo.Entry("is none for a soak", "Soaking", false, ""),
)
