package heap

import (
	"math"
	"runtime/debug"
	"testing"
	"testing/fstest"
)

func TestTheContainersLimitIsReadFromEitherCgroupVersion(t *testing.T) {
	for _, c := range []struct {
		file, text string
		want       int64
	}{
		{"memory.max", "536870912\n", 512 << 20},
		{"memory.max", "max\n", 0},
		{"memory/memory.limit_in_bytes", "536870912\n", 512 << 20},
		{"memory/memory.limit_in_bytes", "9223372036854771712\n", 0},
		{"cpu.max", "100000\n", 0},
	} {
		if got, found := containerLimit(fstest.MapFS{c.file: {Data: []byte(c.text)}}); got != c.want || found != (c.want > 0) {
			t.Errorf("%s holds %q: got %d, %t, want %d", c.file, c.text, got, found, c.want)
		}
	}
}

func TestTheLimitIsGosOrElseTheCharts(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for set, want := range map[int64]int64{1500 << 20: 1500 << 20, math.MaxInt64: SoftLimit(assumedLimit)} {
		debug.SetMemoryLimit(set)
		if got := Limit(); int64(got) != want {
			t.Errorf("with a Go limit of %d, the limit is %d, want %d", set, got, want)
		}
	}
}
