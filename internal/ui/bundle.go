package ui

import (
	"slices"
	"strconv"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
)

// bundleScreen answers: where is the rollout, and what does it wait for?
type bundleScreen struct {
	Bundle     *bundle
	HistoryURL string
	// A Set has these.
	Stages     []stage
	Revisions  []revision
	Placements []*placement
	Pages      paging
	// Only is the place of a ManagedResource.
	Only *placement
}

type stage struct {
	graftv1alpha1.StageStatus
	view.Verdict

	Spec graftv1alpha1.Stage
}

type revision struct {
	statusview.Revision

	DiffURL, UndoURL string
}

func (b bundleScreen) Title() string { return b.Bundle.Name + ": " + string(b.Bundle.State) }

func readBundle(v *visit) (content, error) {
	s, err := v.snapshot()
	if err != nil {
		return nil, err
	}
	of, err := v.subject(v.fromMirror())
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(s.bundles, func(b *bundle) bool { return b.ObjectName == of.Name() })
	if i < 0 {
		return nil, missingError(of.Name().String() + " is not in the fleet's list. A Set's child is shown with its Set and its Target.")
	}
	b := s.bundles[i]
	screen := bundleScreen{Bundle: b, HistoryURL: historyURL(b.Namespace, "name", b.Name)}
	if set := b.Subject.Set; set == nil {
		screen.Only = b.placements[0]
	} else {
		screen.Stages, screen.Revisions = stagesOf(set), revisionsOf(b)
		screen.Placements, screen.Pages = paginate(worstFirst(b.placements), targetsPerPage, "bundle", v.query, "targets")
	}
	return screen, nil
}

func stagesOf(set *graftv1alpha1.ManagedResourceSet) (stages []stage) {
	specs := fleet.RolloutOf(set).Stages
	for _, each := range set.Status.Stages {
		next := stage{StageStatus: each, Verdict: judgeStage(set, each)}
		if i := slices.IndexFunc(specs, func(spec graftv1alpha1.Stage) bool { return spec.Name == each.Name }); i >= 0 {
			next.Spec = specs[i]
		}
		stages = append(stages, next)
	}
	return stages
}

// judgeStage gives the stage that holds the rollout up the Set's own state.
func judgeStage(set *graftv1alpha1.ManagedResourceSet, s graftv1alpha1.StageStatus) view.Verdict {
	switch wait := set.Status.Waiting; {
	case wait != nil && wait.Stage == s.Name:
		return view.JudgeSet(set, "")
	case s.Failed > 0:
		return view.Verdict{State: view.StateFailed}
	case s.Targets == 0:
		return view.Verdict{State: graftv1alpha1.ReasonNoTargets}
	case s.Done == s.Targets:
		return view.Verdict{State: graftv1alpha1.ReasonRolledOut}
	case s.Updated > 0:
		return view.Verdict{State: graftv1alpha1.ReasonProgressing}
	default:
		return view.Verdict{State: view.StatePending}
	}
}

// revisionsOf has the newest first.
func revisionsOf(b *bundle) (revisions []revision) {
	set, children := b.Subject.Set, map[string]*resourcesv1alpha1.ManagedResource{}
	for _, p := range b.placements {
		if p.Child != nil {
			children[p.Child.Name] = p.Child
		}
	}
	history := statusview.HistoryOf(set, children).Revisions
	for i, each := range slices.Backward(history) {
		next, number := revision{Revision: each}, strconv.FormatInt(each.Number, 10)
		if i > 0 {
			next.DiffURL = about("diff", b.ObjectName, "from", strconv.FormatInt(history[i-1].Number, 10), "to", number)
		}
		if !each.Current {
			next.UndoURL = about("action", b.ObjectName, "do", string(undo), "to", number)
		}
		revisions = append(revisions, next)
	}
	return revisions
}
