package e2e

import (
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

var _ = Describe("ownership", func() {
	var ns string
	var flags *object
	stamped := func(manifest, stamp string) string { return annotatedYAML(manifest, resourcesv1alpha1.Origin, stamp) }

	BeforeEach(func() {
		ns = newNamespace()
		flags = target.configMap(ns, "flags")
	})

	Describe("of a wanted object", func() {
		DescribeTable("passes to us, with an Event",
			func(stamp func() string, cause string) {
				manifest := configMapYAML("flags", "old")
				if stamp != nil {
					manifest = stamped(manifest, stamp())
				}
				intact := expectIntact(target.create(ns, manifest))
				b := newBundle(ns, "app", configMapYAML("flags", "new")).waitApplied()
				Expect(flags.stamp()).To(Equal(b.origin()))
				Expect(flags.value()).To(Equal("new"))
				intact()
				b.waitEvent("Adopted", "flags", cause)
			},
			Entry("if it is unstamped", nil, "had no owner"),
			Entry("if its ManagedResource is gone", func() string { return source.bundle(ns, "gone").origin() }, "/gone"),
			Entry("if its ManagedResource does not list it", func() string { return newBundle(ns, "other").waitApplied().origin() }, "/other"),
		)

		It("stays with the first of two that differ, and deleting the second deletes nothing", func() {
			first := newBundle(ns, "first", configMapYAML("flags", "1")).waitApplied()
			intact := expectIntact(flags)
			second := newBundle(ns, "second", configMapYAML("flags", "2")).waitReason("ApplyFailed", "flags", ns+"/first", "graft.dev/adopt=always")
			second.waitEvent("Conflict", "flags", ns+"/first")
			second.remove()
			intact()
			Expect(flags.value()).To(Equal("1"))
			Expect(flags.stamp()).To(Equal(first.origin()))
		})

		It("is shared without a write by two that agree, and passes on when the first lets go", func() {
			first := newBundle(ns, "first", configMapYAML("flags", "1")).waitApplied()
			intact, version := expectIntact(flags), flags.get().GetResourceVersion()
			second := newBundle(ns, "second", configMapYAML("flags", "1")).waitHealthy()
			Expect(flags.get().GetResourceVersion()).To(Equal(version))

			first.remove()
			intact()
			Expect(flags.stamp()).To(Equal(second.origin()))
			second.remove()
			Expect(flags.exists()).To(BeFalse())
		})

		It("does not pass while the ManagedResource in its stamp cannot be read", func() {
			relay, kubeconfig := source.newRelay(uniqueName("relayed"))
			relay.SetHook(func(e *controlplane.Exchange) {
				if e.Resource == "managedresources" && e.Name == "gone" {
					e.Fail(http.StatusInternalServerError)
				}
			})
			stamp := source.bundle(ns, "gone").origin()
			target.create(ns, stamped(configMapYAML("flags", "old"), stamp))
			b := startGraft(ns, "--kubeconfig="+kubeconfig).newBundle(ns, "app", configMapYAML("flags", "new"))
			b.waitReason("ApplyFailed", ns+"/gone", "cannot be read")
			Expect(flags.stamp()).To(Equal(stamp))

			relay.SetHook(nil)
			b.waitApplied()
		})

		It("returns untouched to a ManagedResource that is restored from a backup", func() {
			g := startGraft(ns, "--adopt=never")
			b := g.newBundle(ns, "app", configMapYAML("flags", "1"), deploymentYAML("web", 0)).waitApplied()
			web := target.object("Deployment", ns, "web")
			versions := func() []string { return []string{flags.get().GetResourceVersion(), web.get().GetResourceVersion()} }
			before := versions()

			g.Kill()
			b.patch(noFinalizers)
			b.remove()
			b.create()
			g.restart()
			b.waitApplied()
			Expect(versions()).To(Equal(before))
			b.remove()
			Expect(flags.exists() || web.exists()).To(BeFalse())
		})
	})

	Describe("moves with the UID", func() {
		It("when the receiver lists the object first", func() {
			giver := newBundle(ns, "giver", configMapYAML("flags", "1")).waitApplied()
			intact := expectIntact(flags)
			receiver := newBundle(ns, "receiver", configMapYAML("flags", "2")).waitReason("ApplyFailed")
			giver.update().waitApplied()
			receiver.waitApplied()
			intact()
			Expect(flags.stamp()).To(Equal(receiver.origin()))
			Expect(flags.value()).To(Equal("2"))
			Expect(giver.inventory()).To(BeEmpty())
		})

		DescribeTable("when two bundles swap their objects",
			func(order string) {
				a := draftBundle(ns, "a", configMapYAML("x", "1")).withAnnotation("graft.dev/prune", order).create().waitApplied()
				b := draftBundle(ns, "b", configMapYAML("z", "1")).withAnnotation("graft.dev/prune", order).create().waitApplied()
				x, z := target.configMap(ns, "x"), target.configMap(ns, "z")
				intact := expectIntact(x, z)
				a.update(configMapYAML("z", "2"))
				b.update(configMapYAML("x", "2"))
				a.waitApplied()
				b.waitApplied()
				intact()
				Expect([]string{x.stamp(), z.stamp()}).To(Equal([]string{b.origin(), a.origin()}))
			},
			Entry("pruning last", "last"),
			Entry("pruning first", "first"),
		)

		It("when two bundles that prune first swap objects that they shared", func() {
			draft := func(name, own string) *testBundle {
				return draftBundle(ns, name, configMapYAML(own, "1")).withAnnotation("graft.dev/prune", "first")
			}
			g := startGraft(ns)
			a, b := draft("a", "x").withClass(g.class).create().waitApplied(), draft("b", "z").withClass(g.class).create().waitApplied()
			a.update(configMapYAML("x", "1"), configMapYAML("z", "1")).waitApplied()
			b.update(configMapYAML("x", "1"), configMapYAML("z", "1")).waitApplied()
			intact := expectIntact(target.configMap(ns, "x"), target.configMap(ns, "z"))
			g.Kill()
			a.update(configMapYAML("z", "2"))
			b.update(configMapYAML("x", "2"))
			g.restart()
			a.waitApplied()
			b.waitApplied()
			intact()
		})

		It("when the ManagedResource is renamed", func() {
			old := newBundle(ns, "old", configMapYAML("flags", "1")).waitApplied()
			intact := expectIntact(flags)
			old.delete()
			renamed := newBundle(ns, "new", configMapYAML("flags", "1")).waitApplied()
			old.waitGone()
			intact()
			Expect(flags.stamp()).To(Equal(renamed.origin()))
		})

		It("or not at all: the giver holds on while there is a claim, and deletes once it disappears", func() {
			giver := newBundle(ns, "giver", configMapYAML("flags", "1")).waitApplied()
			receiver := newBundle(ns, "receiver", configMapYAML("flags", "1")).waitApplied()
			receiver.annotate(resourcesv1alpha1.Ignore, "true")
			receiver.waitReason("ManagedResourceIgnored")

			giver.update().waitReason("DeletionPending", "flags", ns+"/receiver")
			giver.waitEvent("Held", "flags", ns+"/receiver")
			Expect(giver.inventory()).To(ConsistOf("ConfigMap/flags"))
			Expect(flags.stamp()).To(Equal(giver.origin()))

			receiver.remove()
			giver.waitApplied().waitEvent("Deleted", "flags")
			Expect(flags.exists()).To(BeFalse())
		})
	})

	Describe("is checked before each delete, so that there survives", func() {
		replacements := []TableEntry{
			Entry("a hand-made object of the same name", func(o *object) {
				o.delete()
				target.create(ns, configMapYAML(o.key.Name, "by hand"))
			}),
			Entry("an object with a stranger's stamp", func(o *object) { o.annotate(resourcesv1alpha1.Origin, strangerStamp) }),
			Entry("an object with a peer's stamp", func(o *object) { o.annotate(resourcesv1alpha1.Origin, source.bundle(ns, "gone").origin()) }),
		}

		DescribeTable("a prune and a deletion, where ours had been,", func(replace func(*object)) {
			g := startGraft(ns)
			pruned := g.newBundle(ns, "pruned", configMapYAML("a", "1")).waitApplied()
			deleted := g.newBundle(ns, "deleted", configMapYAML("b", "1")).waitApplied()
			g.Kill()
			a, b := target.configMap(ns, "a"), target.configMap(ns, "b")
			replace(a)
			replace(b)
			intact, stamp := expectIntact(a, b), a.stamp()

			pruned.update()
			deleted.delete()
			g.restart()
			deleted.waitGone()
			Expect(pruned.waitApplied().inventory()).To(BeEmpty())
			intact()
			Expect([]string{a.stamp(), b.stamp()}).To(HaveEach(stamp))
		}, replacements)

		DescribeTable("a delete that is already on its way,", func(replace func(*object)) {
			g, relay := graftBehindRelay(ns)
			b := g.newBundle(ns, "app", configMapYAML("flags", "1")).waitApplied()
			var intact func()
			raceFirstDelete(relay, b.delete, func() {
				replace(flags)
				intact = expectIntact(flags)
			})
			b.waitGone()
			intact()
		}, replacements)

		It("a child with a copy of our labels and stamp", func() {
			b := newBundle(ns, "app", configMapYAML("flags", "1")).waitApplied()
			child := flags.stub()
			child.SetName("child")
			child.SetLabels(flags.labels())
			child.SetAnnotations(flags.annotations())
			Expect(target.Create(ctx, child)).To(Succeed())
			intact := expectIntact(target.configMap(ns, "child"))

			b.update(configMapYAML("other", "1")).waitApplied().remove()
			intact()
		})
	})

	Describe("under the policy adopt", func() {
		DescribeTable("never takes no unstamped object, but stamps its own again", func(how policyCase) {
			target.create(ns, configMapYAML("flags", "by hand"))
			b, _ := how.draft(ns, "adopt", "never", "always", configMapYAML("flags", "1"), configMapYAML("mine", "1"))
			b.create().waitReason("ApplyFailed", "flags", "adopt=never")
			mine := target.configMap(ns, "mine")
			mine.annotate(resourcesv1alpha1.Origin, "")
			Eventually(mine.stamp).Should(Equal(b.origin()))

			b.remove()
			Expect(flags.value()).To(Equal("by hand"))
			Expect(flags.stamp()).To(BeEmpty())
		}, policyEntries(policyByFlag, policyOnResource, policyOverFlag))

		DescribeTable("always takes a stranger's object", func(how policyCase) {
			intact := expectIntact(target.create(ns, stamped(configMapYAML("flags", "theirs"), strangerStamp)))
			b, _ := how.draft(ns, "adopt", "always", "never", configMapYAML("flags", "1"))
			b.create().waitApplied().waitEvent("Adopted", strangerStamp)
			Expect(flags.stamp()).To(Equal(b.origin()))
			intact()
		}, policyEntries(policyByFlag, policyOnResource))

		It("a manifest decides for itself alone", func() {
			target.create(ns, stamped(configMapYAML("taken", "theirs"), strangerStamp), stamped(configMapYAML("left", "theirs"), strangerStamp),
				configMapYAML("flags", "by hand"))
			b := newBundle(ns, "app", annotatedYAML(configMapYAML("taken", "1"), "graft.dev/adopt", "always"), configMapYAML("left", "1"),
				annotatedYAML(configMapYAML("flags", "1"), "graft.dev/adopt", "never"))
			b.waitReason("ApplyFailed", "left", strangerStamp, "flags")
			Expect(target.configMap(ns, "taken").stamp()).To(Equal(b.origin()))
			Expect(target.configMap(ns, "left").value()).To(Equal("theirs"))
			Expect(flags.value()).To(Equal("by hand"))
		})

		It("a bad value or an unknown key lists the right ones, and nothing is pruned", func() {
			b := newBundle(ns, "app", configMapYAML("flags", "1")).waitApplied()
			b.annotate("graft.dev/adopt", "sometimes")
			b.update().waitReason("ApplyFailed", "sometimes", "unowned, never, always")
			b.patch(`{metadata: {annotations: {graft.dev/adopt: null, graft.dev/prunelimit: "0"}}}`)
			b.waitReason("ApplyFailed", "graft.dev/prunelimit", "graft.dev/prune-limit")
			Expect(flags.exists()).To(BeTrue())
		})
	})

	DescribeTable("after a change of the cluster id, --previous-cluster-id adopts what is wanted and deletes nothing",
		func(previous string) {
			g := startGraft(ns, "--cluster-id=old:1")
			b := g.newBundle(ns, "app", configMapYAML("flags", "1"), configMapYAML("dropped", "1")).waitApplied()
			dropped, oldStamp := target.configMap(ns, "dropped"), "old:1:"+ns+"/app"
			intact := expectIntact(flags, dropped)

			g.restart("--cluster-id=new", "--previous-cluster-id=unrelated")
			b.waitReason("ApplyFailed", oldStamp, "--previous-cluster-id")

			g.Kill()
			b.update(configMapYAML("flags", "1"))
			g.restart("--previous-cluster-id=" + previous)
			b.waitApplied()
			Expect(flags.stamp()).To(Equal("new:" + ns + "/app"))
			Expect(dropped.stamp()).To(Equal(oldStamp))
			intact()
		},
		Entry("by name", "old:1"),
		Entry("with *", "*"),
	)

	Describe("goes by an identity", func() {
		versioned := func(group string, servesV1 bool) string {
			const version = "{name: %s, served: %t, storage: %t, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}"
			head, _, _ := strings.Cut(widgetCRDYAML(group), "  versions:")
			return head + "  versions: [" + fmt.Sprintf(version, "v1", servesV1, false) + ", " + fmt.Sprintf(version, "v2", true, true) + "]\n"
		}

		It("without the version, and prunes a retired version through a served one", func() {
			group := uniqueName("versions") + ".example.com"
			definition := newBundle(ns, "definition", versioned(group, true)).waitApplied()
			b := newBundle(ns, "app", widgetYAML(group, "moves"), widgetYAML(group, "retired")).waitApplied()
			moves, retired := target.object(group+"/v2/Widget", ns, "moves"), target.object(group+"/v2/Widget", ns, "retired")
			intact := expectIntact(moves)
			Expect(retired.exists()).To(BeTrue())

			definition.update(versioned(group, false)).waitApplied()
			b.update(strings.Replace(widgetYAML(group, "moves"), "/v1", "/v2", 1)).waitApplied()
			intact()
			Expect(retired.exists()).To(BeFalse())
			Expect(b.inventory()).To(ConsistOf("Widget/moves"))
		})

		It("without a namespace for what is cluster-scoped", func() {
			name := uniqueName("reader")
			role := "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: " + name + "%s}\n"
			b := newBundle(ns, "app", fmt.Sprintf(role, ", namespace: $NS")).waitApplied()
			intact := expectIntact(target.object("ClusterRole", "", name))
			Expect(b.update(fmt.Sprintf(role, "")).waitApplied().inventory()).To(HaveLen(1))
			intact()
		})

		It("that follows an object to another group", func() {
			// An Event is the one object that today's servers show in two groups.
			const about = "{kind: Pod, namespace: $NS, name: web}"
			b := newBundle(ns, "app", "apiVersion: v1\nkind: Event\nmetadata: {name: note, namespace: $NS}\ninvolvedObject: "+about).waitApplied()
			intact := expectIntact(target.object("Event", ns, "note"))
			b.update("apiVersion: events.k8s.io/v1\nkind: Event\nmetadata: {name: note, namespace: $NS}\nregarding: " + about).waitApplied()
			intact()
			Expect(b.mr().Status.Resources).To(ConsistOf(HaveField("APIVersion", "events.k8s.io/v1")))
			Expect(target.object("Event", ns, "note").stamp()).To(Equal(b.origin()))
		})

		It("that a failed discovery does not end", func() {
			group := uniqueName("hidden") + ".example.com"
			newBundle(ns, "definition", widgetCRDYAML(group)).waitApplied()
			g, relay := graftBehindRelay(ns)
			b := g.newBundle(ns, "app", widgetYAML(group, "a")).waitApplied()
			relay.SetHook(func(e *controlplane.Exchange) {
				if strings.HasPrefix(e.URI, "/apis/"+group) {
					e.Fail(http.StatusServiceUnavailable)
				}
			})
			g.restart()
			b.delete()
			b.waitReason("DeletionPending", "Widget "+ns+"/a", "discovery")
			Expect(b.inventory()).To(ConsistOf("Widget/a"))

			relay.SetHook(nil)
			b.waitGone()
			Expect(target.object(group+"/v1/Widget", ns, "a").exists()).To(BeFalse())
		})

		It("that any name fits", func() {
			var roles []string
			names := []string{"system:a:b", "a__b", strings.Repeat("n", 253)}
			for _, name := range names {
				roles = append(roles, fmt.Sprintf("apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: %q, namespace: $NS}\n", name))
			}
			b := newBundle(ns, "app", roles...).waitApplied()
			for _, name := range names {
				Expect(target.object("Role", ns, name).stamp()).To(Equal(b.origin()))
			}
			b.update().waitApplied()
			for _, name := range names {
				Expect(target.object("Role", ns, name).exists()).To(BeFalse())
				b.waitEvent("Deleted", name)
			}
		})
	})
})
