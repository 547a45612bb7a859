package plan

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/implied"
	"github.com/graft/graft/pkg/inventory"
)

var _ = Describe("a Namespace", func() {
	const namespace = `{apiVersion: v1, kind: Namespace, metadata: {name: shop}}`
	type manifest int
	const (
		none manifest = iota
		isImplied
		isDeclared
	)
	want := func(owner *Owner, m manifest) *Wanted {
		if m == isImplied {
			return desiredBy(owner, implied.Namespace("shop")).Objects[0]
		}
		return desiredBy(owner, fromYAML(namespace, "team", "a")).Objects[0]
	}

	DescribeTable("that exists is",
		func(verb Verb, ours manifest, stamp string, theirs manifest, options ...ownerOption) {
			owner, peer := webOwner(options...), Peer{}
			if theirs != none {
				peer = Peer{Wants: true, ManifestHash: want(webOwner(), theirs).hash}
			}
			live := fromYAML(namespace, resourcesv1alpha1.Origin, stamp)
			Expect(owner.DecideWanted(want(owner, ours), inventory.Entry{State: inventory.Pending}, live, peer).Verb).To(Equal(verb))
		},
		Entry("stamped if implied, also under adopt=never", Adopt, isImplied, "", none, underPolicy("adopt", "never")),
		Entry("shared by two bundles that imply it", Share, isImplied, peerStamp, isImplied),
		Entry("left to a bundle that declares it, also under adopt=always", Share, isImplied, peerStamp, isDeclared, underPolicy("adopt", "always")),
		Entry("left to another source cluster", Share, isImplied, "us:shop/db", none),
		Entry("taken once its owner lets go", Adopt, isImplied, peerStamp, none),
		Entry("taken from a bundle that only implies it", Adopt, isDeclared, peerStamp, isImplied),
	)

	It("is marked to be kept by the same write that stamps it", func() {
		owner := webOwner()
		Expect(owner.StampPatch(want(owner, isImplied), fromYAML(namespace))).To(HaveKeyWithValue("metadata", HaveKeyWithValue("annotations",
			map[string]any{resourcesv1alpha1.Origin: webStamp, resourcesv1alpha1.KeepObject: "true"})))
	})
})
