package plan

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/pkg/inventory"
)

var _ = Describe("a bundle with hooks", func() {
	const hook = "helm.sh/hook"
	owner := func() *Owner { return webOwner(underPolicy("hooks", "run")) }
	object := func(kind, name string, annotations ...string) *unstructured.Unstructured {
		version := map[string]string{"Job": "batch/", "CustomResourceDefinition": "apiextensions.k8s.io/"}[kind] + "v1"
		return fromYAML("{apiVersion: "+version+", kind: "+kind+", metadata: {namespace: shop, name: "+name+"}}", annotations...)
	}
	idOf := func(name string) inventory.ID { return inventory.ID{Kind: "ConfigMap", Namespace: "shop", Name: name} }
	old := func() *Desired {
		return desiredBy(owner(), object("ConfigMap", "edited"), object("ConfigMap", "dropped"))
	}
	next := func() *Desired {
		return desiredBy(owner(), object("ConfigMap", "edited", "v", "2"), object("ConfigMap", "added"), object("Job", "migrate", hook, "pre-upgrade"))
	}
	applied := func() inventory.Inventory {
		entries := inventory.Inventory{}
		for _, wanted := range old().Objects {
			entries[wanted.ID] = owner().Applied(wanted, inventory.Entry{}, Footprint{UID: "uid"})
		}
		return entries
	}
	at := func(stage hooks.Stage) hooks.Run {
		return hooks.Run{Operation: hooks.Upgrade, State: hooks.Going, ID: "1d", Position: hooks.Position{Stage: stage}}
	}

	DescribeTable("is recorded a step at a time",
		func(stage hooks.Stage, isChanging bool, dropped inventory.State) {
			recorded, _ := next().At(at(stage), applied(), old()).Record(applied())
			Expect(IsChanging(recorded[idOf("edited")])).To(Equal(isChanging))
			Expect(IsChanging(recorded[idOf("added")])).To(Equal(isChanging))
			Expect(IsNew(recorded[idOf("added")])).To(BeTrue(), "a new object is claimed at once")
			Expect(recorded[idOf("dropped")].State).To(Equal(dropped))
			_, changed := next().At(at(stage), recorded, old()).Record(recorded)
			Expect(changed).To(BeFalse())
		},
		Entry("during the pre hooks", hooks.PreHooks, false, inventory.Settled),
		Entry("in its wave", hooks.Waves, true, inventory.Settled),
		Entry("at the prune", hooks.Prune, true, inventory.Leaving),
	)

	It("wants the old content during the pre hooks, and leaves alone what it has no manifest for", func() {
		view := next().At(at(hooks.PreHooks), applied(), old())
		for id, entry := range applied() {
			Expect(view.Get(id).Unchanged(entry)).To(BeTrue())
		}
		view = next().At(at(hooks.PreHooks), applied())
		Expect(view.Waits(idOf("edited")) && view.LacksEarlier(applied())).To(BeTrue())
		recorded, _ := view.Record(applied())
		for id, entry := range applied() {
			Expect(recorded).To(HaveKeyWithValue(id, entry))
		}
	})

	It("counts nothing as applied in another cluster", func() {
		here, there := at(hooks.Done), at(hooks.PreHooks)
		here.Cluster, there.Cluster = "here", "there"
		Expect(Resume(here, there, applied())).To(HaveEach(Satisfy(IsNew)))
	})

	It("has a digest that goes by its manifests, and not by their order or by tests", func() {
		a, b := func() *unstructured.Unstructured { return object("ConfigMap", "a") }, func() *unstructured.Unstructured { return object("Job", "b", hook, "pre-upgrade") }
		content := desiredBy(owner(), a(), b()).Content()
		Expect(content).To(Equal("1c46f0080f29"), "another digest would run every stored bundle's hooks again")
		Expect(desiredBy(owner(), b(), object("Pod", "random", hook, "test"), a()).Content()).To(Equal(content))
		Expect(desiredBy(owner(), b(), object("ConfigMap", "a", "v", "2")).Content()).NotTo(Equal(content))
	})

	DescribeTable("replaces what an earlier run has left",
		func(kind string, replaces, refuses bool, annotations ...string) {
			desired, run := desiredBy(owner(), object(kind, "h", append(annotations, hook, "pre-upgrade")...)), at(hooks.PreHooks)
			does, err := desired.Hooks(run, desired.Steps(run)[0])[0].Replaces(object(kind, "h"))
			Expect([]bool{does, err != nil}).To(Equal([]bool{replaces, refuses}))
		},
		Entry("by default", "Secret", true, false),
		Entry("not under another policy", "Secret", false, false, "helm.sh/hook-delete-policy", "hook-succeeded"),
		Entry("but a Job all the same", "Job", true, false, "helm.sh/hook-delete-policy", "hook-succeeded"),
		Entry("never a claim", "PersistentVolumeClaim", false, false),
		Entry("never a definition", "CustomResourceDefinition", false, false),
		Entry("nothing that is create-only", "Secret", false, false, "resources.gardener.cloud/ignore", "true"),
		Entry("nothing that is to be kept", "Secret", false, false, "helm.sh/resource-policy", "keep"),
		Entry("so that such a Job cannot run", "Job", false, true, "helm.sh/resource-policy", "keep"),
	)

	It("lets a former hook be recreated as an ordinary object, so that an undo gets past it", func() {
		wanted := desiredBy(webOwner(), object("Job", "h")).Objects[0]
		Expect(wanted.DecideRecreate(object("Job", "h"))).Error().To(HaveOccurred())
		Expect(wanted.DecideRecreate(object("Job", "h", graftv1alpha1.HookRun, "pre-upgrade.1d.0"))).Error().NotTo(HaveOccurred())
	})
})
