package inventory

import (
	"os"

	"github.com/onsi/ginkgo/v2" // Not a dot import: it has an Entry too.
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

func inventoryOf(entries ...Entry) Inventory {
	inventory := Inventory{}
	for _, entry := range entries {
		inventory[entry.ID] = entry
	}
	return inventory
}

func v1(group, kind, namespace, name string) Ref { return Ref{ID{group, kind, namespace, name}, "v1"} }

var anyInventory = rapid.Custom(func(t *rapid.T) Inventory {
	word := rapid.StringMatching(`[a-z:_<é]{1,12}`)
	return inventoryOf(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Entry {
		entry := Entry{
			Ref: v1(rapid.SampledFrom([]string{"", "apps"}).Draw(t, "group"), "Kind",
				rapid.SampledFrom([]string{"", "default", "shop"}).Draw(t, "namespace"), word.Draw(t, "name")),
			State: rapid.SampledFrom([]State{Settled, Pending, Leaving, Releasing, Complete, Failed}).Draw(t, "state"),
		}
		if rapid.Bool().Draw(t, "applied") {
			entry.ManifestHash, entry.LiveHash = "manifest", rapid.SampledFrom([]string{"", "live"}).Draw(t, "live")
			entry.Labels = rapid.MapOfN(word, word, 1, 3).Draw(t, "labels")
			entry.Annotations = rapid.MapOfN(word, word, 1, 3).Draw(t, "annotations")
		}
		return entry
	}), 1, 20).Draw(t, "entries")...)
})

var _ = ginkgo.Describe("a stored inventory", func() {
	ginkgo.It("of today's format opens whole, and is stored again as it was", func() {
		file, err := os.ReadFile("testdata/stored.yaml")
		Expect(err).NotTo(HaveOccurred())
		var stored []resourcesv1alpha1.ObjectReference
		Expect(yaml.UnmarshalStrict(file, &stored)).To(Succeed())

		note := map[string]string{"note": "kept"}
		Expect(Read(stored)).To(Equal(inventoryOf(
			Entry{Ref: v1("", "ConfigMap", "shop", "by-gardener"), Labels: map[string]string{resourcesv1alpha1.ManagedBy: "gardener"}, Annotations: note},
			Entry{Ref: v1("", "ConfigMap", "shop", "dropped"), State: Leaving, ManifestHash: "AAAAAAAAAAA", LiveHash: "BBBBBBBBBBB"},
			Entry{Ref: v1("", "Namespace", "", "shop"), State: Releasing},
			Entry{Ref: v1("", "Secret", "shop", "joining"), State: Pending, ManifestHash: "CCCCCCCCCCC"},
			Entry{
				Ref: v1("apps", "Deployment", "shop", "web"), Labels: map[string]string{"app": "web"}, Annotations: note,
				ManifestHash: "DDDDDDDDDDD", LiveHash: "EEEEEEEEEEE", UnknownFields: "spec.colour,spec.size",
			},
			Entry{Ref: v1("batch", "Job", "shop", "migrate"), State: Complete, ManifestHash: "FFFFFFFFFFF", LiveHash: "GGGGGGGGGGG"},
			Entry{Ref: v1("batch", "Job", "shop", "seed"), State: Failed, ManifestHash: "HHHHHHHHHHH", LiveHash: "IIIIIIIIIII"},
			Entry{Ref: v1("rbac.authorization.k8s.io", "ClusterRole", "", "system:shop")},
		)))
		Expect(Read(stored).References(etcdLimit)).To(Equal(stored))
	})

	ginkgo.It("reads back as it was written, and is always written in one order", func() {
		for seed := range 100 {
			inventory := anyInventory.Example(seed)
			stored := inventory.References(etcdLimit)
			Expect(Read(stored)).To(Equal(inventory), "seed %d", seed)
			Expect(Read(stored).References(etcdLimit)).To(Equal(stored), "seed %d", seed)
		}
	})

	ginkgo.DescribeTable("claims an object",
		func(state State, want bool) { Expect(Entry{State: state}.Wanted()).To(Equal(want)) },
		ginkgo.Entry("that is settled", Settled, true),
		ginkgo.Entry("that is yet to be created", Pending, true),
		ginkgo.Entry("that is a finished Job", Complete, true),
		ginkgo.Entry("whose state only a later graft knows", State("new"), true),
		ginkgo.Entry("unless it is leaving", Leaving, false),
		ginkgo.Entry("unless it is being released", Releasing, false),
	)

	ginkgo.DescribeTable("needs a write",
		func(change func(*Entry), want bool) {
			before := Entry{Ref: v1("", "ConfigMap", "shop", "a"), ManifestHash: "m", LiveHash: "l"}
			after := before
			change(&after)
			Expect(!Equivalent(inventoryOf(before).References(etcdLimit), inventoryOf(after).References(etcdLimit))).To(Equal(want))
		},
		ginkgo.Entry("not for a new live hash alone", func(e *Entry) { e.LiveHash = "other" }, false),
		ginkgo.Entry("when the live hash goes", func(e *Entry) { e.LiveHash = "" }, true),
		ginkgo.Entry("for a new manifest", func(e *Entry) { e.ManifestHash = "other" }, true),
		ginkgo.Entry("for a new state", func(e *Entry) { e.State = Leaving }, true),
		ginkgo.Entry("for a new version", func(e *Entry) { e.Version = "v2" }, true),
		ginkgo.Entry("for a new label", func(e *Entry) { e.Labels = map[string]string{"a": "b"} }, true),
	)
})
