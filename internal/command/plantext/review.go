package plantext

import (
	"fmt"
	"strings"

	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view/planview"
)

// Review is Text that says once what Targets have in common. It also has a form for a pull request.
type Review planview.Plan

func (r Review) Lines() (lines []terminal.Line) {
	for _, g := range planview.Plan(r).Groups() {
		if g.Error == "" {
			lines = append(lines, resourceLines(g.Resource, subjectOf(g), placeOf(g, len(g.Targets)))...)
		}
	}
	for _, caveat := range r.Caveats {
		lines = append(lines, terminal.Linef(terminal.Faint, "%s", caveat))
	}
	return Text(r).withTally(lines)
}

func subjectOf(g planview.Group) string {
	if len(g.Targets) > 0 {
		return fmt.Sprintf("ManagedResourceSet %s/%s", g.Namespace, g.Set)
	}
	return fmt.Sprintf("ManagedResource %s/%s", g.Namespace, g.Name)
}

// namedTargets is how many Targets a heading names where it need not name all.
const namedTargets = 10

// placeOf names at most limit Targets.
func placeOf(g planview.Group, limit int) string {
	switch n := len(g.Targets); {
	case n == 0:
		return g.Cluster
	case g.All && n > namedTargets:
		return fmt.Sprintf("all %d Targets of this plan", n)
	case n > limit:
		return fmt.Sprintf("Targets %s and %d more", strings.Join(g.Targets[:limit], ", "), n-limit)
	default:
		return "Targets " + strings.Join(g.Targets, ", ")
	}
}
