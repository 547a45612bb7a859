package inspect

import (
	"context"
	"fmt"
	"strings"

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

-n is the object's namespace. The exit code is 1 if no ManagedResource lists the object or an owner.`,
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
		if err := s.Print(traceText(*found)); err != nil || found.ManagedResource != nil {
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
	if t.Source != nil {
		table.Add(terminal.Plain, "Manifest:", bundle.Source(*t.Source).String())
	} else {
		table.Add(terminal.Yellow, "Manifest:", "not found: "+t.Message)
	}
	return table.Lines()
}
