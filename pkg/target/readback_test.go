package target

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/graft/graft/pkg/plan"
)

var _ = Describe("the writes that are read back", func() {
	wrote := func(kind string, second int64, version uint64) write {
		return write{topic: topic{kind: schema.GroupKind{Kind: kind}}, record: Record{Footprint: plan.Footprint{WrittenAt: second}, writtenVersion: version}}
	}
	secret := func(second int64, version uint64) write { return wrote("Secret", second, version) }
	newcomer := func(w write) write {
		w.isNewcomer = true
		return w
	}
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
		Entry("of their own for bundles that were not tracked then", []uint64{2, 3}, newcomer(secret(6, 1)), newcomer(secret(7, 2)), secret(8, 3)),
	)

	DescribeTable("count as stored",
		func(want bool, uid types.UID, second int64, version uint64, stamp string) {
			shown := Record{Footprint: plan.Footprint{UID: "a", WrittenAt: 7}, version: 10}
			Expect(Record{Footprint: plan.Footprint{UID: uid, WrittenAt: second, Stamp: stamp}, version: version}.bearsOut(shown)).To(Equal(want))
		},
		Entry("if the read agrees with the watch", true, types.UID("a"), int64(7), uint64(10), ""),
		Entry("if only a status has moved on", true, types.UID("a"), int64(7), uint64(12), ""),
		Entry("not if more has", false, types.UID("a"), int64(7), uint64(12), "other"),
		Entry("not at an older version", false, types.UID("a"), int64(7), uint64(9), ""),
		Entry("not if the version is an older write's", false, types.UID("a"), int64(6), uint64(10), ""),
		Entry("not if it is another object's", false, types.UID("b"), int64(7), uint64(10), ""),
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
