package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/terminal"
)

func newStatusCommand(streams Streams) *cobra.Command {
	s := newSession(streams)
	var allNamespaces bool
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "List ManagedResources and Sets, or show what is wrong with one",
		Example: `  graft status -A
  graft status web        # its objects, read from the target
  graft status ingress    # a Set's stages and clusters`,
		Args:              arguments("[NAME]"),
		ValidArgsFunction: s.completeNames(resourceKind, setKind),
	}
	cmd.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "list those of all namespaces")
	s.addTargetFlags(cmd, builtInTarget)
	return s.bind(cmd, func(ctx context.Context, args []string) error {
		switch {
		case len(args) == 0:
			return s.printTable(ctx, allNamespaces)
		case allNamespaces:
			return errors.New("a NAME is looked up in one namespace; pass -n in place of -A")
		}
		found, err := s.find(ctx, args[0])
		if err != nil {
			return err
		}
		report, err := s.report(ctx, found)
		if err != nil {
			return err
		}
		return s.print(report)
	})
}

// summary is a row of the table, and the head of a report.
type summary struct {
	objectName
	verdict
	Created metav1.Time `json:"created"`
	// A ManagedResource has these.
	Class       string `json:"class,omitempty"`
	ObjectCount *int   `json:"objectCount,omitempty"`
	// A Set has these.
	Revision int64                 `json:"revision,omitempty"`
	Counts   *graftv1alpha1.Counts `json:"counts,omitempty"`
}

func summarise(of subject) summary {
	row := summary{objectName: of.name(), Created: of.object().GetCreationTimestamp()}
	if set := of.set; set != nil {
		row.verdict, row.Counts, row.Revision = judgeSet(set, ""), &set.Status.Counts, revisionOf(set, set.Status.Revision).Number
	} else {
		row.verdict, row.Class, row.ObjectCount = judgeResource(of.mr), of.mr.Class(), new(len(of.mr.Status.Resources))
	}
	return row
}

type statusTable struct {
	Items         []summary `json:"items"`
	allNamespaces bool
}

func (s *session) printTable(ctx context.Context, allNamespaces bool) error {
	namespace := s.namespace
	if allNamespaces {
		namespace = metav1.NamespaceAll
	}
	subjects, err := s.listSubjects(ctx, namespace)
	if err != nil {
		return err
	}
	table := statusTable{Items: []summary{}, allNamespaces: allNamespaces}
	for _, each := range subjects {
		table.Items = append(table.Items, summarise(each))
	}
	slices.SortStableFunc(table.Items, func(a, b summary) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	if len(subjects) == 0 && allNamespaces {
		s.note("there is no ManagedResource or ManagedResourceSet")
	} else if len(subjects) == 0 {
		s.note("there is no ManagedResource or ManagedResourceSet in the namespace %s; -A lists all namespaces", namespace)
	}
	return s.print(table)
}

func (t statusTable) lines() []terminal.Line {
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
			add(row.State.style(), row.Namespace, "mrs/"+row.Name, string(row.State), "-", "-",
				fmt.Sprintf("%d/%d", row.Counts.Done, row.Counts.Targets), age(row.Created), brief(row.Message))
		} else {
			add(row.State.style(), row.Namespace, "mr/"+row.Name, string(row.State), row.Class, strconv.Itoa(*row.ObjectCount),
				"-", age(row.Created), brief(row.Message))
		}
	}
	return table.Lines()
}

func brief(message string) string {
	const limit = 70
	if text := []rune(message); len(text) > limit {
		return string(text[:limit-1]) + "…"
	}
	return message
}
