package simulation

import (
	"flag"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/inventory"
)

var (
	histories = flag.Int("histories", 2000, "how many histories to run")
	first     = flag.Int("first", 0, "the seed of the first history")
)

const (
	steps     = 40
	maxRounds = 60
)

func TestHistories(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // Nearly all that is allocated is garbage at once.
	var mu sync.Mutex
	var failed []int
	var total counts
	var group sync.WaitGroup
	workers := runtime.GOMAXPROCS(0)
	for worker := range workers {
		group.Go(func() {
			k, seen := newWorkshop(), counts{}
			var seeds []int
			for seed := *first + worker; seed < *first+*histories; seed += workers {
				if newWorld(seed, k, &seen).live() != "" {
					seeds = append(seeds, seed)
				}
			}
			mu.Lock()
			defer mu.Unlock()
			failed = append(failed, seeds...)
			total = counts{total.deletes + seen.deletes, total.promotions + seen.promotions, total.relays + seen.relays, total.confirmations + seen.confirmations}
		})
	}
	group.Wait()
	t.Logf("%d histories: %+v", *histories, total)
	slices.Sort(failed)
	for i, seed := range failed[:min(len(failed), 20)] {
		w := newWorld(seed, newWorkshop(), &counts{})
		if i == 0 {
			w.log = t.Logf
		}
		t.Errorf("history %d (one of %d): %s", seed, len(failed), w.live())
	}
}

// flaw is a guard that is taken out, to show that the histories would notice.
type flaw string

const (
	deletesUnmarked      flaw = "a deleted child does not wait for its Set"
	overlooksSetClaims   flaw = "a Set claims nothing where it has not arrived"
	overlooksDefinitions flaw = "a deleted CRD is taken for an order"
	trustsCachedTargets  flaw = "a deselection is not confirmed live"
	recordsLast          flaw = "the inventory is stored after the apply"
	overlooksPause       flaw = "a pause is overlooked"
	overlooksProtect     flaw = "protect is overlooked"
	overlooksEcho        flaw = "a verdict counts whatever it is about"
	overlooksSoak        flaw = "a soak is overlooked"
)

// distort hides from a plan what its guard goes by.
func (f flaw) distort(s *fleet.Snapshot) {
	if f == "" {
		return
	}
	s.Set = s.Set.DeepCopy()
	switch f {
	case overlooksDefinitions:
		s.DefinitionTerminating = false
	case overlooksPause:
		s.Set.Spec.Rollout.Paused = false
	case overlooksProtect:
		s.Set.Spec.Template.Metadata.Annotations = nil
	case overlooksSoak:
		for i := range s.Set.Spec.Rollout.Stages {
			s.Set.Spec.Rollout.Stages[i].Soak = nil
		}
	case overlooksEcho:
		for i := range s.Children {
			if c := &s.Children[i]; status.Echoes(c) {
				c.Status.Conditions = slices.Concat(c.Status.Conditions[:3], status.Conditions(status.InputsOf(c, nil), status.None, ""))
				c.Status.ObservedGeneration = c.Generation
			}
		}
	}
}

func TestHistoriesNoticeAMissingGuard(t *testing.T) {
	for missing, finding := range map[flaw]string{
		deletesUnmarked: "on no one's order", overlooksSetClaims: "which is wanted", overlooksDefinitions: "on no one's order",
		trustsCachedTargets: "on no one's order", recordsLast: "untracked", overlooksPause: "during a pause",
		overlooksProtect: "on no one's order", overlooksEcho: "before its turn", overlooksSoak: "before its turn",
	} {
		t.Run(string(missing), func(t *testing.T) {
			k := newWorkshop()
			for seed := range 5000 {
				w := newWorld(seed, k, &counts{})
				if w.flaw = missing; strings.Contains(string(w.live()), finding) {
					t.Logf("history %d notices", seed)
					return
				}
			}
			t.Errorf("no history ends with %q", finding)
		})
	}
}

func newWorld(seed int, k *workshop, seen *counts) *world {
	w := &world{
		random: rand.New(rand.NewPCG(uint64(seed), 0)), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), secrets: map[string]content{}, workshop: k,
		witness: witness{ordered: map[types.UID]bool{}, revised: map[string]int{}, counts: seen},
	}
	for t := range targets {
		w.clusters[t].objects = map[inventory.ID]*object{}
		for s := range sets {
			w.soaked[s][t], w.confirmed[s] = map[string]time.Duration{}, map[graftv1alpha1.Hold]bool{}
		}
	}
	return w
}

// live runs the history, and returns the first rule that it breaks.
func (w *world) live() (broken violation) {
	defer func() {
		if cause := recover(); cause != nil {
			var isViolation bool
			if broken, isViolation = cause.(violation); !isViolation {
				panic(cause)
			}
		}
	}()
	for t := range targets {
		w.createTarget(t)
	}
	for s := range sets {
		w.ship(s, content{objects: w.drawContent().objects})
		w.createSet(s)
	}
	w.settle()
	for range steps {
		w.step()
	}
	w.note("everything is mended")
	w.settle()
	w.checkEnd()
	return ""
}

// settle mends whatever needs a person, and runs everything until nothing changes any more.
func (w *world) settle() {
	w.calm, w.atRest = true, [sets + sets*targets]sight{}
	defer func() { w.calm = false }()
	for range maxRounds {
		before := w.version
		w.mend()
		w.round()
		// Nothing that is mended needs a deadline to pass, so time moves only when all else waits.
		if w.version != before {
			continue
		}
		wakes := slices.DeleteFunc(slices.Clone(w.wake[:]), time.Time.IsZero)
		if len(wakes) == 0 {
			return
		}
		w.now = slices.MinFunc(wakes, time.Time.Compare)
	}
	w.fail("it does not converge in %d rounds", maxRounds)
}

func (w *world) mend() {
	for t, target := range w.targets {
		w.clusters[t].down, w.clusters[t].sick = false, false
		if target != nil && target.Spec.Values["key"] == "bad" {
			w.setValue(t, "good")
		}
		for s := range sets {
			if c := w.children[s][t]; c != nil && c.Annotations[resourcesv1alpha1.Ignore] != "" {
				w.flipIgnore(s, t)
			}
		}
	}
	for s, set := range w.sets {
		if set == nil {
			continue
		}
		if c := w.newest(s); c.bad {
			c.bad = false
			w.ship(s, c)
		}
		isDeserted := len(set.Status.Conditions) > 0 && set.Status.Conditions[0].Reason == graftv1alpha1.ReasonHalted &&
			slices.ContainsFunc(set.Status.Stages, func(stage graftv1alpha1.StageStatus) bool { return stage.InProgress && stage.Targets == 0 })
		if set.Spec.Rollout.Paused || isDeserted && len(set.Spec.Rollout.Stages) > 0 {
			w.editSpec(s, func(spec *graftv1alpha1.ManagedResourceSetSpec) {
				if spec.Rollout.Paused = false; isDeserted {
					spec.Rollout.Stages = nil
				}
			})
		}
		w.confirm(s)
	}
}
