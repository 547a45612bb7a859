package view

import (
	"context"
	"slices"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
)

// Overview is the source's ManagedResources and Targets, as far as the user may see them.
type Overview struct {
	Resources []*resourcesv1alpha1.ManagedResource
	Targets   []graftv1alpha1.Target
	// Namespace is the only one that could be read, or "" for all.
	Namespace string
}

func (r *Reader) ReadOverview(ctx context.Context) (l Overview, err error) {
	if l.Resources, l.Namespace, err = r.listVisibleResources(ctx); err == nil {
		l.Targets, err = r.ListVisibleTargets(ctx)
	}
	return l, err
}

func (l Overview) TargetOf(mr *resourcesv1alpha1.ManagedResource) *graftv1alpha1.Target {
	return TargetOf(l.Targets, mr.Namespace, InventoryClass(mr))
}

// Serves reports whether anything shows that a class leads to a cluster from a namespace.
func (l Overview) Serves(namespace, class string) bool {
	return TargetOf(l.Targets, namespace, class) != nil || slices.ContainsFunc(l.Resources, func(mr *resourcesv1alpha1.ManagedResource) bool {
		held, found := resourcesv1alpha1.FinalizerClass(mr.Finalizers)
		return found && held == class && l.TargetOf(mr) == nil
	})
}

// IgnoresClassOf reports whether a controller of class * serves a ManagedResource. Only
// that one applies another class under the default class's finalizer. It goes
// by what is stored, since a draft's class is not the one that its status is about.
func (l Overview) IgnoresClassOf(mr *resourcesv1alpha1.ManagedResource) bool {
	return InventoryClass(mr) == resourcesv1alpha1.DefaultClass && slices.ContainsFunc(l.Resources, func(stored *resourcesv1alpha1.ManagedResource) bool {
		return stored.UID == mr.UID && stored.Class() != InventoryClass(stored) && status.Of(stored).Applied()
	})
}

// SettingsSource returns the ManagedResource that best shows the settings for mr, or nil:
// itself, one of its class, or for a Target's class any other in its namespace or beyond.
// Several grafts may share a source, so beyond the namespace one of the Target's own writer comes first.
func (l Overview) SettingsSource(mr *resourcesv1alpha1.ManagedResource) (best *resourcesv1alpha1.ManagedResource) {
	target, bestScore := l.TargetOf(mr), 0
	hasTarget := target != nil
	for _, other := range l.Resources {
		if other.Annotations[graftv1alpha1.Origin] == "" {
			continue
		}
		score := 0
		switch sameClass := InventoryClass(other) == InventoryClass(mr); {
		case sameClass && other.Namespace == mr.Namespace && other.Name == mr.Name:
			return other
		case sameClass && other.Namespace == mr.Namespace:
			score = 4
		case hasTarget && other.Namespace == mr.Namespace:
			score = 3
		case hasTarget && target.Status.Writer != nil && target.Status.Writer.Lease == other.Annotations[graftv1alpha1.Lease]:
			score = 2
		case hasTarget || sameClass && l.TargetOf(other) == nil:
			score = 1
		}
		if score > bestScore {
			best, bestScore = other, score
		}
	}
	return best
}
