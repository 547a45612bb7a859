package ownership

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("ownership of what a delete would take along", func() {
	const override = "graft.dev/cascade=allow"
	var ns string

	BeforeEach(func() { ns = NewNamespace() })

	Describe("in a Namespace", func() {
		var inner string
		var namespace *Object
		inside := func(manifest string) string { return JoinManifests(inner, manifest) }

		BeforeEach(func() {
			inner = UniqueName("inner")
			namespace = Target.Object("Namespace", "", inner)
		})

		It("holds it for another bundle's object, a claim, and what a person or Helm made, and for nothing else", func() {
			b := NewBundle(ns, "app", BareNamespaceYAML(inner), inside(ConfigMapYAML("ours", "1"))).WaitApplied()
			other := NewBundle(ns, "other", inside(ConfigMapYAML("theirs", "1"))).WaitApplied()
			Target.CreateObjects(inner, ConfigMapYAML("by-controller", "1"))
			byHand := []*Object{
				Target.CreateObjects(inner, BareClaimYAML("data", "ReadWriteOnce")),
				Target.CreateObjectsAs("kubectl-create", inner, ConfigMapYAML("by-person", "1")),
				Target.CreateObjectsAs("helm", inner, ConfigMapYAML("by-helm", "1")),
				Target.CreateObjectsAs("kubectl-create", inner, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: bare, namespace: $NS}}"),
			}

			b.Update().WaitReason("DeletionPending", "Namespace "+inner, inner+"/theirs", inner+"/data", inner+"/by-person", inner+"/by-helm", inner+"/bare", override)
			b.WaitEvent("Held", "Namespace "+inner)
			Expect(b.Applied().Message).NotTo(Or(ContainSubstring("/ours"), ContainSubstring("by-controller"), ContainSubstring("kube-root-ca")))
			Expect(namespace.Terminating()).To(BeFalse())

			other.Remove()
			for _, o := range byHand {
				o.Delete()
			}
			b.WaitApplied()
			Expect(namespace.Exists()).To(BeFalse())
		})

		It("holds it for what the bundle itself still wants or has to keep", func() {
			kept := AnnotatedYAML(inside(ConfigMapYAML("kept", "1")), resourcesv1alpha1.KeepObject, "true")
			b := NewBundle(ns, "app", BareNamespaceYAML(inner), inside(ConfigMapYAML("wanted", "1")), kept).WaitApplied()
			b.Update(inside(ConfigMapYAML("wanted", "1"))).WaitReason("DeletionPending", inner+"/wanted", inner+"/kept")
			Expect(namespace.Terminating()).To(BeFalse())
		})

		It("holds it for an object that became another's during the prune", func() {
			g, relay := GraftBehindRelay(ns)
			b := g.NewBundle(ns, "app", BareNamespaceYAML(inner), inside(ConfigMapYAML("taken", "1"))).WaitApplied()
			RaceFirstDelete(relay, b.Delete, func() { Target.ConfigMap(inner, "taken").Annotate(resourcesv1alpha1.Origin, StrangerStamp) })
			b.WaitReason("DeletionPending", inner+"/taken", override)
			Expect(namespace.Terminating()).To(BeFalse())
		})

		It("holds it while the server is starting, and may list only some of its kinds", func() {
			g, relay := GraftBehindRelay(ns)
			b := g.NewBundle(ns, "app", BareNamespaceYAML(inner)).WaitApplied()
			relay.SetHook(func(e *controlplane.Exchange) {
				if strings.HasPrefix(e.URI, "/readyz") {
					e.Fail(http.StatusInternalServerError)
				}
			})
			b.Delete()
			b.WaitReason("DeletionPending", "/readyz fails", override)
			Expect(namespace.Terminating()).To(BeFalse())
		})

		It("holds it for a kind that cannot be listed", func() {
			g, relay := GraftBehindRelay(ns)
			b := g.NewBundle(ns, "app", BareNamespaceYAML(inner)).WaitApplied()
			relay.SetHook(func(e *controlplane.Exchange) {
				if e.Resource == "secrets" {
					e.Fail(http.StatusForbidden)
				}
			})
			b.Delete()
			b.WaitReason("DeletionPending", "any Secret", "cannot be listed", override)
			Expect(namespace.Terminating()).To(BeFalse())
		})
	})

	Describe("in a CustomResourceDefinition", func() {
		var group string
		var definition *Object

		BeforeEach(func() {
			group = UniqueName("cascade") + ".example.com"
			definition = Target.Object("CustomResourceDefinition", "", "widgets."+group)
		})

		It("holds it for a user's instance, but not for an unstamped one with an owner", func() {
			b := NewBundle(ns, "app", WidgetCRDYAML(group), WidgetYAML(group, "ours")).WaitApplied()
			users := Target.CreateObjects(ns, WidgetYAML(group, "users"))
			parent := Target.CreateObjects(ns, ConfigMapYAML("parent", "1"))
			Target.CreateObjects(ns, WidgetYAML(group, "child")).Patch(
				fmt.Sprintf(`{metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: parent, uid: %s}]}}`, parent.UID()))
			intact := ExpectIntact(definition, users)

			b.Delete()
			b.WaitReason("DeletionPending", "Widget "+ns+"/users", override)
			Expect(b.Applied().Message).NotTo(Or(ContainSubstring("/child"), ContainSubstring("/ours")))
			intact()

			users.Delete()
			b.WaitGone()
			Expect(definition.Exists()).To(BeFalse())
		})

		It("lets a held delete go ahead once the ManagedResource allows it", func() {
			b := NewBundle(ns, "app", WidgetCRDYAML(group)).WaitApplied()
			Target.CreateObjects(ns, WidgetYAML(group, "users"))
			b.Update().WaitReason("DeletionPending", override)
			b.Annotate("graft.dev/cascade", "allow")
			b.WaitApplied()
			Expect(definition.Exists()).To(BeFalse())
		})

		It("takes instances along where the flag or the manifest allows it, unless a manifest guards", func() {
			allowed, guarded := UniqueName("allowed")+".example.com", UniqueName("guarded")+".example.com"
			g := StartGraft(ns, "--cascade=allow")
			bundles := map[string]*Bundle{
				group:   g.NewBundle(ns, "by-flag", WidgetCRDYAML(group)),
				allowed: NewBundle(ns, "by-manifest", AnnotatedYAML(WidgetCRDYAML(allowed), "graft.dev/cascade", "allow")),
				guarded: g.NewBundle(ns, "guarded", AnnotatedYAML(WidgetCRDYAML(guarded), "graft.dev/cascade", "guard")),
			}
			for group, b := range bundles {
				b.WaitApplied()
				Target.CreateObjects(ns, WidgetYAML(group, "users"))
				b.Delete()
			}
			bundles[group].WaitGone()
			bundles[allowed].WaitGone()
			Expect(definition.Exists() || Target.Object("CustomResourceDefinition", "", "widgets."+allowed).Exists()).To(BeFalse())
			bundles[guarded].WaitReason("DeletionPending", "Widget "+ns+"/users")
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
		return AnnotatedYAML(manifest, resourcesv1alpha1.DeleteOnInvalidUpdate, "true")
	}
	frozen := func(value string) string { return ConfigMapYAML("a", value) + "immutable: true\n" }
	reselected := strings.ReplaceAll(DeploymentYAML("a", 0), "app: a", "app: b")

	BeforeEach(func() { ns = NewNamespace() })

	DescribeTable("replaces an object",
		func(kind, before, after string) {
			b := NewBundle(ns, "app", recreatable(before)).WaitApplied()
			o := Target.Object(kind, ns, "a")
			uid := o.UID()
			b.Update(recreatable(after)).WaitApplied().WaitEvent("Recreated", kind+" "+ns+"/a")
			Expect(o.UID()).NotTo(Equal(uid))
			Expect(o.Stamp()).To(Equal(b.Origin()))
		},
		Entry("with a changed selector", "Deployment", DeploymentYAML("a", 0), reselected),
		Entry("with a changed roleRef", "RoleBinding", binding, strings.Replace(binding, "name: one", "name: two", 1)),
		Entry("with a changed Job template", "Job", job, strings.Replace(job, "image: one", "image: two", 1)),
	)

	It("updates in place when an edit in between has made that valid", func() {
		g, relay := GraftBehindRelay(ns)
		b := g.NewBundle(ns, "app", recreatable(PortServiceYAML("a", 80))).WaitApplied()
		service := Target.Object("Service", ns, "a")
		uid := service.UID()

		var refused atomic.Bool
		isReadAfterRefusal := func(e *controlplane.Exchange) bool {
			if e.Verb == "update" && e.Resource == "services" && e.Forward() == http.StatusUnprocessableEntity {
				refused.Store(true)
			}
			return e.Verb == "get" && e.Resource == "services" && refused.Load()
		}
		RaceFirst(relay, isReadAfterRefusal,
			func() {
				b.Update(recreatable(MergedYAML(PortServiceYAML("a", 80), "{spec: {type: ClusterIP, clusterIP: None}}")))
			},
			func() { service.Patch("{spec: {type: ExternalName, externalName: db.invalid}}") })
		b.WaitApplied()
		Expect([]any{service.UID(), service.Field("spec.clusterIP")}).To(Equal([]any{uid, "None"}))
	})

	It("replaces an immutable ConfigMap without being asked", func() {
		NewBundle(ns, "app", frozen("1")).WaitApplied().Update(frozen("2")).WaitApplied()
		Expect(Target.ConfigMap(ns, "a").Value()).To(Equal("2"))
	})

	DescribeTable("spares an object",
		func(kind string, prepare func(string) string, before, after, cause string) {
			b := NewBundle(ns, "app", prepare(before)).WaitApplied()
			intact := ExpectIntact(Target.Object(kind, ns, "a"))
			b.Update(prepare(after)).WaitReason("ApplyFailed", kind+" "+ns+"/a", cause)
			intact()
		},
		Entry("whose manifest does not ask for it", "Deployment", strings.Clone, DeploymentYAML("a", 0), reselected, resourcesv1alpha1.DeleteOnInvalidUpdate),
		Entry("whose new port is out of range", "Service", recreatable, PortServiceYAML("a", 80), PortServiceYAML("a", 70000), "65535"),
		Entry("whose replacement is invalid too", "Deployment", recreatable, DeploymentYAML("a", 0),
			strings.Replace(reselected, "replicas: 0", "replicas: -1", 1), "replacement would be refused"),
		Entry("that is to be kept", "ConfigMap", func(manifest string) string { return AnnotatedYAML(manifest, resourcesv1alpha1.KeepObject, "true") },
			frozen("1"), frozen("2"), resourcesv1alpha1.KeepObject),
		Entry("that is a claim", "PersistentVolumeClaim", recreatable, BareClaimYAML("a", "ReadWriteOnce"), BareClaimYAML("a", "ReadWriteMany"), "never recreated"),
	)
})
