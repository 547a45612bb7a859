package statustext

import (
	"cmp"
	"time"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/view/statusview"
)

// awaited words what each reason of a Set waits for. For any other it is a repair, which the message describes.
var awaited = map[string]string{
	graftv1alpha1.ReasonProgressing:      "its Targets",
	graftv1alpha1.ReasonSoaking:          "the soak to end",
	graftv1alpha1.ReasonPaused:           "the pause to end",
	graftv1alpha1.ReasonAwaitingApproval: "an approval",
	graftv1alpha1.ReasonOutsideWindow:    "a window",
	graftv1alpha1.ReasonRolledBack:       "a new revision or a retry",
	graftv1alpha1.ReasonDeletionPending:  "a deletion",
	graftv1alpha1.ReasonSuspended:        "a suspension to end",
}

// Waiting reads: "waiting for an approval in stage prod since 2027-01-04T09:00:00Z; to go on, run 'graft rollout approve …'".
func Waiting(w statusview.Waiting) string {
	text := "waiting for " + cmp.Or(awaited[w.Reason], "a fix")
	if w.Stage != "" {
		text += " in stage " + w.Stage
	}
	text += " since " + w.Since.UTC().Format(time.RFC3339)
	if w.Until != nil {
		text += ", until " + w.Until.UTC().Format(time.RFC3339)
	}
	if w.Command != "" {
		text += "; to go on, run '" + w.Command + "'"
	}
	return text
}
