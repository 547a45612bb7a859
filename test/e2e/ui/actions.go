package ui

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/graft/graft/test/harness"
)

var _ = Describe("an action of the web page", func() {
	It("shows what it changes, asks, and refuses once the revision has moved", func() {
		tab, ns := newTab(), NewNamespace()
		prod := Source.AddTarget(ns, "us", Target, "")
		set := Source.AddSet(ns, "web", "1", "rollout: {stages: [{name: prod, approval: true}]}")
		p := openPage(tab, Source.Kubeconfig, "-n", ns, "--author", "dana")
		p.press("#problems", "Approve prod").shows("main", "Approve revision 1 of web for stage prod?", "added ConfigMap")
		set.Ship("2", secretYAML("2")).WaitReason("AwaitingApproval", "revision 2")
		p.press(".confirm", "Approve").shows("main", "Nothing was changed", "at revision 2 now")
		Expect(Source.Kubectl("get", "approvals", "-n", ns, "-o", "name").OK()).To(BeEmpty())
		p.press("main", "See what it would change now").shows("h1", "revision 2").expectTidy().press(".confirm", "Approve").shows("h1", "RolledOut")
		Expect(set.On(prod).Value()).To(Equal("2"))

		By("pausing and resuming")
		p.press("#head", "Pause").press(".confirm", "Cancel")
		Expect(set.Typed().Spec.Rollout.Paused).To(BeFalse())
		p.press("#head", "Pause").press(".confirm", "Pause").shows("body", "The rollout is paused")
		set.Ship("3", secretYAML("3")).WaitReason("Paused")
		p.press("#head", "Resume").shows("main", "Revision 3 goes on to 1 more Target", `+ key: "3"`).expectNoSecret().press(".confirm", "Resume")
		p.press("#head", "Approve").shows("main", "changed Secret", "*** (after)").expectNoSecret().press(".confirm", "Approve").shows("h1", "RolledOut")

		By("undoing")
		p.press("#head", "Undo").shows("main", "back to revision 2?", `+ key: "2"`, "graft rollout undo web -n "+ns+" --to-revision 2")
		set.Ship("4").WaitReason("AwaitingApproval", "revision 4")
		p.press(".confirm", "Undo").shows("main", "Nothing was changed")
		p.visit(bundlePath(set)).press(`[id="revision 2"]`, "Go back").press(".confirm", "Undo").shows(`[id="revision 5"]`, "current", "dana")
		p.press("#head", "Approve").press(".confirm", "Approve")
		Eventually(set.On(prod).Value).Should(Equal("2"))
	})

	It("retries a revision that was rolled back, and lets it past a window", func() {
		tab, ns := newTab(), NewNamespace()
		Source.AddTarget(ns, "us", Target, "")
		set := Source.AddSet(ns, "web", "1", "rollout: {onFailure: Rollback, progressDeadline: 2s}")
		set.WaitReason("RolledOut")
		first := set.Ship("bad").WaitReason("RolledBack").Rollback.Time
		Source.CreateObjects(ns, WindowYAML("freeze", `type: Deny, from: "2020-01-01T00:00:00Z", reason: stock-taking`))
		p := openPage(tab, Source.Kubeconfig, "-n", ns).visit("history").shows("#events", "Rollback", "back to revision 1")
		p.visit(bundlePath(set)).shows("#revisions", "rejected").press("#head", "Retry").shows("main", "+ key: bad").press(".confirm", "Retry")
		p.shows("#verdict", "stock-taking").press("#head", "Let rest past the window").press(".confirm", "Approve, and ignore")
		Eventually(func() bool {
			again := set.Typed().Status.Rollback
			return again != nil && again.Time.After(first.Time)
		}).Should(BeTrue())
	})

	It("has the user's rights, and says which are lacking", func() {
		tab, ns := newTab(), NewNamespace()
		Source.AddTarget(ns, "us", Target, "")
		set := Source.AddSet(ns, "web", "1", "")
		set.WaitReason("RolledOut")
		set.Ship("2").WaitReason("RolledOut")
		openPage(tab, Must(Source.NewUser("nobody")).Kubeconfig).shows("main", "You lack the right", `"nobody" cannot list resource "managedresources"`).
			visit("history").shows("main", "You lack the right", "journalentries")

		reader := grant(ns, "apiGroups: [graft.dev, resources.gardener.cloud], resources: ['*'], verbs: [get, list, watch]")
		Expect(Source.Kubectl("config", "set-context", "--current", "--namespace", ns, "--kubeconfig", reader).OK()).NotTo(BeEmpty())
		p := openPage(tab, reader).shows("main", "only the namespace "+ns+" is shown", "web", "RolledOut", "may not list them")
		p.visit(bundlePath(set)).press("#head", "Undo").shows("main", "the manifests are not compared", "You lack the right", "cannot patch")
		Expect(p.text(".confirm .primary")()).To(BeEmpty())
		Expect(evaluate[bool](p, `!document.querySelector(".confirm").submit()`)()).To(BeTrue())
		p.shows("#explanation", "You lack the right", "cannot patch")
		Expect(set.Typed().Generation).To(BeEquivalentTo(1))
	})
})
