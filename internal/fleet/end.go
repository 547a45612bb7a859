package fleet

import (
	"cmp"
	"slices"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/pkg/rollout"
)

// End is a child once nothing waits any more.
type End struct {
	// Target is nil if it does not exist.
	Target *graftv1alpha1.Target
	// Child has the live one's status. It names the template's own Secrets, or has the keepObjects or the mark with which it leaves.
	Child  *resourcesv1alpha1.ManagedResource
	Leaves bool
	// Held says that the policy protect wants a confirmation before it leaves.
	Held bool
}

// EndState returns where a rollout of a Set's template leads, with every gate open.
// It leaves out the Targets that cannot have a child, and the children that are left alone.
func EndState(s Snapshot) (ends []End, _ error) {
	selected, err := s.Set.Select(s.Targets)
	if err != nil {
		return nil, err
	}
	p := &Plan{Snapshot: s, history: safeguarded(s.Set, s.Set.Status.Revisions), ignoresGates: true}
	if s.Set.DeletionTimestamp != nil {
		p.planDeletion()
		return p.departures(), nil
	}
	p.wanted, p.unwanted = pairChildren(s, selected)
	for _, at := range p.wanted {
		if _, err := rollout.Values(s.Set.Spec.Template, at.target); err != nil {
			return nil, err
		}
		child := p.promoted(Action{Target: at.target, Live: at.child, revision: graftv1alpha1.RevisionRecord{Template: s.Set.Spec.Template, Patches: s.Set.Spec.Patches}})
		if at.child != nil {
			child.Status = at.child.Status
		}
		if at.refusal == nil {
			ends = append(ends, End{Target: at.target, Child: child})
		}
	}
	p.unwanted = slices.DeleteFunc(p.unwanted, func(at placement) bool { return at.target == nil })
	for _, at := range p.unwanted {
		p.planRemoval(at)
	}
	return append(ends, p.departures()...), nil
}

// departures returns the unwanted children that are going once the Actions have been carried out.
func (p *Plan) departures() (ends []End) {
	actions := map[string]Action{}
	for _, action := range p.Actions {
		actions[action.Live.Name] = action
	}
	for _, at := range p.unwanted {
		action := actions[at.child.Name]
		child := cmp.Or(action.Child, at.child).DeepCopy()
		delete(child.Annotations, graftv1alpha1.Reverting) // It counts for nothing once the child is deleted.
		if action.Cause != "" {
			protect.MarkRemoval(child, action.Cause)
		}
		if action.Verb == Remove || child.DeletionTimestamp != nil {
			ends = append(ends, End{Target: at.target, Child: child, Leaves: true, Held: action.hold != nil && !protect.Confirms(p.Set, action.hold.Token)})
		}
	}
	return ends
}
