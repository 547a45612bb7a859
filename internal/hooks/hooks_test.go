package hooks_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/policy"
)

func TestHooks(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "hooks")
}

var shorthand = strings.NewReplacer("HOOK", "helm.sh/hook", "WEIGHT", "helm.sh/hook-weight", "POLICY", "helm.sh/hook-delete-policy",
	"ARGO", "argocd.argoproj.io/hook", "WAVE", "argocd.argoproj.io/sync-wave")

func fromYAML(text string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	Expect(yaml.Unmarshal([]byte(shorthand.Replace(text)), &object.Object)).To(Succeed())
	return object
}

// manifestsOf reads lines of "Kind name annotations".
func manifestsOf(lines ...string) (manifests []bundle.Manifest) {
	for i, line := range lines {
		words := append(strings.SplitN(line, " ", 3), "")
		version := map[string]string{"Job": "batch/", "CustomResourceDefinition": "apiextensions.k8s.io/", "Widget": "example.com/"}[words[0]] + "v1"
		object := fromYAML(fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: shop, annotations: {%s}}\nspec: {group: example.com, names: {kind: Widget}}",
			version, words[0], words[1], words[2]))
		manifests = append(manifests, bundle.Manifest{Object: object, Source: bundle.Source{Key: "app.yaml", Line: i + 1}})
	}
	return manifests
}

func describe(steps []hooks.Step) string {
	var parts []string
	for _, step := range steps {
		text := step.String() + ":"
		for _, object := range append(step.Objects, step.Hooks...) {
			text += " " + object.Kind[:1] + "/" + object.Name
		}
		if step.AwaitsHealth {
			text += " …"
		}
		parts = append(parts, strings.TrimSuffix(text, ":"))
	}
	return strings.Join(parts, "; ")
}

var _ = DescribeTable("the steps",
	func(operation hooks.Operation, want string, lines ...string) {
		objects, err := hooks.Read(manifestsOf(lines...))
		Expect(err).NotTo(HaveOccurred())
		Expect(describe(hooks.Sequence(objects, operation, false))).To(Equal(want))
	},
	Entry("of Helm go by weight, name and kind, one at a time", hooks.Install,
		"pre-install hooks: J/z; pre-install hooks: S/a; pre-install hooks: J/a; pre-install hooks: S/b; pre-install hooks: J/c; prune",
		"Job c HOOK: pre-install, WEIGHT: '10'", "Secret b HOOK: pre-install", "Job a HOOK: pre-install", "Secret a HOOK: pre-install", "Job z HOOK: pre-install, WEIGHT: '-2'"),
	Entry("of Argo CD go by wave, kind and name, a wave at a time", hooks.Rollback, "pre-rollback hooks: S/b J/a; pre-rollback hooks: J/c; prune",
		"Job c ARGO: PreSync, WAVE: '1'", "Job a ARGO: PreSync", "Secret b ARGO: PreSync"),
	Entry("have only the operation's hooks", hooks.Upgrade, "pre-upgrade hooks: J/b; prune",
		"Job a HOOK: pre-install", "Job b HOOK: ' Pre-Upgrade, pre-delete'", "Job c HOOK: pre-rollback", "Job d HOOK: test", "Job e ARGO: Skip", "Job f ARGO: SyncFail"),
	Entry("prefer Argo CD's annotation, and put its Sync hooks in their wave", hooks.Install, "wave 0: S/web J/a; prune", "Job a HOOK: post-install, ARGO: Sync", "Service web"),
	Entry("clean up after the whole phase, last first, but never a definition", hooks.Install,
		"pre-install hooks: S/a; pre-install hooks: J/b; pre-install hooks: C/c; pre-install hooks: J/d; clean-up of the pre-install hooks: J/b S/a; prune",
		"Secret a HOOK: pre-install, POLICY: hook-succeeded", "Job b HOOK: pre-install, POLICY: 'hook-failed,hook-succeeded'",
		"CustomResourceDefinition c HOOK: pre-install, POLICY: hook-succeeded", "Job d HOOK: pre-install, POLICY: hook-failed"),
	Entry("wait between waves, and not after the last", hooks.Upgrade, "wave -1: S/b …; wave 0: S/c S/d …; wave 10: S/a; prune",
		"Secret a WAVE: '10'", "Secret b WAVE: '-1'", "Secret c WEIGHT: '5'", "Secret d HOOK: crd-install"),
	Entry("prune and wait for health before post hooks", hooks.Upgrade, "wave 0: S/web; prune; health before the post-upgrade hooks: S/web …; post-upgrade hooks: J/a",
		"Job a HOOK: post-upgrade", "Service web"),
	Entry("do not wait before Helm's post-install hooks", hooks.Install, "wave 0: S/web; prune; post-install hooks: J/a", "Job a HOOK: post-install", "Service web"),
	Entry("but before Argo CD's", hooks.Install, "wave 0: S/web; prune; health before the post-install hooks: S/web …; post-install hooks: J/a", "Job a ARGO: PostSync", "Service web"),
	Entry("begin with the Namespace of a pre hook", hooks.Upgrade, "prerequisites: N/shop; pre-upgrade hooks: J/a; wave 0: N/shop N/other C/c; prune",
		"Namespace shop", "Namespace other", "CustomResourceDefinition c", "Job a HOOK: pre-upgrade"),
	Entry("of an install begin with its definitions", hooks.Install, "prerequisites: C/c; pre-install hooks: J/a; wave 0: C/c; prune", "CustomResourceDefinition c", "Job a HOOK: pre-install"),
	Entry("begin with the definition that an earlier wave needs", hooks.Upgrade, "prerequisites: C/c; wave -1: W/w …; wave 0: C/c; prune", "CustomResourceDefinition c", "Widget w WAVE: '-1'"),
	Entry("of a delete", hooks.Delete, "pre-delete hooks: J/a; prune; post-delete hooks: J/a", "Job a HOOK: pre-delete", "Job a ARGO: PostDelete", "Job b ARGO: PreSync", "Service web"),
)

var _ = It("makes up for the post-install hooks of an unfinished install, and runs none of them twice", func() {
	objects, _ := hooks.Read(manifestsOf("Service web", "Job a HOOK: post-install", "Job b HOOK: 'post-install,post-upgrade'",
		"Job c HOOK: 'post-install,pre-upgrade'", "Secret d HOOK: 'post-install,pre-upgrade'", "Job e HOOK: pre-install"))
	run := hooks.Run{Operation: hooks.Upgrade, EndsInstall: true}
	Expect(describe(hooks.Sequence(run.WithOwed(objects), run.Operation, false))).To(Equal(
		"pre-upgrade hooks: J/c; pre-upgrade hooks: S/d; wave 0: S/web; prune; post-upgrade hooks: J/a; post-upgrade hooks: J/b; post-upgrade hooks: S/d"))
})

var _ = It("prunes after the pre hooks and before the first wave under prune=first", func() {
	objects, _ := hooks.Read(manifestsOf("Service web", "Job a HOOK: pre-upgrade"))
	Expect(describe(hooks.Sequence(objects, hooks.Upgrade, true))).To(Equal("pre-upgrade hooks: J/a; prune; wave 0: S/web"))
})

var _ = DescribeTable("input is refused",
	func(want string, lines ...string) {
		Expect(hooks.Validate(manifestsOf(lines...))).To(MatchError(ContainSubstring(shorthand.Replace(want))))
	},
	Entry("for a hook's name", `app.yaml:2: Job shop/a: annotation HOOK has "pre-instal", which is not known`, "Service web", "Job a HOOK: pre-instal"),
	Entry("for no name", "annotation HOOK is empty", "Job a HOOK: ''"),
	Entry("for Helm's name in Argo CD's annotation", "use one of: PostDelete, PostSync", "Job a ARGO: pre-install"),
	Entry("for a weight", `WEIGHT is "1.5", which is no whole number`, "Job a HOOK: pre-install, WEIGHT: '1.5'"),
	Entry("for a wave that is no text", "WAVE must be text; quote it", "Service web WAVE: 1"),
	Entry("for a delete policy", `POLICY has "hook-success"`, "Job a HOOK: pre-install, POLICY: hook-success"),
	Entry("for a hook and an ordinary object of one name", "app.yaml:2: Secret shop/a is also defined at app.yaml:1", "Secret a", "Secret a HOOK: pre-install"),
	Entry("for two hooks of one name and time", "also defined", "Job a HOOK: 'pre-install,post-install'", "Job a HOOK: pre-install"),
)

var _ = DescribeTable("a valid bundle",
	func(line string, used bool) {
		Expect(hooks.Validate(manifestsOf(line))).To(Succeed())
		Expect(hooks.Used(manifestsOf(line))).To(Equal(used))
	},
	Entry("without annotations is plain", "Service web", false),
	Entry("with only a test is plain", "Pod p HOOK: test", false),
	Entry("with a wave is not", "Service web WAVE: '0'", true),
	Entry("with a placeholder for a wave is not", "Service web WAVE: '${graft.wave}'", true),
	Entry("with a delete hook is not", "Job a HOOK: pre-delete", true),
)

var _ = DescribeTable("the outcome of a hook",
	func(kind, metadata, rest string, age time.Duration, want inventory.HookState, words string) {
		created := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		version := map[string]string{"Job": "batch/", "Deployment": "apps/"}[kind] + "v1"
		live := fromYAML(fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {creationTimestamp: '2030-01-01T00:00:00Z', %s}\n%s", version, kind, metadata, rest))
		state, said := hooks.Outcome(live, policy.Policies{}, created.Add(age))
		Expect(state).To(Equal(want))
		Expect(said).To(ContainSubstring(words))
	},
	Entry("a Job that has not ended", "Job", "", "status: {failed: 1}", time.Minute, inventory.HookRunning, "not ended"),
	Entry("a Job that is complete, however late it is seen", "Job", "deletionTimestamp: '2030-01-01T00:01:00Z'",
		"status: {conditions: [{type: Complete, status: 'True'}]}", time.Hour, inventory.HookSucceeded, ""),
	Entry("a Job that has failed", "Job", "", "status: {conditions: [{type: Failed, status: 'True', reason: DeadlineExceeded}]}", time.Minute, inventory.HookFailed, "DeadlineExceeded"),
	Entry("a Job that is deleted", "Job", "deletionTimestamp: '2030-01-01T00:01:00Z'", "", time.Minute, inventory.HookFailed, hooks.Interrupted),
	Entry("a Job that takes too long", "Job", "", "", 5*time.Minute, inventory.HookFailed, "timed out after 5m"),
	Entry("a Job with a deadline of its own", "Job", "", "spec: {activeDeadlineSeconds: 3600}", 30*time.Minute, inventory.HookRunning, ""),
	Entry("a Job with a timeout of its own", "Job", "annotations: {graft.dev/hook-timeout: 10s}", "", time.Minute, inventory.HookFailed, "after 10s"),
	Entry("a Pod that runs", "Pod", "", "status: {phase: Running}", time.Minute, inventory.HookRunning, ""),
	Entry("a Pod that has succeeded", "Pod", "", "status: {phase: Succeeded}", time.Minute, inventory.HookSucceeded, ""),
	Entry("a Pod that has failed", "Pod", "", "status: {phase: Failed}", time.Minute, inventory.HookFailed, ""),
	Entry("another kind of Helm's", "Deployment", "annotations: {HOOK: pre-install}", "", time.Minute, inventory.HookSucceeded, ""),
	Entry("an old object that the run has only updated", "Deployment", "annotations: {ARGO: PreSync}, "+
		"managedFields: [{time: '2030-01-01T00:59:00Z', fieldsV1: {'f:metadata': {'f:annotations': {'f:"+graftv1alpha1.HookRun+"': {}}}}}]", "", time.Hour, inventory.HookRunning, "not healthy"),
	Entry("another kind of Argo CD's", "Deployment", "annotations: {ARGO: PreSync}", "", time.Minute, inventory.HookRunning, "not healthy"),
)

var _ = DescribeTable("a hook's pod",
	func(status, want string) {
		Expect(hooks.DescribePods([]unstructured.Unstructured{*fromYAML("metadata: {name: p}\nstatus: " + status)})).To(Equal(want))
	},
	Entry("has crashed", "{containerStatuses: [{name: c, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 2, message: secret}}}]}",
		"pod p: container c exited with code 2 (Error)"),
	Entry("has no image", "{initContainerStatuses: [{name: i, state: {waiting: {reason: ImagePullBackOff}}}]}", "pod p: container i is waiting (ImagePullBackOff)"),
	Entry("has no node", "{conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}", "pod p: Unschedulable"),
	Entry("only takes long", "{phase: Running}", "pod p is Running"),
)

var _ = Describe("a Run", func() {
	run := hooks.Run{Operation: hooks.Upgrade, State: hooks.Retry, Position: hooks.Position{Stage: hooks.PostHooks, Index: 2}, ID: "1d", Content: "c", Attempt: 1, DeleteHooks: true, Failure: "why"}

	It("is stored as it always was", func() {
		stored := resourcesv1alpha1.ManagedResourceStatus{Conditions: []resourcesv1alpha1.Condition{run.Condition()}}
		Expect(stored.Conditions[0].Reason).To(Equal("upgrade.retry.8.2.1d.c.-.1.true.false"))
		Expect(hooks.RunOf(&stored)).To(Equal(run))
		Expect(hooks.RunOf(&resourcesv1alpha1.ManagedResourceStatus{})).To(BeZero())
	})

	DescribeTable("goes on",
		func(edit func(*hooks.Run), content, cluster string, want bool) {
			edited := run
			edit(&edited)
			Expect(edited.IsFor(content, cluster)).To(Equal(want))
		},
		Entry("with the same content, once the cluster is known", func(*hooks.Run) {}, "c", "x", true),
		Entry("not with other content", func(*hooks.Run) {}, "d", "", false),
		Entry("not in another cluster", func(r *hooks.Run) { r.Cluster = "y" }, "c", "x", false),
		Entry("not after a deletion that was called off", func(r *hooks.Run) { r.Operation = hooks.Delete }, "c", "", false),
		Entry("not after the policy was off", func(r *hooks.Run) { r.State = hooks.Off }, "c", "", false),
	)

	DescribeTable("repeats on a retry",
		func(kind string, hook inventory.Hook, want bool) {
			Expect(run.Repeats(inventory.Entry{Ref: inventory.Ref{ID: inventory.ID{Kind: kind}}, Hook: hook})).To(Equal(want))
		},
		Entry("what has failed", "Pod", inventory.Hook{State: inventory.HookFailed, Run: "pre-upgrade.1d"}, true),
		Entry("no Pod that has succeeded", "Pod", inventory.Hook{State: inventory.HookSucceeded, Run: "pre-upgrade.1d", Gone: true}, false),
		Entry("a Secret that was cleaned up", "Secret", inventory.Hook{State: inventory.HookSucceeded, Run: "pre-upgrade.1d", Gone: true}, true),
		Entry("no Secret that is still there", "Secret", inventory.Hook{State: inventory.HookSucceeded, Run: "pre-upgrade.1d"}, false),
		Entry("the hooks for a failure", "Pod", inventory.Hook{State: inventory.HookSucceeded, Run: "sync-fail.1d"}, true),
		Entry("nothing of an earlier change", "Pod", inventory.Hook{State: inventory.HookFailed, Run: "pre-upgrade.0a"}, false),
	)

	DescribeTable("remembers as serving",
		func(stage hooks.Stage, before, want string) {
			at := hooks.Run{State: hooks.Going, Position: hooks.Position{Stage: stage}}
			Expect(hooks.NextServing(at, strings.Fields(before), "new", func(a, b string) bool { return a == b })).To(Equal(strings.Fields(want)))
		},
		Entry("the old content during the pre hooks", hooks.PreHooks, "old", "old"),
		Entry("both during the waves", hooks.Waves, "old", "old new"),
		Entry("no more than three", hooks.Waves, "a b c", "b c new"),
		Entry("the new one after them", hooks.PostHooks, "old new", "new"),
	)
})
