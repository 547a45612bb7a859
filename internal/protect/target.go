package protect

import (
	"strings"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// PendingRemoval returns the annotation RemovalPending for a Target whose OnRemoval is about to be overwritten.
func PendingRemoval(t *graftv1alpha1.Target) string { return "was:" + OwnOnRemoval(t) }

// OwnOnRemoval returns the OnRemoval that a Target has apart from any pending removal, or "".
func OwnOnRemoval(t *graftv1alpha1.Target) string {
	if pending := t.Annotations[graftv1alpha1.RemovalPending]; pending != "" {
		_, earlier, _ := strings.Cut(pending, ":")
		return earlier
	}
	return t.Annotations[graftv1alpha1.OnRemoval]
}
