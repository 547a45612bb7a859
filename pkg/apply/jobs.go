package apply

import (
	"context"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// markExpired takes a Job with a time to live for finished if it has gone while nobody watched.
// It may have been deleted by hand, but running it twice would be the worse mistake.
func (p *pass) markExpired(ctx context.Context, wanted *plan.Wanted, entry inventory.Entry) (inventory.Entry, error) {
	if !wanted.Expires() || !wanted.Unchanged(entry) || entry.Finished() {
		return entry, nil
	}
	if live, err := p.Cluster.Get(ctx, wanted.Ref); err != nil || live != nil {
		return entry, err
	}
	switch p.lastJobEvent(ctx, wanted.ID) {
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

// lastJobEvent returns the reason with which the latest Job of a name ended, or "" if no Event tells.
func (p *pass) lastJobEvent(ctx context.Context, job inventory.ID) (reason string) {
	resource, err := p.Cluster.Resolve(ctx, schema.GroupVersionKind{Version: "v1", Kind: "Event"})
	if err != nil {
		return ""
	}
	events, _ := p.Cluster.List(ctx, resource, job.Namespace, metav1.ListOptions{FieldSelector: "involvedObject.kind=Job,involvedObject.name=" + job.Name})
	var uid string
	// An Event's name ends in its time, so they are listed in order.
	for _, event := range events {
		if about := content.String(event.Object, "involvedObject", "uid"); about != uid {
			uid, reason = about, ""
		}
		if given := content.String(event.Object, "reason"); slices.Contains(jobEndings, given) {
			reason = given
		}
	}
	return reason
}
