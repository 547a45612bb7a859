// Package heap paces Go's garbage collector for a controller, whose heap is
// small at rest and many times that during a pass over a large bundle.
//
// By default the heap grows to twice what is live, which is wasteful for a large
// heap and collects needlessly often for a small one. Here it may always grow to
// a fixed allowance, and past that by a third.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	allowance = 32 << 20
	// The bounds of GOGC.
	tightest, loosest = 33, 300
)

// Pace adjusts the collector after each of its cycles, unless GOGC is set.
func Pace() {
	if os.Getenv("GOGC") == "" {
		adjust(struct{}{})
	}
}

func adjust(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(percentFor(live[0].Value.Uint64()))
	// The next cycle collects this, and so calls again.
	runtime.AddCleanup(new([64]byte), adjust, struct{}{})
}

func percentFor(live uint64) int {
	return min(max(int(allowance*100/max(live, 1<<20))-100, tightest), loosest)
}
