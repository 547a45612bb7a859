package helm

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

const (
	chart     = "helm/testdata/shop"
	helmUser  = "helm"
	graftUser = "graft"
)

// stage is a cluster in which Jobs and Deployments run, and the kubeconfig of each tool for it.
type stage struct {
	*Cluster
	helmConfig, graftConfig string
}

func newStage() stage {
	cluster := NewCluster(controlplane.Options{Audit: true, Controllers: append(slices.Clone(controlplane.WorkloadControllers), "ttl-after-finished-controller")})
	startKubelet(cluster)
	return stage{cluster, cluster.AdminKubeconfig(helmUser), cluster.AdminKubeconfig(graftUser)}
}

// release is the chart in one namespace, which either tool may manage.
type release struct {
	stage
	namespace string
	// seen is how much of the audit log has been told.
	seen int
}

func (s stage) newRelease() *release { return &release{stage: s, namespace: UniqueName("shop")} }

func (r *release) helmCommand(line string) *exec.Cmd {
	return r.Command(Must(controlplane.Binary("helm")), append(strings.Fields(line), "-n", r.namespace, "--kubeconfig", r.helmConfig)...)
}

func (r *release) helm(line string) Outcome {
	GinkgoHelper()
	return RunCommand(r.helmCommand(line), "")
}

// helmMeanwhile starts helm, and returns the function that waits for it to succeed.
func (r *release) helmMeanwhile(line string) (wait func()) {
	GinkgoHelper()
	var output strings.Builder
	cmd := r.helmCommand(line)
	cmd.Stdout, cmd.Stderr = &output, &output
	Expect(cmd.Start()).To(Succeed())
	DeferCleanup(func() { _ = cmd.Process.Kill() }) // It has ended, unless the spec failed.
	return func() {
		GinkgoHelper()
		err := cmd.Wait()
		Expect(err).NotTo(HaveOccurred(), output.String())
	}
}

// user has a graft of its own, which applies to the stage.
type user struct {
	*release
	source, class string
}

func (r *release) withGraft() user {
	source := NewNamespace()
	return user{r, source, StartGraft(source, "--target-kubeconfig="+r.graftConfig).Class}
}

func (u user) graft(line, stdin string) Outcome {
	GinkgoHelper()
	return RunCommand(Source.Command(Shared.Binary, append(strings.Fields(line), "-n", u.source, "--target-kubeconfig", u.Kubeconfig)...), stdin)
}

// pipe runs "helm template <values> | graft <line>".
func (u user) pipe(values, line string) Outcome {
	GinkgoHelper()
	return u.graft(line+" -f - --class "+u.class, u.helm("template shop "+chart+" "+values).OK())
}

func (r *release) object(kind, name string) *Object { return r.Object(kind, r.namespace, name) }

func (r *release) webhook() *Object {
	return r.Object("ValidatingWebhookConfiguration", "", r.namespace+"-admission")
}

func (r *release) webPods() (uids []types.UID) {
	GinkgoHelper()
	var pods corev1.PodList
	Expect(r.List(Ctx, &pods, client.InNamespace(r.namespace), client.MatchingLabels{"app": "web"})).To(Succeed())
	for _, pod := range pods.Items {
		uids = append(uids, pod.UID)
	}
	return uids
}

var (
	isOrdinary = regexp.MustCompile(`^\w+ (secrets/db|configmaps/|services/|deployments/|validatingwebhook)`).MatchString
	podSuffix  = regexp.MustCompile(`-\w+$`)
)

// story tells what a tool has created, changed and deleted since the last call, and when each Job ended.
func (r *release) story(tool string) (lines []string) {
	GinkgoHelper()
	all := Must(r.Requests())
	requests := slices.SortedStableFunc(slices.Values(all[r.seen:]), func(a, b controlplane.Request) int { return a.Received.Compare(b.Received) })
	r.seen = len(all)
	for _, request := range requests {
		if line := r.tell(tool, request); line != "" {
			lines = append(lines, line)
		}
	}
	return sortedRuns(lines)
}

// sortedRuns sorts the ordinary objects that follow each other, since graft writes them in parallel.
func sortedRuns(lines []string) []string {
	for start := 0; start < len(lines); start++ {
		end := start
		for end < len(lines) && isOrdinary(lines[end]) {
			end++
		}
		slices.Sort(lines[start:end])
	}
	return slices.Compact(lines)
}

func (r *release) tell(tool string, request controlplane.Request) string {
	object := request.Resource + "/" + strings.TrimPrefix(request.Name, r.namespace+"-")
	switch {
	case !request.IsWrite() || request.Code >= 300 || request.Namespace != r.namespace && !strings.HasPrefix(request.Name, r.namespace+"-"):
		return ""
	case request.User == kubeletUser:
		return "end of " + podSuffix.ReplaceAllString(request.Name, "")
	case request.User != tool || strings.HasPrefix(request.Name, "sh.helm.release."):
		return ""
	case request.Verb == "delete":
		return "delete " + object
	case request.Code == 201:
		return "create " + object
	case request.Resource == "deployments": // Helm also sends what has not changed, and graft takes its finalizer off a Job.
		return "update " + object
	default:
		return ""
	}
}
