// Package model tests graft's two promises on generated histories.
//
// A history is a list of edits, acts by hand and faults, played against real
// API servers and the built binary. What graft did is then judged from the
// audit logs and the test's own watches. A seed fixes the history but not the
// timing, so a failure prints all that was seen instead of being shrunk.
package model

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/graft/graft/test/controlplane"
)

var (
	histories = flag.Int("histories", 12, "how many histories to play")
	firstSeed = flag.Int("seed", 1, "the seed of the first history; the others count up from it")
	together  = flag.Int("together", 16, "how many histories to play at once")
	patience  = flag.Duration("patience", 3*time.Minute, "how long graft may take to settle")
)

func TestHistories(t *testing.T) {
	binary, err := controlplane.GraftBinary()
	if err != nil {
		t.Fatal(err)
	}
	total, failures := tally{}, 0
	playAll(startClusters(t), binary, func(result result) bool {
		total.add(result.tally)
		t.Logf("seed %d: %v", result.seed, result.tally)
		if result.err != nil {
			failures++
			t.Errorf("seed %d: %v\n\nPlay it again with -seed=%[1]d -histories=1.\n\n%[3]s", result.seed, result.err, result.report)
		}
		return failures < 5
	})
	t.Logf("%d failed, from seed %d on: %v", failures, *firstSeed, total)
}

// tally counts what happened, to show that the histories reach what they are meant to.
type tally map[string]int

func (t tally) add(other tally) {
	for what, count := range other {
		t[what] += count
	}
}

type result struct {
	seed   int
	err    error
	report string
	tally  tally
}

// playAll plays histories until there are no more, or goOn returns false.
func playAll(clusters *clusters, binary string, goOn func(result) bool) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var mu sync.Mutex
	var running errgroup.Group
	running.SetLimit(*together)
	for seed := *firstSeed; seed < *firstSeed+*histories && ctx.Err() == nil; seed++ {
		running.Go(func() error {
			result := play(ctx, clusters, binary, seed)
			mu.Lock()
			defer mu.Unlock()
			if ctx.Err() == nil && !goOn(result) {
				stop()
			}
			return nil
		})
	}
	_ = running.Wait() // Failures went to goOn.
}

func play(ctx context.Context, clusters *clusters, binary string, seed int) result {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w := newWorld(clusters, anyHistory.Example(seed))
	err := w.start(ctx, binary)
	if err == nil {
		err = w.play(ctx)
		// Deletes are judged even after a failure, of which they may be the cause.
		err = errors.Join(w.judge(ctx), err)
	}
	err = errors.Join(err, w.stop())
	w.count("histories")
	outcome := result{seed: seed, err: err}
	if err != nil {
		outcome.report = w.report()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	outcome.tally = maps.Clone(w.tally)
	return outcome
}

// play runs a history from its first step to the deletion of all ManagedResources.
func (w *world) play(ctx context.Context) error {
	for _, step := range w.history.steps {
		if err := w.take(ctx, step); err != nil {
			return fmt.Errorf("step %+v: %w", step.act, err)
		}
	}
	for _, phase := range []func(context.Context) error{w.stopFaults, w.settle, w.deleteAll, w.checkRemains} {
		if err := phase(ctx); err != nil {
			return err
		}
	}
	return nil
}

// await polls until check passes, and returns its last error if it never does.
func await(ctx context.Context, check func() error) error {
	deadline := time.Now().Add(*patience)
	for {
		err := check()
		if err == nil || time.Now().After(deadline) || !pass(ctx, 100*time.Millisecond) {
			return err
		}
	}
}

// pass lets time pass, and reports whether the history is to go on.
func pass(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
