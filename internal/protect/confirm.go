// Package protect tells a deletion that someone meant from an accident in the source.
//
// Two things count as meant. A confirmation is a token that names one deletion of one
// object, so that one left in Git confirms nothing later. A removal is a Set's
// word to one child, so that a child which goes for any other reason releases.
package protect

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
)

// Token returns what confirms the hold that a ManagedResource's status shows.
func Token(mr *resourcesv1alpha1.ManagedResource) string { return TokenAt(mr, status.Echoed(mr)) }

// TokenAt returns what confirms a hold at the given inputs. The Secrets do not count
// for a deletion: they may be going too, and it does not depend on them.
func TokenAt(mr *resourcesv1alpha1.ManagedResource, inputs status.Inputs) string {
	if mr.DeletionTimestamp != nil {
		inputs.Secrets = "deleted"
	}
	differences := mr.Annotations[graftv1alpha1.Values] + mr.Annotations[graftv1alpha1.Patches] + mr.Annotations[graftv1alpha1.Repatched]
	return status.Digest(fmt.Sprint(mr.UID, " ", mr.Generation), differences, inputs.Secrets)
}

// Confirms reports whether a ManagedResource or a Set has a token in graft.dev/confirm-deletion.
func Confirms(object metav1.Object, token string) bool {
	return slices.Contains(strings.Fields(strings.ReplaceAll(object.GetAnnotations()[graftv1alpha1.ConfirmDeletion], ",", " ")), token)
}

// MarkRemoval lets a child delete its objects when it goes.
func MarkRemoval(child *resourcesv1alpha1.ManagedResource, cause graftv1alpha1.JournalCause) {
	metav1.SetMetaDataAnnotation(&child.ObjectMeta, graftv1alpha1.Removal, fmt.Sprintf("%s:%s", cause, child.UID))
}

// RemovalOf returns why a child's Set has let it go, or false if it has not. A mark that was copied from another object does not count.
func RemovalOf(child *resourcesv1alpha1.ManagedResource) (graftv1alpha1.JournalCause, bool) {
	cause, marked := strings.CutSuffix(child.Annotations[graftv1alpha1.Removal], ":"+string(child.UID))
	return graftv1alpha1.JournalCause(cause), marked
}
