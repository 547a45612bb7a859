package fleet

import (
	"fmt"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

const fleetCanaryStage = "{name: canary, selector: {matchLabels: {stage: canary}}, maxConcurrent: 1}"

var _ = Describe("a ManagedResourceSet", func() {
	var ns string
	var canary, prod *FleetTarget
	BeforeEach(func() {
		ns = NewNamespace(Third())
		canary, prod = Source.AddTarget(ns, "canary", Target, "stage: canary"), Source.AddTarget(ns, "prod", Third(), "")
	})

	It("gives each selected Target a child with its values, and takes all away with it", func() {
		out := Source.AddTarget(ns, "out", Target, "out: x")
		canary.Patch("{spec: {values: {region: west}}}")
		prod.Patch(`{spec: {values: {region: "a: {b"}}}`)
		set := Source.AddSet(ns, strings.Repeat("w", 253), "in ${graft.region}", "")
		Expect(set.WaitReason("RolledOut").Counts).To(Equal(graftv1alpha1.Counts{Targets: 2, Updated: 2, Done: 2}))
		Expect([]any{set.On(canary).Value(), set.On(prod).Value(), set.On(out).Value()}).To(Equal([]any{"in west", "in a: {b", nil}))

		copies := set.Owned("Secret")()
		Expect(copies).To(HaveLen(1))
		Expect(Source.Object("Secret", ns, copies[0]).Field("immutable")).To(BeTrue())
		Expect(set.Child(prod).MR().Spec.SecretRefs).To(ConsistOf(HaveField("Name", copies[0])))
		set.Ship("2").WaitReason("RolledOut", "revision 2")
		Expect(set.Child(prod).MR().ManagedFields).To(BeEmpty())

		set.Delete()
		Eventually(set.Owned("ManagedResource")).Should(BeEmpty())
		Eventually(set.Owned("Secret")).Should(BeEmpty())
		Expect([]bool{set.On(canary).Exists(), set.On(prod).Exists()}).To(HaveEach(BeFalse()))
	})

	It("halts at a broken canary, repairs the others at the old revision, and lets a fix through", func() {
		set := Source.AddSet(ns, "web", "1", "rollout: {stages: ["+fleetCanaryStage+"]}")
		good := set.WaitReason("RolledOut").Revision

		set.Ship("bad")
		set.Child(canary).WaitReason("ConfigMapUnhealthy")
		set.Patch("{spec: {rollout: {progressDeadline: 1s}}}")
		status := set.WaitReason("Halted", "Target canary")
		Expect(status.Failures).To(ConsistOf(And(HaveField("Target", "canary"), HaveField("Reason", "ConfigMapUnhealthy"))))
		Expect(status.StableRevision).To(Equal(good))

		set.On(prod).PatchAs("kubectl-edit", "{data: {key: drift}}")
		Eventually(set.On(prod).Value).Should(Equal("1"))
		late := Source.AddTarget(ns, "late", Third(), "")
		Eventually(set.On(late).Value).Should(Equal("1"))

		By("reverting an edit of a child that would bypass the rollout")
		set.Child(prod).Patch("{spec: {injectLabels: {by: hand}}}")
		Eventually(set.Child(prod).Field).WithArguments("spec.injectLabels").Should(BeNil())

		set.Ship("2").WaitReason("RolledOut", "revision 3")
		Expect([]any{set.On(canary).Value(), set.On(prod).Value(), set.On(late).Value()}).To(HaveEach("2"))
		set.WaitEvent("Halted", "revision 2")
	})

	It("stays halted when its only canary is taken away, until another has vouched for the revision", func() {
		set := Source.AddSet(ns, "web", "1", "rollout: {stages: ["+fleetCanaryStage+"]}")
		set.WaitReason("RolledOut")
		child := set.Child(canary)
		set.Ship("bad")
		child.WaitReason("ConfigMapUnhealthy")

		canary.Delete()
		child.WaitGone()
		set.WaitReason("Halted", "stage canary lost all its Targets")
		set.Ship("untried").WaitReason("Halted", "revision 3")
		set.Ship("bad").WaitReason("Halted", "revision 4")
		Expect(set.On(prod).Value()).To(Equal("1"))

		next := Source.AddTarget(ns, "next", Target, "stage: canary")
		set.Child(next).WaitReason("ConfigMapUnhealthy")
		set.WaitReason("Progressing")
		Expect(set.On(prod).Value()).To(Equal("1"))
		set.Ship("2").WaitReason("RolledOut")
	})

	It("waits for the soak and for a pause", func() {
		stage := "{name: canary, selector: {matchLabels: {stage: canary}}, soak: %s}"
		set := Source.AddSet(ns, "web", "1", "rollout: {stages: ["+fmt.Sprintf(stage, "1h")+"]}")
		status := set.WaitReason("Soaking", "canary")
		Expect(status.Stages).To(HaveExactElements(HaveField("SoakingUntil", Not(BeNil())), HaveField("Name", "rest")))

		set.Patch("{spec: {rollout: {paused: true, stages: [" + fmt.Sprintf(stage, "0s") + "]}}}")
		set.WaitReason("Paused")
		Expect(set.Child(prod).Exists()).To(BeFalse())

		set.Patch("{spec: {rollout: {paused: false, stages: [" + fmt.Sprintf(stage, "2s") + "]}}}")
		set.Ship("2").WaitReason("RolledOut")
		healthy := set.Child(canary).Healthy().LastTransitionTime
		Expect(set.Child(prod).MR().CreationTimestamp.Sub(healthy.Time).Seconds()).To(BeNumerically(">=", 2))
	})

	It("does not end a soak while the canary's objects cannot be read, although its watches are quiet", func() {
		const stages = "{spec: {rollout: {stages: [{name: canary, selector: {matchLabels: {stage: canary}}, soak: %s}]}}}"
		relay, kubeconfig := Target.NewRelay(ns)
		canary.SetKubeconfig(Must(os.ReadFile(kubeconfig)))
		set := Source.AddSet(ns, "web", "1", "")
		set.WaitReason("RolledOut")
		set.Patch(fmt.Sprintf(stages, "1h"))
		set.Ship("2").WaitReason("Soaking")

		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Resource == "configmaps" && e.Verb != "watch" {
				e.Fail(500)
			}
		})
		set.Patch(fmt.Sprintf(stages, "1s"))
		set.Patch("{spec: {rollout: {progressDeadline: 1s}}}")
		set.WaitReason("Halted", "Target canary")
		Expect(set.On(prod).Value()).To(Equal("1"))

		relay.SetHook(nil)
		set.WaitReason("RolledOut")
	})

	It("updates one at a time, and goes past as many failures as it may", func() {
		second := Source.AddTarget(ns, "second", Third(), "stage: canary")
		canary.Patch("{spec: {values: {state: bad}}}")
		second.Patch("{spec: {values: {state: good}}}")
		prod.Patch("{spec: {values: {state: good}}}")
		set := Source.AddSet(ns, "web", "${graft.state}", "rollout: {maxFailures: 1, stages: ["+fleetCanaryStage+"]}")
		set.Child(canary).WaitReason("ConfigMapUnhealthy")
		Consistently(set.Owned("ManagedResource")).Should(HaveLen(1))

		set.Patch("{spec: {rollout: {progressDeadline: 1s}}}")
		Eventually(func() graftv1alpha1.Counts { return set.WaitReason("Degraded").Counts }).
			Should(Equal(graftv1alpha1.Counts{Targets: 3, Updated: 3, Done: 2, Failed: 1}))
		canary.Patch("{spec: {values: {state: good}}}")
		set.WaitReason("RolledOut")
	})

	It("rolls a change of values out like a revision, never on the old verdict", func() {
		canary.Patch("{spec: {values: {state: good}}}")
		prod.Patch("{spec: {values: {state: good}}}")
		set := Source.AddSet(ns, "web", "${graft.state}", "rollout: {stages: ["+fleetCanaryStage+"]}")
		set.WaitReason("RolledOut")

		canary.Patch("{spec: {values: {state: bad}}}")
		prod.Patch("{spec: {values: {state: next}}}")
		set.Child(canary).WaitReason("ConfigMapUnhealthy")
		Consistently(set.On(prod).Value).Should(Equal("good"))

		canary.Patch("{spec: {values: {state: next}}}")
		set.WaitReason("RolledOut", "revision 1")
		Expect(set.On(prod).Value()).To(Equal("next"))
		Expect(set.Child(prod).MR().Spec.Equivalences).To(BeEmpty())
	})

	It("takes no verdict from a canary that was ignored", func() {
		set := Source.AddSet(ns, "web", "1", "rollout: {stages: ["+fleetCanaryStage+"]}")
		set.WaitReason("RolledOut")
		child := set.Child(canary)
		child.Annotate(resourcesv1alpha1.Ignore, "true")
		child.WaitReason(resourcesv1alpha1.ReasonIgnored)
		set.Patch("{spec: {rollout: {progressDeadline: 1s}}}")
		Expect(set.Ship("bad").WaitReason("Halted", "revision 2", "Target canary").Updated).To(BeZero())

		child.Patch("{metadata: {annotations: {" + resourcesv1alpha1.Ignore + ": null}}}")
		Eventually(func() []graftv1alpha1.Failure { return set.Typed().Status.Failures }).Should(ConsistOf(HaveField("Reason", "ConfigMapUnhealthy")))
		Expect(set.Child(prod).Annotations()).To(HaveKeyWithValue(graftv1alpha1.Revision, set.Typed().Status.StableRevision))
	})

	It("shows how far it is, and explains its fields, through kubectl", func() {
		Source.AddSet(ns, "web", "1", "").WaitReason("RolledOut")
		Expect(Source.Kubectl("get", "mrs", "-n", ns).OK()).To(MatchRegexp(`TARGETS +UPDATED +DONE +FAILED +STATE.*\nweb +2 +2 +2 +0 +RolledOut`))
		Expect(Source.Kubectl("get", "targets", "-n", ns).OK()).To(MatchRegexp(`CLASS +READY +REASON +VERSION.*\ncanary +canary +True +Connected +v1\.`))
		Eventually(func() string { return Source.Kubectl("explain", "mrs.spec.rollout.stages.soak").Stdout }).Should(ContainSubstring("soak is how long"))
	})

	It("keeps five revisions, and goes back to one from its record", func() {
		set := Source.AddSet(ns, "web", "1", "")
		var status graftv1alpha1.ManagedResourceSetStatus
		for i := 1; i <= 7; i++ {
			status = set.Ship(fmt.Sprint(i)).WaitReason("RolledOut")
		}
		Eventually(set.Owned("Secret")).Should(HaveLen(5))
		Expect(status.Revisions).To(HaveLen(5))

		oldest := status.Revisions[0]
		set.Patch(string(Must(yaml.Marshal(map[string]map[string]graftv1alpha1.Template{"spec": {"template": oldest.Template}}))))
		Expect(set.WaitReason("RolledOut", "revision 8", "edits of other Secrets do nothing").Revision).To(Equal(oldest.Hash))
		Expect(set.On(prod).Value()).To(Equal("3"))
	})

	It("releases the objects of a deselected Target, unless told to delete them", func() {
		kept, deleted := Source.AddSet(ns, "kept", "1", ""), Source.AddSet(ns, "deleted", "1", "whenDeselected: Delete")
		kept.WaitReason("RolledOut")
		deleted.WaitReason("RolledOut")
		uid := kept.On(prod).UID()

		prod.Patch("{metadata: {labels: {out: x}}}")
		kept.Child(prod).WaitGone()
		deleted.Child(prod).WaitGone()
		Expect(kept.On(prod).Stamp()).To(BeEmpty())
		Expect(deleted.On(prod).Exists()).To(BeFalse())

		prod.Patch("{metadata: {labels: {out: null}}}")
		Eventually(kept.On(prod).Stamp).Should(Equal(kept.Child(prod).Origin()))
		Expect(kept.On(prod).UID()).To(Equal(uid))
		deleted.WaitReason("RolledOut")

		By("letting a Target that is removed overrule both")
		prod.Annotate(graftv1alpha1.OnRemoval, "Keep")
		canary.Annotate(graftv1alpha1.OnRemoval, "Delete")
		prod.Delete()
		canary.Delete()
		prod.WaitGone()
		canary.WaitGone()
		Expect([]any{kept.On(prod).Value(), deleted.On(prod).Value(), kept.On(canary).Value()}).To(Equal([]any{"1", "1", nil}))
		kept.WaitReason("NoTargets")
	})

	It("changes nothing while its spec or its Secret is broken", func() {
		set := Source.AddSet(ns, "web", "1", "whenDeselected: Delete")
		set.WaitReason("RolledOut")
		generation := set.Child(prod).MR().Generation

		set.Patch(`{spec: {targetSelector: {matchLabels: {"not a key": x}}}}`)
		set.WaitReason("InvalidSpec", "targetSelector")
		set.Patch("{spec: {targetSelector: {matchLabels: null}, template: {metadata: {annotations: {graft.dev/prnue: first}}}}}")
		set.WaitReason("InvalidSpec", "graft.dev/prnue")
		Source.Object("Secret", ns, "web").Delete()
		set.Patch("{spec: {template: {metadata: null}}}")
		set.WaitReason("CannotReadSecret", "web")
		Expect(set.Child(prod).MR().Generation).To(Equal(generation))

		By("still letting a Target go")
		canary.Delete()
		canary.WaitGone()
		set.Ship("1").WaitReason("RolledOut", "revision 1")
	})

	It("waits on each Target for the Set that it depends on", func() {
		canary.Patch("{spec: {values: {state: bad}}}")
		prod.Patch("{spec: {values: {state: good}}}")
		web := Source.AddSet(ns, "web", "1", "rollout: {paused: true}")
		web.Patch("{spec: {rollout: null, template: {metadata: {annotations: {graft.dev/depends-on: db}}}}}")
		db := Source.AddSet(ns, "db", "${graft.state}", "")
		web.On(prod).WaitExists()
		db.Child(canary).WaitReason("ConfigMapUnhealthy")
		Consistently(web.On(canary).Exists).Should(BeFalse())

		canary.Patch("{spec: {values: {state: good}}}")
		web.WaitReason("RolledOut")
	})

	It("leaves alone a ManagedResource that has a child's name, and adopts children that lost their owner", func() {
		name := graftv1alpha1.ChildName("web", prod.Typed())
		foreign := DraftBundle(ns, name).WithClass("nowhere").Create()
		set := Source.AddSet(ns, "web", "1", "")
		set.WaitReason("WriteFailed", name, "not a child")
		Expect(foreign.MR().OwnerReferences).To(BeEmpty())
		foreign.Delete()
		set.WaitReason("RolledOut")
		uid := set.Child(prod).UID()

		Expect(Source.Delete(Ctx, set.Stub(), client.PropagationPolicy(metav1.DeletePropagationOrphan))).To(Succeed())
		set.WaitGone()
		set = Source.AddSet(ns, "web", "1", "")
		set.WaitReason("RolledOut")
		Eventually(set.Child(prod).MR).Should(And(HaveField("UID", uid), HaveField("OwnerReferences", ConsistOf(HaveField("UID", set.UID())))))
	})
})

var _ = Describe("the API server", func() {
	const secretRef, selector, template = "kubeconfigSecretRef: {name: a}", "targetSelector: {}, ", "template: {spec: {secretRefs: []}}"
	withRollout := func(rollout string) string { return SetYAML("a", selector+template+", rollout: {"+rollout+"}") }

	DescribeTable("refuses",
		func(manifest, cause string) {
			u := ParseManifests(JoinManifests(metav1.NamespaceDefault, manifest))[0]
			Expect(Source.Create(Ctx, u, client.DryRunAll)).To(MatchError(ContainSubstring(cause)))
		},
		Entry("a Target without a Secret", TargetYAML("a", "", "class: a"), "kubeconfigSecretRef: Required"),
		Entry("a Target with an empty Secret name", TargetYAML("a", "", `kubeconfigSecretRef: {name: ""}`), "kubeconfigSecretRef.name"),
		Entry("a name too long to be the class", TargetYAML(strings.Repeat("a", 38), "", secretRef), "set spec.class"),
		Entry("a class too long for the finalizer", TargetYAML("a", "", secretRef+", class: "+strings.Repeat("a", 38)), "spec.class: Too long"),
		Entry("the class *", TargetYAML("a", "", secretRef+`, class: "*"`), "spec.class"),
		Entry("the value target", TargetYAML("a", "", secretRef+", values: {target: b}"), "reserved"),
		Entry("a Set without a selector", SetYAML("a", template), "targetSelector: Required"),
		Entry("a selector's unknown operator", SetYAML("a", "targetSelector: {matchExpressions: [{key: a, operator: Is}]}, "+template), "operator"),
		Entry("a stage's selector with an unknown operator", withRollout("stages: [{name: a, selector: {matchExpressions: [{key: a, operator: Exists}, {key: a, operator: Is}]}}]"), "an operator is"),
		Entry("a stage's selector without values", withRollout("stages: [{name: a, selector: {matchExpressions: [{key: a, operator: In}]}}]"), "an operator is"),
		Entry("a Secret without a name", SetYAML("a", selector+"template: {spec: {secretRefs: [{}]}}"), "needs a name"),
		Entry("a stage named like the rest", SetYAML("a", selector+template+", rollout: {stages: [{name: rest}]}"), "that no stage picks"),
		Entry("a template with a class", SetYAML("a", selector+"template: {spec: {class: a, secretRefs: []}}"), "class must not be set"),
		Entry("a template with a revision", SetYAML("a", selector+"template: {metadata: {annotations: {graft.dev/revision: a}}, spec: {secretRefs: []}}"), "cannot be in a template"),
		Entry("an unknown whenDeselected", SetYAML("a", selector+template+", whenDeselected: Orphan"), "Unsupported value"),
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
		Expect(Source.Create(Ctx, ParseManifests(JoinManifests(metav1.NamespaceDefault, manifest))[0], client.DryRunAll)).To(Succeed())
	})

	It("refuses to change a Target's class", func() {
		t := Source.CreateObjects(NewNamespace(), TargetYAML("eu", "", secretRef))
		Expect(Source.Patch(Ctx, t.Stub(), MergePatch("{spec: {class: us}}"))).To(MatchError(ContainSubstring("immutable")))
		t.Patch("{spec: {class: eu}}")
	})
})
