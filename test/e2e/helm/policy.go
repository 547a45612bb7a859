package helm

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/graft/graft/test/harness"
)

const (
	hooksPolicy = "graft.dev/hooks"
	onlyWarned  = "applied all at once as ordinary objects"
)

func hookYAML(manifest, event string) string { return AnnotatedYAML(manifest, "helm.sh/hook", event) }

func inWave(manifest, wave string) string {
	return AnnotatedYAML(manifest, "argocd.argoproj.io/sync-wave", wave)
}

var _ = Describe("input with hooks or waves", Label("cli"), func() {
	var u CLIUser
	BeforeEach(func() { u = CLIUser{NS: NewNamespace()} })
	flags := ConfigMapYAML("flags", "1")

	It("turns the policy on only for a new bundle whose author has not chosen", func() {
		input := []string{flags, hookYAML(ConfigMapYAML("before", "1"), "pre-install"), hookYAML(ConfigMapYAML("teardown", "1"), "pre-delete")}
		Expect(u.Pipe("apply new --selector no=target", input...).Exits(0).Stderr).To(And(ContainSubstring("gets graft.dev/hooks=run"), Not(ContainSubstring("left out"))))
		Expect(Source.Object("ManagedResourceSet", u.NS, "new").Field("spec.template.metadata.annotations")).To(HaveKeyWithValue(hooksPolicy, "run"))

		Expect(u.Pipe("apply old --wait", flags, hookYAML(ConfigMapYAML("check", "1"), "test")).Exits(0).Stderr).NotTo(ContainSubstring(hooksPolicy))
		Expect(u.Pipe("apply old --wait", input...).Exits(0).Stderr).To(ContainAll(onlyWarned, "teardown is left out"))
		Expect(Source.Bundle(u.NS, "old").Annotations()).NotTo(HaveKey(hooksPolicy))
		Expect(Source.Bundle(u.NS, "old").Inventory()).To(ConsistOf("ConfigMap/flags", "ConfigMap/before"))

		Expect(u.Pipe("apply chosen --annotation graft.dev/hooks=apply", input...).Exits(0).Stderr).NotTo(ContainSubstring(hooksPolicy))
		Expect(Source.Bundle(u.NS, "chosen").Annotations()).To(HaveKeyWithValue(hooksPolicy, "apply"))

		packed := u.Run("pack", "app", "-f", TempFile("app.yaml", JoinManifests(u.NS, input...))).Exits(0)
		Expect(packed.Stderr).To(ContainSubstring(onlyWarned))
		Expect(packed.Stdout).NotTo(ContainSubstring(hooksPolicy))
	})

	It("is refused with its file if a name or a weight is bad, before anything is stored", func() {
		hook := hookYAML(OneShotJobYAML("migrate"), "pre-install")
		for fault, manifest := range map[string]string{
			"pre-instal": hookYAML(hook, "pre-instal"), "heavy": AnnotatedYAML(hook, "helm.sh/hook-weight", "heavy"),
		} {
			file := TempFile("chart.yaml", JoinManifests(u.NS, flags, manifest))
			for _, refused := range []Outcome{u.Look("apply", "app", "-f", file), u.Look("apply", "app", "-l", "", "-f", file)} {
				Expect(refused.Exits(1).Stderr).To(ContainAll(file+":", "Job "+u.NS+"/migrate", `"`+fault+`"`))
			}
		}
		Expect(u.Secrets()).To(BeEmpty())
		Expect(Source.Bundle(u.NS, "app").Exists()).To(BeFalse())
	})

	It("is planned wave by wave, and a wait names the one that is awaited", func() {
		db := inWave(DeploymentYAML("db", 0), "-1")
		input := []string{inWave(flags, "2"), db, AnnotatedYAML(passwordYAML("marker-1"), "argocd.argoproj.io/hook", "PreSync")}
		Expect(u.Pipe("plan app", input...).Exits(1).Stdout).To(MatchRegexp(
			`(?s)pre-install hooks:.*run Secret \S+/db.*wave -1, until it is healthy:.*create Deployment.*wave 2:.*create ConfigMap.*1 to run`))

		u.Pipe("apply app", input...).OK()
		Source.Bundle(u.NS, "app").WaitReason("ApplyProgressing", "wave -1", "Deployment")
		Expect(u.Pipe("apply app --wait --timeout 1s", input...).Exits(1).Stderr).To(ContainAll("wave -1", "Deployment "+u.NS+"/db: Unhealthy", "/flags: Pending"))
		Target.Object("Deployment", u.NS, "db").MakeAvailable()
		Expect(u.Pipe("apply app --wait", input...).Exits(0).Stderr).To(ContainSubstring("2/2 applied, 2/2 healthy"))

		By("asking the server about the hooks too")
		input[2] = AnnotatedYAML(passwordYAML("marker-2"), "argocd.argoproj.io/hook", "PreSync")
		refused := u.Pipe("plan app", append(input, hookYAML(PortServiceYAML("broken", 99999), "post-upgrade"))...).Exits(2)
		Expect(refused.Stdout).To(MatchRegexp(`(?s)post-upgrade hooks:.*ERROR Service.*between 1 and 65535`))
		Expect(refused.Stderr).To(ContainSubstring("/db gets a new value for password"))
		Expect(refused.Stdout + refused.Stderr).NotTo(ContainSubstring("marker"))
	})
})
