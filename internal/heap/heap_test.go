package heap

import "testing"

func TestTheHeapGrowsToTheAllowanceOrByAThird(t *testing.T) {
	for live, want := range map[uint64]int{0: loosest, 4 << 20: loosest, 16 << 20: 100, 30 << 20: tightest, 8 << 30: tightest} {
		if got := percentFor(live, fewGoroutines); got != want {
			t.Errorf("with %d bytes live, GOGC is %d, want %d", live, got, want)
		}
	}
}

func TestTheAllowanceGrowsWithTheWatches(t *testing.T) {
	if got := percentFor(32<<20, fewGoroutines+4096); got != 100 {
		t.Errorf("with 32 MiB live and 32 MiB more allowed, GOGC is %d, want 100", got)
	}
}
