package fleet

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/protect"
)

// Gates are the objects beside a Set that hold its changes back, or let them through.
type Gates struct {
	// Windows are those of the Set's namespace, and of the Lenders'.
	Windows []graftv1alpha1.ChangeWindow
	// Lenders are by the name of the Target that borrows from them.
	Lenders   map[string]*graftv1alpha1.Target
	Approvals []graftv1alpha1.Approval
	// Unreadable says why they are not known. Nothing then changes.
	Unreadable error
}

// gate is a reason for an action to wait.
type gate int

const (
	open gate = iota
	namespaceTerminating
	noRevision
	paused
	outOfTurn
	unapproved
	unconfirmed
	outsideWindow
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
	case a.returning:
		return open
	case a.givesContent() && !a.inTurn:
		return outOfTurn
	case a.givesContent() && a.consent.isNeeded && !a.consent.covers(a.revision):
		return unapproved
	case a.hold != nil && !protect.Confirms(p.Set, a.hold.Token):
		return unconfirmed
	case a.changesCluster() && p.calendar.closure(a.Target, a.givesContent() && a.consent.liftsWindows(a.revision)) != nil:
		return outsideWindow
	default:
		return open
	}
}

func (a Action) givesContent() bool { return a.Verb == Create || a.Verb == Promote }

// deletes reports whether an action lets a child delete objects: all, as it leaves, or those of a held prune.
func (a Action) deletes() bool { return a.Cause != "" || a.hold != nil || a.liftsHold }

// changesCluster is false without a Target, which is the only way to one.
func (a Action) changesCluster() bool { return a.Target != nil && (a.givesContent() || a.deletes()) }

// RestsOnGates reports whether outdated Gates could make the plan wrong: it changes a cluster, or asks for a new approval.
func (p *Plan) RestsOnGates() bool {
	return slices.ContainsFunc(p.Actions, Action.changesCluster) || slices.ContainsFunc(p.consents, func(c consent) bool { return c.isNew })
}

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
