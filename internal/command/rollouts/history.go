package rollouts

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/inspect"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/steer"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
)

func newRolloutHistoryCommand(streams session.Streams) *cobra.Command {
	s := session.New(streams)
	cmd := newSetCommand("history", "List the revisions of a Set, or print one", "ingress", "ingress --revision 3")
	number := cmd.Flags().Int64("revision", 0, "print the manifests of this revision, with Secret values masked")
	return bindToSet(s, cmd, func(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) error {
		if *number != 0 {
			record, err := steer.FindRevision(set, *number)
			if err != nil {
				return err
			}
			set.Spec.Template, set.Spec.Patches = record.Template, record.Patches
			return inspect.PrintBundle(ctx, s, view.Subject{Set: set})
		}
		children, err := s.ChildrenOf(ctx, set)
		if err != nil {
			return err
		}
		return s.Print(historyText(statusview.HistoryOf(set, children)))
	})
}

type historyText statusview.History

func (h historyText) Lines() []terminal.Line {
	var table terminal.Table
	table.Add(terminal.Bold, "REVISION", "HASH", "AGE", "TARGETS", "STATE", "CHANGE-CAUSE")
	for _, r := range h.Revisions {
		var marks []string
		if r.Current {
			marks = append(marks, "current")
		}
		if r.Rejected {
			marks = append(marks, "rejected")
		}
		if r.Stable {
			marks = append(marks, "stable")
		}
		table.Add(terminal.Plain, strconv.FormatInt(r.Number, 10), r.Hash, session.Age(r.Time), strconv.Itoa(r.Targets),
			cmp.Or(strings.Join(marks, ","), "-"), cmp.Or(r.ChangeCause, "-"))
	}
	return table.Lines()
}
