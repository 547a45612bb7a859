package fleet

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/protect"
)

// gate is a reason for an action to wait.
type gate int

const (
	open gate = iota
	namespaceTerminating
	noRevision
	paused
	outOfTurn
	unconfirmed
)

// closedGate returns the first gate that an action does not pass. Every action comes through here.
func (p *Plan) closedGate(a Action) gate {
	switch isDeleted := p.Set.DeletionTimestamp != nil; {
	case p.ignoresGates:
		return open
	case p.NamespaceTerminating && !isDeleted:
		// Everything goes as the Set's deletion says. Whether Targets or children happened to go first must not matter.
		return namespaceTerminating
	case p.Obstacle != nil && a.givesContent():
		return noRevision // A broken template must not hold up a repair or a Target's removal.
	case RolloutOf(p.Set).Paused && (a.givesContent() || !isDeleted && a.followsDeselection()):
		return paused
	case a.givesContent() && !a.inTurn:
		return outOfTurn
	case a.hold != nil && !protect.Confirms(p.Set, a.hold.Token):
		return unconfirmed
	default:
		return open
	}
}

func (a Action) givesContent() bool { return a.Verb == Create || a.Verb == Promote }

// followsDeselection is false where a pause would only delay what cannot be taken back: a
// Target or a child is going, and its objects stay, or someone has said that they are not to.
func (a Action) followsDeselection() bool {
	switch {
	case a.Verb != Remove || a.Target == nil:
		return false
	case a.Cause == "":
		return a.Target.DeletionTimestamp == nil && a.Live.DeletionTimestamp == nil
	default:
		return a.Target.DeletionTimestamp == nil || !metav1.HasAnnotation(a.Target.ObjectMeta, graftv1alpha1.OnRemoval)
	}
}
