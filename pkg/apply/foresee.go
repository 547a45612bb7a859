package apply

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// Forecast is the prune and the hooks of a change, as far as the source alone tells.
type Forecast struct {
	Preview
	// ClaimsErr says why the other bundles' claims are not known. The prune is then as if there were none.
	ClaimsErr error
	// Queued are the deletes of the stages after one with a hold or a hand-over. They wait for that to end.
	Queued sets.Set[inventory.ID]
}

// Foresee is Preview for an Applier without a Cluster, and leaves out the wanted objects. A nil Desired
// stands for a removal. standIn returns what a dropped object is taken to be, or nil if it is absent.
func (a *Applier) Foresee(ctx context.Context, change Change, run hooks.Run, options Options, standIn func(inventory.Entry) *unstructured.Unstructured) (forecast Forecast) {
	p := &pass{
		Applier: a, Options: options, desired: change.Desired, entries: maps.Clone(change.Recorded),
		writer: &dryRunWriter{created: sets.New[inventory.ID](), defined: sets.New[schema.GroupKind]()},
	}
	if p.leaving = p.desired == nil; p.leaving {
		p.desired = &plan.Desired{}
	}
	items, _ := p.pruneItems()
	for _, item := range items {
		_, declared := p.Owner.Aliases(p.desired, item.Entry.ID)
		item.Live, item.Keep = standIn(item.Entry), item.Keep || declared
	}
	p.decideAll(ctx, items)
	for _, item := range items {
		if item.result.Err != nil {
			forecast.ClaimsErr, item.result.Err = item.result.Err, nil
		}
	}
	if !p.leaving {
		p.holdOverLimit(items)
	}
	p.holdProtected(items)
	p.holdSuspended(items)
	p.holdAroundWanted(items)
	forecast.Queued = p.queued(items)
	p.reportPrune(items)
	forecast.Preview = p.previewHooks(ctx, p.desired, run)
	return forecast
}

// holdAroundWanted is the part of the cascade guard that needs no cluster: the bundle still has objects inside.
func (p *pass) holdAroundWanted(items []*pruneItem) {
	for _, item := range items {
		if !item.deletable() || !p.isGuarded(item) {
			continue
		}
		var blockers []string
		for _, wanted := range p.desired.Objects {
			if item.Contains(wanted.ID) {
				blockers = append(blockers, wanted.ID.String())
			}
		}
		if len(blockers) > 0 {
			item.postpone(plan.HoldCascade(blockers))
		}
	}
}

func (p *pass) queued(items []*pruneItem) sets.Set[inventory.ID] {
	queued, blocked := sets.New[inventory.ID](), false
	for _, stage := range p.pruneStages(items) {
		for _, item := range stage {
			if blocked && item.deletable() {
				queued.Insert(item.Entry.ID)
			}
		}
		blocked = blocked || slices.ContainsFunc(stage, func(item *pruneItem) bool { return new(liveWriter).waitsFor(item.result) })
	}
	return queued
}
