package rollout

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

func TestRollout(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "rollout")
}

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

const canary, prod, rest = 0, 1, 2

func done(stage int, position Position, ago time.Duration) Member {
	return Member{Stage: stage, Position: position, Health: Health{Done: true, Since: noon.Add(-ago)}}
}

// soaked is done, and has just confirmed it.
func soaked(stage int, ago time.Duration) Member {
	return Member{Stage: stage, Position: Current, Health: Health{Done: true, Since: noon.Add(-ago), Checked: noon}}
}

func notDone(stage int, position Position, ago time.Duration) Member {
	return Member{Stage: stage, Position: position, Health: Health{Since: noon.Add(-ago)}}
}

func old(stage int) Member { return done(stage, OldRevision, time.Hour) }

// staged has a canary stage that goes one by one and soaks for 5m, and a stage that goes two by two.
func staged(edits ...func(*graftv1alpha1.Rollout)) graftv1alpha1.Rollout {
	spec := graftv1alpha1.Rollout{Stages: []graftv1alpha1.Stage{
		{Name: "canary", MaxConcurrent: 1, Soak: &metav1.Duration{Duration: 5 * time.Minute}},
		{Name: "prod", MaxConcurrent: 2},
	}}
	for _, edit := range edits {
		edit(&spec)
	}
	return spec
}

func paused(spec *graftv1alpha1.Rollout)     { spec.Paused = true }
func oneFailure(spec *graftv1alpha1.Rollout) { spec.MaxFailures = 1 }

type outcome struct {
	Start, Recheck, Failed []int
	Halted, Complete       bool
	Next                   time.Duration
}

func decide(spec graftv1alpha1.Rollout, stable bool, members ...Member) outcome {
	d := Decide(spec, members, Past{Stable: stable}, noon)
	got := outcome{Start: d.Start, Recheck: d.Recheck, Failed: d.Failed, Halted: d.Halted, Complete: d.Complete}
	if !d.Next.IsZero() {
		got.Next = d.Next.Sub(noon) - precision
	}
	return got
}

var _ = DescribeTable("the rollout of a new revision",
	func(spec graftv1alpha1.Rollout, members []Member, want outcome) {
		Expect(decide(spec, false, members...)).To(Equal(want))
	},
	Entry("starts everyone without stages", graftv1alpha1.Rollout{},
		[]Member{old(0), {Position: Absent}}, outcome{Start: []int{0, 1}}),
	Entry("is not halted by a failure without stages", graftv1alpha1.Rollout{},
		[]Member{notDone(0, Current, time.Hour), {Position: Absent}}, outcome{Start: []int{1}, Failed: []int{0}}),
	Entry("is not complete without Targets", staged(), nil, outcome{}),
	Entry("starts with one canary", staged(),
		[]Member{old(prod), old(canary), old(canary)}, outcome{Start: []int{1}}),
	Entry("passes over an empty stage", staged(),
		[]Member{old(prod), old(prod), old(prod), old(rest)}, outcome{Start: []int{0, 1}}),
	Entry("waits for the canary until its deadline", staged(),
		[]Member{notDone(canary, Current, time.Minute), old(canary), old(prod)}, outcome{Next: 9 * time.Minute}),
	Entry("soaks from when the last canary turned healthy", staged(),
		[]Member{done(canary, Current, time.Hour), done(canary, Current, time.Minute), old(prod)}, outcome{Next: 4 * time.Minute}),
	Entry("asks for a new verdict after the soak", staged(),
		[]Member{soaked(canary, 6*time.Minute), done(canary, Current, 6*time.Minute), old(prod)}, outcome{Recheck: []int{1}}),
	Entry("asks again if the last one is from before the end of the soak", staged(),
		[]Member{{Stage: canary, Position: Current, Health: Health{Done: true, Since: noon.Add(-6 * time.Minute), Checked: noon.Add(-time.Minute)}}, old(prod)}, outcome{Recheck: []int{0}}),
	Entry("does not ask while paused", staged(paused),
		[]Member{done(canary, Current, 6*time.Minute), old(prod)}, outcome{}),
	Entry("moves on after the soak and that verdict", staged(),
		[]Member{soaked(canary, 6*time.Minute), old(prod), old(rest)}, outcome{Start: []int{1}}),
	Entry("starts nothing more while a canary is unhealthy again", staged(),
		[]Member{notDone(canary, Current, 0), done(prod, Current, 0), old(prod)}, outcome{Next: 10 * time.Minute}),
	Entry("halts at the first failure", staged(),
		[]Member{notDone(canary, Current, time.Hour), old(canary), old(prod)}, outcome{Failed: []int{0}, Halted: true}),
	Entry("goes past a failure within the budget", staged(oneFailure),
		[]Member{notDone(canary, Current, time.Hour), old(canary)}, outcome{Start: []int{1}, Failed: []int{0}}),
	Entry("spends one budget on all stages", staged(oneFailure),
		[]Member{notDone(canary, Current, time.Hour), notDone(prod, Current, time.Hour), old(prod)}, outcome{Failed: []int{0, 1}, Halted: true}),
	Entry("counts a Target that cannot have a child as failed", staged(),
		[]Member{{Stage: canary, Position: Refused}, old(prod)}, outcome{Failed: []int{0}, Halted: true}),
	Entry("waits for a child that is still being deleted", staged(),
		[]Member{notDone(canary, Leaving, 0), old(prod)}, outcome{Next: 10 * time.Minute}),
	Entry("brings a fix to the broken canary first", staged(),
		[]Member{old(canary), notDone(canary, OldRevision, time.Hour)}, outcome{Start: []int{1}}),
	Entry("gives a broken cluster of a later stage no untried revision", staged(),
		[]Member{old(canary), notDone(prod, OldRevision, time.Hour)}, outcome{Start: []int{0}}),
	Entry("lets corrected values through to a failed Target while halted", staged(),
		[]Member{notDone(prod, Current, time.Hour), notDone(prod, OldValues, time.Hour), done(prod, OldValues, time.Hour)},
		outcome{Start: []int{1}, Failed: []int{0}, Halted: true}),
	Entry("starts nothing while paused", staged(paused),
		[]Member{{Stage: canary}, notDone(prod, OldValues, time.Hour)}, outcome{}),
	Entry("soaks in the last stage too", staged(),
		[]Member{done(canary, Current, 0)}, outcome{Next: 5 * time.Minute}),
	Entry("is complete when every stage is passed", staged(),
		[]Member{soaked(canary, time.Hour), done(rest, Current, 0)}, outcome{Complete: true}),
)

var _ = DescribeTable("a stage that loses its only Target",
	func(lost Member, stable bool, deserted string) {
		past := Past{Stable: stable, Stages: Decide(staged(), []Member{lost, old(prod)}, Past{Stable: stable}, noon).Stages}
		for range 2 {
			d := Decide(staged(), []Member{old(prod)}, past, noon)
			Expect(d.Deserted).To(Equal(deserted))
			Expect(slices.Contains(d.Start, 0)).To(Equal(deserted == ""))
			past.Stages = d.Stages
		}
		Expect(Decide(staged(), []Member{soaked(canary, time.Hour), old(prod)}, past, noon).Start).To(Equal([]int{1}))
	},
	Entry("holds the rollout if that had failed", notDone(canary, Current, time.Hour), false, "canary"),
	Entry("holds it if that had only just been started", old(canary), false, "canary"),
	Entry("holds it if that was soaking", done(canary, Current, 0), false, "canary"),
	Entry("is passed if that had soaked", soaked(canary, time.Hour), false, ""),
	Entry("is passed by a revision that is known to be good", notDone(canary, Current, time.Hour), true, ""),
)

var _ = It("does not wait for a stage that had a Target only before the rollout reached it", func() {
	past := Past{Stages: Decide(staged(), []Member{old(canary), done(prod, Current, 0)}, Past{}, noon).Stages}
	Expect(Decide(staged(), []Member{soaked(canary, time.Hour)}, past, noon).Complete).To(BeTrue())
})

var _ = Describe("a revision that has been through every stage", func() {
	It("does not soak again while no one waits", func() {
		Expect(decide(staged(), true, done(canary, Current, 0), done(prod, Current, 0))).To(Equal(outcome{Complete: true}))
	})
	It("returns to failed clusters at once, and to the others in turn", func() {
		Expect(decide(staged(), true, old(canary), old(prod), notDone(prod, OldRevision, time.Hour)).Start).To(Equal([]int{0, 2}))
	})
	It("reaches the canary although a later cluster is dead", func() {
		Expect(decide(staged(), true, old(canary), notDone(prod, Current, time.Hour)).Start).To(Equal([]int{0}))
	})
})

// The clusters of a simulated fleet turn healthy at random times, or never. Decide is
// told nothing but the Members, and each step loses some of its starts, as in a crash.
func TestRolloutKeepsItsRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := drawSpec(t)
		members := make([]Member, rapid.IntRange(1, 12).Draw(t, "members"))
		doomed := make([]bool, len(members))
		for i := range members {
			members[i] = done(rapid.IntRange(0, len(spec.Stages)).Draw(t, "stage"), Position(rapid.IntRange(0, 1).Draw(t, "position")), time.Hour)
			doomed[i] = rapid.IntRange(0, 7).Draw(t, "doomed") == 0
		}
		now := noon
		for step := 0; ; step++ {
			calm := step >= 30
			d := Decide(spec, members, Past{}, now)
			for _, i := range d.Start {
				checkStart(t, spec, members, i, now)
				if calm || rapid.Bool().Draw(t, "written") {
					members[i].Position, members[i].Health = Current, Health{Since: now}
				}
			}
			for _, i := range d.Recheck {
				if calm || rapid.Bool().Draw(t, "confirmed") {
					members[i].Health.Checked = now
				}
			}
			changed := len(d.Start)+len(d.Recheck) > 0
			for i, m := range members {
				if m.Position == Current && !m.Health.Done && !doomed[i] && (calm || rapid.Bool().Draw(t, "healthy")) {
					members[i].Health, changed = Health{Done: true, Since: now}, true
				}
			}
			switch {
			case !calm:
				now = now.Add(time.Duration(rapid.IntRange(0, 200).Draw(t, "seconds")) * time.Second)
			case changed:
			case !d.Next.IsZero():
				now = d.Next
			default:
				checkEnd(t, spec, members, doomed, d)
				return
			}
		}
	})
}

func drawSpec(t *rapid.T) graftv1alpha1.Rollout {
	spec := graftv1alpha1.Rollout{MaxFailures: rapid.Int32Range(0, 2).Draw(t, "budget")}
	for range rapid.IntRange(1, 3).Draw(t, "stages") {
		spec.Stages = append(spec.Stages, graftv1alpha1.Stage{
			MaxConcurrent: rapid.Int32Range(0, 3).Draw(t, "concurrency"),
			Soak:          &metav1.Duration{Duration: time.Duration(rapid.IntRange(0, 5).Draw(t, "soak")) * time.Minute},
		})
	}
	return spec
}

func checkStart(t *rapid.T, spec graftv1alpha1.Rollout, members []Member, started int, now time.Time) {
	stage, failed, updating := members[started].Stage, int32(0), int32(0)
	for i, m := range members {
		switch age, vouchedFor := now.Sub(m.Health.Since), max(m.Health.Checked.Sub(m.Health.Since), 0); {
		case m.Stage > stage:
		case m.Position == Current && !m.Health.Done && age > defaultDeadline:
			failed++
		case m.Stage < stage && (m.Position != Current || !m.Health.Done || vouchedFor < spec.Stages[m.Stage].Soak.Duration):
			t.Fatalf("member %d started before member %d of an earlier stage had soaked", started, i)
		case m.Stage == stage && m.Position == Current && !m.Health.Done:
			updating++
		}
	}
	if failed > spec.MaxFailures {
		t.Fatalf("member %d started after %d failures", started, failed)
	}
	if stage < len(spec.Stages) && spec.Stages[stage].MaxConcurrent > 0 && updating >= spec.Stages[stage].MaxConcurrent {
		t.Fatalf("member %d started beside %d others", started, updating)
	}
}

func checkEnd(t *rapid.T, spec graftv1alpha1.Rollout, members []Member, doomed []bool, d Decision) {
	hopeless := len(slices.DeleteFunc(doomed, func(d bool) bool { return !d })) > int(spec.MaxFailures)
	if d.Halted != hopeless || d.Complete == hopeless {
		t.Fatalf("ended with halted=%t and complete=%t, where halted should be %t", d.Halted, d.Complete, hopeless)
	}
	if d.Complete && slices.ContainsFunc(members, func(m Member) bool { return m.Position != Current }) {
		t.Fatal("complete with a member left behind")
	}
}
