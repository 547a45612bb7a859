package recovery

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/journal"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/historyview"
)

// History returns the command history.
func History(streams session.Streams) *cobra.Command {
	s := session.New(streams)
	cmd := &cobra.Command{
		Use:   "history [NAME]",
		Short: "Show what was deleted, recreated, released, adopted or rolled back, and by which change",
		Long: `Show the journal, and the revisions of Sets, on one timeline. NAME is a ManagedResource or a Set, which may be gone.

graft writes to the journal before it acts, so a line is an intent. An author is what 'graft apply' claimed.`,
		Example: `  graft history web
  graft history --target eu-1 --since 24h
  graft history -A -o json`,
		Args:              session.Arguments("[NAME]"),
		ValidArgsFunction: s.CompleteNames(view.ResourceKind, view.SetKind),
	}
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "look in every namespace")
	target := cmd.Flags().String("target", "", "only what concerns this Target")
	since := cmd.Flags().Duration("since", 0, "only what is newer than this, such as 24h")
	session.CompleteFlag(cmd, "target", s.CompleteNames(view.TargetKind))
	return s.Bind(cmd, func(ctx context.Context, args []string) error {
		query := journal.Query{Target: *target}
		if *since < 0 {
			return errors.New("--since: use a positive duration, such as 24h")
		} else if *since > 0 {
			query.Since = time.Now().Add(-*since)
		}
		if !*all {
			query.Namespace = s.Namespace
		}
		if len(args) > 0 {
			ref, err := view.ParseReference(args[0])
			if err != nil {
				return err
			}
			query.Name = ref.Name
		}
		history, err := historyview.Read(ctx, &s.Reader, query)
		if err != nil {
			return err
		}
		if len(history.Events) == 0 {
			s.Note("nothing is recorded; plain applies leave no entry, and entries expire after graft's --journal-retention")
		}
		return s.Print(timeline{history, *all})
	})
}

type timeline struct {
	historyview.History

	showsNamespace bool
}

func (t timeline) Lines() []terminal.Line {
	if len(t.Events) == 0 {
		return nil
	}
	var table terminal.Table
	table.Add(terminal.Bold, "TIME", "NAME", "REVISION", "TARGET", "ACTION", "OBJECT", "CAUSE", "AUTHOR")
	hasIntent := false
	for _, line := range t.History.Lines() {
		name, style := line.Name(), terminal.Plain
		if t.showsNamespace && line.Namespace != "" {
			name = line.Namespace + "/" + name
		}
		if line.Type == historyview.TypeRevision {
			style = terminal.Faint
		} else if line.Type == historyview.TypeRollback || line.Deletes() {
			style = terminal.Red
		}
		hasIntent = hasIntent || line.Object != ""
		table.Add(style, line.Time.UTC().Format(time.RFC3339), name, cmp.Or(line.RevisionName(), "-"), cmp.Or(line.Target, "-"),
			line.Action, cmp.Or(line.Object, "-"), cmp.Or(line.Cause, "-"), cmp.Or(line.Author, "-"))
	}
	lines := table.Lines()
	if hasIntent {
		lines = append(lines, terminal.Linef(terminal.Faint, "An action on an object is an intent: it was recorded first, and may have failed. Authors are as claimed."))
	}
	return lines
}
