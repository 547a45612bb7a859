package e2e

import (
	"bytes"
	"fmt"

	"github.com/andybalholm/brotli"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// Keys, reasons and statuses are spelled out, because they are what Gardener's clients rely on.
var _ = Describe("a ManagedResource", func() {
	var ns string
	BeforeEach(func() { ns = newNamespace() })

	is := func(status, reason string) OmegaMatcher {
		return And(HaveField("Status", BeEquivalentTo(status)), HaveField("Reason", reason))
	}

	Describe("reads", func() {
		It("YAML, JSON and Lists, plain or compressed, from every key of every Secret", func() {
			asJSON := func(name string) string {
				return fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q,"namespace":%q},"data":{"key":"1"}}`, name, ns)
			}
			source.putSecret(ns, "more", map[string][]byte{
				"yaml.br": brotliOf([]byte(joinManifests(ns, configMapYAML("yaml-br", "1")))),
				"json.br": brotliOf([]byte(asJSON("json-br"))),
			})
			b := draftBundle(ns, "app").withData(map[string][]byte{
				"yaml": []byte(joinManifests(ns, configMapYAML("yaml-1", "1"), "# Only a comment.", configMapYAML("yaml-2", "1"))),
				"json": []byte(asJSON("json-1") + asJSON("json-2")),
				"list": []byte("apiVersion: v1\nkind: List\nitems:\n- " + asJSON("list-1") + "\n- " + asJSON("list-2")),
			}).withSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) {
				spec.SecretRefs = append(spec.SecretRefs, corev1.LocalObjectReference{Name: "more"})
			}).create().waitApplied()

			names := []string{"yaml-1", "yaml-2", "json-1", "json-2", "list-1", "list-2", "yaml-br", "json-br"}
			Expect(b.inventory()).To(HaveLen(len(names)))
			for _, name := range names {
				Expect(target.configMap(ns, name).value()).To(Equal("1"), name)
			}
		})

		It("a Secret as soon as it is created or changed", func() {
			g := startGraft(ns) // Its sync period is too long to explain a pass.
			b := draftBundle(ns, "app").withClass(g.class).withData(nil).create().waitReason("CannotReadSecret", "app")
			Expect(b.applied()).To(is("False", "CannotReadSecret"))
			for _, value := range []string{"created", "changed"} {
				b.update(configMapYAML("a", value)).waitApplied()
				Expect(target.configMap(ns, "a").value()).To(Equal(value))
			}
		})

		It("all or nothing: broken input is located, and nothing is applied or pruned", func() {
			b := newBundle(ns, "app", configMapYAML("a", "1"), configMapYAML("b", "1")).waitHealthy()
			before := len(target.writes(sharedUser, ns))

			b.updateData(map[string][]byte{
				"a.yaml": []byte(joinManifests(ns, configMapYAML("a", "2"), configMapYAML("c", "2"))),
				"b.yaml": []byte("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\n  namespace: @broken\n"),
			}).waitReason("DecodingFailed", "app", "b.yaml", "line 5")
			Expect(b.applied()).To(is("False", "DecodingFailed"))
			// Longer than a prune waits for other claims.
			Consistently(func() int { return len(target.writes(sharedUser, ns)) }, "3s").Should(Equal(before))
			Expect(b.inventory()).To(ConsistOf("ConfigMap/a", "ConfigMap/b"))

			b.update(configMapYAML("a", "2"), configMapYAML("b", "2")).waitApplied()
			Expect(target.configMap(ns, "b").value()).To(Equal("2"))
		})
	})

	It("stamps and labels its objects, in the target only", func() {
		draftBundle(ns, "app", deploymentYAML("web", 1)).withSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) {
			spec.InjectLabels = map[string]string{"team": "shop"}
		}).create().waitApplied()

		web := target.object("Deployment", ns, "web")
		Expect(web.annotations()).To(And(
			HaveKeyWithValue("resources.gardener.cloud/origin", "e2e:"+ns+"/app"),
			HaveKeyWithValue("resources.gardener.cloud/description", Not(BeEmpty()))))
		injected := And(HaveKeyWithValue("team", "shop"), HaveKeyWithValue("resources.gardener.cloud/managed-by", "gardener"))
		Expect(web.labels()).To(injected)
		Expect(web.field("spec.template.metadata.labels")).To(injected)
		Expect(web.field("spec.selector.matchLabels")).To(Equal(map[string]any{"app": "web"}))
		Expect(source.object("Deployment", ns, "web").exists()).To(BeFalse())
	})

	It("updates in place, prunes what leaves it, and takes the rest when deleted", func() {
		bystander := target.create(ns, configMapYAML("bystander", "1"))
		b := newBundle(ns, "app", configMapYAML("a", "1"), configMapYAML("b", "1")).waitApplied()
		Expect(b.mr().Finalizers).To(ConsistOf("resources.gardener.cloud/gardener-resource-manager"))
		a := target.configMap(ns, "a")
		uid := a.uid()

		b.update(configMapYAML("a", "2")).waitApplied()
		Expect(a.value()).To(Equal("2"))
		Expect(a.uid()).To(Equal(uid))
		Expect(target.configMap(ns, "b").exists()).To(BeFalse())
		Expect(b.inventory()).To(ConsistOf("ConfigMap/a"))

		source.object("Secret", ns, "app").delete() // Gardener's clients delete in this order.
		b.remove()
		Expect(a.exists()).To(BeFalse())
		Expect(bystander.exists()).To(BeTrue())
	})

	It("adopts an unstamped object", func() {
		a := target.create(ns, configMapYAML("a", "by hand"))
		uid := a.uid()
		b := newBundle(ns, "app", configMapYAML("a", "bundled")).waitApplied()
		Expect(a.uid()).To(Equal(uid))
		Expect(a.value()).To(Equal("bundled"))
		Expect(a.stamp()).To(Equal(b.origin()))
	})

	It("reports another's object as a conflict, applies the rest, and never touches it", func() {
		owner := newBundle(ns, "owner", configMapYAML("a", "theirs")).waitApplied()
		a := target.configMap(ns, "a")
		untouched := a.get()

		b := newBundle(ns, "app", configMapYAML("a", "ours"), configMapYAML("b", "ours")).waitReason("ApplyFailed", ns+"/a", ns+"/owner")
		Expect(b.applied()).To(is("False", "ApplyFailed"))
		Expect(target.configMap(ns, "b").stamp()).To(Equal(b.origin()))
		b.remove()
		Expect(a.get()).To(Equal(untouched))
		Expect(a.stamp()).To(Equal(owner.origin()))
	})

	It("deletes only what is both listed and stamped", func() {
		g := startGraft(ns)
		b := g.newBundle(ns, "app", configMapYAML("ours", "1"), configMapYAML("taken", "1"), configMapYAML("unstamped", "1")).waitApplied()
		g.Kill() // Or it would repair the stamps.
		target.configMap(ns, "taken").annotate(resourcesv1alpha1.Origin, "elsewhere:shop/db")
		target.configMap(ns, "unstamped").annotate(resourcesv1alpha1.Origin, "")
		target.create(ns, annotatedYAML(configMapYAML("copy", "1"), resourcesv1alpha1.Origin, b.origin()))

		b.delete()
		g.restart()
		b.waitGone()
		Expect(target.configMap(ns, "ours").exists()).To(BeFalse())
		for _, name := range []string{"taken", "unstamped", "copy"} {
			Expect(target.configMap(ns, name).exists()).To(BeTrue(), name)
		}
	})

	DescribeTable("releases an object instead of deleting it",
		func(annotation string, letGo func(*testBundle)) {
			manifest := configMapYAML("a", "1")
			if annotation != "" {
				manifest = annotatedYAML(manifest, annotation, "true")
			}
			b := newBundle(ns, "app", manifest).waitApplied()
			a := target.configMap(ns, "a")
			uid := a.uid()

			letGo(b)
			Expect(b.inventory()).To(BeEmpty())
			Expect(a.uid()).To(Equal(uid))
			Expect(a.value()).To(Equal("1"))
			Expect(a.annotations()).NotTo(Or(HaveKey(resourcesv1alpha1.Origin), HaveKey(resourcesv1alpha1.Description)))
		},
		Entry("with keepObjects", "", func(b *testBundle) {
			b.patch(`{spec: {keepObjects: true}}`)
			b.remove()
		}),
		Entry("with keep-object, on deletion", "resources.gardener.cloud/keep-object", (*testBundle).remove),
		Entry("with keep-object, on a prune", "resources.gardener.cloud/keep-object", func(b *testBundle) { b.update().waitApplied() }),
		Entry("with mode Ignore", "", func(b *testBundle) {
			b.update(annotatedYAML(configMapYAML("a", "2"), "resources.gardener.cloud/mode", "Ignore")).waitApplied()
		}),
	)

	It("follows a Deployment through a rollout and a deletion in its three conditions", func() {
		b := newBundle(ns, "app", deploymentYAML("web", 0)).waitApplied()
		web := target.object("Deployment", ns, "web")
		Expect(b.applied()).To(is("True", "ApplySucceeded"))
		Eventually(b.healthy).Should(And(is("False", "DeploymentUnhealthy"), HaveField("Message", ContainSubstring("web"))))
		Eventually(b.progressing).Should(is("True", "DeploymentProgressing"))

		web.makeAvailable()
		Eventually(b.healthy).Should(is("True", "ResourcesHealthy"))
		Eventually(b.progressing).Should(is("False", "ResourcesRolledOut"))
		source.kubectl("wait", "-n", ns, "mr/app", "--for=condition=ResourcesHealthy", "--timeout=1m").ok()

		b.update(deploymentYAML("web", 1)).waitApplied()
		Expect(b.healthy().Status).NotTo(BeEquivalentTo("True"), "the earlier content's health must not linger")

		web.patch(`{metadata: {finalizers: [example.com/hold]}}`)
		b.delete()
		Eventually(b.applied).Should(is("Progressing", "DeletionPending"))
		Eventually(b.healthy).Should(is("False", "DeletionPending"))
		Eventually(b.progressing).Should(is("True", "DeletionPending"))
		web.patch(`{metadata: {finalizers: null}}`)
		b.waitGone()
		Expect(web.exists()).To(BeFalse())
	})
})

func brotliOf(data []byte) []byte {
	GinkgoHelper()
	var compressed bytes.Buffer
	writer := brotli.NewWriterLevel(&compressed, 4)
	must(writer.Write(data))
	Expect(writer.Close()).To(Succeed())
	return compressed.Bytes()
}
