package cli

import (
	"fmt"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/view/statusview"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// gatedFleet is a canary and a prod for the Set app.
type gatedFleet struct {
	CLIUser
	set          *FleetSet
	canary, prod *FleetTarget
}

func newGatedFleet() gatedFleet {
	ns := NewNamespace()
	return gatedFleet{CLIUser{NS: ns}, &FleetSet{Object: Source.Object(graftv1alpha1.SetKind, ns, "app")},
		Source.AddTarget(ns, "canary", Target, "stage: canary"), Source.AddTarget(ns, "prod", Target, "stage: prod")}
}

// apply ships a ConfigMap that is unhealthy while its value is "bad", and a Secret.
func (f gatedFleet) apply(flags, value string) Outcome {
	GinkgoHelper()
	return f.Pipe("apply app --selector= "+flags,
		AnnotatedYAML(ConfigMapYAML(f.set.ConfigMapName("${graft.target}"), value), graftv1alpha1.HealthyWhen, "self.data.key != 'bad'"),
		`{apiVersion: v1, kind: Secret, metadata: {name: "token-${graft.target}", namespace: $NS}, stringData: {token: hush-`+value+`}}`)
}

func (f gatedFleet) freeze(times string) *Object {
	GinkgoHelper()
	return Source.CreateObjects(f.NS, `{apiVersion: graft.dev/v1alpha1, kind: ChangeWindow, metadata: {name: freeze, namespace: $NS}, spec: {type: Deny, reason: stock-taking, `+times+`}}`)
}

func (f gatedFleet) approvals() []graftv1alpha1.Approval {
	GinkgoHelper()
	var list graftv1alpha1.ApprovalList
	Expect(Source.List(Ctx, &list, client.InNamespace(f.NS))).To(Succeed())
	return list.Items
}

var _ = Describe("the gates of a Set, by the commands,", Label("cli"), func() {
	It("take a revision to prod once someone approves who may do nothing else", func() {
		f := newGatedFleet()
		Source.Kubectl("create", "role", "read", "-n", f.NS, "--verb=get,list,watch", "--resource=managedresourcesets,targets,managedresources,changewindows").OK()
		Source.Kubectl("create", "role", "approve", "-n", f.NS, "--verb=create", "--resource=approvals.graft.dev").OK()
		for _, role := range []string{"read", "approve"} {
			Source.Kubectl("create", "rolebinding", role, "-n", f.NS, "--role="+role, "--user=approver").OK()
		}
		command := "graft rollout approve app -n " + f.NS + " --stage live"
		Expect(f.apply("--stage stage=canary --stage stage=prod;name=live;max=50%;approval --wait", "1").Exits(4).Stderr).
			To(ContainAll("waiting for an approval in stage live since 2", command))
		Expect(f.Run("status").Exits(0).Stderr).To(ContainSubstring(command))
		waiting := DecodeJSON[statusview.Report](f.Run("status", "app", "-o", "json")).Waiting
		Expect(waiting).To(And(HaveField("Command", command), HaveField("Stage", "live"), HaveField("Since", Not(BeZero()))))

		Expect(f.Run("rollout", "approve", "app", "--stage", "canary").Exits(1).Stderr).To(ContainSubstring("needs no approval"))
		Expect(f.Run("rollout", "approve", "app", "--as=approver").OK()).To(ContainAll("may not read the Set's Secrets", "approved: revision 1 for stage live"))
		Source.Kubectl("create", "role", "blind", "-n", f.NS, "--verb=get,list,create", "--resource=managedresourcesets,managedresources,approvals.graft.dev").OK()
		Source.Kubectl("create", "rolebinding", "blind", "-n", f.NS, "--role=blind", "--user=blind").OK()
		Eventually(func() string { return f.Run("rollout", "approve", "app", "--stage=live", "--as=blind").Stderr }).Should(ContainSubstring("only 0 can be shown"))
		Expect(f.Run("rollout", "approve", "app", "--as=approver").OK()).To(ContainSubstring("unchanged"))
		f.Run("rollout", "status", "app", "--as=approver", "--timeout=1m").OK()
		Expect(f.approvals()).To(HaveExactElements(HaveField("OwnerReferences", HaveExactElements(HaveField("UID", f.set.UID())))))

		By("keeping the gate, and showing the next change")
		f.apply("--stage stage=canary --stage stage=prod --author ada --annotation kubernetes.io/change-cause=faster", "2").OK()
		f.prod.Patch("spec: {values: {region: eu}}")
		shown := f.Run("rollout", "approve", "app", "--dry-run").OK()
		Expect(shown).To(ContainAll("revision 2", "by ada: faster", `region of Target prod: (none) -> "eu"`, `+  key: "2"`, "update Secret", "has no Approval"))
		Expect(shown).NotTo(Or(ContainSubstring("hush"), ContainSubstring("aHVzaC")))
		f.set.WaitReason(graftv1alpha1.ReasonAwaitingApproval)
		Expect(f.set.On(f.prod).Value()).To(Equal("1"))

		By("dropping it aloud")
		Expect(f.apply("--stage stage=canary --wait", "2").Exits(0).Stderr).To(ContainAll("drops the stage live", "/prod) needed an approval"))
	})

	It("wait for a window that opens in time, and otherwise say so", func() {
		f := newGatedFleet()
		window := f.freeze(fmt.Sprintf("until: %q", time.Now().Add(6*time.Second).UTC().Format(time.RFC3339)))
		f.apply("--wait", "1").OK()

		window.Patch(`spec: {until: "2099-01-01T00:00:00Z"}`)
		Expect(f.apply("--wait", "2").Exits(4).Stderr).To(ContainAll("stock-taking", ", until 2099-01-01T00:00:00Z; to go on, run 'graft rollout approve app -n "+f.NS+" --stage rest --ignore-windows'"))
		Expect(f.Run("rollout", "approve", "app").Exits(1).Stderr).To(ContainSubstring("pass --ignore-windows"))
		Expect(f.Run("rollout", "approve", "app", "--ignore-windows").Exits(0).Stderr).To(ContainSubstring("a lender's still hold"))
		f.Run("rollout", "status", "app", "--timeout=1m").OK()

		By("deleting in the freeze")
		Expect(f.Run("target", "remove", "canary", "--purge").Exits(4).Stderr).To(ContainAll("waiting for a window", "stock-taking", "--keep"))
		Expect(f.Run("delete", "app", "--yes").Exits(4).Stderr).To(ContainAll("waiting for a window", "stock-taking"))
		Expect(f.Run("status", "app").OK()).To(ContainAll("Deleting", "stock-taking", "waiting for a window since"))
		Expect(f.set.On(f.prod).Value()).To(Equal("2"))
		window.Delete()
		f.set.WaitGone()
	})

	It("tell a rollback, which stands until a retry or an undo", func() {
		f := newGatedFleet()
		f.apply("--stage stage=canary --on-failure rollback --wait", "1").OK()
		Expect(f.Run("rollout", "retry", "app").Exits(1).Stderr).To(ContainSubstring("nothing to retry"))
		Expect(f.apply("--progress-deadline 2s --wait", "bad").Exits(3).Stderr).To(ContainSubstring("to go on, run 'graft rollout retry app"))
		first := f.set.Typed().Status.Rollback
		Expect(f.apply("", "bad").Exits(0).Stderr).To(ContainSubstring("revision 2, which was rolled back"))
		Expect(f.set.WaitReason(graftv1alpha1.ReasonRolledBack).Rollback).To(Equal(first))
		Expect(f.Run("rollout", "history", "app").OK()).To(MatchRegexp(`(?m)^1 .* 2 +stable.*\n2 .* 0 +current,rejected`))
		Expect(f.Run("history", "app").OK()).To(MatchRegexp(`app +2 +canary +Rollback +- +back to revision 1: Target canary`))
		Expect(f.Run("rollout", "undo", "app", "--to-revision=2").Exits(1).Stderr).To(ContainSubstring("graft rollout retry app"))

		Expect(f.Run("rollout", "retry", "app").OK()).To(ContainSubstring("retried"))
		again := DecodeJSON[statusview.Report](f.Run("rollout", "status", "app", "--timeout=1m", "-o", "json").Exits(3)).Rollback
		Expect(again).To(And(HaveField("RejectedRevision", int64(2)), HaveField("ToRevision", int64(1)), HaveField("Time.Time", BeTemporally(">", first.Time.Time))))

		f.set.Patch("spec: {rollout: {progressDeadline: 10m}}")
		Expect(f.Run("rollout", "undo", "app").OK()).To(ContainSubstring("rolled back to revision 1"))
		f.Run("rollout", "status", "app", "--timeout=1m").OK()
	})

	It("tell of trouble that comes and goes while a rollback stands", func() {
		f := newGatedFleet()
		f.apply("--stage stage=canary --on-failure rollback --wait", "1").OK()
		f.apply("--progress-deadline 2s --wait", "bad").Exits(3)
		Eventually(f.set.On(f.canary).Value).Should(Equal("1"))
		Eventually(f.set.FieldAt("status.done")).Should(BeEquivalentTo(2))

		By("a suspension, which is no trouble and must not hide the one that follows")
		f.set.Child(f.canary).Annotate(graftv1alpha1.Suspend, `[{"until": "2999-01-01T00:00:00Z", "reason": "hotfix"}]`)
		f.set.WaitReason(graftv1alpha1.ReasonRolledBack, "Meanwhile", "is suspended on")
		f.set.Child(f.prod).Annotate(resourcesv1alpha1.Ignore, "true")
		f.set.WaitEvent(graftv1alpha1.ReasonDegraded, "prod")

		f.set.Child(f.canary).Annotate(graftv1alpha1.Suspend, "")
		f.set.Child(f.prod).Annotate(resourcesv1alpha1.Ignore, "")
		f.set.WaitEvent("Recovered", "No longer Degraded")
		f.set.WaitReason(graftv1alpha1.ReasonRolledBack)
	})

	It("are as closed after a restore as before", func() {
		f, file := newGatedFleet(), filepath.Join(GinkgoT().TempDir(), "backup.yaml")
		f.apply("--stage stage=canary --on-failure rollback --wait", "1").OK()
		f.apply("--progress-deadline 2s", "bad").OK()
		rollback := f.set.WaitReason(graftv1alpha1.ReasonRolledBack).Rollback
		Eventually(f.set.On(f.canary).Value).Should(Equal("1"))
		window := f.freeze(`from: "2020-01-01T00:00:00Z"`)
		Expect(f.Run("backup", "-f", file).OK()).To(ContainAll("ChangeWindow: 1", "JournalEntry: "))

		f.Run("delete", "app", "--keep", "--yes").OK()
		window.Delete()
		f.Run("restore", "-f", file).OK()
		Expect(window.Exists()).To(BeTrue())
		Expect(f.set.WaitReason(graftv1alpha1.ReasonRolledBack).Rollback).To(Equal(rollback))
		Expect(f.Run("restore", "-f", file).OK()).NotTo(ContainSubstring("completed"))
		Expect(f.set.On(f.canary).Value()).To(Equal("1"))
		window.Delete()
	})

	It("are not sent to a source that would drop them, which can still be backed up", func() {
		old := NewCluster(controlplane.Options{})
		crds := filepath.Join("..", "..", "apis", "crds")
		old.Kubectl("create", "-f", crds).OK()
		old.Kubectl("delete", "crd", "changewindows.graft.dev", "approvals.graft.dev").OK()
		apply := func(flags ...string) Outcome {
			return old.Graft(append([]string{"apply", "app", "--selector=", "--allow-empty-stage", "-f", TempFile("app.yaml", JoinManifests("default", ConfigMapYAML("a", "1")))}, flags...)...)
		}
		Eventually(func() int { return apply("--stage=a=b;approval").Code }).Should(BeZero())
		gated := TempFile("backup.yaml", old.Graft("backup").OK())
		old.Kubectl("delete", "managedresourceset", "app").OK()

		const rollout = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/rollout/properties"
		old.Kubectl("patch", "crd", "managedresourcesets.graft.dev", "--type=json", "-p",
			`[{"op":"remove","path":"`+rollout+`/onFailure"},{"op":"remove","path":"`+rollout+`/stages/items/properties/approval"}]`).OK()
		Eventually(func() string {
			return old.Kubectl("create", "--dry-run=server", "-f", TempFile("set.yaml", JoinManifests("default",
				SetYAML("probe", "targetSelector: {}, template: {spec: {secretRefs: []}}, rollout: {onFailure: Halt}")))).Stderr
		}).Should(ContainSubstring("unknown field"))
		Expect(old.Graft("restore", "-f", gated).Exits(1).Stderr).To(ContainSubstring("does not know approval"))
		Expect(apply("--stage=a=b;approval", "--on-failure=rollback").Exits(1).Stderr).To(ContainSubstring("does not know approval and onFailure"))
		apply("--stage=a=b;soak=1m", "--on-failure=halt").OK()
		Expect(old.Graft("backup").OK()).To(ContainSubstring("kind: ManagedResourceSet"))
		Expect(old.Graft("rollout", "approve", "app").Exits(1).Stderr).To(ContainSubstring("is outdated"))
	})
})
