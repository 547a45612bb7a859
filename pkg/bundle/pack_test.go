package bundle

import (
	"encoding/base64"
	"encoding/json"
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"
)

func manifestsOf(text string) []Manifest {
	GinkgoHelper()
	return must(ReadFiles([]string{"-"}, strings.NewReader(text))).Manifests
}

func pack(text string) *Packed {
	GinkgoHelper()
	return must(Pack(manifestsOf(text), PackOptions{Name: "web", Namespace: "shop"}))
}

// noise is a ConfigMap that does not compress to less than size.
func noise(name string, size int) string {
	var seed [32]byte
	copy(seed[:], name)
	random := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(random)
	return "---\n" + configMap(name) + "binaryData: {a: " + base64.StdEncoding.EncodeToString(random) + "}\n"
}

// expectAppliable applies the API server's checks to what kubectl apply would send.
func expectAppliable(secrets []*corev1.Secret) {
	GinkgoHelper()
	for _, s := range secrets {
		Expect(validation.IsDNS1123Subdomain(s.Name)).To(BeEmpty())
		Expect(s.Immutable).To(HaveValue(BeTrue()))
		lastApplied := map[string]string{corev1.LastAppliedConfigAnnotation: string(must(json.Marshal(s)))}
		Expect(apivalidation.ValidateAnnotationsSize(lastApplied)).To(Succeed())
		for key := range s.Data {
			Expect(validation.IsConfigMapKey(key)).To(BeEmpty())
		}
	}
}

func anyContent(depth int) *rapid.Generator[any] {
	text := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"yes", "1.10", "null", "<<", "---\n", "\u0085", "\u2028--- ", byteOrderMark, `\"`, "${a}"}))
	choices := []*rapid.Generator[any]{
		text.AsAny(), rapid.Int64().AsAny(), rapid.Bool().AsAny(), rapid.Just[any](nil),
		rapid.Map(rapid.Int32(), func(n int32) any { return float64(n) + 0.25 }),
	}
	if depth > 0 {
		inner := anyContent(depth - 1)
		choices = append(choices, rapid.SliceOfN(inner, 0, 4).AsAny(), rapid.MapOfN(text, inner, 0, 4).AsAny())
	}
	return rapid.OneOf(choices...)
}

var _ = Describe("Pack", func() {
	It("keeps any content as it is", func() {
		if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
			Expect(seed.Set("1")).To(Succeed())
		}
		rapid.Check(GinkgoT(), func(t *rapid.T) {
			var manifests []Manifest
			for i, spec := range rapid.SliceOfN(anyContent(3), 0, 5).Draw(t, "specs") {
				manifests = append(manifests, Manifest{Object: &unstructured.Unstructured{Object: map[string]any{
					"apiVersion": "example.com/v1", "kind": "Widget", "metadata": map[string]any{"name": strconv.Itoa(i)}, "spec": spec,
				}}})
			}
			g := NewWithT(t)
			packed, err := Pack(manifests, PackOptions{Name: "web"})
			g.Expect(err).NotTo(HaveOccurred())
			decoded, err := Decode(packed.Secrets, "")
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(contents(decoded.Manifests)).To(Equal(contents(manifests)))
		})
	})

	It("names Secrets by their objects, however these were written", func() {
		secrets := pack(configMap("a")).Secrets
		Expect(secrets).To(HaveExactElements(HaveField("ObjectMeta", And(HaveField("Name", MatchRegexp(`^web-[0-9a-f]{12}$`)), HaveField("Namespace", "shop")))))
		Expect(pack("# note\r\n" + jsonConfigMap("a")).Secrets).To(Equal(secrets))
		Expect(pack(configMap("b")).Secrets[0].Name).NotTo(Equal(secrets[0].Name))
	})

	It("keeps long names valid and apart", func() {
		long := strings.Repeat("a.", 125)
		one := must(Pack(manifestsOf(widget), PackOptions{Name: long + "b"})).Secrets
		other := must(Pack(manifestsOf(widget), PackOptions{Name: long + "c"})).Secrets
		expectAppliable(one)
		Expect(one[0].Name).NotTo(Equal(other[0].Name))
	})

	It("splits between objects where it can, and spreads an object where it must", func() {
		packed := pack(noise("a", 100<<10) + noise("b", 100<<10) + noise("big", 500<<10) + noise("c", 10))
		Expect(packed.Secrets).To(HaveLen(6))
		expectAppliable(packed.Secrets)
		Expect(packed.Warnings).To(HaveExactElements(MatchRegexp("ConfigMap big is spread over 3 Secrets.*Gardener's applier would fail")))
		Expect(contents(must(Decode(packed.Secrets, "")).Manifests)).To(Equal(contents(packed.Manifests)))

		for part := range 3 {
			without := slices.Delete(slices.Clone(packed.Secrets), 2+part, 3+part)
			Expect(refusal(Decode(without, "")).Cause).To(ContainSubstring("part-%d-of-3 is missing", part+1))
		}
	})

	It("keeps the order of many objects over the keys of one Secret", func() {
		packed := pack(configMaps(11 * maxObjectsPerKey))
		Expect(packed.Secrets).To(HaveExactElements(HaveField("Data", HaveLen(11))))
		Expect(names(must(Decode(packed.Secrets, "")).Manifests)).To(Equal(names(packed.Manifests)))
	})

	It("warns of a Secret, and keeps its placeholders for the controller", func() {
		packed := pack(secretHead + "stringData:\n  a: ${graft.a}")
		Expect(packed.Warnings).To(HaveExactElements(HavePrefix("<stdin>:1: Secret s is packed")))
		Expect(must(Decode(packed.Secrets, `{"a":"x"}`)).Manifests[0].Object.Object).To(HaveKeyWithValue("data", map[string]any{"a": "eA=="}))
	})

	DescribeTable("a Helm hook",
		func(hooks string, kept int) {
			packed := pack(configMap("a, annotations: {helm.sh/hook: '"+hooks+"'}") + "---\n" + configMap("b"))
			Expect(must(Decode(packed.Secrets, "")).Manifests).To(HaveLen(1 + kept))
			Expect(packed.Warnings).To(HaveLen(1 - kept))
		},
		EntryDescription("of %q leaves %d objects"),
		Entry(nil, "test", 0), Entry(nil, "test-success", 0), Entry(nil, "pre-delete, post-delete", 0), Entry(nil, "post-rollback", 0),
		Entry(nil, "pre-install,pre-upgrade", 1), Entry(nil, "pre-delete,pre-install", 1),
	)

	DescribeTable("a hook under the policy hooks=run",
		func(annotations string, modes ...string) {
			packed := must(Pack(manifestsOf(configMap("a, annotations: {"+annotations+"}")+"---\n"+configMap("b")), PackOptions{Name: "web", RunHooks: true}))
			var found []string
			for _, m := range must(Decode(packed.Secrets, "")).Manifests {
				found = append(found, m.Object.GetAnnotations()["resources.gardener.cloud/mode"])
			}
			Expect(found).To(Equal(modes))
		},
		Entry("is left out if it is a test", "helm.sh/hook: test", ""),
		Entry("is kept from other appliers if it is for a delete", "helm.sh/hook: pre-delete", "Ignore", ""),
		Entry("is kept from them if it is for a failure", "argocd.argoproj.io/hook: SyncFail", "Ignore", ""),
		Entry("is as it was if it is for an install too", "helm.sh/hook: 'pre-delete,pre-install'", "", ""),
	)

	DescribeTable("what only the policy hooks=run allows",
		func(one, other, refusal string) {
			manifests := manifestsOf(configMap(one) + "---\n" + configMap(other))
			Expect(must(Pack(manifests, PackOptions{Name: "web", RunHooks: true})).Manifests).To(HaveLen(2))
			Expect(Pack(manifests, PackOptions{Name: "web"})).Error().To(MatchError(ContainSubstring(refusal)))
		},
		Entry("generateName", "null, generateName: a-, annotations: {helm.sh/hook: pre-install}", "b", "generateName works only under the policy hooks=run"),
		Entry("two hooks of one name", "a, annotations: {helm.sh/hook: pre-install}", "a, annotations: {helm.sh/hook: post-install}", "differs from its copy"),
	)

	It("refuses input of which no object is left", func() {
		_, err := Pack(manifestsOf(configMap("a, annotations: {helm.sh/hook: test}")), PackOptions{Name: "web"})
		Expect(err).To(MatchError(HavePrefix("<stdin>:1: the input has only Helm")))
	})

	Describe("with a default namespace", func() {
		opts := PackOptions{Name: "web", DefaultNamespace: "shop"}

		It("gives it to namespaced objects that have none", func() {
			manifests := manifestsOf(strings.Join([]string{
				configMap("a"), configMap("b, namespace: own"), "apiVersion: v1\nkind: Namespace\nmetadata: {name: ns}\n", widget,
				"apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: d}\nspec: {group: example.com, names: {kind: Widget}, scope: Cluster}\n",
				strings.Replace(widget, "Widget", "Gadget", 1),
			}, "---\n"))
			var namespaces []string
			for _, m := range must(Decode(must(Pack(manifests, opts)).Secrets, "")).Manifests {
				namespaces = append(namespaces, m.Object.GetNamespace())
			}
			Expect(namespaces).To(Equal([]string{"shop", "own", "", "", "", "shop"}))
			Expect(manifests[0].Object.GetNamespace()).To(BeEmpty())
		})

		It("refuses what then are differing copies", func() {
			_, err := Pack(manifestsOf(configMap("a")+"data: {a: b}\n---\n"+configMap("a, namespace: shop")), opts)
			Expect(err).To(MatchError(ContainSubstring("ConfigMap shop/a differs")))
		})
	})
})

var _ = DescribeTable("the Namespaces that packing adds",
	func(text string, want ...string) {
		input := manifestsOf(text)
		packed := must(Pack(input, PackOptions{Name: "web", DefaultNamespace: "shop", CreateNamespaces: true}))
		Expect(names(packed.Manifests[:len(packed.Manifests)-len(input)])).To(HaveExactElements(want))
	},
	Entry("include the default one, each once", `{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: a}},
  {apiVersion: v1, kind: Secret, metadata: {name: b}}, {apiVersion: v1, kind: Secret, metadata: {name: c, namespace: bank}}]}`, "bank", "shop"),
	Entry("leave out one that the input has", "{apiVersion: v1, kind: Secret, metadata: {name: a}}\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"),
	Entry("leave out those of every cluster", "{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: kube-system}}"),
	Entry("leave out that of a cluster-scoped object", "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a, namespace: bank}}"),
	Entry("leave out that of a released object", "{apiVersion: v1, kind: Secret, metadata: {name: a, annotations: {resources.gardener.cloud/mode: Ignore}}}"),
)
