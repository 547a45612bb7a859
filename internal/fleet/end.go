package fleet

import (
	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/rollout"
)

// End is a child once nothing waits any more.
type End struct {
	// Target is nil if it does not exist.
	Target *graftv1alpha1.Target
	// Child has the live one's status. It names the template's own Secrets, or has the keepObjects with which it leaves.
	Child  *resourcesv1alpha1.ManagedResource
	Leaves bool
}

// EndState returns where a rollout of a Set's template leads, with every gate open.
// It leaves out the Targets that cannot have a child, and the children that are left alone.
func EndState(s Snapshot) (ends []End, _ error) {
	selected, err := s.Set.Select(s.Targets)
	if err != nil {
		return nil, err
	}
	if s.Set.DeletionTimestamp != nil {
		selected = nil
	}
	p := &Plan{Snapshot: s, history: s.Set.Status.Revisions}
	wanted, unwanted := pairChildren(s, selected)
	for _, at := range wanted {
		if _, err := rollout.Values(s.Set.Spec.Template, at.target); err != nil {
			return nil, err
		}
		child := p.promoted(Action{Target: at.target, Live: at.child, revision: graftv1alpha1.RevisionRecord{Template: s.Set.Spec.Template}})
		if at.child != nil {
			child.Status = at.child.Status
		}
		if at.refusal == nil {
			ends = append(ends, End{Target: at.target, Child: child})
		}
	}
	for _, at := range unwanted {
		switch deleted := s.Set.DeletionTimestamp != nil; {
		case !deleted && at.target == nil:
		case deleted && p.outlivesSet(at), !deleted && KeepsObjects(s.Set, at.target):
			ends = append(ends, End{at.target, keeping(at.child), true})
		default:
			ends = append(ends, End{at.target, at.child.DeepCopy(), true})
		}
	}
	return ends, nil
}

// Newest returns the child that a Set's template stands for on a Target, whether or not the
// rollout has got there. It names the template's own Secrets. It is nil where the Set wants none.
func Newest(set *graftv1alpha1.ManagedResourceSet, target *graftv1alpha1.Target) (*resourcesv1alpha1.ManagedResource, error) {
	selected, err := set.Select([]graftv1alpha1.Target{*target})
	if len(selected) == 0 || set.DeletionTimestamp != nil || set.Namespace != target.Namespace {
		return nil, err
	}
	return rollout.Child(set, target, graftv1alpha1.RevisionRecord{Template: set.Spec.Template})
}
