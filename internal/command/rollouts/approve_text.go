package rollouts

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/graft/graft/internal/command/plantext"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/approvalview"
)

func (r approveResult) Lines() []terminal.Line {
	what := fmt.Sprintf("revision %d for stage %s", r.Revision, r.Stage)
	switch {
	case r.Result != session.Unchanged:
		what += ", by Approval " + r.Approval
	case r.Approval != "":
		what += " has the Approval " + r.Approval
	default:
		what += " has no Approval"
	}
	return []terminal.Line{terminal.Linef(terminal.Plain, "%s %s: %s", r.ObjectName, r.Result, what)}
}

func requestLines(r *approvalview.Request) []terminal.Line {
	head := fmt.Sprintf("Stage %s is to have revision %d (%s)", r.Stage, r.Revision, r.Hash)
	if r.Author != "" {
		head += " by " + r.Author
	}
	var table terminal.Table
	table.Add(terminal.Bold, "TARGET", "REVISION", "STATE", "NEW")
	for _, t := range r.Targets {
		at := "-"
		if t.Revision > 0 {
			at = strconv.FormatInt(t.Revision, 10)
		}
		table.Add(terminal.Plain, t.Name, at, string(t.State), cmp.Or(strings.Join(t.Changes, ","), "-"))
	}
	lines := append([]terminal.Line{{Style: terminal.Bold, Text: view.Because(head, r.ChangeCause)}}, table.Lines()...)
	for _, t := range r.Targets {
		for _, v := range t.Values {
			lines = append(lines, terminal.Linef(terminal.Yellow, "~ value %s of Target %s: %s -> %s", v.Key, t.Name, cmp.Or(string(v.From), "(none)"), cmp.Or(string(v.To), "(none)")))
		}
	}
	for _, d := range r.Differences {
		lines = append(append(lines, terminal.Line{}), differenceLines(d)...)
	}
	return append(lines, terminal.Line{})
}

func differenceLines(d approvalview.Difference) []terminal.Line {
	head := "On Target " + d.Targets[0]
	if others := len(d.Targets) - 1; others > 0 {
		head += fmt.Sprintf(", and with their own values on %d more", others)
	}
	lines := []terminal.Line{{Style: terminal.Bold, Text: head + ":"}}
	if d.Template != "" {
		lines = append(append(lines, terminal.Linef(terminal.Yellow, "~ update the template")), plantext.DiffLines(d.Template)...)
	}
	for _, change := range d.Changes {
		lines = append(lines, plantext.ChangeLines(change)...)
	}
	if d.NotShown != "" {
		lines = append(lines, terminal.Linef(terminal.Yellow, "the manifests are not compared: %s", d.NotShown))
	} else if len(d.Changes) == 0 {
		lines = append(lines, terminal.Linef(terminal.Plain, "no manifest changes"))
	}
	return lines
}
