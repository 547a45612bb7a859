package model

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// fleetAct changes the intent first, and then the source. One that does not fit the fleet's state does nothing.
type fleetAct interface {
	do(ctx context.Context, f *fleet) error
}

// The acts on bundles.
type (
	// build makes the Targets and the bundles that a history begins with.
	build struct{}
	// putPart gives a part a value where it is, or else adds it to a bundle.
	putPart struct {
		part  part
		into  slot
		value string
	}
	dropPart struct{ part part }
	movePart struct {
		part          part
		to            slot
		receiverFirst bool
	}
	emptyBundle  struct{ slot slot }
	deleteBundle struct {
		slot        slot
		keepObjects bool
	}
	// rename creates a Set under a new name, and deletes the old.
	rename struct{ slot slot }
	// soak stages a Set, with a soak that lasts until the way is cleared.
	soak        struct{ slot slot }
	pauseSet    struct{ slot slot }
	editClass   struct{ class string }
	deleteChild struct {
		slot   slot
		target string
	}
)

// The acts on Targets.
type (
	// toggleTarget deletes a Target, or creates it again.
	toggleTarget   struct{ target string }
	toggleSelected struct{ target string }
	toggleStage    struct{ target string }
)

// giveTime lets graft act on what there is, for longer than a delete waits for claims.
type giveTime struct{}

func (build) do(ctx context.Context, f *fleet) (err error) {
	for _, name := range []string{alias, canary, prod} {
		err = errors.Join(err, f.createTarget(ctx, name))
	}
	for s, b := range f.history.bundles {
		err = errors.Join(err, f.createBundle(ctx, f.fill(s, *b, b.content)))
	}
	return err
}

// fill puts a new bundle into a slot. It gets a new name if the last one may still be there.
func (f *fleet) fill(s slot, like bundleIntent, content map[part]string) *bundleIntent {
	b := &bundleIntent{
		name: []string{"plain", "one", "other"}[s], content: maps.Clone(content), held: map[placement]bool{},
		class: like.class, protect: like.protect, staged: like.staged, soaking: like.soaking, deletesDeselected: like.deletesDeselected,
	}
	if f.slots[s] != nil {
		b.name = fmt.Sprint(b.name, "-", f.edits)
	}
	f.slots[s], f.bundles = b, append(f.bundles, b)
	return b
}

// living returns the bundle in a slot, or nil.
func (f *fleet) living(s slot) *bundleIntent {
	if b := f.slots[s]; b != nil && !b.deleted {
		return b
	}
	return nil
}

func (a putPart) do(ctx context.Context, f *fleet) error {
	b := f.holder(a.part)
	if b == nil {
		b = f.living(a.into)
	}
	if b == nil {
		return f.createBundle(ctx, f.fill(a.into, *f.history.bundles[a.into], map[part]string{a.part: a.value}))
	}
	b.content[a.part] = a.value
	return f.submitContent(ctx, b)
}

func (a dropPart) do(ctx context.Context, f *fleet) error {
	b := f.holder(a.part)
	if b == nil {
		return nil
	}
	delete(b.content, a.part)
	return f.submitContent(ctx, b)
}

func (a movePart) do(ctx context.Context, f *fleet) error {
	giver, receiver := f.holder(a.part), f.living(a.to)
	if giver == nil || receiver == nil || giver == receiver {
		return nil
	}
	f.count("moves")
	receiver.content[a.part] = giver.content[a.part]
	delete(giver.content, a.part)
	if a.receiverFirst {
		return errors.Join(f.submitContent(ctx, receiver), f.submitContent(ctx, giver))
	}
	began := time.Now()
	err := errors.Join(f.submitContent(ctx, giver), f.submitContent(ctx, receiver))
	if time.Since(began) > grace/2 { // The machine was too slow for this to count as one commit.
		f.permit(placement{toTarget, a.part}, began)
		f.permit(placement{toSecond, a.part}, began)
	}
	return err
}

func (a emptyBundle) do(ctx context.Context, f *fleet) error {
	b := f.living(a.slot)
	if b == nil {
		return nil
	}
	clear(b.content)
	return f.submitContent(ctx, b)
}

func (a deleteBundle) do(ctx context.Context, f *fleet) error {
	b := f.living(a.slot)
	if b == nil {
		return nil
	}
	if b.keepObjects = a.keepObjects; a.keepObjects {
		if err := f.submitSpec(ctx, b); err != nil {
			return err
		}
	}
	return f.deleteBundle(ctx, b)
}

func (f *fleet) deleteBundle(ctx context.Context, b *bundleIntent) error {
	b.deleted = true
	f.changed()
	return f.inSource(b.resource()).Delete(ctx, b.name, metav1.DeleteOptions{})
}

func (a rename) do(ctx context.Context, f *fleet) error {
	old := f.living(a.slot)
	if old == nil {
		return nil
	}
	return errors.Join(f.createBundle(ctx, f.fill(a.slot, *old, old.content)), f.deleteBundle(ctx, old))
}

func (a soak) do(ctx context.Context, f *fleet) error {
	return f.editSpec(ctx, a.slot, func(b *bundleIntent) { b.staged, b.soaking = true, true })
}

func (a pauseSet) do(ctx context.Context, f *fleet) error {
	return f.editSpec(ctx, a.slot, func(b *bundleIntent) { b.paused = true })
}

func (a editClass) do(ctx context.Context, f *fleet) error {
	if a.class != builtIn && !f.targets[a.class].exists {
		return nil
	}
	f.classesUsed[a.class] = true
	return f.editSpec(ctx, plain, func(b *bundleIntent) { b.class = a.class })
}

func (f *fleet) editSpec(ctx context.Context, s slot, edit func(*bundleIntent)) error {
	b := f.living(s)
	if b == nil {
		return nil
	}
	edit(b)
	return f.submitSpec(ctx, b)
}

func (a deleteChild) do(ctx context.Context, f *fleet) error {
	b := f.living(a.slot)
	if b == nil {
		return nil
	}
	b.released = true
	return client.IgnoreNotFound(f.inSource(managedResources).Delete(ctx, b.resourceName(a.target), metav1.DeleteOptions{}))
}

// resourceName is that of the ManagedResource that ships a bundle to a class.
func (b *bundleIntent) resourceName(class string) string {
	if !b.isSet() {
		return b.name
	}
	return graftv1alpha1.ChildName(b.name, &graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Name: class}})
}

func (a toggleTarget) do(ctx context.Context, f *fleet) error {
	t := f.targets[a.target]
	if !t.exists {
		live, err := f.watches[targets].read(ctx)
		if _, lingers := live[a.target]; err != nil || lingers {
			return err
		}
		f.count("Targets that came")
		return f.createTarget(ctx, a.target)
	}
	if f.classesUsed[a.target] {
		return nil // It would wait for the ManagedResource for ever.
	}
	f.count("Targets that went")
	t.exists = false
	f.changed()
	return f.inSource(targets).Delete(ctx, a.target, metav1.DeleteOptions{})
}

func (a toggleSelected) do(ctx context.Context, f *fleet) error {
	return f.relabel(ctx, a.target, &f.targets[a.target].selected)
}

func (a toggleStage) do(ctx context.Context, f *fleet) error {
	return f.relabel(ctx, a.target, &f.targets[a.target].inFirstStage)
}

// relabel brings a Target back that has gone, since that is rare otherwise.
func (f *fleet) relabel(ctx context.Context, target string, label *bool) error {
	if !f.targets[target].exists {
		return toggleTarget{target}.do(ctx, f)
	}
	*label = !*label
	return f.submitLabels(ctx, target)
}

func (giveTime) do(ctx context.Context, f *fleet) error {
	for range 3 {
		if err := f.controller.revive(ctx); err != nil {
			return err
		}
		awaitIdle(ctx, f.controller)
		pass(ctx, grace/2)
	}
	return f.checkDeletes()
}
