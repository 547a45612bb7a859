package managedresourceset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/source"
)

const (
	maxListedFailures = 10
	// countsInterval spaces the status writes that bring nothing but new counts.
	countsInterval = time.Second
)

// retryable drops the error of a missing Secret, whose creation starts a pass anyway.
func retryable(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// status describes the Set once the step has been carried out.
func (s step) status(set *graftv1alpha1.ManagedResourceSet, f fleet, refused []graftv1alpha1.Failure, leaveErr error) graftv1alpha1.ManagedResourceSetStatus {
	if source.IsStale(s.obstacle) {
		return set.Status // The next pass will know better.
	}
	status := graftv1alpha1.ManagedResourceSetStatus{
		ObservedGeneration: set.Generation,
		ObservedInputs:     s.inputs,
		Revision:           s.current().Hash,
		Revisions:          s.history,
		Stages:             s.decision.Stages,
		Failures:           s.failures(f, refused),
		Conditions:         slices.Clone(set.Status.Conditions),
	}
	for _, stage := range status.Stages {
		status.Targets += stage.Targets
		status.Updated += stage.Updated
		status.Done += stage.Done
		status.Failed += stage.Failed
	}
	status.StableRevision = s.stableRevision(set.Status.StableRevision, status.Counts)

	reason, message := s.progress(set, status)
	if trouble := s.trouble(refused, leaveErr); trouble != nil {
		reason, message = trouble.Reason, trouble.Error()
	}
	ready := metav1.ConditionFalse
	if reason == graftv1alpha1.ReasonRolledOut || reason == graftv1alpha1.ReasonNoTargets {
		ready = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: graftv1alpha1.Ready, Status: ready, Reason: reason, Message: source.Shorten(message), ObservedGeneration: set.Generation,
	})
	return status
}

func (s step) failures(f fleet, refused []graftv1alpha1.Failure) []graftv1alpha1.Failure {
	failures := slices.Clone(refused)
	for _, i := range s.decision.Failed {
		health := s.members[i].Health
		failures = append(failures, graftv1alpha1.Failure{Target: f.seats[i].target.Name, Reason: health.Reason, Message: health.Message})
	}
	for _, child := range f.strays {
		if hasReachedCluster(child) {
			failures = append(failures, graftv1alpha1.Failure{Target: child.Labels[graftv1alpha1.TargetLabel], Reason: "TargetMissing",
				Message: fmt.Sprintf("ManagedResource %s is left alone, because its Target is gone; create that again", child.Name)})
		}
	}
	failures = failures[:min(len(failures), maxListedFailures)]
	for i := range failures {
		failures[i].Message = source.Shorten(failures[i].Message)
	}
	return failures
}

// trouble returns what kept the pass from doing its work, if anything.
func (s step) trouble(refused []graftv1alpha1.Failure, leaveErr error) *source.Problem {
	if obstacle, found := errors.AsType[*source.Problem](s.obstacle); found {
		return obstacle
	}
	switch {
	case len(refused) > 0:
		return &source.Problem{Reason: graftv1alpha1.ReasonWriteFailed, Err: fmt.Errorf("cannot write the child of Target %s: %s", refused[0].Target, refused[0].Message)}
	case leaveErr != nil && !source.IsStale(leaveErr):
		return &source.Problem{Reason: graftv1alpha1.ReasonWriteFailed, Err: leaveErr}
	default:
		return nil
	}
}

func (s step) progress(set *graftv1alpha1.ManagedResourceSet, status graftv1alpha1.ManagedResourceSetStatus) (reason, message string) {
	number, spec := s.current().Number, rolloutOf(set)
	soaking := slices.IndexFunc(status.Stages, func(stage graftv1alpha1.StageStatus) bool { return stage.SoakingUntil != nil })
	switch {
	case status.Targets == 0:
		return graftv1alpha1.ReasonNoTargets, "spec.targetSelector picks no Target"
	case s.decision.Complete && status.Failed == 0:
		return graftv1alpha1.ReasonRolledOut, fmt.Sprintf("revision %d is applied, healthy and rolled out on every Target", number)
	case s.decision.Halted:
		return graftv1alpha1.ReasonHalted, fmt.Sprintf("revision %d has failed on more Targets than maxFailures (%d) allows; fix it or undo it. %s",
			number, spec.MaxFailures, describe(status.Failures[0]))
	case s.decision.Deserted != "":
		return graftv1alpha1.ReasonHalted, fmt.Sprintf("stage %s lost all its Targets in the middle of a rollout, so none can vouch for revision %d; "+
			"give it a Target, remove the stage, or go back to the stable revision", s.decision.Deserted, number)
	case s.decision.Complete:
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

// recordFirst stores a new revision, and that it has reached a stage, before any child gets it.
// Only the first tells the next revision which labels and annotations to take away,
// and only the second shows that a stage whose Targets have gone was not passed.
func (r *reconciler) recordFirst(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, s step) error {
	isCurrent := func(record graftv1alpha1.RevisionRecord) bool { return record.Hash == s.current().Hash }
	isEntered := func(stage graftv1alpha1.StageStatus) bool { return stage.InProgress && !s.past.InProgress(stage.Name) }
	isNews := !slices.ContainsFunc(set.Status.Revisions, isCurrent) || slices.ContainsFunc(s.decision.Stages, isEntered)
	if s.obstacle != nil || len(s.writes) == 0 || !isNews {
		return nil //nolint:nilerr // The obstacle is reported in the status.
	}
	recorded := *set
	recorded.Status.Revisions, recorded.Status.Stages = s.history, s.decision.Stages
	written := recorded.DeepCopy()
	if err := r.client.Status().Update(ctx, written); err != nil {
		return fmt.Errorf("cannot record the revision: %w", err)
	}
	set.ResourceVersion = written.ResourceVersion
	return nil
}

// writeStatus returns when to try again, if it put the write off.
func (r *reconciler) writeStatus(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, status graftv1alpha1.ManagedResourceSetStatus, memory *memory) (time.Time, error) {
	before := set.Status
	if equality.Semantic.DeepEqual(before, status) {
		return time.Time{}, nil
	}
	if due := memory.statusWritten.Add(countsInterval); r.now().Before(due) && equality.Semantic.DeepEqual(withoutCounts(before), withoutCounts(status)) {
		return due, nil
	}
	set.Status = status
	if err := r.client.Status().Update(ctx, set); err != nil {
		return time.Time{}, fmt.Errorf("cannot write the status: %w", err)
	}
	memory.statusWritten = r.now()
	r.announce(set, before)
	return time.Time{}, nil
}

func withoutCounts(status graftv1alpha1.ManagedResourceSetStatus) graftv1alpha1.ManagedResourceSetStatus {
	stages := status.Stages
	status.Counts, status.Stages, status.Failures, status.ObservedInputs = graftv1alpha1.Counts{}, nil, nil, ""
	for _, stage := range stages {
		status.Stages = append(status.Stages, graftv1alpha1.StageStatus{Name: stage.Name, InProgress: stage.InProgress})
	}
	return status
}

// announce records the start and the outcome of a rollout as Events.
func (r *reconciler) announce(set *graftv1alpha1.ManagedResourceSet, before graftv1alpha1.ManagedResourceSetStatus) {
	ready := meta.FindStatusCondition(set.Status.Conditions, graftv1alpha1.Ready)
	previous := meta.FindStatusCondition(before.Conditions, graftv1alpha1.Ready)
	switch {
	case set.Status.Revision != before.Revision, set.Status.StableRevision != before.StableRevision:
		r.events.Eventf(set, nil, corev1.EventTypeNormal, ready.Reason, "RollOut", "%s", ready.Message)
	case ready.Reason == graftv1alpha1.ReasonHalted && (previous == nil || previous.Reason != ready.Reason):
		r.events.Eventf(set, nil, corev1.EventTypeWarning, ready.Reason, "RollOut", "%s", ready.Message)
	}
}
