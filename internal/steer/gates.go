package steer

import (
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
)

// PausePatch pauses or resumes a Set. Unless resourceVersion is empty, it is a precondition.
func PausePatch(paused bool, resourceVersion string) client.Patch {
	var precondition string
	if resourceVersion != "" {
		precondition = fmt.Sprintf(`"metadata":{"resourceVersion":%q},`, resourceVersion)
	}
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{%s"spec":{"rollout":{"paused":%t}}}`, precondition, paused))
}

// CheckApprovable refuses a Set whose requests are about an earlier spec than its own. It takes a report that is current.
func CheckApprovable(report *statusview.Report) error {
	if lacksRevision(report) {
		return fmt.Errorf("%s has no revision to approve: %s", report.ObjectName, report.Verdict)
	}
	return nil
}

// ApprovalFor answers the request that a stage has. It is named after that, so that a second try makes none, without the right to read the first.
func ApprovalFor(set *graftv1alpha1.ManagedResourceSet, stage string, ignoreWindows bool) *graftv1alpha1.Approval {
	request := fleet.RequestOf(set, stage)
	return &graftv1alpha1.Approval{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace,
			Name: fmt.Sprintf("%s-%d-%s", graftv1alpha1.LabelValue(set.Name), view.RevisionNumber(set, request.Revision),
				status.Digest(request.ID, strconv.FormatBool(ignoreWindows))),
			// To block the owner's deletion would take the right to update its finalizers.
			OwnerReferences: []metav1.OwnerReference{{APIVersion: view.SetKind.GroupVersion().String(), Kind: view.SetKind.Kind, Name: set.Name, UID: set.UID}},
		},
		Spec: graftv1alpha1.ApprovalSpec{Set: set.Name, Stage: stage, Revision: request.Revision, Request: request.ID, IgnoreWindows: ignoreWindows},
	}
}

// MarkRetry edits a Set so that it asks for its rejected revision again.
func MarkRetry(set *graftv1alpha1.ManagedResourceSet, hint Hint) error {
	switch name := view.NameOf(view.SetKind, set); {
	case set.DeletionTimestamp != nil:
		return fmt.Errorf("%s is being deleted, and rolls nothing out", name)
	case set.Status.Rollback == nil:
		return fmt.Errorf("%s has no revision that was rolled back, so there is nothing to retry; see %s", name, hint("status mrs/"+set.Name))
	default:
		metav1.SetMetaDataAnnotation(&set.ObjectMeta, graftv1alpha1.Retry, fleet.RetryMark(set.Status.Rollback))
		return nil
	}
}
