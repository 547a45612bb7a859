// Package apply carries out the decisions of package plan against one cluster.
//
// It reads, decides and writes for each object in turn, many objects at once.
// Every write names the object that it was decided on, so a decision that has
// gone stale is refused by the server and made again. The caller must have
// stored the inventory that it passes in: nothing here writes to the source.
//
// wanted.go applies and prune.go prunes. Both write through a writer, which is
// live or a dry run, and every delete goes through package deletion. A bundle
// with hooks or waves goes through steps.go, a step to a pass.
package apply

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/deletion"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/status"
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
	// Cluster may be nil for NextRun and Foresee, which then go by the source alone.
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
	// BeforeWrite, if set, is called before each write but the delete of a prune. Its error is then the write's.
	BeforeWrite func() error
	// Paused reports whether an object's drift is to be left for now.
	Paused func(inventory.ID) bool
	// MaxAge is how long a read stays good where no watch works.
	MaxAge time.Duration
	// Suspended reports whether an object is to be left as it is. A pass with such an object is never complete.
	Suspended func(inventory.ID) bool
	// Confirmed lets the deletes go ahead that the policy protect holds. WayOut says how to confirm them.
	Confirmed bool
	WayOut    string
	// Release makes Remove release every object, whatever the spec says.
	Release bool
	// Cause is why Remove is called. It defaults to ManagedResourceDeleted.
	Cause graftv1alpha1.JournalCause
	// Journal, if set, is told before objects are deleted, recreated, released or adopted.
	Journal *deletion.Journal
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

// Change is a bundle that is ready to be applied, once Recorded is stored.
type Change struct {
	Desired  *plan.Desired
	Recorded inventory.Inventory
	// Changed says that Recorded differs from the stored inventory.
	Changed bool
}

// Prepare is all that comes before Converge, for the controller and a dry run alike.
// Its error is inventory.ErrTooLarge if the inventory would exceed room bytes, and else about the manifests.
func (a *Applier) Prepare(ctx context.Context, manifests []bundle.Manifest, stored inventory.Inventory, room int) (change Change, err error) {
	if change.Desired, err = a.Desire(ctx, manifests, stored); err != nil {
		return Change{}, err
	}
	return Record(change.Desired, stored, room)
}

// Record is the second half of Prepare.
func Record(desired *plan.Desired, stored inventory.Inventory, room int) (Change, error) {
	change := Change{Desired: desired}
	if change.Recorded, change.Changed = change.Desired.Record(stored); change.Changed {
		if err := change.Recorded.Fits(room); err != nil {
			return Change{}, err
		}
	}
	return change, nil
}

// Converge applies what is desired and prunes what is dropped, as Prepare returned them.
func (a *Applier) Converge(ctx context.Context, desired *plan.Desired, recorded inventory.Inventory, options Options) Outcome {
	p := a.newPass(desired, recorded, options)
	p.converge(ctx)
	return p.finish()
}

func (p *pass) converge(ctx context.Context) {
	switch {
	case p.RepairOnly:
		p.applyAll(ctx)
	case p.Owner.Policies.PruneFirst:
		p.prune(ctx, pruneAll)
		// A pending prune delays the change, but not the repair of what is unchanged.
		p.RepairOnly = slices.ContainsFunc(p.results, p.writer.waitsFor)
		p.applyAll(ctx)
	default:
		if p.applyAll(ctx); len(p.unapplied) == 0 {
			p.prune(ctx, pruneAll)
		} else {
			p.prune(ctx, pruneObstacles)
		}
	}
}

// Remove deletes every object of an inventory that plan.Leave returned, or
// releases them if the ManagedResource keeps its objects.
func (a *Applier) Remove(ctx context.Context, leaving inventory.Inventory, options Options) Outcome {
	p := a.newPass(&plan.Desired{}, leaving, options)
	p.leaving = true
	p.prune(ctx, pruneAll)
	return p.finish()
}

// pass is one Converge or Remove. Its fields change only between stages.
type pass struct {
	*Applier
	Options
	writer  writer
	desired *plan.Desired
	entries inventory.Inventory

	batch   *batch
	results []Result
	// unapplied are the wanted objects that are not yet as wanted.
	unapplied []*plan.Wanted
	// leaving says that the ManagedResource leaves the cluster.
	leaving bool
	// createsUnread lets an object that seems absent be created without a read.
	createsUnread bool
	// awaited is what the changes wait for under RepairOnly.
	awaited status.Cause
	// run is the Run as this pass leaves it. moved says that the next has more to do, though the Run is as it was.
	run   hooks.Run
	moved bool
	// spares, if set, chooses dropped entries that are not pruned yet.
	spares func(inventory.Entry) bool
}

func (a *Applier) newPass(desired *plan.Desired, entries inventory.Inventory, options Options) *pass {
	p := &pass{Applier: a, Options: options, desired: desired, entries: maps.Clone(entries), awaited: status.Pruning}
	if options.RepairOnly {
		p.awaited = status.Dependency
	}
	if a.DryRun {
		p.writer, p.Journal = &dryRunWriter{a.Cluster.Writer(true), sets.New[inventory.ID](), sets.New[schema.GroupKind]()}, nil
	} else {
		p.writer, p.createsUnread = &liveWriter{a.Cluster.Writer(false).If(options.BeforeWrite), p, map[schema.GroupKind]time.Time{}}, options.Changed
	}
	return p
}

// report adds a result to the outcome. Its error is classified first, since redacting it loses the type.
func (p *pass) report(result Result) {
	result.Cause, result.shutOut = causeOf(result), result.Dropped && shutsOut(result.Err)
	result.Err = redact(result.ID, result.Err)
	p.results = append(p.results, result)
}

func (p *pass) finish() Outcome {
	p.closeIntents()
	p.forgetEarlierRuns()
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
