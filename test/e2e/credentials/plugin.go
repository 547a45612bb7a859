package credentials

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/graft/graft/test/harness"
)

var _ = Describe("a credential plugin", func() {
	var (
		ns     string
		plugin Plugin
	)
	BeforeEach(func() {
		ns = NewNamespace()
		plugin = NewPlugin(ns)
	})
	start := func(fields string) *OwnGraft {
		return startShard(ns, "--credential-providers="+TempFile("providers.yaml", "providers: ["+plugin.ProviderYAML(ns, fields)+"]"))
	}

	// The API server gives a token a minute's leeway, and a certificate none.
	It("carries a Target across the end of its certificates, and through a time of failure", func() {
		plugin.Set("mode", "certificate").Set("token", "what the plugin says when it fails")
		start("")
		eu := addTarget(ns, "eu", PluginKubeconfig(Target.URL))
		b, applied := eu.NewBundle("app", "1")
		b.WaitHealthy()
		undisturbed, intact, first := expectUndisturbed(ns), ExpectIntact(applied), expiryOf(eu)()
		Expect(first).To(BeTemporally("~", time.Now(), time.Minute))

		Eventually(time.Now).Should(BeTemporally(">", first.Add(time.Second)))
		Expect(expiryOf(eu)()).To(BeTemporally(">", first))
		undisturbed()
		expectRepair(applied)

		plugin.Set("mode", "fail")
		eu.WaitEvent("RenewalFailed", "plugin test", "exit status 1")
		Eventually(func() time.Duration { return time.Until(expiryOf(eu)()) }).Should(BeNumerically("<", 0))
		b.Update(ConfigMapYAML("app", "2"))
		eu.WaitReason("PluginFailed", "plugin test", "exit status 1")
		Expect(applied.Value()).To(Equal("1"))

		plugin.Set("mode", "certificate")
		eu.WaitReason("Connected")
		Eventually(applied.Value).Should(Equal("2"))
		intact()
	})

	It("is reported if it hangs, fails or prints rubbish, without a word of its output, and holds up no other Target", func() {
		token := NewAccount(ns).Token(time.Hour).Token
		plugin.Set("mode", "hang").Set("token", token)
		g := start("timeout: 3s, allowArgs: ['try-[0-9]']")
		eu := addTarget(ns, "eu", PluginKubeconfig(Target.URL))
		b, _ := eu.NewBundle("app", "1")
		other, _ := addTarget(ns, "us", KubeconfigFor(Target, ns)).NewBundle("other", "1")
		other.WaitHealthy()
		eu.WaitReason("PluginFailed", "did not end within 3s")

		// New arguments run it again at once.
		try := func(mode, argument string) {
			plugin.Set("mode", mode)
			eu.SetKubeconfig(PluginKubeconfig(Target.URL, argument))
		}
		try("fail", "try-1")
		eu.WaitReason("PluginFailed", "exit status 1")
		b.WaitReason("ApplyFailed", "plugin test")
		expectUntold(token, g, eu.Object, b.Object)
		try("rubbish", "try-2")
		eu.WaitReason("PluginFailed", "no ExecCredential")
		expectUntold(token, g, eu.Object, b.Object)

		By("running it again when the server refuses a token that names no end")
		plugin.Set("token", "not-a-valid-token")
		try("token", "try-3")
		eu.WaitReason("Unauthorized")
		Expect(expiryOf(eu)()).To(BeZero())
		plugin.Set("token", token)
		b.WaitHealthy()
		expectUntold(token, g, eu.Object, b.Object)
	})

	It("runs only within its bounds and with the operator's environment, and never in the CLI", func() {
		token := NewAccount(ns).Token(time.Hour)
		plugin.Set("mode", "token").Set("token", token.Token)
		start("allowArgs: ['--cluster=[a-z]+']")
		eu := addTarget(ns, "eu", PluginKubeconfig(strings.Replace(Target.URL, "127.0.0.1", "localhost", 1)))
		eu.WaitReason("InvalidKubeconfig", "localhost", "to the servers of the provider test")
		eu.SetKubeconfig(PluginKubeconfig(Target.URL, "--cluster=eu", "--debug"))
		eu.WaitReason("InvalidKubeconfig", "argument 2", "allowArgs")
		Expect(plugin.Runs()).To(BeEmpty())

		eu.SetKubeconfig(PluginKubeconfig(Target.URL, "--cluster=eu"))
		b, _ := eu.NewBundle("app", "1")
		b.WaitHealthy()
		Expect(expiryOf(eu)()).To(BeTemporally("==", token.ExpirationTimestamp.Time))

		u := CLIUser{NS: ns}
		Expect(u.Run("plan", "app").Stderr).To(ContainAll("logs in with a plugin", "add a context for "+Target.URL))
		Expect(u.Look("plan", "app").Exits(0).Stderr).To(ContainSubstring("your context local is used"))
		_, viaRelay := Target.NewRelay(ns)
		u.Run("plan", "app", "--target-kubeconfig", viaRelay).Exits(0)
		Expect(u.Run("plan", "app", "--target-kubeconfig", Source.Kubeconfig).Stderr).To(ContainSubstring("another cluster"))
		Expect(plugin.Runs()).To(ConsistOf(And(HavePrefix("[--cluster=eu] "), Not(ContainSubstring("FROM_KUBECONFIG")))))
	})

	It("keeps graft from starting if its file is wrong", func() {
		g := LaunchGraft(ns, "--credential-providers="+TempFile("providers.yaml", "providers: ["+plugin.ProviderYAML(ns, "allowArg: []")+"]"))
		Expect(g.Wait()).NotTo(BeZero())
		Expect(g.Logs()).To(ContainAll("providers.yaml: provider 1 (test)", "unknown field", "allowArg"))
	})
})
