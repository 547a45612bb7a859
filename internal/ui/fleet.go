package ui

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/graft/graft/internal/view"
)

// The lengths of a page. The worst come first, so the first page is the one that matters.
const problemsPerPage, bundlesPerPage, targetsPerPage = 10, 25, 50

// fleetScreen answers: is anything wrong?
type fleetScreen struct {
	Filter filter
	// The totals are before the filter.
	TotalBundles, TotalTargets, Failures, Waits int
	IsPartial                                   bool

	Problems                               []*problem
	Bundles                                []*bundle
	Grids                                  []*grid
	ProblemPages, BundlePages, TargetPages paging
}

// grid is the Sets of one namespace against its Targets.
type grid struct {
	Namespace string
	Sets      []*bundle
	Rows      []gridRow
	HasOthers bool
}

type gridRow struct {
	Target *target
	// Cells has one for each Set, which is nil where that does not select the Target.
	Cells []*placement
	// Others counts the ManagedResources that belong to no Set, and WorstOther is one of them.
	Others     int
	WorstOther *placement
}

func (f fleetScreen) Title() string {
	if n := f.Failures + f.Waits; n > 0 {
		return fmt.Sprintf("(%d) Fleet", n)
	}
	return "Fleet"
}

func readFleet(v *visit) (content, error) {
	s, err := v.snapshot()
	if err != nil {
		return nil, err
	}
	f := fleetScreen{Filter: newFilter(v), TotalBundles: len(s.bundles), TotalTargets: len(s.targets), IsPartial: s.isPartial}
	for _, p := range s.problems {
		if p.Tone == toneBad {
			f.Failures++
		} else {
			f.Waits++
		}
	}
	f.Problems, f.ProblemPages = paginate(s.problems, problemsPerPage, "./", v.query, "problems")
	f.Bundles, f.BundlePages = paginate(pick(s.bundles, f.Filter.showsBundle), bundlesPerPage, "./", v.query, "bundles")
	var targets []*target
	targets, f.TargetPages = paginate(pick(s.targets, f.Filter.showsTarget), targetsPerPage, "./", v.query, "targets")
	// By name, so that a column stays where it is when its state changes.
	sets := pick(s.bundles, func(b *bundle) bool { return b.Subject.Set != nil && f.Filter.names(b) })
	slices.SortFunc(sets, func(a, b *bundle) int { return strings.Compare(a.Name, b.Name) })
	for _, t := range targets {
		i := slices.IndexFunc(f.Grids, func(g *grid) bool { return g.Namespace == t.Namespace })
		if i < 0 {
			i, f.Grids = len(f.Grids), append(f.Grids, &grid{Namespace: t.Namespace, Sets: pick(sets, func(b *bundle) bool { return b.Namespace == t.Namespace })})
		}
		f.Grids[i].add(t, f.Filter)
	}
	return f, nil
}

func (g *grid) add(t *target, f filter) {
	row := gridRow{Target: t, Cells: make([]*placement, len(g.Sets))}
	for _, p := range worstFirst(t.placements) {
		if i := slices.Index(g.Sets, p.Bundle); i >= 0 && row.Cells[i] == nil {
			row.Cells[i] = p
		} else if p.Bundle.Subject.MR != nil && f.names(p.Bundle) {
			if row.Others++; row.WorstOther == nil {
				row.WorstOther, g.HasOthers = p, true
			}
		}
	}
	g.Rows = append(g.Rows, row)
}

func pick[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(each T) bool { return !wanted(each) })
}

// filter is the form above the tables.
type filter struct {
	// Target is part of a name, or a label selector. Bundle is part of namespace/name.
	Target, Bundle, Cause string
	OnlyUnready           bool
	// Mistake says what is wrong with the selector.
	Mistake  string
	selector labels.Selector
}

func newFilter(v *visit) filter {
	f := filter{Target: strings.TrimSpace(v.query.Get("target")), Bundle: strings.TrimSpace(v.query.Get("bundle")),
		Cause: v.query.Get("cause"), OnlyUnready: v.query.Has("unready")}
	if strings.ContainsAny(f.Target, "=!(") {
		var err error
		if f.selector, err = labels.Parse(f.Target); err != nil {
			f.selector, f.Mistake = labels.Nothing(), err.Error()
		}
	}
	return f
}

func (f filter) IsSet() bool {
	return f.Target != "" || f.Bundle != "" || f.Cause != "" || f.OnlyUnready
}

func (f filter) names(b *bundle) bool { return strings.Contains(b.Namespace+"/"+b.Name, f.Bundle) }

func (f filter) picks(t *target) bool {
	if f.selector != nil {
		return f.selector.Matches(labels.Set(t.Labels))
	}
	return strings.Contains(t.Namespace+"/"+t.Name, f.Target)
}

func (f filter) admits(state view.State) bool {
	return (f.Cause == "" || f.Cause == string(state)) && (!f.OnlyUnready || state.Severity() != view.Well)
}

func (f filter) showsPlacement(p *placement) bool {
	return f.names(p.Bundle) && (f.Target == "" || p.On != nil && f.picks(p.On)) &&
		(f.admits(p.State) || f.Cause != "" && p.State.Severity() != view.Well && f.Cause == p.Cause())
}

func (f filter) showsBundle(b *bundle) bool {
	return f.Target == "" && f.names(b) && f.admits(b.State) || slices.ContainsFunc(b.placements, f.showsPlacement)
}

func (f filter) showsTarget(t *target) bool {
	return f.Bundle == "" && f.picks(t) && f.admits(t.State) || slices.ContainsFunc(t.placements, f.showsPlacement)
}
