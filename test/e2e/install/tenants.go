package install

import (
	"net/http"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// chartTenants plays example/tenants, each file as the team that it is for.
func chartTenants(hub chartRelease) {
	example := func(file string) string {
		return filepath.Join(Must(controlplane.RepositoryRoot()), "example", "tenants", file)
	}
	hub.install("--reset-values", "--values="+chartPath("examples", "tenants.yaml"))
	Eventually(hub.may).WithArguments("graft", "create configmaps").Should(BeFalse())
	Expect(hub.may("graft", "impersonate users admin")).To(BeFalse())
	Expect(hub.may("graft", "impersonate groups "+controlplane.Masters)).To(BeFalse())
	earlier := len(Must(hub.Requests()))
	g := hub.start("graft")

	hub.Kubectl("apply", "-f", example("hub.yaml")).OK()
	hub.PutSecret("platform", "prod", map[string][]byte{"kubeconfig": KubeconfigFor(Target, "platform")})
	hub.Kubectl("apply", "-f", example("platform.yaml")).OK()
	for _, team := range []string{"team-a", "team-b"} {
		hub.Kubectl("apply", "-f", example(team+".yaml"), "--as=someone", "--as-group="+team).OK()
	}
	hub.Bundle("team-b", "billing").WaitApplied()
	Expect(Target.Object("Deployment", "team-a", "web").WaitExists().Field(FirstContainer + "env.0.value")).To(Equal("eu-west-1"))
	Expect(Target.WritesBy("platform", "team-a")).To(ContainElement(And(HaveField("Name", "web"), HaveField("As", "graft:tenant:team-a"))))

	By("doing the main job in the hub itself, as a tenant")
	hub.Kubectl("-n=team-a", "create", "role", "own", "--verb=*", "--resource=configmaps").OK()
	hub.Kubectl("-n=team-a", "create", "rolebinding", "own", "--role=own", "--user=graft:tenant:team-a").OK()
	chartMainJob(DraftBundle("team-a", "app").In(hub.Cluster), hub.Cluster, "hub:team-a/app")
	Expect(Must(hub.Requests())[earlier:]).NotTo(ContainElement(And(
		HaveField("User", HavePrefix("system:serviceaccount:"+hub.namespace)), HaveField("Code", http.StatusForbidden))))

	By("naming the right that graft lacks for a tenant that the values do not list")
	unlisted := UniqueName("unlisted")
	hub.CreateNamespace(unlisted)
	DraftBundle(unlisted, "app", ConfigMapYAML("a", "1")).In(hub.Cluster).Create().WaitReason("ApplyFailed", "impersonate on the user graft:tenant:"+unlisted)
	Expect(g.Terminate()).To(BeZero())
}
