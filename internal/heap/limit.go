package heap

import (
	"io/fs"
	"math"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
)

// assumedLimit is the chart's memory limit. It stands in for a process that has none.
const assumedLimit = 1 << 30

// SoftLimit returns the Go memory limit for a container's. The rest is for the
// pages of the binary, and for what is allocated while the collector runs.
func SoftLimit(container int64) int64 { return container / 100 * 85 }

// Limit returns the memory that the process should stay within.
func Limit() int {
	limit := debug.SetMemoryLimit(-1)
	if limit == math.MaxInt64 {
		limit = SoftLimit(assumedLimit)
	}
	return int(min(limit, math.MaxInt))
}

// limitToContainer has the collector work harder before the kernel would kill the process.
func limitToContainer() {
	if limit, found := containerLimit(os.DirFS("/sys/fs/cgroup")); found && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(SoftLimit(limit))
	}
}

func containerLimit(cgroup fs.FS) (int64, bool) {
	// Without a limit, version 2 says "max", and version 1 nearly the largest number.
	for _, name := range []string{"memory.max", "memory/memory.limit_in_bytes"} {
		text, _ := fs.ReadFile(cgroup, name) // One that is absent holds no number.
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && limit < math.MaxInt64/2 {
			return limit, true
		}
	}
	return 0, false
}
