package cli

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/graft/graft/test/harness"
)

var _ = Describe("an emergency edit", Label("cli"), func() {
	It("lasts under suspend, also through an apply, and is undone by resume", func() {
		u := CLIUser{NS: NewNamespace()}
		a, b := Target.ConfigMap(u.NS, "a"), Target.ConfigMap(u.NS, "b")
		u.Pipe("apply app --wait", ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1")).OK()
		Expect(u.Run("suspend", "app", "--object", "cm/typo", "--for", "1h", "--reason", "x").Exits(1).Stderr).To(ContainSubstring("has cm/typo"))
		Expect(u.Run("suspend", "app", "--reason", "x").Exits(1).Stderr).To(ContainSubstring("--for"))
		Expect(u.Run("suspend", "app", "--for", "1h").Exits(1).Stderr).To(ContainSubstring("--reason"))

		Expect(u.Run("suspend", "app", "--object", "cm/a", "--for", "1h", "--reason", "incident 7").OK()).To(ContainSubstring("app suspended until"))
		a.Patch("data: {key: by hand}")
		Expect(u.Pipe("apply app", ConfigMapYAML("a", "2"), ConfigMapYAML("b", "2")).Exits(0).Stderr).To(ContainSubstring("incident 7"))
		Eventually(b.Value).Should(Equal("2"))
		Eventually(func() string { return u.Look("status", "app").OK() }).Should(ContainAll("app: Suspended", "incident 7", "/a: Suspended", "/b: Ready"))
		Expect(u.Look("plan", "app").Exits(1).Stdout).To(ContainAll("suspend ConfigMap "+u.NS+"/a", "incident 7"))
		Expect(a.Value()).To(Equal("by hand"))

		Expect(u.Run("resume", "app", "--object", "ConfigMap/"+u.NS+"/a").OK()).To(ContainSubstring("app resumed"))
		Eventually(a.Value).Should(Equal("2"))
		Expect(u.Run("resume", "app").OK()).To(ContainSubstring("app unchanged"))
	})

	It("on one Target keeps a rollout from being done, and leaves the other Targets alone", func() {
		u, eu, us := twoTargets()
		u.Pipe("apply app --selector= --wait", ConfigMapYAML("a", "1")).OK()
		u.Pipe("apply solo --class eu --wait", ConfigMapYAML("solo", "1")).OK()
		Expect(u.Run("suspend", "app", "--target", "typo", "--for", "1h", "--reason", "x").Exits(1).Stderr).To(ContainSubstring("no Target typo"))
		type items struct{ Items []struct{ Name string } }
		Expect(DecodeJSON[items](u.Run("suspend", "--all", "--target", "eu", "--for", "1h", "--reason", "upgrade", "-o", "json").Exits(0)).Items).
			To(ConsistOf(HaveField("Name", "solo"), HaveField("Name", HavePrefix("app-eu-"))))

		u.Pipe("apply app", ConfigMapYAML("a", "2")).OK()
		Eventually(us.Remote.ConfigMap(u.NS, "a").Value).Should(Equal("2"))
		Eventually(func() string { return u.Run("status", "app").OK() }).Should(And(MatchRegexp(`Target eu[^:]*: Suspended.*upgrade`), Not(ContainSubstring("RolledOut"))))
		Expect(eu.Remote.ConfigMap(u.NS, "a").Value()).To(Equal("1"))

		u.Run("resume", "--all").OK()
		u.Run("rollout", "status", "app", "--timeout", "60s").OK()
		Expect(eu.Remote.ConfigMap(u.NS, "a").Value()).To(Equal("2"))
	})
})
