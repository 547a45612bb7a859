package managedresource

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/scheduler"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

// shutOutPatience tells a cluster that refuses everything from one that has a hiccup.
const shutOutPatience = 10 * time.Second

// staysShutOut reports whether pass after pass has been refused, for long enough.
func (m *memory) staysShutOut(refused bool, now time.Time) bool {
	switch {
	case !refused:
		m.shutOutSince = time.Time{}
	case m.shutOutSince.IsZero():
		m.shutOutSince = now
	default:
		return now.Sub(m.shutOutSince) >= shutOutPatience
	}
	return false
}

// abandon lets go of objects that can be neither deleted nor released, unless
// Kubernetes would then delete them together with the ManagedResource.
func (r *reconciler) abandon(ctx context.Context, p *pass, owner *plan.Owner, entries inventory.Inventory, why graftv1alpha1.JournalCause, cause error) (report, error) {
	if danger := r.whyStillOwner(ctx, p, owner, entries); danger != "" {
		message := fmt.Sprintf("The objects cannot be left as they are: %s. Until then: %v", danger, cause)
		return report{update: leaving(entries, status.Unreachable, message), backoff: scheduler.AfterFailure}, nil
	}
	var names []string
	record := journalEntry(p.mr, p.route, checksumOf(p.mr))
	for _, entry := range entries.Sorted() {
		names = append(names, entry.String())
		record.Objects = append(record.Objects, graftv1alpha1.JournalObject{
			APIVersion: entry.GroupVersionKind().GroupVersion().String(), Kind: entry.Kind, Namespace: entry.Namespace, Name: entry.Name,
			Action: graftv1alpha1.ActionAbandon, Cause: why,
		})
	}
	if r.Journal != nil {
		r.Journal(ctx, record)
	}
	log.FromContext(ctx).Info("Leaving objects behind", "objects", names) // The Event has room for only some.
	r.newAnnouncer(p).emit(ctx, corev1.EventTypeWarning, "Abandoned", nil, "abandon",
		fmt.Sprintf("%d objects were left as they are, with their stamps (%v): %s", len(names), cause, joinWithin(names, ", ", maxNote/2)))
	return report{}, r.finishLeaving(ctx, p)
}

// whyStillOwner looks for an owner reference to the ManagedResource. Only an
// object in the source can have one, so that needs no connection to the target.
func (r *reconciler) whyStillOwner(ctx context.Context, p *pass, owner *plan.Owner, entries inventory.Inventory) string {
	if theirs := p.route.Identity(); r.SourceUID != "" && theirs != "" && theirs != r.SourceUID {
		return ""
	}
	isToSelf := func(reference metav1.OwnerReference) bool { return reference.UID == p.mr.UID }
	for _, entry := range entries.Sorted() {
		if entry.Namespace != p.mr.Namespace {
			continue
		}
		switch references, err := r.referencesInSource(ctx, entry.ID); {
		case slices.ContainsFunc(references, isToSelf):
			return fmt.Sprintf("%s has an owner reference to this ManagedResource, so Kubernetes would delete it; "+
				"mend the connection, or remove the references, as kubectl delete --cascade=orphan does", entry.ID)
		case err != nil && owner.Policies.OwnerReferences:
			return fmt.Sprintf("%s may have an owner reference to this ManagedResource, and cannot be read in the source (%v); "+
				"mend the connection, or remove any such references and then set graft.dev/owner-references=false", entry.ID, err)
		}
	}
	return ""
}

// referencesInSource reads through any served version: the entry's may have been retired.
func (r *reconciler) referencesInSource(ctx context.Context, id inventory.ID) ([]metav1.OwnerReference, error) {
	object := &metav1.PartialObjectMetadata{}
	mapping, err := r.client.RESTMapper().RESTMapping(id.GroupKind())
	if err == nil {
		object.SetGroupVersionKind(mapping.GroupVersionKind)
		err = source.GetMetadata(ctx, r.live, client.ObjectKey{Namespace: id.Namespace, Name: id.Name}, object)
	}
	if meta.IsNoMatchError(err) || target.IsAbsent(err) {
		return nil, nil
	}
	return object.OwnerReferences, err
}
