package target

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("etcd's revision", func() {
	// Probes are twenty seconds apart.
	type probe struct{ watched, reconnects, revision int }

	DescribeTable("shows a server that is ahead of its storage",
		func(want []bool, probes ...probe) {
			var r revisions
			for i, p := range probes {
				r.expect(uint64(p.watched), int64(p.reconnects))
				Expect(r.wentBack(uint64(p.revision), time.Unix(int64(20*i), 0))).To(Equal(want[i]), "probe %d", i)
			}
		},
		Entry("not while it grows", []bool{false, false}, probe{5, 0, 5}, probe{7, 0, 9}),
		Entry("until it is past an earlier probe's", []bool{false, true, true, false}, probe{0, 0, 50}, probe{0, 0, 10}, probe{0, 0, 49}, probe{0, 0, 51}),
		Entry("when it is below what only a watch saw", []bool{false, true, true}, probe{0, 0, 5}, probe{50, 0, 10}, probe{0, 0, 11}),
		Entry("not once the server has restarted", []bool{false, true, false}, probe{0, 0, 50}, probe{0, 0, 10}, probe{0, 1, 11}),
		Entry("when a reconnect was no restart", []bool{false, true}, probe{0, 0, 50}, probe{50, 1, 10}),
		Entry("when it stands still", []bool{false, false, false, true, false}, probe{0, 0, 5}, probe{0, 0, 5}, probe{0, 0, 5}, probe{0, 0, 5}, probe{0, 0, 6}),
		Entry("not where it is no number", []bool{false, false, false, false}, probe{}, probe{}, probe{}, probe{}),
	)
})
