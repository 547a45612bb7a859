package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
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
	for _, event := range t.Events {
		name := cmp.Or(event.Set, event.ManagedResource, "(collector)")
		if t.showsNamespace && event.Namespace != "" {
			name = event.Namespace + "/" + name
		}
		add := func(style terminal.Style, action, object, cause string) {
			table.Add(style, event.Time.UTC().Format(time.RFC3339), name, revisionOf(event.Number, event.Revision), cmp.Or(event.Target, "-"), action, object, cause, cmp.Or(event.Author, "-"))
		}
		if event.Type == historyview.TypeRevision {
			add(terminal.Faint, event.Type, "-", cmp.Or(event.ChangeCause, "-"))
		}
		if event.Type == historyview.TypeRollback {
			add(terminal.Red, event.Type, "-", view.Because("back to revision "+revisionOf(event.ToNumber, event.ToRevision), strings.Join(strings.Fields(event.Message), " ")))
		}
		for _, object := range event.Objects {
			hasIntent = true
			add(styleOf(object.Action), string(object.Action), nameOf(object), causeOf(object, event))
		}
	}
	lines := table.Lines()
	if hasIntent {
		lines = append(lines, terminal.Linef(terminal.Faint, "An action on an object is an intent: it was recorded first, and may have failed. Authors are as claimed."))
	}
	return lines
}

func revisionOf(number int64, hash string) string {
	if number > 0 {
		return fmt.Sprint(number)
	}
	return cmp.Or(hash, "-")
}

func causeOf(object graftv1alpha1.JournalObject, event historyview.Event) string {
	if object.Action == graftv1alpha1.ActionAbandon {
		return view.Because(string(object.Cause), "left as it is, since the cluster could not be reached")
	}
	return view.Because(string(object.Cause), event.ChangeCause)
}

func nameOf(object graftv1alpha1.JournalObject) string {
	group := schema.FromAPIVersionAndKind(object.APIVersion, object.Kind).Group
	return view.ObjectName{Group: group, Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}.String()
}

func styleOf(action graftv1alpha1.JournalAction) terminal.Style {
	if action == graftv1alpha1.ActionDelete || action == graftv1alpha1.ActionRecreate {
		return terminal.Red
	}
	return terminal.Plain
}
