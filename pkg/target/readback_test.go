package target

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"

	"github.com/graft/graft/pkg/plan"
)

var _ = Describe("the writes that are read back", func() {
	wrote := func(kind string, second int64, version uint64) write {
		return write{topic: topic{kind: schema.GroupKind{Kind: kind}}, record: Record{Footprint: plan.Footprint{WrittenAt: second}, writtenVersion: version}}
	}
	secret := func(second int64, version uint64) write { return wrote("Secret", second, version) }
	versions := func(writes []write) (all []uint64) {
		for _, w := range writes {
			all = append(all, w.record.writtenVersion)
		}
		return all
	}

	DescribeTable("are, if those up to second 100 were read back before,",
		func(want []uint64, writes ...write) { Expect(versions(witnesses(writes, 100))).To(Equal(want)) },
		Entry("only the last, at rest", []uint64{3}, secret(7, 1), secret(100, 3), secret(100, 2)),
		Entry("the last by time, whatever a status has made of the versions", []uint64{2}, secret(7, 9), secret(8, 2)),
		Entry("also the last of each second since", []uint64{2, 4, 5}, secret(7, 1), secret(8, 2), secret(101, 3), secret(101, 4), secret(130, 5)),
		Entry("of their own for kinds that another etcd may hold", []uint64{1, 2}, secret(7, 1), wrote("Lease", 8, 2)),
	)

	It("include a lost one whenever a restore has lost any", func() {
		rapid.Check(GinkgoT(), func(t *rapid.T) {
			pauses := rapid.SliceOfN(rapid.Int64Range(0, 2), 1, 12).Draw(t, "pauses")
			lastLost := rapid.IntRange(0, len(pauses)-1).Draw(t, "last lost")
			firstLost := rapid.IntRange(0, lastLost).Draw(t, "first lost")
			var writes []write
			var second int64
			for i, pause := range pauses {
				if second += pause; i == lastLost+1 {
					second++ // The restore.
				}
				writes = append(writes, secret(second, uint64(len(writes))))
			}
			// The last read-back that found nothing wrong came before the restore.
			since := rapid.Int64Range(-1, writes[lastLost].record.WrittenAt).Draw(t, "since")
			lost := versions(writes[firstLost : lastLost+1])
			picked := versions(witnesses(rapid.Permutation(writes).Draw(t, "order"), since))
			if !slices.ContainsFunc(picked, func(version uint64) bool { return slices.Contains(lost, version) }) {
				t.Fatalf("%v were lost, and %v read back", lost, picked)
			}
		})
	})

	It("keep their order when a status moves a version", func() {
		f := follow("", "ConfigMap")
		later := f.at(5)
		later.SetResourceVersion("12")
		Expect(f.stream.Replace([]any{f.at(5)}, "9")).To(Succeed())
		Expect(f.stream.Update(later)).To(Succeed())
		Expect(versions(f.watchedWrites())).To(Equal([]uint64{5}))
	})
})
