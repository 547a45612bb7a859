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

	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// abandon lets go of objects that can be neither deleted nor released, unless
// Kubernetes would then delete them together with the ManagedResource.
func (p *pass) abandon(ctx context.Context, owner *plan.Owner, entries inventory.Inventory, cause error) (time.Duration, error) {
	if danger := p.whyStillOwner(ctx, owner, entries); danger != "" {
		return p.retryDelay(failureBackoff), p.reportLeaving(ctx, entries, fmt.Sprintf("The objects cannot be left as they are: %s. Until then: %v", danger, cause))
	}
	var names []string
	for _, entry := range entries.Sorted() {
		names = append(names, entry.String())
	}
	p.emit(ctx, corev1.EventTypeWarning, "Abandoned", nil, "abandon",
		fmt.Sprintf("%d objects were left as they are, with their stamps (%v): %s", len(names), cause, joinWithin(names, ", ", maxNote/2)))
	return p.letGo(ctx)
}

// whyStillOwner looks for an owner reference to the ManagedResource. Only an
// object in the source can have one, so that needs no connection to the target.
func (p *pass) whyStillOwner(ctx context.Context, owner *plan.Owner, entries inventory.Inventory) string {
	if theirs := p.route.Identity(); p.SourceUID != "" && theirs != "" && theirs != p.SourceUID {
		return ""
	}
	isToSelf := func(reference metav1.OwnerReference) bool { return reference.UID == p.mr.UID }
	for _, entry := range entries.Sorted() {
		if entry.Namespace != p.mr.Namespace {
			continue
		}
		object := &metav1.PartialObjectMetadata{}
		object.SetGroupVersionKind(entry.GroupVersionKind())
		switch err := p.live.Get(ctx, client.ObjectKey{Namespace: entry.Namespace, Name: entry.Name}, object); {
		case err == nil && slices.ContainsFunc(object.OwnerReferences, isToSelf):
			return fmt.Sprintf("%s has an owner reference to this ManagedResource, so Kubernetes would delete it; "+
				"mend the connection, or remove the references, as kubectl delete --cascade=orphan does", entry.ID)
		case client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) && owner.Policies.OwnerReferences:
			return fmt.Sprintf("%s may have an owner reference to this ManagedResource, and cannot be read in the source (%v); "+
				"mend the connection, or remove any such references and then set graft.dev/owner-references=false", entry.ID, err)
		}
	}
	return ""
}
