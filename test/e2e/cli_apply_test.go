package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/test/controlplane"
)

// cliUser runs commands against the shared source, in one namespace.
type cliUser struct{ ns string }

func (u cliUser) run(args ...string) outcome {
	GinkgoHelper()
	return source.graft(append(args, "-n", u.ns)...)
}

// look is run for a command that also reads the shared target.
func (u cliUser) look(args ...string) outcome {
	GinkgoHelper()
	return u.run(append(args, "--target-kubeconfig", target.Kubeconfig)...)
}

// pipe runs "<manifests> | graft <line> -f -".
func (u cliUser) pipe(line string, manifests ...string) outcome {
	GinkgoHelper()
	args := append(strings.Fields(line), "-f", "-", "-n", u.ns, "--target-kubeconfig", target.Kubeconfig)
	return runCommand(source.command(shared.Binary, args...), joinManifests(u.ns, manifests...))
}

func (u cliUser) secrets() (names []string) {
	GinkgoHelper()
	var list corev1.SecretList
	Expect(source.List(ctx, &list, client.InNamespace(u.ns))).To(Succeed())
	for _, secret := range list.Items {
		names = append(names, secret.Name)
	}
	return names
}

func (o outcome) exits(code int) outcome {
	GinkgoHelper()
	Expect(o.Code).To(Equal(code), "%s%s", o.Stdout, o.Stderr)
	return o
}

func cliJSON[T any](o outcome) (value T) {
	GinkgoHelper()
	Expect(json.Unmarshal([]byte(o.Stdout), &value)).To(Succeed(), "%s%s", o.Stdout, o.Stderr)
	return value
}

func cliSecretYAML(value string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata: {name: login, namespace: $NS}\nstringData: {password: " + value + "}\n"
}

const cliInvalidService = "apiVersion: v1\nkind: Service\nmetadata: {name: broken, namespace: $NS}\nspec: {ports: [{port: 99999}]}\n"

var _ = Describe("graft apply", Label("cli"), func() {
	var u cliUser
	BeforeEach(func() { u = cliUser{newNamespace()} })

	It("takes a pipe, waits, replaces the bundle and removes the superseded Secrets", func() {
		first := u.pipe("apply app --wait", configMapYAML("a", "1"), configMapYAML("b", "1"))
		Expect(first.ok()).To(containAll("app created, 2 objects", "app is healthy"))
		Expect(first.Stderr).To(ContainSubstring("2/2 applied, 2/2 healthy\n"))
		Expect(target.configMap(u.ns, "a").value()).To(Equal("1"))

		type result struct {
			Kind, Name, Result, State string
			Secrets                   []string
		}
		second := cliJSON[result](u.pipe("apply app --wait -o json", configMapYAML("a", "2")).exits(0))
		Expect(second).To(Equal(result{"ManagedResource", "app", "configured", "Ready", u.secrets()}))
		Expect(target.configMap(u.ns, "a").value()).To(Equal("2"))
		Expect(target.configMap(u.ns, "b").exists()).To(BeFalse())
		Expect(source.object("Secret", u.ns, second.Secrets[0]).get().GetOwnerReferences()).To(ConsistOf(HaveField("UID", source.bundle(u.ns, "app").uid())))

		Expect(u.pipe("apply app", configMapYAML("a", "2")).ok()).To(ContainSubstring("unchanged"))
		Expect(u.pipe("apply app").exits(1).Stderr).To(ContainSubstring("no manifest"))
		Expect(u.pipe("apply app", "# first line", configMapYAML("a", "${graft.typo}")).exits(1).Stderr).To(MatchRegexp(`<stdin>:\d+: .*typo`))
		Expect(u.secrets()).To(Equal(second.Secrets))
	})

	It("keeps the class, and never reports the success of earlier content or values", func() {
		g, manifest := startGraft(u.ns), configMapYAML("a", "${graft.v}")
		u.pipe(`apply app --wait --annotation graft.dev/values={"v":"1"} --class `+g.class, manifest).ok()
		g.Kill()
		late := u.pipe(`apply app --wait --timeout 1s --annotation graft.dev/values={"v":"2"}`, manifest).exits(1)
		Expect(late.Stderr).To(containAll("not healthy after 1s", "Pending"))
		Expect(source.bundle(u.ns, "app").mr().Class()).To(Equal(g.class))

		g.restart()
		u.pipe("apply app --wait", manifest).ok()
		Expect(target.configMap(u.ns, "a").value()).To(Equal("2"))
	})

	It("names the objects and causes of a failure and of a timeout, and then takes the fix", func() {
		failed := u.pipe("apply app --wait", configMapYAML("a", "1"), cliInvalidService).exits(1)
		Expect(failed.Stderr).To(containAll("Service "+u.ns+"/broken", "between 1 and 65535", "its state is Failed"))

		workloads := []string{deploymentYAML("one", 0), deploymentYAML("two", 0)}
		u.pipe("apply app --wait=applied", workloads...).ok()
		slow := u.pipe("apply app --wait --timeout 2s", workloads...).exits(1)
		Expect(slow.Stderr).To(containAll("Deployment "+u.ns+"/one: Unhealthy", "Deployment "+u.ns+"/two: Unhealthy", "after 2s"))

		target.object("Deployment", u.ns, "one").makeAvailable()
		target.object("Deployment", u.ns, "two").makeAvailable()
		u.pipe("apply app --wait", workloads...).ok()
	})

	It("leaves the old bundle or the new one, whichever write it is cut off after", func() {
		// Random data does not compress, so that the bundle takes several Secrets.
		files := func(edition string) string {
			var manifests []string
			for _, name := range []string{"a", "b"} {
				manifests = append(manifests, configMapYAML(name, edition+rand.String(170<<10)))
			}
			return tempFile("bundle.yaml", joinManifests(u.ns, manifests...))
		}
		older, newer := files("old-"), files("new-")
		relay, kubeconfig := source.newRelay(uniqueName("cli"))
		editions := sets.New[string]()
		for writes := int32(1); ; writes++ {
			u.run("apply", "app", "-f", older, "--class", "nobody").ok()
			Expect(u.secrets()).To(HaveLen(2), "an earlier attempt's Secrets are left")
			var sent atomic.Int32
			cut := make(chan struct{})
			relay.SetHook(func(e *controlplane.Exchange) {
				if e.Verb != "get" && e.Verb != "list" && !e.DryRun && sent.Add(1) == writes {
					e.Forward()
					close(cut)
					<-e.Done()
				}
			})
			p := must(controlplane.StartProcess(source.command(shared.Binary, "apply", "app", "-f", newer, "-n", u.ns, "--kubeconfig", kubeconfig)))
			killAtEnd(p)
			select {
			case <-cut:
				p.Kill()
			case <-p.Exited():
				Expect(p.Wait()).To(BeZero())
				Expect(sets.List(editions)).To(Equal([]string{"new-", "old-"}))
				return
			}
			found := regexp.MustCompile(`key: (old-|new-)`).FindAllStringSubmatch(u.run("show", "app").ok(), -1)
			Expect(found).To(HaveLen(2))
			Expect(found[0]).To(Equal(found[1]))
			editions.Insert(found[0][1])
		}
	})

	It("runs as a kubectl plugin, and completes names", func() {
		u.pipe("apply app --class nobody", configMapYAML("a", "1")).ok()
		folder := GinkgoT().TempDir()
		Expect(os.Symlink(shared.Binary, filepath.Join(folder, "kubectl-graft"))).To(Succeed())
		Expect(os.Symlink(shared.Binary, filepath.Join(folder, "kubectl_complete-graft"))).To(Succeed())
		kubectl := func(args ...string) string {
			cmd := source.command(must(controlplane.Binary("kubectl")), args...)
			cmd.Env = append(cmd.Env, "PATH="+folder)
			return runCommand(cmd, "").ok()
		}
		Expect(kubectl("graft", "status", "-n", u.ns)).To(MatchRegexp(`mr/app +Pending +nobody`))
		Expect(kubectl("graft", "apply", "--help")).To(ContainSubstring("kubectl graft apply NAME"))
		Expect(kubectl("__complete", "graft", "rollout", "hist")).To(HavePrefix("history"))
		Expect(source.graft("__complete", "show", "-n", u.ns, "a").ok()).To(HavePrefix("app\n"))
	})
})

var _ = It("graft pack gives what plain kubectl apply takes, for a file larger than a Secret", Label("cli"), func() {
	folder, u := sharedPath("bundles", "argo-cd"), cliUser{newNamespace()}
	packed := source.graft("pack", "argo", "-f", folder, "--class", "nobody", "--default-namespace", "argocd").ok()
	runCommand(source.command(must(controlplane.Binary("kubectl")), "apply", "-n", u.ns, "-f", "-"), packed).ok()

	shown := cliJSON[unstructured.UnstructuredList](u.run("show", "argo", "-o", "json").exits(0))
	written := parseManifests(string(must(os.ReadFile(filepath.Join(folder, "install.yaml")))))
	Expect(shown.Items).To(HaveLen(len(written)))
	for i, manifest := range written {
		Expect(shown.Items[i].GetName()).To(Equal(manifest.GetName()))
		if manifest.GetKind() == "Deployment" {
			Expect(shown.Items[i].GetNamespace()).To(Equal("argocd"))
			Expect(shown.Items[i].Object["spec"]).To(Equal(manifest.Object["spec"]))
		}
	}
})
