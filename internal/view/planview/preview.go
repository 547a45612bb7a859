package planview

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/utils/ptr"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/suspend"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// preview runs one job. It decides nothing itself: package apply does, as for the controller.
func (p *planner) preview(ctx context.Context, j job) Resource {
	result := Resource{Namespace: j.mr.Namespace, Name: j.mr.Name, Class: view.InventoryClass(j.mr), Set: view.SetOf(j.mr), Changes: []Change{}}
	t := p.TargetOf(j.mr)
	if result.Cluster = "the cluster of class " + result.Class; t != nil {
		result.Target, result.Cluster = t.Name, "Target "+t.Name
	}
	if j.mr.DeletionTimestamp == nil && status.IsIgnored(j.mr) {
		result.Skipped = "it has the annotation " + resourcesv1alpha1.Ignore
		return result
	}
	if j.mr.Annotations[resourcesv1alpha1.Operation] == resourcesv1alpha1.OperationWaitForState {
		result.Skipped = "it has the annotation " + resourcesv1alpha1.Operation + "=" + resourcesv1alpha1.OperationWaitForState
		return result
	}
	suspensions, _ := suspend.Active(j.mr, time.Now()) // The dry run reports a bad annotation.
	result.Note = suspensions.String()
	fill := p.dryRun
	if p.Stored {
		fill = p.compareStored
	}
	err := fill(ctx, j, &result)
	if result.Changes = view.OrEmpty(result.Changes); err != nil {
		result.Error = err.Error()
	}
	return result
}

func (p *planner) dryRun(ctx context.Context, j job, into *Resource) error {
	cluster, err := p.reader.Reach(ctx, p.TargetOf(j.mr))
	if err != nil {
		return err
	}
	defer cluster.Close()
	into.Cluster = cluster.String()
	if cluster.Assumed && len(j.mr.Status.Resources) == 0 {
		p.reader.Note("class %s has no Target: assuming that it is applied to the source cluster; --target-kubeconfig names another", view.InventoryClass(j.mr))
	}
	applier, err := p.newApplier(ctx, j.mr, cluster)
	if err != nil {
		return err
	}
	options, err := p.optionsFor(j, applier.Owner)
	if err != nil {
		return err
	}
	stored := inventory.Read(j.mr.Status.Resources)
	if j.leaves {
		p.previewRemoval(ctx, j, applier, options, into)
		return nil
	}
	rendered, err := p.bundleOf(ctx, j)
	if err != nil {
		return err
	}
	next, err := applier.Prepare(ctx, rendered.Manifests, stored, inventory.Budget(j.mr))
	if err != nil {
		return err
	}
	if _, found := view.FirstStamp(ctx, cluster, j.mr); !found && len(stored) > 0 {
		p.reader.WarnOfWrongCluster(cluster, j.mr)
	}
	run, err := applier.NextRun(ctx, next.Desired, stored, j.mr, rendered.Checksum)
	if err != nil {
		return err
	}
	options.Changed, next.Recorded = next.Changed, plan.Resume(hooks.RunOf(&j.mr.Status), asRetried(run), next.Recorded)
	preview := applier.Preview(ctx, next, asRetried(run), options)
	into.Remarks, into.WaitsFor = remarksOf(preview.Outcome), p.awaitedBy(ctx, j.mr, next.Recorded)
	into.show(preview, next.Desired, run)
	return nil
}

// optionsFor also protects the owner of a job that its Set will hold: the stored child does not have that policy yet.
func (p *planner) optionsFor(j job, owner *plan.Owner) (apply.Options, error) {
	if p.confirmed {
		return apply.Options{Release: j.releases, Confirmed: true}, nil
	}
	owner.Policies.Protect = owner.Policies.Protect || j.held
	_, ordered := protect.RemovalOf(j.mr)
	isStored := j.draft == nil || len(j.draft.Packed) == 0
	suspensions, err := suspend.Active(j.mr, time.Now())
	if j.leaves && (j.releases || ptr.Deref(j.mr.Spec.KeepObjects, false)) {
		suspensions = nil // They do not stop a release.
	}
	command := "confirm"
	if j.mr.DeletionTimestamp != nil {
		command = "delete"
	}
	return apply.Options{
		Release: j.releases, Suspended: suspensions.Covers,
		Confirmed: !j.held && (ordered || isStored && protect.Confirms(j.mr, protect.Token(j.mr))),
		WayOut:    fmt.Sprintf("it will wait for graft %s %s", command, cmp.Or(view.SetOf(j.mr), j.mr.Name)),
	}, err
}

func (p *planner) bundleOf(ctx context.Context, j job) (*bundle.Bundle, error) {
	// A child that is planned by itself has its secret values in the source.
	if j.draft != nil && (j.draft.Set != nil || j.mr.Annotations[graftv1alpha1.SecretValues] == "") {
		return j.draft.Render(j.mr)
	}
	return p.reader.ReadBundle(ctx, view.Subject{MR: j.mr})
}

func (p *planner) newApplier(ctx context.Context, mr *resourcesv1alpha1.ManagedResource, cluster *view.Connection) (*apply.Applier, error) {
	settings, err := p.settingsFor(ctx, mr, cluster)
	if err != nil {
		return nil, err
	}
	isTenant := p.isTenant(settings, mr.Namespace, view.InventoryClass(mr))
	if isTenant {
		settings.GarbageCollector = false
		if err := p.reader.TryTenant(ctx, cluster, mr.Namespace); err != nil {
			return nil, err
		}
	}
	here := cluster.State().UID
	inSource := cluster.Assumed || here != "" && here == p.reader.SourceUID(ctx)
	owner, err := plan.NewOwner(mr, settings, inSource)
	if err != nil {
		return nil, err
	}
	peers := p.newPeers(mr, settings.ClusterID, here)
	peers.Tenants = p.newTenants(settings, isTenant, cluster.Cluster)
	return &apply.Applier{Cluster: cluster.Cluster, Owner: owner, Peers: peers, DryRun: true}, nil
}
