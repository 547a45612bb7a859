package apply

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/deletion"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/test/controlplane"
)

const collectable = "resources.gardener.cloud/garbage-collectable-reference"

func widgetDefinition(group, specSchema string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%[1]s},
  spec: {group: %[1]s, scope: Namespaced, names: {plural: widgets, kind: Widget}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, %[2]s}}}}}]}}`, group, specSchema)
}

var _ = Describe("another tool's mark", func() {
	const helmKeep = "helm.sh/resource-policy: keep"
	var f *fixture
	BeforeEach(func() { f = newFixture() })

	DescribeTable("on a dropped object",
		func(manifest, want string) {
			f.apply(manifest)
			Expect(verbs(f.apply())).To(ConsistOf(want + " a"))
			Expect(f.intact(manifest)).To(Equal(want == "release"))
		},
		Entry("Helm's keeps it", configMap("a", helmKeep), "release"),
		Entry("Argo CD's Prune=false keeps it", configMap("a", "argocd.argoproj.io/sync-options: Prune=false"), "release"),
		Entry("as does Delete=false in a list", configMap("a", "argocd.argoproj.io/sync-options: 'Replace=true, Delete=false'"), "release"),
		Entry("Flux's annotation keeps it", configMap("a", "kustomize.toolkit.fluxcd.io/prune: disabled"), "release"),
		Entry("as does its label", labelled(configMap("a"), "kustomize.toolkit.fluxcd.io/prune: disabled"), "release"),
		Entry("other sync options do not", configMap("a", "argocd.argoproj.io/sync-options: 'PruneLast=false,Prune=true'"), "delete"),
		Entry("nor does Flux's enabled", configMap("a", "kustomize.toolkit.fluxcd.io/prune: enabled"), "delete"),
	)

	It("prevents a recreate, and is named", func() {
		f.apply(frozen("a", "old"))
		f.patch(frozen("a", "old"), "metadata: {annotations: {"+helmKeep+"}}")
		Expect(f.converge(frozen("a", "new")).Results).To(ConsistOf(HaveField("Err", MatchError(ContainSubstring("helm.sh/resource-policy=keep")))))
	})

	It("costs one write where the object still has a reference to its ManagedResource, and else none", func() {
		f.mr.UID, f.inSource = "uid", true
		f.policy("owner-references", "true")
		manifests := []string{configMap("a", helmKeep), configMap("b", helmKeep)}
		f.apply(manifests...)
		f.patch(manifests[0], "metadata: {ownerReferences: [{apiVersion: resources.gardener.cloud/v1alpha1, kind: ManagedResource, name: app, uid: uid}]}",
			plan.FieldManager)
		// That is how an earlier graft left it, and recorded it.
		entries, id := f.stored(), inventory.IDOf(f.parse(manifests[0]))
		owner := f.applier().Owner
		entries[id] = owner.Applied(f.prepare(manifests...).Desired.Get(id), entries[id], plan.FootprintOf(f.live(manifests[0])))
		f.store(entries)

		Expect(verbs(f.apply(manifests...))).To(ConsistOf("update a"))
		Expect(f.live(manifests[0]).GetOwnerReferences()).To(BeEmpty())
		f.apply(manifests...)
		Expect(f.writes()).To(BeEmpty())
	})
})

var _ = Describe("a protected bundle", func() {
	var f *fixture
	stays := configMap("stays")
	BeforeEach(func() {
		f = newFixture()
		f.policy("protect", "true")
		f.options.WayOut = "say the word"
	})

	DescribeTable("holds a prune until it is confirmed",
		func(manifest string, deletesClaims bool) {
			f.mr.Spec.DeletePersistentVolumeClaims = &deletesClaims
			f.apply(stays, manifest)
			Expect(f.converge(stays).Results).To(ConsistOf(And(HaveField("Cause", BeEquivalentTo("Protected")), HaveField("Reason", HaveSuffix("; say the word")))))
			Expect(f.writes()).To(BeEmpty())
			f.options.Confirmed = true
			f.converge(stays)
			Expect(f.intact(manifest)).To(BeFalse())
		},
		Entry("of a claim", volumeClaim("a"), false),
		Entry("of a Namespace", manifest("v1", "Namespace", "$NS-a", ""), false),
		Entry("of a definition", widgetDefinition("$NS.test", ""), false),
		Entry("of a StatefulSet whose claims graft deletes", statefulSet([]string{"data"}), true),
		Entry("of a StatefulSet whose claims Kubernetes deletes",
			strings.Replace(statefulSet([]string{"data"}), "spec: {", "spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}, ", 1), false),
	)

	DescribeTable("holds what is dropped together with its container",
		func(container, inner string) {
			f.apply(stays, container, inner)
			Expect(f.converge(stays).Results).To(And(HaveLen(2), HaveEach(HaveField("Cause", BeEquivalentTo("Protected")))))
			Expect(f.writes()).To(BeEmpty())
			f.options.Confirmed = true
			f.converge(stays)
			Expect(f.intact(inner)).To(BeFalse())
		},
		Entry("a Namespace", manifest("v1", "Namespace", "$NS-a", ""), "{apiVersion: v1, kind: ConfigMap, metadata: {name: inner, namespace: $NS-a}}"),
		Entry("a definition", widgetDefinition("$NS.test", ""), manifest("$NS.test/v1", "Widget", "inner", "spec: {}")),
	)

	It("holds the recreate of a definition", func() {
		definition := strings.Replace(widgetDefinition("$NS.test", ""), "metadata: {", "metadata: {annotations: {"+mayRecreate+"}, ", 1)
		f.apply(definition)
		Expect(f.converge(strings.Replace(definition, "Namespaced", "Cluster", 1)).Cause()).To(BeEquivalentTo("Protected"))
		Expect(f.intact(definition)).To(BeTrue())
	})

	It("prunes anything else", func() {
		f.apply(stays, statefulSet([]string{"data"}))
		Expect(verbs(f.converge(stays))).To(ConsistOf("delete db: Pruning"))
	})

	DescribeTable("holds every delete, and no release",
		func(empty func() Outcome) {
			f.settings.GarbageCollector = true
			f.apply(stays, configMap("kept", keepObject), labelled(configMap("collected"), collectable+": 'true'"))
			Expect(verbs(empty())).To(ConsistOf("hold stays: Protected", "hold collected: Protected", "release kept"))
			f.options.Confirmed = true
			Expect(verbs(empty())).To(ConsistOf("delete stays", "forget collected"))
		},
		Entry("once it is empty", func() Outcome { return f.converge() }),
		Entry("when it leaves", func() Outcome { return f.remove() }),
	)

	It("is released on request without a confirmation", func() {
		f.apply(stays)
		f.options.Release, f.options.AwaitClaims = true, true
		Expect(verbs(f.remove())).To(ConsistOf("release stays"))
	})
})

var _ = Describe("a suspended object", func() {
	var f *fixture
	BeforeEach(func() {
		f = newFixture()
		f.apply(configMap("a"), configMap("b"))
		f.options.Suspended = func(id inventory.ID) bool { return id.Name == "a" }
	})

	It("is not repaired, and holds up no other prune", func() {
		f.patch(configMap("a"), "data: {key: edited}")
		Expect(verbs(f.converge(configMap("a")))).To(ConsistOf("suspend a: Suspension", "delete b"))
		Expect(f.writes()).To(ConsistOf("delete configmaps/b"))
	})

	It("gets no change, so what it may succeed stays", func() {
		Expect(f.converge(configMap("a", "note: new")).Complete()).To(BeFalse())
		Expect(f.writes()).To(BeEmpty())
	})

	It("is pruned only afterwards", func() {
		Expect(verbs(f.remove())).To(ConsistOf("suspend a: Suspension", "delete b"))
		f.options.Suspended = nil
		Expect(verbs(f.remove())).To(ConsistOf("delete a"))
	})
})

var _ = Describe("the journal", func() {
	var (
		f       *fixture
		entries [][]string
	)
	BeforeEach(func() {
		f, entries = newFixture(), nil
		f.options.Journal = &deletion.Journal{Store: func(_ context.Context, intents []deletion.Intent) bool {
			defer GinkgoRecover()
			var lines []string
			for _, intent := range intents {
				live := f.live(manifest(intent.APIVersion, intent.Kind, intent.Name, ""))
				Expect(live.GetUID()).To(Equal(intent.UID))
				Expect(f.writes()).NotTo(ContainElement(HaveSuffix("s/"+intent.Name)), "it is told first")
				lines = append(lines, fmt.Sprint(intent.Action, " ", intent.Name, " ", intent.Cause))
			}
			entries = append(entries, lines)
			return true
		}}
	})

	It("hears nothing of plain applies, holds and dry runs", func() {
		f.apply(configMap("a"))
		Expect(f.sent(func(controlplane.Request) bool { return true })).To(ConsistOf("patch configmaps/a"))
		f.apply(configMap("a", "note: new"))
		f.dryRun = true
		f.apply()
		f.dryRun = false
		f.policy("protect", "true")
		f.converge()
		Expect(entries).To(BeEmpty())
	})

	It("hears of many adoptions at once", func() {
		var manifests []string
		for i := range 2*parallelism + 1 {
			manifests = append(manifests, configMap(fmt.Sprint("a", i)))
		}
		f.create(manifests...)
		f.store(f.prepare(manifests...).Recorded)
		f.apply(manifests...)
		Expect(entries).To(HaveExactElements(And(HaveLen(len(manifests)), HaveEach(MatchRegexp(`^Adopt a\d+ JoinedBundle$`)))))
	})

	It("hears of a whole prune once, however many passes it takes", func() {
		f.apply(statefulSet(nil), configMap("a"), configMap("kept", keepObject))
		f.options.Cause = graftv1alpha1.CauseDeselected
		f.remove()
		f.finishDeleting(statefulSet(nil))
		f.intercept(func(e *controlplane.Exchange) {
			if e.Verb == "delete" {
				e.Fail(http.StatusForbidden)
			}
		})
		f.remove()
		f.intercept(nil)
		Expect(f.remove().Complete()).To(BeTrue())
		Expect(entries).To(HaveExactElements(ConsistOf("Delete db Deselected", "Delete a Deselected", "Release kept Deselected")))
	})

	It("hears of a second release of the same object", func() {
		for range 2 {
			f.store(f.prepare(configMap("a", keepObject)).Recorded)
			f.apply(configMap("a", keepObject))
			f.apply()
		}
		Expect(entries).To(HaveExactElements(ConsistOf("Release a LeftBundle"), ConsistOf("Adopt a JoinedBundle"), ConsistOf("Release a LeftBundle")))
	})

	It("hears again, once a pass, what it could not store", func() {
		f.apply(statefulSet(nil), configMap("a"), configMap("b"))
		store, refusals := f.options.Journal.Store, 0
		f.options.Journal.Store = func(context.Context, []deletion.Intent) bool {
			refusals++
			return false
		}
		f.remove()
		Expect(refusals).To(Equal(1))
		f.finishDeleting(statefulSet(nil))
		f.options.Journal.Store = store
		f.remove()
		Expect(entries).To(HaveExactElements(ConsistOf("Delete a ManagedResourceDeleted", "Delete b ManagedResourceDeleted")))
	})

	It("hears of recreates at once", func() {
		f.apply(frozen("a", "old"), frozen("b", "old"))
		f.options.Journal.Store = func(_ context.Context, intents []deletion.Intent) bool {
			defer GinkgoRecover()
			Expect(f.writes()).NotTo(ContainElement(HavePrefix("delete")))
			Expect(intents).To(HaveEach(HaveField("Action", graftv1alpha1.ActionRecreate)))
			entries = append(entries, make([]string, len(intents)))
			return true
		}
		f.apply(frozen("a", "new"), frozen("b", "new"))
		Expect(entries).To(HaveExactElements(HaveLen(2)))
	})

	It("hears of a Namespace only once its guard lets it go", func() {
		namespace, inside := manifest("v1", "Namespace", "$NS-a", ""), strings.Replace(volumeClaim("a"), "metadata: {", "metadata: {namespace: $NS-a, ", 1)
		f.apply(namespace)
		f.create(inside)
		Expect(f.converge().Cause()).To(BeEquivalentTo("Cascade"))
		Expect(entries).To(BeEmpty())
		Expect(admin.Delete(ctx, f.parse(inside))).To(Succeed())
		f.converge()
		Expect(entries).To(HaveExactElements(ConsistOf("Delete " + f.ns + "-a LeftBundle")))
	})
})

var _ = Describe("another ManagedResource", func() {
	var f *fixture
	BeforeEach(func() { f = newFixture() })
	other := func(annotations ...string) string {
		return strings.Replace(manifest("resources.gardener.cloud/v1alpha1", "ManagedResource", "other", "spec: {secretRefs: []}", annotations...),
			"metadata: {", "metadata: {finalizers: [resources.gardener.cloud/gardener-resource-manager], ", 1)
	}

	It("keeps an object from being adopted while it has it suspended", func() {
		f.create(other(`graft.dev/suspend: '[{"until": "2999-01-01T00:00:00Z", "reason": "hotfix"}]'`), configMap("a", "resources.gardener.cloud/origin: $NS/other"))
		Expect(verbs(f.converge(configMap("a")))).To(ConsistOf("suspend a: Suspension"))
		f.patch(other(), "metadata: {annotations: null}")
		Expect(verbs(f.apply(configMap("a")))).To(ConsistOf("adopt a"))
	})

	DescribeTable("that is being deleted",
		func(protect, want string) {
			f.apply(configMap("a"))
			f.create(other("graft.dev/protect: '" + protect + "'"))
			patch := `{"status": {"resources": [{"apiVersion": "v1", "kind": "ConfigMap", "namespace": "` + f.ns + `", "name": "a", "annotations": {"graft.dev/state": "leaving"}}]}}`
			Expect(admin.Status().Patch(ctx, f.parse(other()), client.RawPatch(types.MergePatchType, []byte(patch)))).To(Succeed())
			Expect(admin.Delete(ctx, f.parse(other()))).To(Succeed())
			Expect(verbs(f.apply())).To(ConsistOf(want))
		},
		Entry("claims nothing", "false", "delete a"),
		Entry("keeps what it lists from being deleted while it is held", "true", "release a"),
	)
})
