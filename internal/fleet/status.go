package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/source"
)

const maxListedFailures = 10

// Intent returns the status that has to be stored before any Action, if there is one: a new revision,
// and that it has reached a stage. Only the first tells the next revision which labels and annotations
// to take away, and only the second shows that a stage whose Targets have gone was not passed.
func (p *Plan) Intent() (graftv1alpha1.ManagedResourceSetStatus, bool) {
	intent := p.Set.Status
	_, isRecorded := find(intent.Revisions, p.current().Hash)
	isEntered := func(stage graftv1alpha1.StageStatus) bool { return stage.InProgress && !p.past.InProgress(stage.Name) }
	intent.Revisions, intent.Stages = p.history, p.decision.Stages
	return intent, p.Obstacle == nil && len(p.Actions) > 0 && len(p.wanted) > 0 && (!isRecorded || slices.ContainsFunc(intent.Stages, isEntered))
}

// Status describes the Set once the Actions have been carried out, but for those that the source refused.
func (p *Plan) Status(refused []graftv1alpha1.Failure) graftv1alpha1.ManagedResourceSetStatus {
	status := graftv1alpha1.ManagedResourceSetStatus{
		ObservedGeneration: p.Set.Generation,
		ObservedInputs:     p.Set.Inputs(p.SecretVersions, p.selected),
		Revision:           p.current().Hash,
		StableRevision:     p.Set.Status.StableRevision,
		Revisions:          p.history,
		Stages:             p.decision.Stages,
		Failures:           p.failures(refused),
		Conditions:         slices.Clone(p.Set.Status.Conditions),
	}
	for _, stage := range status.Stages {
		status.Targets += stage.Targets
		status.Updated += stage.Updated
		status.Done += stage.Done
		status.Failed += stage.Failed
	}
	// Some Target has to have shown the revision to work.
	if p.decision.Complete && status.Done > 0 {
		status.StableRevision = cmp.Or(status.Revision, status.StableRevision)
	}
	ready := metav1.Condition{Type: graftv1alpha1.Ready, Status: metav1.ConditionFalse, ObservedGeneration: p.Set.Generation, LastTransitionTime: metav1.NewTime(p.Now)}
	ready.Reason, ready.Message = p.summary(status, refused)
	if ready.Message = source.Shorten(ready.Message); ready.Reason == graftv1alpha1.ReasonRolledOut || ready.Reason == graftv1alpha1.ReasonNoTargets {
		ready.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	return status
}

func (p *Plan) failures(refused []graftv1alpha1.Failure) []graftv1alpha1.Failure {
	failures := slices.Clone(refused)
	for _, i := range p.decision.Failed {
		health := p.members[i].Health
		failures = append(failures, graftv1alpha1.Failure{Target: p.wanted[i].target.Name, Reason: health.Reason, Message: health.Message})
	}
	for _, at := range p.unwanted {
		if at.target == nil && hasReachedCluster(at.child) {
			failures = append(failures, graftv1alpha1.Failure{Target: at.child.Labels[graftv1alpha1.TargetLabel], Reason: "TargetMissing",
				Message: fmt.Sprintf("ManagedResource %s is left alone, because its Target is gone; create that again", at.child.Name)})
		}
	}
	failures = failures[:min(len(failures), maxListedFailures)]
	for i := range failures {
		failures[i].Message = source.Shorten(failures[i].Message)
	}
	return failures
}

func (p *Plan) summary(status graftv1alpha1.ManagedResourceSetStatus, refused []graftv1alpha1.Failure) (reason, message string) {
	number, spec := p.current().Number, RolloutOf(p.Set)
	soaking := slices.IndexFunc(status.Stages, func(stage graftv1alpha1.StageStatus) bool { return stage.SoakingUntil != nil })
	switch {
	case p.Obstacle != nil:
		return p.Obstacle.Reason, p.Obstacle.Error()
	case len(refused) > 0:
		return graftv1alpha1.ReasonWriteFailed, fmt.Sprintf("cannot write the child of Target %s: %s", refused[0].Target, refused[0].Message)
	case status.Targets == 0:
		return graftv1alpha1.ReasonNoTargets, "spec.targetSelector picks no Target"
	case p.decision.Complete && status.Failed == 0:
		return graftv1alpha1.ReasonRolledOut, fmt.Sprintf("revision %d is applied, healthy and rolled out on every Target", number)
	case p.decision.Halted:
		return graftv1alpha1.ReasonHalted, fmt.Sprintf("revision %d has failed on more Targets than maxFailures (%d) allows; fix it or undo it. %s",
			number, spec.MaxFailures, describe(status.Failures[0]))
	case p.decision.Deserted != "":
		return graftv1alpha1.ReasonHalted, fmt.Sprintf("stage %s lost all its Targets in the middle of a rollout, so none can vouch for revision %d; "+
			"give it a Target, remove the stage, or go back to the stable revision", p.decision.Deserted, number)
	case p.decision.Complete:
		return graftv1alpha1.ReasonDegraded, fmt.Sprintf("revision %d has failed on %d of %d Targets. %s",
			number, status.Failed, status.Targets, describe(status.Failures[0]))
	case spec.Paused:
		return graftv1alpha1.ReasonPaused, fmt.Sprintf("revision %d waits until spec.rollout.paused is lifted", number)
	case soaking >= 0:
		return graftv1alpha1.ReasonSoaking, fmt.Sprintf("revision %d is soaking in stage %s", number, status.Stages[soaking].Name)
	default:
		return graftv1alpha1.ReasonProgressing, fmt.Sprintf("revision %d is rolling out", number)
	}
}

func describe(failure graftv1alpha1.Failure) string {
	return fmt.Sprintf("Target %s: %s", failure.Target, failure.Message)
}
