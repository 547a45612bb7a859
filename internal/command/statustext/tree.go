// Package statustext prints a status report, for the commands that show or wait for one.
package statustext

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
)

// StyleOf is the colour of a state.
func StyleOf(s view.State) terminal.Style {
	return map[view.Severity]terminal.Style{view.Well: terminal.Plain, view.Waiting: terminal.Yellow, view.Wrong: terminal.Red}[s.Severity()]
}

// Tree shows a report as a tree.
type Tree statusview.Report

func (r Tree) Lines() []terminal.Line {
	title := r.ObjectName.String()
	if r.Revision > 0 {
		title += fmt.Sprintf(", revision %d", r.Revision)
	}
	tree := terminal.Tree{Line: terminal.Linef(cmp.Or(StyleOf(r.State), terminal.Bold), "%s: %s", title, r.Verdict), Children: objectNodes(r.Objects)}
	isStaged := len(r.Stages) > 1
	if isStaged {
		for _, stage := range r.Stages {
			inStage := func(t statusview.Target) bool { return t.Stage == stage.Name }
			tree.Children = append(tree.Children, terminal.Tree{Line: StageLine(stage), Children: r.targetNodes(inStage)})
		}
	}
	tree.Children = append(tree.Children, r.targetNodes(func(t statusview.Target) bool {
		return !isStaged || !slices.ContainsFunc(r.Stages, func(stage graftv1alpha1.StageStatus) bool { return stage.Name == t.Stage })
	})...)
	if r.Waiting != nil {
		return append(tree.Lines(), terminal.Line{Style: terminal.Yellow, Text: Waiting(*r.Waiting)})
	}
	return tree.Lines()
}

func (r Tree) targetNodes(belongs func(statusview.Target) bool) (nodes []terminal.Tree) {
	for _, t := range r.Targets {
		if belongs(t) {
			nodes = append(nodes, terminal.Tree{Line: targetLine(t), Children: objectNodes(t.Objects)})
		}
	}
	return nodes
}

func targetLine(t statusview.Target) terminal.Line {
	title := "Target " + t.Name
	if t.Revision > 0 {
		title += fmt.Sprintf(", revision %d", t.Revision)
	}
	if len(t.Objects) > 0 && (t.State == view.StateUnhealthy || t.State == view.StateRollingOut) && t.Objects[0].State != view.StateUnknown {
		t.Message = "" // The objects below say it in full.
	}
	return terminal.Linef(StyleOf(t.State), "%s: %s", title, t.Verdict)
}

// StageLine shows the counts of one stage.
func StageLine(stage graftv1alpha1.StageStatus) terminal.Line {
	line := terminal.Linef(terminal.Plain, "stage %s: %d/%d updated, %[4]d/%[3]d done", stage.Name, stage.Updated, stage.Targets, stage.Done)
	if stage.Failed > 0 {
		line = terminal.Linef(terminal.Red, "%s, %d failed", line.Text, stage.Failed)
	}
	if stage.Request != nil && stage.Request.ApprovedBy != "" {
		line.Text += ", approved"
	}
	if stage.SoakingUntil != nil {
		line.Text += ", soaking until " + stage.SoakingUntil.Local().Format(time.TimeOnly)
	}
	return line
}

// objectNodes puts what is wrong last, where a long list leaves it on the screen.
func objectNodes(objects []statusview.Object) []terminal.Tree {
	var ready, others []terminal.Tree
	for _, object := range objects {
		node := terminal.Tree{Line: terminal.Linef(StyleOf(object.State), "%s: %s", object.ObjectName, object.Verdict)}
		if object.State == view.StateReady {
			ready = append(ready, node)
		} else {
			others = append(others, node)
		}
	}
	return append(ready, others...)
}
