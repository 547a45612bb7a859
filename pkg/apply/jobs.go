package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

// MarkFinished returns an entry that keeps a Job from running again, if the record shows that it has ended and expires.
func MarkFinished(entry inventory.Entry, record target.Record) inventory.Entry {
	switch verdict := record.Verdict(false); {
	case !verdict.Finished || !record.Expires || entry.Finished():
	case verdict.Unhealthy != "":
		entry.State = inventory.Failed
	default:
		entry.State = inventory.Complete
	}
	return entry
}

// NoteEarlierRuns adds to a change which runs its Jobs with a time to live have had, and reports whether there is any to store
// before Converge. If graft dies between creating such a Job and storing that, an Event about any other run is all that is left of it.
func (a *Applier) NoteEarlierRuns(ctx context.Context, change Change) (noted bool) {
	for _, wanted := range change.Desired.Objects {
		entry := change.Recorded[wanted.ID]
		if !wanted.Expires() || change.Desired.Waits(wanted.ID) || !plan.IsChanging(entry) || entry.EarlierRuns != "" {
			continue
		}
		live, getErr := a.Cluster.Get(ctx, wanted.Ref)
		last, listErr := a.lastRun(ctx, wanted.ID)
		if getErr == nil && listErr == nil {
			entry.EarlierRuns = string(cmp.Or(live, &unstructured.Unstructured{}).GetUID()) + "," + last.uid
			change.Recorded[wanted.ID], noted = entry, true
		}
	}
	return noted
}

// forgetEarlierRuns is for a pass that has come to its end. A Job of that name that appears from now on may be anyone's.
// Only a pass that could not tell whether the Job has run leaves them for the next.
func (p *pass) forgetEarlierRuns() {
	for id, entry := range p.entries {
		if entry.EarlierRuns != "" && !slices.ContainsFunc(p.results, func(r Result) bool { return r.endUnread && r.ID == id }) {
			entry.EarlierRuns = ""
			p.entries[id] = entry
		}
	}
}

// markExpired takes a Job with a time to live for finished if it has gone while nobody watched.
// It may have been deleted by hand, but running it twice would be the worse mistake.
func (p *pass) markExpired(ctx context.Context, wanted *plan.Wanted, entry inventory.Entry) (inventory.Entry, error) {
	// The entry of an object that waits for its wave is still that of an earlier manifest.
	wasApplied, mayBeSent := wanted.Unchanged(entry), entry.EarlierRuns != "" && !p.desired.Waits(wanted.ID)
	if !wanted.Expires() || entry.Finished() || !wasApplied && !mayBeSent {
		return entry, nil
	}
	if live, err := p.Cluster.Get(ctx, wanted.Ref); err != nil || live != nil {
		return entry, err
	}
	last, err := p.lastRun(ctx, wanted.ID)
	if err != nil && !apierrors.IsForbidden(err) && !target.IsNotServed(err) { // Else no later try would learn more.
		return entry, fmt.Errorf("has gone, and the Events that tell how it ended cannot be listed: %w", err)
	}
	if !wasApplied {
		if last.uid == "" || slices.Contains(strings.Split(entry.EarlierRuns, ","), last.uid) {
			return entry, nil
		}
		entry = p.Owner.Applied(wanted, entry, plan.Footprint{})
	}
	switch last.ending {
	case "":
		entry.State, entry.EndUnseen = inventory.Complete, true
	case jobCompleted:
		entry.State = inventory.Complete
	default:
		entry.State = inventory.Failed
	}
	return entry, nil
}

const jobCompleted = "Completed"

var jobEndings = []string{jobCompleted, batchv1.JobReasonBackoffLimitExceeded, batchv1.JobReasonDeadlineExceeded,
	batchv1.JobReasonPodFailurePolicy, batchv1.JobReasonFailedIndexes, batchv1.JobReasonMaxFailedIndexesExceeded}

// jobRun is what Events tell of one Job. ending is the reason with which it ended.
type jobRun struct{ uid, ending string }

// lastRun returns the latest Job of a name that has an Event.
func (a *Applier) lastRun(ctx context.Context, job inventory.ID) (last jobRun, err error) {
	resource, err := a.Cluster.Resolve(ctx, schema.GroupVersionKind{Version: "v1", Kind: "Event"})
	if err != nil {
		return last, err
	}
	events, err := a.Cluster.List(ctx, resource, job.Namespace, metav1.ListOptions{FieldSelector: "involvedObject.kind=Job,involvedObject.name=" + job.Name})
	// An Event's name ends in its time, so they are listed in order.
	for _, event := range events {
		if about := content.String(event.Object, "involvedObject", "uid"); about != last.uid {
			last = jobRun{uid: about}
		}
		if reason := content.String(event.Object, "reason"); slices.Contains(jobEndings, reason) {
			last.ending = reason
		}
	}
	return last, err
}
