package view

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
)

// IsStampOf takes any cluster id for a ManagedResource that does not show its own.
func IsStampOf(stamp string, mr *resourcesv1alpha1.ManagedResource) bool {
	if shown := mr.Annotations[graftv1alpha1.Origin]; shown != "" {
		return shown == stamp
	}
	parsed, ok := origin.Parse(stamp)
	return ok && parsed.Namespace == mr.Namespace && parsed.Name == mr.Name
}

// BearsStampOf takes nil for an object that is absent.
func BearsStampOf(live *unstructured.Unstructured, mr *resourcesv1alpha1.ManagedResource) bool {
	return live != nil && IsStampOf(origin.StampOf(live), mr)
}

// Lists reports whether an object is in a ManagedResource's inventory.
func Lists(mr *resourcesv1alpha1.ManagedResource, id inventory.ID) bool {
	_, found := inventory.Read(mr.Status.Resources)[id]
	return found
}

// LastingFirst returns the entries with those last whose objects may rightly be absent: hooks, and what a later step creates.
func LastingFirst(mr *resourcesv1alpha1.ManagedResource) []inventory.Entry {
	var lasting, others []inventory.Entry
	for _, entry := range inventory.Read(mr.Status.Resources).Sorted() {
		if entry.IsHook() || entry.AwaitsStep() {
			others = append(others, entry)
		} else {
			lasting = append(lasting, entry)
		}
	}
	return append(lasting, others...)
}

// FirstStamp returns the stamp that Gardener's applier has put on a ManagedResource's objects.
func FirstStamp(ctx context.Context, cluster *Connection, mr *resourcesv1alpha1.ManagedResource) (origin.Origin, bool) {
	const tries = 10
	entries := LastingFirst(mr)
	for _, entry := range entries[:min(len(entries), tries)] {
		if live, _ := cluster.Get(ctx, entry.Ref); BearsStampOf(live, mr) {
			return origin.Parse(origin.StampOf(live))
		}
	}
	return origin.Origin{}, false
}
