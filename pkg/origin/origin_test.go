package origin

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"
)

func TestOrigin(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "origin")
}

var _ = DescribeTable("a stamp is read and written",
	func(stamp string, want Origin) {
		got, ok := Parse(stamp)
		Expect(ok).To(BeTrue())
		Expect(got).To(Equal(want))
		Expect(want.String()).To(Equal(stamp))
	},
	Entry("without a cluster id", "shop/web", Origin{"", "shop", "web"}),
	Entry("with one", "seed:shop/web", Origin{"seed", "shop", "web"}),
	Entry("with colons and slashes in it", "arn:aws:eks:cluster/one:shop/web", Origin{"arn:aws:eks:cluster/one", "shop", "web"}),
)

var _ = DescribeTable("other text is no stamp",
	func(text string) {
		_, ok := Parse(text)
		Expect(ok).To(BeFalse())
	},
	Entry("nothing", ""),
	Entry("a name alone", "seed:web"),
	Entry("an empty name", "shop/"),
	Entry("an empty namespace", "seed:/web"),
	Entry("a colon with no id, which would pass for the empty one", ":shop/web"),
	Entry("three parts", "shop/web/more"),
)

func TestEveryClusterIDSurvivesTheStamp(t *testing.T) {
	name := rapid.StringMatching(`[a-z0-9][a-z0-9.-]{0,10}`)
	rapid.Check(t, func(t *rapid.T) {
		want := Origin{rapid.StringMatching(`[a:/ ]{0,6}`).Draw(t, "id"), name.Draw(t, "namespace"), name.Draw(t, "name")}
		if got, ok := Parse(want.String()); !ok || got != want {
			t.Fatalf("%q was read as %+v", want.String(), got)
		}
	})
}
