package fleet

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/rollout"
)

const protectKey = graftv1alpha1.Prefix + "protect"

// isProtected takes a value that it cannot read for "true".
func (p *Plan) isProtected() bool {
	value, found := p.Set.Spec.Template.Metadata.Annotations[protectKey]
	return found && value != "false" || !found && p.Policies.Protect
}

func unprotects(live, next *resourcesv1alpha1.ManagedResource) bool {
	return next.Annotations[protectKey] != live.Annotations[protectKey] && next.Annotations[protectKey] != "true"
}

// holdOfRemoval returns what has to be confirmed before a child may delete its objects, if anything.
func (p *Plan) holdOfRemoval(at placement) *graftv1alpha1.Hold {
	switch {
	case !p.isProtected():
		return nil
	case p.Set.DeletionTimestamp != nil:
		return &graftv1alpha1.Hold{
			Cause: graftv1alpha1.HoldDeletion, Token: status.Digest(string(p.Set.UID), fmt.Sprint(p.Set.DeletionTimestamp.Unix())),
			Message: "the Set is deleted, which would delete its objects on every Target",
		}
	default:
		return &graftv1alpha1.Hold{
			Cause: graftv1alpha1.HoldDeselection, Target: at.target.Name, Token: p.deselectionToken(at),
			Message: fmt.Sprintf("Target %s is no longer selected, which would delete the Set's objects there", at.target.Name),
		}
	}
}

// deselectionToken lasts for as long as the status has the hold. Nothing else tells one
// deselection by a label from the next. Its first digits bind it to the child.
func (p *Plan) deselectionToken(at placement) string {
	prefix := status.Digest(string(at.child.UID))[:4]
	for _, hold := range p.Set.Status.Holds {
		if hold.Target == at.target.Name && hold.Cause == graftv1alpha1.HoldDeselection && strings.HasPrefix(hold.Token, prefix) {
			return hold.Token
		}
	}
	return prefix + status.Digest(string(at.child.UID), p.Set.ResourceVersion)[:8]
}

// relay proposes to pass a confirmation on to a child that holds a prune.
func (p *Plan) relay(at placement, position rollout.Position) (Action, bool) {
	child := at.child
	if at.read.Cause != status.Protected || protect.Confirms(child, protect.Token(child)) {
		return Action{}, false
	}
	hold := &graftv1alpha1.Hold{
		Cause: graftv1alpha1.HoldPrune, Target: at.target.Name, Token: p.changeToken(),
		Message: fmt.Sprintf("the change on Target %s would delete a claim, a Namespace, a CustomResourceDefinition or every object", at.target.Name),
	}
	if mark := child.Annotations[graftv1alpha1.Repatched]; mark != "" { // Labels may change back and forth.
		hold.Token = status.Digest(hold.Token, mark)
	}
	if position != rollout.Current { // It holds an earlier change, and its token must not confirm the next.
		hold.Token = status.Digest(hold.Token, protect.Token(child))
	}
	confirmed := child.DeepCopy()
	metav1.SetMetaDataAnnotation(&confirmed.ObjectMeta, graftv1alpha1.ConfirmDeletion, protect.Token(child))
	return Action{Verb: Repair, Child: p.awaiting(child, confirmed), hold: hold}, true
}

// changeToken confirms the prunes of one rollout on all Targets, so that what was seen on the canary is not
// asked again for each. A revision that comes back has a new number, and a Target's values move its generation.
func (p *Plan) changeToken() string {
	if p.token == "" {
		parts := []string{fmt.Sprint(p.Set.UID, " ", p.current().Number), p.current().Hash}
		for _, target := range p.selected {
			parts = append(parts, fmt.Sprint(target.UID, " ", target.Generation)+render.PatchesFor(p.current().Patches, target))
		}
		p.token = status.Digest(parts...)
	}
	return p.token
}

func (p *Plan) noteHold(hold graftv1alpha1.Hold) {
	if hold.Cause != graftv1alpha1.HoldDeletion || len(p.holds) == 0 {
		p.holds = append(p.holds, hold)
	}
}

func (p *Plan) unconfirmedHolds() []graftv1alpha1.Hold {
	return slices.DeleteFunc(slices.Clone(p.holds), func(hold graftv1alpha1.Hold) bool { return protect.Confirms(p.Set, hold.Token) })
}

// IsHeld reports whether a deletion waits for a confirmation.
func (p *Plan) IsHeld() bool { return len(p.unconfirmedHolds()) > 0 }

func (p *Plan) describeHolds() string {
	holds := p.unconfirmedHolds()
	first, others := holds[0], ""
	if len(holds) > 1 {
		others = fmt.Sprintf("; status.holds has %d more", len(holds)-1)
	}
	command, otherwise := "confirm", "To keep them, take the change back"
	if first.Cause == graftv1alpha1.HoldDeletion {
		command, otherwise = "delete", "To keep them, add --keep, or set keepObjects in the template"
	}
	return fmt.Sprintf("the policy protect holds a deletion: %s%s. To let the objects go, run 'graft %s %s -n %s', or annotate the Set with %s=%s. %s",
		first.Message, others, command, p.Set.Name, p.Set.Namespace, graftv1alpha1.ConfirmDeletion, first.Token, otherwise)
}
