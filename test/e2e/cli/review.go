package cli

import (
	"maps"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacac "k8s.io/client-go/applyconfigurations/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/view/diffview"
	"github.com/graft/graft/internal/view/planview"
	"github.com/graft/graft/internal/view/targetview"
	"github.com/graft/graft/pkg/plan"
	. "github.com/graft/graft/test/harness"
)

// reviewer has the Role of the docs, and so neither a Target's credentials nor the right to write.
type reviewer struct{ ns, name, kubeconfig string }

func newReviewer(namespace string) reviewer {
	GinkgoHelper()
	r := reviewer{ns: namespace, name: UniqueName("reviewer")}
	r.kubeconfig = Must(Source.NewUser(r.name)).Kubeconfig
	Source.Kubectl("apply", "-n", namespace, "-f", "../../example/review/role.yaml").OK()
	r.bind("graft-review", "list", "targets.graft.dev")
	return r
}

func (r reviewer) bind(role string, allowed ...string) {
	GinkgoHelper()
	Source.Kubectl("create", "rolebinding", UniqueName(r.name), "-n", r.ns, "--role", role, "--user", r.name).OK()
	Eventually(func() int {
		return Source.Kubectl(append([]string{"auth", "can-i", "-n", r.ns, "--as", r.name}, allowed...)...).Code
	}).Should(BeZero())
}

// withBundles adds the Secrets that hold manifests now, but none with credentials or secret values.
func (r reviewer) withBundles() reviewer {
	GinkgoHelper()
	var names []string
	var list resourcesv1alpha1.ManagedResourceList
	Expect(Source.List(Ctx, &list, client.InNamespace(r.ns))).To(Succeed())
	for _, mr := range list.Items {
		for _, ref := range mr.Spec.SecretRefs {
			names = append(names, ref.Name)
		}
	}
	role := UniqueName("bundles")
	Source.CreateObjects(r.ns, YAMLOf(rbacac.Role(role, AnyNamespace).
		WithRules(rbacac.PolicyRule().WithAPIGroups("").WithResources("secrets").WithVerbs("get").WithResourceNames(names...))))
	r.bind(role, "get", "secret/"+names[0])
	return r
}

func (r reviewer) run(line string, manifests ...string) Outcome {
	GinkgoHelper()
	args := append(strings.Fields(line), "-n", r.ns, "--kubeconfig", r.kubeconfig)
	if len(manifests) > 0 {
		args = append(args, "-f", "-")
	}
	return RunCommand(Source.Command(Shared.Binary, args...), JoinManifests(r.ns, manifests...))
}

// foresee returns the changes of a stored plan by "<Target> <name>".
func (r reviewer) foresee(line string, manifests ...string) map[string]planview.Change {
	GinkgoHelper()
	changes := map[string]planview.Change{}
	for _, each := range DecodeJSON[planview.Plan](r.run("plan --stored -o json "+line, manifests...).Exits(1)).Plans {
		for _, change := range each.Changes {
			changes[strings.TrimSpace(each.Target+" "+change.Name)] = change
		}
	}
	return changes
}

func actionsOf(changes map[string]planview.Change) map[string]string {
	actions := map[string]string{}
	for key, change := range changes {
		actions[key] = string(change.Action)
	}
	return actions
}

// expectCarriedOut waits until each object has fared as foreseen.
func expectCarriedOut(changes map[string]planview.Change, clusters map[string]*Cluster) {
	GinkgoHelper()
	for key, change := range changes {
		targetName, _, _ := strings.Cut(key, change.Name)
		object := clusters[strings.TrimSpace(targetName)].Object(change.Kind, change.Namespace, change.Name)
		switch change.Action {
		case plan.Delete:
			object.WaitGone()
		case plan.Release:
			Eventually(object.Stamp).Should(BeEmpty(), key)
			fallthrough
		default:
			Expect(object.WaitExists().Terminating()).To(BeFalse(), key)
		}
	}
}

var _ = Describe("a review with read rights only", Label("cli"), func() {
	It("foresees what a Set's change does on each Target, and shows no secret", func() {
		u := CLIUser{NS: NewNamespace(Third())}
		clusters := map[string]*Cluster{"eu": Target, "us": Third()}
		Source.PutSecret(u.NS, "values", map[string][]byte{"token": []byte("hunter2-token")})
		for name, cluster := range clusters {
			t := Source.AddTarget(u.NS, name, cluster, "site: "+name)
			t.Patch("spec: {secretValuesRef: {name: values}, values: {region: " + name + "}}")
			t.WaitReason("Connected")
		}
		login := func(password string) string {
			return FlowYAML("v1", "Secret", "login", `stringData: {password: `+password+`, token: "${graft.secret.token}"}`)
		}
		kept := func(name, key, value string) string { return AnnotatedYAML(ConfigMapYAML(name, "1"), key, value) }
		same := ConfigMapYAML("extra", "1")
		u.Pipe("apply app --selector= --wait", login("hunter2-old"), same, ConfigMapYAML("shared", "1"), ConfigMapYAML("region", "1"),
			ConfigMapYAML("dropped", "1"), ConfigMapYAML("moved", "1"), kept("helm", "helm.sh/resource-policy", "keep"),
			kept("argo", "argocd.argoproj.io/sync-options", "Prune=false"), kept("flux", "kustomize.toolkit.fluxcd.io/prune", "disabled")).OK()
		u.Pipe("apply other --class eu --wait", ConfigMapYAML("moved", "1")).OK()
		next := []string{login("hunter2-new"), same, ConfigMapYAML("shared", "2"), ConfigMapYAML("region", "${graft.region}"), ConfigMapYAML("new", "1")}
		change := "app --patches " + TempFile("patches.yaml", "[{targetSelector: {matchLabels: {site: us}}, object: {name: extra}, omit: true}]")
		want := map[string]string{"eu moved": "hand-over", "us moved": "delete", "us extra": "delete"}
		for name, action := range map[string]string{
			"login": "update", "shared": "update", "region": "update", "new": "create", "dropped": "delete", "helm": "release", "argo": "release", "flux": "release",
		} {
			want["eu "+name], want["us "+name] = action, action
		}

		By("reading no Secret at all")
		r := newReviewer(u.NS)
		Expect(r.run("plan "+change, next...).Exits(2).Stderr).To(ContainSubstring("forbidden"))
		blind := r.foresee(change, next...)
		Expect(actionsOf(blind)).To(Equal(want))
		Expect(blind["eu login"].Caveat).To(ContainSubstring("may be unchanged"))
		Expect(r.run("target list").OK()).To(MatchRegexp(`(?m)^eu +Connected +v1\.\S+ +in \w+ +site=eu$`))
		Expect(DecodeJSON[targetview.List](r.run("target list -l site=us -o json")).Items).To(ConsistOf(HaveField("Name", "us")))

		By("reading the bundles")
		foreseen := r.withBundles().foresee(change, next...)
		Expect(actionsOf(foreseen)).To(Equal(want))
		for _, format := range []string{"", " -o markdown"} {
			text := r.run("plan --stored "+change+format, next...).Exits(1).Stdout
			Expect(text).To(ContainAll("app in Targets eu, us", "key: eu", "key: us", "password: '*** (after)'", "secret values", "No cluster was asked"))
			Expect(strings.Count(text, "update ConfigMap "+u.NS+"/shared")).To(Equal(1))
			Expect(text).NotTo(Or(ContainSubstring("hunter2"), ContainSubstring("aHVudGVy")))
		}
		Expect(r.run("plan --stored --summary --target us "+change, next...).Exits(1).Stdout).
			To(And(ContainAll("in Target us:", "/shared\n", "3 to DELETE"), Not(ContainSubstring("@@")), Not(ContainSubstring("Target eu"))))
		Expect(r.run("plan --stored --target asia "+change, next...).Exits(2).Stderr).To(ContainSubstring(`"asia"`))
		Expect(Source.WritesBy(r.name, u.NS)).To(BeEmpty())
		Expect(u.Pipe("plan -o markdown "+change, next...).Exits(1).Stdout).To(And(ContainAll("#### Deletes", "app in Targets eu, us"), Not(ContainSubstring("aHVudGVy"))))

		By("applying it")
		u.Pipe("apply --wait "+change, next...).OK()
		expectCarriedOut(foreseen, clusters)
		Eventually(Target.ConfigMap(u.NS, "moved").Stamp).Should(HaveSuffix("/other"))
		r.withBundles().run("plan --stored "+change, next...).Exits(0)
		Expect(u.Run("rollout", "diff", "app", "1", "2").OK()).
			To(And(ContainAll("+  key: ${graft.region}", "omit: true", "1 manifest added, 3 changed, 5 removed"), Not(ContainSubstring("aHVudGVy"))))
		Expect(DecodeJSON[diffview.Diff](u.Run("rollout", "diff", "app", "1", "2", "--target", "us", "-o", "json")).Objects).
			To(ContainElement(And(HaveField("Name", "extra"), HaveField("Difference", diffview.Removed))))
		Expect(u.Run("rollout", "diff", "app", "1", "9").Exits(1).Stderr).To(ContainSubstring("no revision 9"))

		By("deselecting a Target")
		const narrowed = "app --selector site=eu"
		fates := func(line string) []string {
			return slices.Compact(slices.Sorted(maps.Values(actionsOf(r.foresee(line, next...)))))
		}
		set := &FleetSet{Object: Source.Object("ManagedResourceSet", u.NS, "app")}
		set.Patch("spec: {whenDeselected: Keep}")
		Expect(fates(narrowed)).To(Equal([]string{"release"}))
		set.Patch("spec: {whenDeselected: Delete}")
		Expect(fates(narrowed)).To(Equal([]string{"delete"}))
		Expect(fates(narrowed + " --protect")).To(Equal([]string{"hold"}))
		live := DecodeJSON[planview.Plan](u.Pipe("plan -o json --protect "+narrowed, next...).Exits(1))
		Expect(live.Summary).To(And(HaveKey(plan.Hold), Not(HaveKey(plan.Delete))))
		held, deleted := r.foresee(narrowed+" --protect", next...), r.foresee(narrowed, next...)
		u.Pipe("apply --protect "+narrowed, next...).OK()
		Eventually(func() any { return set.Typed().Status.Holds }).Should(HaveLen(1))
		expectCarriedOut(held, clusters)
		u.Run("confirm", "app", "--yes").OK()
		expectCarriedOut(deleted, clusters)
	})

	It("foresees holds and keepObjects, and says what a shortened inventory does not tell", func() {
		u := CLIUser{NS: NewNamespace(Third())}
		clusters := map[string]*Cluster{"": Target}
		var staying []string
		for _, manifest := range ManyConfigMaps("large", 7) {
			staying = append(staying, AnnotatedYAML(manifest, "example.test/filler", strings.Repeat("x", 240<<10)))
		}
		u.Pipe("apply db --protect --wait=applied", append([]string{
			BareClaimYAML("data", "ReadWriteOnce"), ConfigMapYAML("dropped", "1"), AnnotatedYAML(ConfigMapYAML("helm", "1"), "helm.sh/resource-policy", "keep"),
		}, staying...)...).OK()
		db := Source.Bundle(u.NS, "db")
		Expect(db.MR().Status.Resources).To(HaveEach(HaveField("Labels", BeEmpty())))

		r := newReviewer(u.NS)
		Expect(r.foresee("db", staying...)["helm"]).To(And(HaveField("Action", plan.Delete), HaveField("Caveat", ContainSubstring("keep mark"))))
		foreseen := r.withBundles().foresee("db", staying...)
		Expect(actionsOf(foreseen)).To(Equal(map[string]string{"data": "hold", "dropped": "delete", "helm": "release"}))
		Expect(foreseen["dropped"].Caveat).To(And(ContainSubstring("goes only once"), Not(ContainSubstring("keep mark"))))
		Expect(r.foresee("db --annotation graft.dev/prune-limit=1", staying...)["dropped"].Action).To(Equal(plan.Hold))
		u.Pipe("apply db", staying...).OK()
		db.WaitReason("DeletionPending", "data is held")
		Expect(Target.ConfigMap(u.NS, "dropped").Exists()).To(BeTrue())
		expectCarriedOut(map[string]planview.Change{"data": foreseen["data"], "helm": foreseen["helm"]}, clusters)
		staying = append(staying, BareClaimYAML("data", "ReadWriteOnce"))
		foreseen = r.withBundles().foresee("db", staying...)
		Expect(actionsOf(foreseen)).To(Equal(map[string]string{"data": "update", "dropped": "delete"}))
		u.Pipe("apply db", staying...).OK()
		expectCarriedOut(foreseen, clusters)

		By("moving a bundle with keepObjects to another cluster")
		Source.AddTarget(u.NS, "us", Third(), "").WaitReason("Connected")
		clusters["us"] = Third()
		u.Pipe("apply web --wait", ConfigMapYAML("web", "1")).OK()
		Expect(actionsOf(r.foresee("web --class us", ConfigMapYAML("web", "1")))).To(Equal(map[string]string{"web": "delete", "us web": "create"}))
		Source.Bundle(u.NS, "web").Patch("spec: {keepObjects: true}")
		foreseen = r.foresee("web --class us", ConfigMapYAML("web", "1"))
		Expect(actionsOf(foreseen)).To(Equal(map[string]string{"web": "release", "us web": "create"}))
		u.Pipe("apply web --class us --wait", ConfigMapYAML("web", "1")).OK()
		expectCarriedOut(foreseen, clusters)
	})

	It("lists a changed hook with its diff, and what may be recreated among the deletes", func() {
		u := CLIUser{NS: NewNamespace()}
		content := func(value string) []string {
			return []string{AnnotatedYAML(ConfigMapYAML("hook", value), "helm.sh/hook", "pre-install,pre-upgrade"), YAMLOf(ConfigMapManifest("frozen", value).WithImmutable(true))}
		}
		u.Pipe("apply app --wait", content("old")...).OK()
		r, frozen := newReviewer(u.NS).withBundles(), Target.ConfigMap(u.NS, "frozen")
		r.run("plan --stored app", content("old")...).Exits(0)
		Expect(r.foresee("app", content("new")...)["hook"]).To(And(HaveField("Action", plan.RunHook), HaveField("Diff", ContainSubstring("+  key: new"))))
		Expect(r.run("plan --stored -o markdown app", content("new")...).Stdout).To(MatchRegexp(`#### Deletes\n\n.*\n.*\n.*/frozen.*\n.*created again`))
		uid := frozen.UID()
		u.Pipe("apply app --wait", content("new")...).OK()
		Expect(frozen.UID()).NotTo(Equal(uid))
	})

	It("says what it cannot tell without the stored manifests", func() {
		u := CLIUser{NS: NewNamespace()}
		marked := AnnotatedYAML(ConfigMapYAML("marked", "old"), resourcesv1alpha1.DeleteOnInvalidUpdate, "true")
		u.Pipe("apply app --wait", marked, YAMLOf(ConfigMapManifest("frozen", "old").WithImmutable(true))).OK()
		changes := newReviewer(u.NS).foresee("app", ConfigMapYAML("marked", "new"), ConfigMapYAML("frozen", "new"))
		Expect(changes["marked"].MayRecreate).To(BeTrue())
		Expect(changes["frozen"].Caveat).To(ContainSubstring("if it was immutable"))
	})
})
