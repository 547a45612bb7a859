package bundle

import (
	"encoding/base64"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

const (
	encrypted    = "ENC[AES256_GCM,data:aHVudGVy,iv:aXY=,tag:dGFn,type:str]"
	sopsMetadata = "sops:\n  mac: " + encrypted + "\n  version: 3.9.0\n"
)

func readStdin(text string) (*Bundle, error) {
	return ReadFiles([]string{"-"}, strings.NewReader(text))
}

var _ = Describe("SOPS ciphertext", func() {
	DescribeTable("is refused in files and in Secrets, without quoting it, in",
		func(text string, line int) {
			for _, err := range []*Error{refusal(readStdin(text)), refusal(Decode(stored(text), "")), refusal(DecodeUnfilled(stored(text)))} {
				Expect(err.Source.Line).To(Equal(line))
				Expect(err.Cause).To(And(ContainSubstring("still encrypted by SOPS"), ContainSubstring("sops --decrypt")))
				Expect(err.Cause).NotTo(Or(ContainSubstring("ENC["), ContainSubstring("aHVudGVy"), ContainSubstring("hunter")))
				Expect(err.Incomplete).To(BeFalse())
			}
		},
		Entry("one value of stringData", secretHead+"stringData:\n  a: hunter2\n  b: "+encrypted+"\n"+sopsMetadata, 6),
		Entry("data", secretHead+"data:\n  a: "+encrypted+"\n"+sopsMetadata, 5),
		Entry("every value", "apiVersion: "+encrypted+"\nkind: "+encrypted+"\nmetadata:\n  name: "+encrypted+"\n"+sopsMetadata, 1),
		Entry("JSON", `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s"},`+"\n"+`"stringData":{"a":"`+encrypted+`"},"sops":{"mac":"`+encrypted+`"}}`, 2),
		Entry("a list in a custom object", widget+"spec:\n  env:\n  - value: "+encrypted+"\n"+sopsMetadata, 6),
		Entry("an item of a List", "kind: List\nitems:\n- apiVersion: v1\n  kind: Secret\n  metadata: {name: s}\n  stringData:\n    a: "+encrypted+"\n"+sopsMetadata, 7),
		Entry("an object that has lost its sops key", configMap("a")+"data:\n  sops: "+encrypted, 5),
		Entry("a Secret that was packed before", secretHead+"data:\n  a: "+base64.StdEncoding.EncodeToString([]byte(encrypted))+"\n"+sopsMetadata, 5),
	)

	DescribeTable("is accepted in",
		func(text string) {
			Expect(must(Decode(stored(text), "")).Manifests).To(HaveLen(1))
			Expect(must(Decode(pack(text).Secrets, "")).Manifests).To(HaveLen(1))
		},
		Entry("a kind that an operator decrypts", "apiVersion: isindir.github.com/v1alpha3\nkind: SopsSecret\nmetadata: {name: s}\nspec:\n  a: "+encrypted+"\n"+sopsMetadata),
		Entry("a document within an object", widget+"manifest:\n  a: "+encrypted+"\n  sops:\n    mac: "+encrypted),
		Entry("a file within a value", secretHead+"stringData:\n  a.yaml: |\n    a: "+encrypted),
		Entry("the metadata of an object in which nothing is encrypted", configMap("a")+sopsMetadata),
		Entry("a manifest that is not applied", configMap("a, annotations: {resources.gardener.cloud/mode: Ignore}")+"data:\n  a: "+encrypted),
	)
})

var _ = Describe("a type in a file", func() {
	const definition = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: d}\nspec: {group: example.com, names: {kind: Widget}}\n---\n"
	object := func(apiVersion, kind string) string {
		return definition + "apiVersion: '" + apiVersion + "'\nkind: '" + kind + "'\nmetadata: {name: a}\n"
	}

	DescribeTable("is refused, but left to the cluster once it is stored:",
		func(apiVersion, kind, advice string) {
			Expect(refusal(readStdin(object(apiVersion, kind))).Error()).To(And(HavePrefix("<stdin>:6: "), ContainSubstring(advice)))
			Expect(must(Decode(stored(object(apiVersion, kind)), "")).Manifests).To(HaveLen(2))
		},
		EntryDescription("%s %q: %s"),
		Entry(nil, "v1", "configmap", "write kind: ConfigMap"),
		Entry(nil, "v1", "ConfigMap ", "write kind: ConfigMap"),
		Entry(nil, "v1", "Secrets", "write kind: Secret"),
		Entry(nil, "v1", "Pods", "write kind: Pod"),
		Entry(nil, "apps/v1", "Deploymnet", "write kind: Deployment"),
		Entry(nil, "networking.k8s.io/v1", "networkpolicies", "write kind: NetworkPolicy"),
		Entry(nil, "example.com/v1", "widget", "write kind: Widget"),
		Entry(nil, "v1", "cm", "kubectl api-resources"),
		Entry(nil, "v1", "Deployment", "such as apps/v1"),
		Entry(nil, "apps", "Deployment", "such as apps/v1"),
		Entry(nil, "v1", "Ingress", "such as networking.k8s.io/v1"),
		Entry(nil, "rbac/v1", "Role", "such as rbac.authorization.k8s.io/v1"),
		Entry(nil, "core/v1", "Service", "such as v1"),
		Entry(nil, "v1", "ＣｏｎｆｉｇＭａｐ", "not ASCII"),
		Entry(nil, "V1", "Service", "lower case"),
		Entry(nil, "kustomize.config.k8s.io/v1beta1", "Kustomization", "kubectl kustomize"),
	)

	DescribeTable("is accepted if a cluster may serve it:",
		func(apiVersion, kind string) {
			Expect(must(readStdin(object(apiVersion, kind))).Manifests).To(HaveLen(2))
		},
		EntryDescription("%s %s"),
		Entry(nil, "apps/v9", "Deployment"), Entry(nil, "apps/v1", "FutureSet"), Entry(nil, "v1", "Binding"),
		Entry(nil, "serving.knative.dev/v1", "Service"), Entry(nil, "example.com/v1", "Widgets"), Entry(nil, "other.example.com/v1", "widget"),
		Entry(nil, "v1", "${graft.kind}"), Entry(nil, "${graft.apiVersion}", "Deployment"),
	)
})

var _ = DescribeTable("a file's value of a type that the API server would refuse is named in a warning",
	func(text string, want ...string) {
		warnings := must(readStdin(text)).Warnings
		Expect(warnings).To(HaveLen(len(want)))
		for i := range want {
			Expect(warnings[i]).To(Equal(want[i]))
		}
	},
	Entry("a quoted number", "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\nspec: {replicas: '2'}",
		"<stdin>:1: Deployment d has a string at spec.replicas, where the API server wants int32; add or remove quotes, or correct the indentation"),
	Entry("an unquoted one", "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {containers: [{env: [{value: 731}]}]}",
		"<stdin>:1: Pod p has a number at spec.containers.env.value, where the API server wants string; add or remove quotes, or correct the indentation"),
	Entry("but not a placeholder", "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\nspec:\n  replicas: ${graft.n:json}"),
	Entry("nor a custom kind", widget+"spec: {replicas: '2'}"),
)

var _ = Describe("a comment in JSON", func() {
	const head = "{\n\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\", \"metadata\": {\"name\": \"a\"},\n"

	DescribeTable("is refused with its line",
		func(text string, line int, storedToo bool) {
			refusals := []*Error{refusal(readStdin(text))}
			if decoded, err := Decode(stored(text), ""); storedToo {
				refusals = append(refusals, refusal(decoded, err))
			} else {
				Expect(err).NotTo(HaveOccurred(), "it is valid YAML, and may have been stored")
			}
			for _, err := range refusals {
				Expect(err.Source.Line).To(Equal(line))
				Expect(err.Cause).To(HavePrefix("JSON has no comments"))
			}
		},
		Entry("above the object", "// it's a note\n"+jsonConfigMap("a"), 1, true),
		Entry("in a block above it", "/*\n * note\n */\n"+jsonConfigMap("a"), 1, true),
		Entry("after a value", head+"\"data\": {\"a\": \"http://b\" // note\n}}", 3, true),
		Entry("after a comma, with CRLF", crlf(head+"\"immutable\": true, // note\n\n\n\"data\": {}}"), 3, true),
		Entry("after the object", head+"\"data\": {}}\n\n// note", 5, true),
		Entry("where YAML takes it for part of a number", head+"\"data\": {\"a\": 1 // note\n}}", 3, false),
		Entry("where YAML takes it for a key", head+"// note: this\n}", 3, false),
	)

	It("is not seen in strings or in YAML", func() {
		Expect(manifestsOf(head + `"data": {"a": "\" // /*"}}` + "\n---\n{url: //host, apiVersion: v1, kind: Pod, metadata: {name: p}}")).To(HaveLen(2))
	})
})

var _ = DescribeTable("a custom kind that ends in List is one object, also when it is packed, with the items",
	func(items string) {
		text := "apiVersion: example.com/v1\nkind: WishList\nmetadata: {name: mine}\nitems: " + items
		for _, secrets := range [][]*corev1.Secret{stored(text), pack(text).Secrets} {
			Expect(names(must(Decode(secrets, "")).Manifests)).To(Equal([]string{"mine"}))
		}
	},
	EntryDescription("%s"),
	Entry(nil, "[]"), Entry(nil, "null"), Entry(nil, "[pony]"), Entry(nil, "[{name: pony}]"), Entry(nil, "[{kind: Wish, name: pony}]"),
	Entry(nil, "[{apiVersion: example.com/v1, kind: Wish, name: pony}]"), Entry(nil, "["+jsonConfigMap("a")+"]"),
)

var _ = It("says so when a named custom list is read as its items", func() {
	read := must(readStdin("apiVersion: example.com/v1\nkind: WishList\nmetadata: {name: l}\nitems: [{apiVersion: example.com/v1, kind: Wish, metadata: {name: pony}}]"))
	Expect(names(read.Manifests)).To(Equal([]string{"pony"}))
	Expect(read.Warnings).To(HaveExactElements(ContainSubstring("read as a list")))
})
