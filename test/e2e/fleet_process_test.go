package e2e

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

// The shared graft serves every Set of the shared source, so these specs have a source of their own.
var _ = Describe("a fleet", Ordered, ContinueOnFailure, func() {
	var home *cluster
	var ns string
	BeforeAll(func() {
		home = newCluster(controlplane.Options{Controllers: controlplane.DefaultControllers, Audit: true})
		home.kubectl("create", "-f", must(controlplane.RepositoryRoot())+"/apis/crds").ok()
		home.kubectl("wait", "--for=condition=Established", "--timeout=2m", "crd", "--all").ok()
	})
	BeforeEach(func() { ns = newNamespace(home) })
	start := func(flags ...string) *ownGraft {
		GinkgoHelper()
		return startGraft(ns, append([]string{"--kubeconfig=" + home.adminKubeconfig("graft-"+ns)}, flags...)...)
	}

	It("deselects nothing on an old or failed read of its Targets, nor one that vanished", func() {
		relay, kubeconfig := home.newRelay("graft")
		g := start("--kubeconfig=" + kubeconfig)
		eu := home.fleetAddTarget(ns, "eu", target, "")
		set := home.fleetAddSet(ns, "web", "1", "whenDeselected: Delete")
		set.waitReason("RolledOut")
		child := set.child(eu)
		uid := set.on(eu).uid()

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
		eu.patch("{metadata: {labels: {tier: web}}}")
		set.patch("{spec: {targetSelector: {matchLabels: {tier: web}}}}")
		Eventually(refused).Should(Receive())
		relay.SetHook(nil)
		set.waitReason("RolledOut")

		g.Kill()
		eu.patch("{metadata: {finalizers: null}}")
		eu.delete()
		g.restart()
		Expect(set.waitReason("NoTargets").Failures).To(ConsistOf(HaveField("Reason", "TargetMissing")))
		Expect(child.mr()).To(And(HaveField("Name", child.key.Name), HaveField("DeletionTimestamp", BeNil())))
		Expect(set.on(eu).uid()).To(Equal(uid))
	})

	It("writes nothing at rest or after a restart, and takes a rollout up where it was", func() {
		g := start("--sync-period=1s")
		canary, prod := home.fleetAddTarget(ns, "canary", target, "stage: canary"), home.fleetAddTarget(ns, "prod", target, "")
		set := home.fleetAddSet(ns, "web", "1", "rollout: {stages: [{name: canary, selector: {matchLabels: {stage: canary}}}]}")
		set.waitReason("RolledOut")
		set.patch("{spec: {rollout: {stages: [{name: canary, selector: {matchLabels: {stage: canary}}, soak: 1h}]}}}")
		soak := set.ship("2").waitReason("Soaking").Stages[0].SoakingUntil

		g.Kill()
		writes := func() []controlplane.Request {
			return slices.DeleteFunc(append(home.writes("graft-"+ns, ns), target.writes(ns, ns)...), func(r controlplane.Request) bool { return r.Resource == "events" })
		}
		before, reads := writes(), len(target.requests(ns, ""))
		g.restart()
		Eventually(func() int { return len(target.requests(ns, "")) }).Should(BeNumerically(">", reads))
		Consistently(writes, "3s", "1s").Should(ConsistOf(before))
		Expect(set.waitReason("Soaking").Stages[0].SoakingUntil).To(Equal(soak))
		Expect([]any{set.on(canary).value(), set.on(prod).value()}).To(Equal([]any{"2", "1"}))

		set.patch("{spec: {rollout: {stages: null}}}")
		set.waitReason("RolledOut")
	})

	It("does not end a soak on health that was reported before the canary's shard went down", func() {
		const stages = "{spec: {rollout: {stages: [{name: canary, selector: {matchLabels: {stage: canary}}, soak: %s}]}}}"
		start()
		shard := start("--shard=a")
		canary, prod := home.fleetAddTarget(ns, "canary", target, "stage: canary, "+graftv1alpha1.ShardLabel+": a"), home.fleetAddTarget(ns, "prod", target, "")
		set := home.fleetAddSet(ns, "web", "1", "")
		set.waitReason("RolledOut")
		set.patch(fmt.Sprintf(stages, "1h"))
		set.ship("2").waitReason("Soaking")

		shard.Kill()
		set.patch(fmt.Sprintf(stages, "1s"))
		set.patch("{spec: {rollout: {progressDeadline: 1s}}}")
		set.waitReason("Halted", "Target canary", "no graft has reported")
		Expect(set.child(canary).healthy().Reason).To(Equal("ResourcesHealthy"))
		Expect(set.on(prod).value()).To(Equal("1"))

		shard.restart()
		set.waitReason("RolledOut")
		Expect(set.on(prod).value()).To(Equal("2"))
	})

	It("is not held up by more stalled clusters than it has workers", func() {
		start("--max-concurrent-workers=1")
		relay, kubeconfig := target.newRelay(ns)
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
			home.fleetAddTargetVia(ns, name, target, "", must(os.ReadFile(kubeconfig))).newBundle("on-"+name, "1")
		}
		Eventually(hanging.Load).Should(BeEquivalentTo(stalled))
		b, _ := home.fleetAddTarget(ns, "eu", target, "").newBundle("app", "1")
		b.waitHealthy()
		Expect(hanging.Load()).To(BeEquivalentTo(stalled))
	})

	It("lets a Target go whose class has become the built-in one, after its ManagedResources", func() {
		g := start()
		eu := home.fleetAddTarget(ns, "eu", third(), "")
		third().createNamespace(ns)
		b, applied := eu.newBundle("app", "1")
		b.waitApplied()

		g.restart("--resource-class=eu")
		eu.waitReason("BuiltInClass")
		eu.delete()
		b.delete()
		eu.waitReason("DeletionPending", "app")
		eu.annotate(graftv1alpha1.Abandon, "true")
		b.waitGone()
		eu.waitGone()
		Expect([]bool{applied.exists(), target.configMap(ns, "app").exists()}).To(Equal([]bool{true, false}))
	})

	It("leaves no finalizer on a ManagedResource whose Target went while that was being added", func() {
		relay, kubeconfig := home.newRelay("graft")
		start("--kubeconfig=" + kubeconfig)
		eu := home.fleetAddTarget(ns, "eu", target, "").waitReason("Connected")
		var b *testBundle
		raceFirst(relay, func(e *controlplane.Exchange) bool { return e.Verb == "patch" && e.Resource == "managedresources" },
			func() { b, _ = eu.newBundle("app", "1") },
			func() { eu.delete(); eu.waitGone() })
		Eventually(home.writes).WithArguments("graft", ns).Should(ContainElement(And(HaveField("Name", "app"), HaveField("Code", 200))))
		b.remove()
	})

	It("deletes no child of a Target that is selected again while its removal is under way", func() {
		relay, kubeconfig := home.newRelay("graft")
		start("--kubeconfig=" + kubeconfig)
		eu := home.fleetAddTarget(ns, "eu", target, "")
		set := home.fleetAddSet(ns, "web", "1", "whenDeselected: Delete")
		set.waitReason("RolledOut")
		intact := expectIntact(set.on(eu), set.child(eu).object)

		raceFirst(relay, func(e *controlplane.Exchange) bool { return e.Verb == "get" && e.Resource == "targets" },
			func() { eu.patch("{metadata: {labels: {out: x}}}") },
			func() { eu.patch("{metadata: {labels: {out: null, back: x}}}") })
		set.waitReason("RolledOut")
		intact()
	})

	It("keeps the objects of a child that is already being deleted, once the Set says so", func() {
		start()
		relay, kubeconfig := target.newRelay(ns)
		eu := home.fleetAddTargetVia(ns, "eu", target, "", must(os.ReadFile(kubeconfig)))
		set := home.fleetAddSet(ns, "web", "1", "whenDeselected: Delete")
		set.waitReason("RolledOut")
		child, intact := set.child(eu), expectIntact(set.on(eu))

		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Verb == "delete" {
				e.Fail(500)
			}
		})
		eu.patch("{metadata: {labels: {out: x}}}")
		child.waitReason("DeletionPending", "was not deleted")
		set.patch("{spec: {template: {spec: {keepObjects: true}}}}")
		child.waitGone()
		intact()
		Expect(set.on(eu).stamp()).To(BeEmpty())
	})

	It("moves a Target between shards, with no deletion and never two writers", func() {
		startShard := func(name string) *ownGraft {
			return start("--shard="+name, "--leader-election=true", "--leader-election-namespace="+ns,
				"--leader-election-lease-duration=8s", "--leader-election-renew-deadline=7s", "--leader-election-retry-period=500ms")
		}
		a, b := startShard("a"), startShard("b")
		relay, kubeconfig := target.newRelay(ns)
		eu := home.fleetAddTargetVia(ns, "eu", target, graftv1alpha1.ShardLabel+": a", must(os.ReadFile(kubeconfig)))
		moveTo := func(shard string) {
			eu.patch(fmt.Sprintf("{metadata: {labels: {%s: %s}}}", graftv1alpha1.ShardLabel, shard))
		}
		writer := func() any { return eu.field("status.writer.shard") }
		app, applied := eu.newBundle("app", "1")
		app.waitApplied()
		uid := applied.uid()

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
		app.update(configMapYAML("app", "2"))
		Eventually(hanging).Should(BeClosed())
		moveTo("b")
		Eventually(applied.value).Should(Equal("2"))
		Expect(writer()).To(Equal("b"))
		Expect(overlapped).To(Receive(BeFalse()))
		relay.SetHook(nil)

		By("moving it back from a shard that died, whose Lease has to expire")
		b.Kill()
		moveTo("a")
		app.update(configMapYAML("app", "3"))
		eu.waitEvent("HandingOver", "--shard=b")
		Eventually(applied.value).Should(Equal("3"))
		Expect(writer()).To(Equal("a"))

		By("moving it to a shard that does not run")
		moveTo("c")
		eu.waitReason("HandingOver", "--shard=c")
		app.update(configMapYAML("app", "4"))
		Consistently(applied.value).Should(Equal("3"))
		Expect(applied.uid()).To(Equal(uid))
		Expect(a.Terminate()).To(BeZero())
	})

	// killAfter lets the first matching write to the source take effect, holds all later ones, and kills graft.
	killAfter := func(relay *controlplane.Relay, g *ownGraft, verb, resource string, trigger func()) {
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
		relay, kubeconfig := home.newRelay("graft")
		g := start("--kubeconfig=" + kubeconfig)
		eu, us := home.fleetAddTarget(ns, "eu", target, ""), home.fleetAddTarget(ns, "us", target, "")
		var set *fleetSet
		killAfter(relay, g, "create", "managedresources", func() { set = home.fleetAddSet(ns, "web", "1", "") })
		Expect(set.owned("ManagedResource")()).To(HaveLen(1))

		set.delete()
		g.restart()
		set.waitGone()
		Eventually(set.owned("ManagedResource")).Should(BeEmpty())
		Eventually(set.owned("Secret")).Should(BeEmpty())
		Expect([]bool{set.on(eu).exists(), set.on(us).exists()}).To(HaveEach(BeFalse()))
	})

	It("knows after a crash that a canary had been started, although that has gone", func() {
		relay, kubeconfig := home.newRelay("graft")
		g := start("--kubeconfig=" + kubeconfig)
		canary, prod := home.fleetAddTarget(ns, "canary", target, "stage: canary"), home.fleetAddTarget(ns, "prod", target, "")
		set := home.fleetAddSet(ns, "web", "1", "rollout: {stages: ["+fleetCanaryStage+"]}")
		set.waitReason("RolledOut")

		killAfter(relay, g, "update", "managedresources", func() { set.ship("bad") })
		canary.patch("{metadata: {labels: {out: x}}}")
		g.restart()
		set.waitReason("Halted", "stage canary lost all its Targets")
		Expect(set.on(prod).value()).To(Equal("1"))
	})

	It("keeps what is to be kept through crashes", func() {
		relay, kubeconfig := home.newRelay("graft")
		g := start("--kubeconfig=" + kubeconfig)
		eu, us := home.fleetAddTarget(ns, "eu", target, ""), home.fleetAddTarget(ns, "us", target, "")
		web, db := home.fleetAddSet(ns, "web", "1", ""), home.fleetAddSet(ns, "db", "1", "")
		web.waitReason("RolledOut")
		db.waitReason("RolledOut")

		By("dying between keepObjects and the delete, after which the Target is selected again")
		killAfter(relay, g, "update", "managedresources", func() { web.patch("{spec: {targetSelector: {matchLabels: {tier: none}}}}") })
		web.patch("{spec: {targetSelector: {matchLabels: null}}}")
		g.restart()
		web.waitReason("RolledOut")
		Expect([]any{web.child(eu).field("spec.keepObjects"), web.child(us).field("spec.keepObjects")}).To(HaveEach(BeNil()))

		By("deselecting, setting keepObjects and deleting the Sets while graft is down")
		g.Kill()
		us.patch("{metadata: {labels: {out: x}}}")
		db.patch("{spec: {template: {spec: {keepObjects: true}}}}")
		web.delete()
		db.delete()
		g.restart()
		Eventually(web.owned("ManagedResource")).Should(BeEmpty())
		Eventually(db.owned("ManagedResource")).Should(BeEmpty())
		Expect([]any{web.on(eu).value(), web.on(us).value(), db.on(eu).value(), db.on(us).value()}).To(Equal([]any{nil, "1", "1", "1"}))
	})

	It("is restored from a backup without UIDs, owners or status, and changes no object", func() {
		g := start()
		eu := home.fleetAddTarget(ns, "eu", target, "")
		set := home.fleetAddSet(ns, "web", "1", "")
		set.waitReason("RolledOut")
		child, version := set.child(eu), set.on(eu).get().GetResourceVersion()

		g.Kill()
		var backup []*unstructured.Unstructured
		for _, o := range []*object{child.object, home.object("Secret", ns, set.owned("Secret")()[0]), set.object, eu.object} {
			backup = append(backup, o.get())
			o.patch("{metadata: {finalizers: null}}")
			o.delete()
			o.waitGone()
		}
		for _, saved := range backup {
			saved.SetUID("")
			saved.SetResourceVersion("")
			saved.SetOwnerReferences(nil)
			Expect(home.Create(ctx, saved)).To(Succeed())
		}
		g.restart()
		set.waitReason("RolledOut")
		Expect(child.mr()).To(And(HaveField("OwnerReferences", ConsistOf(HaveField("UID", set.uid()))), HaveField("Status.Resources", HaveLen(1))))
		Expect(set.on(eu).get().GetResourceVersion()).To(Equal(version))
	})

	It("catches up with a cluster that was killed and comes back", func() {
		eu, us := source.fleetAddTarget(ns, "eu", home, ""), source.fleetAddTarget(ns, "us", target, "")
		set := source.fleetAddSet(ns, "web", "1", "whenDeselected: Delete")
		set.waitReason("RolledOut")
		uid := set.on(eu).uid()

		home.StopAPIServer()
		eu.waitReason("Unreachable")
		set.ship("2")
		Eventually(set.on(us).value).Should(Equal("2"))
		set.waitReason("Progressing")

		Expect(home.StartAPIServer()).To(Succeed())
		set.waitReason("RolledOut")
		Expect([]any{set.on(eu).value(), set.on(eu).uid()}).To(Equal([]any{"2", uid}))
		set.delete()
		set.on(eu).waitGone()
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
