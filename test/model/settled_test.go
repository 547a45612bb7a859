package model

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

// The second invariant: once faults stop, each stamped object is in its owner's
// inventory, each wanted one is as wanted or in a reported conflict, and writes cease.
var (
	errUntracked = errors.New("graft lost track of an object")
	errUnsettled = errors.New("graft did not settle")
	errRestless  = errors.New("graft keeps writing")
)

// The third: with all ManagedResources gone, nothing stamped is left, and what
// was made by hand and never adopted is intact.
var (
	errLeaked  = errors.New("graft left an object behind")
	errDamaged = errors.New("graft changed an object that it had not adopted")
)

// quietFor outlasts a sync period, so that a pass at rest is seen to write nothing.
const quietFor = syncPeriod + 500*time.Millisecond

func (w *world) live(name object) version { return w.objects[name.resource()].latest(string(name)) }

func (w *world) resource(by owner) version { return w.resources[by.site].latest(by.name) }

// checkTracked holds at every moment, not only once faults stop. The watches
// raise a suspicion, and reads confirm it: the object, its owner, the object again.
func (w *world) checkTracked(ctx context.Context) error {
	for _, name := range bundled {
		seen := w.live(name)
		by, _ := w.ownerOf(seen.stamp())
		if seen.gone || !seen.stampedByGraft || w.resource(by).lists(name) {
			continue
		}
		resources, err := w.resources[by.site].read(ctx)
		if err != nil {
			return err
		}
		objects, err := w.objects[name.resource()].read(ctx)
		if err != nil {
			return err
		}
		if mr, found := resources[by.name]; objects[string(name)].revision == seen.revision && (!found || !mr.lists(name)) {
			return fmt.Errorf("%w: it stamped %s for %v, which does not list it", errUntracked, name, by)
		}
	}
	return nil
}

// settle waits until all is as wanted, and has been so for a while without a write.
func (w *world) settle(ctx context.Context) error {
	var untracked error
	err := await(ctx, func() error {
		if untracked = w.checkTracked(ctx); untracked != nil {
			return nil //nolint:nilerr // It ends the wait, and is returned below.
		}
		since := time.Now()
		if err := w.checkSettled(); err != nil || !pass(ctx, quietFor) {
			return errors.Join(err, ctx.Err())
		}
		if err := w.catchUp(ctx); err != nil {
			return err
		}
		return errors.Join(w.checkSettled(), w.checkQuiet(since))
	})
	for _, by := range owners {
		if w.resource(by).applied().Reason == resourcesv1alpha1.ReasonApplyFailed {
			w.count("lasting conflicts")
		}
	}
	return errors.Join(untracked, err)
}

func (w *world) checkSettled() (err error) {
	for _, by := range owners {
		if fault := w.checkOwner(by); fault != nil {
			err = errors.Join(err, fmt.Errorf("%w: %v: %w", errUnsettled, by, fault))
		}
	}
	return err
}

func (w *world) checkOwner(by owner) error {
	intent, mr := w.intents[by], w.resource(by)
	switch {
	case w.controllers[by.site].isDead():
		return errors.New("its controller has ended")
	case !intent.exists && !mr.gone:
		return fmt.Errorf("it is not gone: %s", mr.applied().Message)
	case !intent.exists:
		return nil
	}
	inConflict := false
	for name, value := range intent.values {
		conflicts, err := w.checkWanted(by, name, value)
		if inConflict = inConflict || conflicts; err != nil {
			return fmt.Errorf("%s %w", name, err)
		}
	}
	// A conflict is a failed apply, which rightly holds the prune.
	if applied := mr.applied(); !inConflict && (applied.Reason != resourcesv1alpha1.ReasonApplySucceeded || len(mr.entries()) != len(intent.values)) {
		return fmt.Errorf("it has no conflict, but lists %v and says %s: %s", mr.entries(), applied.Reason, applied.Message)
	}
	return nil
}

// checkWanted reports whether the model, too, sees a conflict over an object.
func (w *world) checkWanted(by owner, name object, value string) (bool, error) {
	live, mr := w.live(name), w.resource(by)
	holder, isStamped := w.ownerOf(live.stamp())
	holdersValue, holderWants := w.intents[holder].wants(name)
	switch {
	case live.gone:
		return false, errors.New("is missing")
	case !mr.claims(name):
		return false, errors.New("is not in the inventory")
	case !isStamped && w.history.policies[by]["graft.dev/adopt"] != "never":
		return false, errors.New("was not adopted")
	case isStamped && holder.site == by.site && !holderWants:
		return false, fmt.Errorf("was not taken over from %v", holder)
	case isStamped && holder.site == by.site && holdersValue == value:
		if !maps.Equal(live.data(), map[string]string{valueKey: value}) {
			return false, fmt.Errorf("has the data %v, not %s", live.data(), value)
		}
		return false, nil
	}
	if applied := mr.applied(); applied.Reason != resourcesv1alpha1.ReasonApplyFailed || !strings.Contains(applied.Message, w.namespace+"/"+string(name)) {
		return true, fmt.Errorf("is in a conflict with %q that is not reported: %s: %s", live.stamp(), applied.Reason, applied.Message)
	}
	return true, nil
}

// checkQuiet counts every write, whatever its answer, Events included.
func (w *world) checkQuiet(since time.Time) error {
	for _, source := range w.source {
		requests, err := w.audit(source)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(requests, func(r controlplane.Request) bool {
			return r.IsWrite() && strings.HasSuffix(r.User, "@"+w.namespace) && r.Received.After(since)
		}); i >= 0 {
			return fmt.Errorf("%w: %v", errRestless, requests[i])
		}
	}
	return nil
}

func (w *world) deleteAll(ctx context.Context) error {
	w.note("ALL ARE DELETED, with %+v", w.history.closing)
	w.controllers[w.history.closing.site].arm(w.history.closing)
	for _, by := range owners {
		if err := (deleteResource{by: by}).do(ctx, w); err != nil {
			return err
		}
	}
	if err := await(ctx, func() error { return errors.Join(w.revive(ctx), w.checkSettled()) }); err != nil {
		return err
	}
	return w.catchUp(ctx)
}

// checkRemains leaves it to judge whether what is gone was graft's to delete.
func (w *world) checkRemains(context.Context) (err error) {
	w.hands.Lock()
	defer w.hands.Unlock()
	for _, name := range append(slices.Clone(bundled), bystander) {
		live := w.live(name)
		data, isHandMade := w.handMade[live.GetUID()]
		wasAdopted := slices.ContainsFunc(w.versionsOf(name), func(v version) bool { return v.GetUID() == live.GetUID() && v.stampedByGraft })
		switch {
		case live.gone:
		case live.stampedByGraft:
			err = errors.Join(err, fmt.Errorf("%w: %s, with the stamp %s", errLeaked, name, live.stamp()))
		case isHandMade && !wasAdopted && !maps.Equal(live.data(), data):
			err = errors.Join(err, fmt.Errorf("%w: %s has the data %v, not %v", errDamaged, name, live.data(), data))
		case isHandMade && !wasAdopted:
			w.count("hand-made objects intact")
		}
	}
	return err
}
