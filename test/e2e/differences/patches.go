package differences

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/graft/graft/test/harness"
)

// fleet has two Targets that lead to one cluster, so its objects have the Target in their names.
type fleet struct {
	CLIUser
	canary, prod *FleetTarget
	set          *FleetSet
}

func newFleet() *fleet {
	ns := NewNamespace()
	return &fleet{
		CLIUser: CLIUser{NS: ns}, set: &FleetSet{Object: Source.Object("ManagedResourceSet", ns, "web")},
		canary: Source.AddTarget(ns, "canary", Target, "stage: canary"), prod: Source.AddTarget(ns, "prod", Target, ""),
	}
}

func (f *fleet) soak(duration string) {
	f.set.Patch("{spec: {rollout: {stages: [{name: canary, selector: {matchLabels: {stage: canary}}, soak: " + duration + "}]}}}")
}

const (
	applySet = "apply web --selector= --stage stage=canary --wait"
	onGPU    = `- targetSelector: {matchLabels: {gpu: yes}}
  object: {kind: ConfigMap, name: "flags-${graft.target}"}
  merge: {data: {key: null, gpu: "on ${graft.target}"}}
`
	onSmall = `- targetSelector: {matchLabels: {small: yes}}
  object: {labelSelector: {matchLabels: {optional: yes}}}
  omit: true
`
)

var manifests = []string{
	ConfigMapYAML("flags-${graft.target}", "1"),
	YAMLOf(ConfigMapManifest("extra-${graft.target}", "1").WithLabels(map[string]string{"optional": "yes"})),
}

var _ = Describe("a Set's patches", func() {
	It("are planned, rolled out in stages, follow the Targets' labels, and are undone", func() {
		f := newFleet()
		canary, prod := Target.ConfigMap(f.NS, "flags-canary").FieldAt("data"), Target.ConfigMap(f.NS, "flags-prod").FieldAt("data")
		f.canary.Patch(`{metadata: {labels: {gpu: "yes"}}}`)
		f.Pipe(applySet, manifests...).OK()

		file := TempFile("patches.yaml", "\uFEFF"+strings.ReplaceAll(onGPU, "\n", "\r\n"))
		Expect(f.Look("plan", "web", "--patches", file).Exits(1).Stdout).To(And(ContainAll("flags-canary", "+  gpu: on canary"), Not(ContainSubstring("flags-prod"))))
		Expect(f.Run("apply", "web", "--patches", file, "--wait").OK()).To(ContainSubstring("configured"))
		Expect([]any{canary(), prod()}).To(EqualYAML(`[{gpu: on canary}, {key: "1"}]`))
		Expect(f.set.Typed().Status.Revisions[1].Author).NotTo(BeEmpty(), "the command and the controller come to one hash")
		Expect(f.Run("show", "web", "--target", "canary").OK()).To(ContainSubstring("gpu: on canary"))

		By("keeping them where no flag mentions them, and for the same file")
		Expect(f.Pipe(applySet, manifests...).OK()).To(ContainSubstring("unchanged"))
		Expect(f.Pipe(applySet+" --patches "+file, manifests...).OK()).To(ContainSubstring("unchanged"))

		By("holding a change of labels for the canary's soak")
		f.soak("1h")
		f.prod.Patch(`{metadata: {labels: {gpu: "yes"}}}`)
		f.set.WaitReason("Soaking")
		Expect(prod()).To(EqualYAML(`{key: "1"}`))
		f.soak("0s")
		f.set.WaitReason("RolledOut", "revision 2")
		Expect(prod()).To(EqualYAML(`{gpu: on prod}`))

		By("removing them, and going back")
		f.Pipe(applySet+" --patches "+TempFile("none.yaml", "[]"), manifests...).OK()
		Expect([]any{canary(), prod()}).To(HaveEach(EqualYAML(`{key: "1"}`)))
		f.Run("rollout", "undo", "web").OK()
		Expect(f.set.WaitReason("RolledOut", "revision 4").Revisions).To(HaveLen(2), "each is a revision that has come back")
		Expect([]any{canary(), prod()}).To(EqualYAML(`[{gpu: on canary}, {gpu: on prod}]`))
	})

	It("prune what they omit through the guards, and claim it nowhere else", func() {
		f := newFleet()
		// A Set claims what it has on any Target of the cluster, so each has a claim of its own.
		volume := YAMLOf(ParseManifests(strings.Replace(BareClaimYAML("data-${graft.target}", "ReadWriteOnce"), "metadata:", "metadata:\n  labels: {optional: \"yes\"}", 1))[0].Object)
		f.Pipe(applySet+" --protect --patches "+TempFile("patches.yaml", onSmall), append(manifests[:2:2], volume)...).OK()
		claim := Target.Object("PersistentVolumeClaim", f.NS, "data-prod")

		f.prod.Patch(`{metadata: {labels: {small: "yes"}}}`)
		f.set.WaitReason("DeletionPending", "Target prod")
		Expect([]bool{claim.Exists(), claim.Terminating()}).To(Equal([]bool{true, false}))
		Expect(f.Look("confirm", "web", "--yes").OK()).To(ContainSubstring("data-prod"))
		Eventually(func() bool { return claim.Terminating() || !claim.Exists() }).Should(BeTrue())
		Target.ConfigMap(f.NS, "extra-prod").WaitGone()
		Expect(Target.ConfigMap(f.NS, "extra-canary").Exists()).To(BeTrue())
	})

	It("are refused by their entry before any cluster is touched", func() {
		f := newFleet()
		file := TempFile("patches.yaml", onGPU+"- object: {kind: Deployment, name: wbe}\n  omit: true\n")
		for command, code := range map[string]int{"apply": 1, "plan": 2} {
			Expect(f.Pipe(command+" web --selector= --patches "+file, manifests...).Exits(code).Stderr).To(ContainSubstring(file + ":4: spec.patches[1]: no object of the bundle matches"))
		}
		Expect([]any{f.set.Exists(), f.Secrets()}).To(HaveExactElements(false, ConsistOf("canary", "prod")))

		f.Pipe(applySet, manifests...).OK()
		writes := len(Target.WritesBy(f.NS, f.NS))
		f.set.Patch(`{spec: {patches: [{object: {kind: ConfigMap}, merge: {data: {key: "2"}}},
			{targetSelector: {matchExpressions: [{key: stage, operator: DoesNotExist}]}, object: {name: flags-prod}, json: [{op: replace, path: /metadata/name, value: other}]}]}}`)
		status := f.set.WaitReason("InvalidSpec", "spec.patches[1]: it changes the identity of ConfigMap "+f.NS+"/flags-prod", "Target prod")
		Expect(status.Revisions).To(HaveLen(1))
		f.Run("rollout", "undo", "web").OK()
		f.set.WaitReason("RolledOut", "revision 1")
		Expect(Target.WritesBy(f.NS, f.NS)).To(HaveLen(writes))
	})
})
