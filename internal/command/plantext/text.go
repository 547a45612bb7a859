// Package plantext prints a plan, for the commands that show what would change.
package plantext

import (
	"cmp"
	"errors"
	"fmt"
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
			lines = append(lines, resourceLines(p)...)
		}
	}
	var tallies []string
	style := terminal.Bold
	for _, action := range planview.ByGravity {
		if n, l := r.Summary[action], looks[action]; n > 0 {
			if tallies = append(tallies, fmt.Sprintf("%d %s", n, l.tally)); l.style == terminal.Alarm {
				style = terminal.Alarm
			}
		}
	}
	if unplanned := len(r.unplanned()); unplanned == len(r.Plans) && unplanned > 0 {
		return nil
	} else if unplanned > 0 {
		tallies = append(tallies, view.Count(unplanned, "ManagedResource")+" NOT PLANNED")
	}
	return append(lines, terminal.Linef(style, "Plan: %s.", cmp.Or(strings.Join(tallies, ", "), "no change")))
}

func resourceLines(p planview.Resource) []terminal.Line {
	title := fmt.Sprintf("ManagedResource %s/%s", p.Namespace, p.Name)
	switch {
	case p.Skipped != "":
		return []terminal.Line{terminal.Linef(terminal.Yellow, "%s: skipped, as %s", title, p.Skipped)}
	case len(p.Changes)+len(p.Remarks) == 0 && p.Note == "":
		return []terminal.Line{terminal.Linef(terminal.Plain, "%s in %s: no change", title, p.Cluster)}
	}
	lines := []terminal.Line{terminal.Linef(terminal.Bold, "%s in %s:", title, p.Cluster)}
	lines = append(lines, stepLines(p)...)
	for _, remark := range p.Remarks {
		lines = append(lines, terminal.Linef(terminal.Yellow, "! %s", remark))
	}
	if p.Note != "" {
		lines = append(lines, terminal.Linef(terminal.Yellow, "%s", p.Note))
	}
	for _, awaited := range p.WaitsFor {
		lines = append(lines, terminal.Linef(terminal.Yellow, "The changes wait for ManagedResource %s/%s: %s", p.Namespace, awaited.Name, awaited.Verdict))
	}
	return append(lines, terminal.Line{})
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
	l, verb, cause := cmp.Or(looks[c.Action], look{sign: "?"}), string(c.Action), "it "+c.Reason
	switch c.Action {
	case plan.Create, plan.Update, plan.Delete, plan.CleanUp:
		if cause = ""; c.Action == plan.Update && c.Diff == "" {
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
	head := view.Because(fmt.Sprintf("%s %s %s", l.sign, verb, c.ObjectName), cause)
	lines := []terminal.Line{{Style: l.style, Text: strings.ReplaceAll(head, "\n", "\n    ")}}
	if c.DroppedFields != "" {
		lines = append(lines, terminal.Linef(terminal.Yellow, "    without the fields that the cluster does not know: %s", c.DroppedFields))
	}
	return append(lines, DiffLines(c.Diff)...)
}

// DiffLines indents and colours a unified diff.
func DiffLines(diff string) (lines []terminal.Line) {
	styles := map[byte]terminal.Style{'+': terminal.Green, '-': terminal.Red, '@': terminal.Faint}
	for line := range strings.Lines(diff) {
		lines = append(lines, terminal.Line{Style: styles[line[0]], Text: "    " + strings.TrimSuffix(line, "\n")})
	}
	return lines
}
