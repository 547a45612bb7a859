package ui

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clientretry "k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/steer"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/approvalview"
	"github.com/graft/graft/internal/view/diffview"
	"github.com/graft/graft/internal/view/statusview"
)

// actionScreen shows what an action would change, and asks. It stands still, so that what is confirmed is what was read.
type actionScreen struct {
	proposal

	Command, Back string
	// Shown goes back with the form.
	Shown   string
	Request *approvalview.Request
	Diff    *diffview.Diff
	// Denial is the source's answer to a dry run, for a user who lacks the right.
	Denial string
}

func (a actionScreen) Title() string { return a.Question }

// outcomes are what the Bundle screen says after an action.
var outcomes = map[verb]string{
	approve: "The Approval is created.", pause: "The rollout is paused.", resume: "The rollout is resumed.",
	undo: "The Set is taken back.", retry: "The revision is tried again.",
}

func (v *visit) verb() verb { return verb(v.query.Get("do")) }

func readAction(v *visit) (content, error) {
	r := v.fromSource()
	set, err := v.set(r)
	if err != nil {
		return nil, err
	}
	p, report, err := v.propose(r, set)
	if err != nil {
		return nil, err
	}
	screen := actionScreen{proposal: p, Shown: v.fingerprint(set), Back: about("bundle", report.ObjectName),
		Command: fmt.Sprintf("graft rollout %s %s -n %s%s", v.verb(), set.Name, set.Namespace, p.arguments)}
	if err := p.write(client.NewDryRunClient(v.Source), set.DeepCopy()); apierrors.IsForbidden(err) {
		screen.Denial = err.Error()
	}
	if fleet.RolloutOf(set).Paused && v.verb() != resume {
		r.Warn("the rollout is paused, so no cluster changes before you resume it")
	}
	if p.stage != "" {
		screen.Request, err = approvalview.Read(v.ctx, r, set, report, p.stage)
		return screen, err
	}
	from, hasFrom := fleet.RevisionOf(set, p.from)
	if to, hasTo := fleet.RevisionOf(set, p.to); hasFrom && hasTo && p.from != p.to {
		if diff, err := diffview.Revisions(v.ctx, r, set, from, to, nil); err != nil {
			r.Warn("the manifests are not compared: %v", err)
		} else {
			screen.Diff = &diff
		}
	}
	return screen, nil
}

func (v *visit) propose(r *view.Reader, set *graftv1alpha1.ManagedResourceSet) (proposal, *statusview.Report, error) {
	proposer := proposers[v.verb()]
	if proposer == nil {
		return proposal{}, nil, missingError("There is no such action.")
	}
	report, err := statusview.ReadSource(v.ctx, r, view.Subject{Set: set})
	if err != nil {
		return proposal{}, nil, err
	}
	back := link{"Back to " + set.Name, about("bundle", report.ObjectName)}
	switch {
	case set.DeletionTimestamp != nil:
		return proposal{}, nil, refusedError{set.Name + " is being deleted.", back}
	case !report.IsCurrent && v.verb() != pause: // A pause lets nothing through, and must work in any incident.
		return proposal{}, nil, refusedError{"No controller has seen the latest change of " + set.Name + " yet, so what this would roll out is not known.", v.lookAgain()}
	}
	p, err := proposer(v, set, report)
	if err != nil {
		return proposal{}, nil, refusedError{err.Error(), back}
	}
	return p, report, nil
}

// fingerprint changes with whatever would make an action another than the one that was shown.
func (v *visit) fingerprint(set *graftv1alpha1.ManagedResourceSet) string {
	parts := []string{v.query.Encode(), string(set.UID), set.Status.Revision}
	if v.verb() == pause {
		return status.Digest(parts...)
	}
	parts = append(parts, fmt.Sprint(set.Generation), set.Status.ObservedInputs, set.Status.StableRevision)
	for _, stage := range set.Status.Stages {
		if stage.Request != nil {
			parts = append(parts, stage.Request.ID)
		}
	}
	if set.Status.Rollback != nil {
		parts = append(parts, fleet.RetryMark(set.Status.Rollback))
	}
	return status.Digest(parts...)
}

func (v *visit) lookAgain() link {
	return link{"See what it would change now", amend("action", v.query)}
}

// act takes an action, and sends the browser on to the Set.
func (s *Server) act(w http.ResponseWriter, r *http.Request) {
	var next string
	// A write that has begun is finished, also if the tab closes.
	p := s.open(context.WithoutCancel(r.Context()), screen{read: func(v *visit) (_ content, err error) {
		next, err = v.carryOut(r.PostFormValue("shown"))
		return nil, err
	}}, r.URL.Query())
	if p.code != http.StatusOK {
		p.write(w, "layout")
		return
	}
	w.Header().Set("Location", next) // http.Redirect would resolve it against the path without the token.
	w.WriteHeader(http.StatusSeeOther)
}

// carryOut tries again after a conflict, since the controller writes the status all the time.
func (v *visit) carryOut(shown string) (next string, _ error) {
	r := v.fromSource()
	var p proposal
	err := clientretry.RetryOnConflict(steer.RaceBackoff, func() error {
		set, err := v.set(r)
		if err != nil {
			return err
		}
		if v.fingerprint(set) != shown {
			return refusedError{fmt.Sprintf("%s has changed since this was shown to you. It is at revision %d now.",
				set.Name, view.RevisionNumber(set, set.Status.Revision)), v.lookAgain()}
		}
		if p.write == nil {
			if p, _, err = v.propose(r, set); err != nil {
				return err
			}
		}
		next = about("bundle", view.NameOf(view.SetKind, set), "done", string(v.verb()))
		if err = p.write(v.Source, set); err != nil && !errors.As(err, new(*apierrors.StatusError)) {
			return fmt.Errorf("the action may or may not have been taken, so look at the Set before you try again: %w", err)
		}
		return err
	})
	return next, err
}
