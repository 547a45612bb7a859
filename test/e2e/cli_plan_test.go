package e2e

import (
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// cliPlan is what scripts read of graft plan -o json.
type cliPlan struct {
	Plans []struct {
		Target   string
		Changes  []cliChange
		WaitsFor []struct{ Name, State string }
	}
}

type cliChange struct{ Action, Group, Kind, Namespace, Name, Reason, Diff string }

// actions returns the action for each Kind/name.
func (p cliPlan) actions() map[string]string {
	actions := map[string]string{}
	for _, each := range p.Plans {
		for _, change := range each.Changes {
			actions[change.Kind+"/"+change.Name] = change.Action
		}
	}
	return actions
}

// cliSnapshot is the objects of some manifests, as they are in a cluster. An absent one has no content.
type cliSnapshot map[string]*unstructured.Unstructured

func takeCLISnapshot(c *cluster, manifests ...*unstructured.Unstructured) cliSnapshot {
	GinkgoHelper()
	snapshot := cliSnapshot{}
	for _, manifest := range manifests {
		namespace := manifest.GetNamespace()
		if !must(c.IsObjectNamespaced(manifest)) {
			namespace = ""
		}
		snapshot[manifest.GetKind()+"/"+namespace+"/"+manifest.GetName()] = c.objectOf(manifest).read()
	}
	return snapshot
}

// cliOutcome names what happened to an object from its two states alone.
func cliOutcome(before, after *unstructured.Unstructured) string {
	stamp := func(u *unstructured.Unstructured) string { return u.GetAnnotations()[resourcesv1alpha1.Origin] }
	switch {
	case before.Object == nil && after.Object == nil:
		return ""
	case before.Object == nil:
		return "create"
	case after.Object == nil:
		return "delete"
	case before.GetUID() != after.GetUID():
		return "recreate"
	case stamp(before) != stamp(after) && stamp(after) == "":
		return "release"
	case stamp(before) != stamp(after):
		return "adopt"
	case cliContent(before) != cliContent(after):
		return "update"
	default:
		return ""
	}
}

func cliContent(u *unstructured.Unstructured) string {
	u = u.DeepCopy()
	delete(u.Object, "status")
	u.SetManagedFields(nil)
	u.SetResourceVersion("")
	return string(must(yaml.Marshal(u.Object)))
}

// expectOutcome holds the plan against what the controller then did: each object's fate, and each line of each diff.
func (p cliPlan) expectOutcome(before, after cliSnapshot) {
	GinkgoHelper()
	planned := map[string]cliChange{}
	for _, change := range p.Plans[0].Changes {
		planned[change.Kind+"/"+change.Namespace+"/"+change.Name] = change
		Expect(before).To(HaveKey(change.Kind + "/" + change.Namespace + "/" + change.Name))
	}
	for key := range before {
		change := planned[key]
		if slices.Contains([]string{"share", "forget", "conflict", "hold", "wait", "error"}, change.Action) {
			change.Action = ""
		}
		Expect(cliOutcome(before[key], after[key])).To(Equal(change.Action), key)
		if change.Diff == "" || change.Kind == "Secret" {
			continue
		}
		linesOf := func(u *unstructured.Unstructured) sets.Set[string] {
			return sets.New(slices.Collect(strings.Lines(cliContent(u)))...)
		}
		sides := map[byte]sets.Set[string]{'+': linesOf(after[key]), '-': linesOf(before[key])}
		for line := range strings.Lines(change.Diff) {
			if side := sides[line[0]]; side != nil {
				Expect(side.Has(line[1:])).To(BeTrue(), "%s: the outcome does not bear out %q", key, line)
			}
		}
	}
}

var _ = Describe("graft plan", Label("cli"), func() {
	var u cliUser
	BeforeEach(func() { u = cliUser{newNamespace()} })

	// planAndApply returns the plan for a change, once it has been held against the outcome.
	planAndApply := func(code int, await func(*testBundle), older, newer []string) cliPlan {
		GinkgoHelper()
		objects := parseManifests(joinManifests(u.ns, slices.Concat(older, newer)...))
		before := takeCLISnapshot(target, objects...)
		planned := cliJSON[cliPlan](u.pipe("plan app -o json", newer...).exits(code))
		u.pipe("apply app", newer...).ok()
		await(source.bundle(u.ns, "app"))
		planned.expectOutcome(before, takeCLISnapshot(target, objects...))
		return planned
	}
	applied := func(b *testBundle) { b.waitApplied() }

	It("agrees with the controller on who owns what", func() {
		immutable := func(value string) string { return configMapYAML("frozen", value) + "immutable: true\n" }
		newBundle(u.ns, "other", configMapYAML("shared", "1")).waitApplied()
		target.create(u.ns, configMapYAML("handmade", "0"), annotatedYAML(configMapYAML("stray", "1"), resourcesv1alpha1.Origin, sharedClusterID+":"+u.ns+"/gone"))
		older := []string{
			configMapYAML("same", "1"), configMapYAML("changed", "1"), configMapYAML("dropped", "1"), configMapYAML("taken", "1"), immutable("1"),
			annotatedYAML(configMapYAML("kept", "1"), resourcesv1alpha1.KeepObject, "true"),
		}
		u.pipe("apply app --wait", older...).ok()
		target.configMap(u.ns, "taken").annotate(resourcesv1alpha1.Origin, "elsewhere:shop/web")
		source.bundle(u.ns, "app").waitReason("ApplyFailed", "taken")

		Expect(planAndApply(1, applied, older, []string{
			configMapYAML("same", "1"), configMapYAML("changed", "2"), configMapYAML("new", "1"), immutable("2"),
			configMapYAML("shared", "1"), configMapYAML("handmade", "1"), configMapYAML("stray", "1"),
		}).actions()).To(Equal(map[string]string{
			"ConfigMap/changed": "update", "ConfigMap/new": "create", "ConfigMap/frozen": "recreate", "ConfigMap/shared": "share",
			"ConfigMap/handmade": "adopt", "ConfigMap/stray": "adopt", "ConfigMap/dropped": "delete", "ConfigMap/kept": "release", "ConfigMap/taken": "forget",
		}))
		u.look("plan", "app").exits(0)
	})

	It("agrees with it on conflicts and refusals, under the controller's own policy and cluster id", func() {
		g := startGraft(u.ns, "--adopt=never", "--cluster-id=mine")
		g.newBundle(u.ns, "other", configMapYAML("theirs", "1")).waitApplied()
		target.create(u.ns, configMapYAML("handmade", "0"))
		older, newer := []string{configMapYAML("dropped", "1")}, []string{configMapYAML("theirs", "2"), configMapYAML("handmade", "1"), cliInvalidService}

		Expect(u.pipe("plan app --class "+g.class, newer[:2]...).exits(1).Stdout).To(containAll(
			"! CONFLICT ConfigMap "+u.ns+"/theirs: it belongs to ManagedResource "+u.ns+"/other", "adopt=never"))
		Expect(u.pipe("plan app --adopt unowned --class "+g.class, newer[1]).exits(1).Stdout).To(ContainSubstring("~ adopt"))
		u.pipe("apply app --wait --class "+g.class, older...).ok()
		refused := func(b *testBundle) { b.waitReason("ApplyFailed", "theirs", "handmade", "broken") }
		Expect(planAndApply(2, refused, older, newer).actions()).To(Equal(map[string]string{
			"ConfigMap/theirs": "conflict", "ConfigMap/handmade": "conflict", "Service/broken": "error", "ConfigMap/dropped": "wait",
		}))
	})

	It("agrees with it on an object that passes from a Target to the built-in class in the same cluster", func() {
		source.fleetAddTarget(u.ns, "same", target, "").waitReason("Connected")
		moving, staying := configMapYAML("moving", "1"), configMapYAML("staying", "1")
		u.pipe("apply app --class same --wait", moving, staying, configMapYAML("dropped", "1")).ok()
		receiver := newBundle(u.ns, "receiver", moving).waitApplied()
		moved := target.configMap(u.ns, "moving")
		uid := moved.uid()

		Expect(cliJSON[cliPlan](u.pipe("plan app -o json", staying).exits(1)).actions()).To(Equal(map[string]string{
			"ConfigMap/moving": "hand-over", "ConfigMap/dropped": "delete",
		}))
		u.pipe("apply app --wait", staying).ok()
		Eventually(moved.stamp).Should(Equal(receiver.origin()))
		Expect(moved.uid()).To(Equal(uid))
	})

	It("names the dependencies that a change waits for, until they are ready", func() {
		const app = " app --annotation graft.dev/depends-on=db"
		change, waits := configMapYAML("a", "1"), "The changes wait for ManagedResource "+u.ns+"/db"
		Expect(u.pipe("plan"+app, change).exits(1).Stdout).To(containAll("+ create ConfigMap", waits+": Missing"))

		db := newBundle(u.ns, "db", deploymentYAML("db", 0)).waitApplied()
		Eventually(db.healthy).Should(HaveField("Status", resourcesv1alpha1.ConditionFalse))
		u.pipe("apply"+app, change).ok()
		Eventually(source.bundle(u.ns, "app").applied).Should(HaveField("Message", ContainSubstring(waits)))
		Expect(cliJSON[cliPlan](u.look("plan", "app", "-o", "json").exits(1)).Plans[0].WaitsFor).To(
			ConsistOf(And(HaveField("Name", "db"), HaveField("State", "Unhealthy"))))

		target.object("Deployment", u.ns, "db").makeAvailable()
		source.bundle(u.ns, "app").waitApplied()
		Expect(u.pipe("plan app", configMapYAML("a", "2")).exits(1).Stdout).To(And(ContainSubstring("~ update"), Not(ContainSubstring(waits))))
	})

	It("copes with a Namespace and a CRD that do not exist yet, and shows their holds", func() {
		group, fresh := uniqueName("cli")+".example.com", uniqueName("fresh")
		inFresh := func(manifest string) string { return strings.ReplaceAll(manifest, "$NS", fresh) }
		all := []string{"apiVersion: v1\nkind: Namespace\nmetadata: {name: " + fresh + "}\n", widgetCRDYAML(group), inFresh(widgetYAML(group, "w")), inFresh(configMapYAML("a", "1"))}
		Expect(u.pipe("plan app", all...).exits(1).Stdout).To(HaveSuffix("Plan: 4 to create.\n"))
		u.pipe("apply app --wait", all...).ok()

		mine := target.createAs("kubectl-create", fresh, widgetYAML(group, "mine"))
		rest := configMapYAML("rest", "1")
		Expect(u.pipe("plan app", rest).exits(1).Stdout).To(containAll(
			"- DELETE Widget "+fresh+"/w", "! HOLD Namespace "+fresh, "! HOLD CustomResourceDefinition", fresh+"/mine", "2 to DELETE, 2 HELD"))
		Expect(u.pipe("apply app --wait", rest).exits(1).Stderr).To(containAll("its state is Held", fresh+"/mine"))
		Expect(mine.exists()).To(BeTrue())
		mine.delete()
	})

	It("shows a diff without defaults or Secret values, and writes nothing", func() {
		u.pipe("apply app --wait=applied", deploymentYAML("web", 1), cliSecretYAML("hunter2")).ok()
		user := uniqueName("planner")
		files := tempFile("new.yaml", joinManifests(u.ns, strings.ReplaceAll(deploymentYAML("web", 1), "app:1", "app:2"), cliSecretYAML("hunter3")))
		planned := u.run("plan", "app", "-f", files, "--kubeconfig", source.adminKubeconfig(user), "--target-kubeconfig", target.adminKubeconfig(user)).exits(1)
		Expect(regexp.MustCompile(`(?m)^    [-+].*$`).FindAllString(planned.Stdout, -1)).To(HaveExactElements(
			HaveSuffix("password: '*** (before)'"), HaveSuffix("password: '*** (after)'"), HaveSuffix("image: app:1"), HaveSuffix("image: app:2")))
		Expect(planned.Stdout + planned.Stderr).NotTo(MatchRegexp("hunter|aHVudGVy"))
		Expect(slices.Concat(source.requests(user, u.ns), target.requests(user, u.ns))).To(And(
			ContainElement(HaveField("DryRun", true)),
			HaveEach(Or(HaveField("Verb", BeElementOf("get", "list")), HaveField("DryRun", true)))))
	})

	It("previews the takeover of what Gardener's applier serves", func() {
		class := uniqueName("grm")
		b := draftBundle(u.ns, "app", configMapYAML("a", "1")).withClass(class).create()
		a := target.createAs("gardener-resource-manager", u.ns, annotatedYAML(configMapYAML("a", "1")+"binaryData: {stale: eA==}\n", resourcesv1alpha1.Origin, "seed:"+u.ns+"/app"))
		b.patchStatus("{resources: [{apiVersion: v1, kind: ConfigMap, name: a, namespace: " + u.ns + "}]}")
		before := takeCLISnapshot(target, a.get())

		planned := u.look("plan", "--all", "-o", "json").exits(1)
		Expect(planned.Stderr).To(ContainSubstring(`assuming --cluster-id="seed" as on its objects`))
		Expect(cliJSON[cliPlan](planned).Plans[0].Changes).To(ConsistOf(And(HaveField("Action", "update"), HaveField("Diff", ContainSubstring("-  stale:")))))
		Expect(u.look("plan", "--all", "--cluster-id", "other").exits(1).Stdout).To(ContainSubstring("CONFLICT"))

		startGraft(u.ns, "--resource-class="+class, "--cluster-id=seed")
		b.waitApplied()
		cliJSON[cliPlan](planned).expectOutcome(before, takeCLISnapshot(target, a.get()))
	})
})
