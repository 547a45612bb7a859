package manual

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
	pages "github.com/graft/graft/test/manual"
)

// reader types the manual's commands into a shell that has graft, helm, and the contexts of the playground.
type reader struct {
	namespace, folder string
}

func newReader(contexts map[string]*Cluster) reader {
	GinkgoHelper()
	r := reader{namespace: NewNamespace(), folder: GinkgoT().TempDir()}
	config := clientcmdapi.NewConfig()
	for name, cluster := range contexts {
		own := Must(clientcmd.LoadFromFile(cluster.Kubeconfig))
		current := own.Contexts[own.CurrentContext]
		config.Clusters[name], config.AuthInfos[name] = own.Clusters[current.Cluster], own.AuthInfos[current.AuthInfo]
		config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name, Namespace: r.namespace}
	}
	config.CurrentContext = "source"
	Expect(clientcmd.WriteToFile(*config, filepath.Join(r.folder, "kubeconfig"))).To(Succeed())
	for name, path := range map[string]string{
		"graft": Shared.Binary, "helm": Must(controlplane.Binary("helm")), "example": Must(filepath.Abs(root + "/example")),
	} {
		Expect(os.Symlink(path, filepath.Join(r.folder, name))).To(Succeed())
	}
	return r
}

var (
	soak = regexp.MustCompile(`soak=\w+`)
	// commandLine goes on over lines that end in a backslash or a pipe.
	commandLine = regexp.MustCompile(`(?:.*[\\|]\n)*.+`)
)

// run changes nothing in the command but the soak, and the source's namespace.
func (r reader) run(command string) Outcome {
	GinkgoHelper()
	command = strings.ReplaceAll(soak.ReplaceAllString(command, "soak=1s"), "-n fleet", "-n "+r.namespace)
	shell := Source.Command("/bin/sh", "-ec", command)
	shell.Dir = r.folder
	shell.Env = append(shell.Env, "PATH="+r.folder, "KUBECONFIG="+filepath.Join(r.folder, "kubeconfig"))
	return RunCommand(shell, "")
}

func commandsOf(path, section string) []string {
	GinkgoHelper()
	page := Must(Must(pages.ReadPage(root, path)).Section(section))
	return commandLine.FindAllString(strings.Join(page.Blocks("sh"), ""), -1)
}

// The specs are in order only to share the clusters.
var _ = Describe("a reader of the manual", Ordered, ContinueOnFailure, Label("manual"), func() {
	var canary, prod *Cluster
	var r reader
	BeforeAll(func() {
		options := controlplane.Options{Controllers: controlplane.WorkloadControllers}
		canary, prod = NewCluster(options), NewCluster(options)
		ctx, stop := context.WithCancel(Ctx)
		DeferCleanup(stop)
		for _, cluster := range []*Cluster{canary, prod} {
			go cluster.RunPods(ctx, func(pod *corev1.Pod) bool { return !strings.Contains(pod.Spec.Containers[0].Image, "broken") })
		}
	})
	BeforeEach(func() { r = newReader(map[string]*Cluster{"source": Source, "eu-1": canary, "us-1": prod}) })

	It("gets from a chart to a protected, staged rollout with the README's five commands", func() {
		commands := commandsOf("README.md", "From a chart to a staged rollout")
		Expect(commands).To(HaveLen(5))
		r.run(commands[0]).OK()
		r.run(commands[1]).OK()
		r.run(commands[2]).Exits(4)
		Expect(canary.Object("Deployment", "shop", "web").Exists()).To(BeTrue())
		web := prod.Object("Deployment", "shop", "web")
		Expect(web.Exists()).To(BeFalse())

		r.run(commands[3]).OK()
		r.run(commands[4]).OK()
		Expect(web.Field("status.availableReplicas")).To(BeEquivalentTo(2))

		By("deleting the Set by accident")
		Source.Kubectl("delete", "mrs", "web", "-n", r.namespace, "--wait=false").OK()
		Eventually(Source.Object("ManagedResourceSet", r.namespace, "web").FieldAt("status.holds.0.cause")).Should(Equal("Deletion"))
		Expect(web.Stamp()).NotTo(BeEmpty())
		r.run("graft delete web --keep --yes").OK()
	})

	It("goes from canary to prod, is rolled back, and retries", func() {
		commands := commandsOf("docs/fleet.md", "From canary to prod")
		Expect(commands).To(HaveLen(4))
		apply, approve, status, retry := commands[0], commands[1], commands[2], commands[3]
		r.run("graft target add eu-1 --target-context eu-1 --label env=canary; graft target add us-1 --target-context us-1 --label env=prod").OK()
		Expect(os.Mkdir(filepath.Join(r.folder, "manifests"), 0o700)).To(Succeed())
		render := "helm template api example/chart > manifests/api.yaml"
		imageOn := func(cluster *Cluster) func() any {
			return cluster.Object("Deployment", "default", "api").FieldAt("spec.template.spec.containers.0.image")
		}

		r.run(render).OK()
		r.run(apply).Exits(4)
		Expect(imageOn(prod)()).To(BeNil())
		r.run(approve).OK()
		r.run(status).OK()
		good := imageOn(prod)()
		Expect(good).NotTo(BeNil())

		By("a revision whose pods do not start")
		r.run(render + " --set image=broken").OK()
		r.run(apply + " --progress-deadline 5s").Exits(3)
		Eventually(imageOn(canary)).Should(Equal(good))
		r.run(retry).OK()
		Eventually(imageOn(canary)).Should(Equal("broken"))
		r.run(status).Exits(3)
		Expect(imageOn(prod)()).To(Equal(good))
		r.run("graft delete shop --keep --yes").OK()
	})
})
