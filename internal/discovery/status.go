package discovery

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/source"
)

const maxNotices = 20

// statusOf is for a pass that has read the inventory.
func statusOf(d *graftv1alpha1.TargetDiscovery, targets int, notices []graftv1alpha1.Notice) graftv1alpha1.TargetDiscoveryStatus {
	var urgent, waiting []graftv1alpha1.Notice
	for _, notice := range slices.SortedFunc(slices.Values(notices), func(a, b graftv1alpha1.Notice) int {
		return cmp.Or(cmp.Compare(a.Target, b.Target), cmp.Compare(a.Message, b.Message))
	}) {
		if notice.Reason == graftv1alpha1.ReasonWaiting {
			waiting = append(waiting, notice)
		} else {
			urgent = append(urgent, notice)
		}
	}
	summary := fmt.Sprintf("entries with a Target: %d; waiting: %d", targets, len(waiting))
	status := withReady(d, graftv1alpha1.ReasonDiscovered, summary)
	if len(urgent) > 0 {
		status = withReady(d, urgent[0].Reason, fmt.Sprintf("%s: %s (%s; in need of attention: %d)", urgent[0].Target, urgent[0].Message, summary, len(urgent)))
	}
	status.Targets, status.Notices = int32(targets), slices.Concat(urgent, waiting)[:min(len(notices), maxNotices)]
	return status
}

// withReady leaves the rest of the status as it is.
func withReady(d *graftv1alpha1.TargetDiscovery, reason, message string) graftv1alpha1.TargetDiscoveryStatus {
	status, ready := *d.Status.DeepCopy(), metav1.ConditionFalse
	if reason == graftv1alpha1.ReasonDiscovered {
		ready = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: graftv1alpha1.Ready, Status: ready, Reason: reason, Message: source.Shorten(message), ObservedGeneration: d.Generation,
	})
	return status
}
