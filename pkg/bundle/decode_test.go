package bundle

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

func utf16Of(order unicode.Endianness, text string) string {
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		panic(err)
	}
	return encoded
}

func crlf(text string) string {
	return strings.ReplaceAll(text, "\n", "\r\n")
}

// fieldOf decodes one object, and returns a top-level field of it as JSON.
func fieldOf(text, values, field string) []byte {
	GinkgoHelper()
	manifests := must(Decode(stored(text), values)).Manifests
	Expect(manifests).To(HaveLen(1))
	return must(json.Marshal(manifests[0].Object.Object[field]))
}

var _ = Describe("Decode", func() {
	a, b := configMap("a"), configMap("b")
	jsonA, jsonB := jsonConfigMap("a"), jsonConfigMap("b")

	DescribeTable("finds the objects of a clean file, and their lines, in",
		func(text string, lineA, lineB int) {
			bundle := must(Decode(stored(text), ""))
			Expect(contents(bundle.Manifests)).To(Equal([]map[string]any{
				{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "a"}},
				{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "b"}},
			}))
			Expect(bundle.Manifests[0].Source).To(Equal(Source{"web", "app.yaml", lineA}))
			Expect(bundle.Manifests[1].Source).To(Equal(Source{"web", "app.yaml", lineB}))
			Expect(bundle.Warnings).To(BeEmpty())
		},
		Entry("two documents", a+"---\n"+b, 1, 5),
		Entry("objects on the marker's line", "--- "+jsonA+"\n--- {kind: ConfigMap, apiVersion: v1, metadata: {name: b}}", 1, 2),
		Entry("markers with comments", "--- # it's a\n"+a+"---#b\n"+b, 2, 6),
		Entry("end markers", a+"...\n"+b+"...\n---\n", 1, 5),
		Entry("empty, null and comment-only documents", "---\n# none\n---\nnull\n---\n{}\n---\n"+a+"---\n---\n"+b, 8, 13),
		Entry("directives", "%YAML 1.2\n---\n"+a+"...\n%YAML 1.1\n---\n"+b, 3, 9),
		Entry("Windows files joined", crlf(byteOrderMark+a+byteOrderMark+"---\n"+byteOrderMark+"# b\n"+byteOrderMark+b), 1, 6),
		Entry("CR line ends", strings.ReplaceAll(a+"---\n"+b, "\n", "\r"), 1, 5),
		Entry("UTF-16LE files joined", utf16Of(unicode.LittleEndian, crlf(a))+utf16Of(unicode.LittleEndian, crlf("---\n"+b)), 1, 5),
		Entry("UTF-16BE", utf16Of(unicode.BigEndian, a+"---\n"+b), 1, 5),
		Entry("an indented document", "  "+strings.ReplaceAll(a, "\n", "\n  ")+"\n---\n"+b, 1, 6),
		Entry("concatenated JSON", jsonA+jsonB, 1, 1),
		Entry("JSON files joined", byteOrderMark+jsonA+byteOrderMark+"\n\t"+jsonB+"\n", 1, 2),
		Entry("JSON and YAML", jsonA+" # note\n---\n"+b, 1, 3),
		Entry("nested Lists", "apiVersion: v1\nkind: List\nitems:\n- "+jsonA+"\n- kind: List\n  items:\n  - "+jsonB, 4, 7),
		Entry("a typed list whose items have no type", "apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: a}\n- "+jsonB, 4, 5),
		Entry("a typed list with a name", "apiVersion: v1\nkind: ConfigMapList\nmetadata: {name: l}\nitems:\n- "+jsonA+"\n- "+jsonB, 5, 6),
		Entry("empty Lists", "kind: List\nitems: []\n---\nkind: RoleList\nitems:\n---\n"+a+"---\n"+b, 7, 11),
		Entry("identical repeats", a+"---\n"+b+"---\n"+jsonA, 1, 5),
		Entry("a repeated apiVersion", "apiVersion: v1\n"+a+"---\n"+b, 1, 6),
		Entry("an export", a+"status: {a: 1}\n---\n"+`apiVersion: v1
kind: ConfigMap
metadata:
  name: b
  uid: u
  resourceVersion: "7"
  generation: 2
  selfLink: /x
  creationTimestamp: 2024-01-01T00:00:00Z
  deletionTimestamp: 2024-01-01T00:00:00Z
  deletionGracePeriodSeconds: 0
  managedFields: [{manager: kubectl}]
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: '{}'
    resources.gardener.cloud/origin: other/one
    resources.gardener.cloud/description: text
`, 1, 6),
	)

	DescribeTable("reads as kubectl's decoder does",
		func(spec string) {
			text := widget + "spec: " + spec + "\n"
			var want map[string]any
			Expect(utilyaml.Unmarshal([]byte(text), &want)).To(Succeed())
			Expect(contents(must(Decode(stored(text), "")).Manifests)).To(Equal([]map[string]any{want}))
		},
		EntryDescription("%q"),
		Entry(nil, "[y, Y, yes, No, ON, off, True, FALSE, yEs, oN, 'yes', ~, null, Null, nil, '', =, <<]"),
		Entry(nil, "[0644, 0o644, 089, 0x1F, 0b101, -0b11, 1_000, +1, -0, 1:30, 1.2.3, 1e3, 1.0, 1.10, .5, -.5, 1., 0x1p2, ._1, -, 1e999]"),
		Entry(nil, "[9007199254740993, 9223372036854775807, 9223372036854775808, 99999999999999999999999, 1e18, 1e21, 12e03, 1234e567]"),
		Entry(nil, "[2024-01-01, 2024-01-01T10:00:00Z, 2024-1-1 10:00:00, !!timestamp 2024-01-01]"),
		Entry(nil, "[!!str 1, !!int '1', !!float 1, !!bool yes, !!null null, !!binary aGk=, !Ref x, ! 1, ! yes, ! [1]]"),
		Entry(nil, "{1: a, 0x10: b, 1.50: c, on: d, n: e, 2024-01-01: f, '<<': g}"),
		Entry(nil, "{base: &b {p: 1, q: 2}, more: &m {q: 3, r: 4}, one: {<<: *b, p: 5}, two: {p: 5, <<: [*b, *m]}, k: &k key, *k : v}"),
		Entry(nil, "|\n  ---\n  kind: Other\n  ...\n  [[[ \"\n\nnext: >+2\n    a\n  b\n\nlast: |\n  end"),
		Entry(nil, "it's \"plain\n  [and goes\n\n  on # note\nnext: \"a \\\" \\e \\u00e9\n  # b\"\nlast: 'it''s'"),
		Entry(nil, "{emptyDir: {}, list: [], none: null, metadata: {labels: {enabled: true}}, selector: {a: 1}}"),
		Entry(nil, "{properties: {matchLabels: {nullable: true}}, url: http://a:1/b#c}"),
	)

	DescribeTable("gives the content",
		func(text, field, want string) {
			Expect(fieldOf(text, "", field)).To(MatchJSON(want))
		},
		Entry("of labels and annotations as typed",
			"apiVersion: v1\nkind: Pod\nmetadata:\n  name: p\n  labels: {version: 1.10, ok: yes, none: }\n  annotations: {port: 9090, mode: 0644, inf: .inf}",
			"metadata", `{"name":"p","labels":{"version":"1.10","ok":"yes","none":""},"annotations":{"port":"9090","mode":"0644","inf":".inf"}}`),
		Entry("of templates and selectors as typed", `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: s}
spec:
  replicas: &n 010
  selector: {matchLabels: &l {v: 1.10}, matchExpressions: [{values: [1.10]}]}
  template: {metadata: {labels: *l, annotations: {replicas: *n}}, spec: {nodeSelector: {gpu: true}}}
  volumeClaimTemplates: [{metadata: {labels: {<<: *l}}}]`,
			"spec", `{"replicas":8,"selector":{"matchLabels":{"v":"1.10"},"matchExpressions":[{"values":["1.10"]}]},
			"template":{"metadata":{"labels":{"v":"1.10"},"annotations":{"replicas":"010"}},"spec":{"nodeSelector":{"gpu":"true"}}},
			"volumeClaimTemplates":[{"metadata":{"labels":{"v":"1.10"}}}]}`),
		Entry("of a Service's selector as typed", "apiVersion: v1\nkind: Service\nmetadata: {name: s}\nspec: {selector: {v: 1.10}}", "spec", `{"selector":{"v":"1.10"}}`),
		Entry("of ConfigMap data as typed", a+"data: {a: 1e3, b: off}", "data", `{"a":"1e3","b":"off"}`),
		Entry("of a custom object's data with its types", widget+"data: {a: 1}", "data", `{"a":1}`),
		Entry("of stringData in data", secretHead+"data: {a: b2xk, b: b2xk}\nstringData: {a: 007}", "data", `{"a":"MDA3","b":"b2xk"}`),
		Entry("without stringData", secretHead+"stringData: {a: b}", "stringData", `null`),
		Entry("of a custom kind that ends in List", "apiVersion: example.com/v1\nkind: AllowList\nmetadata: {name: l}\nitems: [{ip: a}]", "items", `[{"ip":"a"}]`),
		Entry("of JSON that is no YAML", `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"a":"\ud83d\ude00\/\\","b":1.10}}`, "data", `{"a":"😀/\\","b":"1.10"}`),
		Entry("of a block scalar with CRLF", crlf(a+"data:\n  a: |\n    x\n    y\n"), "data", `{"a":"x\ny\n"}`),
	)

	DescribeTable("warns",
		func(spec string, want ...string) {
			warnings := must(Decode(stored(widget+spec), "")).Warnings
			Expect(warnings).To(HaveLen(len(want)))
			for i := range want {
				Expect(warnings[i]).To(HavePrefix("Secret web, key app.yaml, " + want[i]))
			}
		},
		Entry("of a repeated key that differs", "a: 1\na: 2", "line 5: the key is given more than once"),
		Entry("not of one that agrees", "a: 1\na: 1"),
		Entry("not of overriding a merge", "a: &a {p: 1}\nb: {<<: *a, p: 2}"),
		Entry("of a merge that overrides", "a: &a {p: 1}\nb: {p: 2, <<: *a}", "line 4: the key is given more than once"),
		Entry("of a key that YAML respells, once", "a: &a {on: 1}\nb: *a", "line 4: YAML reads the key"),
		Entry("of a value that is taken for a tag", "a: !hunter2", "line 4: YAML reads a word"),
		Entry("of a no-break space after a key", "a:\n  replicas:\u00a05", "line 5: a no-break space follows a colon"),
		Entry("not of one in a sentence", "a: mind this:\u00a0text"),
	)

	It("caps the warnings", func() {
		warnings := must(Decode(stored(widget+strings.Repeat("a: 1\na: 2\n", 100)), "")).Warnings
		Expect(warnings).To(HaveLen(maxWarnings + 1))
	})

	DescribeTable("refuses, with the line and the cause but no value,",
		func(text string, line int, cause string) {
			err := refusal(Decode(stored(a+"---\n"+text), ""))
			Expect(err.Error()).To(HavePrefix("Secret web, key app.yaml, line %d: ", 4+line))
			Expect(err.Cause).To(ContainSubstring(cause))
			Expect(err.Incomplete).To(Equal(strings.HasPrefix(cause, "has no")))
			Expect(err.Error()).NotTo(Or(ContainSubstring("hunter"), ContainSubstring(base64.StdEncoding.EncodeToString([]byte("hunter")))))
		},
		Entry("objects run together", b+configMap("c"), 4, `no "---"`),
		Entry("objects run together by a BOM", b+byteOrderMark+configMap("c"), 4, `no "---"`),
		Entry("the same object run together", b+b, 4, `no "---"`),
		Entry("Lists run together", strings.Repeat("kind: List\nitems: []\n", 2), 3, `no "---"`),
		Entry("YAML after JSON", jsonB+"\n"+configMap("c"), 2, "text follows"),
		Entry("text after an indented document", "  kind: Secret\nhunter2: x", 2, "text follows"),
		Entry("a differing copy", a+"data: {a: hunter2}", 1, "ConfigMap a differs from its copy at Secret web, key app.yaml, line 1"),
		Entry("a copy in another version", strings.Replace(a, "v1", "v2", 1), 1, "differs"),
		Entry("bad indentation", secretHead+"stringData:\n    a: 'x'\n    b: 'y'\n  c: hunter2", 7, "did not find expected key"),
		Entry("a tab", secretHead+"stringData:\n\ta: hunter2", 5, "indent with spaces"),
		Entry("a Markdown fence", "```yaml\n"+b+"```", 1, "Markdown fence"),
		Entry("a comment in JSON", "{\n  // hunter2\n  \"kind\": \"Secret\"\n}", 2, "JSON has no comments"),
		Entry("a no-break space after a key", strings.Replace(b, " ", noBreakSpace, 1), 2, "no-break space"),
		Entry("no-break spaces for indentation", secretHead+"stringData:\n"+noBreakSpace+" a: hunter2", 5, "no-break spaces"),
		Entry("an open quote", secretHead+"stringData:\n  a: \"hunter2\n\n", 5, "end of stream"),
		Entry("a colon in a value", secretHead+"stringData:\n  a: hunter2: x", 5, "mapping values are not allowed"),
		Entry("JSON cut short", `{"kind":"Secret","a":"hunter2`, 1, "end of stream"),
		Entry("a value taken for an alias", secretHead+"stringData:\n  a: *hunter2", 5, "names no anchor"),
		Entry("an alias inside its anchor", widget+"a: &hunter2 [*hunter2]", 4, "inside its own anchor"),
		Entry("a merge of text", widget+"<<: hunter2", 4, "<< needs a mapping"),
		Entry("a wrong tag", secretHead+"stringData: {a: !!int hunter2}", 4, "its tag"),
		Entry("binary that is no text", widget+"a: !!binary /w==", 4, "!!binary"),
		Entry("an unrendered template", widget+"a: {{ hunter2 }}", 4, "render it"),
		Entry("a null key", widget+"~: hunter2", 4, "empty or null"),
		Entry("infinity", widget+"a: .inf", 4, "infinity"),
		Entry("a control character", secretHead+"a: hunter2\x1b", 4, "control character"),
		Entry("Latin-1", secretHead+"a: hunter2\xe9", 4, "save it as UTF-8"),
		Entry("UTF-16 without its mark", "k\x00i\x00", 1, "save it as UTF-8"),
		Entry("bad base64", secretHead+"data:\n  a: hunter2", 5, "base64"),
		Entry("a number for base64", secretHead+"data: {a: 1234}", 4, "base64"),
		Entry("a mapping for a value", secretHead+"stringData:\n  a: {hunter2: x}", 5, "must be text"),
		Entry("text for data", secretHead+"data: hunter2", 4, "data must be a mapping"),
		Entry("a list for labels", "apiVersion: v1\nkind: Pod\nmetadata: {name: p, labels: [hunter2]}", 3, "labels must be a mapping"),
		Entry("a top-level array", "- "+jsonB, 1, "expected an object"),
		Entry("a top-level scalar", "hunter2", 1, "expected an object"),
		Entry("a number for a name", configMap("12"), 3, "metadata.name must be text"),
		Entry("a boolean for a namespace", configMap("b, namespace: no"), 1, "metadata.namespace must be text"),
		Entry("a bad apiVersion", strings.Replace(b, "v1", "a/b/c", 1), 1, "apiVersion must be"),
		Entry("no kind", "apiVersion: v1\nmetadata: {name: s}\ndata: {a: aHVudGVy}", 1, "has no kind"),
		Entry("no apiVersion", "kind: Secret\nmetadata: {name: s}", 1, "has no apiVersion"),
		Entry("no name", "apiVersion: v1\nkind: Secret\nmetadata: {generateName: s}", 1, "has no metadata.name"),
		Entry("a List without items", "apiVersion: v1\nkind: List\nitem: []", 1, "has no list under items"),
	)

	It("refuses damaged UTF-16", func() {
		text := utf16Of(unicode.LittleEndian, a)
		Expect(refusal(Decode(stored(text[:len(text)-1]), "")).Error()).To(ContainSubstring("line 3: the text is damaged"))
	})

	It("keeps a replacement character that UTF-8 text really has", func() {
		for _, mark := range []string{"", byteOrderMark} {
			Expect(fieldOf(mark+a+"data: {a: \uFFFD}", "", "data")).To(MatchJSON(`{"a":"\ufffd"}`))
		}
	})

	It("refuses Brotli that is cut short anywhere, or has a tail", func() {
		whole := compressed(a + "---\n" + b)
		for length := range len(whole) {
			Expect(refusal(Decode([]*corev1.Secret{secret("web", "a.br", whole[:length])}, "")).Error()).
				To(HavePrefix("Secret web, key a.br: the value is cut short"))
		}
		Expect(refusal(Decode([]*corev1.Secret{secret("web", "a.br", whole+whole)}, "")).Error()).To(HavePrefix("Secret web, key a.br"))
	})

	It("reads Secrets as listed and keys in order, and sums each value once per object that is not ignored", func() {
		ignored := configMap("i, annotations: {resources.gardener.cloud/mode: Ignore}")
		two, packed, last := a+"---\n"+b+"---\n"+ignored, compressed(configMap("c")), configMap("d")
		bundle := must(Decode([]*corev1.Secret{secret("z", "b.br", packed, "B", two, "empty", "# none"), secret("a", "a", last)}, ""))
		Expect(names(bundle.Manifests)).To(Equal([]string{"a", "b", "i", "c", "d"}))
		Expect(bundle.Checksum).To(Equal(fmt.Sprintf("%x", sha256.Sum256([]byte(two+two+packed+last)))))
	})

	It("tells apart remembered sums by content and by count", func() {
		text := configMap("a, annotations: {resources.gardener.cloud/mode: '${graft.mode}'}") + "---\n" + b
		for range 2 {
			Expect(must(Decode(stored(text), `{"mode":"Ignore"}`)).Checksum).To(Equal(fmt.Sprintf("%x", sha256.Sum256([]byte(text)))))
			Expect(must(Decode(stored(text), `{"mode":""}`)).Checksum).To(Equal(fmt.Sprintf("%x", sha256.Sum256([]byte(text+text)))))
		}
	})

	It("gives an empty bundle the sum of nothing", func() {
		Expect(must(Decode(nil, "")).Checksum).To(Equal(fmt.Sprintf("%x", sha256.Sum256(nil))))
	})
})
