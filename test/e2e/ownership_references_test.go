package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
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
		target.create(ns, dependent("canary", "apiVersion: v1, kind: Secret, name: absent, uid: "+uniqueName("uid"))).waitGone()
	}

	BeforeEach(func() { ns = newNamespace() })

	DescribeTable("is refused where the garbage collector does delete the object",
		func(reference func() string, cause string) {
			wrong := reference()
			target.create(ns, dependent("by-hand", wrong)).waitGone()

			b := newBundle(ns, "app", configMapYAML("existing", "1")).waitApplied()
			intact := expectIntact(target.configMap(ns, "existing"))
			b.update(dependent("existing", wrong), dependent("new", wrong))
			b.waitReason("ApplyFailed", ns+"/existing", ns+"/new", "owner reference", cause)
			awaitCollector()
			intact()
			Expect(target.writes(sharedUser, ns)).NotTo(ContainElement(HaveField("Name", "new")))
		},
		Entry("for an owner in another namespace", func() string {
			return toDeployment(target.create(newNamespace(), deploymentYAML("web", 0)).uid())
		}, "same namespace"),
		Entry("for the UID of an earlier owner", func() string {
			target.create(ns, deploymentYAML("web", 0))
			return toDeployment(wrongUID)
		}, "not "+wrongUID),
		Entry("for an owner of another kind", func() string {
			return strings.Replace(toDeployment(target.create(ns, deploymentYAML("web", 0)).uid()), "Deployment", "StatefulSet", 1)
		}, "does not exist"),
	)

	It("is refused where the garbage collector could never find the owner", func() {
		reference, role := toDeployment(target.create(ns, deploymentYAML("web", 0)).uid()), uniqueName("role")
		b := newBundle(ns, "app", dependent("a", strings.Replace(reference, "apps/v1", "v1", 1)),
			fmt.Sprintf("apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: %s, ownerReferences: [{%s}]}\n", role, reference))
		b.waitReason("ApplyFailed", "does not serve the kind Deployment in v1", "needs a cluster-scoped owner")
		Expect(target.configMap(ns, "a").exists() || target.object("ClusterRole", "", role).exists()).To(BeFalse())
	})

	It("is accepted with the right UID or by name, and the garbage collector honours it", func() {
		web := target.create(ns, deploymentYAML("web", 0))
		b := newBundle(ns, "app", dependent("by-uid", toDeployment(web.uid())), dependent("by-name", "apiVersion: apps/v1, kind: Deployment, name: web"),
			dependent("in-bundle", "apiVersion: v1, kind: Service, name: web"), portServiceYAML("web", 80)).waitApplied()
		byUID, byName, inBundle := target.configMap(ns, "by-uid"), target.configMap(ns, "by-name"), target.configMap(ns, "in-bundle")
		Expect(byName.get().GetOwnerReferences()).To(ConsistOf(HaveField("UID", web.uid())))
		Expect(inBundle.get().GetOwnerReferences()).To(ConsistOf(HaveField("UID", target.object("Service", ns, "web").uid())))
		intact := expectIntact(byUID, byName, inBundle)
		awaitCollector()
		intact()

		web.delete()
		byUID.waitGone()
		byName.waitGone()
		b.waitReason("ApplyFailed", "Deployment "+ns+"/web does not exist")
	})

	Describe("to the ManagedResource", func() {
		const policy = "graft.dev/owner-references"
		// inOwnCluster starts a controller whose target is the source.
		inOwnCluster := func(flags ...string) *ownGraft { return startGraft(ns, append(flags, "--target-kubeconfig=")...) }
		references := func(o *object) any { return o.get().GetOwnerReferences() }

		It("is set by flag in the creating request, and only where it is valid and nothing is to be kept", func() {
			g, elsewhere, role := inOwnCluster("--owner-references=true"), newNamespace(), uniqueName("role")
			b := g.newBundle(ns, "app", configMapYAML("a", "1"), joinManifests(elsewhere, configMapYAML("far", "1")),
				annotatedYAML(configMapYAML("kept", "1"), resourcesv1alpha1.KeepObject, "true"),
				"apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: "+role+"}\n").waitApplied()
			a, far, kept := source.configMap(ns, "a"), source.configMap(elsewhere, "far"), source.configMap(ns, "kept")
			Expect(references(a)).To(ConsistOf(And(HaveField("Kind", "ManagedResource"), HaveField("UID", b.uid()))))
			Expect(source.writes(g.class, ns)).NotTo(ContainElement(And(HaveField("Name", "a"), HaveField("Code", 200))))
			Expect([]*object{far, kept, source.object("ClusterRole", "", role)}).To(HaveEach(WithTransform(references, BeEmpty())))

			b.remove()
			Expect(a.exists() || far.exists()).To(BeFalse())
			Expect(kept.exists()).To(BeTrue())
		})

		It("is not set in another cluster, whose garbage collector would not find the owner", func() {
			draftBundle(ns, "app", configMapYAML("a", "1")).withAnnotation(policy, "true").create().waitApplied()
			Expect(references(target.configMap(ns, "a"))).To(BeEmpty())
		})

		DescribeTable("keeps the ManagedResource while a Target that leads to the source cannot release the objects",
			func(wayOut func(own *fleetTarget, b *testBundle)) {
				own := source.fleetAddTarget(ns, "own", source, "")
				b := draftBundle(ns, "app", configMapYAML("a", "1")).withClass("own").withAnnotation(policy, "true").create().waitApplied()
				a := source.configMap(ns, "a")
				Expect(references(a)).To(HaveLen(1))
				intact := expectIntact(a)

				own.setKubeconfig([]byte("{"))
				own.waitReason("InvalidKubeconfig")
				b.waitReason("ApplyFailed", "Target own")
				b.patch(`{metadata: {annotations: {` + policy + `: null}}, spec: {keepObjects: true}}`)
				b.delete()
				b.waitReason("DeletionPending", "ConfigMap "+ns+"/a has an owner reference")

				wayOut(own, b)
				b.waitGone()
				Expect(references(a)).To(BeEmpty())
				intact()
			},
			Entry("until the connection is mended", func(own *fleetTarget, _ *testBundle) { own.setKubeconfig(fleetKubeconfig(source, ns)) }),
			Entry("until it is deleted with --cascade=orphan", func(*fleetTarget, *testBundle) {
				source.kubectl("delete", "-n", ns, "managedresource", "app", "--cascade=orphan", "--wait=false").ok()
			}),
		)

		It("is set by annotation, moves with the object, and goes with a release", func() {
			g := inOwnCluster()
			draft := func(name string, manifests ...string) *testBundle {
				return draftBundle(ns, name, manifests...).withClass(g.class).withAnnotation(policy, "true")
			}
			giver := draft("giver", configMapYAML("moves", "1"), configMapYAML("released", "1")).create().waitApplied()
			moves, released := source.configMap(ns, "moves"), source.configMap(ns, "released")
			Expect(references(released)).To(HaveLen(1))
			intact := expectIntact(moves, released)

			receiver := draft("receiver", configMapYAML("moves", "1")).create().waitApplied()
			giver.update(annotatedYAML(configMapYAML("released", "1"), resourcesv1alpha1.Mode, resourcesv1alpha1.ModeIgnore)).waitApplied()
			giver.waitEvent("Released", "released")
			Expect(references(moves)).To(ConsistOf(HaveField("UID", receiver.uid())))
			Expect(references(released)).To(BeEmpty())
			giver.remove()
			intact()
		})
	})
})
