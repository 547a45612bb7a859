package hooks

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/internal/status"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("delete hooks", func() {
	var ns string
	var b *Bundle
	BeforeEach(func() {
		ns = NewNamespace()
		b = running(ns, ConfigMapYAML("flags", "1"), job("drain", "pre-delete", succeeded), job("sweep", "post-delete")).Create().WaitHealthy()
	})

	It("run around the deletion, hold it when they fail, and leave nothing behind", func() {
		b.Delete()
		end(Target, ns, "drain", "Failed")
		waitCause(b, status.HookFailed, "pre-delete hook Job "+ns+"/drain failed", "graft.dev/hooks=apply")
		b.Reconcile()
		complete(ns, "drain", "sweep")
		b.WaitGone()
		Expect(story(SharedUser, ns)()).To(Equal(strings.Fields("+flags +drain -drain +drain -drain -flags +sweep -sweep")))
		Expect(Target.EverythingStamped(b.Origin())).To(BeEmpty())
	})

	It("are given up with the policy apply, also while one runs", func() {
		b.Delete()
		jobIn(ns, "drain").WaitExists()
		b.Annotate(policy, "apply")
		b.WaitGone()
		Expect(story(SharedUser, ns)()).To(Equal(strings.Fields("+flags +drain -drain -flags")))
		Expect(Target.EverythingStamped(b.Origin())).To(BeEmpty())
	})

	It("wait for the confirmation of a protected bundle, and do not run for a release", func() {
		b.Annotate("graft.dev/protect", "true")
		b.Delete()
		waitCause(b, status.Protected)
		b.Patch("spec: {keepObjects: true}")
		b.WaitGone()
		Expect(story(SharedUser, ns)()).To(Equal([]string{"+flags"}))
	})

	It("do not run when another bundle takes over", func() {
		NewBundle(ns, "next", ConfigMapYAML("flags", "1")).WaitApplied()
		b.Remove()
		b.WaitEvent("DeleteHooksSkipped", "stays for ManagedResource "+ns+"/next")
		Expect(story(SharedUser, ns)()).To(Equal([]string{"+flags"}))
	})

	It("are left out, with a word, where the Secrets are gone", func() {
		Source.Object("Secret", ns, "app").Delete()
		b.Remove()
		b.WaitEvent("DeleteHooksSkipped", "was not found")
		Expect(story(SharedUser, ns)()).To(Equal([]string{"+flags", "-flags"}))
	})
})
