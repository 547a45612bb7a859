package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/yamlscan"
	"github.com/graft/graft/pkg/policy"
)

var _ = DescribeTable("a patch",
	func(patches, field, want string) {
		Expect(fieldOf(must(loaded(deployment, widget, login).Render(childWith(patches), nil)), field)).To(MatchYAML(want))
	},
	Entry("merges a built-in kind's list by its key", `{object: {name: web}, merge: {spec: {template: {spec: {containers: [{name: proxy, image: "proxy:2"}]}}}}}`,
		"Deployment/spec/template/spec/containers", `[{name: main, image: "app:1"}, {name: proxy, image: "proxy:2"}]`),
	Entry("follows a directive", `{object: {group: apps}, merge: {spec: {template: {spec: {containers: [{name: proxy, $patch: delete}]}}}}}`,
		"Deployment/spec/template/spec/containers", `[{name: main, image: "app:1"}]`),
	Entry("replaces a custom kind's list", `{object: {kind: Widget}, merge: {spec: {parts: [{name: c}]}}}`, "Widget/spec", `{size: 1, parts: [{name: c}]}`),
	Entry("removes with null", `{object: {namespace: shop}, merge: {metadata: {labels: {tier: null, v: 2}}}}`, "Deployment/metadata/labels", `{v: "2"}`),
	Entry("runs operations", `{object: {name: w-eu}, json: [{op: remove, path: /spec/parts/0}, {op: move, from: /spec/size, path: /spec/count}]}`,
		"Widget/spec", `{count: 1, parts: [{name: b}]}`),
	Entry("comes after the one before it", `{object: {name: web}, merge: {spec: {replicas: 2}}},
		{object: {name: web}, json: [{op: test, path: /spec/replicas, value: 2}, {op: replace, path: /spec/replicas, value: 0}]}`, "Deployment/spec/replicas", "0"),
	Entry("picks by the labels in the bundle", `{object: {name: web}, merge: {metadata: {labels: {tier: back}}}},
		{object: {labelSelector: {matchLabels: {tier: front}}}, merge: {spec: {replicas: 3}}}`, "Deployment/spec/replicas", "3"),
	Entry("is for the Targets that it selects", `{targetSelector: {matchLabels: {gpu: "yes"}}, object: {name: web}, merge: {spec: {replicas: 5}}},
		{targetSelector: {matchLabels: {gpu: "no"}}, object: {name: web}, omit: true}`, "Deployment/spec/replicas", "5"),
	Entry("has its placeholders filled", `{object: {name: "w-${graft.target}"}, merge: {spec: {size: "${graft.n:json}", parts: null}}}`, "Widget/spec", "{size: 7}"),
	Entry("omits, whatever comes later", `{object: {name: web}, omit: true}, {object: {name: web}, merge: {spec: {replicas: 2}}}`, "Deployment", "omitted"),
	Entry("takes a manifest without a namespace to be in default", `{object: {kind: Secret, namespace: default}, omit: true}`, "Secret", "omitted"),
	Entry("may change the version", `{object: {kind: Widget}, merge: {apiVersion: example.com/v2}}`, "Widget/apiVersion", "example.com/v2"),
	Entry("merges stringData", `{object: {kind: Secret}, merge: {stringData: {user: null, host: a}}}`, "Secret/data", "{host: "+encoded("a")+"}"),
	Entry("edits stringData", `{object: {kind: Secret}, json: [{op: move, from: /stringData/host, path: /stringData/server}, {op: remove, path: /data/user}]}`,
		"Secret/data", "{server: "+encoded("db")+"}"),
)

func check(patches string, targets ...*graftv1alpha1.Target) error {
	set := &graftv1alpha1.ManagedResourceSet{}
	if set.Spec.Patches = patchesOf(patches); ValidatePatches(set.Spec.Patches) != nil {
		return ValidatePatches(set.Spec.Patches)
	}
	return (&Checker{Policies: policy.Policies{RunHooks: true}}).Check(set, targets, func() (*Loaded, error) { return loaded(deployment, widget, login), nil })
}

const nobody = `targetSelector: {matchLabels: {a: b}}, `

var _ = DescribeTable("a Set is refused, by its entry, for a patch that",
	func(patch, want string) {
		err := check(`{object: {name: web}, merge: {}}, {`+patch+`}`, targetNamed("eu"), targetNamed("us"))
		Expect(err).To(BeAssignableToTypeOf(&SpecError{}))
		Expect(err.Error()).To(And(HavePrefix("spec.patches[1]: "), ContainSubstring(want), Not(ContainSubstring("hunter2")), Not(ContainSubstring(encoded("hunter2")))))
	},
	Entry("does nothing", `object: {name: web}`, "exactly one of"),
	Entry("does two things", `object: {name: web}, omit: true, merge: {}`, "exactly one of"),
	Entry("picks everything", `object: {labelSelector: {}}, omit: true`, "at least one of"),
	Entry("has a broken selector", `targetSelector: {matchExpressions: [{key: a, operator: Is}]}, object: {name: web}, omit: true`, "targetSelector: "),
	Entry("has a list as its merge", `object: {name: web}, merge: [{op: remove}]`, "goes under json"),
	Entry("has a path with dots", `object: {name: web}, json: [{op: remove, path: spec.replicas}]`, "json[0]: path must be"),
	Entry("adds no value", `object: {name: web}, json: [{op: add, path: /a}]`, "needs a value"),
	Entry("is too large", `object: {name: web}, merge: {a: `+strings.Repeat("x", maxPatchBytes)+`}`, "larger than 64 KiB"),
	Entry("matches nothing", `object: {kind: Deployment, name: wbe}, omit: true`, `matches {"kind":"Deployment","name":"wbe"}`),
	Entry("matches nothing, and no Target yet", nobody+`object: {kind: deployment}, omit: true`, "no object"),
	Entry("matches nothing on one Target", `object: {name: w-eu}, omit: true`, "(as rendered for Target us)"),
	Entry("renames", `object: {name: web}, merge: {metadata: {name: other}}`, "changes the identity of Deployment shop/web"),
	Entry("renames, and has no Target yet", nobody+`object: {name: web}, merge: {metadata: {name: other}}`, "changes the identity"),
	Entry("renames by a value", `object: {name: web}, merge: {metadata: {name: "${graft.target}"}}`, "changes the identity"),
	Entry("moves to another namespace", `object: {name: web}, json: [{op: remove, path: /metadata/namespace}]`, "changes the identity"),
	Entry("changes the group", `object: {kind: Widget}, merge: {apiVersion: example.org/v1}`, "changes the identity"),
	Entry("deletes by a directive", `object: {name: web}, merge: {$patch: delete}`, "only omit"),
	Entry("replaces what is not there", `object: {kind: Secret}, json: [{op: replace, path: /data/other, value: YQ==}]`, "cannot replace /data/other"),
	Entry("fails its test", `object: {kind: Secret}, json: [{op: test, path: /stringData/user, value: a}]`, "the test of /stringData/user failed"),
	Entry("lacks a merge key", `object: {name: web}, merge: {spec: {template: {spec: {containers: [{image: a}]}}}}`, "lacks name"),
	Entry("has a map as a merge key", `object: {name: web}, merge: {spec: {template: {spec: {containers: [{name: {a: b}}, {name: {a: b}}]}}}}`, "wrong type"),
	Entry("has a directive for a custom kind", `object: {kind: Widget}, merge: {spec: {parts: [{name: a, $patch: delete}]}}`, "for built-in kinds"),
	Entry("leaves bad base64", `object: {kind: Secret}, merge: {data: {a: "hunter2!"}}`, "not a string of base64"),
	Entry("gives a hook a bad weight", `object: {name: web}, merge: {metadata: {annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: heavy}}}`, "helm.sh/hook-weight"),
	Entry("copies without end", `object: {kind: Widget}, json: [`+doublings(40)+`]`, "are copied"),
)

func doublings(count int) (operations string) {
	for i := range count {
		operations += fmt.Sprintf("{op: copy, from: /spec, path: /spec/c%d},", i)
	}
	return operations
}

var _ = Describe("a Checker", func() {
	DescribeTable("passes a patch that",
		func(patch string) { Expect(check("{"+patch+"}", targetNamed("eu"))).To(Succeed()) },
		Entry("names the object of a Target to come", nobody+`object: {kind: Widget, name: w-asia}, omit: true`),
		Entry("lacks a value, which fails only that child", `object: {name: web}, merge: {spec: {replicas: "${graft.other:json}"}}`),
	)

	It("loads the bundle again only for a Target with values that count", func() {
		set, checker, loads := &graftv1alpha1.ManagedResourceSet{}, &Checker{}, 0
		set.Spec.Patches = patchesOf(`{object: {name: web}, merge: {spec: {replicas: "${graft.n:json}"}}}`)
		load := func() (*Loaded, error) { loads++; return loaded(deployment), nil }
		targets := []*graftv1alpha1.Target{targetNamed("eu"), targetNamed("us")}
		Expect(checker.Check(set, targets[:1], load)).To(Succeed())
		loads = 0
		Expect(checker.Check(set, targets, load)).To(Succeed())
		Expect(loads).To(BeZero())
		targets[1].Spec.Values["n"] = "8"
		Expect(checker.Check(set, targets, load)).To(Succeed())
		Expect([]any{loads, checker.UsesSecretValues()}).To(Equal([]any{1, false}))
	})
})

var _ = Describe("a shared bundle", func() {
	It("is parsed once, and gives each child objects of its own", func() {
		var children sync.WaitGroup
		all := make([]*Loaded, 8)
		for i := range all {
			children.Go(func() { all[i], _ = Parse(stored(deployment, "# shared"), true) })
		}
		children.Wait()
		for _, each := range all {
			Expect(each.parsed).To(BeIdenticalTo(all[0].parsed))
			rendered := must(each.Render(childWith(""), nil))
			Expect(fieldOf(rendered, "Deployment/spec/replicas")).To(MatchJSON("1"))
			clear(rendered.Manifests[0].Object.Object)
		}
		Expect(loaded(deployment, "# other").parsed).NotTo(BeIdenticalTo(all[0].parsed))
	})

	It("cannot be patched past the limits of a bundle, or past its memory", func() {
		var many []string
		for i := range 1200 {
			many = append(many, fmt.Sprintf("{apiVersion: example.com/v1, kind: Widget, metadata: {name: w%d}}", i))
		}
		bundle, child := loaded(many...), childWith(`{object: {kind: Widget}, merge: {a: "`+strings.Repeat("${graft.n}", 10)+`"}}`)
		child.Annotations[graftv1alpha1.Values] = `{"n": "` + strings.Repeat("x", 700_000) + `"}`
		Expect(bundle.Render(child, nil)).Error().To(MatchError(ContainSubstring(yamlscan.TooManyBytes)))

		full := errors.New("no room")
		bundle.reserve = func(bytes int) error { return map[bool]error{true: full}[bytes > 50<<20] }
		Expect(bundle.Render(child, nil)).Error().To(MatchError(full))
	})
})

var _ = Describe("a file of patches", func() {
	const clean = "- targetSelector: {matchLabels: {gpu: yes}}\n  object: {kind: Deployment}\n  merge: {metadata: {labels: {v: 1.10, old: null}}}\n" +
		"- object: {name: größe}\n  omit: true\n"
	const want = `[{"targetSelector": {"matchLabels": {"gpu": "yes"}}, "object": {"kind": "Deployment"}, "merge": {"metadata": {"labels": {"v": "1.10", "old": null}}}},
		{"object": {"name": "größe"}, "omit": true}]`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))

	DescribeTable("reads the same",
		func(text string) {
			Expect(json.Marshal(must(ReadPatchFile("-", strings.NewReader(text))).Patches)).To(MatchJSON(want))
		},
		Entry("as a list", clean),
		Entry("under its key", "patches:\n"+clean),
		Entry("in several documents", "---\n"+strings.Replace(clean, "- object: {name: größe}\n  ", "---\nobject: {name: größe}\n", 1)+"---\n"),
		Entry("with a byte order mark and CRLF", "\uFEFF"+strings.ReplaceAll(clean, "\n", "\r\n")),
		Entry("in UTF-16", utf16),
		Entry("as JSON", want),
	)

	It("may hold ciphertext for a kind that decrypts it", func() {
		Expect(must(ReadPatchFile("-", strings.NewReader("- {object: {kind: SopsSecret}, merge: {spec: '"+sealed+"'}}"))).Patches).To(HaveLen(1))
	})

	It("may be an empty list", func() { Expect(must(ReadPatchFile("-", strings.NewReader("[]"))).Patches).To(BeEmpty()) })

	DescribeTable("is refused with its place",
		func(text, want string) {
			Expect(ReadPatchFile("-", strings.NewReader(text))).Error().To(MatchError(ContainSubstring(want)))
		},
		Entry("if it is empty", "# nothing\n", "<stdin>: no patch was found"),
		Entry("for a misspelt key", clean+"  targetselector: {}\n", `<stdin>:4: spec.patches[1]: unknown field "targetselector"`),
		Entry("for a wrong type", "- object: web\n  omit: true\n", "<stdin>:1: spec.patches[0]: object has a value of the wrong type"),
		Entry("for an unknown operation", clean+"- object: {name: a}\n  json: [{op: set, path: /a}]\n", "<stdin>:6: spec.patches[2]: json[0]: op must be"),
		Entry("if it is a manifest", deployment, `<stdin>:1: spec.patches[0]: unknown field "apiVersion"`),
		Entry("if SOPS has encrypted it", "patches:\n- object: {kind: Secret}\n  merge: {stringData: {a: '"+sealed+"'}}\nsops: {mac: a}\n", "<stdin>:3: the patch is still encrypted by SOPS"),
		Entry("if it is cut short", clean+"- object: {name: a", "<stdin>:"),
	)
})
