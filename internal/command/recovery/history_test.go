package recovery

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/view/historyview"
)

func TestRecovery(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Recovery commands")
}

var _ = DescribeTable("a line of the history",
	func(action graftv1alpha1.JournalAction, cause graftv1alpha1.JournalCause, want string) {
		event := historyview.Event{Type: historyview.TypeIntent, Set: "web", Number: 7, Target: "eu", ChangeCause: "tidy", Author: "ada",
			Objects: []graftv1alpha1.JournalObject{{APIVersion: "v1", Kind: "ConfigMap", Namespace: "shop", Name: "flags", Action: action, Cause: cause}}}
		Expect(timeline{History: historyview.History{Events: []historyview.Event{event}}}.Lines()).To(HaveExactElements(
			HaveField("Text", HavePrefix("TIME")), HaveField("Text", MatchRegexp(want)), HaveField("Text", ContainSubstring("is an intent"))))
	},
	Entry("gives a delete its change and author", graftv1alpha1.ActionDelete, graftv1alpha1.CauseLeftBundle,
		`web +7 +eu +Delete +ConfigMap shop/flags +LeftBundle: tidy +ada$`),
	Entry("says what became of an abandoned object", graftv1alpha1.ActionAbandon, graftv1alpha1.CauseDeselected, `Abandon .* Deselected: left as it is`),
)
