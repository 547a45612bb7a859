package ownership

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("ownership in a prune", func() {
	const invalidPort = 70000
	var ns string

	BeforeEach(func() { ns = NewNamespace() })

	It("removes nothing for broken input, and everything for a bundle that is really empty", func() {
		second := ManifestData(ns, []string{ConfigMapYAML("c", "1")})
		Source.PutSecret(ns, "second", second)
		b := DraftBundle(ns, "app", ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1")).WithSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) {
			spec.SecretRefs = append(spec.SecretRefs, corev1.LocalObjectReference{Name: "second"})
		}).Create().WaitApplied()
		intact := ExpectIntact(Target.ConfigMap(ns, "a"), Target.ConfigMap(ns, "b"), Target.ConfigMap(ns, "c"))
		before := b.MR().Status.Resources
		refused := func(reason string, words ...string) {
			GinkgoHelper()
			// A prune begins by marking entries, so an inventory that is as it was shows that none is on its way.
			Expect(b.WaitReason(reason, words...).MR().Status.Resources).To(Equal(before))
		}

		b.Update(ConfigMapYAML("a", "1"), "kind: ConfigMap\nmetadata: {name: [b\n")
		refused("DecodingFailed", "objects.yaml", "line")

		var packed bytes.Buffer
		writer := brotli.NewWriter(&packed)
		Must(writer.Write(b.Data["objects.yaml"]))
		Expect(writer.Close()).To(Succeed())
		b.UpdateData(map[string][]byte{"cut.yaml.br": packed.Bytes()[:packed.Len()-8]})
		refused("DecodingFailed", "cut.yaml.br")

		Source.Object("Secret", ns, "second").Delete()
		b.UpdateData(b.Data)
		refused("CannotReadSecret", "second")
		intact()

		b.Update()
		Source.PutSecret(ns, "second", nil)
		Expect(b.WaitApplied().Inventory()).To(BeEmpty())
		Expect(DeletesBy(SharedUser, ns)).To(ConsistOf("configmaps/a", "configmaps/b", "configmaps/c"))
	})

	It("leaves nothing of a bundle that was never applied in full", func() {
		b := NewBundle(ns, "app", ConfigMapYAML("good", "1"), PortServiceYAML("bad", invalidPort)).WaitReason("ApplyFailed", "Service "+ns+"/bad")
		Expect(Target.ConfigMap(ns, "good").Exists()).To(BeTrue())
		b.Remove()
		Expect(Target.ConfigMap(ns, "good").Exists()).To(BeFalse())
	})

	It("leaves nothing of a bundle whose controller was killed half-way", func() {
		g, relay := GraftBehindRelay(ns)
		process := g.Graft
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.IsWrite() && e.Resource == "services" {
				e.Forward()
				process.Kill()
			}
		})
		b := g.NewBundle(ns, "app", ConfigMapYAML("a", "1"), PortServiceYAML("web", 80), DeploymentYAML("web", 0))
		Eventually(process.Exited()).Should(BeClosed())
		relay.SetHook(nil)
		made := []*Object{Target.ConfigMap(ns, "a"), Target.Object("Service", ns, "web")}
		Expect(made).To(HaveEach(WithTransform((*Object).Exists, BeTrue())))
		Expect(Target.Object("Deployment", ns, "web").Exists()).To(BeFalse())

		Source.Object("Secret", ns, "app").Delete()
		b.Delete()
		g.Restart()
		b.WaitGone()
		Expect(made).To(HaveEach(WithTransform((*Object).Exists, BeFalse())))
	})

	It("keeps an object until its successor exists", func() {
		b := NewBundle(ns, "app", PortServiceYAML("old", 80)).WaitApplied()
		old := Target.Object("Service", ns, "old")
		intact := ExpectIntact(old)
		b.Update(PortServiceYAML("new", invalidPort)).WaitReason("ApplyFailed", "Service "+ns+"/new")
		// The prune has had its look once the condition no longer announces it.
		Eventually(b.Applied).Should(HaveField("Message", Not(ContainSubstring("/old"))))
		intact()
		Expect(b.Inventory()).To(ConsistOf("Service/old", "Service/new"))

		b.Update(PortServiceYAML("new", 80)).WaitApplied()
		Expect(old.Exists()).To(BeFalse())
	})

	It("keeps, reports and retries an object whose delete is refused", func() {
		g, relay := GraftBehindRelay(ns)
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Verb == "delete" {
				e.Fail(http.StatusForbidden)
			}
		})
		b := g.NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitApplied()
		b.Update().WaitReason("DeletionPending", "ConfigMap "+ns+"/a was not deleted")
		Expect(b.Inventory()).To(ConsistOf("ConfigMap/a"))

		relay.SetHook(nil)
		Expect(b.WaitApplied().Inventory()).To(BeEmpty())
		Expect(Target.ConfigMap(ns, "a").Exists()).To(BeFalse())
	})

	It("keeps and reports an object that hangs on a finalizer, and applies other changes meanwhile", func() {
		b := NewBundle(ns, "app", ConfigMapYAML("hangs", "1"), ConfigMapYAML("changes", "1")).WaitApplied()
		hangs := Target.ConfigMap(ns, "hangs")
		hangs.Patch(HoldFinalizer)
		b.Update(ConfigMapYAML("changes", "1")).WaitReason("DeletionPending", "hangs", "example.com/hold")
		b.Update(ConfigMapYAML("changes", "2"))
		Eventually(Target.ConfigMap(ns, "changes").Value).Should(Equal("2"))
		Expect(b.Inventory()).To(ContainElement("ConfigMap/hangs"))

		hangs.Patch(NoFinalizers)
		Expect(b.WaitApplied().Inventory()).To(ConsistOf("ConfigMap/changes"))
	})

	It("spares the claims of a StatefulSet that turns out to be another's", func() {
		g, relay := GraftBehindRelay(ns)
		b := DraftBundle(ns, "app", MergedYAML(YAMLOf(DeploymentManifest("db", 0).WithKind("StatefulSet")), ClaimTemplates))
		b.WithClass(g.Class).WithSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) { spec.DeletePersistentVolumeClaims = new(true) }).Create().WaitApplied()
		statefulSet, claim := Target.Object("StatefulSet", ns, "db"), Target.CreateObjects(ns, BareClaimYAML("data-db-0", "ReadWriteOnce"))
		claim.Patch(`{metadata: {labels: {app: db}}}`)
		intact := ExpectIntact(statefulSet, claim)

		RaceFirstDelete(relay, b.Delete, func() { statefulSet.Annotate(resourcesv1alpha1.Origin, StrangerStamp) })
		b.WaitGone()
		intact()
	})

	It("makes way for a renamed Service that keeps its node port", func() {
		service := "apiVersion: v1\nkind: Service\nmetadata: {name: %s, namespace: $NS}\nspec: {type: NodePort, ports: [{port: 80, nodePort: %d}]}\n"
		b := NewBundle(ns, "app", strings.Replace(fmt.Sprintf(service, "old", 0), ", nodePort: 0", "", 1)).WaitApplied()
		port := Target.Object("Service", ns, "old").Field("spec.ports.0.nodePort")
		Expect(b.Update(fmt.Sprintf(service, "new", port)).WaitApplied().Inventory()).To(ConsistOf("Service/new"))
		Expect(Target.Object("Service", ns, "new").Field("spec.ports.0.nodePort")).To(Equal(port))
	})

	It("removes a dropped webhook configuration that makes applies fail", func() {
		name := UniqueName("hook")
		b := NewBundle(ns, "app", fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %s}
webhooks:
- name: absent.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: $NS, name: absent}}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
`, name)).WaitApplied()
		Eventually(func() error {
			return Target.Create(Ctx, Target.ConfigMap(ns, "probe").Stub(), client.DryRunAll)
		}).Should(MatchError(ContainSubstring("absent.example.com")))

		Expect(b.Update(ConfigMapYAML("a", "1")).WaitApplied().Inventory()).To(ConsistOf("ConfigMap/a"))
		Expect(Target.Object("ValidatingWebhookConfiguration", "", name).Exists()).To(BeFalse())
	})

	It("deletes an instance while its operator still runs, with the Secret gone", func() {
		group := UniqueName("operator") + ".example.com"
		b := NewBundle(ns, "app", WidgetCRDYAML(group), ConfigMapYAML("settings", "1"), DeploymentYAML("operator", 0), WidgetYAML(group, "a")).WaitApplied()
		instance, definition := Target.Object(group+"/v1/Widget", ns, "a"), Target.Object("CustomResourceDefinition", "", "widgets."+group)
		instance.Patch(HoldFinalizer)
		intact := ExpectIntact(definition, Target.ConfigMap(ns, "settings"), Target.Object("Deployment", ns, "operator"))

		Source.Object("Secret", ns, "app").Delete()
		b.Delete()
		b.WaitReason("DeletionPending", "Widget", "example.com/hold")
		intact()

		instance.Patch(NoFinalizers)
		b.WaitGone()
		Expect(DeletesBy(SharedUser, ns)).To(Equal([]string{"widgets/a", "deployments/operator", "configmaps/settings"}))
		Expect(definition.Exists()).To(BeFalse())
	})

	DescribeTable("comes before the apply with prune=first", func(how policyCase) {
		b, user := how.draft(ns, "prune", "first", "last", ConfigMapYAML("old", "1"))
		b.Create().WaitApplied().Update(ConfigMapYAML("new", "1")).WaitApplied()
		Eventually(func() []string {
			var order []string
			for _, r := range Target.WritesBy(user, ns) {
				order = append(order, r.Verb+" "+r.Name)
			}
			return slices.Compact(order)
		}).Should(Equal([]string{"patch old", "delete old", "patch new"}))
	}, policyEntries(policyByFlag, policyOnResource))

	DescribeTable("is held past the prune-limit until that is raised, which a deletion is not", func(how policyCase) {
		b, user := how.draft(ns, "prune-limit", "1", "none", ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1"), ConfigMapYAML("c", "1"), ConfigMapYAML("d", "1"))
		b.Create().WaitApplied().Update(ConfigMapYAML("a", "2"), ConfigMapYAML("b", "1"))
		b.WaitReason("DeletionPending", "deletes 2 of 4", "graft.dev/prune-limit").WaitEvent("Held", "prune-limit")
		Expect(Target.ConfigMap(ns, "a").Value()).To(Equal("2"))
		Expect(DeletesBy(user, ns)).To(BeEmpty())

		b.Annotate("graft.dev/prune-limit", "50%")
		Expect(b.WaitApplied().Inventory()).To(ConsistOf("ConfigMap/a", "ConfigMap/b"))
		b.Remove()
		Eventually(DeletesBy).WithArguments(user, ns).Should(HaveLen(4))
	}, policyEntries(policyByFlag, policyOnResource))

	It("sums up the Events of a large prune", func() {
		var manifests []string
		for i := range 25 {
			manifests = append(manifests, ConfigMapYAML(fmt.Sprint("c", i), "1"))
		}
		b := NewBundle(ns, "app", manifests...).WaitApplied().Update().WaitApplied()
		b.WaitEvent("Deleted", "5 more objects")
		Eventually(b.Events).Should(HaveLen(21))
	})

	It("lets a ManagedResource with keepObjects go while its target is down", func() {
		g, relay := GraftBehindRelay(ns)
		b := g.NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitApplied()
		relay.Stop()
		b.Delete()
		b.WaitReason("DeletionPending", "cannot reach")
		b.Patch(`{spec: {keepObjects: true}}`)
		b.WaitGone()
		b.WaitEvent("Abandoned", "ConfigMap "+ns+"/a")
		Expect(Target.ConfigMap(ns, "a").Exists()).To(BeTrue())
	})
})
