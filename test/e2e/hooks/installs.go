package hooks

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/internal/status"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("a chart", func() {
	var ns string
	BeforeEach(func() { ns = NewNamespace() })

	It("whose workload needs a post hook to get healthy is installed and upgraded", func() {
		chart := func(value string) []string {
			return []string{inWave("web", value, 0), job("migrate", "post-install,post-upgrade", "graft.dev/hook-timeout: 5m")}
		}
		b, web := running(ns, chart("1")...).Create(), Target.ConfigMap(ns, "web")
		complete(ns, "migrate")
		Expect(status.Of(b.WaitApplied().MR()).Ready()).To(BeFalse())
		web.Annotate("ready", "1")
		b.WaitHealthy().Update(chart("2")...)
		waitCause(b, status.Wave, "health before the post-upgrade hooks", "at most 5m")
		Expect(unended(Target, ns)).To(BeEmpty())
		b.Annotate("graft.dev/hook-timeout", "2s")
		complete(ns, "migrate")
		web.Annotate("ready", "2")
		b.WaitHealthy()
	})

	It("whose install has failed gets, with the fix, the post-install hooks that have not succeeded", func() {
		chart := func(value string) []string {
			return []string{ConfigMapYAML("flags", value), job("init", "pre-install"), job("seed", "post-install", succeeded), job("users", "post-install")}
		}
		b := running(ns, chart("1")...).Create()
		complete(ns, "init", "seed")
		end(Target, ns, "users", "Failed")
		jobIn(ns, "seed").WaitGone()
		b.Update(chart("2")...)
		complete(ns, "users")
		b.WaitHealthy().Update(chart("3")...).WaitHealthy()
		Expect(story(SharedUser, ns)()).To(Equal(strings.Fields("+init +flags +seed +users -seed -users +users")))
	})

	It("that changes while a post-install hook is at work does not run that again", func() {
		b := running(ns, ConfigMapYAML("flags", "1"), job("seed", "post-install")).Create()
		waitCause(b, status.Hook, "seed has not ended yet")
		jobIn(ns, "seed").PatchStatus("{active: 1, ready: 1}")
		b.Update(ConfigMapYAML("flags", "2"), job("seed", "post-install"))
		waitCause(b, status.Hook, "seed is still at work")
		complete(ns, "seed")
		b.WaitHealthy()
		Expect(story(SharedUser, ns)()).To(Equal([]string{"+flags", "+seed"}))
	})

	It("of which nothing could be applied is still to be installed", func() {
		b := running(ns, ConfigMapYAML("Not_A_Name", "1"), job("migrate", "pre-upgrade")).Create()
		b.WaitReason("ApplyFailed", "Not_A_Name")
		b.Update(ConfigMapYAML("flags", "1"), job("migrate", "pre-upgrade")).WaitHealthy()
		Expect(story(SharedUser, ns)()).To(Equal([]string{"+flags"}))
	})

	It("that marks an object with Argo CD's Skip releases it", func() {
		b := running(ns, ConfigMapYAML("flags", "1"), ConfigMapYAML("theirs", "1")).Create().WaitHealthy()
		b.Update(ConfigMapYAML("flags", "1"), with(ConfigMapYAML("theirs", "2"), "argocd.argoproj.io/hook: Skip")).WaitHealthy()
		Expect(b.Inventory()).To(ConsistOf("ConfigMap/flags"))
		Expect(Target.ConfigMap(ns, "theirs").Value()).To(Equal("1"))
		Expect(Target.ConfigMap(ns, "theirs").Stamp()).To(BeEmpty())
	})
})
