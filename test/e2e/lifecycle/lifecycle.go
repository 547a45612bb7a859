package lifecycle

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	. "github.com/graft/graft/test/harness"
)

// Keys, reasons and statuses are spelled out, because they are what Gardener's clients rely on.
var _ = Describe("a ManagedResource", func() {
	var ns string
	BeforeEach(func() { ns = NewNamespace() })

	is := func(status, reason string) OmegaMatcher {
		return And(HaveField("Status", BeEquivalentTo(status)), HaveField("Reason", reason))
	}

	Describe("reads", func() {
		It("YAML, JSON and Lists, plain or compressed, from every key of every Secret", func() {
			asJSON := func(name string) string {
				return fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q,"namespace":%q},"data":{"key":"1"}}`, name, ns)
			}
			Source.PutSecret(ns, "more", map[string][]byte{
				"yaml.br": BrotliOf([]byte(JoinManifests(ns, ConfigMapYAML("yaml-br", "1")))),
				"json.br": BrotliOf([]byte(asJSON("json-br"))),
			})
			b := DraftBundle(ns, "app").WithData(map[string][]byte{
				"yaml": []byte(JoinManifests(ns, ConfigMapYAML("yaml-1", "1"), "# Only a comment.", ConfigMapYAML("yaml-2", "1"))),
				"json": []byte(asJSON("json-1") + asJSON("json-2")),
				"list": []byte("apiVersion: v1\nkind: List\nitems:\n- " + asJSON("list-1") + "\n- " + asJSON("list-2")),
			}).WithSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) {
				spec.SecretRefs = append(spec.SecretRefs, corev1.LocalObjectReference{Name: "more"})
			}).Create().WaitApplied()

			names := []string{"yaml-1", "yaml-2", "json-1", "json-2", "list-1", "list-2", "yaml-br", "json-br"}
			Expect(b.Inventory()).To(HaveLen(len(names)))
			for _, name := range names {
				Expect(Target.ConfigMap(ns, name).Value()).To(Equal("1"), name)
			}
		})

		It("a Secret as soon as it is created or changed", func() {
			g := StartGraft(ns) // Its sync period is too long to explain a pass.
			b := DraftBundle(ns, "app").WithClass(g.Class).WithData(nil).Create().WaitReason("CannotReadSecret", "app")
			Expect(b.Applied()).To(is("False", "CannotReadSecret"))
			for _, value := range []string{"created", "changed"} {
				b.Update(ConfigMapYAML("a", value)).WaitApplied()
				Expect(Target.ConfigMap(ns, "a").Value()).To(Equal(value))
			}
		})

		It("all or nothing: broken input is located, and nothing is applied or pruned", func() {
			b := NewBundle(ns, "app", ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1")).WaitHealthy()
			before := len(Target.WritesBy(SharedUser, ns))

			b.UpdateData(map[string][]byte{
				"a.yaml": []byte(JoinManifests(ns, ConfigMapYAML("a", "2"), ConfigMapYAML("c", "2"))),
				"b.yaml": []byte("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\n  namespace: @broken\n"),
			}).WaitReason("DecodingFailed", "app", "b.yaml", "line 5")
			Expect(b.Applied()).To(is("False", "DecodingFailed"))
			// Longer than a prune waits for other claims.
			Consistently(func() int { return len(Target.WritesBy(SharedUser, ns)) }, "3s").Should(Equal(before))
			Expect(b.Inventory()).To(ConsistOf("ConfigMap/a", "ConfigMap/b"))

			b.Update(ConfigMapYAML("a", "2"), ConfigMapYAML("b", "2")).WaitApplied()
			Expect(Target.ConfigMap(ns, "b").Value()).To(Equal("2"))
		})
	})

	It("stamps and labels its objects, in the target only", func() {
		DraftBundle(ns, "app", DeploymentYAML("web", 1)).WithSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) {
			spec.InjectLabels = map[string]string{"team": "shop"}
		}).Create().WaitApplied()

		web := Target.Object("Deployment", ns, "web")
		Expect(web.Annotations()).To(And(
			HaveKeyWithValue("resources.gardener.cloud/origin", "e2e:"+ns+"/app"),
			HaveKeyWithValue("resources.gardener.cloud/description", Not(BeEmpty()))))
		injected := And(HaveKeyWithValue("team", "shop"), HaveKeyWithValue("resources.gardener.cloud/managed-by", "gardener"))
		Expect(web.Labels()).To(injected)
		Expect(web.Field("spec.template.metadata.labels")).To(injected)
		Expect(web.Field("spec.selector.matchLabels")).To(Equal(map[string]any{"app": "web"}))
		Expect(Source.Object("Deployment", ns, "web").Exists()).To(BeFalse())
	})

	It("updates in place, prunes what leaves it, and takes the rest when deleted", func() {
		bystander := Target.CreateObjects(ns, ConfigMapYAML("bystander", "1"))
		b := NewBundle(ns, "app", ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1")).WaitApplied()
		Expect(b.MR().Finalizers).To(ConsistOf("resources.gardener.cloud/gardener-resource-manager"))
		a := Target.ConfigMap(ns, "a")
		uid := a.UID()

		b.Update(ConfigMapYAML("a", "2")).WaitApplied()
		Expect(a.Value()).To(Equal("2"))
		Expect(a.UID()).To(Equal(uid))
		Expect(Target.ConfigMap(ns, "b").Exists()).To(BeFalse())
		Expect(b.Inventory()).To(ConsistOf("ConfigMap/a"))

		Source.Object("Secret", ns, "app").Delete() // Gardener's clients delete in this order.
		b.Remove()
		Expect(a.Exists()).To(BeFalse())
		Expect(bystander.Exists()).To(BeTrue())
	})

	It("adopts an unstamped object", func() {
		a := Target.CreateObjects(ns, ConfigMapYAML("a", "by hand"))
		uid := a.UID()
		b := NewBundle(ns, "app", ConfigMapYAML("a", "bundled")).WaitApplied()
		Expect(a.UID()).To(Equal(uid))
		Expect(a.Value()).To(Equal("bundled"))
		Expect(a.Stamp()).To(Equal(b.Origin()))
	})

	It("reports another's object as a conflict, applies the rest, and never touches it", func() {
		owner := NewBundle(ns, "owner", ConfigMapYAML("a", "theirs")).WaitApplied()
		a := Target.ConfigMap(ns, "a")
		untouched := a.Get()

		b := NewBundle(ns, "app", ConfigMapYAML("a", "ours"), ConfigMapYAML("b", "ours")).WaitReason("ApplyFailed", ns+"/a", ns+"/owner")
		Expect(b.Applied()).To(is("False", "ApplyFailed"))
		Expect(Target.ConfigMap(ns, "b").Stamp()).To(Equal(b.Origin()))
		b.Remove()
		Expect(a.Get()).To(Equal(untouched))
		Expect(a.Stamp()).To(Equal(owner.Origin()))
	})

	It("deletes only what is both listed and stamped", func() {
		g := StartGraft(ns)
		b := g.NewBundle(ns, "app", ConfigMapYAML("ours", "1"), ConfigMapYAML("taken", "1"), ConfigMapYAML("unstamped", "1")).WaitApplied()
		g.Kill() // Or it would repair the stamps.
		Target.ConfigMap(ns, "taken").Annotate(resourcesv1alpha1.Origin, "elsewhere:shop/db")
		Target.ConfigMap(ns, "unstamped").Annotate(resourcesv1alpha1.Origin, "")
		Target.CreateObjects(ns, AnnotatedYAML(ConfigMapYAML("copy", "1"), resourcesv1alpha1.Origin, b.Origin()))

		b.Delete()
		g.Restart()
		b.WaitGone()
		Expect(Target.ConfigMap(ns, "ours").Exists()).To(BeFalse())
		for _, name := range []string{"taken", "unstamped", "copy"} {
			Expect(Target.ConfigMap(ns, name).Exists()).To(BeTrue(), name)
		}
	})

	DescribeTable("releases an object instead of deleting it",
		func(annotation string, letGo func(*Bundle)) {
			manifest := ConfigMapYAML("a", "1")
			if annotation != "" {
				manifest = AnnotatedYAML(manifest, annotation, "true")
			}
			b := NewBundle(ns, "app", manifest).WaitApplied()
			a := Target.ConfigMap(ns, "a")
			uid := a.UID()

			letGo(b)
			Expect(b.Inventory()).To(BeEmpty())
			Expect(a.UID()).To(Equal(uid))
			Expect(a.Value()).To(Equal("1"))
			Expect(a.Annotations()).NotTo(Or(HaveKey(resourcesv1alpha1.Origin), HaveKey(resourcesv1alpha1.Description)))
		},
		Entry("with keepObjects", "", func(b *Bundle) {
			b.Patch(`{spec: {keepObjects: true}}`)
			b.Remove()
		}),
		Entry("with keep-object, on deletion", "resources.gardener.cloud/keep-object", (*Bundle).Remove),
		Entry("with keep-object, on a prune", "resources.gardener.cloud/keep-object", func(b *Bundle) { b.Update().WaitApplied() }),
		Entry("with mode Ignore", "", func(b *Bundle) {
			b.Update(AnnotatedYAML(ConfigMapYAML("a", "2"), "resources.gardener.cloud/mode", "Ignore")).WaitApplied()
		}),
	)

	It("follows a Deployment through a rollout and a deletion in its three conditions", func() {
		b := NewBundle(ns, "app", DeploymentYAML("web", 0)).WaitApplied()
		web := Target.Object("Deployment", ns, "web")
		Expect(b.Applied()).To(is("True", "ApplySucceeded"))
		Eventually(b.Healthy).Should(And(is("False", "DeploymentUnhealthy"), HaveField("Message", ContainSubstring("web"))))
		Eventually(b.Progressing).Should(is("True", "DeploymentProgressing"))

		web.MakeAvailable()
		Eventually(b.Healthy).Should(is("True", "ResourcesHealthy"))
		Eventually(b.Progressing).Should(is("False", "ResourcesRolledOut"))
		Source.Kubectl("wait", "-n", ns, "mr/app", "--for=condition=ResourcesHealthy", "--timeout=1m").OK()

		b.Update(DeploymentYAML("web", 1)).WaitApplied()
		Expect(b.Healthy().Status).NotTo(BeEquivalentTo("True"), "the earlier content's health must not linger")

		web.Patch(`{metadata: {finalizers: [example.com/hold]}}`)
		b.Delete()
		Eventually(b.Applied).Should(is("Progressing", "DeletionPending"))
		Eventually(b.Healthy).Should(is("False", "DeletionPending"))
		Eventually(b.Progressing).Should(is("True", "DeletionPending"))
		web.Patch(`{metadata: {finalizers: null}}`)
		b.WaitGone()
		Expect(web.Exists()).To(BeFalse())
	})
})
