package bundle

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("placeholders", func() {
	const values = `{"n": "3", "raw": 1.10, "tricky": "a: b\n---\n${graft.n}", "list": "[1, \"${graft.n}\"]", "map": {"k": 2}, "word": "hunter2"}`

	DescribeTable("are filled",
		func(text, field, want string) {
			Expect(fieldOf(text, values, field)).To(MatchJSON(want))
		},
		Entry("as text", widget+"spec: ${graft.n}", "spec", `"3"`),
		Entry("several times", widget+"spec: a${graft.n}-${graft.raw}z", "spec", `"a3-1.10z"`),
		Entry("once, and after parsing", widget+"spec: ${graft.tricky}", "spec", `"a: b\n---\n${graft.n}"`),
		Entry("as a number", widget+"spec: ${graft.n:json}", "spec", `3`),
		Entry("as a list", widget+"spec: ${graft.list:json}", "spec", `[1,"${graft.n}"]`),
		Entry("as a map", widget+"spec: ${graft.map:json}", "spec", `{"k":2}`),
		Entry("as text where the API wants text", configMap("a")+"data: ${graft.map:json}", "data", `{"k":"2"}`),
		Entry("in a name", configMap("'a-${graft.n}'"), "metadata", `{"name":"a-3"}`),
		Entry("before stringData is folded", secretHead+"stringData:\n  a: ${graft.n}", "data", `{"a":"Mw=="}`),
		Entry("not in keys, and no others", widget+"spec:\n  ${graft.n}: ${HOME} ${graft} $graft.n ${graft.n", "spec", `{"${graft.n}":"${HOME} ${graft} $graft.n ${graft.n"}`),
	)

	DescribeTable("are refused",
		func(text, values, want string) {
			message := refusal(Decode(stored(text), values)).Error()
			Expect(message).To(ContainSubstring(want))
			Expect(message).NotTo(ContainSubstring("hunter2"))
		},
		Entry("without their key", widget+"a: hunter2${graft.other}", values, "line 4: ${graft.other} has no value"),
		Entry("without any values", widget+"a: ${graft.n}", "", "line 4: ${graft.n} has no value"),
		Entry("with :json inside text", widget+"a: x${graft.n:json}", values, "no other text"),
		Entry("with another modifier", widget+"a: ${graft.n:-hunter2}", values, "a placeholder is either"),
		Entry("with :json for what is not JSON", widget+"a: ${graft.word:json}", values, "is not JSON"),
		Entry("where they leave bad base64", secretHead+"data:\n  a: ${graft.word}", values, "line 5: the value is not a string of base64"),
		Entry("where they leave a wrong type", secretHead+"data: ${graft.list:json}", values, "line 4: data must be a mapping"),
		Entry("when the values are no object", widget, `["hunter2"]`, "annotation graft.dev/values: it must be a JSON object"),
	)

	It("stay in a template, outside base64", func() {
		object := must(DecodeUnfilled(stored(secretHead + "stringData:\n  a: ${graft.n}\n  b: x"))).Manifests[0].Object.Object
		Expect(object).To(HaveKeyWithValue("stringData", map[string]any{"a": "${graft.n}"}))
		Expect(object).To(HaveKeyWithValue("data", map[string]any{"b": "eA=="}))
	})
})
