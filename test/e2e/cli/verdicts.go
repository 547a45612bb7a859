package cli

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("with no controller running", Label("cli"), func() {
	It("no command says healthy, and each says since when", func() {
		u := CLIUser{NS: NewNamespace()}
		g := StartGraft(u.NS, "--leader-election=true", "--leader-election-namespace="+u.NS)
		u.Pipe("apply app --wait --class "+g.Class, ConfigMapYAML("a", "1")).OK()
		Expect(u.Run("status").Exits(0).Stderr).To(BeEmpty())

		g.Kill()
		const since = "2020-01-02T03:04:05"
		Source.Object("coordination.k8s.io/v1/Lease", u.NS, "graft").Patch("spec: {renewTime: '" + since + ".000000Z'}")
		words := ContainSubstring("no controller is running, since " + since + "Z")
		Expect(u.Run("status").OK()).To(And(MatchRegexp(`mr/app +NoController`), words))
		Expect(u.Look("status", "app").OK()).To(And(ContainSubstring("app: NoController"), words))
		Expect(u.Look("trace", "cm/a").OK()).To(ContainSubstring("(NoController)"))
		Expect(u.Pipe("apply app --wait", ConfigMapYAML("a", "1")).Exits(1).Stderr).To(words)
	})

	It("the waits for a Set notice it with a Lease and without", func() {
		own, ns := NewCluster(controlplane.Options{}), NewNamespace()
		own.CreateNamespace(ns)
		start := func(flags ...string) *controlplane.Graft {
			g := LaunchGraftWith(append(flags, "--kubeconfig="+own.Kubeconfig, "--install-crds")...)
			Expect(g.WaitReady()).To(Succeed())
			return g
		}
		file := TempFile("a.yaml", JoinManifests(ns, ConfigMapYAML("a", "1")))
		run := func(line string) Outcome { return own.Graft(append(strings.Fields(line), "-n", ns)...) }
		g := start()
		own.AddTarget(ns, "eu", Target, "")
		run("apply app --selector= --wait -f " + file).OK()
		run("apply solo --wait -f " + file).OK()
		run("rollout status app --timeout 30s").OK()

		g.Kill()
		Expect(run("status").Exits(0).Stderr).To(ContainSubstring("no Lease shows"))
		Expect(run("rollout status app --timeout 1s").Exits(1).Stderr).To(ContainSubstring("its state is Pending"))
		Expect(run("apply solo --wait --timeout 1s -f " + file).Exits(1).Stderr).To(ContainSubstring("its state is Pending"))

		g = start("--leader-election=true", "--leader-election-namespace="+ns)
		run("rollout status app --timeout 30s").OK()
		Expect(g.Terminate()).To(BeZero())
		Expect(run("status").OK()).To(MatchRegexp(`mrs/app +NoController`))
		Expect(run("rollout status app --watch=false").OK()).To(ContainAll("revision 1: NoController", "the last report was RolledOut"))
		Expect(run("rollout status app --timeout 1s").Exits(1).Stderr).To(ContainSubstring("no controller is running, since"))

		By("someone who may only read is told that nothing is known, until they may read the Lease")
		grant := func(role, verbs, resources string) {
			own.Kubectl("-n", ns, "create", "role", role, "--verb="+verbs, "--resource="+resources).OK()
			own.Kubectl("-n", ns, "create", "rolebinding", role, "--role="+role, "--user=ci").OK()
		}
		readOnly := func() string { return run("rollout status app --timeout 1s --as ci").Stderr }
		grant("reader", "get,list,watch", "managedresourcesets.graft.dev,targets.graft.dev,managedresources.resources.gardener.cloud,secrets")
		Eventually(readOnly).Should(ContainSubstring("no Lease shows whether its controller is still running, and it could not be asked"))
		grant("lease-reader", "get", "leases.coordination.k8s.io")
		Eventually(readOnly).Should(ContainSubstring("no controller is running, since"))
	})
})

var _ = Describe("one verdict", Label("cli"), func() {
	It("status does not say Ready above an object that is missing", func() {
		u := CLIUser{NS: NewNamespace()}
		g := StartGraft(u.NS)
		b := g.NewBundle(u.NS, "app", ConfigMapYAML("a", "1")).WaitHealthy()
		g.Kill()
		Target.ConfigMap(u.NS, "a").Delete()
		Expect(u.Look("status", "app").OK()).To(And(ContainAll("app: Unhealthy", "/a: Missing"), Not(ContainSubstring("Ready"))))

		By("nor for a Secret that was edited since the last report")
		Expect(u.Run("status").OK()).To(MatchRegexp(`mr/app +Ready`))
		b.Update(ConfigMapYAML("a", "2"))
		Expect(u.Run("status").OK()).To(MatchRegexp(`mr/app +Pending`))
		Expect(u.Look("status", "app").OK()).To(ContainSubstring("app: Pending"))
	})

	It("plan names an edit that will not be applied", func() {
		u := CLIUser{NS: NewNamespace()}
		account := func(secret string) string {
			return FlowYAML("v1", "ServiceAccount", "robot", "imagePullSecrets: [{name: "+secret+"}]")
		}
		u.Pipe("apply app --wait", account("old")).OK()
		Expect(u.Pipe("plan app", account("new")).Stdout).To(ContainAll("ServiceAccount "+u.NS+"/robot keeps its live value", "imagePullSecrets"))
	})

	It("a failed wait does not call objects missing that it looked for in the source", func() {
		u := CLIUser{NS: NewNamespace()}
		file := TempFile("a.yaml", JoinManifests(u.NS, ConfigMapYAML("a", "1"), cliInvalidService))
		Expect(u.Run("apply", "app", "-f", file, "--wait").Exits(1).Stderr).
			To(And(ContainAll("cannot look at the objects", "--target-kubeconfig", "between 1 and 65535"), Not(ContainSubstring("Missing"))))
	})

	It("a Set whose cluster breaks after the rollout is Degraded or Unreachable, and no undo is advised", func() {
		u := CLIUser{NS: NewNamespace()}
		eu := Source.AddTarget(u.NS, "eu", Target, "")
		u.Pipe("apply app --selector= --wait", ConfigMapYAML("first", "1")).OK()
		u.Pipe("apply app --wait", AnnotatedYAML(ConfigMapYAML("a", "1"), graftv1alpha1.HealthyWhen, "!has(self.data.broken)")).OK()
		Target.ConfigMap(u.NS, "a").Patch("data: {broken: 'yes'}")
		Eventually(func() string { return u.Run("status").OK() }).Should(MatchRegexp(`mrs/app +Degraded .*Target eu`))
		Expect(u.Run("rollout", "status", "app").Exits(1).Stderr).To(And(ContainAll("its state is Degraded", "/a: Unhealthy"), Not(ContainSubstring("undo"))))

		Target.ConfigMap(u.NS, "a").Patch("data: {broken: null}")
		relay := Must(Target.StartRelay())
		DeferCleanup(relay.Stop)
		eu.SetKubeconfig(Must(relay.NewUser(u.NS, controlplane.Masters)).KubeconfigData)
		u.Run("rollout", "status", "app", "--timeout", "60s").OK()
		relay.LoseRoute()
		DeferCleanup(relay.RestoreRoute)
		(&FleetSet{Object: Source.Object("ManagedResourceSet", u.NS, "app")}).Child(eu).Annotate(resourcesv1alpha1.Operation, resourcesv1alpha1.OperationReconcile)
		Eventually(func() string { return u.Run("rollout", "status", "app", "--watch=false").OK() }).Should(ContainAll("revision 2: Unreachable", "Target eu"))
	})
})

var _ = Describe("graft apply of a Set", Label("cli"), func() {
	It("refuses a stage without a Target, and names dropped stages, a pause and what a selector releases", func() {
		u, manifest := CLIUser{NS: NewNamespace()}, ConfigMapYAML("a", "1")
		Source.AddTarget(u.NS, "eu", Target, "stage: canary")
		set := Source.Object("ManagedResourceSet", u.NS, "app")
		Expect(u.Pipe("apply app --selector= --stage stage=cannary", manifest).Exits(1).Stderr).To(ContainAll("cannary (stage=cannary) selects no Target", "--allow-empty-stage"))
		Expect(set.Exists()).To(BeFalse())
		Expect(u.Secrets()).To(ConsistOf("eu"))
		u.Pipe("apply app --selector= --stage stage=cannary --allow-empty-stage --wait", manifest).OK()
		Expect(u.Run("status", "app").OK()).To(ContainSubstring("stage cannary selects no Target"))

		set.Patch("spec: {rollout: {paused: true, stages: [{name: first, selector: {matchLabels: {ring: '0'}}, soak: 10m}]}}")
		dropped := ContainSubstring("drops the stage first (ring=0, soak 10m0s)")
		Expect(u.Pipe("plan app --stage stage=canary", manifest).Exits(0).Stderr).To(dropped)
		Expect(u.Pipe("apply app --stage stage=canary", manifest).Exits(0).Stderr).To(And(dropped, ContainAll("is paused", "graft rollout resume app")))
		u.Run("rollout", "resume", "app").OK()

		Expect(u.Pipe("apply app --selector no=target --stage= --wait", manifest).Exits(0).Stderr).
			To(And(ContainAll("no longer picks 1 Target ("+u.NS+"/eu), with 1 object", "released"), Not(ContainSubstring("nothing was applied"))))
		Eventually(Target.ConfigMap(u.NS, "a").Stamp).Should(BeEmpty())
	})

	It("gives each revision its own cause, and undo --to-stable passes over the bad ones", func() {
		u := CLIUser{NS: NewNamespace()}
		Source.AddTarget(u.NS, "eu", Target, "")
		set := &FleetSet{Object: Source.Object("ManagedResourceSet", u.NS, "app")}
		edition := func(value string) string {
			return AnnotatedYAML(ConfigMapYAML("a", value), graftv1alpha1.HealthyWhen, "self.data.key == 'good'")
		}
		u.Pipe("apply app --selector= --wait --annotation kubernetes.io/change-cause=first", edition("good")).OK()
		for _, value := range []string{"bad", "worse"} {
			u.Pipe("apply app --wait=applied", edition(value)).OK()
		}
		Expect(u.Run("rollout", "history", "app").OK()).To(MatchRegexp(`(?m)^1 .* first\n2 .* -\n3 .* -$`))
		Expect(u.Run("rollout", "undo", "app").OK()).To(ContainSubstring("rolled back to revision 2, which is now revision 4"))
		Expect(u.Run("rollout", "status", "app", "--timeout", "2s").Exits(1).Stderr).To(ContainSubstring("graft rollout undo app --to-stable"))

		undone := u.Run("rollout", "undo", "app", "--to-stable")
		Expect(undone.OK()).To(ContainSubstring("rolled back to revision 1, which is now revision 5"))
		Expect(undone.Stderr).To(ContainSubstring("do nothing until"))
		set.WaitReason("RolledOut")
		Expect(Target.ConfigMap(u.NS, "a").Value()).To(Equal("good"))
		Expect(u.Run("status", "app").OK()).To(ContainSubstring("edits of other Secrets do nothing"))
	})
})
