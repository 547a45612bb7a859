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
	total := counts{}
	var group sync.WaitGroup
	workers := runtime.GOMAXPROCS(0)
	for worker := range workers {
		group.Go(func() {
			k, seen := newWorkshop(), counts{}
			var seeds []int
			for seed := *first + worker; seed < *first+*histories; seed += workers {
				if newWorld(seed, k, seen).live() != "" {
					seeds = append(seeds, seed)
				}
			}
			mu.Lock()
			defer mu.Unlock()
			failed = append(failed, seeds...)
			for what, count := range seen {
				total[what] += count
			}
		})
	}
	group.Wait()
	t.Logf("%d histories: %+v", *histories, total)
	slices.Sort(failed)
	for i, seed := range failed[:min(len(failed), 20)] {
		w := newWorld(seed, newWorkshop(), counts{})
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

	overlooksApproval    flaw = "a stage's approval is overlooked"
	reusesApprovals      flaw = "an Approval answers a later request"
	overlooksRequest     flaw = "an Approval's request is overlooked"
	overlooksStage       flaw = "an Approval counts for every stage"
	overlooksDeny        flaw = "a Deny window is overlooked"
	overlooksAllow       flaw = "an Allow window is overlooked"
	alwaysIgnoresWindows flaw = "every Approval ignores windows"
	trustsCachedGates    flaw = "the gates are not read live"
	deletesInFreeze      flaw = "a deleted Set overlooks windows"
	sleepsAtGates        flaw = "nothing wakes a Set when a window opens"
	alwaysRollsBack      flaw = "onFailure is overlooked"
	blamesOutages        flaw = "an outage is blamed on the revision"
	overlooksHarm        flaw = "the way back is not inspected"
	prunesInRollback     flaw = "a rollback prunes like any change"
	forgetsRollback      flaw = "a rollback is forgotten"
)

// distortChild hides from a child's pass what its guard goes by.
func (f flaw) distortChild(c *child) *child {
	if f != prunesInRollback {
		return c
	}
	distorted := *c
	detach(&distorted.ObjectMeta)
	delete(distorted.Annotations, graftv1alpha1.Reverting)
	return &distorted
}

// distort hides from a plan what its guard goes by.
func (f flaw) distort(s fleet.Snapshot) fleet.Snapshot {
	if f == "" {
		return s
	}
	s.Children, s.Gates.Windows, s.Gates.Approvals = slices.Clone(s.Children), slices.Clone(s.Gates.Windows), slices.Clone(s.Gates.Approvals)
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
	default:
		f.distortGates(&s)
	}
	return s
}

func (f flaw) distortGates(s *fleet.Snapshot) {
	s.Gates.Windows = slices.DeleteFunc(s.Gates.Windows, func(window graftv1alpha1.ChangeWindow) bool {
		isDeny := window.Spec.Type == graftv1alpha1.WindowDeny
		return f == overlooksDeny && isDeny || f == overlooksAllow && !isDeny || f == deletesInFreeze && s.Set.DeletionTimestamp != nil
	})
	for i := range s.Gates.Approvals {
		switch spec := &s.Gates.Approvals[i].Spec; {
		case f == overlooksRequest:
			spec.Request = ""
		case f == overlooksStage && spec.Stage == "canary":
			spec.Stage = "others"
		case f == alwaysIgnoresWindows:
			spec.IgnoreWindows = true
		}
	}
	switch f {
	case overlooksApproval:
		for i := range s.Set.Spec.Rollout.Stages {
			s.Set.Spec.Rollout.Stages[i].Approval = false
		}
	case reusesApprovals:
		for _, stage := range s.Set.Status.Stages {
			if stage.Request != nil {
				stage.Request.Outdated = nil
			}
		}
	case alwaysRollsBack:
		s.Set.Spec.Rollout.OnFailure = graftv1alpha1.OnFailureRollback
	case forgetsRollback:
		s.Set.Status.Rollback = nil
	case blamesOutages:
		for i := range s.Children {
			if c := &s.Children[i]; status.Of(c).Cause == status.Unreachable {
				c.Status.Conditions = slices.Clone(c.Status.Conditions)
				c.Status.Conditions[3].Reason = string(status.Refused)
			}
		}
	default:
	}
}

func TestHistoriesNoticeAMissingGuard(t *testing.T) {
	for missing, finding := range map[flaw]string{
		deletesUnmarked: "on no one's order", overlooksSetClaims: "which is wanted", overlooksDefinitions: "on no one's order",
		trustsCachedTargets: "on no one's order", recordsLast: "untracked", overlooksPause: "during a pause",
		overlooksProtect: "on no one's order", overlooksEcho: "before its turn", overlooksSoak: "before its turn",

		overlooksApproval: "without an approval", reusesApprovals: "without an approval", overlooksRequest: "without an approval", overlooksStage: "without an approval",
		overlooksDeny: "outside its windows", overlooksAllow: "outside its windows", alwaysIgnoresWindows: "outside its windows", trustsCachedGates: "outside its windows",
		deletesInFreeze: "in a freeze", sleepsAtGates: "does not converge", alwaysRollsBack: "it is to halt", blamesOutages: "no fault of its revision",
		overlooksHarm: "across a migration", prunesInRollback: "a claim in a rollback", forgetsRollback: "the rejected revision again",
	} {
		t.Run(string(missing), func(t *testing.T) {
			k := newWorkshop()
			for seed := range 5000 {
				w := newWorld(seed, k, counts{})
				if w.flaw = missing; strings.Contains(string(w.live()), finding) {
					t.Logf("history %d notices", seed)
					return
				}
			}
			t.Errorf("no history ends with %q", finding)
		})
	}
}

func newWorld(seed int, k *workshop, seen counts) *world {
	w := &world{
		random: rand.New(rand.NewPCG(uint64(seed), 0)), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), secrets: map[string]content{}, workshop: k,
		witness: witness{ordered: map[types.UID]bool{}, revised: map[string]int{}, counts: seen},
		gates:   &fleet.Gates{}, hasGates: seed%2 != 0,
	}
	w.gateWitness = gateWitness{asked: map[string]question{}, returned: map[string]string{}, failing: map[trial][2]time.Time{}}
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
	w.openGates()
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
