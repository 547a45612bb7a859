package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

const fleetCanaryStage = "{name: canary, selector: {matchLabels: {stage: canary}}, maxConcurrent: 1}"

var _ = Describe("a ManagedResourceSet", func() {
	var ns string
	var canary, prod *fleetTarget
	BeforeEach(func() {
		ns = newNamespace(third())
		canary, prod = source.fleetAddTarget(ns, "canary", target, "stage: canary"), source.fleetAddTarget(ns, "prod", third(), "")
	})

	It("gives each selected Target a child with its values, and takes all away with it", func() {
		out := source.fleetAddTarget(ns, "out", target, "out: x")
		canary.patch("{spec: {values: {region: west}}}")
		prod.patch(`{spec: {values: {region: "a: {b"}}}`)
		set := source.fleetAddSet(ns, strings.Repeat("w", 253), "in ${graft.region}", "")
		Expect(set.waitReason("RolledOut").Counts).To(Equal(graftv1alpha1.Counts{Targets: 2, Updated: 2, Done: 2}))
		Expect([]any{set.on(canary).value(), set.on(prod).value(), set.on(out).value()}).To(Equal([]any{"in west", "in a: {b", nil}))

		copies := set.owned("Secret")()
		Expect(copies).To(HaveLen(1))
		Expect(source.object("Secret", ns, copies[0]).field("immutable")).To(BeTrue())
		Expect(set.child(prod).mr().Spec.SecretRefs).To(ConsistOf(HaveField("Name", copies[0])))
		Expect(set.child(prod).mr().ManagedFields).To(BeEmpty())

		set.delete()
		Eventually(set.owned("ManagedResource")).Should(BeEmpty())
		Eventually(set.owned("Secret")).Should(BeEmpty())
		Expect([]bool{set.on(canary).exists(), set.on(prod).exists()}).To(HaveEach(BeFalse()))
	})

	It("halts at a broken canary, repairs the others at the old revision, and lets a fix through", func() {
		set := source.fleetAddSet(ns, "web", "1", "rollout: {stages: ["+fleetCanaryStage+"]}")
		good := set.waitReason("RolledOut").Revision

		set.ship("bad")
		set.child(canary).waitReason("ConfigMapUnhealthy")
		set.patch("{spec: {rollout: {progressDeadline: 1s}}}")
		status := set.waitReason("Halted", "Target canary")
		Expect(status.Failures).To(ConsistOf(And(HaveField("Target", "canary"), HaveField("Reason", "ConfigMapUnhealthy"))))
		Expect(status.StableRevision).To(Equal(good))

		set.on(prod).patchAs("kubectl-edit", "{data: {key: drift}}")
		Eventually(set.on(prod).value).Should(Equal("1"))
		late := source.fleetAddTarget(ns, "late", third(), "")
		Eventually(set.on(late).value).Should(Equal("1"))

		By("reverting an edit of a child that would bypass the rollout")
		set.child(prod).patch("{spec: {injectLabels: {by: hand}}}")
		Eventually(set.child(prod).field).WithArguments("spec.injectLabels").Should(BeNil())

		set.ship("2").waitReason("RolledOut", "revision 3")
		Expect([]any{set.on(canary).value(), set.on(prod).value(), set.on(late).value()}).To(HaveEach("2"))
		set.waitEvent("Halted", "revision 2")
	})

	It("stays halted when its only canary is taken away, until another has vouched for the revision", func() {
		set := source.fleetAddSet(ns, "web", "1", "rollout: {stages: ["+fleetCanaryStage+"]}")
		set.waitReason("RolledOut")
		child := set.child(canary)
		set.ship("bad")
		child.waitReason("ConfigMapUnhealthy")

		canary.delete()
		child.waitGone()
		set.waitReason("Halted", "stage canary lost all its Targets")
		set.ship("untried").waitReason("Halted", "revision 3")
		set.ship("bad").waitReason("Halted", "revision 4")
		Expect(set.on(prod).value()).To(Equal("1"))

		next := source.fleetAddTarget(ns, "next", target, "stage: canary")
		set.child(next).waitReason("ConfigMapUnhealthy")
		set.waitReason("Progressing")
		Expect(set.on(prod).value()).To(Equal("1"))
		set.ship("2").waitReason("RolledOut")
	})

	It("waits for the soak and for a pause", func() {
		stage := "{name: canary, selector: {matchLabels: {stage: canary}}, soak: %s}"
		set := source.fleetAddSet(ns, "web", "1", "rollout: {stages: ["+fmt.Sprintf(stage, "1h")+"]}")
		status := set.waitReason("Soaking", "canary")
		Expect(status.Stages).To(HaveExactElements(HaveField("SoakingUntil", Not(BeNil())), HaveField("Name", "rest")))

		set.patch("{spec: {rollout: {paused: true, stages: [" + fmt.Sprintf(stage, "0s") + "]}}}")
		set.waitReason("Paused")
		Expect(set.child(prod).exists()).To(BeFalse())

		set.patch("{spec: {rollout: {paused: false, stages: [" + fmt.Sprintf(stage, "2s") + "]}}}")
		set.ship("2").waitReason("RolledOut")
		healthy := set.child(canary).healthy().LastTransitionTime
		Expect(set.child(prod).mr().CreationTimestamp.Sub(healthy.Time).Seconds()).To(BeNumerically(">=", 2))
	})

	It("updates one at a time, and goes past as many failures as it may", func() {
		second := source.fleetAddTarget(ns, "second", third(), "stage: canary")
		canary.patch("{spec: {values: {state: bad}}}")
		second.patch("{spec: {values: {state: good}}}")
		prod.patch("{spec: {values: {state: good}}}")
		set := source.fleetAddSet(ns, "web", "${graft.state}", "rollout: {maxFailures: 1, stages: ["+fleetCanaryStage+"]}")
		set.child(canary).waitReason("ConfigMapUnhealthy")
		Consistently(set.owned("ManagedResource")).Should(HaveLen(1))

		set.patch("{spec: {rollout: {progressDeadline: 1s}}}")
		Eventually(func() graftv1alpha1.Counts { return set.waitReason("Degraded").Counts }).
			Should(Equal(graftv1alpha1.Counts{Targets: 3, Updated: 3, Done: 2, Failed: 1}))
		canary.patch("{spec: {values: {state: good}}}")
		set.waitReason("RolledOut")
	})

	It("rolls a change of values out like a revision, never on the old verdict", func() {
		canary.patch("{spec: {values: {state: good}}}")
		prod.patch("{spec: {values: {state: good}}}")
		set := source.fleetAddSet(ns, "web", "${graft.state}", "rollout: {stages: ["+fleetCanaryStage+"]}")
		set.waitReason("RolledOut")

		canary.patch("{spec: {values: {state: bad}}}")
		prod.patch("{spec: {values: {state: next}}}")
		set.child(canary).waitReason("ConfigMapUnhealthy")
		Consistently(set.on(prod).value).Should(Equal("good"))

		canary.patch("{spec: {values: {state: next}}}")
		set.waitReason("RolledOut", "revision 1")
		Expect(set.on(prod).value()).To(Equal("next"))
	})

	It("shows how far it is, and explains its fields, through kubectl", func() {
		source.fleetAddSet(ns, "web", "1", "").waitReason("RolledOut")
		Expect(source.kubectl("get", "mrs", "-n", ns).ok()).To(MatchRegexp(`TARGETS +UPDATED +DONE +FAILED +STATE.*\nweb +2 +2 +2 +0 +RolledOut`))
		Expect(source.kubectl("get", "targets", "-n", ns).ok()).To(MatchRegexp(`CLASS +READY +REASON +VERSION.*\ncanary +canary +True +Connected +v1\.`))
		Eventually(func() string { return source.kubectl("explain", "mrs.spec.rollout.stages.soak").Stdout }).Should(ContainSubstring("soak is how long"))
	})

	It("keeps five revisions, and goes back to one from its record", func() {
		set := source.fleetAddSet(ns, "web", "1", "")
		var status graftv1alpha1.ManagedResourceSetStatus
		for i := 1; i <= 7; i++ {
			status = set.ship(fmt.Sprint(i)).waitReason("RolledOut")
		}
		Eventually(set.owned("Secret")).Should(HaveLen(5))
		Expect(status.Revisions).To(HaveLen(5))

		oldest := status.Revisions[0]
		set.patch(string(must(yaml.Marshal(map[string]map[string]graftv1alpha1.Template{"spec": {"template": oldest.Template}}))))
		Expect(set.waitReason("RolledOut", "revision 8").Revision).To(Equal(oldest.Hash))
		Expect(set.on(prod).value()).To(Equal("3"))
	})

	It("releases the objects of a deselected Target, unless told to delete them", func() {
		kept, deleted := source.fleetAddSet(ns, "kept", "1", ""), source.fleetAddSet(ns, "deleted", "1", "whenDeselected: Delete")
		kept.waitReason("RolledOut")
		deleted.waitReason("RolledOut")
		uid := kept.on(prod).uid()

		prod.patch("{metadata: {labels: {out: x}}}")
		kept.child(prod).waitGone()
		deleted.child(prod).waitGone()
		Expect(kept.on(prod).stamp()).To(BeEmpty())
		Expect(deleted.on(prod).exists()).To(BeFalse())

		prod.patch("{metadata: {labels: {out: null}}}")
		Eventually(kept.on(prod).stamp).Should(Equal(kept.child(prod).origin()))
		Expect(kept.on(prod).uid()).To(Equal(uid))
		deleted.waitReason("RolledOut")

		By("letting a Target that is removed overrule both")
		prod.annotate(graftv1alpha1.OnRemoval, "Keep")
		canary.annotate(graftv1alpha1.OnRemoval, "Delete")
		prod.delete()
		canary.delete()
		prod.waitGone()
		canary.waitGone()
		Expect([]any{kept.on(prod).value(), deleted.on(prod).value(), kept.on(canary).value()}).To(Equal([]any{"1", "1", nil}))
		kept.waitReason("NoTargets")
	})

	It("changes nothing while its spec or its Secret is broken", func() {
		set := source.fleetAddSet(ns, "web", "1", "whenDeselected: Delete")
		set.waitReason("RolledOut")
		generation := set.child(prod).mr().Generation

		set.patch(`{spec: {targetSelector: {matchLabels: {"not a key": x}}}}`)
		set.waitReason("InvalidSpec", "targetSelector")
		set.patch("{spec: {targetSelector: {matchLabels: null}, template: {metadata: {annotations: {graft.dev/prnue: first}}}}}")
		set.waitReason("InvalidSpec", "graft.dev/prnue")
		source.object("Secret", ns, "web").delete()
		set.patch("{spec: {template: {metadata: null}}}")
		set.waitReason("CannotReadSecret", "web")
		Expect(set.child(prod).mr().Generation).To(Equal(generation))

		By("still letting a Target go")
		canary.delete()
		canary.waitGone()
		set.ship("1").waitReason("RolledOut", "revision 1")
	})

	It("waits on each Target for the Set that it depends on", func() {
		canary.patch("{spec: {values: {state: bad}}}")
		prod.patch("{spec: {values: {state: good}}}")
		web := source.fleetAddSet(ns, "web", "1", "rollout: {paused: true}")
		web.patch("{spec: {rollout: null, template: {metadata: {annotations: {graft.dev/depends-on: db}}}}}")
		db := source.fleetAddSet(ns, "db", "${graft.state}", "")
		web.on(prod).waitExists()
		db.child(canary).waitReason("ConfigMapUnhealthy")
		Consistently(web.on(canary).exists).Should(BeFalse())

		canary.patch("{spec: {values: {state: good}}}")
		web.waitReason("RolledOut")
	})

	It("leaves alone a ManagedResource that has a child's name, and adopts children that lost their owner", func() {
		name := graftv1alpha1.ChildName("web", prod.typed())
		foreign := draftBundle(ns, name).withClass("nowhere").create()
		set := source.fleetAddSet(ns, "web", "1", "")
		set.waitReason("WriteFailed", name, "not a child")
		Expect(foreign.mr().OwnerReferences).To(BeEmpty())
		foreign.delete()
		set.waitReason("RolledOut")
		uid := set.child(prod).uid()

		Expect(source.Delete(ctx, set.stub(), client.PropagationPolicy(metav1.DeletePropagationOrphan))).To(Succeed())
		set.waitGone()
		set = source.fleetAddSet(ns, "web", "1", "")
		set.waitReason("RolledOut")
		Expect(set.child(prod).mr()).To(And(HaveField("UID", uid), HaveField("OwnerReferences", ConsistOf(HaveField("UID", set.uid())))))
	})
})

var _ = Describe("the API server", func() {
	const secretRef, selector, template = "kubeconfigSecretRef: {name: a}", "targetSelector: {}, ", "template: {spec: {secretRefs: []}}"
	withRollout := func(rollout string) string { return fleetSetYAML("a", selector+template+", rollout: {"+rollout+"}") }

	DescribeTable("refuses",
		func(manifest, cause string) {
			u := parseManifests(joinManifests(metav1.NamespaceDefault, manifest))[0]
			Expect(source.Create(ctx, u, client.DryRunAll)).To(MatchError(ContainSubstring(cause)))
		},
		Entry("a Target without a Secret", fleetTargetYAML("a", "", "class: a"), "kubeconfigSecretRef: Required"),
		Entry("a Target with an empty Secret name", fleetTargetYAML("a", "", `kubeconfigSecretRef: {name: ""}`), "kubeconfigSecretRef.name"),
		Entry("a name too long to be the class", fleetTargetYAML(strings.Repeat("a", 38), "", secretRef), "set spec.class"),
		Entry("a class too long for the finalizer", fleetTargetYAML("a", "", secretRef+", class: "+strings.Repeat("a", 38)), "spec.class: Too long"),
		Entry("the class *", fleetTargetYAML("a", "", secretRef+`, class: "*"`), "spec.class"),
		Entry("the value target", fleetTargetYAML("a", "", secretRef+", values: {target: b}"), "reserved"),
		Entry("a Set without a selector", fleetSetYAML("a", template), "targetSelector: Required"),
		Entry("a selector's unknown operator", fleetSetYAML("a", "targetSelector: {matchExpressions: [{key: a, operator: Is}]}, "+template), "operator"),
		Entry("a stage's selector with an unknown operator", withRollout("stages: [{name: a, selector: {matchExpressions: [{key: a, operator: Exists}, {key: a, operator: Is}]}}]"), "an operator is"),
		Entry("a stage's selector without values", withRollout("stages: [{name: a, selector: {matchExpressions: [{key: a, operator: In}]}}]"), "an operator is"),
		Entry("a Secret without a name", fleetSetYAML("a", selector+"template: {spec: {secretRefs: [{}]}}"), "needs a name"),
		Entry("a stage named like the rest", fleetSetYAML("a", selector+template+", rollout: {stages: [{name: rest}]}"), "that no stage picks"),
		Entry("a template with a class", fleetSetYAML("a", selector+"template: {spec: {class: a, secretRefs: []}}"), "class must not be set"),
		Entry("a template with a revision", fleetSetYAML("a", selector+"template: {metadata: {annotations: {graft.dev/revision: a}}, spec: {secretRefs: []}}"), "cannot be in a template"),
		Entry("an unknown whenDeselected", fleetSetYAML("a", selector+template+", whenDeselected: Orphan"), "Unsupported value"),
		Entry("two stages of one name", withRollout("stages: [{name: a}, {name: a}]"), "Duplicate value"),
		Entry("a concurrency of zero", withRollout("stages: [{name: a, maxConcurrent: 0}]"), "maxConcurrent"),
		Entry("a soak that is no duration", withRollout("stages: [{name: a, soak: 1d}]"), "must be a duration"),
		Entry("a negative soak", withRollout("stages: [{name: a, soak: -1s}]"), "must be a duration"),
		Entry("a deadline of zero", withRollout("progressDeadline: 0s"), "positive duration"),
		Entry("a concurrency that graft could not read", withRollout("stages: [{name: a, maxConcurrent: 9999999999}]"), "maxConcurrent"),
		Entry("a budget that graft could not read", withRollout("maxFailures: 9999999999"), "maxFailures"),
		Entry("a negative budget", withRollout("maxFailures: -1"), "maxFailures"),
	)

	It("accepts a stage's selector with expressions", func() {
		manifest := withRollout("stages: [{name: a, selector: {matchExpressions: [{key: a, operator: Exists}, {key: b, operator: NotIn, values: [c]}]}}]")
		Expect(source.Create(ctx, parseManifests(joinManifests(metav1.NamespaceDefault, manifest))[0], client.DryRunAll)).To(Succeed())
	})

	It("refuses to change a Target's class", func() {
		t := source.create(newNamespace(), fleetTargetYAML("eu", "", secretRef))
		Expect(source.Patch(ctx, t.stub(), mergePatch("{spec: {class: us}}"))).To(MatchError(ContainSubstring("immutable")))
		t.patch("{spec: {class: eu}}")
	})
})
