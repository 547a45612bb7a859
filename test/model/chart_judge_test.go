package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

var (
	errRanTwice   = errors.New("graft ran a hook twice for one change")
	errOutOfOrder = errors.New("graft took a step before the one before it was done")
	errFalseGreen = errors.New("graft reported a change as applied before its hooks had succeeded")
)

const completed = "Complete"

func (v version) release() int {
	number, _ := strconv.Atoi(v.GetAnnotations()[releaseKey]) // It is 0 for what is in no release.
	return number
}

func (v version) hook() string { return v.GetAnnotations()[hookKey] }

func (v version) isReady() bool { return v.data()["ready"] == v.GetAnnotations()[releaseKey] }

// ending returns how a Job has ended, or "".
func (v version) ending() string {
	for _, condition := range v.statusList("conditions") {
		if name, _ := condition["type"].(string); name == completed || name == "Failed" {
			return name
		}
	}
	return ""
}

// inOrder returns every version of every object.
func (w *witness) inOrder() (all []version) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, versions := range w.versions {
		all = append(all, versions...)
	}
	slices.SortStableFunc(all, func(a, b version) int { return cmp.Compare(a.revision, b.revision) })
	return all
}

// runsOf returns the last version of each Job that a hook has had in a release, the oldest first.
func (c *chart) runsOf(hook string, number int) (runs []version) {
	for _, v := range c.watches[jobs].inOrder() {
		if v.hook() != hook || v.release() != number {
			continue
		}
		if i := slices.IndexFunc(runs, func(run version) bool { return run.GetUID() == v.GetUID() }); i >= 0 {
			runs[i] = v
		} else {
			runs = append(runs, v)
		}
	}
	return runs
}

// checkOnce allows a second Job only after a first that has failed, and only if a retry has been asked for.
func (c *chart) checkOnce() error {
	for number := range len(c.releases) {
		for _, hook := range []string{preHook, postHook, deleteHook} {
			if runs := c.runsOf(hook, number+1); len(runs) > 2 || len(runs) == 2 && (runs[0].ending() != "Failed" || c.retries == 0) {
				return fmt.Errorf("%w: %s of release %d had %d Jobs", errRanTwice, hook, number+1, len(runs))
			}
		}
	}
	return nil
}

// checkOrder replays the target's history. Its Jobs and ConfigMaps share one line of revisions.
func (c *chart) checkOrder() error {
	all := slices.Concat(c.watches[jobs].inOrder(), c.watches[configMaps].inOrder())
	slices.SortStableFunc(all, func(a, b version) int { return cmp.Compare(a.revision, b.revision) })
	type event struct {
		name    string
		release int
	}
	done, newest := map[event]bool{}, map[string]int{}
	after := map[string]string{firstWave: preHook, secondWave: firstWave, extra: firstWave, postHook: secondWave}
	for _, v := range all {
		name, number := cmp.Or(v.hook(), v.GetName()), v.release()
		isWiped := done[event{deleteHook, len(c.releases)}]
		switch before, waits := after[name]; {
		case waits && !done[event{before, number}]:
			return fmt.Errorf("%w: %s of release %d came before %s was done", errOutOfOrder, name, number, before)
		case number < newest[name] && v.hook() == "":
			return fmt.Errorf("%w: %s went back from release %d to %d", errOutOfOrder, name, newest[name], number)
		case name == extra && v.gone && !isWiped && c.release(newest[secondWave]).hasExtra:
			return fmt.Errorf("%w: %s was pruned while release %d was in place", errOutOfOrder, name, newest[secondWave])
		}
		newest[name] = number
		if v.ending() == completed || name == secondWave || name == firstWave && v.isReady() {
			done[event{name, number}] = true
		}
	}
	return nil
}

// checkSettled passes once the newest release is in place, or has stopped at the hook that it was to stop at.
func (c *chart) checkSettled(ctx context.Context) error {
	live, err := c.in(managedResources).Get(ctx, "app", metav1.GetOptions{})
	if err != nil {
		return err
	}
	mr, number := versionOf(live), len(c.releases)
	observed, _, _ := unstructured.NestedInt64(mr.Object, "status", "observedGeneration")
	lastEnding := func(hook string) string {
		runs := append([]version{absent}, c.runsOf(hook, number)...)
		return runs[len(runs)-1].ending()
	}
	switch fails := c.release(number).fails; {
	case mr.GetAnnotations()["gardener.cloud/operation"] != "":
	case int(observed) == number && mr.applied().Reason == "ApplySucceeded":
		if err := c.watches[jobs].catchUp(ctx); err != nil || lastEnding(preHook) != completed || lastEnding(postHook) != completed {
			return final{cmp.Or(err, errFalseGreen)}
		}
		c.serving = number
		return c.checkInPlace(ctx, mr)
	case fails != "" && lastEnding(fails) == "Failed" && mr.applied().Reason == "ApplyFailed" && mr.hasReason("HookFailed"):
		return c.checkInPlace(ctx, mr)
	}
	return fmt.Errorf("%w: release %d is at %q", errUnsettled, number, mr.applied().Message)
}

func (v version) hasReason(reason string) bool {
	return slices.ContainsFunc(v.statusList("conditions"), func(condition map[string]any) bool { return condition["reason"] == reason })
}

// checkInPlace expects all that exists to be listed, and the release that is serving to be whole.
func (c *chart) checkInPlace(ctx context.Context, mr version) error {
	maps, err := c.watches[configMaps].read(ctx)
	hooks, jobsErr := c.watches[jobs].read(ctx)
	for _, objects := range []map[string]version{maps, hooks} {
		for name, v := range objects {
			if v.stamp() != "" && !mr.lists(object(name)) {
				return fmt.Errorf("%w: %s", errUntracked, name)
			}
		}
	}
	if err := errors.Join(err, jobsErr); err != nil || c.serving == 0 {
		return err
	}
	for name, isWanted := range map[string]bool{firstWave: true, secondWave: true, extra: c.release(c.serving).hasExtra} {
		if v, exists := maps[name]; exists != isWanted || exists && v.release() != c.serving {
			return fmt.Errorf("%w: %s is not as release %d has it", errUnsettled, name, c.serving)
		}
	}
	c.count(map[bool]string{true: "releases in place", false: "releases that outlasted a failed pre-hook"}[c.serving == len(c.releases)])
	return nil
}

func (c *chart) checkGone(ctx context.Context) error {
	if left, err := c.watches[managedResources].read(ctx); err != nil || len(left) > 0 {
		return cmp.Or(err, fmt.Errorf("%w: the ManagedResource is still there", errUnsettled))
	}
	for _, w := range []*witness{c.watches[jobs], c.watches[configMaps]} {
		if err := w.catchUp(ctx); err != nil {
			return err
		}
		for name := range w.present() {
			return final{fmt.Errorf("%w: %s", errLeaked, name)}
		}
	}
	if runs := c.runsOf(deleteHook, len(c.releases)); len(runs) == 0 || runs[0].ending() != completed {
		return final{fmt.Errorf("%w: the objects went without their delete hook", errOutOfOrder)}
	}
	return nil
}
