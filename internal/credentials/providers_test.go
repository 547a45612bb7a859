package credentials

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
)

const providersFile = `providers:
- name: cloud
  execConfig: {apiVersion: client.authentication.k8s.io/v1, command: sh, args: [get-token]}
  namespaces: [fleet, team-*]
  servers: ["*.eks.example", "10.0.*", "gate.example:8443", "[::1]"]
  allowArgs: [--cluster, "[a-z]+|x"]
- name: other-account
  execConfig: {apiVersion: client.authentication.k8s.io/v1, command: sh, args: [other]}
  namespaces: [fleet]
  servers: [other.example]
  profileSourcedCLIArgsPolicy: Ignore
`

var _ = Describe("the file of providers", func() {
	DescribeTable("reads the same",
		func(text string) {
			providers := must(ParseProviders([]byte(text)))
			Expect(providers.Names()).To(Equal([]string{"cloud", "other-account"}))
			Expect(providers.list[1].Servers).To(Equal([]string{"other.example"}))
		},
		Entry("as it is", providersFile),
		Entry("with a byte order mark", "\ufeff"+providersFile),
		Entry("with CRLF", strings.ReplaceAll(providersFile, "\n", "\r\n")),
		Entry("as UTF-16", func() string {
			text, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(providersFile)
			return text
		}()),
		Entry("in several documents", "---\n"+strings.Replace(providersFile, "- name: other", "---\nproviders:\n- name: other", 1)+"---\n"),
	)

	It("is KEP-5339's JSON with two more fields", func() {
		Expect(must(ParseProviders([]byte("{\n\t\"providers\": [{\n\t\t\"name\": \"secretreader\",\n" +
			`"execConfig": {"apiVersion": "client.authentication.k8s.io/v1", "args": null, "command": "sh", "env": null, "provideClusterInfo": true},
			"profileSourcedCLIArgsPolicy": "Append", "profileSourcedEnvVarsPolicy": "Ignore", "namespaces": ["*"], "servers": ["*"]}]}`))).Names()).To(ConsistOf("secretreader"))
	})

	DescribeTable("is refused with the cause",
		func(old, replacement, cause string) {
			Expect(providersFile).To(ContainSubstring(old))
			Expect(ParseProviders([]byte(strings.Replace(providersFile, old, replacement, 1)))).Error().To(MatchError(ContainSubstring(cause)))
		},
		Entry(nil, providersFile, "", "no list named providers"),
		Entry(nil, providersFile, "- name: cloud", "holds one list, providers"),
		Entry(nil, "cloud", "cl\xe9ud", "save it as UTF-8"),
		Entry(nil, "cloud", "c\x00l\x00", "save it as UTF-8"),
		Entry(nil, "team-*]", "team-*", "line"),
		Entry(nil, "allowArgs", "servers", `"servers" already set`),
		Entry(nil, "allowArgs", "allowedArgs", `provider 1 (cloud): json: unknown field "allowedArgs"`),
		Entry(nil, "[other.example]", "other.example", "provider 2 (other-account): servers cannot be of the type string"),
		Entry(nil, "[get-token]", "[1.10]", "cannot be of the type number"),
		Entry(nil, "name: cloud", `name: ""`, "name is required"),
		Entry(nil, "other-account", "cloud", "an earlier provider has that name"),
		Entry(nil, "[fleet]", "[]", "namespaces is required"),
		Entry(nil, "[fleet]", `["["]`, "not a name or a glob"),
		Entry(nil, "  servers: [other.example]\n", "", "servers is required"),
		Entry(nil, "other.example", `"https://other.example"`, "leave out any scheme"),
		Entry(nil, "--cluster", `"a)|(b"`, "allowArgs"),
		Entry(nil, "command: sh", "command: /no/such/plugin", "cannot be run"),
		Entry(nil, "command: sh", "command: sh, interactiveMode: Always", "no terminal"),
		Entry(nil, "command: sh", "command: sh, env: [{value: a}]", "needs a name"),
		Entry(nil, "/v1,", "/v1alpha1,", "apiVersion must be"),
		Entry(nil, "CLIArgsPolicy: Ignore", "EnvVarsPolicy: Replace", "can only be Ignore"),
		Entry(nil, "profileSourcedCLIArgsPolicy: Ignore", "timeout: -1s", "negative"),
	)
})

var _ = Describe("a kubeconfig's exec", func() {
	const server, cloud = `server: "https://a.b.eks.example"`, "command: cloud"
	access := func(namespace, cluster, exec string) (Access, error) {
		return kubeconfigWith(cluster, "exec: {"+exec+"}").Access(namespace, must(ParseProviders([]byte(providersFile))))
	}

	DescribeTable("runs the provider's command",
		func(namespace, cluster, exec, args string) {
			Expect(must(access(namespace, cluster, exec)).Plugin.args).To(Equal(strings.Fields(args)))
		},
		Entry("by its name", "fleet", server, cloud, "get-token"),
		Entry("by its command, wherever that lay", "team-a", server, "command: /home/me/sh", "get-token"),
		Entry("with further arguments", "fleet", server, cloud+", args: [--cluster, eu]", "get-token --cluster eu"),
		Entry("with its own arguments once", "fleet", server, cloud+", args: [get-token, --cluster, eu]", "get-token --cluster eu"),
		Entry("of the first provider that fits, which may ignore arguments", "fleet", `server: "https://other.example"`, "command: sh, args: [--any]", "other"),
		Entry("at any port and in any case", "fleet", `server: "https://A.EKS.example:6443/path"`, cloud, "get-token"),
		Entry("at an address", "fleet", `server: "https://10.0.3.4"`, cloud, "get-token"),
		Entry("at an IPv6 address", "fleet", `server: "https://[::1]:6443"`, cloud, "get-token"),
		Entry("through a listed proxy", "fleet", server+`, proxy-url: "http://gate.example:8443", tls-server-name: c.eks.example`, cloud, "get-token"),
	)

	DescribeTable("is refused with what to add, and without its arguments",
		func(namespace, cluster, exec, cause string) {
			Expect(access(namespace, cluster, exec)).Error().To(MatchError(And(ContainSubstring("has exec"), ContainSubstring(cause), Not(ContainSubstring("hush")))))
		},
		Entry(nil, "fleet", server, "command: /bin/aws, args: [hush]", "the name aws, namespaces [fleet] and servers [a.b.eks.example]"),
		Entry(nil, "fleet", server, "command: login --password hush", "<its command>"),
		Entry(nil, "shop", server, cloud, "add shop to the namespaces of the provider cloud"),
		Entry(nil, "fleet", server, cloud+", args: [get-token, --cluster=hush]", "argument 2 to the allowArgs"),
		Entry(nil, "fleet", server, cloud+", args: [hush-x]", "argument 1"),
		Entry(nil, "fleet", server, cloud+`, args: ["hush\n"]`, "argument 1"),
		Entry(nil, "fleet", `server: "https://a.eks.example.mine.example"`, cloud, "a.eks.example.mine.example:443, to the servers"),
		Entry(nil, "fleet", `server: "https://mine.example/a.eks.example"`, cloud, "mine.example:443"),
		Entry(nil, "fleet", `server: "https://10.0.mine.example"`, cloud, "to the servers"),
		Entry(nil, "fleet", `server: "https://gate.example"`, cloud, "gate.example:443"),
		Entry(nil, "fleet", `server: "https://[::1%25.eks.example]"`, cloud, "neither a DNS name"),
		Entry(nil, "fleet", `server: "http://a.eks.example"`, cloud, "only to an https server"),
		Entry(nil, "fleet", server+", insecure-skip-tls-verify: true", cloud, "only to an https server"),
		Entry(nil, "fleet", server+`, proxy-url: "http://me:hush@mine.example"`, cloud, "its proxy-url, mine.example:80"),
		Entry(nil, "fleet", server+", tls-server-name: mine.example", cloud, "its tls-server-name"),
	)

	It("is refused without providers", func() {
		Expect(kubeconfigWith(server, "exec: {"+cloud+"}").Access("fleet", nil)).Error().To(MatchError(ContainSubstring("--credential-providers")))
	})
})
