package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/pkg/rollout"
)

const (
	maxListedFailures = 10
	// maxSummary leaves room in a message for the remarks.
	maxSummary = 900
)

// Intent returns the status that has to be stored before any Action, if there is one: a new revision,
// that it has reached a stage, or a rollback. Only the first tells the next revision which labels and annotations
// to take away, only the second shows that a stage whose Targets have gone was not passed, and without
// the third a child that has gone back would look as if it had yet to get the revision.
func (p *Plan) Intent() (graftv1alpha1.ManagedResourceSetStatus, bool) {
	intent := p.Set.Status
	_, isRecorded := find(intent.Revisions, p.newest().Hash)
	isEntered := func(stage graftv1alpha1.StageStatus) bool { return stage.InProgress && !p.past.InProgress(stage.Name) }
	intent.Revisions, intent.Stages = p.history, p.decision.Stages
	intent.RejectedRevision, intent.Rollback = p.rejected(), p.rollback
	return intent, p.NewRollback() != nil || p.Obstacle == nil && len(p.Actions) > 0 && len(p.wanted) > 0 && (!isRecorded || slices.ContainsFunc(intent.Stages, isEntered))
}

// NewRollback returns the rollback that this plan has decided on, if any.
func (p *Plan) NewRollback() *graftv1alpha1.Rollback {
	if p.rollback == p.Set.Status.Rollback {
		return nil
	}
	return p.rollback
}

func (p *Plan) rejected() string {
	if p.rollback == nil {
		return ""
	}
	return p.newest().Hash
}

// Status describes the Set once the Actions have been carried out, but for those that the source refused.
func (p *Plan) Status(refused []graftv1alpha1.Failure) graftv1alpha1.ManagedResourceSetStatus {
	if p.Set.DeletionTimestamp != nil {
		return p.deletionStatus()
	}
	status := graftv1alpha1.ManagedResourceSetStatus{
		ObservedGeneration: p.Set.Generation,
		ObservedInputs:     p.Set.Inputs(p.SecretVersions, p.selected),
		Revision:           p.newest().Hash,
		StableRevision:     p.Set.Status.StableRevision,
		RejectedRevision:   p.rejected(),
		Rollback:           p.rollback,
		Revisions:          p.history,
		Stages:             p.stages(),
		Holds:              p.holds,
		Lease:              p.Lease,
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
		status.StableRevision = cmp.Or(p.current().Hash, status.StableRevision)
	}
	progress := p.progress(status.StableRevision == p.current().Hash)
	status.UpdatingSince, status.Failures = progress.updatingSince, p.failures(refused, progress)
	reason, message := p.summary(refused, progress)
	p.setReady(&status, reason, source.Truncate(message, maxSummary)+p.remarks(reason))
	return status
}

// deletionStatus leaves the counts as they were: nothing rolls out any more.
func (p *Plan) deletionStatus() graftv1alpha1.ManagedResourceSetStatus {
	status := *p.Set.Status.DeepCopy()
	status.ObservedGeneration, status.Holds, status.Lease = p.Set.Generation, p.holds, p.Lease
	switch {
	case p.IsHeld():
		p.setReady(&status, graftv1alpha1.ReasonDeletionPending, p.describeHolds())
	case len(p.shut) > 0:
		p.setReady(&status, graftv1alpha1.ReasonOutsideWindow, p.describeShut())
	default:
		p.setReady(&status, graftv1alpha1.ReasonDeletionPending, "its children are being removed")
	}
	return status
}

func (p *Plan) setReady(status *graftv1alpha1.ManagedResourceSetStatus, reason, message string) {
	ready := metav1.Condition{
		Type: graftv1alpha1.Ready, Status: metav1.ConditionFalse, Reason: reason, Message: source.Shorten(message),
		ObservedGeneration: p.Set.Generation, LastTransitionTime: metav1.NewTime(p.Now),
	}
	if reason == graftv1alpha1.ReasonRolledOut || reason == graftv1alpha1.ReasonNoTargets {
		ready.Status = metav1.ConditionTrue
	}
	status.Waiting = p.waiting(*status, ready)
	meta.SetStatusCondition(&status.Conditions, ready)
}

// stages does not count a child as updated that is stopped before it could apply the revision.
func (p *Plan) stages() []graftv1alpha1.StageStatus {
	stages := slices.Clone(p.decision.Stages)
	for i, member := range p.members {
		child := p.wanted[i].child
		if member.Position == rollout.Current && AppliedRevision(child) == "" ||
			member.Position == rollout.OldRevision && isStopped(child) && slices.Contains(p.decision.Start, i) {
			stages[member.Stage].Updated--
		}
	}
	return stages
}

func (p *Plan) failures(refused []graftv1alpha1.Failure, progress progress) []graftv1alpha1.Failure {
	failures := slices.Clone(refused)
	for _, i := range progress.troubled {
		failures = append(failures, p.failure(i))
	}
	failures = append(failures, p.missing()...)
	failures = failures[:min(len(failures), maxListedFailures)]
	for i := range failures {
		failures[i].Message = source.Shorten(failures[i].Message)
	}
	return failures
}

// failure says why a selected Target is not done.
func (p *Plan) failure(member int) graftv1alpha1.Failure {
	health, target := p.members[member].Health, p.wanted[member].target
	failure := graftv1alpha1.Failure{Target: target.Name, Reason: health.Reason, Message: cmp.Or(health.Message, "its health is being checked")}
	if ready := meta.FindStatusCondition(target.Status.Conditions, graftv1alpha1.Ready); ready != nil &&
		ready.Status != metav1.ConditionTrue && health.Reason == resourcesv1alpha1.ReasonChecksPending {
		failure.Message += fmt.Sprintf(", which is %s: %s", ready.Reason, ready.Message)
	}
	return failure
}

// missing lists the children whose Target has gone although they have objects in its cluster.
func (p *Plan) missing() (failures []graftv1alpha1.Failure) {
	for _, at := range p.unwanted {
		if at.target == nil && hasReachedCluster(at.child) {
			failures = append(failures, graftv1alpha1.Failure{Target: at.child.Labels[graftv1alpha1.TargetLabel], Reason: graftv1alpha1.ReasonTargetMissing,
				Message: fmt.Sprintf("ManagedResource %s is left alone, because its Target is gone; create that again", at.child.Name)})
		}
	}
	return failures
}
