package cli

import (
	"fmt"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

type cliAudit struct {
	Findings []struct{ Type, Kind, Name string }
	Clusters []struct {
		Objects   int
		NotListed []struct{ Kind string }
	}
}

var _ = Describe("looking at a bundle", Label("cli"), func() {
	var u CLIUser
	BeforeEach(func() { u = CLIUser{NS: NewNamespace()} })

	// A child is what a controller makes: it has its parent's stamp, and a reference to it.
	createChild := func(parent *Object, manifest string) *Object {
		child, owner := ParseManifests(JoinManifests(u.NS, manifest))[0], parent.Get()
		child.SetAnnotations(owner.GetAnnotations())
		child.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
		Expect(Target.Create(Ctx, child)).To(Succeed())
		return Target.ObjectOf(child)
	}

	It("goes from the table to the stuck pod, and from the pod to the manifest's line", func() {
		b := NewBundle(u.NS, "app", FlowYAML("v1", "ConfigMap", "a", `data: {key: "1"}`), DeploymentYAML("web", 1), cliSecretYAML("hunter2")).WaitReason("DeploymentUnhealthy")
		replicas := createChild(Target.Object("Deployment", u.NS, "web"), strings.Replace(DeploymentYAML("web", 1), "Deployment", "ReplicaSet", 1))
		Target.Object("ServiceAccount", u.NS, "default").WaitExists()
		pod := createChild(replicas, "apiVersion: v1\nkind: Pod\nmetadata: {name: web-x, namespace: $NS, labels: {app: web}}\nspec: {containers: [{name: main, image: x}]}")
		pod.PatchStatus("{containerStatuses: [{name: main, state: {waiting: {reason: ImagePullBackOff}}}]}")

		Expect(u.Run("status").OK()).To(MatchRegexp(`mr/app +Unhealthy +resources +3 `))
		Expect(u.Look("status", "mr/app").OK()).To(ContainAll("ConfigMap "+u.NS+"/a: Ready", "Deployment "+u.NS+"/web: Unhealthy", "Pod web-x: ImagePullBackOff"))
		Expect(u.Run("status", "app").Exits(0).Stderr).To(ContainSubstring("pass --target-kubeconfig"))
		Expect(u.Look("status", "app", "-o", "yaml").OK()).To(ContainAll("\nstate: Unhealthy\n", "objectCount: 3"))
		Expect(u.Run("show", "app").OK()).To(And(ContainSubstring("password: '***'"), Not(MatchRegexp("hunter|aHVudGVy"))))

		Expect(u.Look("trace", "po/web-x").OK()).To(MatchRegexp(
			`(?s)Pod \S+/web-x.*ReplicaSet \S+/web.*Deployment \S+/web.*ManagedResource \S+/app .*Secret %s, key \S+, line 7\n`, b.MR().Spec.SecretRefs[0].Name))
		for _, spelling := range []string{"deploy/web", "Deployment/web", "deployments.v1.apps/web"} {
			Expect(u.Look("trace", spelling).OK()).To(ContainSubstring("line 7"))
		}
		Expect(u.Look("trace", "sa/default").Exits(1).Stdout).To(ContainSubstring("graft does not manage it"))
		Expect(u.Look("trace", "cm/none").Exits(1).Stderr).To(ContainSubstring("has no ConfigMap " + u.NS + "/none"))
	})

	It("audits with read rights only, in pages, and says what it may not list", func() {
		g := StartGraft(u.NS)
		b := g.NewBundle(u.NS, "app", ConfigMapYAML("gone", "1"), ConfigMapYAML("taken", "1"), ConfigMapYAML("doomed", "1")).WaitApplied()
		createChild(Target.ConfigMap(u.NS, "doomed"), ConfigMapYAML("child", "1"))
		Expect(u.Look("audit").OK()).To(HavePrefix("0 findings"))

		g.Kill()
		Target.ConfigMap(u.NS, "gone").Delete()
		Target.ConfigMap(u.NS, "taken").Annotate(resourcesv1alpha1.Origin, "elsewhere:shop/web")
		Target.ConfigMap(u.NS, "doomed").Patch("metadata: {ownerReferences: [{apiVersion: v1, kind: Deployment, name: web, uid: none}]}")
		Target.CreateObjects(u.NS, AnnotatedYAML(ConfigMapYAML("stray", "1"), resourcesv1alpha1.Origin, b.Origin()))

		user := UniqueName("auditor")
		Target.CreateObjects(u.NS, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: User, name: %[1]s}]}`, user))
		relay := Must(Target.StartRelay())
		DeferCleanup(relay.Stop)
		kubeconfig := Must(relay.NewUser(user)).Kubeconfig
		var continued atomic.Bool
		relay.SetHook(func(e *controlplane.Exchange) {
			continued.CompareAndSwap(false, e.Resource == "configmaps" && strings.Contains(e.URI, "continue="))
		})
		var filling errgroup.Group
		filling.SetLimit(16)
		for i := range 500 { // They fill the first page.
			filling.Go(func() error {
				return Target.Create(Ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: u.NS, Name: fmt.Sprint("a-", i)}})
			})
		}
		Expect(filling.Wait()).To(Succeed())

		audited := u.Run("audit", "--target-kubeconfig", kubeconfig, "-o", "json").Exits(1)
		report := DecodeJSON[cliAudit](audited)
		Expect(fmt.Sprint(report.Findings)).To(Equal("[{OwnerReference ConfigMap doomed} {Missing ConfigMap gone} {Orphaned ConfigMap stray} {Foreign ConfigMap taken}]"))
		Expect(report.Clusters[0].NotListed).To(ContainElement(HaveField("Kind", "secrets")))
		Expect(audited.Stderr).To(ContainSubstring("secrets could not be listed"))
		Expect(continued.Load()).To(BeTrue())
	})

	It("lets no escape sequence through, from a manifest or from the cluster", func() {
		const hostile = `\e]0;owned\a\e[2J\r`
		role := `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: "r` + hostile + `", namespace: $NS}}`
		text := func(edition string) string {
			return `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: $NS}, data: {key: "` + edition + hostile + `"}}`
		}
		u.Pipe("apply app --wait", role, text("1")).OK()
		stray := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: u.NS, Name: "stray"}}
		stray.Annotations = map[string]string{resourcesv1alpha1.Origin: SharedClusterID + ":" + u.NS + "/\x1b]0;owned\a\u009b2J"}
		Expect(Target.Create(Ctx, stray)).To(Succeed())
		for _, o := range []Outcome{
			u.Look("status", "app"), u.Look("status", "app", "-o", "json"), u.Run("show", "app"), u.Look("audit"), u.Look("trace", "cm/stray"),
			u.Pipe("plan app", text("2")), u.Pipe("plan app -o yaml", text("2")),
		} {
			Expect(o.Stdout).To(ContainSubstring("0;owned"), o.Stderr)
			Expect(o.Stdout + o.Stderr).NotTo(MatchRegexp(`[\x00-\x08\x0b-\x1f\x7f-\x{9f}]`))
		}
	})
})
