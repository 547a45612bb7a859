// Package plantext prints a plan, for the commands that show what would change.
package plantext

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/planview"
	"github.com/graft/graft/pkg/plan"
)

// look is how an action is shown.
type look struct {
	sign, tally string
	style       terminal.Style
}

var looks = map[plan.Verb]look{
	plan.Share:      {"=", "shared", terminal.Faint},
	plan.RunHook:    {">", "to run", terminal.Yellow},
	plan.CleanUp:    {"<", "to clean up", terminal.Faint},
	plan.Create:     {"+", "to create", terminal.Green},
	plan.Update:     {"~", "to update", terminal.Yellow},
	plan.Adopt:      {"~", "to adopt", terminal.Yellow},
	plan.Forget:     {"<", "to leave as is", terminal.Plain},
	plan.Release:    {"<", "to release", terminal.Yellow},
	plan.HandOver:   {"<", "to hand over", terminal.Yellow},
	plan.Wait:       {".", "waiting", terminal.Yellow},
	plan.Suspend:    {".", "suspended", terminal.Yellow},
	plan.Recreate:   {"-", "to RECREATE", terminal.Alarm},
	plan.Delete:     {"-", "to DELETE", terminal.Alarm},
	plan.Hold:       {"!", "HELD", terminal.Alarm},
	plan.Conflict:   {"!", "in CONFLICT", terminal.Alarm},
	planview.Failed: {"!", "with an ERROR", terminal.Alarm},
}

// Text shows a plan as a list of changes for each cluster.
type Text planview.Plan

func (r Text) unplanned() (errs []error) {
	for _, p := range r.Plans {
		if p.Error != "" {
			errs = append(errs, fmt.Errorf("ManagedResource %s/%s: %s", p.Namespace, p.Name, p.Error))
		}
	}
	return errs
}

// Exit is nil for a plan without a change.
func (r Text) Exit() error {
	if err := errors.Join(r.unplanned()...); err != nil {
		return err
	}
	if r.Summary[planview.Failed] > 0 {
		return fmt.Errorf("%s would be refused", view.Count(r.Summary[planview.Failed], "object"))
	}
	for action := range r.Summary {
		if action != plan.Share {
			return &session.ExitError{Code: 1}
		}
	}
	return nil
}

func (r Text) Lines() (lines []terminal.Line) {
	for _, p := range r.Plans {
		if p.Error == "" {
			lines = append(lines, resourceLines(p, subjectOf(planview.Group{Resource: p}), p.Cluster)...)
		}
	}
	return r.withTally(lines)
}

// withTally prints nothing if nothing could be planned: the errors say it all.
func (r Text) withTally(lines []terminal.Line) []terminal.Line {
	if unplanned := len(r.unplanned()); unplanned == len(r.Plans) && unplanned > 0 {
		return nil
	}
	return append(lines, r.tally())
}

func (r Text) tally() terminal.Line {
	tallies, style := talliesOf(r.Summary)
	if unplanned := len(r.unplanned()); unplanned > 0 {
		tallies = append(tallies, view.Count(unplanned, "ManagedResource")+" NOT PLANNED")
	}
	return terminal.Linef(style, "Plan: %s.", cmp.Or(strings.Join(tallies, ", "), "no change"))
}

func talliesOf(counts map[plan.Verb]int) (tallies []string, style terminal.Style) {
	style = terminal.Bold
	for _, action := range planview.ByGravity {
		if n, l := counts[action], looks[action]; n > 0 {
			if tallies = append(tallies, fmt.Sprintf("%d %s", n, l.tally)); l.style == terminal.Alarm {
				style = terminal.Alarm
			}
		}
	}
	return tallies, style
}

func resourceLines(p planview.Resource, subject, place string) []terminal.Line {
	switch {
	case p.Skipped != "" && p.Set != "":
		return []terminal.Line{terminal.Linef(terminal.Yellow, "%s in %s: skipped, as %s", subject, place, p.Skipped)}
	case p.Skipped != "":
		return []terminal.Line{terminal.Linef(terminal.Yellow, "%s: skipped, as %s", subject, p.Skipped)}
	case len(p.Changes)+len(p.Remarks)+len(p.WaitsFor) == 0 && p.Note == "":
		return []terminal.Line{terminal.Linef(terminal.Plain, "%s in %s: no change", subject, place)}
	}
	return slices.Concat([]terminal.Line{terminal.Linef(terminal.Bold, "%s in %s:", subject, place)}, stepLines(p), remarkLines(p), []terminal.Line{{}})
}

func remarkLines(p planview.Resource) (lines []terminal.Line) {
	for _, remark := range p.Remarks {
		lines = append(lines, terminal.Linef(terminal.Yellow, "! %s", remark))
	}
	if p.Note != "" {
		lines = append(lines, terminal.Linef(terminal.Yellow, "%s", p.Note))
	}
	for _, awaited := range p.WaitsFor {
		lines = append(lines, terminal.Linef(terminal.Yellow, "The changes wait for ManagedResource %s/%s: %s", p.Namespace, awaited.Name, awaited.Verdict))
	}
	return lines
}

// stepLines puts the changes under the headings of their steps, if they have any.
func stepLines(p planview.Resource) (lines []terminal.Line) {
	changes := p.Changes
	take := func(belongs func(planview.Change) bool) {
		for ; len(changes) > 0 && belongs(changes[0]); changes = changes[1:] {
			lines = append(lines, ChangeLines(changes[0])...)
		}
	}
	take(func(c planview.Change) bool { return c.Step == "" || len(p.Steps) == 0 })
	for i, step := range p.Steps {
		heading := fmt.Sprintf("%d. %s", i+1, step.Name)
		if step.AwaitsHealth && strings.HasPrefix(step.Name, "wave") {
			heading += ", until it is healthy"
		}
		if len(changes) > 0 && changes[0].Step == step.Name {
			heading += ":"
		}
		lines = append(lines, terminal.Linef(terminal.Bold, "%s", heading))
		take(func(c planview.Change) bool { return c.Step == step.Name })
	}
	return lines
}

// ChangeLines shows one change, with its diff.
func ChangeLines(c planview.Change) []terminal.Line {
	sign, head := headOf(c)
	lines := []terminal.Line{{Style: looks[c.Action].style, Text: sign + " " + strings.ReplaceAll(head, "\n", "\n    ")}}
	for _, aside := range asidesOf(c) {
		lines = append(lines, terminal.Linef(terminal.Yellow, "    %s", strings.ReplaceAll(aside, "\n", "\n    ")))
	}
	return append(lines, DiffLines(c.Diff)...)
}

func asidesOf(c planview.Change) (asides []string) {
	if c.DroppedFields != "" {
		asides = append(asides, "without the fields that the cluster does not know: "+c.DroppedFields)
	}
	if c.Caveat != "" {
		asides = append(asides, "? "+c.Caveat)
	}
	return asides
}

func headOf(c planview.Change) (sign, head string) {
	l, verb, cause := cmp.Or(looks[c.Action], look{sign: "?"}), string(c.Action), "it "+c.Reason
	switch c.Action {
	case plan.Create, plan.Update, plan.Delete, plan.CleanUp:
		if cause = ""; c.Action == plan.Update && c.Diff == "" && !c.Summarised && c.Caveat == "" {
			cause = "none of its content changes"
		}
	case plan.RunHook:
		cause = c.Reason
	case plan.Recreate:
		cause = "an immutable field changes"
	case planview.Failed:
		cause = c.Reason
	default:
	}
	if l.style == terminal.Alarm {
		verb = strings.ToUpper(verb)
	}
	return l.sign, view.Because(fmt.Sprintf("%s %s", verb, c.ObjectName), cause)
}

// DiffLines indents and colours a unified diff.
func DiffLines(diff string) (lines []terminal.Line) {
	styles := map[byte]terminal.Style{'+': terminal.Green, '-': terminal.Red, '@': terminal.Faint}
	for line := range strings.Lines(diff) {
		lines = append(lines, terminal.Line{Style: styles[line[0]], Text: "    " + strings.TrimSuffix(line, "\n")})
	}
	return lines
}
