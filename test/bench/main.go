// Command bench measures the built graft against real control planes on
// loopback, and prints each figure beside its target.
//
// Times are given as ratios to a floor that the same run measures, so that they
// carry over between machines. Everything shares this machine's cores: graft's
// work, and the work that it causes in the source, count against it.
package main

import (
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// sample is what one run measured, by the names that rows use.
type sample map[string]float64

// experiment gets control planes of its own, which its runs share.
type experiment struct {
	targets int
	run     func(*lab) sample
}

func main() {
	var names []string
	for _, row := range rows {
		names = append(names, row.name)
	}
	usual := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == onRequest })
	picked := pflag.StringSlice("rows", usual, "the rows to measure; there is also "+onRequest+", which needs about 9 GiB")
	runs := pflag.Int("runs", 3, "how often to measure each")
	profiles := pflag.String("profiles", "", "a folder for profiles of graft and the API servers; taking them distorts the figures")
	pflag.Parse()
	for _, name := range *picked {
		if !slices.Contains(names, name) {
			log.Fatalf("there is no row %q; the rows are %s", name, strings.Join(names, ", "))
		}
	}
	if *runs < 1 {
		log.Fatal("--runs must be at least 1")
	}
	ctrllog.SetLogger(logr.Discard())
	ctx, _ = signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM) // The next request fails, and the servers' data is removed.

	chosen := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !slices.Contains(*picked, r.name) })
	samples, failed := map[*experiment][]sample{}, false
	for _, row := range chosen {
		if _, done := samples[row.experiment]; done || ctx.Err() != nil {
			continue
		}
		var err error
		if samples[row.experiment], err = conduct(row, *runs, *profiles); err != nil {
			log.Printf("%s: %v", row.name, err)
			failed = true
		}
	}
	fmt.Print(table(chosen, samples, *runs))
	if failed {
		os.Exit(1)
	}
}

func conduct(r row, runs int, profiles string) (samples []sample, err error) {
	l := &lab{name: r.name, profiles: profiles}
	defer l.close()
	defer func() {
		if err != nil {
			samples, err = nil, errors.Join(err, l.lastWords())
		}
	}()
	defer catch(&err)
	l.open(r.experiment.targets)
	for run := range runs {
		s := r.experiment.run(l)
		var figures []string
		for _, name := range slices.Sorted(maps.Keys(s)) {
			figures = append(figures, fmt.Sprintf("%s=%.3g", name, s[name]))
		}
		log.Printf("%s, run %d: %s", r.name, run+1, strings.Join(figures, " "))
		samples = append(samples, s)
	}
	return samples, nil
}

// abort ends an experiment. No step of one can go on after an error, and the other rows are still worth having.
type abort struct{ error }

// catch is deferred, and turns an abort into an error.
func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case abort:
		*err = cause.error
	default:
		panic(cause)
	}
}

func check(err error) {
	if err != nil {
		panic(abort{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
