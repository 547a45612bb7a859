package cli

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// twoTargets registers eu on the shared target and us on the third cluster.
func twoTargets() (u CLIUser, eu, us *FleetTarget) {
	GinkgoHelper()
	u = CLIUser{NS: NewNamespace(Third())}
	return u, Source.AddTarget(u.NS, "eu", Target, "region: eu").WaitReason("Connected"), Source.AddTarget(u.NS, "us", Third(), "region: us").WaitReason("Connected")
}

func expectReleased(objects ...*Object) {
	GinkgoHelper()
	for _, object := range objects {
		Expect(object.Get().GetAnnotations()).NotTo(HaveKey(resourcesv1alpha1.Origin), "%s", object)
		Expect(object.Terminating()).To(BeFalse(), "%s", object)
	}
}

var _ = Describe("a protected bundle", Label("cli"), func() {
	claimYAML := BareClaimYAML("data", "ReadWriteOnce")

	It("loses a claim only by confirm, and everything only by delete, and the journal says who did it", func() {
		u := CLIUser{NS: NewNamespace()}
		claim, config := Target.Object("PersistentVolumeClaim", u.NS, "data"), Target.ConfigMap(u.NS, "a")
		u.Pipe("apply app --protect --wait", ConfigMapYAML("a", "1"), claimYAML).OK()
		Expect(u.Look("confirm", "app", "--yes").OK()).To(ContainSubstring("unchanged"))

		By("dropping the claim, without repeating --protect")
		intact := ExpectIntact(claim, config)
		Expect(u.Pipe("plan app", ConfigMapYAML("a", "1")).Exits(1).Stdout).To(ContainAll("HOLD PersistentVolumeClaim", "graft confirm app"))
		u.Pipe("apply app --author alice", ConfigMapYAML("a", "1")).OK()
		unasked := u.Look("confirm", "app").Exits(1)
		Expect(unasked.Stdout).To(ContainAll("DELETE PersistentVolumeClaim "+u.NS+"/data", "Plan: 1 to DELETE."))
		Expect(unasked.Stderr).To(ContainSubstring("pass --yes"))
		Expect(u.Look("status", "app").OK()).To(ContainAll("app: Held", "/data: Held", "graft confirm app"))
		intact()
		Expect(u.Look("confirm", "app", "--yes").OK()).To(ContainSubstring("app confirmed"))
		Expect(claim.Exists()).To(BeFalse())
		Expect(u.Look("trace", "pvc/data").OK()).To(MatchRegexp(`(?s)Gone: .*Delete +LeftBundle +%s/app .* alice`, u.NS))

		By("deleting it from where the cluster cannot be seen")
		Expect(u.Run("delete", "app").Exits(1).Stdout).To(ContainAll("DELETE ConfigMap "+u.NS+"/a", "This is the inventory"))
		Expect(Source.Bundle(u.NS, "app").Terminating()).To(BeFalse())
		deleted := DecodeJSON[struct {
			Result  string
			Summary map[string]int
		}](u.Look("delete", "app", "--yes", "--author", "bob", "-o", "json").Exits(0))
		Expect(deleted.Result).To(Equal("deleted"))
		Expect(deleted.Summary).To(Equal(map[string]int{"delete": 1}))
		Expect([]bool{config.Exists(), Source.Bundle(u.NS, "app").Exists()}).To(HaveEach(BeFalse()))
		Expect(u.Look("trace", "configmaps/a").OK()).To(MatchRegexp(`Delete +ManagedResourceDeleted .* bob`))
	})

	It("is released by delete --keep while its namespace is terminating, and so is a Set", func() {
		u, eu, us := twoTargets()
		u.Pipe("apply solo --protect --wait", ConfigMapYAML("solo", "1")).OK()
		u.Pipe("apply app --selector= --protect --wait", ConfigMapYAML("a", "1")).OK()
		objects := []*Object{Target.ConfigMap(u.NS, "solo"), eu.Remote.ConfigMap(u.NS, "a"), us.Remote.ConfigMap(u.NS, "a")}
		intact, namespace := ExpectIntact(objects...), Source.Object("Namespace", "", u.NS)

		namespace.Delete()
		Eventually(func() string { return u.Run("status").OK() }).Should(And(MatchRegexp(`mrs/app +Deleting .*protect`), MatchRegexp(`mr/solo +Deleting .*held`)))
		Expect(u.Run("confirm", "app", "--yes").Exits(1).Stderr).To(ContainSubstring("graft delete app"))
		Expect(u.Run("delete", "app", "--keep", "--yes").OK()).To(ContainAll("Plan: 2 to release.", "objects kept"))
		u.Look("delete", "solo", "--keep", "--yes").OK()
		intact()
		expectReleased(objects...)
		Expect(u.Run("status").OK()).To(BeEmpty())
	})

	It("holds a Set's prune, a purged Target and its deletion, each until it is confirmed", func() {
		u, eu, us := twoTargets()
		claimOn := func(t *FleetTarget) *Object { return t.Remote.Object("PersistentVolumeClaim", u.NS, "data") }
		u.Pipe("apply app --selector= --protect --wait", ConfigMapYAML("a", "1"), claimYAML).OK()
		set := &FleetSet{Object: Source.Object("ManagedResourceSet", u.NS, "app")}

		u.Pipe("apply app", ConfigMapYAML("a", "1")).OK()
		Eventually(func() any { return set.Typed().Status.Holds }).Should(HaveLen(2))
		Expect(u.Run("confirm", "app", "--yes").OK()).To(ContainAll("in Target eu:", "in Target us:", "Plan: 2 to DELETE."))
		Expect([]bool{claimOn(eu).Exists(), claimOn(us).Exists()}).To(HaveEach(BeFalse()))

		Expect(u.Run("target", "remove", "us", "--purge").Exits(1).Stderr).To(ContainSubstring("graft confirm app"))
		Expect(u.Run("status", "app").OK()).To(ContainAll("DeletionPending", "Target us, revision 2: Held"))
		Expect(u.Run("confirm", "app", "--yes").OK()).To(ContainAll("in Target us:", "Plan: 1 to DELETE."))
		Expect(us.Remote.ConfigMap(u.NS, "a").Exists()).To(BeFalse())

		Expect(u.Run("delete", set.Child(eu).Key.Name, "--yes").Exits(1).Stderr).To(ContainSubstring("graft delete app"))
		Expect(u.Run("delete", "app", "--yes").OK()).To(ContainAll("in Target eu:", "Plan: 1 to DELETE."))
		Expect(eu.Remote.ConfigMap(u.NS, "a").Exists()).To(BeFalse())
	})
})

var _ = It("graft status lists the stuck child of a deleted Set, and delete --keep frees it", Label("cli"), func() {
	u := CLIUser{NS: NewNamespace()}
	eu, set := Source.AddTarget(u.NS, "eu", Target, ""), &FleetSet{Object: Source.Object("ManagedResourceSet", u.NS, "app")}
	u.Pipe("apply app --selector= --wait", HeldConfigMapYAML("held")).OK()
	child := set.Child(eu)
	Expect(u.Run("status").OK()).NotTo(ContainSubstring(child.Key.Name))

	Expect(u.Run("delete", "app", "--yes", "--timeout", "1s").Exits(1).Stderr).To(ContainSubstring("is not done after 1s"))
	set.WaitGone()
	Expect(Source.Graft("status", "-A").OK()).To(MatchRegexp(`%s +mr/%s +Deleting`, u.NS, child.Key.Name))
	u.Run("delete", child.Key.Name, "--keep", "--yes").OK()
	Expect(child.Exists()).To(BeFalse())
})

var _ = It("the manual's recipe takes everything of graft out of a namespace, and leaves the workloads", Label("cli"), func() {
	u := CLIUser{NS: NewNamespace(Third())}
	u.Run("target", "add", "us", "--target-kubeconfig", Third().Kubeconfig).OK()
	u.Pipe("apply solo --protect --wait", ConfigMapYAML("solo", "1")).OK()
	u.Pipe("apply app --selector= --protect --wait", ConfigMapYAML("a", "1"), BareClaimYAML("data", "ReadWriteOnce")).OK()
	objects := []*Object{Target.ConfigMap(u.NS, "solo"), Third().ConfigMap(u.NS, "a"), Third().Object("PersistentVolumeClaim", u.NS, "data")}
	intact := ExpectIntact(objects...)

	recipe := regexp.MustCompile("(?s)## Uninstall graft and keep the workloads\n.*?```sh\nns=fleet\n(.*?)```").FindSubmatch(Must(os.ReadFile("../../docs/operations.md")))
	Expect(recipe).To(HaveLen(2))
	folder := GinkgoT().TempDir()
	Expect(os.Symlink(Shared.Binary, filepath.Join(folder, "graft"))).To(Succeed())
	Expect(os.Symlink(Must(controlplane.Binary("kubectl")), filepath.Join(folder, "kubectl"))).To(Succeed())
	shell := Source.Command("/bin/sh", "-ec", string(recipe[1]))
	shell.Env = append(shell.Env, "PATH="+folder, "ns="+u.NS)
	RunCommand(shell, "").OK()

	intact()
	expectReleased(objects...)
	Expect(Source.Kubectl("get", "mr,mrs,targets", "-n", u.NS, "-o", "name").OK()).To(BeEmpty())
	Eventually(u.Secrets).Should(BeEmpty())
})

var _ = It("a killed target remove leaves nothing armed, and can be repeated", Label("cli"), func() {
	u := CLIUser{NS: NewNamespace()}
	eu := Source.AddTarget(u.NS, "eu", Target, "").WaitReason("Connected")
	eu.Annotate(graftv1alpha1.OnRemoval, "Delete")
	relay, kubeconfig := Source.NewRelay(UniqueName("cli"))
	deleting := make(chan struct{})
	relay.SetHook(func(e *controlplane.Exchange) {
		if e.Verb == "delete" && e.Resource == "targets" {
			close(deleting)
			<-e.Done()
			e.Fail(http.StatusServiceUnavailable)
		}
	})
	p := Must(controlplane.StartProcess(Source.Command(Shared.Binary, "target", "remove", "eu", "--keep", "--abandon", "-n", u.NS, "--kubeconfig", kubeconfig)))
	KillAtEnd(p)
	Eventually(deleting).Should(BeClosed())
	p.Kill()
	Expect(eu.Annotations()).NotTo(HaveKey(graftv1alpha1.Abandon))
	Eventually(eu.Annotations).ShouldNot(HaveKey(graftv1alpha1.RemovalPending))
	Expect(eu.Annotations()).To(HaveKeyWithValue(graftv1alpha1.OnRemoval, "Delete"), "its owner's choice is back")
	Expect(eu.Terminating()).To(BeFalse())
	u.Run("target", "remove", "eu", "--keep").OK()
	Expect(eu.Exists()).To(BeFalse())
})

var _ = It("a protected Set is renamed and split as the manual gives it, with nothing deleted", Label("cli"), func() {
	u, config, claim := CLIUser{NS: NewNamespace()}, ConfigMapYAML("a", "1"), BareClaimYAML("data", "ReadWriteOnce")
	Source.AddTarget(u.NS, "eu", Target, "")
	u.Pipe("apply web --selector= --protect --wait", config, claim).OK()
	data := Target.Object("PersistentVolumeClaim", u.NS, "data")
	intact := ExpectIntact(Target.ConfigMap(u.NS, "a"), data)

	u.Pipe("apply shop --selector= --protect --wait", config, claim).OK()
	Expect(u.Run("delete", "web", "--yes").OK()).To(ContainSubstring("Plan: 2 to hand over."))

	u.Pipe("apply db --selector= --protect --wait", claim).OK()
	Expect(u.Pipe("plan shop", config).Exits(1).Stdout).To(ContainSubstring("Plan: 1 to hand over."))
	u.Pipe("apply shop --wait", config).OK()
	Eventually(data.Stamp).Should(ContainSubstring("/db-eu-"))
	intact()
})
