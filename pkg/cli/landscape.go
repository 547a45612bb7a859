package cli

import (
	"context"
	"slices"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// landscape is the source's ManagedResources and Targets, as far as the user may see them.
type landscape struct {
	resources []*resourcesv1alpha1.ManagedResource
	targets   []graftv1alpha1.Target
	// namespace is the only one that could be read, or "" for all.
	namespace string
}

func (s *session) readLandscape(ctx context.Context) (l landscape, err error) {
	if l.resources, l.namespace, err = s.listVisibleResources(ctx); err == nil {
		l.targets, err = s.listVisibleTargets(ctx)
	}
	return l, err
}

func (l landscape) targetOf(mr *resourcesv1alpha1.ManagedResource) *graftv1alpha1.Target {
	return targetOf(l.targets, mr.Namespace, inventoryClass(mr))
}

// serves reports whether anything shows that a class leads to a cluster from a namespace.
func (l landscape) serves(namespace, class string) bool {
	return targetOf(l.targets, namespace, class) != nil || slices.ContainsFunc(l.resources, func(mr *resourcesv1alpha1.ManagedResource) bool {
		held, found := resourcesv1alpha1.FinalizerClass(mr.Finalizers)
		return found && held == class && l.targetOf(mr) == nil
	})
}

// ignoresClassOf reports whether a controller of class * serves a ManagedResource. Only
// that one applies another class under the default class's finalizer. It goes
// by what is stored, since a draft's class is not the one that its status is about.
func (l landscape) ignoresClassOf(mr *resourcesv1alpha1.ManagedResource) bool {
	return inventoryClass(mr) == resourcesv1alpha1.DefaultClass && slices.ContainsFunc(l.resources, func(stored *resourcesv1alpha1.ManagedResource) bool {
		return stored.UID == mr.UID && stored.Class() != inventoryClass(stored) && isApplied(stored)
	})
}

// witness returns the ManagedResource that best shows the settings for mr, or nil:
// itself, one of its class, or for a Target's class any other in its namespace or beyond.
func (l landscape) witness(mr *resourcesv1alpha1.ManagedResource) (best *resourcesv1alpha1.ManagedResource) {
	hasTarget, bestScore := l.targetOf(mr) != nil, 0
	for _, other := range l.resources {
		if other.Annotations[graftv1alpha1.Origin] == "" {
			continue
		}
		score := 0
		switch sameClass := inventoryClass(other) == inventoryClass(mr); {
		case sameClass && other.Namespace == mr.Namespace && other.Name == mr.Name:
			return other
		case sameClass && other.Namespace == mr.Namespace:
			score = 3
		case hasTarget && other.Namespace == mr.Namespace:
			score = 2
		case hasTarget || sameClass && l.targetOf(other) == nil:
			score = 1
		}
		if score > bestScore {
			best, bestScore = other, score
		}
	}
	return best
}
