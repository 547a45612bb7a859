package inventory

import (
	"errors"
	"fmt"
	"strings"

	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

func configMaps(count, nameLength, annotationLength int) Inventory {
	inventory := Inventory{}
	for i := range count {
		ref := v1("", "ConfigMap", "shop", fmt.Sprintf("%0*d", nameLength, i))
		inventory[ref.ID] = Entry{
			Ref: ref, ManifestHash: "AAAAAAAAAAA", LiveHash: "BBBBBBBBBBB",
			Annotations: map[string]string{"note": strings.Repeat("x", annotationLength)},
		}
	}
	return inventory
}

var _ = ginkgo.Describe("the budget of an inventory", func() {
	budget := Budget(&resourcesv1alpha1.ManagedResource{})

	ginkgo.DescribeTable("gives up the copies first, then the hashes, and never an entry",
		func(count, nameLength, annotationLength int, hasCopies, hasHashes bool) {
			inventory := configMaps(count, nameLength, annotationLength)
			Expect(inventory.Fits(budget)).To(Succeed())
			stored := inventory.References(budget)
			Expect(jsonSize(stored)).To(BeNumerically("<=", budget))
			Expect(stored).To(HaveLen(count))
			entry := readEntry(stored[0])
			Expect(entry.Annotations != nil).To(Equal(hasCopies))
			isHashed := entry.ManifestHash != ""
			Expect(isHashed).To(Equal(hasHashes))
		},
		ginkgo.Entry("everything fits", 1000, 20, 100, true, true),
		ginkgo.Entry("the copies do not", 5000, 40, 300, false, true),
		ginkgo.Entry("nor do the hashes", 5000, 180, 0, false, false),
	)

	ginkgo.It("refuses entries that do not fit even bare, and says what to do", func() {
		err := configMaps(5000, 253, 0).Fits(budget)
		Expect(err).To(BeAssignableToTypeOf(&tooLargeError{}))
		Expect(err).To(MatchError(ContainSubstring("split the bundle")))
	})

	ginkgo.It("shrinks by what the rest of the ManagedResource takes", func() {
		mr := &resourcesv1alpha1.ManagedResource{}
		mr.Annotations = map[string]string{"note": strings.Repeat("x", 200<<10)}
		Expect(Budget(mr)).To(BeNumerically("<", budget-200<<10))
	})

	ginkgo.It("holds whatever becomes of the entries, once it has accepted them", func() {
		for seed := range 100 {
			inventory := anyInventory.Example(seed)
			var tooLarge *tooLargeError
			Expect(errors.As(inventory.Fits(0), &tooLarge)).To(BeTrue())
			Expect(inventory.Fits(tooLarge.bytes)).To(Succeed())

			for _, state := range []State{Pending, Leaving, Releasing} {
				for id, entry := range inventory {
					entry.State = state
					inventory[id] = entry
				}
				stored := inventory.References(tooLarge.bytes)
				Expect(jsonSize(stored)).To(BeNumerically("<=", tooLarge.bytes+len("[")), "seed %d", seed)
				Expect(Read(stored)).To(SatisfyAll(HaveLen(len(inventory)), HaveEach(HaveField("State", state))), "seed %d", seed)
			}
		}
	})

	ginkgo.It("keeps the hash that stops a finished Job from running again", func() {
		job := Entry{Ref: v1("batch", "Job", "shop", "migrate"), State: Complete, ManifestHash: "m", LiveHash: "l"}
		Expect(Read(inventoryOf(job).References(0))).To(Equal(inventoryOf(job)))
	})
})
