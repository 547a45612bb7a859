// Package apply carries out the decisions of package plan against one cluster.
//
// It looks, asks and writes for each object in turn, many objects at once.
// Every write names the object that it was decided on, so a decision that has
// gone stale is refused by the server and made again. The caller must have
// stored the inventory that it passes in: nothing here writes to the source.
package apply

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

const (
	// parallelism is half of a cluster's limit, so that one large bundle leaves room for others.
	parallelism = 32
	// attempts is how often an object is looked at again when it changes under a write.
	attempts = 6
)

// Applier applies one ManagedResource to one cluster.
type Applier struct {
	Cluster *target.Cluster
	Owner   *plan.Owner
	Peers   *Peers
	// DryRun changes nothing, and fills Before and After in the results.
	DryRun bool
}

// Options adjust one pass. The zero value carries out everything at once.
type Options struct {
	// Force applies objects that look current, so that mutating webhooks run again.
	Force bool
	// Changed says that this is the first try of a change. New objects are then
	// created without a read, and fields that were unknown are tried again.
	Changed bool
	// RepairOnly leaves out every change, and only repairs drift of what is unchanged.
	RepairOnly bool
	// AwaitClaims puts deletes off, while another ManagedResource may be about to claim an object.
	AwaitClaims bool
	// Paused reports whether an object's drift is to be left for now.
	Paused func(inventory.ID) bool
	// MaxAge is how long a read stays good where no watch works.
	MaxAge time.Duration
}

// Desire returns the manifests as they are to be applied to this cluster. A
// kind whose discovery fails stays unknown, and fails when it is applied.
func (a *Applier) Desire(ctx context.Context, manifests []bundle.Manifest, recorded inventory.Inventory) (*plan.Desired, error) {
	kinds := map[schema.GroupKind]string{}
	for _, entry := range recorded {
		kinds[entry.GroupKind()] = entry.Version
	}
	for _, manifest := range manifests {
		kind := manifest.Object.GroupVersionKind()
		kinds[kind.GroupKind()] = kind.Version
	}
	var mu sync.Mutex
	scopes := plan.Scopes{}
	inParallel(slices.Collect(maps.Keys(kinds)), func(_ int, kind schema.GroupKind) {
		if resource, err := a.Cluster.ResolveAnyVersion(ctx, kind.WithVersion(kinds[kind])); err == nil {
			mu.Lock()
			defer mu.Unlock()
			scopes[kind] = resource.Namespaced
		}
	})
	return a.Owner.Desire(manifests, scopes, recorded)
}

// Converge applies what is desired and prunes what is dropped. recorded is
// what Desired.Record returned.
func (a *Applier) Converge(ctx context.Context, desired *plan.Desired, recorded inventory.Inventory, options Options) Outcome {
	p := a.newPass(desired, recorded, options)
	switch {
	case options.RepairOnly:
		p.applyAll(ctx)
	case a.Owner.Policies.PruneFirst:
		p.prune(ctx, pruneChange)
		// A pending prune delays the change, but not the repair of what is unchanged.
		p.RepairOnly = !a.DryRun && !p.outcome().Complete()
		p.applyAll(ctx)
	default:
		if p.applyAll(ctx); len(p.unapplied) == 0 {
			p.prune(ctx, pruneChange)
		} else {
			p.prune(ctx, pruneObstacles)
		}
	}
	return p.outcome()
}

// Remove deletes every object of an inventory that plan.Leave returned, or
// releases them if the ManagedResource keeps its objects.
func (a *Applier) Remove(ctx context.Context, leaving inventory.Inventory, options Options) Outcome {
	p := a.newPass(&plan.Desired{}, leaving, options)
	p.prune(ctx, pruneEverything)
	return p.outcome()
}

// pass is one Converge or Remove. Its fields change only between stages.
type pass struct {
	*Applier
	Options
	writer  target.Writer
	desired *plan.Desired
	entries inventory.Inventory

	results []Result
	// unapplied are the wanted objects that are not yet as wanted.
	unapplied []*plan.Wanted
	// created are the objects that this pass has made, or would have.
	created map[inventory.ID]bool
	// redefined says until when a kind may be served as it was before this pass wrote its definition.
	redefined map[schema.GroupKind]time.Time
}

func (a *Applier) newPass(desired *plan.Desired, entries inventory.Inventory, options Options) *pass {
	return &pass{
		Applier: a, Options: options, writer: a.Cluster.Writer(a.DryRun), desired: desired, entries: maps.Clone(entries),
		created: map[inventory.ID]bool{}, redefined: map[schema.GroupKind]time.Time{},
	}
}

func (p *pass) outcome() Outcome {
	slices.SortStableFunc(p.results, func(a, b Result) int { return a.Compare(b.ID) })
	return Outcome{Results: p.results, Inventory: p.entries}
}

func inParallel[T any](items []T, do func(int, T)) {
	var running errgroup.Group
	running.SetLimit(parallelism)
	for i, item := range items {
		running.Go(func() error {
			do(i, item)
			return nil
		})
	}
	_ = running.Wait() // Failures are in the results.
}
