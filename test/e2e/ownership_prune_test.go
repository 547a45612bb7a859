package e2e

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
)

var _ = Describe("ownership in a prune", func() {
	const invalidPort = 70000
	var ns string

	BeforeEach(func() { ns = newNamespace() })

	It("removes nothing for broken input, and everything for a bundle that is really empty", func() {
		second := manifestData(ns, []string{configMapYAML("c", "1")})
		source.putSecret(ns, "second", second)
		b := draftBundle(ns, "app", configMapYAML("a", "1"), configMapYAML("b", "1")).withSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) {
			spec.SecretRefs = append(spec.SecretRefs, corev1.LocalObjectReference{Name: "second"})
		}).create().waitApplied()
		intact := expectIntact(target.configMap(ns, "a"), target.configMap(ns, "b"), target.configMap(ns, "c"))
		before := b.mr().Status.Resources
		refused := func(reason string, words ...string) {
			GinkgoHelper()
			// A prune begins by marking entries, so an inventory that is as it was shows that none is on its way.
			Expect(b.waitReason(reason, words...).mr().Status.Resources).To(Equal(before))
		}

		b.update(configMapYAML("a", "1"), "kind: ConfigMap\nmetadata: {name: [b\n")
		refused("DecodingFailed", "objects.yaml", "line")

		var packed bytes.Buffer
		writer := brotli.NewWriter(&packed)
		must(writer.Write(b.data["objects.yaml"]))
		Expect(writer.Close()).To(Succeed())
		b.updateData(map[string][]byte{"cut.yaml.br": packed.Bytes()[:packed.Len()-8]})
		refused("DecodingFailed", "cut.yaml.br")

		source.object("Secret", ns, "second").delete()
		b.updateData(b.data)
		refused("CannotReadSecret", "second")
		intact()

		b.update()
		source.putSecret(ns, "second", nil)
		Expect(b.waitApplied().inventory()).To(BeEmpty())
		Expect(deletesBy(sharedUser, ns)).To(ConsistOf("configmaps/a", "configmaps/b", "configmaps/c"))
	})

	It("leaves nothing of a bundle that was never applied in full", func() {
		b := newBundle(ns, "app", configMapYAML("good", "1"), portServiceYAML("bad", invalidPort)).waitReason("ApplyFailed", "Service "+ns+"/bad")
		Expect(target.configMap(ns, "good").exists()).To(BeTrue())
		b.remove()
		Expect(target.configMap(ns, "good").exists()).To(BeFalse())
	})

	It("leaves nothing of a bundle whose controller was killed half-way", func() {
		g, relay := graftBehindRelay(ns)
		process := g.Graft
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.IsWrite() && e.Resource == "services" {
				e.Forward()
				process.Kill()
			}
		})
		b := g.newBundle(ns, "app", configMapYAML("a", "1"), portServiceYAML("web", 80), deploymentYAML("web", 0))
		Eventually(process.Exited()).Should(BeClosed())
		relay.SetHook(nil)
		made := []*object{target.configMap(ns, "a"), target.object("Service", ns, "web")}
		Expect(made).To(HaveEach(WithTransform((*object).exists, BeTrue())))
		Expect(target.object("Deployment", ns, "web").exists()).To(BeFalse())

		source.object("Secret", ns, "app").delete()
		b.delete()
		g.restart()
		b.waitGone()
		Expect(made).To(HaveEach(WithTransform((*object).exists, BeFalse())))
	})

	It("keeps an object until its successor exists", func() {
		b := newBundle(ns, "app", portServiceYAML("old", 80)).waitApplied()
		old := target.object("Service", ns, "old")
		intact := expectIntact(old)
		b.update(portServiceYAML("new", invalidPort)).waitReason("ApplyFailed", "Service "+ns+"/new")
		// The prune has had its look once the condition no longer announces it.
		Eventually(b.applied).Should(HaveField("Message", Not(ContainSubstring("/old"))))
		intact()
		Expect(b.inventory()).To(ConsistOf("Service/old", "Service/new"))

		b.update(portServiceYAML("new", 80)).waitApplied()
		Expect(old.exists()).To(BeFalse())
	})

	It("keeps, reports and retries an object whose delete is refused", func() {
		g, relay := graftBehindRelay(ns)
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Verb == "delete" {
				e.Fail(http.StatusForbidden)
			}
		})
		b := g.newBundle(ns, "app", configMapYAML("a", "1")).waitApplied()
		b.update().waitReason("DeletionPending", "ConfigMap "+ns+"/a was not deleted")
		Expect(b.inventory()).To(ConsistOf("ConfigMap/a"))

		relay.SetHook(nil)
		Expect(b.waitApplied().inventory()).To(BeEmpty())
		Expect(target.configMap(ns, "a").exists()).To(BeFalse())
	})

	It("keeps and reports an object that hangs on a finalizer, and applies other changes meanwhile", func() {
		b := newBundle(ns, "app", configMapYAML("hangs", "1"), configMapYAML("changes", "1")).waitApplied()
		hangs := target.configMap(ns, "hangs")
		hangs.patch(holdFinalizer)
		b.update(configMapYAML("changes", "1")).waitReason("DeletionPending", "hangs", "example.com/hold")
		b.update(configMapYAML("changes", "2"))
		Eventually(target.configMap(ns, "changes").value).Should(Equal("2"))
		Expect(b.inventory()).To(ContainElement("ConfigMap/hangs"))

		hangs.patch(noFinalizers)
		Expect(b.waitApplied().inventory()).To(ConsistOf("ConfigMap/changes"))
	})

	It("spares the claims of a StatefulSet that turns out to be another's", func() {
		g, relay := graftBehindRelay(ns)
		b := draftBundle(ns, "app", strings.Replace(deploymentYAML("db", 0), "Deployment", "StatefulSet", 1)+
			"  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]\n")
		b.withClass(g.class).withSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) { spec.DeletePersistentVolumeClaims = new(true) }).create().waitApplied()
		statefulSet, claim := target.object("StatefulSet", ns, "db"), target.create(ns, bareClaimYAML("data-db-0", "ReadWriteOnce"))
		claim.patch(`{metadata: {labels: {app: db}}}`)
		intact := expectIntact(statefulSet, claim)

		raceFirstDelete(relay, b.delete, func() { statefulSet.annotate(resourcesv1alpha1.Origin, strangerStamp) })
		b.waitGone()
		intact()
	})

	It("makes way for a renamed Service that keeps its node port", func() {
		service := "apiVersion: v1\nkind: Service\nmetadata: {name: %s, namespace: $NS}\nspec: {type: NodePort, ports: [{port: 80, nodePort: %d}]}\n"
		b := newBundle(ns, "app", strings.Replace(fmt.Sprintf(service, "old", 0), ", nodePort: 0", "", 1)).waitApplied()
		port := target.object("Service", ns, "old").field("spec.ports.0.nodePort")
		Expect(b.update(fmt.Sprintf(service, "new", port)).waitApplied().inventory()).To(ConsistOf("Service/new"))
		Expect(target.object("Service", ns, "new").field("spec.ports.0.nodePort")).To(Equal(port))
	})

	It("removes a dropped webhook configuration that makes applies fail", func() {
		name := uniqueName("hook")
		b := newBundle(ns, "app", fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %s}
webhooks:
- name: absent.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: $NS, name: absent}}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
`, name)).waitApplied()
		Eventually(func() error {
			return target.Create(ctx, target.configMap(ns, "probe").stub(), client.DryRunAll)
		}).Should(MatchError(ContainSubstring("absent.example.com")))

		Expect(b.update(configMapYAML("a", "1")).waitApplied().inventory()).To(ConsistOf("ConfigMap/a"))
		Expect(target.object("ValidatingWebhookConfiguration", "", name).exists()).To(BeFalse())
	})

	It("deletes an instance while its operator still runs, with the Secret gone", func() {
		group := uniqueName("operator") + ".example.com"
		b := newBundle(ns, "app", widgetCRDYAML(group), configMapYAML("settings", "1"), deploymentYAML("operator", 0), widgetYAML(group, "a")).waitApplied()
		instance, definition := target.object(group+"/v1/Widget", ns, "a"), target.object("CustomResourceDefinition", "", "widgets."+group)
		instance.patch(holdFinalizer)
		intact := expectIntact(definition, target.configMap(ns, "settings"), target.object("Deployment", ns, "operator"))

		source.object("Secret", ns, "app").delete()
		b.delete()
		b.waitReason("DeletionPending", "Widget", "example.com/hold")
		intact()

		instance.patch(noFinalizers)
		b.waitGone()
		Expect(deletesBy(sharedUser, ns)).To(Equal([]string{"widgets/a", "deployments/operator", "configmaps/settings"}))
		Expect(definition.exists()).To(BeFalse())
	})

	DescribeTable("comes before the apply with prune=first", func(how policyCase) {
		b, user := how.draft(ns, "prune", "first", "last", configMapYAML("old", "1"))
		b.create().waitApplied().update(configMapYAML("new", "1")).waitApplied()
		Eventually(func() []string {
			var order []string
			for _, r := range target.writes(user, ns) {
				order = append(order, r.Verb+" "+r.Name)
			}
			return slices.Compact(order)
		}).Should(Equal([]string{"patch old", "delete old", "patch new"}))
	}, policyEntries(policyByFlag, policyOnResource))

	DescribeTable("is held past the prune-limit until that is raised, which a deletion is not", func(how policyCase) {
		b, user := how.draft(ns, "prune-limit", "1", "none", configMapYAML("a", "1"), configMapYAML("b", "1"), configMapYAML("c", "1"), configMapYAML("d", "1"))
		b.create().waitApplied().update(configMapYAML("a", "2"), configMapYAML("b", "1"))
		b.waitReason("DeletionPending", "deletes 2 of 4", "graft.dev/prune-limit").waitEvent("Held", "prune-limit")
		Expect(target.configMap(ns, "a").value()).To(Equal("2"))
		Expect(deletesBy(user, ns)).To(BeEmpty())

		b.annotate("graft.dev/prune-limit", "50%")
		Expect(b.waitApplied().inventory()).To(ConsistOf("ConfigMap/a", "ConfigMap/b"))
		b.remove()
		Eventually(deletesBy).WithArguments(user, ns).Should(HaveLen(4))
	}, policyEntries(policyByFlag, policyOnResource))

	It("sums up the Events of a large prune", func() {
		var manifests []string
		for i := range 25 {
			manifests = append(manifests, configMapYAML(fmt.Sprint("c", i), "1"))
		}
		b := newBundle(ns, "app", manifests...).waitApplied().update().waitApplied()
		b.waitEvent("Deleted", "5 more objects")
		Eventually(b.events).Should(HaveLen(21))
	})

	It("lets a ManagedResource with keepObjects go while its target is down", func() {
		g, relay := graftBehindRelay(ns)
		b := g.newBundle(ns, "app", configMapYAML("a", "1")).waitApplied()
		relay.Stop()
		b.delete()
		b.waitReason("DeletionPending", "cannot reach")
		b.patch(`{spec: {keepObjects: true}}`)
		b.waitGone()
		b.waitEvent("Abandoned", "ConfigMap "+ns+"/a")
		Expect(target.configMap(ns, "a").exists()).To(BeTrue())
	})
})
