package deletion

import (
	"context"
	"io"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/planview"
)

var _ = It("takes no yes from a pipe", func() {
	c := &command{Session: session.New(session.Streams{In: strings.NewReader("y\n"), Out: io.Discard, Err: io.Discard})}
	Expect(c.ask(context.Background(), planview.Plan{}, "Delete it?")).To(MatchError(ContainSubstring("pass --yes")))
})

var _ = DescribeTable("the confirmations of a Set",
	func(before, added, want string) {
		set := view.Subject{Set: &graftv1alpha1.ManagedResourceSet{}}
		set.Annotate(graftv1alpha1.ConfirmDeletion, before)
		addTokens(set, strings.Fields(added)...)
		Expect(set.Set.Annotations).To(HaveKeyWithValue(graftv1alpha1.ConfirmDeletion, want))
	},
	Entry("get each token once", "", "b a b", "a,b"),
	Entry("keep one that later stages need", "z", "a", "z,a"),
	Entry("stay as they are with nothing new", "b, a", "a", "b, a"),
	Entry("do not grow for ever", "1,2,3,4,5,6,7,8,9", "a", "2,3,4,5,6,7,8,9,a"),
)

var _ = It("refuses to go on when keepObjects came off after the plan was shown", func() {
	shown := view.Subject{MR: &resourcesv1alpha1.ManagedResource{Spec: resourcesv1alpha1.ManagedResourceSpec{KeepObjects: new(true)}}}
	latest := shown.Clone()
	latest.MR.Generation++
	Expect(checkUnchanged(shown, latest)).To(Succeed())
	latest.Spec().KeepObjects = nil
	Expect(checkUnchanged(shown, latest)).To(MatchError(ContainSubstring("changed meanwhile")))
})
