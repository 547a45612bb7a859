// Package inspect has the commands that only look: status, show, trace and audit.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/command/statustext"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
)

// Status returns the command 'graft status'.
func Status(streams session.Streams) *cobra.Command {
	s := session.New(streams)
	var allNamespaces bool
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "List ManagedResources and Sets, or show what is wrong with one",
		Example: `  graft status -A
  graft status web        # its objects, read from the target
  graft status ingress    # a Set's stages and clusters`,
		Args:              session.Arguments("[NAME]"),
		ValidArgsFunction: s.CompleteNames(view.ResourceKind, view.SetKind),
	}
	cmd.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "list those of all namespaces")
	s.AddTargetFlags(cmd, session.BuiltInTarget)
	return s.Bind(cmd, func(ctx context.Context, args []string) error {
		switch {
		case len(args) == 0:
			return printTable(ctx, s, allNamespaces)
		case allNamespaces:
			return errors.New("a NAME is looked up in one namespace; pass -n in place of -A")
		}
		found, err := s.Find(ctx, args[0])
		if err != nil {
			return err
		}
		report, err := statusview.Read(ctx, &s.Reader, found)
		if err != nil {
			return err
		}
		return s.Print(statustext.Tree(*report))
	})
}

type statusTable struct {
	Items         []statusview.Summary `json:"items"`
	allNamespaces bool
}

func printTable(ctx context.Context, s *session.Session, allNamespaces bool) error {
	namespace := s.Namespace
	if allNamespaces {
		namespace = metav1.NamespaceAll
	}
	items, err := statusview.List(ctx, &s.Reader, namespace)
	if err != nil {
		return err
	}
	if len(items) == 0 && allNamespaces {
		s.Note("there is no ManagedResource or ManagedResourceSet")
	} else if len(items) == 0 {
		s.Note("there is no ManagedResource or ManagedResourceSet in the namespace %s; -A lists all namespaces", namespace)
	}
	if err := s.Print(statusTable{items, allNamespaces}); err != nil || s.Format != "" {
		return err
	}
	// The table cuts its messages short, and its columns are what scripts read.
	for _, row := range items {
		if w := row.Waiting; w != nil && (w.Command != "" || w.Reason == graftv1alpha1.ReasonOutsideWindow) {
			s.Note("%s is %s", row.ObjectName, statustext.Waiting(*w))
		}
	}
	return nil
}

func (t statusTable) Lines() []terminal.Line {
	if len(t.Items) == 0 {
		return nil
	}
	var table terminal.Table
	add := func(style terminal.Style, namespace string, cells ...string) {
		if t.allNamespaces {
			cells = append([]string{namespace}, cells...)
		}
		table.Add(style, cells...)
	}
	add(terminal.Bold, "NAMESPACE", "NAME", "STATE", "CLASS", "OBJECTS", "TARGETS", "AGE", "MESSAGE")
	for _, row := range t.Items {
		if row.Counts != nil {
			add(statustext.StyleOf(row.State), row.Namespace, "mrs/"+row.Name, string(row.State), "-", "-",
				fmt.Sprintf("%d/%d", row.Counts.Done, row.Counts.Targets), session.Age(row.Created), brief(row.Message))
		} else {
			add(statustext.StyleOf(row.State), row.Namespace, "mr/"+row.Name, string(row.State), row.Class, strconv.Itoa(*row.ObjectCount),
				"-", session.Age(row.Created), brief(row.Message))
		}
	}
	return table.Lines()
}

func brief(message string) string {
	const limit = 80
	if text := []rune(message); len(text) > limit {
		return string(text[:limit-1]) + "…"
	}
	return message
}
