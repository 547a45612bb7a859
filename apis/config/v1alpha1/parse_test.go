package v1alpha1

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
)

func TestConfig(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "config")
}

const head = "apiVersion: " + apiVersion + "\nkind: " + kind + "\n"

func flagsOf(text string) map[string]string {
	GinkgoHelper()
	file, err := Parse([]byte(text))
	Expect(err).NotTo(HaveOccurred())
	flags := map[string]string{}
	for _, setting := range file.Settings {
		Expect(flags).NotTo(HaveKey(setting.Flag))
		flags[setting.Flag] = setting.Value
	}
	return flags
}

var _ = DescribeTable("a field sets its flag",
	func(body, flag, value string) {
		Expect(flagsOf(head + body)).To(Equal(map[string]string{flag: value}))
	},
	Entry("a number that is a name stays as typed", "controllers: {clusterID: 1.10}", "cluster-id", "1.10"),
	Entry("a list", "sourceClientConnection: {namespaces: [a, b]}", "namespace", "a,b"),
	Entry("a port alone", "server: {metrics: {port: 9000}}", "metrics-bind-address", ":9000"),
	Entry("a host alone", "server: {healthProbes: {bindAddress: '::1'}}", "health-bind-address", "[::1]:8081"),
	Entry("a port of 0 is the default", "server: {metrics: {port: 0}}", "metrics-bind-address", ":8080"),
	Entry("the collector's default period", "controllers: {garbageCollector: {enabled: yes}}", "garbage-collector-sync-period", "1h"),
	Entry("the collector's period", "controllers: {garbageCollector: {enabled: true, syncPeriod: 20s}}", "garbage-collector-sync-period", "20s"),
	Entry("through an alias", "x: &a {clusterID: one}\ncontrollers: *a", "cluster-id", "one"),
	Entry("through a merge", "x: &a {clusterID: one}\ncontrollers: {<<: *a}", "cluster-id", "one"),
)

var _ = DescribeTable("a field sets nothing",
	func(body string) { Expect(flagsOf(head + body)).To(BeEmpty()) },
	Entry("when it is null", "logLevel:\ncontrollers: null"),
	Entry("for a collector that is off", "controllers: {garbageCollector: {enabled: false, syncPeriod: 1h}}"),
	Entry("for a collector that is not turned on", "controllers: {garbageCollector: {syncPeriod: 1h}}"),
)

var _ = It("names what it skips, each section once", func() {
	file, err := Parse([]byte(head + "webhooks: {a: {enabled: true}, b: {}}\ncontrollers: {tokenRequestor: {enabled: true}, health: {typo: 1}}"))
	Expect(err).NotTo(HaveOccurred())
	Expect(file.Skipped).To(Equal([]string{"controllers.health.typo", "controllers.tokenRequestor", "webhooks"}))
})

var _ = DescribeTable("a file means the same however it was saved",
	func(save func(string) string) {
		Expect(flagsOf(save(head + "controllers:\n  clusterID: zürich\n"))).To(Equal(map[string]string{"cluster-id": "zürich"}))
	},
	Entry("with a BOM and CRLF", func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") }),
	Entry("between document markers", func(s string) string { return "---\n# note\n---\n" + s + "---\n" }),
	Entry("as UTF-16", func(s string) string {
		encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
		Expect(err).NotTo(HaveOccurred())
		return encoded
	}),
	Entry("as JSON with tabs", func(string) string {
		return "{\n\t\"apiVersion\": \"" + apiVersion + "\",\n\t\"kind\": \"" + kind + "\",\n\t\"controllers\": {\"clusterID\": \"z\\u00fcrich\"}\n}"
	}),
)

var _ = DescribeTable("a bad file is refused with the place and the cause",
	func(text, message string) {
		Expect(Parse([]byte(text))).Error().To(MatchError(ContainSubstring(message)))
	},
	Entry(nil, "# nothing\n", "the file is empty"),
	Entry(nil, "apiVersion: v1\nkind: Config", "must have 'apiVersion: "+apiVersion),
	Entry(nil, "- a", "line 1: the file must hold keys and values"),
	Entry(nil, head+"---\n"+head, "line 3: a second document"),
	Entry(nil, head+"logLevel: info\nlogLevel: debug", `line 4: mapping key "logLevel" already defined`),
	Entry(nil, head+"controllers: on", "line 3: controllers must hold keys and values"),
	Entry(nil, head+"logLevel: [info]", "line 3: logLevel: must be a single value"),
	Entry(nil, head+"sourceClientConnection: {namespaces: a}", "line 3: sourceClientConnection.namespaces: must be a list"),
	Entry(nil, head+"sourceClientConnection: {namespaces: [null]}", "line 3: sourceClientConnection.namespaces: must be a list"),
	Entry(nil, head+"sourceClientConnection: {namespaces: ['']}", "line 3: sourceClientConnection.namespaces: must be a list"),
	Entry(nil, head+"controllers: {managedResource: {syncPeriod: 5s}}", `"5s" is not a duration of at least 15s`),
	Entry(nil, head+"controllers: {garbageCollector: {enabled: maybe}}", `"maybe" is neither true nor false`),
	Entry(nil, head+"server: {metrics: {port: 70000}}", `server.metrics.port: "70000" is not a port number`),
)
