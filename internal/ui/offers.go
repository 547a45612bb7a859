package ui

import (
	"slices"
	"strconv"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/view"
)

// verb is an action, by its name under 'graft rollout'.
type verb string

const (
	approve verb = "approve"
	pause   verb = "pause"
	resume  verb = "resume"
	undo    verb = "undo"
	retry   verb = "retry"
)

// offer is a button. It leads to the page that shows the action and asks.
type offer struct {
	link

	verb verb
	// IsRemedy says that it ends the present wait.
	IsRemedy bool
}

func (b *bundle) offer(do verb, text string, pairs ...string) offer {
	return offer{link: link{text, about("action", b.ObjectName, append(pairs, "do", string(do))...)}, verb: do}
}

// Remedies has the button for the command that the Set waits for, if there is one.
func (b *bundle) Remedies() []offer {
	if b.Waiting == nil || b.Waiting.Command == "" {
		return nil
	}
	var remedy offer
	switch stage := b.Waiting.Stage; b.Waiting.Reason {
	case graftv1alpha1.ReasonAwaitingApproval:
		remedy = b.offer(approve, "Approve "+stage, "stage", stage)
	case graftv1alpha1.ReasonOutsideWindow:
		remedy = b.offer(approve, "Let "+stage+" past the window", "stage", stage, "windows", "ignore")
	case graftv1alpha1.ReasonPaused:
		remedy = b.offer(resume, "Resume")
	case graftv1alpha1.ReasonRolledBack:
		remedy = b.offer(retry, "Retry")
	case graftv1alpha1.ReasonHalted:
		stable := strconv.FormatInt(view.RevisionNumber(b.Subject.Set, b.Subject.Set.Status.StableRevision), 10)
		remedy = b.offer(undo, "Undo to revision "+stable, "to", stable)
	default:
		return nil
	}
	remedy.IsRemedy = true
	return []offer{remedy}
}

// WaysBack is the remedy to put beside a failure. One that goes on would spread it.
func (b *bundle) WaysBack() []offer {
	return pick(b.Remedies(), func(o offer) bool { return o.verb == undo })
}

// Offers are all the buttons of a bundle's screen.
func (b *bundle) Offers() []offer {
	set, offers := b.Subject.Set, b.Remedies()
	if set == nil || set.DeletionTimestamp != nil {
		return nil
	}
	add := func(do verb, text string) {
		if !slices.ContainsFunc(offers, func(o offer) bool { return o.verb == do }) {
			offers = append(offers, b.offer(do, text))
		}
	}
	if b.Rollback != nil {
		add(retry, "Retry")
	}
	if fleet.RolloutOf(set).Paused {
		add(resume, "Resume")
	} else {
		add(pause, "Pause")
	}
	if len(set.Status.Revisions) > 1 {
		add(undo, "Undo")
	}
	return offers
}
