package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/pkg/plan"
)

// look is how an action is shown. The gravest come last, where they stay on the screen.
type look struct {
	action      plan.Verb
	sign, tally string
	style       terminal.Style
	rank        int
}

var looks = []look{
	{action: plan.Share, sign: "=", tally: "shared", style: terminal.Faint},
	{action: plan.Create, sign: "+", tally: "to create", style: terminal.Green},
	{action: plan.Update, sign: "~", tally: "to update", style: terminal.Yellow},
	{action: plan.Adopt, sign: "~", tally: "to adopt", style: terminal.Yellow},
	{action: plan.Forget, sign: "<", tally: "to leave as is", style: terminal.Plain},
	{action: plan.Release, sign: "<", tally: "to release", style: terminal.Yellow},
	{action: plan.HandOver, sign: "<", tally: "to hand over", style: terminal.Yellow},
	{action: plan.Wait, sign: ".", tally: "waiting", style: terminal.Yellow},
	{action: plan.Recreate, sign: "-", tally: "to RECREATE", style: terminal.Alarm},
	{action: plan.Delete, sign: "-", tally: "to DELETE", style: terminal.Alarm},
	{action: plan.Hold, sign: "!", tally: "HELD", style: terminal.Alarm},
	{action: plan.Conflict, sign: "!", tally: "in CONFLICT", style: terminal.Alarm},
	{action: failed, sign: "!", tally: "with an ERROR", style: terminal.Alarm},
}

func lookOf(action plan.Verb) look {
	for rank, l := range looks {
		if l.rank = rank; l.action == action {
			return l
		}
	}
	return look{action: action, sign: "?"}
}

type planReport struct {
	Plans []resourcePlan `json:"plans"`
	// Summary counts the changes by action.
	Summary map[plan.Verb]int `json:"summary"`
}

// resourcePlan is the changes of one ManagedResource in one cluster.
type resourcePlan struct {
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Class     string   `json:"class"`
	Target    string   `json:"target,omitempty"`
	Changes   []change `json:"changes"`
	// WaitsFor are the dependencies that have to be ready before the changes are made.
	WaitsFor []dependency `json:"waitsFor,omitempty"`
	Skipped  string       `json:"skipped,omitempty"`
	Error    string       `json:"error,omitempty"`

	cluster string
}

func newPlanReport(plans []resourcePlan) planReport {
	report := planReport{plans, map[plan.Verb]int{}}
	for _, p := range plans {
		for _, each := range p.Changes {
			report.Summary[each.Action]++
		}
	}
	return report
}

func (r planReport) unplanned() (errs []error) {
	for _, p := range r.Plans {
		if p.Error != "" {
			errs = append(errs, fmt.Errorf("ManagedResource %s/%s: %s", p.Namespace, p.Name, p.Error))
		}
	}
	return errs
}

func (r planReport) exit() error {
	if err := errors.Join(r.unplanned()...); err != nil {
		return err
	}
	if r.Summary[failed] > 0 {
		return fmt.Errorf("%s would be refused", count(r.Summary[failed], "object"))
	}
	for action := range r.Summary {
		if action != plan.Share {
			return &exitError{code: 1}
		}
	}
	return nil
}

func (r planReport) lines() (lines []terminal.Line) {
	for _, p := range r.Plans {
		if p.Error == "" {
			lines = append(lines, p.lines()...)
		}
	}
	var tallies []string
	style := terminal.Bold
	for _, l := range looks {
		if n := r.Summary[l.action]; n > 0 {
			if tallies = append(tallies, fmt.Sprintf("%d %s", n, l.tally)); l.style == terminal.Alarm {
				style = terminal.Alarm
			}
		}
	}
	if unplanned := len(r.unplanned()); unplanned == len(r.Plans) && unplanned > 0 {
		return nil
	} else if unplanned > 0 {
		tallies = append(tallies, count(unplanned, "ManagedResource")+" NOT PLANNED")
	}
	return append(lines, terminal.Linef(style, "Plan: %s.", cmp.Or(strings.Join(tallies, ", "), "no change")))
}

func (p resourcePlan) lines() []terminal.Line {
	title := fmt.Sprintf("ManagedResource %s/%s", p.Namespace, p.Name)
	switch {
	case p.Skipped != "":
		return []terminal.Line{terminal.Linef(terminal.Yellow, "%s: skipped, as %s", title, p.Skipped)}
	case len(p.Changes) == 0:
		return []terminal.Line{terminal.Linef(terminal.Plain, "%s in %s: no change", title, p.cluster)}
	}
	lines := []terminal.Line{terminal.Linef(terminal.Bold, "%s in %s:", title, p.cluster)}
	for _, each := range p.Changes {
		lines = append(lines, each.lines()...)
	}
	for _, awaited := range p.WaitsFor {
		lines = append(lines, terminal.Linef(terminal.Yellow, "The changes wait for ManagedResource %s/%s: %s", p.Namespace, awaited.Name, awaited.verdict))
	}
	return append(lines, terminal.Line{})
}

func (c change) lines() []terminal.Line {
	l, verb, cause := lookOf(c.Action), string(c.Action), "it "+c.Reason
	switch c.Action {
	case plan.Create, plan.Update, plan.Delete:
		cause = ""
	case plan.Recreate:
		cause = "an immutable field changes"
	case failed:
		cause = c.Reason
	default:
	}
	if l.style == terminal.Alarm {
		verb = strings.ToUpper(verb)
	}
	head := because(fmt.Sprintf("%s %s %s", l.sign, verb, c.objectName), cause)
	lines := []terminal.Line{{Style: l.style, Text: strings.ReplaceAll(head, "\n", "\n    ")}}
	if c.DroppedFields != "" {
		lines = append(lines, terminal.Linef(terminal.Yellow, "    without the fields that the cluster does not know: %s", c.DroppedFields))
	}
	styles := map[byte]terminal.Style{'+': terminal.Green, '-': terminal.Red, '@': terminal.Faint}
	for line := range strings.Lines(c.Diff) {
		lines = append(lines, terminal.Line{Style: styles[line[0]], Text: "    " + strings.TrimSuffix(line, "\n")})
	}
	return lines
}
