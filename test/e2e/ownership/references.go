package ownership

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("ownership by reference", func() {
	const wrongUID = "11111111-2222-3333-4444-555555555555"
	var ns string
	dependent := func(name, reference string) string {
		return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: $NS, ownerReferences: [{%s}]}\n", name, reference)
	}
	toDeployment := func(uid types.UID) string {
		return "apiVersion: apps/v1, kind: Deployment, name: web, uid: " + string(uid)
	}
	// awaitCollector returns once the garbage collector has dealt with an object that is newer than all before it.
	awaitCollector := func() {
		GinkgoHelper()
		Target.CreateObjects(ns, dependent("canary", "apiVersion: v1, kind: Secret, name: absent, uid: "+UniqueName("uid"))).WaitGone()
	}

	BeforeEach(func() { ns = NewNamespace() })

	DescribeTable("is refused where the garbage collector does delete the object",
		func(reference func() string, cause string) {
			wrong := reference()
			Target.CreateObjects(ns, dependent("by-hand", wrong)).WaitGone()

			b := NewBundle(ns, "app", ConfigMapYAML("existing", "1")).WaitApplied()
			intact := ExpectIntact(Target.ConfigMap(ns, "existing"))
			b.Update(dependent("existing", wrong), dependent("new", wrong))
			b.WaitReason("ApplyFailed", ns+"/existing", ns+"/new", "owner reference", cause)
			awaitCollector()
			intact()
			Expect(Target.WritesBy(SharedUser, ns)).NotTo(ContainElement(HaveField("Name", "new")))
		},
		Entry("for an owner in another namespace", func() string {
			return toDeployment(Target.CreateObjects(NewNamespace(), DeploymentYAML("web", 0)).UID())
		}, "same namespace"),
		Entry("for the UID of an earlier owner", func() string {
			Target.CreateObjects(ns, DeploymentYAML("web", 0))
			return toDeployment(wrongUID)
		}, "not "+wrongUID),
		Entry("for an owner of another kind", func() string {
			return strings.Replace(toDeployment(Target.CreateObjects(ns, DeploymentYAML("web", 0)).UID()), "Deployment", "StatefulSet", 1)
		}, "does not exist"),
	)

	It("is refused where the garbage collector could never find the owner", func() {
		reference, role := toDeployment(Target.CreateObjects(ns, DeploymentYAML("web", 0)).UID()), UniqueName("role")
		b := NewBundle(ns, "app", dependent("a", strings.Replace(reference, "apps/v1", "v1", 1)),
			fmt.Sprintf("apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: %s, ownerReferences: [{%s}]}\n", role, reference))
		b.WaitReason("ApplyFailed", "does not serve the kind Deployment in v1", "needs a cluster-scoped owner")
		Expect(Target.ConfigMap(ns, "a").Exists() || Target.Object("ClusterRole", "", role).Exists()).To(BeFalse())
	})

	It("is accepted with the right UID or by name, and the garbage collector honours it", func() {
		web := Target.CreateObjects(ns, DeploymentYAML("web", 0))
		b := NewBundle(ns, "app", dependent("by-uid", toDeployment(web.UID())), dependent("by-name", "apiVersion: apps/v1, kind: Deployment, name: web"),
			dependent("in-bundle", "apiVersion: v1, kind: Service, name: web"), PortServiceYAML("web", 80)).WaitApplied()
		byUID, byName, inBundle := Target.ConfigMap(ns, "by-uid"), Target.ConfigMap(ns, "by-name"), Target.ConfigMap(ns, "in-bundle")
		Expect(byName.Get().GetOwnerReferences()).To(ConsistOf(HaveField("UID", web.UID())))
		Expect(inBundle.Get().GetOwnerReferences()).To(ConsistOf(HaveField("UID", Target.Object("Service", ns, "web").UID())))
		intact := ExpectIntact(byUID, byName, inBundle)
		awaitCollector()
		intact()

		web.Delete()
		byUID.WaitGone()
		byName.WaitGone()
		b.WaitReason("ApplyFailed", "Deployment "+ns+"/web does not exist")
	})

	Describe("to the ManagedResource", func() {
		const policy = "graft.dev/owner-references"
		// inOwnCluster starts a controller whose target is the source.
		inOwnCluster := func(flags ...string) *OwnGraft { return StartGraft(ns, append(flags, "--target-kubeconfig=")...) }
		references := func(o *Object) any { return o.Get().GetOwnerReferences() }

		It("is set by flag in the creating request, and only where it is valid and nothing is to be kept", func() {
			g, elsewhere, role := inOwnCluster("--owner-references=true"), NewNamespace(), UniqueName("role")
			b := g.NewBundle(ns, "app", ConfigMapYAML("a", "1"), JoinManifests(elsewhere, ConfigMapYAML("far", "1")),
				AnnotatedYAML(ConfigMapYAML("kept", "1"), resourcesv1alpha1.KeepObject, "true"),
				"apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: "+role+"}\n").WaitApplied()
			a, far, kept := Source.ConfigMap(ns, "a"), Source.ConfigMap(elsewhere, "far"), Source.ConfigMap(ns, "kept")
			Expect(references(a)).To(ConsistOf(And(HaveField("Kind", "ManagedResource"), HaveField("UID", b.UID()))))
			Expect(Source.WritesBy(g.Class, ns)).NotTo(ContainElement(And(HaveField("Name", "a"), HaveField("Code", 200))))
			Expect([]*Object{far, kept, Source.Object("ClusterRole", "", role)}).To(HaveEach(WithTransform(references, BeEmpty())))

			b.Remove()
			Expect(a.Exists() || far.Exists()).To(BeFalse())
			Expect(kept.Exists()).To(BeTrue())
		})

		It("is not set in another cluster, whose garbage collector would not find the owner", func() {
			DraftBundle(ns, "app", ConfigMapYAML("a", "1")).WithAnnotation(policy, "true").Create().WaitApplied()
			Expect(references(Target.ConfigMap(ns, "a"))).To(BeEmpty())
		})

		DescribeTable("keeps the ManagedResource while a Target that leads to the source cannot release the objects",
			func(wayOut func(own *FleetTarget, b *Bundle)) {
				own := Source.AddTarget(ns, "own", Source, "")
				b := DraftBundle(ns, "app", ConfigMapYAML("a", "1")).WithClass("own").WithAnnotation(policy, "true").Create().WaitApplied()
				a := Source.ConfigMap(ns, "a")
				Expect(references(a)).To(HaveLen(1))
				intact := ExpectIntact(a)

				own.SetKubeconfig([]byte("{"))
				own.WaitReason("InvalidKubeconfig")
				b.WaitReason("ApplyFailed", "Target own")
				b.Patch(`{metadata: {annotations: {` + policy + `: null}}, spec: {keepObjects: true}}`)
				b.Delete()
				b.WaitReason("DeletionPending", "ConfigMap "+ns+"/a has an owner reference")

				wayOut(own, b)
				b.WaitGone()
				Expect(references(a)).To(BeEmpty())
				intact()
			},
			Entry("until the connection is mended", func(own *FleetTarget, _ *Bundle) { own.SetKubeconfig(KubeconfigFor(Source, ns)) }),
			Entry("until it is deleted with --cascade=orphan", func(*FleetTarget, *Bundle) {
				Source.Kubectl("delete", "-n", ns, "managedresource", "app", "--cascade=orphan", "--wait=false").OK()
			}),
		)

		It("is set by annotation, moves with the object, and goes with a release", func() {
			g := inOwnCluster()
			draft := func(name string, manifests ...string) *Bundle {
				return DraftBundle(ns, name, manifests...).WithClass(g.Class).WithAnnotation(policy, "true")
			}
			giver := draft("giver", ConfigMapYAML("moves", "1"), ConfigMapYAML("released", "1")).Create().WaitApplied()
			moves, released := Source.ConfigMap(ns, "moves"), Source.ConfigMap(ns, "released")
			Expect(references(released)).To(HaveLen(1))
			intact := ExpectIntact(moves, released)

			receiver := draft("receiver", ConfigMapYAML("moves", "1")).Create().WaitApplied()
			giver.Update(AnnotatedYAML(ConfigMapYAML("released", "1"), resourcesv1alpha1.Mode, resourcesv1alpha1.ModeIgnore)).WaitApplied()
			giver.WaitEvent("Released", "released")
			Expect(references(moves)).To(ConsistOf(HaveField("UID", receiver.UID())))
			Expect(references(released)).To(BeEmpty())
			giver.Remove()
			intact()
		})
	})
})
