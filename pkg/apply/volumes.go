package apply

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

var volumeClaimKind = schema.GroupVersionKind{Version: "v1", Kind: "PersistentVolumeClaim"}

// volumeItems returns the PersistentVolumeClaims that go with dropped StatefulSets.
//
// They have no entries. So one pass records their UIDs in the StatefulSet's entry, a
// later one deletes the StatefulSet, and the claims follow once that is gone. After a crash
// the entry says what is left to delete, unless the StatefulSet is wanted again, which clears it.
func (p *pass) volumeItems(ctx context.Context, items []*pruneItem) (volumes []*pruneItem) {
	for _, item := range items {
		selector, takesClaims := p.Owner.VolumeClaimsOf(item.Dropped, item.result.Verb)
		if !takesClaims || item.result.Err != nil {
			continue
		}
		listed, err := p.listVolumeClaims(ctx, item.Entry.Namespace, selector)
		if err != nil {
			item.result.Err = fmt.Errorf("cannot list its claims: %w", err)
		}
		for i := range listed {
			if volume := p.volumeItem(item, &listed[i]); volume != nil {
				volumes = append(volumes, volume)
			}
		}
	}
	p.decideAll(ctx, volumes)
	return volumes
}

func (p *pass) listVolumeClaims(ctx context.Context, namespace, selector string) ([]unstructured.Unstructured, error) {
	resource, err := p.Cluster.Resolve(ctx, volumeClaimKind)
	if err != nil {
		return nil, err
	}
	return p.Cluster.List(ctx, resource, namespace, metav1.ListOptions{LabelSelector: selector})
}

// volumeItem records a claim that goes with a StatefulSet, or returns nil for any other.
func (p *pass) volumeItem(statefulSet *pruneItem, claim *unstructured.Unstructured) *pruneItem {
	ref, entry := inventory.Ref{ID: inventory.IDOf(claim), Version: volumeClaimKind.Version}, &statefulSet.Entry
	if _, hasEntry := p.entries[ref.ID]; hasEntry || claim.GetDeletionTimestamp() != nil {
		return nil
	}
	if !slices.Contains(entry.VolumeClaims, claim.GetUID()) {
		if statefulSet.Live == nil || !plan.IsClaimOf(statefulSet.Live, claim) {
			return nil
		}
		// Callers may carry an entry with a live hash over in memory, and this one counts only once it is stored.
		entry.VolumeClaims, entry.LiveHash = append(slices.Clip(entry.VolumeClaims), claim.GetUID()), ""
		p.entries[entry.ID], statefulSet.hasUnrecordedVolumes = *entry, true
	}
	return &pruneItem{
		Dropped: plan.Dropped{Entry: inventory.Entry{Ref: ref}, Live: claim, GoesWith: entry.ID, UID: claim.GetUID()},
		cause:   graftv1alpha1.CauseStatefulSetDeleted, result: Result{Ref: ref, Dropped: true}, statefulSet: statefulSet,
	}
}

// stays reports whether an object that was to be deleted has turned out to be kept, or another's.
func (i *pruneItem) stays() bool {
	return i.Live != nil && slices.Contains([]plan.Verb{plan.Release, plan.HandOver, plan.Forget}, i.result.Verb)
}
