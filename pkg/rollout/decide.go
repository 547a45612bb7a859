// Package rollout has the rules of revisions and stages. To find why a rollout
// waits, start at internal/fleet, which plans a Set with them and lists every reason.
//
// Everything here is a pure function of API objects and the time. A rollout has
// no cursor: what it has done is written on the children, and each decision
// starts from them, so a restart at any point changes nothing. The price is that
// a stage is never passed for good: while a canary is unhealthy, later stages
// start nothing more, and it has to soak again. The Set's status adds only what
// children that have gone cannot tell.
package rollout

import (
	"cmp"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

const (
	defaultDeadline = 10 * time.Minute
	// precision is that of the API's timestamps. It is added to every wait, so that none is cut short.
	precision = time.Second
)

// Position says what a Target's child has been given.
type Position int

// The positions of a Member.
const (
	// Absent has no child yet.
	Absent Position = iota
	// OldRevision has a child at another revision.
	OldRevision
	// OldValues has a child at the current revision, with other values, patches or secret values.
	OldValues
	// Current has a child at the current revision and values.
	Current
	// Leaving has a child that must finish its deletion before another can be made.
	Leaving
	// Refused cannot have a child, or cannot be given anything new.
	Refused
)

// Member is one selected Target.
type Member struct {
	// Stage is an index into the stages, or their number for a Target that none picks.
	Stage    int
	Position Position
	// Health is that of the child, at whatever it has been given.
	Health Health
	// Gated says that it may not be given anything now, whether or not it is its turn.
	Gated bool
}

// Past is what a Set's status says of its rollouts so far.
type Past struct {
	// Stable says that the current revision has been through every stage before.
	Stable bool
	// Stages are those of the last Decision, about whichever revision: a fix needs a canary too.
	Stages []graftv1alpha1.StageStatus
}

// InProgress reports whether a rollout has reached a stage, and none has passed it since.
func (p Past) InProgress(stage string) bool {
	return slices.ContainsFunc(p.Stages, func(s graftv1alpha1.StageStatus) bool { return s.Name == stage && s.InProgress })
}

// Decision is what a rollout does now. It names Members by their index.
type Decision struct {
	// Start lists the Members that get the current revision and values now.
	Start []int
	// Gated lists the Members whose stage has been reached, and that wait for a gate.
	Gated []int
	// Recheck lists the Members that have soaked, and are asked to confirm their health.
	Recheck []int
	// Failed lists the Members that count against the failure budget.
	Failed []int
	// Stages holds the counts as they are once Start has been carried out.
	Stages []graftv1alpha1.StageStatus
	// Halted says that more Members have failed than the budget allows.
	Halted bool
	// Deserted names the stage that holds the rollout up because it lost all its Members before it was passed.
	Deserted string
	// Complete says that there are Members, and that every stage has been passed.
	Complete bool
	// Next is when time alone changes the decision, or zero if it never does.
	Next time.Time
}

// Decide returns the next step of a rollout.
func Decide(spec graftv1alpha1.Rollout, members []Member, past Past, now time.Time) Decision {
	d := decider{spec: spec, members: members, past: past, now: now, open: true}
	// A soak protects the Targets after it, and vouches for a new revision.
	d.soaks = !past.Stable || slices.ContainsFunc(members, func(m Member) bool { return m.Position != Current })

	byStage := make([][]int, len(spec.Stages)+1)
	for i, member := range members {
		byStage[member.Stage] = append(byStage[member.Stage], i)
	}
	for i, stage := range spec.Stages {
		d.decideStage(stage, byStage[i])
	}
	if rest := byStage[len(spec.Stages)]; len(rest) > 0 {
		d.decideStage(graftv1alpha1.Stage{Name: graftv1alpha1.LastStage}, rest)
	}
	d.Complete = d.open && len(members) > 0
	return d.Decision
}

// Deadline returns when a Target that has not been done since a time counts as failed.
func Deadline(spec graftv1alpha1.Rollout, since time.Time) time.Time {
	return since.Add(cmp.Or(spec.ProgressDeadline, &metav1.Duration{Duration: defaultDeadline}).Duration + precision)
}

type decider struct {
	Decision

	spec    graftv1alpha1.Rollout
	members []Member
	past    Past
	soaks   bool
	now     time.Time
	// open says that every stage so far has been passed.
	open bool
}

// tally sorts the Members of one stage by what they are waiting for.
type tally struct {
	graftv1alpha1.Counts

	outdated  []int
	gated     []int
	done      []int
	updating  int
	doneSince time.Time
}

func (d *decider) decideStage(stage graftv1alpha1.Stage, indices []int) {
	t, reached := d.count(indices), d.open
	// Only failures up to this stage count, so a dead cluster further on cannot keep a fix from the canary.
	// Without stages there is no order for a failure to protect, but there may be a rollback to make.
	d.Halted = (len(d.spec.Stages) > 0 || d.spec.OnFailure == graftv1alpha1.OnFailureRollback && !d.past.Stable) && len(d.Failed) > int(d.spec.MaxFailures)
	d.open = d.open && !d.Halted

	slots := 0
	if d.open {
		slots, d.Gated = concurrency(stage, len(indices))-t.updating, append(d.Gated, t.gated...)
	}
	started := d.choose(t.outdated, slots)
	d.Start = append(d.Start, started...)
	t.Updated += int32(len(started))

	status := graftv1alpha1.StageStatus{Name: stage.Name, Counts: t.Counts}
	passed := d.open && t.Done+t.Failed == t.Targets
	if passed && d.soaks && t.Done > 0 && stage.Soak != nil && stage.Soak.Duration > 0 {
		end := t.doneSince.Add(stage.Soak.Duration + precision)
		if !d.reached(end) {
			status.SoakingUntil = &metav1.Time{Time: end.Truncate(precision)}
		}
		passed = status.SoakingUntil == nil && d.confirmed(t.done, end.Truncate(precision))
	}
	// Taking away a canary that has failed, or has yet to tell, must not count as its consent.
	isDeserted := t.Targets == 0 && !d.past.Stable && d.past.InProgress(stage.Name)
	if isDeserted && passed {
		d.Deserted, passed = stage.Name, false
	}
	status.InProgress = !d.past.Stable && !passed && (reached && t.Updated > 0 || d.past.InProgress(stage.Name))
	d.open = passed
	d.Stages = append(d.Stages, status)
}

func concurrency(stage graftv1alpha1.Stage, members int) int {
	limit := int(cmp.Or(stage.MaxConcurrent, math.MaxInt32))
	if stage.MaxConcurrentPercent > 0 {
		return min(limit, max(members*int(stage.MaxConcurrentPercent)/100, 1))
	}
	return limit
}

// confirmed reports whether every Member has been found healthy since a soak ended, and asks those that have not.
func (d *decider) confirmed(members []int, end time.Time) bool {
	stale := slices.DeleteFunc(members, func(i int) bool {
		checked := d.members[i].Health.Checked // Anyone may ask for a check, by any clock.
		return !checked.Before(end) && !checked.After(d.now)
	})
	if !d.spec.Paused {
		d.Recheck = append(d.Recheck, stale...)
	}
	return len(stale) == 0
}

func (d *decider) count(indices []int) tally {
	t := tally{Counts: graftv1alpha1.Counts{Targets: int32(len(indices))}}
	for _, i := range indices {
		member := d.members[i]
		if member.Position == Current {
			t.Updated++
		}
		switch {
		case member.Position < Current && member.Gated:
			t.gated = append(t.gated, i)
		case member.Position < Current:
			t.outdated = append(t.outdated, i)
		case member.Position == Current && member.Health.Done:
			t.Done++
			t.done = append(t.done, i)
			t.doneSince = later(t.doneSince, member.Health.Since)
		case member.Position == Refused || d.overdue(member):
			t.Failed++
			d.Failed = append(d.Failed, i)
		case member.Position == Current:
			t.updating++
		}
	}
	return t
}

// choose picks the outdated Members to start. Broken ones go first: they have
// the least to lose, and may be waiting for this very fix.
func (d *decider) choose(outdated []int, slots int) []int {
	if d.spec.Paused {
		return nil
	}
	var rescued, broken, others []int
	for _, i := range outdated {
		switch member := d.members[i]; {
		case member.Position == Absent || member.Health.Done:
			others = append(others, i)
		case (member.Position == OldValues || d.past.Stable) && d.overdue(member):
			// It has failed, and gets only its own new values or a revision known to be good.
			rescued = append(rescued, i)
		default:
			broken = append(broken, i)
		}
	}
	queue := slices.Concat(broken, others)
	return append(rescued, queue[:min(len(queue), max(slots-len(rescued), 0))]...)
}

func (d *decider) overdue(member Member) bool {
	return d.reached(Deadline(d.spec, member.Health.Since))
}

// reached reports whether a time has come, and else notes it as one to wake at.
func (d *decider) reached(t time.Time) bool {
	if !d.now.Before(t) {
		return true
	}
	if d.Next.IsZero() || t.Before(d.Next) {
		d.Next = t
	}
	return false
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
