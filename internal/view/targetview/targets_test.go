package targetview

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/view"
)

func TestSuite(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "targetview")
}

var _ = DescribeTable("a Target that was connected at generation 1",
	func(metadata metav1.ObjectMeta, outage string, want view.State) {
		t := &graftv1alpha1.Target{ObjectMeta: metadata}
		t.Status.Conditions = []metav1.Condition{{Type: graftv1alpha1.Ready, Status: metav1.ConditionTrue, Reason: graftv1alpha1.ReasonConnected, ObservedGeneration: 1}}
		Expect(Of(t, view.Liveness{Outage: outage}).State).To(Equal(want))
	},
	Entry("still is", metav1.ObjectMeta{Generation: 1}, "", view.State("Connected")),
	Entry("is pending after an edit", metav1.ObjectMeta{Generation: 2}, "", view.StatePending),
	Entry("is deleting once it is deleted", metav1.ObjectMeta{Generation: 2, DeletionTimestamp: new(metav1.Now())}, "", view.StateDeleting),
	Entry("is not believed without a controller", metav1.ObjectMeta{Generation: 1}, "stopped", view.StateNoController),
)
