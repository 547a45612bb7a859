package cli

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/terminal"
)

func (r *statusReport) lines() []terminal.Line {
	title := r.objectName.String()
	if r.Revision > 0 {
		title += fmt.Sprintf(", revision %d", r.Revision)
	}
	tree := terminal.Tree{Line: terminal.Linef(cmp.Or(r.State.style(), terminal.Bold), "%s: %s", title, r.verdict), Children: objectNodes(r.Objects)}
	isStaged := len(r.Stages) > 1
	if isStaged {
		for _, stage := range r.Stages {
			inStage := func(t targetStatus) bool { return t.Stage == stage.Name }
			tree.Children = append(tree.Children, terminal.Tree{Line: stageLine(stage), Children: r.targetNodes(inStage)})
		}
	}
	tree.Children = append(tree.Children, r.targetNodes(func(t targetStatus) bool {
		return !isStaged || !slices.ContainsFunc(r.Stages, func(stage graftv1alpha1.StageStatus) bool { return stage.Name == t.Stage })
	})...)
	return tree.Lines()
}

func (r *statusReport) targetNodes(belongs func(targetStatus) bool) (nodes []terminal.Tree) {
	for _, t := range r.Targets {
		if belongs(t) {
			nodes = append(nodes, terminal.Tree{Line: t.line(), Children: objectNodes(t.Objects)})
		}
	}
	return nodes
}

func (t targetStatus) line() terminal.Line {
	title := "Target " + t.Name
	if t.Revision > 0 {
		title += fmt.Sprintf(", revision %d", t.Revision)
	}
	if len(t.Objects) > 0 && (t.State == stateUnhealthy || t.State == stateRollingOut) && t.Objects[0].State != stateUnknown {
		t.Message = "" // The objects below say it in full.
	}
	return terminal.Linef(t.State.style(), "%s: %s", title, t.verdict)
}

func stageLine(stage graftv1alpha1.StageStatus) terminal.Line {
	line := terminal.Linef(terminal.Plain, "stage %s: %d/%d updated, %[4]d/%[3]d done", stage.Name, stage.Updated, stage.Targets, stage.Done)
	if stage.Failed > 0 {
		line = terminal.Linef(terminal.Red, "%s, %d failed", line.Text, stage.Failed)
	}
	if stage.SoakingUntil != nil {
		line.Text += ", soaking until " + stage.SoakingUntil.Local().Format(time.TimeOnly)
	}
	return line
}

// objectNodes puts what is wrong last, where a long list leaves it on the screen.
func objectNodes(objects []objectStatus) []terminal.Tree {
	var ready, others []terminal.Tree
	for _, object := range objects {
		node := terminal.Tree{Line: terminal.Linef(object.State.style(), "%s: %s", object.objectName, object.verdict)}
		if object.State == stateReady {
			ready = append(ready, node)
		} else {
			others = append(others, node)
		}
	}
	return append(ready, others...)
}
