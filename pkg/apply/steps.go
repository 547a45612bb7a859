package apply

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/utils/ptr"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/growth"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

// NextRun returns the Run that a ManagedResource goes on with, or starts, for a bundle with that checksum.
// It reads the cluster only to tell an install from an upgrade.
func (a *Applier) NextRun(ctx context.Context, desired *plan.Desired, stored inventory.Inventory, mr *resourcesv1alpha1.ManagedResource, checksum string) (hooks.Run, error) {
	previous := hooks.RunOf(&mr.Status)
	if !desired.Sequenced() {
		run := previous.Stopped()
		run.DeleteHooks, run.Failure = run.DeleteHooks && !a.Owner.Policies.RunHooks, ""
		return run, nil
	}
	run := a.newRun(desired, mr)
	run.EndsInstall = previous.OwesPostInstall() && !previous.WasElsewhere(run.Cluster)
	switch isFresh := len(stored) == 0 || previous.MayHaveLeftNothing() || previous.WasElsewhere(run.Cluster); {
	case previous.IsFor(run.Content, run.Cluster):
		previous.Cluster = cmp.Or(previous.Cluster, run.Cluster)
		run = previous.Resumed()
	case !previous.Active() && desired.IsInPlace(stored, checksum == ptr.Deref(mr.Status.SecretsDataChecksum, "")):
		run.Stage = hooks.Done
	case isFresh:
		if exists, err := a.anyExists(ctx, desired); err != nil {
			return previous, err
		} else if !exists {
			run.Operation, run.EndsInstall = hooks.Install, false
		}
	}
	return run.At(desired.Steps(run)), nil
}

func (a *Applier) newRun(desired *plan.Desired, mr *resourcesv1alpha1.ManagedResource) hooks.Run {
	run := hooks.Run{Operation: hooks.Upgrade, State: hooks.Going, Content: desired.Content(), DeleteHooks: desired.HasDeleteHooks()}
	// The write that stores the Run moves the resourceVersion on, so no two have the same.
	run.ID = status.Digest(string(mr.UID), mr.ResourceVersion, run.Content)
	if a.Cluster != nil {
		if uid := a.Cluster.State().UID; uid != "" {
			run.Cluster = status.Digest(string(uid))
		}
	}
	if hooks.IsRollback(mr) {
		run.Operation = hooks.Rollback
	}
	return run
}

// anyExists leaves out Namespaces and definitions, which are often there before an install.
func (a *Applier) anyExists(ctx context.Context, desired *plan.Desired) (bool, error) {
	if a.Cluster == nil {
		return false, nil
	}
	var exists atomic.Bool
	var reads errgroup.Group
	reads.SetLimit(parallelism)
	for _, wanted := range desired.Objects {
		reads.Go(func() error {
			if exists.Load() || plan.IsNamespace(wanted.ID) || plan.IsDefinition(wanted.ID) {
				return nil
			}
			live, err := a.Cluster.Get(ctx, wanted.Ref)
			if err != nil {
				return because(causeOfError(err), fmt.Errorf("cannot tell an install from an upgrade, since %s cannot be read: %w", wanted.ID, redact(wanted.ID, err)))
			}
			exists.CompareAndSwap(false, live != nil)
			return nil
		})
	}
	if err := reads.Wait(); !exists.Load() {
		return false, err
	}
	return true, nil
}

// CauseOf returns what an error of NextRun comes down to.
func CauseOf(err error) status.Cause { return causeOfError(err) }

// Advance is Converge for a bundle as Desired.At returned it. It repairs all that is in place, and carries
// out what it can of the Run's step without waiting. The Outcome has the Run to store with its inventory.
func (a *Applier) Advance(ctx context.Context, desired *plan.Desired, recorded inventory.Inventory, run hooks.Run, options Options) Outcome {
	p := a.newPass(desired, recorded, options)
	p.run = run
	steps := desired.Current(run, recorded)
	if !p.releasePins(ctx, steps) && !p.RepairOnly {
		p.RepairOnly, p.awaited = true, status.Hook
	}
	switch {
	case len(steps) == 0 || p.RepairOnly:
		p.converge(ctx)
	case run.State != hooks.Going:
		p.applyAll(ctx)
		p.afterFailure(ctx, steps)
	case p.takeStep(ctx, steps[0]):
		p.run = p.run.At(desired.Steps(run)[1:])
	}
	if !run.Underway() {
		maps.DeleteFunc(p.entries, func(_ inventory.ID, entry inventory.Entry) bool { return entry.Hook.Gone })
	}
	return p.finishStep(run)
}

// finishStep has the next pass follow at once if the Run has moved: that has to be stored before it is acted on.
func (p *pass) finishStep(before hooks.Run) Outcome {
	outcome := p.finish()
	outcome.Run, outcome.Moved = p.run, p.run.Position != before.Position || p.run.State != before.State || p.moved
	if steps := p.desired.Steps(p.run); len(steps) > 0 {
		outcome.Step = steps[0].String()
	}
	return outcome
}

// takeStep reports whether the step is done.
func (p *pass) takeStep(ctx context.Context, step hooks.Step) bool {
	isLeft := func(r Result) bool { return r.Dropped && r.unfinished() }
	switch step.Stage {
	case hooks.PruneFirst:
		p.prune(ctx, pruneAll)
		p.RepairOnly = slices.ContainsFunc(p.results, isLeft)
		p.applyAll(ctx)
		return !p.RepairOnly
	case hooks.Prune:
		p.converge(ctx)
		return len(p.unapplied) == 0 && !slices.ContainsFunc(p.results, isLeft)
	default:
		p.applyAll(ctx)
	}
	if p.isStuck(step) {
		if step.Stage == hooks.Waves {
			p.prune(ctx, pruneObstacles)
			p.desired.GiveUpDropped(p.entries)
		}
		return false
	}
	return p.takeHookStep(ctx, step) && (!step.AwaitsHealth || p.awaitHealth(ctx, step))
}

// isStuck looks only at the step's own objects. A repair that fails must not stop the change that may mend it.
func (p *pass) isStuck(step hooks.Step) bool {
	unapplied := map[inventory.ID]bool{}
	for _, wanted := range p.unapplied {
		unapplied[wanted.ID] = true
	}
	return slices.ContainsFunc(step.Objects, func(o hooks.Object) bool { return unapplied[o.ID] })
}

// takeHookStep reports whether a step's hooks have all succeeded, or have been cleaned up. It fails the Run once they have ended otherwise.
func (p *pass) takeHookStep(ctx context.Context, step hooks.Step) bool {
	all := p.desired.Hooks(p.run, step)
	if step.CleansUp() {
		return p.cleanUp(ctx, all)
	}
	if !p.runHooks(ctx, all) {
		return false
	}
	if slices.ContainsFunc(all, func(h plan.Hook) bool { return h.StateIn(p.entries) == inventory.HookFailed }) {
		p.run.State = hooks.Failed
	}
	return p.run.State == hooks.Going
}

func (p *pass) afterFailure(ctx context.Context, steps []hooks.Step) {
	for _, step := range steps {
		if all := p.desired.Hooks(p.run, step); step.CleansUp() {
			p.cleanUp(ctx, all)
		} else {
			p.moved = p.runHooks(ctx, all)
		}
	}
}

// maxAwaited is how many unhealthy objects a pass looks for. Each may cost a read.
const maxAwaited = 10

// awaitHealth reports whether a step's wait is over, and else the objects that it is for.
func (p *pass) awaitHealth(ctx context.Context, step hooks.Step) bool {
	var until time.Time
	var bound string
	if limit := p.Owner.Policies.HookTimeout.Duration(); step.Bounded {
		if until = p.run.Since.Add(limit); time.Now().After(until) {
			return true
		}
		bound = fmt.Sprintf("; the hooks wait for that at most %s (graft.dev/hook-timeout)", limit)
	}
	awaited := 0
	for _, object := range step.Objects {
		entry := p.entries[object.ID]
		if trouble, err := p.troubleOf(ctx, entry); trouble != "" || err != nil {
			p.report(Result{Ref: entry.Ref, Action: plan.Action{Verb: plan.Wait, Reason: trouble + bound}, Err: err, Cause: status.Wave, Pending: true, RetryAt: until})
			if awaited++; awaited == maxAwaited {
				break
			}
		}
	}
	return awaited == 0
}

// troubleOf returns why an object is not healthy and rolled out, or "". A Job also has to have ended.
func (p *pass) troubleOf(ctx context.Context, entry inventory.Entry) (string, error) {
	tracked := target.Track(entry, p.Owner.Policies)
	if !tracked.NeedsBody || entry.State == inventory.Complete || entry.Annotations[resourcesv1alpha1.SkipHealthCheck] == "true" {
		return "", nil
	}
	record, known := p.Cluster.Watches.Lookup(tracked, 0)
	if !known {
		live, err := p.Cluster.Get(ctx, entry.Ref)
		if record = (target.Record{Gone: true}); err != nil {
			return "", err
		} else if live != nil {
			record = p.Cluster.Watches.Note(live)
		}
	}
	entry, verdict := growth.Judge(MarkFinished(entry, record), record.Footprint, record.Verdict(p.Owner.Policies.StandardHealth))
	p.entries[entry.ID] = entry
	switch {
	case entry.State == inventory.Complete:
		return "", nil
	case record.Gone && entry.State == inventory.Failed:
		return "failed and has expired", nil
	case record.Gone:
		return "is missing", nil
	case verdict.Error != "" || verdict.Unhealthy != "":
		return "is not healthy: " + cmp.Or(verdict.Error, verdict.Unhealthy), nil
	case entry.Kind == "Job" && hooks.Runs(entry.ID) && !verdict.Finished:
		return "has not ended yet", nil
	default:
		if progress := p.Cluster.Watches.Progressing(ctx, entry.ID, verdict); progress != "" {
			return "is rolling out: " + progress, nil
		}
		return "", nil
	}
}
