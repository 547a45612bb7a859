package rollouts

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/plantext"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/steer"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/diffview"
)

func newRolloutDiffCommand(streams session.Streams) *cobra.Command {
	s := session.New(streams)
	cmd := newSetCommand("diff", "Compare two revisions of a Set", "ingress 3 4", "ingress 3 4 --target eu-1")
	targetName := cmd.Flags().String("target", "", "compare the manifests with this Target's values and patches")
	session.CompleteFlag(cmd, "target", s.CompleteNames(view.TargetKind))
	summary := cmd.Flags().Bool("summary", false, "name the objects, without their diffs")
	bindToSet(s, cmd, func(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) (err error) {
		var revisions [2]graftv1alpha1.RevisionRecord
		for i := range revisions {
			if revisions[i], err = parseRevision(set, cmd.Flags().Arg(i+1)); err != nil {
				return err
			}
		}
		var target *graftv1alpha1.Target
		if *targetName != "" {
			target = &graftv1alpha1.Target{}
			if err := s.Source.Get(ctx, s.Key(*targetName), target); err != nil {
				return fmt.Errorf("--target: %w", err)
			}
		}
		diff, err := diffview.Revisions(ctx, &s.Reader, set, revisions[0], revisions[1], target)
		if err != nil {
			return err
		}
		if *summary {
			for i := range diff.Objects {
				diff.Objects[i].Diff = ""
			}
		}
		return s.Print(diffText(diff))
	})
	cmd.Use, cmd.Args = "diff SET A B", session.Arguments("SET", "the revision A", "the revision B")
	return cmd
}

func parseRevision(set *graftv1alpha1.ManagedResourceSet, argument string) (graftv1alpha1.RevisionRecord, error) {
	number, err := strconv.ParseInt(argument, 10, 64)
	if err != nil || number < 1 {
		return graftv1alpha1.RevisionRecord{}, fmt.Errorf("%q is not the number of a revision; 'graft rollout history %s' lists them", argument, set.Name)
	}
	return steer.FindRevision(set, number)
}

type diffText diffview.Diff

func (d diffText) Lines() (lines []terminal.Line) {
	add := func(head terminal.Line, diff string) {
		lines = append(append(lines, head), plantext.DiffLines(diff)...)
	}
	if d.Template != "" {
		add(terminal.Linef(terminal.Yellow, "~ changed spec.template"), d.Template)
	}
	if d.Patches != "" {
		add(terminal.Linef(terminal.Yellow, "~ changed spec.patches"), d.Patches)
	}
	heads := map[diffview.Difference]terminal.Line{
		diffview.Added: {Style: terminal.Green, Text: "+"}, diffview.Changed: {Style: terminal.Yellow, Text: "~"}, diffview.Removed: {Style: terminal.Alarm, Text: "-"},
	}
	counts := map[diffview.Difference]int{}
	for _, object := range d.Objects {
		counts[object.Difference]++
		head := heads[object.Difference]
		add(terminal.Linef(head.Style, "%s %s %s", head.Text, object.Difference, object.ObjectName), object.Diff)
	}
	tally := fmt.Sprintf("%s added, %d changed, %d removed", view.Count(counts[diffview.Added], "manifest"), counts[diffview.Changed], counts[diffview.Removed])
	if diffview.Diff(d).IsEmpty() {
		tally = "no difference"
	}
	return append(lines, terminal.Linef(terminal.Bold, "From revision %d to %d: %s.", d.From, d.To, tally))
}
