package inspect

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/command/statustext"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view/traceview"
	"github.com/graft/graft/pkg/bundle"
)

// Trace returns the command 'graft trace'.
func Trace(streams session.Streams) *cobra.Command {
	s := session.New(streams)
	var targetName string
	cmd := &cobra.Command{
		Use:   "trace KIND/NAME",
		Short: "Find the ManagedResource, Secret and line behind an object",
		Long: `Follow an object in the target, through its owners, to the manifest that it comes from.

For an object that is gone, it shows what the journal has.

-n is the object's namespace. The exit code is 1 if no ManagedResource lists the
object or an owner, unless it is gone and the journal has it.`,
		Example: `  graft trace deploy/web -n shop
  graft trace pod web-7d4b9c-x2x5q -n shop --target eu-1`,
		Args:              session.Arguments("KIND/NAME", "[NAME]"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().StringVar(&targetName, "target", "", "Target whose cluster has the object, as NAME or NAMESPACE/NAME")
	s.AddTargetFlags(cmd, session.BuiltInTarget)
	return s.Bind(cmd, func(ctx context.Context, args []string) error {
		found, err := traceview.Run(ctx, &s.Reader, strings.Join(args, "/"), targetName)
		if err != nil {
			return err
		}
		if err := s.Print(traceText(*found)); err != nil || found.ManagedResource != nil || found.Gone {
			return err
		}
		return &session.ExitError{Code: 1}
	})
}

type traceText traceview.Report

func (t traceText) Lines() []terminal.Line {
	var table terminal.Table
	table.Add(terminal.Bold, "Object:", t.Objects[0].String())
	if t.Target != "" {
		table.Add(terminal.Plain, "In:", "Target "+t.Target)
	}
	for _, owner := range t.Objects[1:] {
		table.Add(terminal.Plain, "Owned by:", owner.String())
	}
	if mr := t.ManagedResource; mr != nil {
		table.Add(statustext.StyleOf(mr.State), "Applied by:", fmt.Sprintf("%s (%s)", mr.ObjectName, mr.State))
	}
	if t.Set != "" {
		table.Add(terminal.Plain, "Child of:", graftv1alpha1.SetKind+" "+t.ManagedResource.Namespace+"/"+t.Set)
	}
	switch {
	case t.Source != nil:
		table.Add(terminal.Plain, "Manifest:", bundle.Source(*t.Source).String())
	case t.Gone:
		table.Add(terminal.Yellow, "Gone:", t.Message)
	default:
		table.Add(terminal.Yellow, "Manifest:", "not found: "+t.Message)
	}
	return append(table.Lines(), journalLines(t.Journal)...)
}

func journalLines(intents []traceview.Intent) []terminal.Line {
	if len(intents) == 0 {
		return nil
	}
	var table terminal.Table
	table.Add(terminal.Bold, "TIME", "ACTION", "CAUSE", "MANAGEDRESOURCE", "SET", "TARGET", "REVISION", "AUTHOR")
	for _, each := range intents {
		table.Add(terminal.Plain, each.Time.UTC().Format(time.RFC3339), string(each.Action), string(each.Cause), cmp.Or(each.ManagedResource, "-"),
			cmp.Or(each.Set, "-"), cmp.Or(each.Target, "-"), cmp.Or(each.Revision, "-"), cmp.Or(each.Author, "-"))
	}
	return append([]terminal.Line{{}, {Text: "The journal has these intents, each recorded before graft acted:"}}, table.Lines()...)
}
