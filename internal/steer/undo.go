package steer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
)

// Hint words a command of graft for an error, with the flags that lead to the Set's namespace.
type Hint func(command string) string

// FindRevision takes 0 for the one before the current.
func FindRevision(set *graftv1alpha1.ManagedResourceSet, number int64) (graftv1alpha1.RevisionRecord, error) {
	var kept []string
	for _, record := range slices.Backward(set.Status.Revisions) {
		if record.Number == number || number == 0 && record.Hash != set.Status.Revision {
			return record, nil
		}
		kept = append(kept, strconv.FormatInt(record.Number, 10))
	}
	if number == 0 {
		return graftv1alpha1.RevisionRecord{}, fmt.Errorf("%s has no earlier revision", view.NameOf(view.SetKind, set))
	}
	return graftv1alpha1.RevisionRecord{}, fmt.Errorf("%s has no revision %d; it keeps: %s", view.NameOf(view.SetKind, set), number, cmp.Or(strings.Join(kept, ", "), "none"))
}

// ChooseUndo returns the revision to go back to. With neither a number nor toStable it needs a report that is current.
func ChooseUndo(set *graftv1alpha1.ManagedResourceSet, report *statusview.Report, number int64, toStable bool, hint Hint) (none graftv1alpha1.RevisionRecord, _ error) {
	// After a rollback, the one before may be a revision that was no better, and that no Target has.
	if toStable || number == 0 && report.Rollback != nil {
		if number = view.RevisionNumber(set, set.Status.StableRevision); number == 0 {
			return none, fmt.Errorf("%s has no stable revision, as none has passed every stage; %s lists those that it has", report.ObjectName, hint("rollout history "+set.Name))
		}
	} else if number == 0 && lacksRevision(report) {
		number = report.Revision
	}
	record, err := FindRevision(set, number)
	if err == nil && record.Hash == set.Status.RejectedRevision && report.Rollback != nil {
		return none, fmt.Errorf("revision %d of %s was rolled back, and is still its spec; %s tries it again", number, report.ObjectName, hint("rollout retry "+set.Name))
	}
	return record, err
}

// lacksRevision reports whether the Set's latest change never became a revision.
func lacksRevision(report *statusview.Report) bool {
	return report.Reported == graftv1alpha1.ReasonInvalidSpec || report.Reported == graftv1alpha1.ReasonCannotReadSecret
}

// Undo makes a revision the Set's spec. It fails with a conflict if the Set has changed since it was read.
func Undo(ctx context.Context, to client.Writer, set *graftv1alpha1.ManagedResourceSet, revision graftv1alpha1.RevisionRecord, author string) error {
	before := set.DeepCopy()
	set.Spec.Template, set.Spec.Patches = fleet.TemplateOf(set, revision), revision.Patches
	fleet.ClaimAuthorOf(set, author, revision.Hash)
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, graftv1alpha1.RolledBack, fleet.RollbackMark(set, revision.Hash))
	return Write(ctx, to, set, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
