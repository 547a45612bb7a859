package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
)

type auditCommand struct {
	*session
	controllerFlags
	targetName, class string
}

func newAuditCommand(streams Streams) *cobra.Command {
	c := &auditCommand{session: newSession(streams)}
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Check the clusters against the inventories, without a write",
		Long: `Find stamped objects that no ManagedResource lists, listed objects that are
missing or bear another stamp, and owner references that could get an object deleted.

It covers every target cluster and every namespace of the source, unless -n,
--class or --target narrows that. Exit code: 0 no finding, 1 findings, 2 error.`,
		Example:           "  graft audit\n  graft audit --target eu-1 -o json\n  graft audit --target-context shoot -n shoot--dev",
		Args:              arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		Annotations:       map[string]string{failsWithTwo: "true"},
	}
	cmd.Flags().StringVar(&c.targetName, "target", "", "audit only this Target's cluster, as NAME or NAMESPACE/NAME")
	cmd.Flags().StringVar(&c.class, "class", "", "audit only the ManagedResources of this class")
	cmd.Flags().BoolP("all-namespaces", "A", false, "")
	cmd.Flags().Lookup("all-namespaces").Hidden = true // It is the default, and a habit.
	c.addClusterID(cmd)
	c.addTargetFlags(cmd, builtInTarget)
	return c.bind(cmd, c.run)
}

// site is one cluster, and the Targets that lead to it. nil among them is the built-in target.
type site []*graftv1alpha1.Target

func (c *auditCommand) run(ctx context.Context, _ []string) error {
	l, err := c.readLandscape(ctx)
	if err != nil {
		return err
	}
	sites, err := c.sites(ctx, l)
	if err != nil {
		return err
	}
	report := auditReport{Findings: []finding{}, Clusters: inParallel(sites, func(at site) clusterAudit { return c.auditSite(ctx, l, at) })}
	var failures []error
	for _, cluster := range report.Clusters {
		report.Findings = append(report.Findings, cluster.findings...)
		if cluster.Error != "" {
			failures = append(failures, errors.New(cluster.Error))
		}
	}
	if err := cmp.Or(ctx.Err(), c.print(report), errors.Join(failures...)); err != nil || len(report.Findings) == 0 {
		return err
	}
	return &exitError{code: 1}
}

// sites groups the ways into one cluster, since an object may be listed through any of them.
func (c *auditCommand) sites(ctx context.Context, l landscape) (all []site, err error) {
	var only *graftv1alpha1.Target
	if c.targetName != "" {
		if only, err = findTarget(l.targets, c.targetName); err != nil {
			return nil, err
		}
	}
	byUID, all := map[types.UID]int{}, []site{{nil}}
	if builtIn, err := c.reach(ctx, nil); err == nil { // Its own audit reports a failure.
		byUID[builtIn.State().UID] = 0
		builtIn.Close()
	}
	for i := range l.targets {
		t := &l.targets[i]
		if at, found := byUID[t.Status.ClusterUID]; found && t.Status.ClusterUID != "" {
			all[at] = append(all[at], t)
		} else {
			byUID[t.Status.ClusterUID], all = len(all), append(all, site{t})
		}
	}
	var chosen []site
	for _, at := range all {
		// The first way in that was asked for is the one to take.
		if i := slices.IndexFunc(at, func(t *graftv1alpha1.Target) bool { return c.covers(t, only) }); i >= 0 {
			at[0], at[i] = at[i], at[0]
			chosen = append(chosen, at)
		}
	}
	return chosen, nil
}

func (c *auditCommand) covers(t, only *graftv1alpha1.Target) bool {
	if only != nil || t == nil {
		return only == nil || t != nil && t.UID == only.UID
	}
	return cmp.Or(c.overrides.Context.Namespace, t.Namespace) == t.Namespace && cmp.Or(c.class, t.Class()) == t.Class()
}

func (c *auditCommand) auditSite(ctx context.Context, before landscape, at site) (report clusterAudit) {
	if report.NotListed = []unlistedKind{}; at[0] != nil {
		report.Target = at[0].Name
	}
	cluster, err := c.reach(ctx, at[0])
	if err != nil {
		report.Error = err.Error()
		return report
	}
	defer cluster.Close()
	if err := c.auditCluster(ctx, cluster, before, at, &report); err != nil {
		report.Error = fmt.Sprintf("%s: %v", cluster, err)
	}
	for _, kind := range report.NotListed {
		c.warn("%s: %s could not be listed: %s", cluster, kind.Kind, kind.Message)
	}
	if report.OtherSources > 0 {
		c.note("%s: skipped %s with the cluster id of another source; --cluster-id audits those", cluster, count(report.OtherSources, "object"))
	}
	return report
}

func (c *auditCommand) auditCluster(ctx context.Context, cluster *connection, before landscape, at site, report *clusterAudit) error {
	earlier, err := c.ledgerOf(ctx, before, at)
	if err != nil {
		return err
	}
	c.log.Progress(terminal.Linef(terminal.Faint, "reading %s", cluster))
	seen, err := takeCensus(ctx, cluster, earlier)
	if err != nil {
		return err
	}
	report.Objects, report.NotListed = seen.total, orEmpty(seen.unlisted)
	report.findings, report.OtherSources = earlier.compare(seen)
	if len(report.findings) > 0 {
		// What the controller did during the census is no finding.
		after, err := c.readLandscape(ctx)
		if err != nil {
			return err
		}
		later, err := c.ledgerOf(ctx, after, at)
		if err != nil {
			return err
		}
		still, _ := later.compare(seen)
		report.findings = confirm(ctx, cluster, seen, report.findings, still)
	}
	for _, mr := range earlier.absent(seen) {
		c.warnOfWrongCluster(cluster, mr)
	}
	dangers, err := checkReferences(ctx, cluster, earlier, seen)
	report.findings = append(report.findings, dangers...)
	slices.SortStableFunc(report.findings, func(a, b finding) int { return inventory.ID(a.objectName).Compare(inventory.ID(b.objectName)) })
	for i := range report.findings {
		report.findings[i].Target = report.Target
	}
	return err
}

func (c *auditCommand) ledgerOf(ctx context.Context, l landscape, at site) (*ledger, error) {
	books := newLedger(cmp.Or(c.overrides.Context.Namespace, l.namespace), c.class)
	for _, mr := range l.resources {
		through := l.targetOf(mr)
		if through == nil && !c.namesTarget() {
			books.unplaced.Insert(client.ObjectKeyFromObject(mr))
		}
		books.add(mr, slices.ContainsFunc(at, func(t *graftv1alpha1.Target) bool {
			return t == through || t != nil && through != nil && t.UID == through.UID
		}))
	}
	if c.flags.Changed("cluster-id") {
		id, err := origin.ResolveClusterID(ctx, c.source, c.clusterID)
		books.clusterIDs = sets.New(id)
		return books, err
	}
	if books.clusterIDs.Len() == 0 {
		c.note("no ManagedResource shows graft's cluster id: assuming that of the listed objects, or with none listed, any; --cluster-id sets it")
	}
	return books, nil
}
