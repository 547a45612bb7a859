package cli

import (
	"encoding/base64"
	"net"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	. "github.com/graft/graft/test/harness"
)

var _ = It("the commands take a Set from two new clusters, through a broken canary and its undo, to their removal", Label("cli"), func() {
	u := CLIUser{NS: NewNamespace(Third())}
	eu, us := Target, Third()
	region := func(c *Cluster) any { return c.ConfigMap(u.NS, "region").Value() }
	good := ConfigMapYAML("region", "${graft.region}")
	access := func(name string) string {
		return Source.Object("Secret", u.NS, "graft-target-"+name).Annotations()["graft.dev/service-account"]
	}

	By("registering")
	Expect(u.Run("target", "add", "eu").Exits(1).Stderr).To(ContainSubstring("--target-context"))
	add := []string{"target", "add", "eu", "--target-kubeconfig", eu.Kubeconfig, "--label", "stage=canary", "--value", "region=eu,west"}
	Expect(u.Run(add...).OK()).To(ContainSubstring("eu created"))
	Expect(u.Run(add...).OK()).To(ContainSubstring("eu unchanged"))
	Expect(u.Run("target", "add", "eu", "--target-kubeconfig", us.Kubeconfig).Exits(1).Stderr).To(ContainSubstring("is another cluster"))
	u.Run("target", "add", "us", "--target-kubeconfig", us.Kubeconfig, "--value", "region=us").OK()
	stored := Must(base64.StdEncoding.DecodeString(Source.Object("Secret", u.NS, "graft-target-eu").Field("data.kubeconfig").(string)))
	Expect(string(stored)).To(And(ContainSubstring("token:"), Not(ContainSubstring("client-key"))))

	By("shipping")
	Expect(u.Pipe("plan app --selector=", good).Exits(1).Stdout).To(ContainAll("in Targets eu, us:", "Plan: 2 to create."))
	Expect(u.Pipe("apply app --selector= --stage stage=canary --wait", good).Exits(0).Stderr).To(ContainAll("stage canary: 1/1 updated, 1/1 done", "stage rest: 1/1 updated, 1/1 done"))
	Expect([]any{region(eu), region(us)}).To(Equal([]any{"eu,west", "us"}))
	u.Run("plan", "app").Exits(0)
	Expect(u.Run("show", "app", "--target", "us").OK()).To(ContainSubstring("key: us\n"))
	Expect(u.Run("trace", "cm/region", "--target", u.NS+"/us").OK()).To(ContainSubstring("ManagedResourceSet " + u.NS + "/app"))
	Expect(u.Look("audit").OK()).To(MatchRegexp("^0 findings .* in 2 clusters"))
	Expect(u.Run("rollout", "undo", "app").Exits(1).Stderr).To(ContainSubstring("no earlier revision"))

	By("breaking the canary")
	broken := u.Pipe("apply app --wait --progress-deadline 1s", good, DeploymentYAML("web", 0)).Exits(1)
	Expect(broken.Stderr).To(ContainAll("Halted", "Target eu, revision 2", "Deployment "+u.NS+"/web: Unhealthy", "graft rollout undo app"))
	Expect(u.Run("status", "app").OK()).To(ContainAll("stage canary", "Target us, revision 1: Ready"))
	Expect(u.Run("rollout", "history", "app").OK()).To(MatchRegexp(`(?m)^1 .* 1 +stable.*\n2 .* 1 +current`))
	Expect(u.Run("rollout", "history", "app", "--revision", "2").OK()).To(ContainSubstring("kind: Deployment"))

	By("undoing it")
	Source.Object("graft.dev/v1alpha1/ManagedResourceSet", u.NS, "app").Patch("spec: {rollout: {progressDeadline: 10m}}")
	Expect(u.Run("rollout", "undo", "app").OK()).To(ContainSubstring("rolled back to revision 1"))
	u.Run("rollout", "status", "app", "--timeout", "90s").OK()
	Expect(eu.Object("Deployment", u.NS, "web").Exists()).To(BeFalse())

	By("pausing a change of one value")
	u.Run("rollout", "pause", "app").OK()
	u.Run("target", "add", "us", "--value", "region=us-east").OK()
	Expect(u.Run("rollout", "status", "app").Exits(1).Stderr).To(ContainSubstring("graft rollout resume app"))
	Expect(DecodeJSON[cliPlan](u.Run("plan", "app", "-o", "json").Exits(1)).actions()).To(Equal(map[string]string{"ConfigMap/region": "update"}))
	u.Run("rollout", "resume", "app").OK()
	Expect(DecodeJSON[struct{ State string }](u.Run("rollout", "status", "app", "-o", "json").Exits(0)).State).To(Equal("RolledOut"))
	Expect(region(us)).To(Equal("us-east"))

	By("forgetting a value")
	forgotten := u.Pipe("apply typo --selector stage=canary --wait", ConfigMapYAML("typo", "${graft.zone}")).Exits(1)
	Expect(forgotten.Stderr).To(ContainAll("Target eu will fail: <stdin>:1: ${graft.zone}", "it failed on 1 Target"))

	By("removing the clusters")
	u.Pipe("apply solo-eu --class eu --wait", ConfigMapYAML("solo", "1")).OK()
	u.Pipe("apply solo-us --class us --wait", ConfigMapYAML("solo", "1")).OK()
	Expect(u.Pipe("plan solo-eu --class us", ConfigMapYAML("solo", "1")).Exits(1).Stdout).To(ContainSubstring("in Target eu:\n- DELETE ConfigMap"))
	euAccess, usAccess := access("eu"), access("us")
	Expect(u.Run("target", "remove", "eu").Exits(1).Stderr).To(ContainAll("--keep", "--purge"))
	u.Run("target", "remove", "eu", "--keep").OK()
	u.Run("target", "remove", "us", "--purge").OK()
	for _, name := range []string{"region", "solo"} {
		Expect(eu.ConfigMap(u.NS, name).Get().GetAnnotations()).NotTo(HaveKey(resourcesv1alpha1.Origin))
		Expect(us.ConfigMap(u.NS, name).Exists()).To(BeFalse())
	}
	eu.Object("ServiceAccount", "kube-system", euAccess).WaitGone()
	us.Object("ServiceAccount", "kube-system", usAccess).WaitGone()
	Eventually(u.Secrets).ShouldNot(ContainElement(HavePrefix("graft-target-")))
})

var _ = It("target add does not take the Ready of the previous kubeconfig for the new one's", Label("cli"), func() {
	u := CLIUser{NS: NewNamespace()}
	add := func(flags ...string) Outcome {
		return u.Run(append([]string{"target", "add", "eu", "--target-kubeconfig", Target.Kubeconfig}, flags...)...)
	}
	add().OK()

	// It never answers, so Ready stands until the controller's probe gives up.
	silent := Must(new(net.ListenConfig).Listen(Ctx, "tcp", "127.0.0.1:0"))
	DeferCleanup(silent.Close)
	Expect(add("--target-server", "https://"+silent.Addr().String(), "--timeout", "5s").Exits(1).Stderr).To(ContainSubstring("registered, but not ready"))

	Expect(add().OK()).To(ContainSubstring("eu configured"))
	Expect(add().OK()).To(ContainSubstring("eu unchanged"))
	u.Run("target", "remove", "eu", "--purge").OK()
})
