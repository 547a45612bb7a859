package approvalview

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

func TestApproval(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Approval")
}

// setWith takes stages a, b, c, each as: open or approved, for one with the gate; frozen, for one that only a window holds; or plain.
func setWith(states, waiting string) *graftv1alpha1.ManagedResourceSet {
	set := &graftv1alpha1.ManagedResourceSet{}
	set.Spec.Rollout, set.Status.Waiting = &graftv1alpha1.Rollout{}, &graftv1alpha1.Waiting{Stage: waiting}
	for i, state := range strings.Fields(states) {
		name := string(rune('a' + i))
		request := map[string]*graftv1alpha1.ApprovalRequest{"open": {}, "frozen": {}, "approved": {ApprovedBy: "yes"}}[state]
		set.Spec.Rollout.Stages = append(set.Spec.Rollout.Stages, graftv1alpha1.Stage{Name: name, Approval: state == "open" || state == "approved"})
		set.Status.Stages = append(set.Status.Stages, graftv1alpha1.StageStatus{Name: name, Request: request})
	}
	return set
}

var _ = DescribeTable("the stage to approve",
	func(states, waiting, named string, ignoresWindows bool, want string) {
		if stage, err := ChooseStage(setWith(states, waiting), named, ignoresWindows); len(want) == 1 {
			Expect(stage, err).To(Equal(want))
		} else {
			Expect(err).To(MatchError(ContainSubstring(want)))
		}
	},
	Entry("is the one that waits", "open open", "a", "", false, "a"),
	Entry("is the named one", "open open", "a", "b", false, "b"),
	Entry("is not the next while an approved one is under way", "approved open", "a", "", false, "a"),
	Entry("is the only open one while the canary soaks", "plain open", "a", "", false, "b"),
	Entry("is not guessed", "plain open open", "a", "", false, "b, c each have a request"),
	Entry("is an approved one once all is done", "plain approved", "", "", false, "b"),
	Entry("is not guessed for windows", "approved approved", "", "", true, "name the one"),
	Entry("is a frozen one only on demand", "frozen open", "a", "", false, "pass --ignore-windows"),
	Entry("is a frozen one on demand", "frozen open", "a", "", true, "a"),
	Entry("has to exist", "open", "a", "prod", false, "the stages are a, rest"),
	Entry("has to ask", "plain open", "b", "a", false, "needs no approval"),
	Entry("is none without a gate", "plain", "", "", false, "no stage asks"),
	Entry("is none for a delete", "plain", "", "", true, "No approval lets a delete"),
)

var _ = It("lists the values that come, change and go", func() {
	Expect(changedValues(`{"a":"1","b":"1","c":"1"}`, `{"b":"2","c":"1","d":3}`)).To(Equal([]ValueChange{
		{"a", []byte(`"1"`), nil}, {"b", []byte(`"1"`), []byte(`"2"`)}, {"d", nil, []byte(`3`)},
	}))
})
