package tenants

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/target"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("a tenant in the built-in target", Ordered, ContinueOnFailure, func() {
	var (
		platform, team, other string
		g                     *OwnGraft
		private               *Object
	)
	// handed are the objects that the platform itself applies in the tenant's namespace.
	handed := []string{"given", "taken", "seized"}
	BeforeAll(func() {
		platform, team, other = NewNamespace(), newTenant(), newTenant()
		g = StartGraft(platform, "--namespace="+team, "--namespace="+other, "--tenants", "--trusted-namespace="+platform, "--garbage-collector-sync-period=1h")
		g.NewBundle(platform, privateBundle, ConfigMapYAML("private", privateValue)).WaitHealthy()
		private = Target.ConfigMap(platform, "private")
		WaitWatching(g, "configmaps") // graft's own cache now holds it.
	})

	It("applies, repairs, judges health and prunes under its own name, and leaves nothing to the collector", func() {
		collectable := YAMLOf(ConfigMapManifest("old", "1").WithLabels(map[string]string{resourcesv1alpha1.GarbageCollectable: "true"}))
		b := g.NewBundle(team, "app", ConfigMapYAML("flags", "1"), collectable, WebDeploymentYAML).WaitApplied()
		Target.Object("Deployment", team, "web").MakeAvailable()
		b.WaitHealthy()
		flags := Target.ConfigMap(team, "flags")
		flags.PatchAs("kubectl-edit", `data: {key: "2"}`)
		Eventually(flags.Value).Should(Equal("1"))
		b.Update(ConfigMapYAML("flags", "1"), WebDeploymentYAML)
		Target.ConfigMap(team, "old").WaitGone()
		Expect(Target.RequestsBy(g.Class, team)).To(And(HaveEach(HaveField("As", userOf(team))), ContainElements(
			And(HaveField("Verb", "watch"), HaveField("Resource", "configmaps")), And(HaveField("Verb", "watch"), HaveField("Resource", "pods")),
			And(HaveField("Verb", "delete"), HaveField("Name", "old")))))
	})

	It("is refused outside its namespace, in the same words whether or not an object exists, and its health rules read nothing", func() {
		intact, binding := ExpectIntact(private), UniqueName("admin")
		rule := func(name string) string {
			return in(platform, AnnotatedYAML(ConfigMapYAML(name, "mine"), graftv1alpha1.HealthyWhen, "int(self.data.key) > 0"))
		}
		bundles := map[string]*Bundle{"private": g.NewBundle(team, "peek-1", rule("private")), "missing": g.NewBundle(team, "peek-2", rule("missing"))}
		escalate := g.NewBundle(team, "escalate", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: `+binding+`},
			roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: Group, name: "graft:tenants"}]}`)
		neighbour := g.NewBundle(team, "neighbour", in(other, ConfigMapYAML("planted", "1")))
		waitForbidden(escalate, `resource "clusterrolebindings"`)
		waitForbidden(neighbour, `resource "configmaps"`, other)
		var told []string
		for name, b := range bundles {
			waitForbidden(b, `cannot get resource "configmaps"`, platform)
			Expect(shown(b.Object)).NotTo(Or(ContainSubstring(privateValue), ContainSubstring(privateBundle)))
			told = append(told, strings.NewReplacer(name, "", b.Key.Name, "").Replace(b.Applied().Message+b.Healthy().Message))
		}
		Expect(told[0]).To(Equal(told[1]))

		for _, b := range []*Bundle{bundles["private"], bundles["missing"], escalate, neighbour} {
			b.Delete()
			defer b.WaitGone()
		}
		intact()
		Expect(private.Value()).To(Equal(privateValue))
		Expect(Target.Object("rbac.authorization.k8s.io/v1/ClusterRoleBinding", "", binding).Exists()).To(BeFalse())
		Expect(Target.ConfigMap(other, "planted").Exists()).To(BeFalse())
	})

	It("gains nothing from an edited inventory, even for an object that bears its stamp", func() {
		b := g.NewBundle(team, "forged", ConfigMapYAML("own", "1")).WaitApplied()
		victim := Target.CreateObjects(platform, AnnotatedYAML(ConfigMapYAML("victim", privateValue), resourcesv1alpha1.Origin, b.Origin()))
		intact := ExpectIntact(victim)
		b.PatchStatus(fmt.Sprintf("{resources: [{apiVersion: v1, kind: ConfigMap, namespace: %s, name: victim}]}", platform))
		b.Reconcile()
		waitForbidden(b, `cannot get resource "configmaps"`, "grant "+userOf(team))
		Expect(b.Inventory()).To(ContainElement("ConfigMap/victim"))
		Expect(shown(b.Object)).NotTo(ContainSubstring(privateValue))
		intact()
	})

	It("learns from a copied stamp or a dependency nothing about another namespace's bundles", func() {
		for i, name := range []string{privateBundle, "imaginary"} {
			stamp, own := SharedClusterID+":"+platform+"/"+name, fmt.Sprint("copied-", i)
			Target.CreateObjects(team, AnnotatedYAML(ConfigMapYAML(own, "1"), resourcesv1alpha1.Origin, stamp))
			g.NewBundle(team, own, ConfigMapYAML(own, "2")).WaitReason(resourcesv1alpha1.ReasonApplyFailed, "belongs to ManagedResource "+platform+"/"+name)
			dependent := DraftBundle(team, fmt.Sprint("dependent-", i), ConfigMapYAML("later", "1")).WithClass(g.Class).
				WithAnnotation(graftv1alpha1.DependsOn, platform+"/"+name).Create()
			Eventually(dependent.Applied).Should(HaveField("Message", ContainSubstring("a dependency is a plain name in the same namespace")))
		}
	})

	It("holds up no delete of what it may not change, by its inventory or a broken Set, and has no Secret of another namespace looked at", func() {
		b := g.NewBundle(platform, "revoked", ConfigMapYAML("revoked", "1")).WaitApplied()
		squatter := g.NewBundle(team, "squatter", in(platform, ConfigMapYAML("revoked", "1")))
		waitForbidden(squatter)
		Expect(squatter.Inventory()).To(ConsistOf("ConfigMap/revoked"))
		Source.PutSecret(platform, "vault", nil)
		outside := "../../" + platform + "/secrets/vault"
		set := Source.CreateObjects(team, SetYAML("broken", "targetSelector: {}, template: {spec: {secretRefs: [{name: "+outside+"}]}}"))
		DraftBundle(team, "crooked").WithClass(g.Class).WithSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) { spec.SecretRefs[0].Name = outside }).Create()
		dependent := DraftBundle(team, "curious", ConfigMapYAML("later", "1")).WithClass(g.Class).WithAnnotation(graftv1alpha1.DependsOn, "crooked").Create()
		Eventually(dependent.Applied).Should(HaveField("Message", ContainSubstring("wait for ManagedResource")))
		b.Remove()
		Expect(Source.RequestsBy(g.Class, platform)).NotTo(ContainElement(HaveField("Name", "vault")))
		Expect(Target.ConfigMap(platform, "revoked").Exists()).To(BeFalse())
		set.Delete()
	})

	It("takes over and hands back what it may change, and is not told to whom", func() {
		giver := g.NewBundle(platform, privateBundle+"-giver", in(team, ConfigMapYAML("given", "1"))).WaitApplied()
		b := g.NewBundle(team, "heir", ConfigMapYAML("given", "2"), ConfigMapYAML("taken", "1")).WaitReason(resourcesv1alpha1.ReasonApplyFailed, "belongs to")
		given, taken := Target.ConfigMap(team, "given"), Target.ConfigMap(team, "taken")
		intact := ExpectIntact(given, taken)
		giver.Remove()
		b.WaitApplied()

		taker := g.NewBundle(platform, privateBundle+"-taker", in(team, ConfigMapYAML("taken", "2"))).WaitReason(resourcesv1alpha1.ReasonApplyFailed, "belongs to")
		plan := CLIUser{NS: team}.Pipe("plan heir", ConfigMapYAML("given", "2"))
		Expect(plan.Stdout).To(ContainSubstring("a bundle of another namespace"), plan.Stderr)
		b.Update(ConfigMapYAML("given", "2")).WaitApplied()
		taker.WaitApplied()
		intact()
		Expect([]string{given.Stamp(), taken.Stamp()}).To(Equal([]string{b.Origin(), taker.Origin()}))
		Expect(shown(b.Object) + Source.Kubectl("get", "journalentries", "-n", team, "-o=yaml").OK()).NotTo(ContainSubstring(taker.Key.Name))
	})

	It("cannot keep, by its stamp, what it may no longer change", func() {
		g.NewBundle(team, "former", ConfigMapYAML("seized", "1")).WaitApplied()
		b := g.NewBundle(platform, "seizer", in(team, ConfigMapYAML("seized", "2"))).WaitReason(resourcesv1alpha1.ReasonApplyFailed, "belongs to")
		allow(team, "get, list, watch")
		defer allow(team, everyVerb)
		b.Reconcile().WaitApplied()
		Expect(Target.ConfigMap(team, "seized").Stamp()).To(Equal(b.Origin()))
	})

	It("keeps the entry of what it may not delete, until it may", func() {
		b := g.NewBundle(other, "held", ConfigMapYAML("held", "1")).WaitApplied()
		allow(other, "get, list, watch, create, update, patch")
		b.Update()
		waitForbidden(b, `cannot delete resource "configmaps"`)
		Expect(b.Inventory()).To(ConsistOf("ConfigMap/held"))
		allow(other, everyVerb)
		b.Reconcile().WaitApplied()
		Expect(Target.ConfigMap(other, "held").Exists()).To(BeFalse())
	})

	It("has the cascade guard look with its own rights", func() {
		Target.CreateObjectsAs("kubectl-create", other, LoginSecretYAML)
		b := g.NewBundle(other, "room", BareNamespaceYAML(other)).WaitApplied()
		b.Update()
		Eventually(b.Applied).Should(HaveField("Message", ContainAll("is held", "cannot be listed", userOf(other))))
		Expect(shown(b.Object)).NotTo(ContainSubstring("login"))
		Expect(Target.Object("Namespace", "", other).Terminating()).To(BeFalse())
	})

	It("is planned under its name, or with a warning under that of a person who may not take it", func() {
		outside := in(platform, ConfigMapYAML("private", "mine"))
		plan := CLIUser{NS: team}.Pipe("plan new --class="+g.Class, outside)
		Expect(plan.Stdout + plan.Stderr).To(And(ContainAll(userOf(team), "cannot get"), Not(ContainSubstring(privateValue))))

		person := UniqueName("person")
		plan = CLIUser{NS: team}.Run("plan", "app", "--target-kubeconfig="+Must(Target.NewUser(person)).Kubeconfig)
		Expect(plan.Stderr).To(ContainSubstring("you may not act as " + userOf(team)))
	})

	It("has had no request sent for it under graft's own name", func() {
		isPlatforms := func(r controlplane.Request) bool {
			isCollectors := r.Verb == "list" && strings.Contains(r.URI, "garbage-collectable")
			isWatch := (r.Verb == "list" || r.Verb == "watch") && r.Resource == "configmaps" && r.Namespace != other
			return isCollectors || isWatch || slices.Contains(append(handed, "private", "revoked"), r.Name)
		}
		Expect(slices.DeleteFunc(underOwnName(g.Class), isPlatforms)).To(BeEmpty())
		Expect(Target.RequestsBy(g.Class, platform)).To(ContainElement(And(HaveField("As", userOf(team)), HaveField("Code", http.StatusForbidden))))
	})
})

var _ = It("keeps a tenant's name under --resource-class=*, whatever its class", func() {
	team := UniqueName("team")
	// A process of that class would contend with the shared one, so this asks the pool.
	cluster := Must(target.Connect(Target.Config, target.Options{}))
	DeferCleanup(cluster.Close)
	Expect(cluster.AwaitProbe(Ctx).Err).To(Succeed())
	pool := target.NewPool(resourcesv1alpha1.AllClasses, cluster)
	pool.ServeTenants(func(namespace string) bool { return namespace == team })

	route, served := pool.Get(team, resourcesv1alpha1.DefaultClass)
	Expect(served).To(BeTrue())
	_, err := route.Cluster.Get(Ctx, configMapRef("default"))
	Expect(err).To(MatchError(ContainSubstring(userOf(team))))
	route, _ = pool.Get(team, "another")
	Expect(route.Cluster).To(BeNil())
})

func configMapRef(namespace string) inventory.Ref {
	return inventory.Ref{ID: inventory.ID{Kind: "ConfigMap", Namespace: namespace, Name: "flags"}, Version: "v1"}
}

// forgetful stands for a proxy that does not pass impersonation on.
type forgetful struct {
	next  http.RoundTripper
	works *atomic.Bool
}

func (f forgetful) RoundTrip(request *http.Request) (*http.Response, error) {
	if !f.works.Load() {
		request = request.Clone(request.Context())
		request.Header.Del("Impersonate-User")
		request.Header.Del("Impersonate-Group")
	}
	return f.next.RoundTrip(request)
}

var _ = It("sends nothing for a tenant through a proxy that drops its name", func() {
	user, works := UniqueName("proxied"), &atomic.Bool{}
	config := rest.CopyConfig(Must(Target.NewUser(user, controlplane.Masters)).Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return forgetful{next, works} })
	cluster := Must(target.Connect(config, target.Options{}))
	DeferCleanup(cluster.Close)
	Expect(cluster.AwaitProbe(Ctx).Err).To(Succeed())

	tenant := cluster.As("team", nil)
	isRefused := And(MatchError(apierrors.IsForbidden, "IsForbidden"), MatchError(ContainSubstring("let the Impersonate headers through")))
	Expect(tenant.Get(Ctx, configMapRef("default"))).Error().To(isRefused)

	By("asking again after a new connection or new credentials")
	works.Store(true)
	Expect(tenant.CheckTenant(Ctx)).To(Succeed())
	works.Store(false)
	cluster.Recheck()
	Expect(tenant.Get(Ctx, configMapRef("default"))).Error().To(isRefused)
	Eventually(func() []controlplane.Request { return underOwnName(user) }).Should(HaveEach(HaveField("Resource", "selfsubjectreviews")))
})

var _ = It("does not name the connection's user to a tenant when that may no longer act as it", func() {
	user := UniqueName("lender")
	Target.Kubectl("create", "clusterrolebinding", user, "--clusterrole=cluster-admin", "--user="+user).OK()
	cluster := Must(target.Connect(Must(Target.NewUser(user)).Config, target.Options{}))
	DeferCleanup(cluster.Close)
	tenant := cluster.As("team", nil)
	read := func() error { _, err := tenant.Get(Ctx, configMapRef("default")); return err }
	Eventually(read).Should(MatchError(ContainSubstring("cannot get")))

	Target.Kubectl("delete", "clusterrolebinding", user).OK()
	Eventually(read).Should(MatchError(ContainSubstring("graft may not act as the tenant")))
})
