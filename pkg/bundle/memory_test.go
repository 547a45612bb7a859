package bundle

import (
	"errors"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

var _ = Describe("DecodeWith", func() {
	DescribeTable("asks for memory, and ends if there is none, for",
		func(text, values string) {
			full := errors.New("no room")
			_, err := DecodeWith([]*corev1.Secret{secret("web", "a.br", compressed(text))}, DecodeOptions{Values: values, Reserve: func(bytes int) error {
				if bytes > 5<<20 {
					return full
				}
				return nil
			}})
			Expect(err).To(BeIdenticalTo(full))
		},
		Entry("long text", widget+"a: "+strings.Repeat("x", 6<<20), ""),
		Entry("many values", widget+"a: ["+strings.Repeat("{},", 20_000)+"]", ""),
		Entry("aliases", widget+aliasTree(5, "{}"), ""),
		Entry("placeholders", widget+"a: "+strings.Repeat("${graft.a}", 60), `{"a":"`+strings.Repeat("x", 100_000)+`"}`),
	)

	It("can keep only identities, with the same checksum", func() {
		secrets := stored(configMap("'${graft.a}', labels: {a: b}, <<: {namespace: shop}") + "data: {a: b}\n---\n" +
			configMap("b, annotations: {resources.gardener.cloud/mode: Ignore, a: b}") + "---\n" +
			"apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: d}\n" +
			"spec: {group: g, scope: Cluster, names: {kind: K, plural: ks}, versions: [{name: v1}]}")
		decoded := must(DecodeWith(secrets, DecodeOptions{Values: `{"a":"a"}`, IdentitiesOnly: true}))
		Expect(decoded.Checksum).To(Equal(must(Decode(secrets, `{"a":"a"}`)).Checksum))
		Expect(contents(decoded.Manifests)).To(Equal(contents(manifestsOf(configMap("a, namespace: shop") + "---\n" +
			configMap("b, annotations: {resources.gardener.cloud/mode: Ignore}") + "---\n" +
			"apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: d}\nspec: {group: g, scope: Cluster, names: {kind: K}}"))))
	})
})
