package hooks

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("hooks", func() {
	var ns string
	BeforeEach(func() { ns = NewNamespace() })
	flags := func() *Object { return Target.ConfigMap(ns, "flags") }

	It("run in their order around an install and an upgrade, and never for a repair", func() {
		chart := func(value string) []string {
			return []string{
				ConfigMapYAML("flags", value), job("test", "test"),
				job("check", "post-install,post-upgrade"),
				MergedYAML(job("migrate", "pre-upgrade"), expiring),
				job("certs", "pre-install,pre-upgrade", succeeded, "helm.sh/hook-weight: '-1'"),
				hook(account("certs"), "pre-install,pre-upgrade", succeeded, "helm.sh/hook-weight: '-1'"),
			}
		}
		b := running(ns, chart("1")...).Create()
		waitCause(b, status.Hook, "Install, pre-install hooks", "Job "+ns+"/certs has not ended yet")
		Expect(jobIn(ns, "certs").Stamp()).To(Equal(b.Origin()))
		Expect(b.Inventory()).To(ConsistOf("ConfigMap/flags", "ServiceAccount/certs", "Job/certs"))
		complete(ns, "certs", "check")
		b.WaitHealthy()
		install := []string{"+certs", "+certs", "-certs", "-certs", "+flags", "+check"}
		Expect(story(SharedUser, ns)()).To(Equal(install))
		Expect(b.Inventory()).To(ConsistOf("ConfigMap/flags", "Job/check"))
		Expect(jobIn(ns, "check").Get().GetFinalizers()).To(BeEmpty())

		b.Update(chart("2")...)
		complete(ns, "certs")
		waitCause(b, status.Hook, "pre-upgrade hook Job "+ns+"/migrate")
		Expect(flags().Value()).To(Equal("1"))
		complete(ns, "migrate", "check")
		b.WaitHealthy()
		jobIn(ns, "migrate").WaitGone()

		jobIn(ns, "check").Delete()
		flags().Delete()
		Eventually(flags().Value).Should(Equal("2"))
		b.CompleteForcedPass().WaitHealthy()
		Expect(story(SharedUser, ns)()[len(install):]).To(Equal([]string{"+certs", "+certs", "+migrate", "-certs", "-certs", "-check", "+check", "+flags"}))
		Expect(journal(ns)).To(ContainElements("Delete certs: HookSucceeded", "Delete check: HookReplaced"))
	})

	It("leave the old content serving, repaired and unpruned after a failure, until a retry", func() {
		b := running(ns, ConfigMapYAML("flags", "1"), ConfigMapYAML("old", "1")).Create().WaitHealthy()
		b.Update(ConfigMapYAML("flags", "2"), ConfigMapYAML("new", "2"),
			hook(account("a"), "pre-upgrade", succeeded), job("backup", "pre-upgrade", succeeded), job("migrate", "pre-upgrade"),
			with(OneShotJobYAML("alarm"), "argocd.argoproj.io/hook: SyncFail"))
		complete(ns, "backup")
		pod := Target.CreateObjects(ns, MergedYAML(FlowYAML("v1", "Pod", "migrate-x", "spec: {containers: [{name: main, image: app}]}"),
			fmt.Sprintf("metadata: {labels: {batch.kubernetes.io/controller-uid: %s}}", jobIn(ns, "migrate").WaitExists().UID())))
		pod.PatchStatus("{phase: Failed, containerStatuses: [{name: main, state: {terminated: {exitCode: 137, reason: OOMKilled, message: hunter2}}}]}")
		end(Target, ns, "migrate", "Failed")
		complete(ns, "alarm")
		Target.Object("ServiceAccount", ns, "a").WaitGone()
		waitCause(b, status.HookFailed, "pre-upgrade hook Job "+ns+"/migrate failed: BackoffLimitExceeded", "pod migrate-x", "137 (OOMKilled)", "operation=reconcile")
		Expect(b.Applied()).To(And(HaveCondition("False", "ApplyFailed"), HaveField("Message", Not(ContainSubstring("hunter2")))))
		b.WaitEvent("HookFailed", "migrate")

		old := Target.ConfigMap(ns, "old")
		flags().PatchAs("kubectl-edit", `data: {key: edited}`)
		old.Delete()
		Eventually(flags().Value).Should(Equal("1"))
		Eventually(old.Value).Should(Equal("1"))

		b.Reconcile()
		complete(ns, "migrate")
		b.WaitHealthy()
		Expect(flags().Value()).To(Equal("2"))
		Expect(story(SharedUser, ns)()[2:]).To(Equal(strings.Fields("+a +backup +migrate +alarm -backup -a +old +a -migrate +migrate -a +new -old")))
	})

	It("repair the old content of graft apply after a restart, and time out", func() {
		u, g := CLIUser{NS: ns}, StartGraft(ns, "--hooks=run", "--hook-timeout=1s")
		b := Source.Bundle(ns, "app")
		u.Pipe("apply app --class "+g.Class, ConfigMapYAML("flags", "1"), job("migrate", "pre-upgrade")).OK()
		b.WaitHealthy()
		u.Pipe("apply app --class "+g.Class, ConfigMapYAML("flags", "2"), job("migrate", "pre-upgrade")).OK()
		waitCause(b, status.HookFailed, "timed out after 1s")
		flags().Delete()
		g.Restart()
		flags().WaitExists().Delete()
		Eventually(flags().Value).Should(Equal("1"))
		Expect(jobIn(ns, "migrate").Get().GetFinalizers()).To(BeEmpty())
	})

	It("say so when a restart has lost the old content of a Secret that was edited in place", func() {
		g := StartGraft(ns, "--hooks=run")
		b := g.NewBundle(ns, "app", ConfigMapYAML("flags", "1"), ConfigMapYAML("same", "1")).WaitHealthy()
		g.Kill()
		b.Update(ConfigMapYAML("flags", "2"), ConfigMapYAML("same", "1"), job("migrate", "pre-upgrade"))
		Target.ConfigMap(ns, "same").Delete()
		g.Restart()
		waitCause(b, status.Hook, "are not repaired meanwhile")
		Target.ConfigMap(ns, "same").WaitExists()
		Expect(flags().Value()).To(Equal("1"))
		jobIn(ns, "migrate").Delete()
		waitCause(b, status.HookFailed, "was deleted before it ended")
		jobIn(ns, "migrate").WaitGone()
	})

	It("let a hook that is at work finish before the next change, and end one that has not begun", func() {
		chart := func(value string) []string {
			return []string{ConfigMapYAML("flags", value), job("migrate-"+value, "pre-install")}
		}
		b := running(ns, chart("1")...).Create()
		jobIn(ns, "migrate-1").WaitExists()
		b.Update(chart("2")...)
		jobIn(ns, "migrate-1").WaitGone()
		jobIn(ns, "migrate-2").WaitExists().PatchStatus("{active: 1, ready: 1}")
		b.Update(chart("3")...)
		waitCause(b, status.Hook, "migrate-2 is still at work")
		complete(ns, "migrate-2", "migrate-3")
		b.WaitHealthy()
		Expect(story(SharedUser, ns)()).To(Equal(strings.Fields("+migrate-1 -migrate-1 +migrate-2 +migrate-3 +flags -migrate-2")))
	})

	It("take an existing release for an upgrade, and replace only what may be adopted", func() {
		Target.CreateObjects(ns, ConfigMapYAML("flags", "1"), AnnotatedYAML(OneShotJobYAML("migrate"), "resources.gardener.cloud/origin", StrangerStamp))
		migrate := jobIn(ns, "migrate")
		migrate.PatchStatus(endOf("Complete"))
		b := running(ns, ConfigMapYAML("flags", "1"), job("seed", "pre-install"), job("migrate", "pre-upgrade")).Create()
		waitCause(b, status.Conflict, "pre-upgrade hook Job", StrangerStamp)
		migrate.Patch("metadata: {annotations: null}")
		complete(ns, "migrate")
		b.WaitHealthy()
		Expect(story(SharedUser, ns)()).To(Equal([]string{"-migrate", "+migrate"}))
		Expect(journal(ns)).To(ContainElements("Adopt migrate: JoinedBundle", "Delete migrate: HookReplaced"))
	})

	It("run none when only the policy is turned on, and no delete hook when it is turned off", func() {
		b := NewBundle(ns, "app", ConfigMapYAML("flags", "1"), job("migrate", "pre-install,pre-upgrade")).WaitHealthy()
		b.Annotate(policy, "run")
		Eventually(func() string { return b.MR().Status.Condition(graftv1alpha1.HooksCondition).Reason }).ShouldNot(BeEmpty())
		b.CompletePass()
		Expect(story(SharedUser, ns)()).To(Equal([]string{"+flags", "+migrate"}))

		b.Update(ConfigMapYAML("flags", "1"), job("wipe", "pre-delete")).WaitHealthy()
		b.Annotate(policy, "apply")
		b.CompletePass().Remove()
		b.WaitEvent("DeleteHooksSkipped", "the policy hooks is apply")
		Expect(story(SharedUser, ns)()).NotTo(ContainElement("+wipe"))
	})

	It("generate a name for each change, after the Namespace that they are in", func() {
		inner := UniqueName("inner")
		chart := func(value string) []string {
			generated := MergedYAML(with(OneShotJobYAML("x"), "argocd.argoproj.io/hook: PreSync"), "metadata: {name: null, generateName: migrate-, namespace: "+inner+"}")
			return []string{ConfigMapYAML("flags", value), BareNamespaceYAML(inner), generated}
		}
		b := running(ns, chart("1")...).Create()
		complete(inner, "migrate-")
		b.WaitHealthy().Update(chart("2")...)
		complete(inner, "migrate-")
		b.WaitHealthy()
		acts := story(SharedUser, inner)()
		Expect(acts).To(HaveExactElements(HavePrefix("+migrate-"), And(HavePrefix("+migrate-"), Not(Equal(acts[0]))), "-"+acts[0][1:]))

		b.Update(MergedYAML(OneShotJobYAML("x"), "metadata: {name: null, generateName: plain-}")).WaitReason("ApplyFailed", "generateName works only on a hook")
		b.Update(job("x", "pre-upgrade", "helm.sh/hook-weight: first")).WaitReason("DecodingFailed", "objects.yaml", "Job "+ns+"/x", "helm.sh/hook-weight")
	})

	It("cost a bundle without any no request", func() {
		requests := func(value string) (counts map[string]int) {
			ns := NewNamespace()
			g := StartGraft(ns, "--hooks="+value)
			g.NewBundle(ns, "app", ConfigMapYAML("flags", "1")).WaitHealthy().Update(ConfigMapYAML("flags", "2")).WaitHealthy()
			counts = map[string]int{}
			for _, r := range append(Source.WritesBy(g.Class, ns), Target.RequestsBy(g.Class, ns)...) {
				if r.Verb != "watch" && r.Verb != "list" && r.Code < 300 {
					counts[r.Verb+" "+r.Resource+" "+r.Subresource]++
				}
			}
			return counts
		}
		Expect(requests("run")).To(Equal(requests("apply")))
	})
})

var _ = It("starts a wave once the one before is healthy, repairs all meanwhile, and prunes in reverse", func() {
	ns := NewNamespace()
	chart := func(value string) []string {
		return []string{inWave("web", value, 2), inWave("db", value, -1), inWave("cache", value, 1)}
	}
	db, cache, web := Target.ConfigMap(ns, "db"), Target.ConfigMap(ns, "cache"), Target.ConfigMap(ns, "web")
	b := running(ns, chart("1")...).Create()
	waitCause(b, status.Wave, "Install, wave -1", "ConfigMap "+ns+"/db is not healthy")
	Expect(cache.Exists()).To(BeFalse())
	for _, object := range []*Object{db, cache, web} {
		object.WaitExists().Annotate("ready", "1")
	}
	b.WaitHealthy().Update(chart("2")...)
	waitCause(b, status.Wave, "Upgrade, wave -1")
	web.Delete()
	Eventually(web.Value).Should(Equal("1"))
	db.Annotate("ready", "2")
	waitCause(b, status.Wave, "Upgrade, wave 1")
	db.Annotate("ready", "no more")
	cache.Annotate("ready", "2")
	b.WaitApplied()
	Expect(web.Value()).To(Equal("2"))

	b.Remove()
	Expect(story(SharedUser, ns)()).To(Equal(strings.Fields("+db +cache +web +web -web -cache -db")))
})

var _ = It("stops a rollout at the canary whose post-upgrade hook fails, and goes back with rollback hooks", func() {
	ns := NewNamespace(Third())
	u, eu, us := CLIUser{NS: ns}, Source.AddTarget(ns, "eu", Target, "stage: canary"), Source.AddTarget(ns, "us", Third(), "")
	ship := func(value string) {
		Source.PutSecret(ns, "app", ManifestData(ns, []string{
			ConfigMapYAML("flags", value), WithContainer(job("check", "post-upgrade"), "image: app:"+value), job("restore", "pre-rollback"), job("wipe", "pre-delete"),
		}))
	}
	ship("1")
	set := &FleetSet{Object: Source.CreateObjects(ns, SetYAML("app", `targetSelector: {}, template: {metadata: {annotations: {graft.dev/hooks: run}}, spec: {secretRefs: [{name: app}]}},
		rollout: {stages: [{name: canary, selector: {matchLabels: {stage: canary}}}]}`))}
	set.WaitReason("RolledOut")
	ship("2")
	end(Target, ns, "check", "Failed")
	waitCause(set.Child(eu), status.HookFailed, "post-upgrade hook")
	set.Patch("spec: {rollout: {progressDeadline: 1s}}")
	set.WaitReason("Halted")
	Expect(us.Remote.ConfigMap(ns, "flags").Value()).To(Equal("1"))

	set.Patch("spec: {rollout: {progressDeadline: 10m}}")
	u.Run("rollout", "undo", "app").OK()
	complete(ns, "restore")
	u.Run("rollout", "status", "app", "--timeout", "60s").OK()
	Expect(eu.Remote.ConfigMap(ns, "flags").Value()).To(Equal("1"))
	Expect(us.Remote.WritesBy(ns, ns)).To(HaveEach(WithTransform(func(r controlplane.Request) string { return r.Name }, Equal("flags"))))

	By("keeping the Set's Secrets for its delete hooks")
	set.Delete()
	end(Target, ns, "wipe", "Complete")
	end(us.Remote, ns, "wipe", "Complete")
	set.WaitGone()
	us.Remote.ConfigMap(ns, "flags").WaitGone()
})
