package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

func cliSecretYAML(value string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata: {name: login, namespace: $NS}\nstringData: {password: " + value + "}\n"
}

const cliInvalidService = "apiVersion: v1\nkind: Service\nmetadata: {name: broken, namespace: $NS}\nspec: {ports: [{port: 99999}]}\n"

var _ = Describe("graft apply", Label("cli"), func() {
	var u CLIUser
	BeforeEach(func() { u = CLIUser{NS: NewNamespace()} })

	It("takes a pipe, waits, replaces the bundle and removes the superseded Secrets", func() {
		first := u.Pipe("apply app --wait", ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1"))
		Expect(first.OK()).To(ContainAll("app created, 2 objects", "app is healthy"))
		Expect(first.Stderr).To(ContainSubstring("2/2 applied, 2/2 healthy\n"))
		Expect(Target.ConfigMap(u.NS, "a").Value()).To(Equal("1"))

		type result struct {
			Kind, Name, Result, State string
			Secrets                   []string
		}
		second := DecodeJSON[result](u.Pipe("apply app --wait -o json", ConfigMapYAML("a", "2")).Exits(0))
		Expect(second).To(Equal(result{"ManagedResource", "app", "configured", "Ready", u.Secrets()}))
		Expect(Target.ConfigMap(u.NS, "a").Value()).To(Equal("2"))
		Expect(Target.ConfigMap(u.NS, "b").Exists()).To(BeFalse())
		Expect(Source.Object("Secret", u.NS, second.Secrets[0]).Get().GetOwnerReferences()).To(ConsistOf(HaveField("UID", Source.Bundle(u.NS, "app").UID())))

		Expect(u.Pipe("apply app", ConfigMapYAML("a", "2")).OK()).To(ContainSubstring("unchanged"))
		Expect(u.Pipe("apply app").Exits(1).Stderr).To(ContainSubstring("no manifest"))
		Expect(u.Pipe("apply app", "# first line", ConfigMapYAML("a", "${graft.typo}")).Exits(1).Stderr).To(MatchRegexp(`<stdin>:\d+: .*typo`))
		Expect(u.Secrets()).To(Equal(second.Secrets))
	})

	It("keeps the class, and never reports the success of earlier content or values", func() {
		g, manifest := StartGraft(u.NS), ConfigMapYAML("a", "${graft.v}")
		u.Pipe(`apply app --wait --annotation graft.dev/values={"v":"1"} --class `+g.Class, manifest).OK()
		g.Kill()
		late := u.Pipe(`apply app --wait --timeout 1s --annotation graft.dev/values={"v":"2"}`, manifest).Exits(1)
		Expect(late.Stderr).To(ContainAll("not healthy after 1s", "Pending"))
		Expect(Source.Bundle(u.NS, "app").MR().Class()).To(Equal(g.Class))

		g.Restart()
		u.Pipe("apply app --wait", manifest).OK()
		Expect(Target.ConfigMap(u.NS, "a").Value()).To(Equal("2"))
	})

	It("names the objects and causes of a failure and of a timeout, and then takes the fix", func() {
		failed := u.Pipe("apply app --wait", ConfigMapYAML("a", "1"), cliInvalidService).Exits(1)
		Expect(failed.Stderr).To(ContainAll("Service "+u.NS+"/broken", "between 1 and 65535", "its state is Failed"))

		workloads := []string{DeploymentYAML("one", 0), DeploymentYAML("two", 0)}
		u.Pipe("apply app --wait=applied", workloads...).OK()
		slow := u.Pipe("apply app --wait --timeout 2s", workloads...).Exits(1)
		Expect(slow.Stderr).To(ContainAll("Deployment "+u.NS+"/one: Unhealthy", "Deployment "+u.NS+"/two: Unhealthy", "after 2s"))

		Target.Object("Deployment", u.NS, "one").MakeAvailable()
		Target.Object("Deployment", u.NS, "two").MakeAvailable()
		u.Pipe("apply app --wait", workloads...).OK()
	})

	It("leaves the old bundle or the new one, whichever write it is cut off after", func() {
		// Random data does not compress, so that the bundle takes several Secrets.
		files := func(edition string) string {
			var manifests []string
			for _, name := range []string{"a", "b"} {
				manifests = append(manifests, ConfigMapYAML(name, edition+rand.String(170<<10)))
			}
			return TempFile("bundle.yaml", JoinManifests(u.NS, manifests...))
		}
		older, newer := files("old-"), files("new-")
		relay, kubeconfig := Source.NewRelay(UniqueName("cli"))
		editions := sets.New[string]()
		for writes := int32(1); ; writes++ {
			u.Run("apply", "app", "-f", older, "--class", "nobody").OK()
			Expect(u.Secrets()).To(HaveLen(2), "an earlier attempt's Secrets are left")
			var sent atomic.Int32
			cut := make(chan struct{})
			relay.SetHook(func(e *controlplane.Exchange) {
				if e.Verb != "get" && e.Verb != "list" && !e.DryRun && sent.Add(1) == writes {
					e.Forward()
					close(cut)
					<-e.Done()
				}
			})
			p := Must(controlplane.StartProcess(Source.Command(Shared.Binary, "apply", "app", "-f", newer, "-n", u.NS, "--kubeconfig", kubeconfig)))
			KillAtEnd(p)
			select {
			case <-cut:
				p.Kill()
			case <-p.Exited():
				Expect(p.Wait()).To(BeZero())
				Expect(sets.List(editions)).To(Equal([]string{"new-", "old-"}))
				return
			}
			found := regexp.MustCompile(`key: (old-|new-)`).FindAllStringSubmatch(u.Run("show", "app").OK(), -1)
			Expect(found).To(HaveLen(2))
			Expect(found[0]).To(Equal(found[1]))
			editions.Insert(found[0][1])
		}
	})

	It("runs as a kubectl plugin, and completes names", func() {
		u.Pipe("apply app --class nobody", ConfigMapYAML("a", "1")).OK()
		folder := GinkgoT().TempDir()
		Expect(os.Symlink(Shared.Binary, filepath.Join(folder, "kubectl-graft"))).To(Succeed())
		Expect(os.Symlink(Shared.Binary, filepath.Join(folder, "kubectl_complete-graft"))).To(Succeed())
		kubectl := func(args ...string) string {
			cmd := Source.Command(Must(controlplane.Binary("kubectl")), args...)
			cmd.Env = append(cmd.Env, "PATH="+folder)
			return RunCommand(cmd, "").OK()
		}
		Expect(kubectl("graft", "status", "-n", u.NS)).To(MatchRegexp(`mr/app +Pending +nobody`))
		Expect(kubectl("graft", "apply", "--help")).To(ContainSubstring("kubectl graft apply NAME"))
		Expect(kubectl("__complete", "graft", "rollout", "hist")).To(HavePrefix("history"))
		Expect(Source.Graft("__complete", "show", "-n", u.NS, "a").OK()).To(HavePrefix("app\n"))
	})
})

var _ = It("graft pack gives what plain kubectl apply takes, for a file larger than a Secret", Label("cli"), func() {
	folder, u := SharedPath("bundles", "argo-cd"), CLIUser{NS: NewNamespace()}
	packed := Source.Graft("pack", "argo", "-f", folder, "--class", "nobody", "--default-namespace", "argocd").OK()
	RunCommand(Source.Command(Must(controlplane.Binary("kubectl")), "apply", "-n", u.NS, "-f", "-"), packed).OK()

	shown := DecodeJSON[unstructured.UnstructuredList](u.Run("show", "argo", "-o", "json").Exits(0))
	written := ParseManifests(string(Must(os.ReadFile(filepath.Join(folder, "install.yaml")))))
	Expect(shown.Items).To(HaveLen(len(written)))
	for i, manifest := range written {
		Expect(shown.Items[i].GetName()).To(Equal(manifest.GetName()))
		if manifest.GetKind() == "Deployment" {
			Expect(shown.Items[i].GetNamespace()).To(Equal("argocd"))
			Expect(shown.Items[i].Object["spec"]).To(Equal(manifest.Object["spec"]))
		}
	}
})
