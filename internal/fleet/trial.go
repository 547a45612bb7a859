package fleet

import (
	"fmt"
	"strconv"
	"time"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/rollout"
)

// trial is a child's time away from the stable revision. A rollback has to undo all of it, and no more.
type trial struct {
	// first is the number of the revision that it began with.
	first int64
	since time.Time
}

// trialOf falls back on what is safe to assume of a child that was promoted under another policy.
func (p *Plan) trialOf(child *resourcesv1alpha1.ManagedResource) trial {
	var first, seconds int64
	if _, err := fmt.Sscanf(child.Annotations[graftv1alpha1.OnTrial], "%d@%d", &first, &seconds); err == nil {
		return trial{first, time.Unix(seconds, 0)}
	}
	assumed := trial{p.stable().Number + 1, rollout.UpdatedAt(child)}
	if own, found := find(p.history, child.Annotations[graftv1alpha1.Revision]); found {
		assumed.first = min(assumed.first, own.Number)
	}
	return assumed
}

// triedBy returns the revisions that a child may have had in its trial, or the number of one that the history has lost.
func (p *Plan) triedBy(child *resourcesv1alpha1.ManagedResource) (tried []graftv1alpha1.RevisionRecord, missing int64) {
	next := min(p.trialOf(child).first, p.newest().Number)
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
var trialKeys = []string{graftv1alpha1.OnTrial, graftv1alpha1.Reverting, graftv1alpha1.RolledBack}

// trialMarks returns what a child that is given a revision has to know, and to remember, of rollbacks. live may be nil.
func (p *Plan) trialMarks(revision graftv1alpha1.RevisionRecord, live *resourcesv1alpha1.ManagedResource) map[string]string {
	marks, had, stable := map[string]string{}, revision.Hash, p.stable().Hash
	if live != nil {
		had = live.Annotations[graftv1alpha1.Revision]
	}
	if had != revision.Hash && (p.rollback != nil || isRollback(p.Set, revision)) {
		marks[graftv1alpha1.RolledBack] = revision.Hash
	}
	switch {
	case had != revision.Hash && p.rollback != nil:
		marks[graftv1alpha1.Reverting] = strconv.FormatInt(p.trialOf(live).since.Unix(), 10)
	case had == revision.Hash && live != nil && live.Annotations[graftv1alpha1.Reverting] != "" && !status.Of(live).Ready():
		marks[graftv1alpha1.Reverting] = live.Annotations[graftv1alpha1.Reverting] // It may have yet to let go of what was added.
	}
	if RolloutOf(p.Set).OnFailure == graftv1alpha1.OnFailureRollback && stable != "" && revision.Hash != stable {
		t := trial{revision.Number, p.Now}
		if live != nil && had != stable {
			t = p.trialOf(live)
		}
		marks[graftv1alpha1.OnTrial] = fmt.Sprint(t.first, "@", t.since.Unix())
	}
	return marks
}
