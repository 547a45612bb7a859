package managedresource

import (
	"context"
	"fmt"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/deletion"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/suspend"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/target"
)

// guard adds to a pass's options what stands between a slip in the source and
// the target: suspensions, the confirmation that protect asks for, and the journal.
func (r *reconciler) guard(p *pass, options apply.Options, checksum func() string) apply.Options {
	token := protect.TokenAt(p.mr, p.inputs)
	options.Confirmed, options.WayOut = options.Confirmed || protect.Confirms(p.mr, token), wayOut(p.mr, token)
	if len(p.suspensions) > 0 {
		options.Suspended = p.suspensions.Covers
	}
	entry := journalEntry(p.mr, p.route, "")
	p.memory.journal.Store = func(ctx context.Context, intents []deletion.Intent) bool {
		entry := entry
		entry.Objects, entry.Checksum = intents, checksum()
		return r.Journal(ctx, entry)
	}
	if r.Journal != nil {
		options.Journal = &p.memory.journal
	}
	return options
}

func wayOut(mr *resourcesv1alpha1.ManagedResource, token string) string {
	annotate := fmt.Sprintf("or annotate the ManagedResource with %s=%s", graftv1alpha1.ConfirmDeletion, token)
	switch set := protect.SetOf(mr); {
	case set != nil:
		return fmt.Sprintf("to go ahead, run graft confirm %s -n %s", set.Name, mr.Namespace)
	case mr.DeletionTimestamp != nil:
		return fmt.Sprintf("to keep it, run graft delete %[1]s -n %[2]s --keep; to go ahead, run graft delete %[1]s -n %[2]s, %[3]s", mr.Name, mr.Namespace, annotate)
	default:
		return fmt.Sprintf("undo the change, or to go ahead run graft confirm %s -n %s, %s", mr.Name, mr.Namespace, annotate)
	}
}

// journalEntry returns an entry without its objects.
func journalEntry(mr *resourcesv1alpha1.ManagedResource, route target.Route, checksum string) graftv1alpha1.JournalEntrySpec {
	entry := graftv1alpha1.JournalEntrySpec{
		ManagedResource: graftv1alpha1.JournalSubject{Namespace: mr.Namespace, Name: mr.Name, UID: mr.UID},
		Target:          route.Target, ClusterUID: route.Identity(),
		Revision: mr.Annotations[graftv1alpha1.Revision], Checksum: checksum, Author: mr.Annotations[graftv1alpha1.Author],
	}
	if set := protect.SetOf(mr); set != nil {
		entry.Set = set.Name
	}
	return entry
}

// suspendedAs makes a report give the suspensions, under a reason, unless something has failed or is held.
func (r report) suspendedAs(reason string, suspensions suspend.List) report {
	if len(suspensions) == 0 {
		return r
	}
	r.deadlines = append(r.deadlines, suspensions.NextEnd())
	if r.cause = status.Gravest(r.cause, status.Suspension); r.cause == status.Suspension {
		r.conditions[0] = applied(resourcesv1alpha1.ConditionProgressing, reason, suspensions.String())
	}
	return r
}
