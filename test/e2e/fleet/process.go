package fleet

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// newSource is for specs that start their own graft, as the shared one serves every Set of the shared source.
func newSource() *Cluster {
	GinkgoHelper()
	source := NewCluster(controlplane.Options{Controllers: controlplane.DefaultControllers, Audit: true})
	source.Kubectl("create", "-f", Must(controlplane.RepositoryRoot())+"/apis/crds").OK()
	source.Kubectl("wait", "--for=condition=Established", "--timeout=2m", "crd", "--all").OK()
	return source
}

var _ = Describe("a fleet", Ordered, ContinueOnFailure, func() {
	var home *Cluster
	var ns string
	BeforeAll(func() { home = newSource() })
	BeforeEach(func() { ns = NewNamespace(home) })
	start := func(flags ...string) *OwnGraft {
		GinkgoHelper()
		return StartGraft(ns, append([]string{"--kubeconfig=" + home.AdminKubeconfig("graft-"+ns)}, flags...)...)
	}

	It("deselects nothing on an old or failed read of its Targets, nor one that vanished", func() {
		relay, kubeconfig := home.NewRelay("graft")
		g := start("--kubeconfig=" + kubeconfig)
		eu := home.AddTarget(ns, "eu", Target, "")
		set := home.AddSet(ns, "web", "1", "whenDeselected: Delete")
		set.WaitReason("RolledOut")
		child := set.Child(eu)
		uid := set.On(eu).UID()

		refused := make(chan struct{}, 1)
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Resource != "targets" {
				return
			}
			e.Fail(500)
			if e.Verb == "get" && len(refused) == 0 {
				refused <- struct{}{}
			}
		})
		relay.Disconnect()
		eu.Patch("{metadata: {labels: {tier: web}}}")
		set.Patch("{spec: {targetSelector: {matchLabels: {tier: web}}}}")
		Eventually(refused).Should(Receive())
		relay.SetHook(nil)
		set.WaitReason("RolledOut")

		g.Kill()
		eu.Patch("{metadata: {finalizers: null}}")
		eu.Delete()
		g.Restart()
		Expect(set.WaitReason("TargetMissing", "Target eu").Failures).To(ConsistOf(HaveField("Reason", "TargetMissing")))
		Expect(child.MR()).To(And(HaveField("Name", child.Key.Name), HaveField("DeletionTimestamp", BeNil())))
		Expect(set.On(eu).UID()).To(Equal(uid))
	})

	It("writes nothing at rest or after a restart, and takes a rollout up where it was", func() {
		g := start("--sync-period=1s")
		canary, prod := home.AddTarget(ns, "canary", Target, "stage: canary"), home.AddTarget(ns, "prod", Target, "")
		set := home.AddSet(ns, "web", "1", "rollout: {stages: [{name: canary, selector: {matchLabels: {stage: canary}}}]}")
		set.WaitReason("RolledOut")
		set.Patch("{spec: {rollout: {stages: [{name: canary, selector: {matchLabels: {stage: canary}}, soak: 1h}]}}}")
		soak := set.Ship("2").WaitReason("Soaking").Stages[0].SoakingUntil

		g.Kill()
		writes := func() []controlplane.Request {
			return slices.DeleteFunc(append(home.WritesBy("graft-"+ns, ns), Target.WritesBy(ns, ns)...), func(r controlplane.Request) bool { return r.Resource == "events" })
		}
		before, reads := writes(), len(Target.RequestsBy(ns, ""))
		g.Restart()
		Eventually(func() int { return len(Target.RequestsBy(ns, "")) }).Should(BeNumerically(">", reads))
		Consistently(writes, "3s", "1s").Should(ConsistOf(before))
		Expect(set.WaitReason("Soaking").Stages[0].SoakingUntil).To(Equal(soak))
		Expect([]any{set.On(canary).Value(), set.On(prod).Value()}).To(Equal([]any{"2", "1"}))

		set.Patch("{spec: {rollout: {stages: null}}}")
		set.WaitReason("RolledOut")
	})

	It("does not end a soak on health that was reported before the canary's shard went down", func() {
		const stages = "{spec: {rollout: {stages: [{name: canary, selector: {matchLabels: {stage: canary}}, soak: %s}]}}}"
		start()
		shard := start("--shard=a")
		canary, prod := home.AddTarget(ns, "canary", Target, "stage: canary, "+graftv1alpha1.ShardLabel+": a"), home.AddTarget(ns, "prod", Target, "")
		set := home.AddSet(ns, "web", "1", "")
		set.WaitReason("RolledOut")
		set.Patch(fmt.Sprintf(stages, "1h"))
		set.Ship("2").WaitReason("Soaking")

		shard.Kill()
		set.Patch(fmt.Sprintf(stages, "1s"))
		set.Patch("{spec: {rollout: {progressDeadline: 1s}}}")
		set.WaitReason("Halted", "Target canary", "no graft has reported")
		Expect(set.Child(canary).Healthy().Reason).To(Equal("ResourcesHealthy"))
		Expect(set.On(prod).Value()).To(Equal("1"))

		shard.Restart()
		set.WaitReason("RolledOut")
		Expect(set.On(prod).Value()).To(Equal("2"))
	})

	It("is not called rolled out by the commands while a Target's shard is down", func() {
		elected := []string{"--leader-election=true", "--leader-election-namespace=" + ns}
		start(elected...)
		shard := start(append(elected, "--shard=a")...)
		home.AddTarget(ns, "eu", Target, graftv1alpha1.ShardLabel+": a")
		home.AddSet(ns, "web", "1", "")
		home.Graft("rollout", "status", "web", "-n", ns, "--timeout=1m").OK()

		Expect(shard.Terminate()).To(BeZero())
		Expect(home.Graft("rollout", "status", "web", "-n", ns, "--timeout=1s").Exits(1).Stderr).To(ContainSubstring("for Target eu, no controller is running"))
	})

	It("is not held up by more stalled clusters than it has workers", func() {
		start("--max-concurrent-workers=1")
		relay, kubeconfig := Target.NewRelay(ns)
		var hanging atomic.Int64
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.IsWrite() {
				hanging.Add(1)
				<-e.Done()
				hanging.Add(-1)
				e.Drop()
			}
		})
		const stalled = 12 // There are ten workers for each that a cluster may use.
		for i := range stalled {
			name := fmt.Sprint("stalled-", i)
			home.AddTargetVia(ns, name, Target, "", Must(os.ReadFile(kubeconfig))).NewBundle("on-"+name, "1")
		}
		Eventually(hanging.Load).Should(BeEquivalentTo(stalled))
		b, _ := home.AddTarget(ns, "eu", Target, "").NewBundle("app", "1")
		b.WaitHealthy()
		Expect(hanging.Load()).To(BeEquivalentTo(stalled))
	})

	It("lets a Target go whose class has become the built-in one, after its ManagedResources", func() {
		g := start()
		eu := home.AddTarget(ns, "eu", Third(), "")
		Third().CreateNamespace(ns)
		b, applied := eu.NewBundle("app", "1")
		b.WaitApplied()

		g.Restart("--resource-class=eu")
		eu.WaitReason("BuiltInClass")
		eu.Delete()
		b.Delete()
		eu.WaitReason("DeletionPending", "app")
		eu.Annotate(graftv1alpha1.Abandon, "true")
		b.WaitGone()
		eu.WaitGone()
		Expect([]bool{applied.Exists(), Target.ConfigMap(ns, "app").Exists()}).To(Equal([]bool{true, false}))
	})

	It("leaves no finalizer on a ManagedResource whose Target went while that was being added", func() {
		relay, kubeconfig := home.NewRelay("graft")
		start("--kubeconfig=" + kubeconfig)
		eu := home.AddTarget(ns, "eu", Target, "").WaitReason("Connected")
		var b *Bundle
		RaceFirst(relay, func(e *controlplane.Exchange) bool { return e.Verb == "patch" && e.Resource == "managedresources" },
			func() { b, _ = eu.NewBundle("app", "1") },
			func() { eu.Delete(); eu.WaitGone() })
		Eventually(home.WritesBy).WithArguments("graft", ns).Should(ContainElement(And(HaveField("Name", "app"), HaveField("Code", 200))))
		b.Remove()
	})

	It("deletes no child of a Target that is selected again while its removal is under way", func() {
		relay, kubeconfig := home.NewRelay("graft")
		start("--kubeconfig=" + kubeconfig)
		eu := home.AddTarget(ns, "eu", Target, "")
		set := home.AddSet(ns, "web", "1", "whenDeselected: Delete")
		set.WaitReason("RolledOut")
		intact := ExpectIntact(set.On(eu), set.Child(eu).Object)

		RaceFirst(relay, func(e *controlplane.Exchange) bool { return e.Verb == "get" && e.Resource == "targets" },
			func() { eu.Patch("{metadata: {labels: {out: x}}}") },
			func() { eu.Patch("{metadata: {labels: {out: null, back: x}}}") })
		set.WaitReason("RolledOut")
		intact()
	})

	It("keeps the objects of a child that is already being deleted, once the Set says so", func() {
		start()
		relay, kubeconfig := Target.NewRelay(ns)
		eu := home.AddTargetVia(ns, "eu", Target, "", Must(os.ReadFile(kubeconfig)))
		set := home.AddSet(ns, "web", "1", "whenDeselected: Delete")
		set.WaitReason("RolledOut")
		child, intact := set.Child(eu), ExpectIntact(set.On(eu))

		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Verb == "delete" {
				e.Fail(500)
			}
		})
		eu.Patch("{metadata: {labels: {out: x}}}")
		child.WaitReason("DeletionPending", "was not deleted")
		set.Patch("{spec: {template: {spec: {keepObjects: true}}}}")
		child.WaitGone()
		intact()
		Expect(set.On(eu).Stamp()).To(BeEmpty())
	})

	It("moves a Target between shards, with no deletion and never two writers", func() {
		startShard := func(name string) *OwnGraft {
			return start("--shard="+name, "--leader-election=true", "--leader-election-namespace="+ns,
				"--leader-election-lease-duration=8s", "--leader-election-renew-deadline=7s", "--leader-election-retry-period=500ms")
		}
		a, b := startShard("a"), startShard("b")
		relay, kubeconfig := Target.NewRelay(ns)
		eu := home.AddTargetVia(ns, "eu", Target, graftv1alpha1.ShardLabel+": a", Must(os.ReadFile(kubeconfig)))
		moveTo := func(shard string) {
			eu.Patch(fmt.Sprintf("{metadata: {labels: {%s: %s}}}", graftv1alpha1.ShardLabel, shard))
		}
		writer := func() any { return eu.Field("status.writer.shard") }
		app, applied := eu.NewBundle("app", "1")
		app.WaitApplied()
		uid := applied.UID()

		By("moving it while a write of the first shard hangs")
		var once sync.Once
		hanging, ended, overlapped := make(chan struct{}), make(chan struct{}), make(chan bool, 100)
		relay.SetHook(func(e *controlplane.Exchange) {
			first := false
			if e.IsWrite() {
				once.Do(func() { first = true })
			}
			if first {
				close(hanging)
				<-e.Done()
				close(ended)
				e.Drop()
			} else if e.IsWrite() {
				overlapped <- !fleetIsClosed(ended)
			}
		})
		app.Update(ConfigMapYAML("app", "2"))
		Eventually(hanging).Should(BeClosed())
		moveTo("b")
		Eventually(applied.Value).Should(Equal("2"))
		Expect(writer()).To(Equal("b"))
		Expect(overlapped).To(Receive(BeFalse()))
		relay.SetHook(nil)

		By("moving it back from a shard that died, whose Lease has to expire")
		b.Kill()
		moveTo("a")
		app.Update(ConfigMapYAML("app", "3"))
		eu.WaitEvent("HandingOver", "--shard=b")
		Eventually(applied.Value).Should(Equal("3"))
		Expect(writer()).To(Equal("a"))

		By("moving it to a shard that does not run")
		moveTo("c")
		eu.WaitReason("HandingOver", "--shard=c")
		app.Update(ConfigMapYAML("app", "4"))
		Consistently(applied.Value).Should(Equal("3"))
		Expect(applied.UID()).To(Equal(uid))
		Expect(a.Terminate()).To(BeZero())
	})

	// killAfter lets the first matching write to the source take effect, holds all later ones, and kills graft.
	killAfter := func(relay *controlplane.Relay, g *OwnGraft, verb, resource string, trigger func()) {
		GinkgoHelper()
		var once sync.Once
		written := make(chan struct{})
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.IsWrite() && e.Verb == verb && e.Resource == resource && e.Subresource == "" {
				once.Do(func() { e.Forward(); close(written) })
				<-e.Done()
				e.Drop()
			}
		})
		trigger()
		Eventually(written).Should(BeClosed())
		g.Kill()
		relay.SetHook(nil)
	}

	// These come late: the garbage collector takes up to 30 s to notice new CRDs.
	It("orphans nothing when a Set is deleted half-way through its first pass", func() {
		relay, kubeconfig := home.NewRelay("graft")
		g := start("--kubeconfig=" + kubeconfig)
		eu, us := home.AddTarget(ns, "eu", Target, ""), home.AddTarget(ns, "us", Target, "")
		var set *FleetSet
		killAfter(relay, g, "create", "managedresources", func() { set = home.AddSet(ns, "web", "1", "") })
		Expect(set.Owned("ManagedResource")()).To(HaveLen(1))

		set.Delete()
		g.Restart()
		set.WaitGone()
		Eventually(set.Owned("ManagedResource")).Should(BeEmpty())
		Eventually(set.Owned("Secret")).Should(BeEmpty())
		Expect([]bool{set.On(eu).Exists(), set.On(us).Exists()}).To(HaveEach(BeFalse()))
	})

	It("knows after a crash that a canary had been started, although that has gone", func() {
		relay, kubeconfig := home.NewRelay("graft")
		g := start("--kubeconfig=" + kubeconfig)
		canary, prod := home.AddTarget(ns, "canary", Target, "stage: canary"), home.AddTarget(ns, "prod", Target, "")
		set := home.AddSet(ns, "web", "1", "rollout: {stages: ["+fleetCanaryStage+"]}")
		set.WaitReason("RolledOut")

		killAfter(relay, g, "update", "managedresources", func() { set.Ship("bad") })
		canary.Patch("{metadata: {labels: {out: x}}}")
		g.Restart()
		set.WaitReason("Halted", "stage canary lost all its Targets")
		Expect(set.On(prod).Value()).To(Equal("1"))
	})

	It("keeps what is to be kept through crashes", func() {
		relay, kubeconfig := home.NewRelay("graft")
		g := start("--kubeconfig=" + kubeconfig)
		eu, us := home.AddTarget(ns, "eu", Target, ""), home.AddTarget(ns, "us", Target, "")
		web, db := home.AddSet(ns, "web", "1", ""), home.AddSet(ns, "db", "1", "")
		web.WaitReason("RolledOut")
		db.WaitReason("RolledOut")

		By("dying between keepObjects and the delete, after which the Target is selected again")
		killAfter(relay, g, "update", "managedresources", func() { web.Patch("{spec: {targetSelector: {matchLabels: {tier: none}}}}") })
		web.Patch("{spec: {targetSelector: {matchLabels: null}}}")
		g.Restart()
		web.WaitReason("RolledOut")
		Expect([]any{web.Child(eu).Field("spec.keepObjects"), web.Child(us).Field("spec.keepObjects")}).To(HaveEach(BeNil()))

		By("deselecting, setting keepObjects and deleting the Sets while graft is down")
		g.Kill()
		us.Patch("{metadata: {labels: {out: x}}}")
		db.Patch("{spec: {template: {spec: {keepObjects: true}}}}")
		web.Delete()
		db.Delete()
		g.Restart()
		Eventually(web.Owned("ManagedResource")).Should(BeEmpty())
		Eventually(db.Owned("ManagedResource")).Should(BeEmpty())
		Expect([]any{web.On(eu).Value(), web.On(us).Value(), db.On(eu).Value(), db.On(us).Value()}).To(Equal([]any{nil, "1", "1", "1"}))
	})

	It("catches up with a cluster that was killed and comes back", func() {
		eu, us := Source.AddTarget(ns, "eu", home, ""), Source.AddTarget(ns, "us", Target, "")
		set := Source.AddSet(ns, "web", "1", "whenDeselected: Delete")
		set.WaitReason("RolledOut")
		uid := set.On(eu).UID()

		home.StopAPIServer()
		eu.WaitReason("Unreachable")
		set.WaitReason("Unreachable", "Target eu")
		set.WaitEvent("Unreachable", "Target eu")
		Expect(home.StartAPIServer()).To(Succeed())
		set.WaitEvent("Recovered", "No longer Unreachable")

		By("and with a revision that came meanwhile")
		home.StopAPIServer()
		set.WaitReason("Unreachable", "Target eu")
		set.Ship("2")
		Eventually(set.On(us).Value).Should(Equal("2"))
		set.WaitReason("Progressing", "waits for Target eu")

		Expect(home.StartAPIServer()).To(Succeed())
		set.WaitReason("RolledOut")
		Expect([]any{set.On(eu).Value(), set.On(eu).UID()}).To(Equal([]any{"2", uid}))
		set.Delete()
		set.On(eu).WaitGone()
	})
})

func fleetIsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
