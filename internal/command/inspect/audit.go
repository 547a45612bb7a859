package inspect

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/auditview"
)

type auditCommand struct {
	*session.Session
	flags     *pflag.FlagSet
	clusterID string
	scope     auditview.Scope
}

// Audit returns the command 'graft audit'.
func Audit(streams session.Streams) *cobra.Command {
	c := &auditCommand{Session: session.New(streams)}
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Check the clusters against the inventories, without a write",
		Long: `Find stamped objects that no ManagedResource lists, listed objects that are
missing or bear another stamp, and owner references that could get an object deleted.

It covers every target cluster and every namespace of the source, unless -n,
--class or --target narrows that. Exit code: 0 no finding, 1 findings, 2 error.`,
		Example:           "  graft audit\n  graft audit --target eu-1 -o json\n  graft audit --target-context shoot -n shoot--dev",
		Args:              session.Arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		Annotations:       map[string]string{session.FailsWithTwo: "true"},
	}
	cmd.Flags().StringVar(&c.scope.Target, "target", "", "audit only this Target's cluster, as NAME or NAMESPACE/NAME")
	cmd.Flags().StringVar(&c.scope.Class, "class", "", "audit only the ManagedResources of this class")
	cmd.Flags().BoolP("all-namespaces", "A", false, "")
	cmd.Flags().Lookup("all-namespaces").Hidden = true // It is the default, and a habit.
	c.flags = cmd.Flags()
	c.flags.StringVar(&c.clusterID, "cluster-id", "", "cluster id in the stamp (default: as the controller)")
	c.AddTargetFlags(cmd, session.BuiltInTarget)
	return c.Bind(cmd, c.run)
}

func (c *auditCommand) run(ctx context.Context, _ []string) error {
	if c.scope.Namespace = c.GivenNamespace(); c.flags.Changed("cluster-id") {
		c.scope.ClusterID = &c.clusterID
	}
	report, err := auditview.Run(ctx, &c.Reader, c.scope)
	if err != nil {
		return err
	}
	var failures []error
	for _, cluster := range report.Clusters {
		if cluster.Error != "" {
			failures = append(failures, errors.New(cluster.Error))
		}
	}
	if err := cmp.Or(c.Print(auditText(report)), errors.Join(failures...)); err != nil || len(report.Findings) == 0 {
		return err
	}
	return &session.ExitError{Code: 1}
}

type auditText auditview.Audit

func (r auditText) Lines() []terminal.Line {
	var table terminal.Table
	if len(r.Findings) > 0 {
		table.Add(terminal.Bold, "FINDING", "TARGET", "OBJECT", "DETAIL")
	}
	for _, f := range r.Findings {
		table.Add(terminal.Plain, string(f.Type), cmp.Or(f.Target, "-"), f.ObjectName.String(), f.Message)
	}
	objects, clusters, style := 0, 0, terminal.Green
	for _, cluster := range r.Clusters {
		if cluster.Error == "" {
			objects, clusters = objects+cluster.Objects, clusters+1
		}
	}
	if len(r.Findings) > 0 || clusters < len(r.Clusters) {
		style = terminal.Red
	}
	return append(table.Lines(), terminal.Linef(style, "%s among %s in %s", view.Count(len(r.Findings), "finding"), view.Count(objects, "object"), view.Count(clusters, "cluster")))
}
