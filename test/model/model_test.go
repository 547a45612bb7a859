// Package model tests graft's three promises on generated histories.
//
// A history is a list of edits, acts by hand and faults, played against real
// API servers and the built binary. There are three kinds. In a history of ownership,
// ManagedResources and people contend for a few objects in one cluster. In a history
// of a fleet (the files fleet_*), Sets ship to two clusters and the source has accidents.
// In a history of hooks (the files chart_*), one bundle goes from release to release.
// A seed fixes the history but not the timing, so a failure prints all that was seen
// instead of being shrunk.
package model

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/graft/graft/test/controlplane"
)

var (
	histories = flag.Int("histories", 24, "how many histories to play")
	firstSeed = flag.Int("seed", 1, "the seed of the first history; the others count up from it")
	only      = flag.String("only", "", `play only the seeds of one theme, such as "ownership", "hooks" or "lost route"; "fleet" is all but the first two`)
	together  = flag.Int("together", 31, "how many histories to play at once")
	patience  = flag.Duration("patience", 3*time.Minute, "how long graft may take to settle")
)

// ownership is the theme of the odd seeds. That of an even one is the first episode of its fleet.
const ownership = "ownership"

// hooksAndWaves is the theme of the negative seeds.
const hooksAndWaves = "hooks"

func themeOf(seed int) string {
	if seed < 0 {
		return hooksAndWaves
	}
	if seed%2 != 0 {
		return ownership
	}
	return firstEpisodeOf(seed).name
}

// seedsOf returns the first seeds of a theme, or of all for "". Those come with one of hooks for every six,
// and from two dozen on with one of each gate.
func seedsOf(theme string, count int) (seeds []int) {
	if theme == hooksAndWaves || *firstSeed < 0 {
		for i := range count {
			seeds = append(seeds, min(*firstSeed, -*firstSeed, -1)-i)
		}
		return seeds
	}
	for seed := *firstSeed; len(seeds) < count && seed < *firstSeed+1000*count; seed++ {
		if found := themeOf(seed); theme == "" || theme == found || theme == "fleet" && found != ownership {
			seeds = append(seeds, seed)
		}
	}
	if theme == "" {
		for _, gate := range gateThemes {
			if count >= 24 && !slices.ContainsFunc(seeds, func(seed int) bool { return themeOf(seed) == gate.name }) {
				seeds = append(seedsOf(gate.name, 1), seeds...)
			}
		}
		return append(seedsOf(hooksAndWaves, count/6), seeds...)
	}
	return seeds
}

func TestHistories(t *testing.T) {
	seeds := seedsOf(*only, *histories)
	if len(seeds) == 0 {
		t.Fatalf("no history has the theme %q", *only)
	}
	binary, err := controlplane.GraftBinary()
	if err != nil {
		t.Fatal(err)
	}
	total, failures := tally{}, 0
	playAll(startClusters(t), binary, seeds, *together, func(result result) bool {
		total.add(result.tally)
		t.Logf("seed %d, %s, %s: %v", result.seed, themeOf(result.seed), result.took.Round(time.Second), result.tally)
		if result.err != nil {
			failures++
			t.Errorf("seed %d: %v\n\nPlay it again with -seed=%[1]d -histories=1.\n\n%[3]s", result.seed, result.err, result.report)
		}
		return failures < 10
	})
	t.Logf("%d failed, from seed %d on: %v", failures, *firstSeed, total)
}

type result struct {
	seed   int
	took   time.Duration
	err    error
	report string
	tally  tally
}

// playAll plays histories until there are no more, or goOn returns false.
func playAll(clusters *clusters, binary string, seeds []int, together int, goOn func(result) bool) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var mu sync.Mutex
	var running errgroup.Group
	running.SetLimit(together)
	for _, seed := range seeds {
		running.Go(func() error {
			if ctx.Err() != nil {
				return nil // goOn has seen enough.
			}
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

// player plays one history of any kind.
type player interface {
	start(ctx context.Context, binary string) error
	play(ctx context.Context) error
	judge(ctx context.Context) error
	stop(ctx context.Context) error
	report() string
	counts() tally
}

func newPlayer(clusters *clusters, seed int) player {
	switch themeOf(seed) {
	case ownership:
		return newWorld(clusters, anyHistory.Example(seed))
	case hooksAndWaves:
		return newChart(clusters, anyChartHistory.Example(-seed))
	default:
		return newFleet(clusters, fleetHistoryOf(seed))
	}
}

func play(ctx context.Context, clusters *clusters, binary string, seed int) result {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	began, p := time.Now(), newPlayer(clusters, seed)
	err := p.start(ctx, binary)
	if err == nil {
		err = p.play(ctx)
		// Deletes are judged even after a failure, of which they may be the cause.
		err = errors.Join(p.judge(ctx), err)
	}
	err = errors.Join(err, p.stop(context.WithoutCancel(ctx)))
	outcome := result{seed: seed, took: time.Since(began), err: err, tally: p.counts()}
	outcome.tally["histories"]++
	if err != nil {
		outcome.report = p.report()
	}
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

// final marks an error that no wait will mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// await polls until check passes, and returns its last error if it never does.
func await(ctx context.Context, check func() error) error {
	deadline := time.Now().Add(*patience)
	for {
		err := check()
		if err == nil || errors.As(err, &final{}) || time.Now().After(deadline) || !pass(ctx, 100*time.Millisecond) {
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
