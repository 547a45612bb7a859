package e2e

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf16"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// inputMany returns ConfigMaps whose names have at least that length.
func inputMany(count, nameLength int) (manifests []string) {
	for i := range count {
		manifests = append(manifests, configMapYAML(fmt.Sprintf("c%0*d", nameLength-1, i), "1"))
	}
	return manifests
}

var _ = Describe("input", func() {
	var ns string
	BeforeEach(func() { ns = newNamespace() })

	It("gives the same objects however the files were saved", func() {
		text := func(name string) string { return joinManifests(ns, configMapYAML(name, "é")) }
		windows := func(name string) string { return "\ufeff" + strings.ReplaceAll(text(name), "\n", "\r\n") }
		b := draftBundle(ns, "app").withData(map[string][]byte{
			"joined":     []byte(windows("a") + "---\r\n" + windows("b")),
			"powershell": must(binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows("c"))))),
			"markers":    []byte("--- # note\n# only a comment\n...\n--- {apiVersion: v1, kind: ConfigMap, metadata: {name: d, namespace: " + ns + "}, data: {key: é}}\n"),
			"list":       []byte("apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(text("e"), "\n", "\n  ")),
			"repeat":     []byte(text("a")),
		}).create().waitApplied()

		Expect(b.inventory()).To(HaveLen(5))
		for _, name := range []string{"a", "b", "c", "d", "e"} {
			Expect(target.configMap(ns, name).value()).To(Equal("é"))
		}
	})

	It("takes unquoted scalars as they were typed", func() {
		newBundle(ns, "app", `{apiVersion: v1, kind: ConfigMap, data: {key: no},
  metadata: {name: a, namespace: $NS, labels: {version: 1.10}, annotations: {port: 9090, note: kept}}}`).waitApplied()
		live := target.configMap(ns, "a")
		Expect(live.value()).To(Equal("no"))
		Expect(live.labels()).To(HaveKeyWithValue("version", "1.10"))
		Expect(live.annotations()).To(And(HaveKeyWithValue("port", "9090"), HaveKeyWithValue("note", "kept")))
	})

	It("applies what kubectl get printed in another cluster", func() {
		source.create(ns, deploymentYAML("web", 2), oneShotJobYAML("once"))
		exported := source.kubectl("get", "deployments,jobs", "-n", ns, "-o", "yaml", "--show-managed-fields").ok()
		b := newBundle(ns, "app", exported).waitApplied()
		Expect(target.object("Deployment", ns, "web").field("spec.replicas")).To(BeEquivalentTo(2))
		b.expectAtRest(target.object("Deployment", ns, "web"), target.object("Job", ns, "once"))
	})

	It("warns of a repeated key, and refuses two objects that run together", func() {
		b := newBundle(ns, "app", flowYAML("v1", "ConfigMap", "a", `data: {key: first, key: last}`)).waitApplied()
		b.waitEvent("BundleWarning", "objects.yaml")
		b.update(configMapYAML("a", "1")+configMapYAML("b", "1")).waitReason("DecodingFailed", "app", "objects.yaml", "line", "---")
		Expect(target.configMap(ns, "a").value()).To(Equal("last"))
	})

	It("names the right keys and values for a wrong graft.dev/ annotation", func() {
		draftBundle(ns, "key", configMapYAML("a", "1")).withAnnotation("graft.dev/prun", "first").create().waitReason("ApplyFailed", "graft.dev/prun ", "graft.dev/prune-limit")
		newBundle(ns, "value", annotatedYAML(configMapYAML("a", "1"), "graft.dev/adopt", "yes")).waitReason("ApplyFailed", "unowned, never, always")
		Expect(target.configMap(ns, "a").exists()).To(BeFalse())
	})

	It("shows a Secret's values nowhere, raw or encoded", func() {
		const value, number = "hunter2hunter2xy", "731942865017"
		encoded := base64.StdEncoding.EncodeToString([]byte(value))
		secret := func(fields string) string { return flowYAML("v1", "Secret", "$NAME", fields) }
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
			"last-applied": {annotatedYAML(good, "kubectl.kubernetes.io/last-applied-configuration", `{"data": {"key": "`+encoded+`"}}`), "ApplySucceeded"},
			"other-copy":   {annotatedYAML(good, "example.test/original", `{"stringData": {"key": "`+value+`"}}`), "ApplySucceeded"},
			"healthy-when": {annotatedYAML(good, "graft.dev/healthy-when", `self.data[self.data.key] == ""`), "SecretUnhealthy"},
			"immutable":    {good + "type: example.test/new", "ApplyFailed"},
		}
		target.create(ns, strings.ReplaceAll(good, "$NAME", "immutable"))
		g := startGraft(ns, "--log-level=debug")
		for name, c := range cases {
			g.newBundle(ns, name, strings.ReplaceAll(c.manifest, "$NAME", name))
		}
		reveal := Or(ContainSubstring(value), ContainSubstring(strings.TrimRight(encoded, "=")), ContainSubstring(number))

		for name, c := range cases {
			b := source.bundle(ns, name)
			Eventually(func() any { return b.mr().Status.Conditions }).Should(ContainElement(HaveField("Reason", HaveSuffix(c.reason))), name)
			Expect(string(must(json.Marshal(b.mr())))).NotTo(reveal, name)
		}
		source.bundle(ns, "as-field").waitEvent("UnknownFields")
		Expect(source.kubectl("get", "events", "-n", ns, "-o", "json").ok()).NotTo(reveal)
		Expect(g.Logs()).To(And(ContainSubstring("not-json"), Not(reveal)))
	})

	DescribeTable("past a limit is refused before anything is created, while others carry on",
		func(manifests func() []string, cause string) {
			text := joinManifests(ns, append([]string{configMapYAML("first", "1")}, manifests()...)...)
			b := draftBundle(ns, "large").withData(map[string][]byte{"objects.yaml.br": contractCompress(text)}).create()
			newBundle(ns, "small", configMapYAML("small", "1")).waitHealthy()

			Eventually(b.applied).Should(And(HaveField("Status", BeEquivalentTo("False")), HaveField("Message", ContainSubstring(cause))))
			Expect(b.inventory()).To(BeEmpty())
			Expect(target.writes(sharedUser, ns)).To(HaveEach(HaveField("Name", "small")))
			b.remove()
		},
		Entry("of objects", func() []string { return inputMany(5000, 5) }, "5000"),
		Entry("of the inventory", func() []string { return inputMany(4900, 253) }, "inventory"),
		Entry("of size, by compression", func() []string { return []string{strings.Repeat("#", 65<<20)} }, "64 MiB"),
		Entry("of size, by aliases", func() []string {
			bomb := "spec:\n  l0: &l0 [" + strings.Repeat("x", 100) + "]\n"
			for i := range 12 {
				bomb += fmt.Sprintf("  l%[1]d: &l%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*l%d, ", i), 9))
			}
			return []string{flowYAML("example.test/v1", "Widget", "bomb", bomb)}
		}, "expanded"),
		Entry("of nesting", func() []string {
			return []string{flowYAML("example.test/v1", "Widget", "deep", "spec: "+strings.Repeat("[", 201)+strings.Repeat("]", 201))}
		}, "200"),
	)
})
