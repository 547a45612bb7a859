package input

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf16"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/graft/graft/test/harness"
)

// inputMany returns ConfigMaps whose names have at least that length.
func inputMany(count, nameLength int) (manifests []string) {
	for i := range count {
		manifests = append(manifests, ConfigMapYAML(fmt.Sprintf("c%0*d", nameLength-1, i), "1"))
	}
	return manifests
}

var _ = Describe("input", func() {
	var ns string
	BeforeEach(func() { ns = NewNamespace() })

	It("gives the same objects however the files were saved", func() {
		text := func(name string) string { return JoinManifests(ns, ConfigMapYAML(name, "é")) }
		windows := func(name string) string { return "\ufeff" + strings.ReplaceAll(text(name), "\n", "\r\n") }
		b := DraftBundle(ns, "app").WithData(map[string][]byte{
			"joined":     []byte(windows("a") + "---\r\n" + windows("b")),
			"powershell": Must(binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows("c"))))),
			"markers":    []byte("--- # note\n# only a comment\n...\n--- {apiVersion: v1, kind: ConfigMap, metadata: {name: d, namespace: " + ns + "}, data: {key: é}}\n"),
			"list":       []byte("apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(text("e"), "\n", "\n  ")),
			"repeat":     []byte(text("a")),
		}).Create().WaitApplied()

		Expect(b.Inventory()).To(HaveLen(5))
		for _, name := range []string{"a", "b", "c", "d", "e"} {
			Expect(Target.ConfigMap(ns, name).Value()).To(Equal("é"))
		}
	})

	It("takes unquoted scalars as they were typed", func() {
		NewBundle(ns, "app", `{apiVersion: v1, kind: ConfigMap, data: {key: no},
  metadata: {name: a, namespace: $NS, labels: {version: 1.10}, annotations: {port: 9090, note: kept}}}`).WaitApplied()
		live := Target.ConfigMap(ns, "a")
		Expect(live.Value()).To(Equal("no"))
		Expect(live.Labels()).To(HaveKeyWithValue("version", "1.10"))
		Expect(live.Annotations()).To(And(HaveKeyWithValue("port", "9090"), HaveKeyWithValue("note", "kept")))
	})

	It("applies what kubectl get printed in another cluster", func() {
		Source.CreateObjects(ns, DeploymentYAML("web", 2), OneShotJobYAML("once"))
		exported := Source.Kubectl("get", "deployments,jobs", "-n", ns, "-o", "yaml", "--show-managed-fields").OK()
		b := NewBundle(ns, "app", exported).WaitApplied()
		Expect(Target.Object("Deployment", ns, "web").Field("spec.replicas")).To(BeEquivalentTo(2))
		b.ExpectAtRest(Target.Object("Deployment", ns, "web"), Target.Object("Job", ns, "once"))
	})

	It("warns of a repeated key, and refuses two objects that run together", func() {
		b := NewBundle(ns, "app", FlowYAML("v1", "ConfigMap", "a", `data: {key: first, key: last}`)).WaitApplied()
		b.WaitEvent("BundleWarning", "objects.yaml")
		b.Update(ConfigMapYAML("a", "1")+ConfigMapYAML("b", "1")).WaitReason("DecodingFailed", "app", "objects.yaml", "line", "---")
		Expect(Target.ConfigMap(ns, "a").Value()).To(Equal("last"))
	})

	It("names the right keys and values for a wrong graft.dev/ annotation", func() {
		DraftBundle(ns, "key", ConfigMapYAML("a", "1")).WithAnnotation("graft.dev/prun", "first").Create().WaitReason("ApplyFailed", "graft.dev/prun ", "graft.dev/prune-limit")
		NewBundle(ns, "value", AnnotatedYAML(ConfigMapYAML("a", "1"), "graft.dev/adopt", "yes")).WaitReason("ApplyFailed", "unowned, never, always")
		Expect(Target.ConfigMap(ns, "a").Exists()).To(BeFalse())
	})

	It("shows a Secret's values nowhere, raw or encoded", func() {
		const value, number = "hunter2hunter2xy", "731942865017"
		encoded := base64.StdEncoding.EncodeToString([]byte(value))
		secret := func(fields string) string { return FlowYAML("v1", "Secret", "$NAME", fields) }
		good := secret(`stringData: {key: ` + value + `}`)
		cases := map[string]struct{ manifest, reason string }{
			"no-kind":      {strings.Replace(good, "kind: Secret\n", "", 1), "ApplyFailed"},
			"wrong-kind":   {strings.Replace(good, "kind: Secret", "kind: secret", 1), "ApplyFailed"},
			"bad-base64":   {secret(`data: {key: "` + value + `!"}`), "Failed"},
			"bad-yaml":     {secret(`stringData: {key: "` + value), "DecodingFailed"},
			"bad-alias":    {secret(`stringData: {key: *` + value + `}`), "DecodingFailed"},
			"nested":       {secret(`data: {key: {inner: ` + value + `}}`), "Failed"},
			"number":       {secret(`data: {key: [` + number + `]}`), "Failed"},
			"as-key":       {secret(`stringData: {"key=` + value + `"}`), "Failed"},
			"as-field":     {secret("stringData: {}\n" + value + ": x"), "ApplySucceeded"},
			"invalid":      {good + "type: kubernetes.io/tls", "ApplyFailed"},
			"not-json":     {secret("type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: " + value + "}"), "ApplyFailed"},
			"repeated-key": {secret(`stringData: {key: ` + value + `, key: other}`), "ApplySucceeded"},
			"two-copies":   {good + "---\n" + secret(`stringData: {key: other}`), "DecodingFailed"},
			"last-applied": {AnnotatedYAML(good, "kubectl.kubernetes.io/last-applied-configuration", `{"data": {"key": "`+encoded+`"}}`), "ApplySucceeded"},
			"other-copy":   {AnnotatedYAML(good, "example.test/original", `{"stringData": {"key": "`+value+`"}}`), "ApplySucceeded"},
			"healthy-when": {AnnotatedYAML(good, "graft.dev/healthy-when", `self.data[self.data.key] == ""`), "SecretUnhealthy"},
			"immutable":    {good + "type: example.test/new", "ApplyFailed"},
		}
		Target.CreateObjects(ns, strings.ReplaceAll(good, "$NAME", "immutable"))
		g := StartGraft(ns, "--log-level=debug")
		for name, c := range cases {
			g.NewBundle(ns, name, strings.ReplaceAll(c.manifest, "$NAME", name))
		}
		reveal := Or(ContainSubstring(value), ContainSubstring(strings.TrimRight(encoded, "=")), ContainSubstring(number))

		for name, c := range cases {
			b := Source.Bundle(ns, name)
			Eventually(func() any { return b.MR().Status.Conditions }).Should(ContainElement(HaveField("Reason", HaveSuffix(c.reason))), name)
			Expect(string(Must(json.Marshal(b.MR())))).NotTo(reveal, name)
		}
		Source.Bundle(ns, "as-field").WaitEvent("UnknownFields")
		Expect(Source.Kubectl("get", "events", "-n", ns, "-o", "json").OK()).NotTo(reveal)
		Expect(g.Logs()).To(And(ContainSubstring("not-json"), Not(reveal)))
	})

	DescribeTable("past a limit is refused before anything is created, while others carry on",
		func(manifests func() []string, cause string) {
			text := JoinManifests(ns, append([]string{ConfigMapYAML("first", "1")}, manifests()...)...)
			b := DraftBundle(ns, "large").WithData(map[string][]byte{"objects.yaml.br": Compress(text)}).Create()
			NewBundle(ns, "small", ConfigMapYAML("small", "1")).WaitHealthy()

			Eventually(b.Applied).Should(And(HaveField("Status", BeEquivalentTo("False")), HaveField("Message", ContainSubstring(cause))))
			Expect(b.Inventory()).To(BeEmpty())
			Expect(Target.WritesBy(SharedUser, ns)).To(HaveEach(HaveField("Name", "small")))
			b.Remove()
		},
		Entry("of objects", func() []string { return inputMany(5000, 5) }, "5000"),
		Entry("of the inventory", func() []string { return inputMany(4900, 253) }, "inventory"),
		Entry("of size, by compression", func() []string { return []string{strings.Repeat("#", 65<<20)} }, "64 MiB"),
		Entry("of size, by aliases", func() []string {
			bomb := "spec:\n  l0: &l0 [" + strings.Repeat("x", 100) + "]\n"
			for i := range 12 {
				bomb += fmt.Sprintf("  l%[1]d: &l%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*l%d, ", i), 9))
			}
			return []string{FlowYAML("example.test/v1", "Widget", "bomb", bomb)}
		}, "expanded"),
		Entry("of nesting", func() []string {
			return []string{FlowYAML("example.test/v1", "Widget", "deep", "spec: "+strings.Repeat("[", 201)+strings.Repeat("]", 201))}
		}, "200"),
	)
})
