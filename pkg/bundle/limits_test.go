package bundle

import (
	"fmt"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/graft/graft/internal/yamlscan"
)

func repeatNumbered(count int, text func(number string) string) string {
	var all strings.Builder
	for i := range count {
		all.WriteString(text("n" + strconv.Itoa(i)))
	}
	return all.String()
}

func configMaps(count int) string {
	return repeatNumbered(count, func(name string) string { return "---\n" + configMap(name) })
}

func listOfConfigMaps(count int) string {
	return "kind: List\nitems:\n" + repeatNumbered(count, func(name string) string { return "- " + jsonConfigMap(name) + "\n" })
}

// nested is an object of that many levels, itself included.
func nested(levels int, open, end string) string {
	return widget + "spec:\n" + strings.Repeat(open, levels-1) + "1" + strings.Repeat(end, levels-1)
}

// aliasTree expands to ten times as many leaves with each level.
func aliasTree(levels int, leaf string) string {
	text := "l0: &l0 " + leaf + "\n"
	for i := range levels {
		text += fmt.Sprintf("l%d: &l%d [%s]\n", i+1, i+1, strings.Repeat(fmt.Sprintf("*l%d,", i), 10))
	}
	return text
}

// excess is input past a limit. Its text is scaled to a size: tests use the
// least that will do, and benchmarks the most that can be stored.
type excess struct {
	name, cause string
	text        func(size int) string
	values      string
}

func filled(head, unit string) func(int) string {
	return func(size int) string { return head + strings.Repeat(unit, (size-len(head))/len(unit)) }
}

// afterPadding puts text behind ordinary objects.
func afterPadding(text string) func(int) string {
	return func(size int) string {
		data := "data:\n  a: |\n" + strings.Repeat("    "+strings.Repeat("x", 59)+"\n", 1000)
		return repeatNumbered((size-len(text))/(len(data)+100), func(name string) string { return configMap("pad-"+name) + data + "---\n" }) + text
	}
}

var excesses = []excess{
	{name: "flow items", cause: yamlscan.TooDense, text: filled(widget+"a: [", "1,")},
	{name: "block items", cause: yamlscan.TooDense, text: filled(widget+"a:\n", "- a\n")},
	{name: "JSON items", cause: yamlscan.TooDense, text: filled(`{"a":[`, "{},")},
	{name: "keys", cause: yamlscan.TooDense, text: filled(widget, "a: b\n")},
	{name: "comments", cause: yamlscan.TooDense, text: filled(widget, "#\n\n")},
	{name: "dense documents", cause: yamlscan.TooManyNodes, text: filled("", "---\na: ["+strings.Repeat("1,", 100_000)+"]\n")},
	{name: "null documents", cause: yamlscan.TooManyNodes, text: filled("", "--- ~\n")},
	{name: "brackets", cause: yamlscan.TooDeep, text: filled("", "[")},
	{name: "late nesting", cause: yamlscan.TooDeep, text: afterPadding(nested(yamlscan.MaxDepth+1, "- ", ""))},
	{name: "late objects", cause: yamlscan.TooManyObjects, text: afterPadding(configMaps(yamlscan.MaxObjects + 1))},
	{name: "late List items", cause: yamlscan.TooManyObjects, text: afterPadding(listOfConfigMaps(yamlscan.MaxObjects + 1))},
	{name: "late aliases", cause: yamlscan.TooManyNodes, text: func(size int) string {
		return afterPadding(widget + aliasTree(30, "{}"))(size * 3 / 4) // Or their bytes would pass the limit first.
	}},
	{name: "aliases in many documents", cause: yamlscan.TooManyNodes, text: func(int) string { return strings.Repeat("---\n"+widget+aliasTree(5, "{a: b}"), 100) }},
	{name: "aliases after dense documents", cause: yamlscan.TooManyNodes, text: func(int) string {
		return strings.Repeat("---\n"+widget+"a: [&a 1, *a"+strings.Repeat(",1", 100_000)+"]\n", 19) + aliasTree(9, "x")
	}},
	{name: "aliases of long text", cause: yamlscan.TooManyBytes, text: func(int) string { return widget + aliasTree(4, strings.Repeat("x", 10_000)) }},
	{name: "aliases after many items", cause: yamlscan.TooManyNodes, text: func(size int) string {
		return widget + "a: [" + strings.Repeat("1,", min(size/100, yamlscan.MaxDocumentNodes-1000)) + "]\n" + aliasTree(9, "x")
	}},
	{name: "nesting by alias", cause: yamlscan.TooDeep, text: func(int) string {
		return widget + "a: &a " + strings.Repeat("[", 150) + strings.Repeat("]", 150) + "\nb: " + strings.Repeat("[", 150) + "*a" + strings.Repeat("]", 150)
	}},
	{name: "text placeholders", cause: yamlscan.TooManyBytes, values: `{"a":"` + strings.Repeat("x", 200_000) + `"}`,
		text: func(int) string { return widget + "a: " + strings.Repeat("${graft.a}", 10_000) }},
	{name: "JSON placeholders", cause: yamlscan.TooManyNodes, values: `{"a":[` + strings.Repeat(`{"a":{}},`, 20_000) + `1]}`,
		text: func(int) string { return widget + "a:\n" + strings.Repeat("- ${graft.a:json}\n", 10_000) }},
	{name: "nesting by placeholder", cause: yamlscan.TooDeep, values: `{"a":` + strings.Repeat("[", yamlscan.MaxDepth) + strings.Repeat("]", yamlscan.MaxDepth) + `}`,
		text: func(int) string { return widget + "a: ${graft.a:json}" }},
}

var _ = Describe("the limits", func() {
	for _, e := range excesses {
		It("refuse too many "+e.name, func() {
			Expect(refusal(Decode(stored(e.text(5<<20)), e.values)).Cause).To(Equal(e.cause))
		})
	}

	It("count the bytes of all keys together, decompressed", func() {
		third := compressed("#" + strings.Repeat("x", yamlscan.MaxBytes/3))
		err := refusal(Decode([]*corev1.Secret{secret("web", "a.br", third, "b.br", third, "c.br", third)}, ""))
		Expect(err).To(Equal(&Error{Source: Source{Secret: "web", Key: "c.br"}, Cause: yamlscan.TooManyBytes}))
	})

	It("count the objects that aliases add to a List", func() {
		text := "kind: List\nitems:\n- &a " + jsonConfigMap("a") + "\n" + strings.Repeat("- *a\n", yamlscan.MaxObjects)
		Expect(refusal(Decode(stored(text), "")).Cause).To(Equal(yamlscan.TooManyObjects))
	})

	DescribeTable("admit",
		func(text string, objects int) {
			Expect(must(Decode([]*corev1.Secret{secret("web", "a.br", compressed(text))}, "")).Manifests).To(HaveLen(objects))
		},
		Entry("5,000 documents", configMaps(yamlscan.MaxObjects), yamlscan.MaxObjects),
		Entry("a List of 5,000", listOfConfigMaps(yamlscan.MaxObjects), yamlscan.MaxObjects),
		Entry("many uses of small anchors", widget+"a: &a\n  p: 1\nb:\n- &b {p: 1}\n- ["+strings.Repeat("1,", 5000)+"]\nc:\n"+strings.Repeat("- [*a, *b]\n", 5000), 1),
		Entry("200 levels of blocks", nested(yamlscan.MaxDepth, "- ", ""), 1),
		Entry("200 levels of brackets", nested(yamlscan.MaxDepth, " [", "]"), 1),
		Entry("text that only looks dense", configMap("a")+"data:\n  a: |\n    "+strings.Repeat("[1,", yamlscan.MaxDocumentNodes)+
			"\n  b: '"+strings.Repeat("{1,", yamlscan.MaxDocumentNodes)+"'\n  c: x"+strings.Repeat("[1,", 1000), 1),
	)
})
