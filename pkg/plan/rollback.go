package plan

import (
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
)

// clockSlack is how far a cluster's clock may be behind graft's, with the rounding of both.
const clockSlack = 2 * time.Second

// trialOf takes a mark that it cannot read for a trial that has made nothing.
func trialOf(mr *resourcesv1alpha1.ManagedResource) time.Time {
	mark, found := mr.Annotations[graftv1alpha1.Reverting]
	if !found || mr.DeletionTimestamp != nil {
		return time.Time{}
	}
	seconds, err := strconv.ParseInt(mark, 10, 64)
	if err != nil {
		return time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	return time.Unix(seconds, 0)
}

// rollsBack reports whether what is dropped was dropped by a rollback, which no person has ordered.
func (o *Owner) rollsBack() bool { return !o.trial.IsZero() }

// outlivesRollback returns why a rollback releases an object that it would otherwise delete, or "".
func (o *Owner) outlivesRollback(id inventory.ID, live *unstructured.Unstructured) string {
	switch {
	case !o.rollsBack():
		return ""
	case HoldsData(id) || OwnsItsClaims(live):
		return "may hold data, which a rollback never deletes"
	case live.GetCreationTimestamp().Time.Before(o.trial.Add(-clockSlack)):
		return "is older than the revision that is rolled back"
	default:
		return ""
	}
}
