package ownership

import (
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("ownership", func() {
	var ns string
	var flags *Object
	stamped := func(manifest, stamp string) string { return AnnotatedYAML(manifest, resourcesv1alpha1.Origin, stamp) }

	BeforeEach(func() {
		ns = NewNamespace()
		flags = Target.ConfigMap(ns, "flags")
	})

	Describe("of a wanted object", func() {
		DescribeTable("passes to us, with an Event",
			func(stamp func() string, cause string) {
				manifest := ConfigMapYAML("flags", "old")
				if stamp != nil {
					manifest = stamped(manifest, stamp())
				}
				intact := ExpectIntact(Target.CreateObjects(ns, manifest))
				b := NewBundle(ns, "app", ConfigMapYAML("flags", "new")).WaitApplied()
				Expect(flags.Stamp()).To(Equal(b.Origin()))
				Expect(flags.Value()).To(Equal("new"))
				intact()
				b.WaitEvent("Adopted", "flags", cause)
			},
			Entry("if it is unstamped", nil, "had no owner"),
			Entry("if its ManagedResource is gone", func() string { return Source.Bundle(ns, "gone").Origin() }, "/gone"),
			Entry("if its ManagedResource does not list it", func() string { return NewBundle(ns, "other").WaitApplied().Origin() }, "/other"),
		)

		It("stays with the first of two that differ, and deleting the second deletes nothing", func() {
			first := NewBundle(ns, "first", ConfigMapYAML("flags", "1")).WaitApplied()
			intact := ExpectIntact(flags)
			second := NewBundle(ns, "second", ConfigMapYAML("flags", "2")).WaitReason("ApplyFailed", "flags", ns+"/first", "graft.dev/adopt=always")
			second.WaitEvent("Conflict", "flags", ns+"/first")
			second.Remove()
			intact()
			Expect(flags.Value()).To(Equal("1"))
			Expect(flags.Stamp()).To(Equal(first.Origin()))
		})

		It("is shared without a write by two that agree, and passes on when the first lets go", func() {
			first := NewBundle(ns, "first", ConfigMapYAML("flags", "1")).WaitApplied()
			intact, version := ExpectIntact(flags), flags.Get().GetResourceVersion()
			second := NewBundle(ns, "second", ConfigMapYAML("flags", "1")).WaitHealthy()
			Expect(flags.Get().GetResourceVersion()).To(Equal(version))

			first.Remove()
			intact()
			Expect(flags.Stamp()).To(Equal(second.Origin()))
			second.Remove()
			Expect(flags.Exists()).To(BeFalse())
		})

		It("does not pass while the ManagedResource in its stamp cannot be read", func() {
			relay, kubeconfig := Source.NewRelay(UniqueName("relayed"))
			relay.SetHook(func(e *controlplane.Exchange) {
				if e.Resource == "managedresources" && e.Name == "gone" {
					e.Fail(http.StatusInternalServerError)
				}
			})
			stamp := Source.Bundle(ns, "gone").Origin()
			Target.CreateObjects(ns, stamped(ConfigMapYAML("flags", "old"), stamp))
			b := StartGraft(ns, "--kubeconfig="+kubeconfig).NewBundle(ns, "app", ConfigMapYAML("flags", "new"))
			b.WaitReason("ApplyFailed", ns+"/gone", "cannot be read")
			Expect(flags.Stamp()).To(Equal(stamp))

			relay.SetHook(nil)
			b.WaitApplied()
		})

		It("returns untouched to a ManagedResource that is restored from a backup", func() {
			g := StartGraft(ns, "--adopt=never")
			b := g.NewBundle(ns, "app", ConfigMapYAML("flags", "1"), DeploymentYAML("web", 0)).WaitApplied()
			web := Target.Object("Deployment", ns, "web")
			versions := func() []string { return []string{flags.Get().GetResourceVersion(), web.Get().GetResourceVersion()} }
			before := versions()

			g.Kill()
			b.Patch(NoFinalizers)
			b.Remove()
			b.Create()
			g.Restart()
			b.WaitApplied()
			Expect(versions()).To(Equal(before))
			b.Remove()
			Expect(flags.Exists() || web.Exists()).To(BeFalse())
		})
	})

	Describe("moves with the UID", func() {
		It("when the receiver lists the object first", func() {
			giver := NewBundle(ns, "giver", ConfigMapYAML("flags", "1")).WaitApplied()
			intact := ExpectIntact(flags)
			receiver := NewBundle(ns, "receiver", ConfigMapYAML("flags", "2")).WaitReason("ApplyFailed")
			giver.Update().WaitApplied()
			receiver.WaitApplied()
			intact()
			Expect(flags.Stamp()).To(Equal(receiver.Origin()))
			Expect(flags.Value()).To(Equal("2"))
			Expect(giver.Inventory()).To(BeEmpty())
		})

		DescribeTable("when two bundles swap their objects",
			func(order string) {
				a := DraftBundle(ns, "a", ConfigMapYAML("x", "1")).WithAnnotation("graft.dev/prune", order).Create().WaitApplied()
				b := DraftBundle(ns, "b", ConfigMapYAML("z", "1")).WithAnnotation("graft.dev/prune", order).Create().WaitApplied()
				x, z := Target.ConfigMap(ns, "x"), Target.ConfigMap(ns, "z")
				intact := ExpectIntact(x, z)
				a.Update(ConfigMapYAML("z", "2"))
				b.Update(ConfigMapYAML("x", "2"))
				a.WaitApplied()
				b.WaitApplied()
				intact()
				Expect([]string{x.Stamp(), z.Stamp()}).To(Equal([]string{b.Origin(), a.Origin()}))
			},
			Entry("pruning last", "last"),
			Entry("pruning first", "first"),
		)

		It("when two bundles that prune first swap objects that they shared", func() {
			draft := func(name, own string) *Bundle {
				return DraftBundle(ns, name, ConfigMapYAML(own, "1")).WithAnnotation("graft.dev/prune", "first")
			}
			g := StartGraft(ns)
			a, b := draft("a", "x").WithClass(g.Class).Create().WaitApplied(), draft("b", "z").WithClass(g.Class).Create().WaitApplied()
			a.Update(ConfigMapYAML("x", "1"), ConfigMapYAML("z", "1")).WaitApplied()
			b.Update(ConfigMapYAML("x", "1"), ConfigMapYAML("z", "1")).WaitApplied()
			intact := ExpectIntact(Target.ConfigMap(ns, "x"), Target.ConfigMap(ns, "z"))
			g.Kill()
			a.Update(ConfigMapYAML("z", "2"))
			b.Update(ConfigMapYAML("x", "2"))
			g.Restart()
			a.WaitApplied()
			b.WaitApplied()
			intact()
		})

		It("when the ManagedResource is renamed", func() {
			old := NewBundle(ns, "old", ConfigMapYAML("flags", "1")).WaitApplied()
			intact := ExpectIntact(flags)
			old.Delete()
			renamed := NewBundle(ns, "new", ConfigMapYAML("flags", "1")).WaitApplied()
			old.WaitGone()
			intact()
			Expect(flags.Stamp()).To(Equal(renamed.Origin()))
		})

		It("or not at all: the giver holds on while there is a claim, and deletes once it disappears", func() {
			giver := NewBundle(ns, "giver", ConfigMapYAML("flags", "1")).WaitApplied()
			receiver := NewBundle(ns, "receiver", ConfigMapYAML("flags", "1")).WaitApplied()
			receiver.Annotate(resourcesv1alpha1.Ignore, "true")
			receiver.WaitReason("ManagedResourceIgnored")

			giver.Update().WaitReason("DeletionPending", "flags", ns+"/receiver")
			giver.WaitEvent("Held", "flags", ns+"/receiver")
			Expect(giver.Inventory()).To(ConsistOf("ConfigMap/flags"))
			Expect(flags.Stamp()).To(Equal(giver.Origin()))

			receiver.Remove()
			giver.WaitApplied().WaitEvent("Deleted", "flags")
			Expect(flags.Exists()).To(BeFalse())
		})
	})

	Describe("is checked before each delete, so that there survives", func() {
		replacements := []TableEntry{
			Entry("a hand-made object of the same name", func(o *Object) {
				o.Delete()
				Target.CreateObjects(ns, ConfigMapYAML(o.Key.Name, "by hand"))
			}),
			Entry("an object with a stranger's stamp", func(o *Object) { o.Annotate(resourcesv1alpha1.Origin, StrangerStamp) }),
			Entry("an object with a peer's stamp", func(o *Object) { o.Annotate(resourcesv1alpha1.Origin, Source.Bundle(ns, "gone").Origin()) }),
		}

		DescribeTable("a prune and a deletion, where ours had been,", func(replace func(*Object)) {
			g := StartGraft(ns)
			pruned := g.NewBundle(ns, "pruned", ConfigMapYAML("a", "1")).WaitApplied()
			deleted := g.NewBundle(ns, "deleted", ConfigMapYAML("b", "1")).WaitApplied()
			g.Kill()
			a, b := Target.ConfigMap(ns, "a"), Target.ConfigMap(ns, "b")
			replace(a)
			replace(b)
			intact, stamp := ExpectIntact(a, b), a.Stamp()

			pruned.Update()
			deleted.Delete()
			g.Restart()
			deleted.WaitGone()
			Expect(pruned.WaitApplied().Inventory()).To(BeEmpty())
			intact()
			Expect([]string{a.Stamp(), b.Stamp()}).To(HaveEach(stamp))
		}, replacements)

		DescribeTable("a delete that is already on its way,", func(replace func(*Object)) {
			g, relay := GraftBehindRelay(ns)
			b := g.NewBundle(ns, "app", ConfigMapYAML("flags", "1")).WaitApplied()
			var intact func()
			RaceFirstDelete(relay, b.Delete, func() {
				replace(flags)
				intact = ExpectIntact(flags)
			})
			b.WaitGone()
			intact()
		}, replacements)

		It("a child with a copy of our labels and stamp", func() {
			b := NewBundle(ns, "app", ConfigMapYAML("flags", "1")).WaitApplied()
			child := flags.Stub()
			child.SetName("child")
			child.SetLabels(flags.Labels())
			child.SetAnnotations(flags.Annotations())
			Expect(Target.Create(Ctx, child)).To(Succeed())
			intact := ExpectIntact(Target.ConfigMap(ns, "child"))

			b.Update(ConfigMapYAML("other", "1")).WaitApplied().Remove()
			intact()
		})
	})

	Describe("under the policy adopt", func() {
		DescribeTable("never takes no unstamped object, but stamps its own again", func(how policyCase) {
			Target.CreateObjects(ns, ConfigMapYAML("flags", "by hand"))
			b, _ := how.draft(ns, "adopt", "never", "always", ConfigMapYAML("flags", "1"), ConfigMapYAML("mine", "1"))
			b.Create().WaitReason("ApplyFailed", "flags", "adopt=never")
			mine := Target.ConfigMap(ns, "mine")
			mine.Annotate(resourcesv1alpha1.Origin, "")
			Eventually(mine.Stamp).Should(Equal(b.Origin()))

			b.Remove()
			Expect(flags.Value()).To(Equal("by hand"))
			Expect(flags.Stamp()).To(BeEmpty())
		}, policyEntries(policyByFlag, policyOnResource, policyOverFlag))

		DescribeTable("always takes a stranger's object", func(how policyCase) {
			intact := ExpectIntact(Target.CreateObjects(ns, stamped(ConfigMapYAML("flags", "theirs"), StrangerStamp)))
			b, _ := how.draft(ns, "adopt", "always", "never", ConfigMapYAML("flags", "1"))
			b.Create().WaitApplied().WaitEvent("Adopted", StrangerStamp)
			Expect(flags.Stamp()).To(Equal(b.Origin()))
			intact()
		}, policyEntries(policyByFlag, policyOnResource))

		It("a manifest decides for itself alone", func() {
			Target.CreateObjects(ns, stamped(ConfigMapYAML("taken", "theirs"), StrangerStamp), stamped(ConfigMapYAML("left", "theirs"), StrangerStamp),
				ConfigMapYAML("flags", "by hand"))
			b := NewBundle(ns, "app", AnnotatedYAML(ConfigMapYAML("taken", "1"), "graft.dev/adopt", "always"), ConfigMapYAML("left", "1"),
				AnnotatedYAML(ConfigMapYAML("flags", "1"), "graft.dev/adopt", "never"))
			b.WaitReason("ApplyFailed", "left", StrangerStamp, "flags")
			Expect(Target.ConfigMap(ns, "taken").Stamp()).To(Equal(b.Origin()))
			Expect(Target.ConfigMap(ns, "left").Value()).To(Equal("theirs"))
			Expect(flags.Value()).To(Equal("by hand"))
		})

		It("a bad value or an unknown key lists the right ones, and nothing is pruned", func() {
			b := NewBundle(ns, "app", ConfigMapYAML("flags", "1")).WaitApplied()
			b.Annotate("graft.dev/adopt", "sometimes")
			b.Update().WaitReason("ApplyFailed", "sometimes", "unowned, never, always")
			b.Patch(`{metadata: {annotations: {graft.dev/adopt: null, graft.dev/prunelimit: "0"}}}`)
			b.WaitReason("ApplyFailed", "graft.dev/prunelimit", "graft.dev/prune-limit")
			Expect(flags.Exists()).To(BeTrue())
		})
	})

	DescribeTable("after a change of the cluster id, --previous-cluster-id adopts what is wanted and deletes nothing",
		func(previous string) {
			g := StartGraft(ns, "--cluster-id=old:1")
			b := g.NewBundle(ns, "app", ConfigMapYAML("flags", "1"), ConfigMapYAML("dropped", "1")).WaitApplied()
			dropped, oldStamp := Target.ConfigMap(ns, "dropped"), "old:1:"+ns+"/app"
			intact := ExpectIntact(flags, dropped)

			g.Restart("--cluster-id=new", "--previous-cluster-id=unrelated")
			b.WaitReason("ApplyFailed", oldStamp, "--previous-cluster-id")

			g.Kill()
			b.Update(ConfigMapYAML("flags", "1"))
			g.Restart("--previous-cluster-id=" + previous)
			b.WaitApplied()
			Expect(flags.Stamp()).To(Equal("new:" + ns + "/app"))
			Expect(dropped.Stamp()).To(Equal(oldStamp))
			intact()
		},
		Entry("by name", "old:1"),
		Entry("with *", "*"),
	)

	Describe("goes by an identity", func() {
		versioned := func(group string, servesV1 bool) string {
			const version = "{name: %s, served: %t, storage: %t, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}"
			head, _, _ := strings.Cut(WidgetCRDYAML(group), "  versions:")
			return head + "  versions: [" + fmt.Sprintf(version, "v1", servesV1, false) + ", " + fmt.Sprintf(version, "v2", true, true) + "]\n"
		}

		It("without the version, and prunes a retired version through a served one", func() {
			group := UniqueName("versions") + ".example.com"
			definition := NewBundle(ns, "definition", versioned(group, true)).WaitApplied()
			b := NewBundle(ns, "app", WidgetYAML(group, "moves"), WidgetYAML(group, "retired")).WaitApplied()
			moves, retired := Target.Object(group+"/v2/Widget", ns, "moves"), Target.Object(group+"/v2/Widget", ns, "retired")
			intact := ExpectIntact(moves)
			Expect(retired.Exists()).To(BeTrue())

			definition.Update(versioned(group, false)).WaitApplied()
			b.Update(strings.Replace(WidgetYAML(group, "moves"), "/v1", "/v2", 1)).WaitApplied()
			intact()
			Expect(retired.Exists()).To(BeFalse())
			Expect(b.Inventory()).To(ConsistOf("Widget/moves"))
		})

		It("without a namespace for what is cluster-scoped", func() {
			name := UniqueName("reader")
			role := "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: " + name + "%s}\n"
			b := NewBundle(ns, "app", fmt.Sprintf(role, ", namespace: $NS")).WaitApplied()
			intact := ExpectIntact(Target.Object("ClusterRole", "", name))
			Expect(b.Update(fmt.Sprintf(role, "")).WaitApplied().Inventory()).To(HaveLen(1))
			intact()
		})

		It("that follows an object to another group", func() {
			// An Event is the one object that today's servers show in two groups.
			const about = "{kind: Pod, namespace: $NS, name: web}"
			b := NewBundle(ns, "app", "apiVersion: v1\nkind: Event\nmetadata: {name: note, namespace: $NS}\ninvolvedObject: "+about).WaitApplied()
			intact := ExpectIntact(Target.Object("Event", ns, "note"))
			b.Update("apiVersion: events.k8s.io/v1\nkind: Event\nmetadata: {name: note, namespace: $NS}\nregarding: " + about).WaitApplied()
			intact()
			Expect(b.MR().Status.Resources).To(ConsistOf(HaveField("APIVersion", "events.k8s.io/v1")))
			Expect(Target.Object("Event", ns, "note").Stamp()).To(Equal(b.Origin()))
		})

		It("that a failed discovery does not end", func() {
			group := UniqueName("hidden") + ".example.com"
			NewBundle(ns, "definition", WidgetCRDYAML(group)).WaitApplied()
			g, relay := GraftBehindRelay(ns)
			b := g.NewBundle(ns, "app", WidgetYAML(group, "a")).WaitApplied()
			relay.SetHook(func(e *controlplane.Exchange) {
				if strings.HasPrefix(e.URI, "/apis/"+group) {
					e.Fail(http.StatusServiceUnavailable)
				}
			})
			g.Restart()
			b.Delete()
			b.WaitReason("DeletionPending", "Widget "+ns+"/a", "discovery")
			Expect(b.Inventory()).To(ConsistOf("Widget/a"))

			relay.SetHook(nil)
			b.WaitGone()
			Expect(Target.Object(group+"/v1/Widget", ns, "a").Exists()).To(BeFalse())
		})

		It("that any name fits", func() {
			var roles []string
			names := []string{"system:a:b", "a__b", strings.Repeat("n", 253)}
			for _, name := range names {
				roles = append(roles, fmt.Sprintf("apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: %q, namespace: $NS}\n", name))
			}
			b := NewBundle(ns, "app", roles...).WaitApplied()
			for _, name := range names {
				Expect(Target.Object("Role", ns, name).Stamp()).To(Equal(b.Origin()))
			}
			b.Update().WaitApplied()
			for _, name := range names {
				Expect(Target.Object("Role", ns, name).Exists()).To(BeFalse())
				b.WaitEvent("Deleted", name)
			}
		})
	})
})
