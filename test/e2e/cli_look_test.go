package e2e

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
)

type cliAudit struct {
	Findings []struct{ Type, Kind, Name string }
	Clusters []struct {
		Objects   int
		NotListed []struct{ Kind string }
	}
}

var _ = Describe("looking at a bundle", Label("cli"), func() {
	var u cliUser
	BeforeEach(func() { u = cliUser{newNamespace()} })

	// A child is what a controller makes: it has its parent's stamp, and a reference to it.
	createChild := func(parent *object, manifest string) *object {
		child, owner := parseManifests(joinManifests(u.ns, manifest))[0], parent.get()
		child.SetAnnotations(owner.GetAnnotations())
		child.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
		Expect(target.Create(ctx, child)).To(Succeed())
		return target.objectOf(child)
	}

	It("goes from the table to the stuck pod, and from the pod to the manifest's line", func() {
		b := newBundle(u.ns, "app", configMapYAML("a", "1"), deploymentYAML("web", 1), cliSecretYAML("hunter2")).waitReason("DeploymentUnhealthy")
		replicas := createChild(target.object("Deployment", u.ns, "web"), strings.Replace(deploymentYAML("web", 1), "Deployment", "ReplicaSet", 1))
		target.object("ServiceAccount", u.ns, "default").waitExists()
		pod := createChild(replicas, "apiVersion: v1\nkind: Pod\nmetadata: {name: web-x, namespace: $NS, labels: {app: web}}\nspec: {containers: [{name: main, image: x}]}")
		pod.patchStatus("{containerStatuses: [{name: main, state: {waiting: {reason: ImagePullBackOff}}}]}")

		Expect(u.run("status").ok()).To(MatchRegexp(`mr/app +Unhealthy +resources +3 `))
		Expect(u.look("status", "mr/app").ok()).To(containAll("ConfigMap "+u.ns+"/a: Ready", "Deployment "+u.ns+"/web: Unhealthy", "Pod web-x: ImagePullBackOff"))
		Expect(u.run("status", "app").exits(0).Stderr).To(ContainSubstring("pass --target-kubeconfig"))
		Expect(u.look("status", "app", "-o", "yaml").ok()).To(containAll("\nstate: Unhealthy\n", "objectCount: 3"))
		Expect(u.run("show", "app").ok()).To(And(ContainSubstring("password: '***'"), Not(MatchRegexp("hunter|aHVudGVy"))))

		Expect(u.look("trace", "po/web-x").ok()).To(MatchRegexp(
			`(?s)Pod \S+/web-x.*ReplicaSet \S+/web.*Deployment \S+/web.*ManagedResource \S+/app .*Secret %s, key \S+, line 7\n`, b.mr().Spec.SecretRefs[0].Name))
		for _, spelling := range []string{"deploy/web", "Deployment/web", "deployments.v1.apps/web"} {
			Expect(u.look("trace", spelling).ok()).To(ContainSubstring("line 7"))
		}
		Expect(u.look("trace", "sa/default").exits(1).Stdout).To(ContainSubstring("graft does not manage it"))
		Expect(u.look("trace", "cm/none").exits(1).Stderr).To(ContainSubstring("has no ConfigMap " + u.ns + "/none"))
	})

	It("audits with read rights only, in pages, and says what it may not list", func() {
		g := startGraft(u.ns)
		b := g.newBundle(u.ns, "app", configMapYAML("gone", "1"), configMapYAML("taken", "1"), configMapYAML("doomed", "1")).waitApplied()
		createChild(target.configMap(u.ns, "doomed"), configMapYAML("child", "1"))
		Expect(u.look("audit").ok()).To(HavePrefix("0 findings"))

		g.Kill()
		target.configMap(u.ns, "gone").delete()
		target.configMap(u.ns, "taken").annotate(resourcesv1alpha1.Origin, "elsewhere:shop/web")
		target.configMap(u.ns, "doomed").patch("metadata: {ownerReferences: [{apiVersion: v1, kind: Deployment, name: web, uid: none}]}")
		target.create(u.ns, annotatedYAML(configMapYAML("stray", "1"), resourcesv1alpha1.Origin, b.origin()))

		user := uniqueName("auditor")
		target.create(u.ns, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: User, name: %[1]s}]}`, user))
		relay := must(target.StartRelay())
		DeferCleanup(relay.Stop)
		kubeconfig := must(relay.NewUser(user)).Kubeconfig
		var continued atomic.Bool
		relay.SetHook(func(e *controlplane.Exchange) {
			continued.CompareAndSwap(false, e.Resource == "configmaps" && strings.Contains(e.URI, "continue="))
		})
		var filling errgroup.Group
		filling.SetLimit(16)
		for i := range 500 { // They fill the first page.
			filling.Go(func() error {
				return target.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: u.ns, Name: fmt.Sprint("a-", i)}})
			})
		}
		Expect(filling.Wait()).To(Succeed())

		audited := u.run("audit", "--target-kubeconfig", kubeconfig, "-o", "json").exits(1)
		report := cliJSON[cliAudit](audited)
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
		u.pipe("apply app --wait", role, text("1")).ok()
		stray := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: u.ns, Name: "stray"}}
		stray.Annotations = map[string]string{resourcesv1alpha1.Origin: sharedClusterID + ":" + u.ns + "/\x1b]0;owned\a\u009b2J"}
		Expect(target.Create(ctx, stray)).To(Succeed())
		for _, o := range []outcome{
			u.look("status", "app"), u.look("status", "app", "-o", "json"), u.run("show", "app"), u.look("audit"), u.look("trace", "cm/stray"),
			u.pipe("plan app", text("2")), u.pipe("plan app -o yaml", text("2")),
		} {
			Expect(o.Stdout).To(ContainSubstring("0;owned"), o.Stderr)
			Expect(o.Stdout + o.Stderr).NotTo(MatchRegexp(`[\x00-\x08\x0b-\x1f\x7f-\x{9f}]`))
		}
	})
})
