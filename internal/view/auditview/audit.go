// Package auditview compares the stamps in each cluster with the inventories in the source.
package auditview

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
)

// routes is one cluster, and the Targets that lead to it. nil among them is the built-in target.
type routes []*graftv1alpha1.Target

// Scope narrows an audit. What is empty narrows nothing.
type Scope struct {
	Namespace, Class, Target string
	// ClusterID, unless nil, stands in for the controller's.
	ClusterID *string
}

type auditor struct {
	Scope
	reader *view.Reader
}

// Run reads every cluster in scope. One that fails has its error in the report.
func Run(ctx context.Context, r *view.Reader, scope Scope) (Audit, error) {
	a := &auditor{scope, r}
	l, err := r.ReadOverview(ctx)
	if err != nil {
		return Audit{}, err
	}
	sites, err := a.groupByCluster(ctx, l)
	if err != nil {
		return Audit{}, err
	}
	report := Audit{Findings: []Finding{}, Clusters: view.InParallel(sites, func(at routes) Cluster { return a.auditRoutes(ctx, l, at) })}
	for _, cluster := range report.Clusters {
		report.Findings = append(report.Findings, cluster.findings...)
	}
	return report, ctx.Err()
}

// groupByCluster groups the ways into one cluster, since an object may be listed through any of them.
func (a *auditor) groupByCluster(ctx context.Context, l view.Overview) (all []routes, err error) {
	var only *graftv1alpha1.Target
	if a.Target != "" {
		if only, err = view.FindTarget(l.Targets, a.Target); err != nil {
			return nil, err
		}
	}
	byUID, all := map[types.UID]int{}, []routes{{nil}}
	if builtIn, err := a.reader.Reach(ctx, nil); err == nil { // Its own audit reports a failure.
		byUID[builtIn.State().UID] = 0
		builtIn.Close()
	}
	for i := range l.Targets {
		t := &l.Targets[i]
		if at, found := byUID[t.Pin()]; found && t.Pin() != "" {
			all[at] = append(all[at], t)
		} else {
			byUID[t.Pin()], all = len(all), append(all, routes{t})
		}
	}
	var chosen []routes
	for _, at := range all {
		// The first way in that was asked for is the one to take.
		if i := slices.IndexFunc(at, func(t *graftv1alpha1.Target) bool { return a.covers(t, only) }); i >= 0 {
			at[0], at[i] = at[i], at[0]
			chosen = append(chosen, at)
		}
	}
	return chosen, nil
}

func (a *auditor) covers(t, only *graftv1alpha1.Target) bool {
	if only != nil || t == nil {
		return only == nil || t != nil && t.UID == only.UID
	}
	return cmp.Or(a.Namespace, t.Namespace) == t.Namespace && cmp.Or(a.Class, t.Class()) == t.Class()
}

func (a *auditor) auditRoutes(ctx context.Context, before view.Overview, at routes) (report Cluster) {
	if report.NotListed = []UnlistedKind{}; at[0] != nil {
		report.Target = at[0].Name
	}
	cluster, err := a.reader.Reach(ctx, at[0])
	if err != nil {
		report.Error = err.Error()
		return report
	}
	defer cluster.Close()
	if err := a.auditCluster(ctx, cluster, before, at, &report); err != nil {
		report.Error = fmt.Sprintf("%s: %v", cluster, err)
	}
	for _, kind := range report.NotListed {
		a.reader.Warn("%s: %s could not be listed: %s", cluster, kind.Kind, kind.Message)
	}
	if report.OtherSources > 0 {
		a.reader.Note("%s: skipped %s with the cluster id of another source; --cluster-id audits those", cluster, view.Count(report.OtherSources, "object"))
	}
	return report
}

func (a *auditor) auditCluster(ctx context.Context, cluster *view.Connection, before view.Overview, at routes, report *Cluster) error {
	earlier, err := a.recordsOf(ctx, before, at)
	if err != nil {
		return err
	}
	a.reader.Notify(view.LevelProgress, "reading "+cluster.String())
	seen, err := scanCluster(ctx, cluster, earlier)
	if err != nil {
		return err
	}
	report.Objects, report.NotListed = seen.total, view.OrEmpty(seen.unlisted)
	report.findings, report.OtherSources = earlier.compare(seen)
	if len(report.findings) > 0 {
		// What the controller did during the scan is no finding.
		after, err := a.reader.ReadOverview(ctx)
		if err != nil {
			return err
		}
		later, err := a.recordsOf(ctx, after, at)
		if err != nil {
			return err
		}
		still, _ := later.compare(seen)
		report.findings = confirm(ctx, cluster, seen, report.findings, still)
	}
	for _, mr := range earlier.absent(seen) {
		a.reader.WarnOfWrongCluster(cluster, mr)
	}
	dangers, err := checkReferences(ctx, cluster, earlier, seen)
	report.findings = append(report.findings, dangers...)
	slices.SortStableFunc(report.findings, func(a, b Finding) int { return inventory.ID(a.ObjectName).Compare(inventory.ID(b.ObjectName)) })
	for i := range report.findings {
		report.findings[i].Target = report.Target
	}
	return err
}

func (a *auditor) recordsOf(ctx context.Context, l view.Overview, at routes) (*records, error) {
	listed := newRecords(cmp.Or(a.Namespace, l.Namespace), a.Class)
	for _, mr := range l.Resources {
		through := l.TargetOf(mr)
		if through == nil && !a.reader.NamesTarget() {
			listed.unplaced.Insert(client.ObjectKeyFromObject(mr))
		}
		listed.add(mr, slices.ContainsFunc(at, func(t *graftv1alpha1.Target) bool {
			return t == through || t != nil && through != nil && t.UID == through.UID
		}))
	}
	if a.ClusterID != nil {
		id, err := origin.ResolveClusterID(ctx, a.reader.Client, *a.ClusterID)
		listed.clusterIDs = sets.New(id)
		return listed, err
	}
	if listed.clusterIDs.Len() == 0 {
		a.reader.Note("no ManagedResource shows graft's cluster id: assuming that of the listed objects, or with none listed, any; --cluster-id sets it")
	}
	return listed, nil
}
