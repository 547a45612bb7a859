package ui

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/ui/mirror"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
	"github.com/graft/graft/internal/view/targetview"
)

// snapshot is every bundle's report, joined to the Targets. Open pages share it, so none may edit it.
type snapshot struct {
	// Both have the worst first.
	bundles []*bundle
	targets []*target
	// isPartial says that the ManagedResources are still loading, so that only the Sets' own statuses are known.
	isPartial bool
	problems  []*problem
	notices   []notice
}

// bundle is a Set, or a ManagedResource that belongs to none.
type bundle struct {
	statusview.Summary

	Subject    view.Subject
	placements []*placement
}

func (b *bundle) URL() string { return about("bundle", b.ObjectName) }

// target is a Target, with what runs there.
type target struct {
	*graftv1alpha1.Target
	view.Verdict

	placements []*placement
	worst      view.Severity
}

// placement is a bundle on one cluster.
type placement struct {
	statusview.Target

	Bundle *bundle
	// On is nil for the built-in target, and for one that is gone or may not be listed.
	On *target
}

// IsBehind reports whether it has another revision than the one that its Set wants.
func (p *placement) IsBehind() bool {
	wanted := p.Bundle.Revision
	if p.Bundle.Rollback != nil {
		wanted = p.Bundle.Rollback.ToRevision
	}
	return p.Revision != 0 && p.Revision < wanted
}

// Cause is the word that failures are grouped by.
func (p *placement) Cause() string {
	if p.Child != nil && p.State != view.StateUnknown && p.State != view.StateNoController {
		if cause := status.Of(p.Child).Cause; cause != status.None && cause != status.Unknown {
			return string(cause)
		}
	}
	return string(p.State)
}

// snapshots keeps the last one, which stays good until the mirror changes or a Lease may have expired.
type snapshots struct {
	mu      sync.Mutex
	last    *snapshot
	changed <-chan struct{}
	taken   time.Time
}

func (v *visit) snapshot() (*snapshot, error) {
	c := &v.latest
	c.mu.Lock()
	defer c.mu.Unlock()
	if changed := v.mirror.Changed(); changed != c.changed || time.Since(c.taken) >= recheckTime {
		// One page that closes must not spoil it for the others.
		fresh, err := takeSnapshot(&visit{Server: v.Server, ctx: context.WithoutCancel(v.ctx)})
		if err != nil {
			return nil, err
		}
		c.last, c.changed, c.taken = fresh, changed, time.Now()
	}
	v.addAll(c.last.notices...)
	return c.last, nil
}

func takeSnapshot(v *visit) (*snapshot, error) {
	r, s := v.fromMirror(), &snapshot{isPartial: v.mirror.Health(mirror.Resources).IsLoading()}
	rows, err := statusview.List(v.ctx, r, v.scope())
	if err != nil {
		return nil, err
	}
	targets, err := r.ListTargets(v.ctx, v.scope())
	if err != nil {
		return nil, err
	}
	index := s.addTargets(v.ctx, r, targets)
	for _, row := range rows {
		r.Namespace = row.Namespace
		isSet := row.Kind == view.SetKind.Kind
		b := &bundle{Summary: row}
		if b.Subject, err = r.LookUp(v.ctx, view.Reference{Name: row.Name, IsSet: isSet, IsResource: !isSet}); err != nil {
			return nil, err
		}
		switch {
		case b.Subject.IsZero():
			continue // It went meanwhile.
		case !isSet:
			index.placeResource(b, b.Subject.MR)
		case !s.isPartial:
			if err := index.placeSet(v.ctx, r, b); err != nil {
				return nil, err
			}
		}
		s.bundles = append(s.bundles, b)
	}
	slices.SortStableFunc(s.bundles, func(a, b *bundle) int { return cmp.Compare(b.State.Severity(), a.State.Severity()) })
	slices.SortStableFunc(s.targets, func(a, b *target) int { return cmp.Compare(b.worst, a.worst) })
	s.problems, s.notices = findProblems(s), v.said
	return s, nil
}

// withFailure shows a child that has missed its Set's deadline as failed. By its own status, it is only slow.
// The Set names its first failures, and only counts the rest.
func withFailure(set *graftv1alpha1.ManagedResourceSet, row statusview.Target, now time.Time) statusview.Target {
	if isSlow := row.State == view.StateRollingOut || row.State == view.StateApplying || row.State == view.StateChecking; !isSlow {
		return row
	}
	if i := slices.IndexFunc(set.Status.Failures, func(f graftv1alpha1.Failure) bool { return f.Target == row.Name }); i >= 0 {
		row.Verdict = view.StateFailed.Because(set.Status.Failures[i].Message)
	} else if int(set.Status.Failed) > len(set.Status.Failures) && fleet.IsOverdue(set, row.Child, now) {
		row.State = view.StateFailed
	}
	return row
}

type targetIndex struct{ byName, byClass map[client.ObjectKey]*target }

func (s *snapshot) addTargets(ctx context.Context, r *view.Reader, targets []graftv1alpha1.Target) targetIndex {
	index, leases := targetIndex{map[client.ObjectKey]*target{}, map[client.ObjectKey]*target{}}, r.Leases()
	for i := range targets {
		t := &target{Target: &targets[i]}
		t.Verdict = targetview.Of(t.Target, leases.OfTarget(ctx, t.Target)).Verdict
		t.worst = t.State.Severity()
		s.targets, index.byName[client.ObjectKeyFromObject(t.Target)] = append(s.targets, t), t
		if class := (client.ObjectKey{Namespace: t.Namespace, Name: t.Class()}); index.byClass[class] == nil || t.Outranks(index.byClass[class].Target) {
			index.byClass[class] = t
		}
	}
	return index
}

func (i targetIndex) placeSet(ctx context.Context, r *view.Reader, b *bundle) error {
	report, err := statusview.ReadSource(ctx, r, b.Subject)
	if apierrors.IsForbidden(err) {
		r.Note("of the Sets in %s only their own reports are shown, as you may not list their ManagedResources", b.Namespace)
		return nil
	} else if err != nil {
		return err
	}
	b.Summary = report.Summary
	for _, each := range report.Targets {
		place(b, withFailure(b.Subject.Set, each, time.Now()), i.byName[r.Key(each.Name)])
	}
	return nil
}

func (i targetIndex) placeResource(b *bundle, mr *resourcesv1alpha1.ManagedResource) {
	row := statusview.Target{ManagedResource: mr.Name, Child: mr, Verdict: b.Verdict}
	on := i.byClass[client.ObjectKey{Namespace: mr.Namespace, Name: view.InventoryClass(mr)}]
	if on != nil {
		row.Name = on.Name
	}
	place(b, row, on)
}

func place(b *bundle, row statusview.Target, on *target) {
	p := &placement{Target: row, Bundle: b, On: on}
	if row.State == view.StateDeleting && row.Child != nil { // It keeps that phase, whatever stops it.
		switch now := status.Of(row.Child); {
		case now.Cause.IsHold():
			p.State = view.StateHeld
		case now.NeedsAction():
			p.State = view.StateFailed
		}
	}
	b.placements = append(b.placements, p)
	if on != nil {
		on.placements, on.worst = append(on.placements, p), max(on.worst, p.State.Severity())
	}
}

// worstFirst leaves the snapshot's own order as it is.
func worstFirst(placements []*placement) []*placement {
	return slices.SortedStableFunc(slices.Values(placements), func(a, b *placement) int { return cmp.Compare(b.State.Severity(), a.State.Severity()) })
}
