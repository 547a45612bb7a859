package content

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"
)

func parse(text string) (value any) {
	GinkgoHelper()
	Expect(yaml.Unmarshal([]byte(text), &value)).To(Succeed())
	return value
}

var _ = DescribeTable("Get",
	func(path, want string) {
		found := Get(parse(`{a: {b: [x, {c: z}]}}`), strings.Fields(path)...)
		Expect([]any{found}).To(Equal([]any{parse(want)}))
	},
	Entry("goes through maps and lists", "a b 1 c", "z"),
	Entry("finds nothing under a missing key", "a d c", "null"),
	Entry("finds nothing past the end of a list", "a b 2", "null"),
	Entry("finds nothing before its start", "a b -1", "null"),
	Entry("finds nothing inside a scalar", "a b 0 c", "null"),
)

var _ = DescribeTable("Set",
	func(before, path string, ok bool, after string) {
		root := parse(before)
		Expect(Set(root, "v", strings.Fields(path)...)).To(Equal(ok))
		Expect(root).To(Equal(parse(after)))
	},
	Entry("makes the maps on the way", `{}`, "a b", true, `{a: {b: v}}`),
	Entry("replaces a null on the way", `{a: null}`, "a b", true, `{a: {b: v}}`),
	Entry("replaces an item", `{a: [x, z]}`, "a 1", true, `{a: [x, v]}`),
	Entry("does not lengthen a list", `{a: [x]}`, "a 1", false, `{a: [x]}`),
	Entry("does not replace a scalar on the way", `{a: x}`, "a b", false, `{a: x}`),
)

var _ = DescribeTable("Remove",
	func(path string, found bool, after string) {
		root := parse(`{a: [{b: 1, c: 2}]}`)
		Expect(Remove(root, strings.Fields(path)...)).To(Equal(found))
		Expect(root).To(Equal(parse(after)))
	},
	Entry("deletes a key", "a 0 b", true, `{a: [{c: 2}]}`),
	Entry("does not shorten a list", "a 0", false, `{a: [{b: 1, c: 2}]}`),
	Entry("passes over what is absent", "d e", false, `{a: [{b: 1, c: 2}]}`),
)

var _ = It("DropNulls keeps empty maps and lists", func() {
	root := parse(`{a: null, b: [{c: null, d: {}}], e: []}`)
	DropNulls(root)
	Expect(root).To(Equal(parse(`{b: [{d: {}}], e: []}`)))
})

var _ = DescribeTable("Contains",
	func(whole, part string, want bool) { Expect(Contains(parse(whole), parse(part))).To(Equal(want)) },
	Entry("allows more keys, also inside lists", `{a: [{b: 1, c: 2}], d: 3}`, `{a: [{b: 1}]}`, true),
	Entry("refuses another value", `{a: 1}`, `{a: 2}`, false),
	Entry("refuses a missing key", `{}`, `{a: 1}`, false),
	Entry("refuses more items", `[1, 2]`, `[1]`, false),
	Entry("refuses another order", `[1, 2]`, `[2, 1]`, false),
)

var _ = Describe("ParsePointers", func() {
	DescribeTable("reads",
		func(text string, want ...[]string) { Expect(ParsePointers(text)).To(HaveExactElements(want)) },
		Entry("nothing", " "),
		Entry("commas and lines", "/a/b, /c\n/d/0", []string{"a", "b"}, []string{"c"}, []string{"d", "0"}),
		Entry("escapes", "/a~1b/~0c/~01", []string{"a/b", "~c", "~1"}),
	)
	DescribeTable("refuses",
		func(text string) { Expect(ParsePointers(text)).Error().To(MatchError(ContainSubstring(text))) },
		Entry("a dotted path", "spec.replicas"),
		Entry("the whole object", "/"),
	)
})

var _ = DescribeTable("Locate",
	func(field string, want ...string) {
		path, found := Locate(parse(`{spec: {ports: [{name: a}], a.b: {c: 1}, a: {d: 1}, port: 1}}`), field)
		Expect(found).To(Equal(len(want) > 0))
		Expect(path).To(HaveExactElements(want))
	},
	Entry("goes through a list", "spec.ports[0].name", "spec", "ports", "0", "name"),
	Entry("takes a key with a dot", "spec.a.b.c", "spec", "a.b", "c"),
	Entry("takes the same dot as a step", "spec.a.d", "spec", "a", "d"),
	Entry("does not take a key's beginning", "spec.portal"),
	Entry("does not go past a list's end", "spec.ports[1].name"),
)
