package plan

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
)

var _ = Describe("the record before an apply", func() {
	ignored := func() *unstructured.Unstructured {
		return fromYAML(flagsYAML, resourcesv1alpha1.Mode, resourcesv1alpha1.ModeIgnore)
	}
	// applied is the inventory once the ConfigMap has been applied in full.
	applied := func() inventory.Inventory {
		owner := webOwner()
		wanted := desiredBy(owner, fromYAML(flagsYAML)).Objects[0]
		return inventory.Inventory{flagsID: owner.Applied(wanted, inventory.Entry{}, Footprint{UID: "uid"})}
	}
	record := func(before inventory.Inventory, objects ...*unstructured.Unstructured) inventory.Inventory {
		after, _ := desiredBy(webOwner(), objects...).Record(before)
		return after
	}

	It("lists a new object as pending until the change is carried out", func() {
		after, changed := desiredBy(webOwner(), fromYAML(flagsYAML)).Record(nil)
		Expect(changed).To(BeTrue())
		Expect(IsNew(after[flagsID])).To(BeTrue())
		Settle(after)
		Expect(after[flagsID].State).To(Equal(inventory.Settled))
	})

	It("stores no hash of secret values that a guess could be held against", func() {
		hashes := func(salt string, body uint64) [2]string {
			owner := webOwner()
			wanted := owner.want(flagsID, bundle.Manifest{Object: fromYAML(flagsYAML), Salt: salt})
			entry := owner.Applied(wanted, inventory.Entry{}, Footprint{UID: "uid", bodyValues: body})
			Expect(owner.Undisturbed(entry, Footprint{UID: "uid"})).To(BeTrue())
			return [2]string{entry.ManifestHash, entry.LiveHash}
		}
		Expect(hashes("", 1)[1]).NotTo(Equal(hashes("", 2)[1]))
		Expect(hashes("a", 1)).To(Equal(hashes("a", 2)))
		Expect(hashes("a", 1)[0]).NotTo(BeElementOf(hashes("b", 1)[0], hashes("", 1)[0]))
	})

	It("leaves an applied object, and an entry by Gardener, as they are", func() {
		for _, before := range []inventory.Inventory{applied(), {flagsID: {Ref: inventory.Ref{ID: flagsID, Version: "v1"}}}} {
			after, changed := desiredBy(webOwner(), fromYAML(flagsYAML)).Record(before)
			Expect(changed).To(BeFalse())
			Expect(after).To(Equal(before))
		}
	})

	It("marks a dropped object as leaving, and claims it again when it comes back", func() {
		dropped := record(applied())
		Expect(dropped[flagsID].State).To(Equal(inventory.Leaving))
		Expect(record(dropped, fromYAML(flagsYAML))[flagsID].State).To(Equal(inventory.Settled))
	})

	It("keeps an object that was never applied new, though it leaves and comes back", func() {
		Expect(IsNew(record(record(record(nil, fromYAML(flagsYAML))), fromYAML(flagsYAML))[flagsID])).To(BeTrue())
	})

	It("does not take a change that was undone after a crash for applied", func() {
		after := record(record(applied(), fromYAML(flagsYAML, "note", "new")), fromYAML(flagsYAML))
		Expect(desiredBy(webOwner(), fromYAML(flagsYAML)).Objects[0].Unchanged(after[flagsID])).To(BeFalse())
	})

	It("never turns a release into a delete", func() {
		released := record(applied(), ignored())
		Expect(released[flagsID].State).To(Equal(inventory.Releasing))
		Expect(record(released)[flagsID].State).To(Equal(inventory.Releasing))
		Expect(Leave(released)[flagsID].State).To(Equal(inventory.Releasing))
	})

	It("does not list an object that comes with mode Ignore", func() {
		Expect(record(nil, ignored())).To(BeEmpty())
	})

	It("takes a cluster-scoped object that was listed with a namespace for the same object", func() {
		stored := inventory.ID{Group: rbacGroup, Kind: "ClusterRole", Namespace: "shop", Name: "reader"}
		after := record(inventory.Inventory{stored: {Ref: inventory.Ref{ID: stored, Version: "v1"}}},
			fromYAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}}`))
		Expect(after).To(ConsistOf(And(HaveField("Namespace", ""), HaveField("Wanted()", true))))
	})

	It("loses no entry, claims exactly the bundle and settles at once, whatever came before", func() {
		bundles := rapid.SliceOfN(rapid.MapOf(rapid.IntRange(0, 5), rapid.IntRange(0, 2)), 1, 8)
		for seed := range 100 {
			var before inventory.Inventory
			for _, contents := range bundles.Example(seed) {
				var objects []*unstructured.Unstructured
				for name, value := range contents {
					objects = append(objects, fromYAML(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}, data: {a: "%d"}}`, name, value)))
				}
				desired := desiredBy(webOwner(), objects...)
				after, _ := desired.Record(before)
				for id := range before {
					Expect(after).To(HaveKey(id), "seed %d", seed)
				}
				for _, wanted := range desired.Objects {
					Expect(after).To(HaveKey(wanted.ID), "seed %d", seed)
				}
				for id, entry := range after {
					Expect(entry.Wanted()).To(Equal(desired.Get(id) != nil), "seed %d", seed)
				}
				_, changed := desired.Record(after)
				Expect(changed).To(BeFalse(), "seed %d", seed)
				before = after
			}
		}
	})
})
