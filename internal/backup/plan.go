package backup

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/protect"
)

// Action is what a restore does with one object.
type Action string

// The actions. Only the first two write.
const (
	// Create is for an object that the source lacks.
	Create Action = "created"
	// Complete gives its state to one that an interrupted restore made, or that is there and has met no graft yet.
	Complete Action = "completed"
	// Unchanged is one that an earlier restore made, or that is there with the same content.
	Unchanged Action = "unchanged"
	// LeftToSet is a child whose Set is already at work in the source.
	LeftToSet Action = "left to its Set"
	// Differs is one that is there with other content, or is being deleted there.
	Differs Action = "differs"
)

// step is the restore of one object.
type step struct {
	saved client.Object
	// live is the object in the source, or nil.
	live   client.Object
	action Action
	// depth is the length of its chain of owners.
	depth int
	// keepsWaiting says why graft is not to take the object up by itself.
	keepsWaiting string
}

// planSteps takes the live object for each saved one, or nil.
func planSteps(saved, live []client.Object) []*step {
	steps, byUID := make([]*step, len(saved)), map[types.UID]*step{}
	var deletedTargets []graftv1alpha1.Target
	for i := range saved {
		steps[i] = &step{saved: saved[i], live: live[i], action: decide(saved[i], live[i])}
		byUID[saved[i].GetUID()] = steps[i]
		if target, isTarget := saved[i].(*graftv1alpha1.Target); isTarget && target.DeletionTimestamp != nil {
			deletedTargets = append(deletedTargets, *target)
			deletedTargets[len(deletedTargets)-1].DeletionTimestamp = nil // As it is restored.
		}
	}
	for _, s := range steps {
		s.depth, s.keepsWaiting = depthOf(s, byUID, deepest), reasonToWait(s.saved, deletedTargets)
		if ref := protect.SetOf(s.saved); ref != nil && waits(s.saved) && (s.live == nil || !isRestoring(s.live)) {
			if set := byUID[ref.UID]; set != nil && !set.writes() {
				s.action = LeftToSet
			}
		}
	}
	return steps
}

func (s *step) writes() bool { return s.action == Create || s.action == Complete }

func decide(saved, live client.Object) Action {
	if live == nil {
		return Create
	}
	restored := live.GetAnnotations()[restoredFrom] == digestOf(saved)
	switch {
	case live.GetDeletionTimestamp() != nil:
		return Differs
	case !restored && (contentOf(saved) != contentOf(live) || isPinnedElsewhere(saved, live)):
		return Differs
	case isRestoring(live):
		return Complete
	case !restored && len(live.GetFinalizers()) == 0 && kindOf(saved) != secretKind && kindOf(saved) != discoveryKind && kindOf(saved) != windowKind:
		return Complete // As when Git has been synced to the new source first.
	default:
		return Unchanged
	}
}

func isPinnedElsewhere(saved, live client.Object) bool {
	before, isTarget := saved.(*graftv1alpha1.Target)
	if !isTarget {
		return false
	}
	pin := live.(*graftv1alpha1.Target).Pin()
	return pin != "" && cmp.Or(before.Pin(), pin) != pin
}

// deepest ends a cycle of owners, which then loses a reference.
const deepest = 8

func depthOf(s *step, byUID map[types.UID]*step, limit int) (depth int) {
	for _, ref := range s.saved.GetOwnerReferences() {
		if owner := byUID[ref.UID]; owner != nil && limit > 0 {
			depth = max(depth, 1+depthOf(owner, byUID, limit-1))
		}
	}
	return depth
}

// reasonToWait leaves a deletion that was under way to a person. To go on with it could empty a cluster
// for the very accident that the restore is to mend, and to forget it would bring objects back.
func reasonToWait(saved client.Object, deletedTargets []graftv1alpha1.Target) string {
	if waits(saved) && saved.GetDeletionTimestamp() != nil {
		return "it was being deleted"
	}
	if set, isSet := saved.(*graftv1alpha1.ManagedResourceSet); isSet {
		selected, _ := set.Select(deletedTargets) // A broken selector makes no child.
		if i := slices.IndexFunc(selected, func(t *graftv1alpha1.Target) bool { return t.Namespace == set.Namespace }); i >= 0 {
			return fmt.Sprintf("it selects Target %s, which was being deleted", selected[i].Name)
		}
	}
	return ""
}
