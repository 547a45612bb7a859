package cli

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
	. "github.com/graft/graft/test/harness"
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

func takeCLISnapshot(c *Cluster, manifests ...*unstructured.Unstructured) cliSnapshot {
	GinkgoHelper()
	snapshot := cliSnapshot{}
	for _, manifest := range manifests {
		namespace := manifest.GetNamespace()
		if !Must(c.IsObjectNamespaced(manifest)) {
			namespace = ""
		}
		snapshot[manifest.GetKind()+"/"+namespace+"/"+manifest.GetName()] = c.ObjectOf(manifest).Read()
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
	return string(Must(yaml.Marshal(u.Object)))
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
	var u CLIUser
	BeforeEach(func() { u = CLIUser{NS: NewNamespace()} })

	// planAndApply returns the plan for a change, once it has been held against the outcome.
	planAndApply := func(code int, await func(*Bundle), older, newer []string) cliPlan {
		GinkgoHelper()
		objects := ParseManifests(JoinManifests(u.NS, slices.Concat(older, newer)...))
		before := takeCLISnapshot(Target, objects...)
		planned := DecodeJSON[cliPlan](u.Pipe("plan app -o json", newer...).Exits(code))
		u.Pipe("apply app", newer...).OK()
		await(Source.Bundle(u.NS, "app"))
		planned.expectOutcome(before, takeCLISnapshot(Target, objects...))
		return planned
	}
	applied := func(b *Bundle) { b.WaitApplied() }

	It("agrees with the controller on who owns what", func() {
		immutable := func(value string) string { return ConfigMapYAML("frozen", value) + "immutable: true\n" }
		NewBundle(u.NS, "other", ConfigMapYAML("shared", "1")).WaitApplied()
		Target.CreateObjects(u.NS, ConfigMapYAML("handmade", "0"), AnnotatedYAML(ConfigMapYAML("stray", "1"), resourcesv1alpha1.Origin, SharedClusterID+":"+u.NS+"/gone"))
		older := []string{
			ConfigMapYAML("same", "1"), ConfigMapYAML("changed", "1"), ConfigMapYAML("dropped", "1"), ConfigMapYAML("taken", "1"), immutable("1"),
			AnnotatedYAML(ConfigMapYAML("kept", "1"), resourcesv1alpha1.KeepObject, "true"),
		}
		u.Pipe("apply app --wait", older...).OK()
		Target.ConfigMap(u.NS, "taken").Annotate(resourcesv1alpha1.Origin, "elsewhere:shop/web")
		Source.Bundle(u.NS, "app").WaitReason("ApplyFailed", "taken")

		Expect(planAndApply(1, applied, older, []string{
			ConfigMapYAML("same", "1"), ConfigMapYAML("changed", "2"), ConfigMapYAML("new", "1"), immutable("2"),
			ConfigMapYAML("shared", "1"), ConfigMapYAML("handmade", "1"), ConfigMapYAML("stray", "1"),
		}).actions()).To(Equal(map[string]string{
			"ConfigMap/changed": "update", "ConfigMap/new": "create", "ConfigMap/frozen": "recreate", "ConfigMap/shared": "share",
			"ConfigMap/handmade": "adopt", "ConfigMap/stray": "adopt", "ConfigMap/dropped": "delete", "ConfigMap/kept": "release", "ConfigMap/taken": "forget",
		}))
		u.Look("plan", "app").Exits(0)
	})

	It("agrees with it on conflicts and refusals, under the controller's own policy and cluster id", func() {
		g := StartGraft(u.NS, "--adopt=never", "--cluster-id=mine")
		g.NewBundle(u.NS, "other", ConfigMapYAML("theirs", "1")).WaitApplied()
		Target.CreateObjects(u.NS, ConfigMapYAML("handmade", "0"))
		older, newer := []string{ConfigMapYAML("dropped", "1")}, []string{ConfigMapYAML("theirs", "2"), ConfigMapYAML("handmade", "1"), cliInvalidService}

		Expect(u.Pipe("plan app --class "+g.Class, newer[:2]...).Exits(1).Stdout).To(ContainAll(
			"! CONFLICT ConfigMap "+u.NS+"/theirs: it belongs to ManagedResource "+u.NS+"/other", "adopt=never"))
		Expect(u.Pipe("plan app --adopt unowned --class "+g.Class, newer[1]).Exits(1).Stdout).To(ContainSubstring("~ adopt"))
		u.Pipe("apply app --wait --class "+g.Class, older...).OK()
		refused := func(b *Bundle) { b.WaitReason("ApplyFailed", "theirs", "handmade", "broken") }
		Expect(planAndApply(2, refused, older, newer).actions()).To(Equal(map[string]string{
			"ConfigMap/theirs": "conflict", "ConfigMap/handmade": "conflict", "Service/broken": "error", "ConfigMap/dropped": "wait",
		}))
	})

	It("agrees with it on an object that passes from a Target to the built-in class in the same cluster", func() {
		Source.AddTarget(u.NS, "same", Target, "").WaitReason("Connected")
		moving, staying := ConfigMapYAML("moving", "1"), ConfigMapYAML("staying", "1")
		u.Pipe("apply app --class same --wait", moving, staying, ConfigMapYAML("dropped", "1")).OK()
		receiver := NewBundle(u.NS, "receiver", moving).WaitApplied()
		moved := Target.ConfigMap(u.NS, "moving")
		uid := moved.UID()

		Expect(DecodeJSON[cliPlan](u.Pipe("plan app -o json", staying).Exits(1)).actions()).To(Equal(map[string]string{
			"ConfigMap/moving": "hand-over", "ConfigMap/dropped": "delete",
		}))
		u.Pipe("apply app --wait", staying).OK()
		Eventually(moved.Stamp).Should(Equal(receiver.Origin()))
		Expect(moved.UID()).To(Equal(uid))
	})

	It("names the dependencies that a change waits for, until they are ready", func() {
		const app = " app --annotation graft.dev/depends-on=db"
		change, waits := ConfigMapYAML("a", "1"), "The changes wait for ManagedResource "+u.NS+"/db"
		Expect(u.Pipe("plan"+app, change).Exits(1).Stdout).To(ContainAll("+ create ConfigMap", waits+": Missing"))

		db := NewBundle(u.NS, "db", DeploymentYAML("db", 0)).WaitApplied()
		Eventually(db.Healthy).Should(HaveField("Status", resourcesv1alpha1.ConditionFalse))
		u.Pipe("apply"+app, change).OK()
		Eventually(Source.Bundle(u.NS, "app").Applied).Should(HaveField("Message", ContainSubstring(waits)))
		Expect(DecodeJSON[cliPlan](u.Look("plan", "app", "-o", "json").Exits(1)).Plans[0].WaitsFor).To(
			ConsistOf(And(HaveField("Name", "db"), HaveField("State", "Unhealthy"))))

		Target.Object("Deployment", u.NS, "db").MakeAvailable()
		Source.Bundle(u.NS, "app").WaitApplied()
		Expect(u.Pipe("plan app", ConfigMapYAML("a", "2")).Exits(1).Stdout).To(And(ContainSubstring("~ update"), Not(ContainSubstring(waits))))
	})

	It("copes with a Namespace and a CRD that do not exist yet, and shows their holds", func() {
		group, fresh := UniqueName("cli")+".example.com", UniqueName("fresh")
		inFresh := func(manifest string) string { return strings.ReplaceAll(manifest, "$NS", fresh) }
		all := []string{"apiVersion: v1\nkind: Namespace\nmetadata: {name: " + fresh + "}\n", WidgetCRDYAML(group), inFresh(WidgetYAML(group, "w")), inFresh(ConfigMapYAML("a", "1"))}
		Expect(u.Pipe("plan app", all...).Exits(1).Stdout).To(HaveSuffix("Plan: 4 to create.\n"))
		u.Pipe("apply app --wait", all...).OK()

		mine := Target.CreateObjectsAs("kubectl-create", fresh, WidgetYAML(group, "mine"))
		rest := ConfigMapYAML("rest", "1")
		Expect(u.Pipe("plan app", rest).Exits(1).Stdout).To(ContainAll(
			"- DELETE Widget "+fresh+"/w", "! HOLD Namespace "+fresh, "! HOLD CustomResourceDefinition", fresh+"/mine", "2 to DELETE, 2 HELD"))
		Expect(u.Pipe("apply app --wait", rest).Exits(1).Stderr).To(ContainAll("its state is Held", fresh+"/mine"))
		Expect(mine.Exists()).To(BeTrue())
		mine.Delete()
	})

	It("shows a diff without defaults or Secret values, and writes nothing", func() {
		u.Pipe("apply app --wait=applied", DeploymentYAML("web", 1), cliSecretYAML("hunter2")).OK()
		user := UniqueName("planner")
		files := TempFile("new.yaml", JoinManifests(u.NS, strings.ReplaceAll(DeploymentYAML("web", 1), "app:1", "app:2"), cliSecretYAML("hunter3")))
		planned := u.Run("plan", "app", "-f", files, "--kubeconfig", Source.AdminKubeconfig(user), "--target-kubeconfig", Target.AdminKubeconfig(user)).Exits(1)
		Expect(regexp.MustCompile(`(?m)^    [-+].*$`).FindAllString(planned.Stdout, -1)).To(HaveExactElements(
			HaveSuffix("password: '*** (before)'"), HaveSuffix("password: '*** (after)'"), HaveSuffix("image: app:1"), HaveSuffix("image: app:2")))
		Expect(planned.Stdout + planned.Stderr).NotTo(MatchRegexp("hunter|aHVudGVy"))
		Expect(slices.Concat(Source.RequestsBy(user, u.NS), Target.RequestsBy(user, u.NS))).To(And(
			ContainElement(HaveField("DryRun", true)),
			HaveEach(Or(HaveField("Verb", BeElementOf("get", "list")), HaveField("DryRun", true)))))
	})

	It("previews the takeover of what Gardener's applier serves", func() {
		class := UniqueName("grm")
		b := DraftBundle(u.NS, "app", ConfigMapYAML("a", "1")).WithClass(class).Create()
		a := Target.CreateObjectsAs("gardener-resource-manager", u.NS, AnnotatedYAML(ConfigMapYAML("a", "1")+"binaryData: {stale: eA==}\n", resourcesv1alpha1.Origin, "seed:"+u.NS+"/app"))
		b.PatchStatus("{resources: [{apiVersion: v1, kind: ConfigMap, name: a, namespace: " + u.NS + "}]}")
		before := takeCLISnapshot(Target, a.Get())

		planned := u.Look("plan", "--all", "-o", "json").Exits(1)
		Expect(planned.Stderr).To(ContainSubstring(`assuming --cluster-id="seed" as on its objects`))
		Expect(DecodeJSON[cliPlan](planned).Plans[0].Changes).To(ConsistOf(And(HaveField("Action", "update"), HaveField("Diff", ContainSubstring("-  stale:")))))
		Expect(u.Look("plan", "--all", "--cluster-id", "other").Exits(1).Stdout).To(ContainSubstring("CONFLICT"))

		StartGraft(u.NS, "--resource-class="+class, "--cluster-id=seed")
		b.WaitApplied()
		DecodeJSON[cliPlan](planned).expectOutcome(before, takeCLISnapshot(Target, a.Get()))
	})
})
