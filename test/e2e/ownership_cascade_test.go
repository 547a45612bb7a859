package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

var _ = Describe("ownership of what a delete would take along", func() {
	const override = "graft.dev/cascade=allow"
	var ns string

	BeforeEach(func() { ns = newNamespace() })

	Describe("in a Namespace", func() {
		var inner string
		var namespace *object
		inside := func(manifest string) string { return joinManifests(inner, manifest) }

		BeforeEach(func() {
			inner = uniqueName("inner")
			namespace = target.object("Namespace", "", inner)
		})

		It("holds it for another bundle's object, a claim, and what a person or Helm made, and for nothing else", func() {
			b := newBundle(ns, "app", bareNamespaceYAML(inner), inside(configMapYAML("ours", "1"))).waitApplied()
			other := newBundle(ns, "other", inside(configMapYAML("theirs", "1"))).waitApplied()
			target.create(inner, configMapYAML("by-controller", "1"))
			byHand := []*object{
				target.create(inner, bareClaimYAML("data", "ReadWriteOnce")),
				target.createAs("kubectl-create", inner, configMapYAML("by-person", "1")),
				target.createAs("helm", inner, configMapYAML("by-helm", "1")),
				target.createAs("kubectl-create", inner, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: bare, namespace: $NS}}"),
			}

			b.update().waitReason("DeletionPending", "Namespace "+inner, inner+"/theirs", inner+"/data", inner+"/by-person", inner+"/by-helm", inner+"/bare", override)
			b.waitEvent("Held", "Namespace "+inner)
			Expect(b.applied().Message).NotTo(Or(ContainSubstring("/ours"), ContainSubstring("by-controller"), ContainSubstring("kube-root-ca")))
			Expect(namespace.terminating()).To(BeFalse())

			other.remove()
			for _, o := range byHand {
				o.delete()
			}
			b.waitApplied()
			Expect(namespace.exists()).To(BeFalse())
		})

		It("holds it for what the bundle itself still wants or has to keep", func() {
			kept := annotatedYAML(inside(configMapYAML("kept", "1")), resourcesv1alpha1.KeepObject, "true")
			b := newBundle(ns, "app", bareNamespaceYAML(inner), inside(configMapYAML("wanted", "1")), kept).waitApplied()
			b.update(inside(configMapYAML("wanted", "1"))).waitReason("DeletionPending", inner+"/wanted", inner+"/kept")
			Expect(namespace.terminating()).To(BeFalse())
		})

		It("holds it for an object that became another's during the prune", func() {
			g, relay := graftBehindRelay(ns)
			b := g.newBundle(ns, "app", bareNamespaceYAML(inner), inside(configMapYAML("taken", "1"))).waitApplied()
			raceFirstDelete(relay, b.delete, func() { target.configMap(inner, "taken").annotate(resourcesv1alpha1.Origin, strangerStamp) })
			b.waitReason("DeletionPending", inner+"/taken", override)
			Expect(namespace.terminating()).To(BeFalse())
		})

		It("holds it while the server is starting, and may list only some of its kinds", func() {
			g, relay := graftBehindRelay(ns)
			b := g.newBundle(ns, "app", bareNamespaceYAML(inner)).waitApplied()
			relay.SetHook(func(e *controlplane.Exchange) {
				if strings.HasPrefix(e.URI, "/readyz") {
					e.Fail(http.StatusInternalServerError)
				}
			})
			b.delete()
			b.waitReason("DeletionPending", "/readyz fails", override)
			Expect(namespace.terminating()).To(BeFalse())
		})

		It("holds it for a kind that cannot be listed", func() {
			g, relay := graftBehindRelay(ns)
			b := g.newBundle(ns, "app", bareNamespaceYAML(inner)).waitApplied()
			relay.SetHook(func(e *controlplane.Exchange) {
				if e.Resource == "secrets" {
					e.Fail(http.StatusForbidden)
				}
			})
			b.delete()
			b.waitReason("DeletionPending", "any Secret", "cannot be listed", override)
			Expect(namespace.terminating()).To(BeFalse())
		})
	})

	Describe("in a CustomResourceDefinition", func() {
		var group string
		var definition *object

		BeforeEach(func() {
			group = uniqueName("cascade") + ".example.com"
			definition = target.object("CustomResourceDefinition", "", "widgets."+group)
		})

		It("holds it for a user's instance, but not for an unstamped one with an owner", func() {
			b := newBundle(ns, "app", widgetCRDYAML(group), widgetYAML(group, "ours")).waitApplied()
			users := target.create(ns, widgetYAML(group, "users"))
			parent := target.create(ns, configMapYAML("parent", "1"))
			target.create(ns, widgetYAML(group, "child")).patch(
				fmt.Sprintf(`{metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: parent, uid: %s}]}}`, parent.uid()))
			intact := expectIntact(definition, users)

			b.delete()
			b.waitReason("DeletionPending", "Widget "+ns+"/users", override)
			Expect(b.applied().Message).NotTo(Or(ContainSubstring("/child"), ContainSubstring("/ours")))
			intact()

			users.delete()
			b.waitGone()
			Expect(definition.exists()).To(BeFalse())
		})

		It("lets a held delete go ahead once the ManagedResource allows it", func() {
			b := newBundle(ns, "app", widgetCRDYAML(group)).waitApplied()
			target.create(ns, widgetYAML(group, "users"))
			b.update().waitReason("DeletionPending", override)
			b.annotate("graft.dev/cascade", "allow")
			b.waitApplied()
			Expect(definition.exists()).To(BeFalse())
		})

		It("takes instances along where the flag or the manifest allows it, unless a manifest guards", func() {
			allowed, guarded := uniqueName("allowed")+".example.com", uniqueName("guarded")+".example.com"
			g := startGraft(ns, "--cascade=allow")
			bundles := map[string]*testBundle{
				group:   g.newBundle(ns, "by-flag", widgetCRDYAML(group)),
				allowed: newBundle(ns, "by-manifest", annotatedYAML(widgetCRDYAML(allowed), "graft.dev/cascade", "allow")),
				guarded: g.newBundle(ns, "guarded", annotatedYAML(widgetCRDYAML(guarded), "graft.dev/cascade", "guard")),
			}
			for group, b := range bundles {
				b.waitApplied()
				target.create(ns, widgetYAML(group, "users"))
				b.delete()
			}
			bundles[group].waitGone()
			bundles[allowed].waitGone()
			Expect(definition.exists() || target.object("CustomResourceDefinition", "", "widgets."+allowed).exists()).To(BeFalse())
			bundles[guarded].waitReason("DeletionPending", "Widget "+ns+"/users")
		})
	})
})

var _ = Describe("ownership in a delete-and-recreate", func() {
	const (
		binding = "apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\nmetadata: {name: a, namespace: $NS}\n" +
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: one}\n"
		job = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: a, namespace: $NS}\n" +
			"spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: one}]}}}\n"
	)
	var ns string
	recreatable := func(manifest string) string {
		return annotatedYAML(manifest, resourcesv1alpha1.DeleteOnInvalidUpdate, "true")
	}
	frozen := func(value string) string { return configMapYAML("a", value) + "immutable: true\n" }
	reselected := strings.ReplaceAll(deploymentYAML("a", 0), `{app: "a"}`, `{app: "b"}`)

	BeforeEach(func() { ns = newNamespace() })

	DescribeTable("replaces an object",
		func(kind, before, after string) {
			b := newBundle(ns, "app", recreatable(before)).waitApplied()
			o := target.object(kind, ns, "a")
			uid := o.uid()
			b.update(recreatable(after)).waitApplied().waitEvent("Recreated", kind+" "+ns+"/a")
			Expect(o.uid()).NotTo(Equal(uid))
			Expect(o.stamp()).To(Equal(b.origin()))
		},
		Entry("with a changed selector", "Deployment", deploymentYAML("a", 0), reselected),
		Entry("with a changed roleRef", "RoleBinding", binding, strings.Replace(binding, "name: one", "name: two", 1)),
		Entry("with a changed Job template", "Job", job, strings.Replace(job, "image: one", "image: two", 1)),
	)

	It("updates in place when an edit in between has made that valid", func() {
		g, relay := graftBehindRelay(ns)
		b := g.newBundle(ns, "app", recreatable(portServiceYAML("a", 80))).waitApplied()
		service := target.object("Service", ns, "a")
		uid := service.uid()

		var refused atomic.Bool
		isReadAfterRefusal := func(e *controlplane.Exchange) bool {
			if e.Verb == "update" && e.Resource == "services" && e.Forward() == http.StatusUnprocessableEntity {
				refused.Store(true)
			}
			return e.Verb == "get" && e.Resource == "services" && refused.Load()
		}
		raceFirst(relay, isReadAfterRefusal,
			func() {
				b.update(recreatable(mergedYAML(portServiceYAML("a", 80), "{spec: {type: ClusterIP, clusterIP: None}}")))
			},
			func() { service.patch("{spec: {type: ExternalName, externalName: db.invalid}}") })
		b.waitApplied()
		Expect([]any{service.uid(), service.field("spec.clusterIP")}).To(Equal([]any{uid, "None"}))
	})

	It("replaces an immutable ConfigMap without being asked", func() {
		newBundle(ns, "app", frozen("1")).waitApplied().update(frozen("2")).waitApplied()
		Expect(target.configMap(ns, "a").value()).To(Equal("2"))
	})

	DescribeTable("spares an object",
		func(kind string, prepare func(string) string, before, after, cause string) {
			b := newBundle(ns, "app", prepare(before)).waitApplied()
			intact := expectIntact(target.object(kind, ns, "a"))
			b.update(prepare(after)).waitReason("ApplyFailed", kind+" "+ns+"/a", cause)
			intact()
		},
		Entry("whose manifest does not ask for it", "Deployment", strings.Clone, deploymentYAML("a", 0), reselected, resourcesv1alpha1.DeleteOnInvalidUpdate),
		Entry("whose new port is out of range", "Service", recreatable, portServiceYAML("a", 80), portServiceYAML("a", 70000), "65535"),
		Entry("whose replacement is invalid too", "Deployment", recreatable, deploymentYAML("a", 0),
			strings.Replace(reselected, "replicas: 0", "replicas: -1", 1), "replacement would be refused"),
		Entry("that is to be kept", "ConfigMap", func(manifest string) string { return annotatedYAML(manifest, resourcesv1alpha1.KeepObject, "true") },
			frozen("1"), frozen("2"), resourcesv1alpha1.KeepObject),
		Entry("that is a claim", "PersistentVolumeClaim", recreatable, bareClaimYAML("a", "ReadWriteOnce"), bareClaimYAML("a", "ReadWriteMany"), "never recreated"),
	)
})
