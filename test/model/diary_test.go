package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// diary is all that was done and seen in one history, for the report of a failure.
type diary struct {
	mu    sync.Mutex
	lines []string
	tally tally
}

// tally counts what happened, to show that the histories reach what they are meant to.
type tally map[string]int

func (t tally) add(other tally) {
	for what, count := range other {
		t[what] += count
	}
}

func newDiary() *diary { return &diary{tally: tally{}} }

func (d *diary) note(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lines = append(d.lines, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (d *diary) count(what string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tally[what]++
}

func (d *diary) counts() tally {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.tally)
}

// text leaves out the middle of a long wait for a controller that keeps retrying.
func (d *diary) text() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	const first, last = 1500, 100
	lines := d.lines
	if len(lines) > first+last {
		lines = slices.Concat(lines[:first], []string{"…"}, lines[len(lines)-last:])
	}
	return strings.Join(lines, "\n")
}
