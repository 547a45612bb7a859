package planview

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

const storedCaveat = "No cluster was asked. Only a plan without --stored shows drift, objects that exist already, " +
	"keep marks and owners that were changed in a cluster, and what a server would refuse."

// compareStored is dryRun without a cluster: the stored bundle and the inventory stand in for it.
func (p *planner) compareStored(ctx context.Context, j job, into *Resource) error {
	applier, err := p.newStoredApplier(ctx, j)
	if err != nil {
		return err
	}
	options, err := p.optionsFor(j, applier.Owner)
	if err != nil {
		return err
	}
	c, checksum, err := p.readComparison(ctx, j, applier.Owner, into)
	if err != nil {
		return err
	}
	next, run := apply.Change{Recorded: plan.Leave(c.stored)}, hooks.Run{}
	if !j.leaves {
		if next, err = apply.Record(c.desired, c.stored, inventory.Budget(j.mr)); err != nil {
			return err
		}
		if run, err = applier.NextRun(ctx, c.desired, c.stored, j.mr, checksum); err != nil {
			return err
		}
		next.Recorded = plan.Resume(hooks.RunOf(&j.mr.Status), asRetried(run), next.Recorded)
		into.WaitsFor = p.awaitedBy(ctx, j.mr, next.Recorded)
	}
	forecast := applier.Foresee(ctx, next, asRetried(run), options, c.standIn)
	forecast.Results = slices.Concat(c.wantedResults(options.Suspended), forecast.Results)
	into.show(forecast.Preview, c.desired, run)
	for i := range into.Changes {
		c.qualify(&into.Changes[i], forecast)
	}
	if j.leaves && hooks.RunOf(&j.mr.Status).DeleteHooks && slices.ContainsFunc(into.Changes, Change.Deletes) {
		into.Remarks = append(into.Remarks, "Its delete hooks may run as well; a plan without --stored lists them")
	}
	return nil
}

func (p *planner) newStoredApplier(ctx context.Context, j job) (*apply.Applier, error) {
	settings, err := p.settingsFor(ctx, j.mr, nil)
	if err != nil {
		return nil, err
	}
	isTenant := p.isTenant(settings, j.mr.Namespace, view.InventoryClass(j.mr))
	settings.GarbageCollector = settings.GarbageCollector && !isTenant
	owner, err := plan.NewOwner(j.mr, settings, false)
	if err != nil {
		return nil, err
	}
	_, here := protect.PlacementOf(j.mr)
	if t := p.TargetOf(j.mr); t != nil {
		here = t.Pin()
	}
	peers := p.newPeers(j.mr, settings.ClusterID, here)
	peers.Tenants = p.newTenants(settings, isTenant, nil)
	return &apply.Applier{Owner: owner, Peers: peers, DryRun: true}, nil
}

// recordedBuiltIn is identifyBuiltIn by what the controller has noted. It is "" unless all notes agree.
func (p *planner) recordedBuiltIn() (builtIn types.UID) {
	for _, mr := range p.Resources {
		if _, cluster := protect.PlacementOf(mr); cluster != "" && p.TargetOf(mr) == nil {
			if builtIn = cmp.Or(builtIn, cluster); builtIn != cluster {
				return ""
			}
		}
	}
	return builtIn
}

// asStored returns a ManagedResource without the change that is planned, or nil if it is new.
func (p *planner) asStored(mr *resourcesv1alpha1.ManagedResource) *resourcesv1alpha1.ManagedResource {
	for _, stored := range p.Resources {
		if stored.Namespace == mr.Namespace && stored.Name == mr.Name {
			return stored
		}
	}
	return nil
}
