package targets

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view/targetview"
)

func newTargetListCommand(streams session.Streams) *cobra.Command {
	s := session.New(streams)
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the clusters with their connection, version, labels and credentials' end",
		Example: "  graft target list\n  graft target list -A -l stage=canary -o json",
		Args:    session.Arguments(),
	}
	everywhere := cmd.Flags().BoolP("all-namespaces", "A", false, "list the Targets of all namespaces")
	selector := cmd.Flags().StringP("selector", "l", "", "list only the Targets with these labels")
	return s.Bind(cmd, func(ctx context.Context, _ []string) error {
		matching, err := labels.Parse(*selector)
		if err != nil {
			return fmt.Errorf("--selector: %w", err)
		}
		namespace := s.Namespace
		if *everywhere {
			namespace = metav1.NamespaceAll
		}
		list, err := targetview.Read(ctx, &s.Reader, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: matching})
		if err != nil {
			return err
		}
		if len(list.Items) == 0 {
			s.Note("no Target was found; -A covers all namespaces, and %s registers a cluster", s.Hint("target add"))
		}
		return s.Print(listText{list, *everywhere})
	})
}

type listText struct {
	targetview.List
	withNamespace bool
}

// Lines has the causes below the table, since they are long.
func (l listText) Lines() []terminal.Line {
	if len(l.Items) == 0 {
		return nil
	}
	var table terminal.Table
	var causes []terminal.Line
	add := func(style terminal.Style, cells ...string) {
		if !l.withNamespace {
			cells = cells[1:]
		}
		table.Add(style, cells...)
	}
	add(terminal.Bold, "NAMESPACE", "NAME", "CONNECTION", "VERSION", "CREDENTIALS END", "LABELS")
	for _, t := range l.Items {
		style := terminal.Plain
		if !t.IsConnected() {
			style = terminal.Yellow
			causes = append(causes, terminal.Linef(style, "Target %s/%s: %s", t.Namespace, t.Name, t.Verdict))
		}
		add(style, t.Namespace, t.Name, string(t.State), cmp.Or(t.Version, "-"), describeEnd(t.CredentialsExpire), cmp.Or(labels.Set(t.Labels).String(), "-"))
	}
	if len(causes) == 0 {
		return table.Lines()
	}
	return slices.Concat(table.Lines(), []terminal.Line{{}}, causes)
}

func describeEnd(end *metav1.Time) string {
	switch {
	case end == nil:
		return "-"
	case time.Until(end.Time) <= 0:
		return "EXPIRED " + session.Age(*end) + " ago"
	default:
		return "in " + duration.HumanDuration(time.Until(end.Time))
	}
}
