package heap

import "testing"

func TestTheHeapGrowsToTheAllowanceOrByAThird(t *testing.T) {
	for live, want := range map[uint64]int{0: loosest, 4 << 20: loosest, 16 << 20: 100, 30 << 20: tightest, 8 << 30: tightest} {
		if got := percentFor(live); got != want {
			t.Errorf("with %d bytes live, GOGC is %d, want %d", live, got, want)
		}
	}
}
