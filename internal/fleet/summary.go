package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/rollout"
)

// progress tells a rollout that is under way from trouble after it. It names members by their index.
type progress struct {
	// finished says that the revision is stable, and that no Target waits for new content or is taking it in.
	finished      bool
	updatingSince *metav1.Time
	// troubled have missed the deadline or, after a rollout, are broken or stopped. unsettled are the others that are not done.
	troubled, unsettled []int
}

func (p *Plan) progress(isStable bool) progress {
	pr := progress{finished: isStable, updatingSince: p.Set.Status.UpdatingSince, troubled: slices.Clone(p.decision.Failed)}
	if pr.updatingSince == nil && slices.ContainsFunc(p.Actions, Action.givesContent) {
		pr.updatingSince = new(metav1.NewTime(p.Now.Truncate(time.Second)))
	}
	failed := sets.New(p.decision.Failed...)
	for i, member := range p.members {
		switch {
		case member.Position < rollout.Current:
			pr.finished = false
			if member.Gated && p.isBroken(i) { // No deadline runs for it, but it must not go unseen.
				pr.troubled = append(pr.troubled, i)
			}
		case !member.Health.Done && !failed.Has(i):
			pr.unsettled = append(pr.unsettled, i)
			pr.finished = pr.finished && (pr.updatingSince == nil || rollout.UpdatedAt(p.wanted[i].child).Before(pr.updatingSince.Time))
		}
	}
	if pr.finished {
		pr.updatingSince = nil
		pr.troubled = append(pr.troubled, slices.DeleteFunc(slices.Clone(pr.unsettled), func(i int) bool { return !p.isBroken(i) })...)
	}
	return pr
}

func (p *Plan) isBroken(member int) bool {
	return slices.Contains([]status.Phase{status.Failed, status.Unhealthy, status.Held, status.Ignored, status.Suspended}, p.wanted[member].read.Phase)
}

// summary returns the reason and the message of the Ready condition.
func (p *Plan) summary(refused []graftv1alpha1.Failure, pr progress) (reason, message string) {
	switch {
	case p.Obstacle != nil:
		return p.Obstacle.Reason, p.Obstacle.Error()
	case len(refused) > 0:
		return graftv1alpha1.ReasonWriteFailed, fmt.Sprintf("cannot write the child of Target %s: %s", refused[0].Target, refused[0].Message)
	case p.IsHeld():
		return graftv1alpha1.ReasonDeletionPending, p.describeHolds()
	}
	reason, message = p.describeCurrent(pr)
	switch {
	case p.rollback == nil:
		return reason, message
	case reason == graftv1alpha1.ReasonRolledOut:
		return graftv1alpha1.ReasonRolledBack, p.DescribeRollback()
	default:
		return graftv1alpha1.ReasonRolledBack, p.DescribeRollback() + ". Meanwhile, " + message
	}
}

// DescribeStable is for a Set whose rollback stands. It returns the reason and the message that it would have without that.
func (p *Plan) DescribeStable() (reason, message string) {
	reason, message = p.describeCurrent(p.progress(true))
	return reason, source.Truncate(message, maxSummary)
}

// describeCurrent says how far the revision is that the Targets are to have.
func (p *Plan) describeCurrent(pr progress) (reason, message string) {
	switch missing, isOver := p.missing(), pr.finished || p.decision.Complete; {
	case len(p.members) > 0 && !isOver:
		return p.describeRollout(pr)
	case len(p.shut) > 0:
		return graftv1alpha1.ReasonOutsideWindow, p.describeShut()
	case len(pr.troubled)+len(pr.unsettled) > 0:
		return p.describeTrouble(pr)
	case len(missing) > 0:
		return graftv1alpha1.ReasonTargetMissing, describe(missing[0])
	case len(p.paused) > 0:
		return graftv1alpha1.ReasonPaused, fmt.Sprintf("the Set no longer selects %s, where nothing changes until spec.rollout.paused is lifted", listTargets(p.paused))
	case len(p.members) == 0:
		return graftv1alpha1.ReasonNoTargets, "spec.targetSelector picks no Target"
	default:
		return graftv1alpha1.ReasonRolledOut, fmt.Sprintf("revision %d is applied, healthy and rolled out on every Target", p.current().Number)
	}
}

// describeRollout says what a rollout waits for.
func (p *Plan) describeRollout(pr progress) (reason, message string) {
	number, spec, stages := p.current().Number, RolloutOf(p.Set), p.decision.Stages
	soaking := slices.IndexFunc(stages, func(stage graftv1alpha1.StageStatus) bool { return stage.SoakingUntil != nil })
	switch {
	case p.halt.isUndecided:
		return graftv1alpha1.ReasonProgressing, fmt.Sprintf("revision %d has missed its deadline, and is rolled back if the failure is confirmed. %s",
			number, describe(p.failure(p.decision.Failed[0])))
	case p.decision.Halted:
		advice := "fix it"
		if stable := p.Set.Status.StableRevision; stable != "" && !p.past.Stable {
			advice = "fix it, or go back with 'graft rollout undo " + p.Set.Name + " --to-stable'"
		}
		if p.halt.why != "" {
			advice += ". It is not rolled back: " + p.halt.why
		}
		return graftv1alpha1.ReasonHalted, fmt.Sprintf("revision %d has failed on more Targets than maxFailures (%d) allows; %s. %s",
			number, spec.MaxFailures, advice, describe(p.failure(p.decision.Failed[0])))
	case p.decision.Deserted != "":
		return graftv1alpha1.ReasonHalted, fmt.Sprintf("stage %s lost all its Targets in the middle of a rollout, so none can vouch for revision %d; "+
			"give it a Target, remove the stage, or go back to the stable revision", p.decision.Deserted, number)
	case spec.Paused:
		return graftv1alpha1.ReasonPaused, fmt.Sprintf("revision %d waits until spec.rollout.paused is lifted", number)
	case soaking >= 0:
		return graftv1alpha1.ReasonSoaking, fmt.Sprintf("revision %d is soaking in stage %s", number, stages[soaking].Name)
	}
	// The earliest stage holds up the others, and in it a broken Target says most.
	awaited := slices.Concat(pr.unsettled, p.decision.Start, p.decision.Recheck)
	if len(p.decision.Gated) > 0 && !slices.ContainsFunc(awaited, func(i int) bool { return p.members[i].Stage <= p.gatedStage() && !p.isShut(i) }) {
		return p.describeGate()
	}
	if len(awaited) > 0 && !slices.ContainsFunc(awaited, func(i int) bool { return !p.isShut(i) }) {
		return graftv1alpha1.ReasonOutsideWindow, p.describeShut()
	}
	if len(awaited) == 0 {
		return graftv1alpha1.ReasonProgressing, fmt.Sprintf("revision %d is rolling out", number)
	}
	stage := p.members[slices.MinFunc(awaited, func(a, b int) int { return cmp.Compare(p.members[a].Stage, p.members[b].Stage) })].Stage
	awaited = slices.DeleteFunc(awaited, func(i int) bool { return p.members[i].Stage != stage })
	first := awaited[max(slices.IndexFunc(awaited, func(i int) bool { return p.members[i].Position == rollout.Current && p.isBroken(i) }), 0)]
	why := p.failure(first)
	if member := p.members[first]; member.Position < rollout.Current {
		why.Message = "it has just been given its content"
	} else if member.Health.Done {
		why.Message = "it has soaked, and is checked once more"
	}
	return graftv1alpha1.ReasonProgressing, fmt.Sprintf("revision %d is rolling out; stage %s waits for %s. %s", number, stages[stage].Name, p.list(awaited), describe(why))
}

func (p *Plan) isShut(member int) bool { return slices.Contains(p.shut, p.wanted[member].target) }

// describeTrouble is for Targets that are not done although no rollout is under way.
func (p *Plan) describeTrouble(pr progress) (reason, message string) {
	members := pr.troubled
	all := func(is func(status.Status) bool) bool {
		return !slices.ContainsFunc(members, func(i int) bool { return !is(p.wanted[i].read) })
	}
	switch {
	case len(members) == 0:
		// Trouble ends when every Target is done again, and not while one is still being checked.
		members, reason = pr.unsettled, graftv1alpha1.ReasonProgressing
		if before := meta.FindStatusCondition(p.Set.Status.Conditions, graftv1alpha1.Ready); before != nil &&
			(before.Reason == graftv1alpha1.ReasonDegraded || before.Reason == graftv1alpha1.ReasonUnreachable) {
			reason = before.Reason
		}
		message = "waits for"
	case all(func(s status.Status) bool { return s.Cause == status.Unreachable }):
		reason, message = graftv1alpha1.ReasonUnreachable, "cannot be checked or repaired on"
	case all(func(s status.Status) bool { return s.Phase == status.Suspended }):
		reason, message = graftv1alpha1.ReasonSuspended, "is suspended on"
	default:
		reason, message = graftv1alpha1.ReasonDegraded, "is not well on"
	}
	return reason, fmt.Sprintf("revision %d %s %s (%d of %d). %s", p.current().Number, message, p.list(members), len(members), len(p.members), describe(p.failure(members[0])))
}

// remarks are what an operator should know whatever the reason.
func (p *Plan) remarks(reason string) (text string) {
	if i := slices.IndexFunc(p.decision.Gated, p.isBroken); i >= 0 {
		text += fmt.Sprintf("; Target %s is not well while it waits, as status.failures says", p.wanted[p.decision.Gated[i]].target.Name)
	}
	if len(p.shut) > 0 && (reason != graftv1alpha1.ReasonOutsideWindow || len(p.decision.Gated) > 0) {
		text += fmt.Sprintf("; a deletion also waits for a window on %s", listTargets(p.shutNames()))
	}
	for _, stage := range p.decision.Stages {
		if stage.Targets == 0 && len(p.members) > 0 && stage.Name != p.decision.Deserted {
			text += fmt.Sprintf("; stage %s selects no Target", stage.Name)
		}
	}
	if own := p.Set.Spec.Template.Spec.SecretRefs; len(own) > 0 && slices.Equal(own, p.newest().Template.Spec.SecretRefs) {
		text += "; the template names the copies that an undo put there, so edits of other Secrets do nothing until secretRefs names them again"
	}
	return text
}

func (p *Plan) list(members []int) string {
	names := make([]string, len(members))
	for i, member := range members {
		names[i] = p.wanted[member].target.Name
	}
	return listTargets(names)
}

func listTargets(names []string) string {
	const shown = 3
	switch {
	case len(names) == 1:
		return "Target " + names[0]
	case len(names) <= shown:
		return "Targets " + strings.Join(names, ", ")
	default:
		return fmt.Sprintf("Targets %s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
}

func describe(failure graftv1alpha1.Failure) string {
	return fmt.Sprintf("Target %s: %s", failure.Target, failure.Message)
}
