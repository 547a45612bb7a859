package policy

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"
)

func TestPolicy(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "policy")
}

func fromFlags(args ...string) Policies {
	var policies Policies
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	policies.AddFlags(flags)
	ExpectWithOffset(1, flags.Parse(args)).To(Succeed())
	return policies
}

var _ = DescribeTable("a flag and an annotation set the same policy",
	func(name, value string, want Policies) {
		Expect(fromFlags("--" + name + "=" + value)).To(Equal(want))
		Expect(Policies{}.ForResource(map[string]string{"graft.dev/" + name: value})).To(Equal(want))
		Expect(want.Changed()).To(Equal(map[string]string{name: value}))
	},
	Entry(nil, "adopt", "never", Policies{Adopt: AdoptNever}),
	Entry(nil, "cascade", "allow", Policies{AllowCascade: true}),
	Entry(nil, "prune", "first", Policies{PruneFirst: true}),
	Entry(nil, "prune-limit", "25%", Policies{PruneLimit: Limit{true, true, 25}}),
	Entry(nil, "owner-references", "true", Policies{OwnerReferences: true}),
	Entry(nil, "unknown-fields", "reject", Policies{RejectUnknownFields: true}),
	Entry(nil, "health", "standard", Policies{StandardHealth: true}),
)

var _ = It("lets the manifest win over the ManagedResource, and that over the flag", func() {
	flags := fromFlags("--adopt=never", "--cascade=allow", "--prune-limit=3")
	resource, err := flags.ForResource(map[string]string{"graft.dev/adopt": "always", "graft.dev/prune-limit": "none", "graft.dev/depends-on": "db"})
	Expect(err).NotTo(HaveOccurred())
	Expect(resource).To(Equal(Policies{Adopt: AdoptAlways, AllowCascade: true}))
	Expect(resource.ForManifest(map[string]string{"graft.dev/cascade": "guard", "other/key": "x"})).To(Equal(Policies{Adopt: AdoptAlways}))
	Expect(flags.Adopt).To(Equal(AdoptNever))
})

var _ = DescribeTable("a bad annotation is an error that lists the right ones",
	func(read func(Policies, map[string]string) (Policies, error), key, value, words string) {
		_, err := read(Policies{}, map[string]string{key: value})
		Expect(err).To(MatchError(And(ContainSubstring(key), ContainSubstring(words))))
	},
	Entry("a value", Policies.ForResource, "graft.dev/adopt", "yes", "unowned, never, always"),
	Entry("a negative limit", Policies.ForResource, "graft.dev/prune-limit", "-1", "a count such as 10"),
	Entry("a share above all", Policies.ForResource, "graft.dev/prune-limit", "101%", "25%"),
	Entry("a key", Policies.ForResource, "graft.dev/adpot", "never", "graft.dev/adopt, graft.dev/cascade"),
	Entry("a ManagedResource's key on a manifest", Policies.ForManifest, "graft.dev/prune", "first", "graft.dev/ignore-fields"),
	Entry("a manifest's key on a ManagedResource", Policies.ForResource, "graft.dev/healthy-when", "true", "graft.dev/health,"),
)

var _ = DescribeTable("a prune limit",
	func(value string, deletes, total int, want bool) {
		var limit Limit
		Expect(limit.Set(value)).To(Succeed())
		Expect(limit.Allows(deletes, total)).To(Equal(want))
	},
	Entry("of none allows all", "none", 10, 10, true),
	Entry("of 0 allows no delete", "0", 1, 10, false),
	Entry("allows its count", "3", 3, 10, true),
	Entry("holds one more", "3", 4, 10, false),
	Entry("allows its share", "30%", 3, 10, true),
	Entry("does not round in favour of deleting", "33%", 1, 3, false),
)
