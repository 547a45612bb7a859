// Package heap paces Go's garbage collector for a controller, whose heap is
// small at rest and many times that during a pass over a large bundle.
//
// By default the heap grows to twice what is live, which is wasteful for a large
// heap and collects needlessly often for a small one. Here it may always grow to
// an allowance, and past that by a third. The allowance is larger in a process
// with many watches, because each cycle has to scan all their goroutines.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	baseAllowance = 32 << 20
	// Each goroutine beyond those of a process with few clusters adds to it.
	fewGoroutines, allowancePerGoroutine = 1000, 8 << 10
	// The bounds of GOGC.
	tightest, loosest = 33, 300
)

// Pace adjusts the collector after each of its cycles, unless GOGC is set, and
// gives it the container's memory limit, unless GOMEMLIMIT is set.
func Pace() {
	limitToContainer()
	if os.Getenv("GOGC") == "" {
		adjust(struct{}{})
	}
}

func adjust(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(percentFor(live[0].Value.Uint64(), runtime.NumGoroutine()))
	// The next cycle collects this, and so calls again.
	runtime.AddCleanup(new([64]byte), adjust, struct{}{})
}

func percentFor(live uint64, goroutines int) int {
	allowance := baseAllowance + allowancePerGoroutine*uint64(max(goroutines-fewGoroutines, 0))
	return min(max(int(allowance*100/max(live, 1<<20))-100, tightest), loosest)
}
