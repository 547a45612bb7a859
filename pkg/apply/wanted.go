package apply

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/budget"
	"github.com/graft/graft/internal/deletion"
	"github.com/graft/graft/internal/growth"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

func (p *pass) applyAll(ctx context.Context) {
	p.batch = newBatch(p.Journal, budget.Parallelism(ctx, parallelism))
	for _, stage := range p.desired.Stages() {
		if !p.RepairOnly { // Under RepairOnly, an object that waits may have to be taken over.
			stage = slices.DeleteFunc(stage, func(wanted *plan.Wanted) bool { return p.desired.Waits(wanted.ID) })
		}
		results := make([]Result, len(stage))
		p.batch.run(ctx, len(stage), func(i int) {
			if results[i] = p.applyOne(ctx, stage[i]); results[i].Err == nil {
				budget.Progress(ctx)
			}
		})
		for i, result := range results {
			p.collect(stage[i], result)
		}
	}
}

func (p *pass) collect(wanted *plan.Wanted, result Result) {
	p.entries[wanted.ID] = result.entry
	if result.Verb == plan.None && result.Err == nil {
		return
	}
	switch p.report(result); {
	case !result.unfinished():
		p.writer.note(wanted, result.Verb)
	case result.Verb != plan.Suspend || !wanted.Unchanged(result.entry): // Without a change, it is no dropped object's successor.
		p.unapplied = append(p.unapplied, wanted)
	}
}

// applyOne costs no request where the watch shows the object current.
func (p *pass) applyOne(ctx context.Context, wanted *plan.Wanted) Result {
	entry := p.entries[wanted.ID]
	untouched := func(verb plan.Verb, reason string) Result {
		return Result{Ref: wanted.Ref, Action: plan.Action{Verb: verb, Reason: reason}, Pending: verb == plan.Wait, entry: entry}
	}
	record, watched := p.Cluster.Watches.Lookup(target.Track(entry, p.Owner.Policies), p.MaxAge)
	if watched && wanted.Unchanged(entry) {
		entry = MarkFinished(entry, record) // A Job may finish and expire between two looks.
	}
	if p.isSuspended(wanted.ID) {
		return Result{Ref: wanted.Ref, Action: suspension, Pending: true, entry: entry}
	}
	entry, err := p.catchUp(ctx, wanted, entry, watched && (!record.Gone || record.Expires && wanted.Unchanged(entry)))
	switch {
	case err != nil:
		return Result{Ref: wanted.Ref, Err: err, entry: entry, endUnread: wanted.Err == nil}
	case watched && record.Gone && entry.Finished():
		return untouched(plan.None, "")
	case watched && !record.Gone && !p.mustSend(wanted, entry, nil) && p.Owner.Current(wanted, entry, record.Footprint):
		entry = p.Owner.Applied(wanted, entry, record.Footprint)
		return untouched(plan.None, "")
	case p.RepairOnly && !wanted.Unchanged(entry):
		result := untouched(plan.Wait, "has a change that is waiting")
		if result.Cause = p.awaited; !watched || record.Gone || record.Stamp != p.Owner.Origin.String() {
			result.Err = p.takeOver(ctx, wanted)
			result.entry.NeverSent = apierrors.IsForbidden(result.Err) && (entry.NeverSent || wanted.Added())
		}
		return result
	case wanted.Unchanged(entry) && p.Paused != nil && p.Paused(wanted.ID):
		return untouched(plan.Pause, "keeps being changed by someone else, so its repairs are slowed down")
	}
	if p.createsUnread && watched && !record.Gone && record.ResourceVersion() != "" && p.Owner.UpdatesUnread(wanted, entry, record.Footprint) {
		if result, isDone := p.updateUnread(ctx, wanted, entry, record); isDone {
			return result
		}
	}
	// Only kube-apiserver is known to honour the precondition that saves the first read.
	// A retry reads first: an object that the watch cannot see may be why it is one.
	seemsAbsent := p.createsUnread && (watched && record.Gone || !watched && plan.IsNew(entry)) && plan.IsBuiltIn(wanted.Group) && !entry.NeverSent
	return p.lookAndAct(ctx, wanted, entry, seemsAbsent)
}

// updateUnread leaves every failure to the usual way, which starts with a read.
func (p *pass) updateUnread(ctx context.Context, wanted *plan.Wanted, entry inventory.Entry, record target.Record) (Result, bool) {
	seen := &unstructured.Unstructured{}
	seen.SetUID(record.UID)
	seen.SetResourceVersion(record.ResourceVersion())
	updated, err := p.writer.Apply(ctx, p.Owner.Render(wanted, plan.Surroundings{}), seen)
	if err != nil {
		return Result{}, false
	}
	if updated.GetResourceVersion() == seen.GetResourceVersion() {
		seen = updated
	}
	result := Result{Ref: wanted.Ref, Action: p.Owner.DecideWanted(wanted, entry, updated, plan.Peer{}), entry: entry}
	return p.conclude(wanted, result, seen, written{object: updated}), true
}

// catchUp adds to an entry what no watch has shown. seen says that one shows the object, or saw it go.
func (p *pass) catchUp(ctx context.Context, wanted *plan.Wanted, entry inventory.Entry, seen bool) (inventory.Entry, error) {
	if wanted.Err != nil {
		return entry, because(status.BadInput, located(wanted, wanted.Err))
	}
	if entry.UnknownFields != "" && wanted.Unchanged(entry) && !p.Changed && !p.RepairOnly && !wanted.CreateOnly() && !wanted.Expires() {
		entry = p.learntFields(ctx, wanted, entry)
	}
	if seen {
		return entry, nil
	}
	return p.markExpired(ctx, wanted, entry)
}

// mustSend reports whether an object is sent even if it looks current. Without live, it reports whether it may be.
func (p *pass) mustSend(wanted *plan.Wanted, entry inventory.Entry, live *unstructured.Unstructured) bool {
	return p.Force || p.Changed && entry.UnknownFields != "" || p.Owner.KeptButOwned(wanted, live)
}

// lookAndAct looks again for as long as the object changes under the write.
func (p *pass) lookAndAct(ctx context.Context, wanted *plan.Wanted, entry inventory.Entry, seemsAbsent bool) (result Result) {
	if seemsAbsent {
		if result = p.act(ctx, wanted, entry, nil); result.Err == nil {
			return result
		}
	}
	for attempt := range attempts {
		live, err := p.Cluster.Get(ctx, wanted.Ref)
		if err != nil {
			unsent := wanted.Added() && attempt == 0 && (!seemsAbsent || apierrors.IsForbidden(result.Err))
			entry.NeverSent = entry.NeverSent || unsent && apierrors.IsForbidden(err)
			return Result{Ref: wanted.Ref, Err: err, entry: entry}
		}
		if entry.NeverSent {
			// The mark has to be gone from the stored entry first, or a crash could leave it on an object that exists.
			entry.NeverSent = false
			if wait := (Result{Ref: wanted.Ref, Action: readable, Cause: status.None, Pending: true, entry: entry}); p.writer.waitsFor(wait) {
				return wait
			}
		}
		if seemsAbsent && live == nil && !isStale(result.Err) {
			break // It was absent, so that failure stands.
		}
		if result = p.act(ctx, wanted, entry, live); !isStale(result.Err) {
			break
		}
	}
	return result
}

var readable = plan.Action{Verb: plan.Wait, Reason: "may now be read, and is applied next"}

// isStale reports whether a write was refused because the object is not as it was seen.
func isStale(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

func (p *pass) act(ctx context.Context, wanted *plan.Wanted, entry inventory.Entry, live *unstructured.Unstructured) Result {
	result := Result{Ref: wanted.Ref, entry: entry}
	if result.Action, result.Err = p.decide(ctx, wanted, entry, live); result.Err != nil {
		return result
	}
	if failed, found := p.failedBackend(wanted); found && result.Verb == plan.Create {
		result.Action = plan.Action{Verb: plan.Wait, Reason: "is not created while " + failed.ID.String() + ", which it calls, fails to apply"}
		result.Pending, result.Cause = true, failed.Cause
		return result
	}
	written := written{object: live, unknownFields: entry.UnknownFields}
	switch result.Verb {
	case plan.Adopt:
		p.announceAdoption(ctx, live)
		fallthrough
	case plan.Create:
		written, result.Err = p.write(ctx, wanted, entry, live)
	case plan.Update:
		if p.mustSend(wanted, entry, live) || !p.isAsWanted(ctx, wanted, entry, live) {
			written, result.Err = p.write(ctx, wanted, entry, live)
		}
	case plan.Share:
	case plan.Suspend:
		result.Pending = true
		return result
	case plan.Wait:
		result.Pending = true
		result.RetryAt, result.Err = p.finalize(ctx, live)
		return result
	default:
		return result
	}
	if written.recreated {
		result.Action = plan.Action{Verb: plan.Recreate, Reason: "was deleted to change an immutable field"}
	}
	if result.Pending = result.Err == nil && written.object == nil; result.Err != nil || result.Pending {
		return result
	}
	return p.conclude(wanted, result, live, written)
}

// failedBackend returns the failure of a Service behind a webhook or an APIService. With
// nothing to answer, the one can block every write in the cluster, and the other breaks discovery.
func (p *pass) failedBackend(wanted *plan.Wanted) (Result, bool) {
	for _, service := range wanted.Backends() {
		if i := slices.IndexFunc(p.results, func(r Result) bool { return r.ID == service && r.Failed() && !r.Dropped }); i >= 0 {
			return p.results[i], true
		}
	}
	return Result{}, false
}

func (p *pass) decide(ctx context.Context, wanted *plan.Wanted, entry inventory.Entry, live *unstructured.Unstructured) (plan.Action, error) {
	var peer plan.Peer
	if live != nil {
		if name, isPeer := p.Owner.PeerOf(live); isPeer {
			var err error
			if peer, err = p.Peers.Peer(ctx, name, wanted.ID); err != nil {
				return plan.Action{}, err
			}
		}
	}
	return p.Owner.DecideWanted(wanted, entry, live, peer), nil
}

// conclude records an object that is as wanted.
func (p *pass) conclude(wanted *plan.Wanted, result Result, live *unstructured.Unstructured, written written) Result {
	changed := live == nil || plan.Differs(live, written.object)
	if result.Verb == plan.Update && !changed {
		result.Action = plan.Action{Verb: plan.None}
	}
	if result.Repaired = changed && wanted.Unchanged(result.entry) && !p.Force; result.Repaired && live != nil {
		result.Editor = plan.LastEditor(live)
	}
	result.entry.UnknownFields, result.entry.KeptFields = written.unknownFields, strings.Join(p.Owner.KeptFields(wanted, written.object), ",")
	result.entry = p.Owner.NoteOrigin(result.entry, result.Verb)
	result.entry = growth.Note(result.entry, live, written.object)
	p.writer.describe(&result, wanted, live, written.object)
	return result
}

// takeOver only restamps an object that another ManagedResource has let go.
// That one waits for it, and may be what this one's changes wait for.
func (p *pass) takeOver(ctx context.Context, wanted *plan.Wanted) error {
	live, err := p.Cluster.Get(ctx, wanted.Ref)
	if err != nil || live == nil {
		return err
	}
	name, isPeer := p.Owner.PeerOf(live)
	if !isPeer {
		return nil
	}
	if peer, err := p.Peers.Peer(ctx, name, wanted.ID); err != nil || peer.Wants || peer.Suspended {
		return err
	}
	p.announceAdoption(ctx, live)
	_, err = p.stamp(ctx, wanted, live)
	return err
}

func (p *pass) announceAdoption(ctx context.Context, live *unstructured.Unstructured) {
	p.batch.announce(ctx, deletion.IntentOf(live, graftv1alpha1.ActionAdopt, graftv1alpha1.CauseJoinedBundle))
}
