package e2e

import (
	"encoding/base64"
	"net"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

var _ = It("the commands take a Set from two new clusters, through a broken canary and its undo, to their removal", Label("cli"), func() {
	u := cliUser{newNamespace(third())}
	eu, us := target, third()
	region := func(c *cluster) any { return c.configMap(u.ns, "region").value() }
	good := configMapYAML("region", "${graft.region}")
	access := func(name string) string {
		return source.object("Secret", u.ns, "graft-target-"+name).annotations()["graft.dev/service-account"]
	}

	By("registering")
	Expect(u.run("target", "add", "eu").exits(1).Stderr).To(ContainSubstring("--target-context"))
	add := []string{"target", "add", "eu", "--target-kubeconfig", eu.Kubeconfig, "--label", "stage=canary", "--value", "region=eu,west"}
	Expect(u.run(add...).ok()).To(ContainSubstring("eu created"))
	Expect(u.run(add...).ok()).To(ContainSubstring("eu unchanged"))
	Expect(u.run("target", "add", "eu", "--target-kubeconfig", us.Kubeconfig).exits(1).Stderr).To(ContainSubstring("is another cluster"))
	u.run("target", "add", "us", "--target-kubeconfig", us.Kubeconfig, "--value", "region=us").ok()
	stored := must(base64.StdEncoding.DecodeString(source.object("Secret", u.ns, "graft-target-eu").field("data.kubeconfig").(string)))
	Expect(string(stored)).To(And(ContainSubstring("token:"), Not(ContainSubstring("client-key"))))

	By("shipping")
	Expect(u.pipe("plan app --selector=", good).exits(1).Stdout).To(containAll("in Target eu:", "in Target us:", "Plan: 2 to create."))
	Expect(u.pipe("apply app --selector= --stage stage=canary --wait", good).exits(0).Stderr).To(containAll("stage canary: 1/1 updated, 1/1 done", "stage rest: 1/1 updated, 1/1 done"))
	Expect([]any{region(eu), region(us)}).To(Equal([]any{"eu,west", "us"}))
	u.run("plan", "app").exits(0)
	Expect(u.run("show", "app", "--target", "us").ok()).To(ContainSubstring("key: us\n"))
	Expect(u.run("trace", "cm/region", "--target", u.ns+"/us").ok()).To(ContainSubstring("ManagedResourceSet " + u.ns + "/app"))
	Expect(u.look("audit").ok()).To(MatchRegexp("^0 findings .* in 2 clusters"))
	Expect(u.run("rollout", "undo", "app").exits(1).Stderr).To(ContainSubstring("no earlier revision"))

	By("breaking the canary")
	broken := u.pipe("apply app --wait --progress-deadline 1s", good, deploymentYAML("web", 0)).exits(1)
	Expect(broken.Stderr).To(containAll("Halted", "Target eu, revision 2", "Deployment "+u.ns+"/web: Unhealthy", "graft rollout undo app"))
	Expect(u.run("status", "app").ok()).To(containAll("stage canary", "Target us, revision 1: Ready"))
	Expect(u.run("rollout", "history", "app").ok()).To(MatchRegexp(`(?m)^1 .* 1 +stable.*\n2 .* 1 +current`))
	Expect(u.run("rollout", "history", "app", "--revision", "2").ok()).To(ContainSubstring("kind: Deployment"))

	By("undoing it")
	source.object("graft.dev/v1alpha1/ManagedResourceSet", u.ns, "app").patch("spec: {rollout: {progressDeadline: 10m}}")
	Expect(u.run("rollout", "undo", "app").ok()).To(ContainSubstring("rolled back to revision 1"))
	u.run("rollout", "status", "app", "--timeout", "90s").ok()
	Expect(eu.object("Deployment", u.ns, "web").exists()).To(BeFalse())

	By("pausing a change of one value")
	u.run("rollout", "pause", "app").ok()
	u.run("target", "add", "us", "--value", "region=us-east").ok()
	Expect(u.run("rollout", "status", "app").exits(1).Stderr).To(ContainSubstring("graft rollout resume app"))
	Expect(cliJSON[cliPlan](u.run("plan", "app", "-o", "json").exits(1)).actions()).To(Equal(map[string]string{"ConfigMap/region": "update"}))
	u.run("rollout", "resume", "app").ok()
	Expect(cliJSON[struct{ State string }](u.run("rollout", "status", "app", "-o", "json").exits(0)).State).To(Equal("RolledOut"))
	Expect(region(us)).To(Equal("us-east"))

	By("forgetting a value")
	forgotten := u.pipe("apply typo --selector stage=canary --wait", configMapYAML("typo", "${graft.zone}")).exits(1)
	Expect(forgotten.Stderr).To(containAll("Target eu will fail: <stdin>:1: ${graft.zone}", "it failed on 1 Target"))

	By("removing the clusters")
	u.pipe("apply solo-eu --class eu --wait", configMapYAML("solo", "1")).ok()
	u.pipe("apply solo-us --class us --wait", configMapYAML("solo", "1")).ok()
	Expect(u.pipe("plan solo-eu --class us", configMapYAML("solo", "1")).exits(1).Stdout).To(ContainSubstring("in Target eu:\n- DELETE ConfigMap"))
	euAccess, usAccess := access("eu"), access("us")
	Expect(u.run("target", "remove", "eu").exits(1).Stderr).To(containAll("--keep", "--purge"))
	u.run("target", "remove", "eu", "--keep").ok()
	u.run("target", "remove", "us", "--purge").ok()
	for _, name := range []string{"region", "solo"} {
		Expect(eu.configMap(u.ns, name).get().GetAnnotations()).NotTo(HaveKey(resourcesv1alpha1.Origin))
		Expect(us.configMap(u.ns, name).exists()).To(BeFalse())
	}
	eu.object("ServiceAccount", "kube-system", euAccess).waitGone()
	us.object("ServiceAccount", "kube-system", usAccess).waitGone()
	Eventually(u.secrets).ShouldNot(ContainElement(HavePrefix("graft-target-")))
})

var _ = It("target add does not take the Ready of the previous kubeconfig for the new one's", Label("cli"), func() {
	u := cliUser{newNamespace()}
	add := func(flags ...string) outcome {
		return u.run(append([]string{"target", "add", "eu", "--target-kubeconfig", target.Kubeconfig}, flags...)...)
	}
	add().ok()

	// It never answers, so Ready stands until the controller's probe gives up.
	silent := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	DeferCleanup(silent.Close)
	Expect(add("--target-server", "https://"+silent.Addr().String(), "--timeout", "5s").exits(1).Stderr).To(ContainSubstring("registered, but not ready"))

	Expect(add().ok()).To(ContainSubstring("eu configured"))
	Expect(add().ok()).To(ContainSubstring("eu unchanged"))
	u.run("target", "remove", "eu", "--purge").ok()
})
