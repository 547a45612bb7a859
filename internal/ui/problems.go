package ui

import (
	"cmp"
	"fmt"
	"slices"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/view"
)

// namedPlaces is how many Targets a problem names.
const namedPlaces = 6

// problem is what has one cause, with the way out.
type problem struct {
	// ID is the same from one rendering to the next.
	ID    string
	Tone  tone
	Cause string
	// Bundle is nil for a problem of Targets, or of the controller.
	Bundle *bundle
	// Message is that of the first place.
	Message string
	// Places are the first few of Count, and AllURL shows the rest.
	Places  []link
	Count   int
	AllURL  string
	Command string
	Offers  []offer
}

// More is how many places are not named.
func (p *problem) More() int { return p.Count - len(p.Places) }

type problemList struct {
	all  []*problem
	byID map[string]*problem
}

// add counts a place towards the problem with the same ID. A place without a text is none.
func (l *problemList) add(first problem, place link) {
	p := l.byID[first.ID]
	if p == nil {
		p = &first
		l.all, l.byID[p.ID] = append(l.all, p), p
	}
	if place.Text == "" {
		return
	}
	if p.Count++; len(p.Places) < namedPlaces {
		p.Places = append(p.Places, place)
	}
}

// findProblems names each cause once: a dead cluster is one problem, and not one for each bundle on it.
func findProblems(s *snapshot) []*problem {
	l := &problemList{byID: map[string]*problem{}}
	for _, t := range s.targets {
		if t.State.Severity() == view.Wrong {
			l.add(problem{ID: string(t.State), Tone: toneBad, Cause: string(t.State), Message: t.Message, Command: t.Remedy(),
				AllURL: address("./", "cause", string(t.State))}, link{t.Name, targetURL(t.Namespace, t.Name)})
		}
	}
	for _, b := range s.bundles {
		l.addBundle(b)
	}
	slices.SortStableFunc(l.all, func(a, b *problem) int { return cmp.Compare(a.Tone, b.Tone) }) // "bad" is before "wait".
	return l.all
}

func (l *problemList) addBundle(b *bundle) {
	if b.State == view.StateNoController {
		l.add(problem{ID: string(b.State), Tone: toneBad, Cause: string(b.State), Message: b.Liveness.Outage, Command: findController}, link{})
		return
	}
	isExplained := false
	for _, p := range b.placements {
		isCutOff := p.On != nil && p.On.State.Severity() == view.Wrong
		if !isCutOff && p.State.Severity() != view.Wrong && p.State != view.StateSuspended {
			continue
		}
		if isExplained = true; isCutOff {
			continue
		}
		cause := p.Cause()
		id := b.ObjectName.String() + " " + cause
		first := problem{ID: id}
		if l.byID[id] == nil {
			first = problem{ID: id, Tone: toneOf(p.State), Cause: cause, Bundle: b, Message: p.Message, Command: p.Remedy(), Offers: b.WaysBack(),
				AllURL: address("./", "bundle", b.Namespace+"/"+b.Name, "cause", cause)}
		}
		l.add(first, link{p.Name, targetURL(b.Namespace, p.Name)})
	}
	// These states only sum up the places.
	sumsUp := b.Subject.MR != nil || slices.Contains([]view.State{graftv1alpha1.ReasonDegraded, graftv1alpha1.ReasonUnreachable, view.StateSuspended}, b.State) ||
		b.State == graftv1alpha1.ReasonHalted && len(l.all) > 0 && l.all[len(l.all)-1].Bundle == b
	if needsPerson(b) && (!isExplained || !sumsUp) {
		l.add(problem{ID: b.ObjectName.String(), Tone: toneOf(b.State), Cause: string(b.State), Bundle: b, Message: b.Message, Command: b.Remedy(), Offers: b.Remedies()}, link{})
	}
}

func needsPerson(b *bundle) bool {
	return b.State.Severity() == view.Wrong || b.isHeld() ||
		slices.Contains([]view.State{graftv1alpha1.ReasonAwaitingApproval, graftv1alpha1.ReasonOutsideWindow, graftv1alpha1.ReasonPaused}, b.State)
}

func (b *bundle) isHeld() bool {
	if set := b.Subject.Set; set != nil {
		return len(set.Status.Holds) > 0
	}
	return status.Of(b.Subject.MR).Cause.IsHold()
}

const findController = "kubectl get pods -A -l app.kubernetes.io/name=graft"

// Remedy is the command that mends a bundle or says more, or "" where it only takes time.
func (b *bundle) Remedy() string {
	switch name := fmt.Sprintf("%s -n %s", reference(b.ObjectName), b.Namespace); {
	case b.Waiting != nil && b.Waiting.Command != "":
		return b.Waiting.Command
	case b.isHeld() && b.Subject.Object().GetDeletionTimestamp() != nil:
		return "graft delete " + name
	case b.isHeld():
		return "graft confirm " + name
	case b.State == view.StateNoController:
		return findController
	case b.State.Severity() == view.Wrong:
		return "graft status " + name
	default:
		return ""
	}
}

// Remedy is the command for a bundle on one cluster, or "" where all is well.
func (p *placement) Remedy() string {
	switch b := p.Bundle; {
	case p.State == view.StateSuspended:
		return fmt.Sprintf("graft resume %s -n %s", reference(b.ObjectName), b.Namespace)
	case p.State.Severity() != view.Wrong:
		return ""
	case b.isHeld():
		return b.Remedy()
	case p.Cause() == string(status.HookFailed):
		return fmt.Sprintf("kubectl annotate managedresource %s -n %s gardener.cloud/operation=reconcile", p.ManagedResource, b.Namespace)
	default:
		return fmt.Sprintf("graft status %s -n %s", reference(b.ObjectName), b.Namespace)
	}
}

// Remedy is the command that mends a Target's connection or says more, or "" where all is well.
func (t *target) Remedy() string {
	_, isBorrowed := t.Lender()
	switch {
	case t.State == view.StateNoController:
		return findController
	case t.State.Severity() != view.Wrong:
		return ""
	case t.State == graftv1alpha1.ReasonUnauthorized && !isBorrowed && len(t.OwnerReferences) == 0:
		return fmt.Sprintf("graft target add %s -n %s --target-context CONTEXT", t.Name, t.Namespace)
	default:
		return fmt.Sprintf("kubectl describe target %s -n %s", t.Name, t.Namespace)
	}
}
