package fleet

import (
	"strconv"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
)

// A trial is a child's time away from the stable revision. A rollback has to undo all of it, and no more.

// startOfTrial returns the number of the revision that one began with. For a child that was promoted under another policy, it is the lowest that it can be.
func (p *Plan) startOfTrial(child *resourcesv1alpha1.ManagedResource) int64 {
	if first, err := strconv.ParseInt(child.Annotations[graftv1alpha1.OnTrial], 10, 64); err == nil {
		return first
	}
	if own, found := find(p.history, child.Annotations[graftv1alpha1.Revision]); found {
		return min(p.stable().Number+1, own.Number)
	}
	return p.stable().Number + 1
}

// triedBy returns the revisions that a child may have had in its trial, or the number of one that the history has lost.
func (p *Plan) triedBy(child *resourcesv1alpha1.ManagedResource) (tried []graftv1alpha1.RevisionRecord, missing int64) {
	next := min(p.startOfTrial(child), p.newest().Number)
	for _, revision := range p.history {
		if revision.Number > next {
			return nil, next
		}
		if revision.Number == next {
			tried, next = append(tried, revision), next+1
		}
	}
	return tried, 0
}

// trialKeys are the annotations that trialMarks gives.
var trialKeys = []string{graftv1alpha1.OnTrial, graftv1alpha1.WayBack, graftv1alpha1.Reverting, graftv1alpha1.RolledBack}

// trialMarks returns what a child that is given a revision has to know, and to remember, of rollbacks.
func (p *Plan) trialMarks(a Action) map[string]string {
	marks, live, stable := map[string]string{}, a.Live, p.stable().Hash
	moves := live != nil && live.Annotations[graftv1alpha1.Revision] != a.revision.Hash
	if moves && (p.rollback != nil || isRollback(p.Set, a.revision)) {
		marks[graftv1alpha1.RolledBack] = a.revision.Hash
	}
	// Until a pass has got through, it may have yet to let go of what the rejected revision added.
	if moves && p.rollback != nil || live != nil && live.Annotations[graftv1alpha1.Reverting] != "" && live.Status.ObservedGeneration != live.Generation {
		marks[graftv1alpha1.Reverting] = "true"
	}
	if RolloutOf(p.Set).OnFailure == graftv1alpha1.OnFailureRollback && stable != "" && a.revision.Hash != stable {
		first := a.revision.Number
		if live != nil && live.Annotations[graftv1alpha1.Revision] != stable {
			first = p.startOfTrial(live)
		}
		marks[graftv1alpha1.OnTrial], marks[graftv1alpha1.WayBack] = strconv.FormatInt(first, 10), p.wayBackOf(a.Target)
	}
	return marks
}

// wayBackOf covers what the stable revision may have for a Target that the one on trial does not show.
func (p *Plan) wayBackOf(target *graftv1alpha1.Target) string {
	differences := p.differences(p.stable(), target, nil)
	return status.Digest(differences[graftv1alpha1.Patches], differences[graftv1alpha1.SecretValues])
}
