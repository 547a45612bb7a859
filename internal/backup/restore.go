package backup

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/view"
)

// Restore is a restore that has been checked against a source, and has changed nothing yet.
type Restore struct {
	source  client.Client
	steps   []*step
	entries []client.Object
	// Warnings say what a person has to know or do.
	Warnings []string
}

// Options are those of a restore.
type Options struct {
	// SkipExisting leaves the objects that differ as they are. Without it, they stop the restore.
	SkipExisting bool
	// SourceUID is that of the source's kube-system Namespace, if it is known.
	SourceUID types.UID
}

// Prepare only reads.
func Prepare(ctx context.Context, c client.Client, b *Backup, opts Options) (*Restore, error) {
	r := &Restore{source: c}
	var saved []client.Object
	for _, object := range b.Objects {
		if kindOf(object) == entryKind {
			r.entries = append(r.entries, object)
		} else {
			saved = append(saved, object)
		}
	}
	live := make([]client.Object, len(saved))
	reads, reading := errgroup.WithContext(ctx)
	reads.SetLimit(parallelRequests)
	for i := range saved {
		reads.Go(func() (err error) { live[i], err = r.fetch(reading, saved[i]); return err })
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	r.steps = planSteps(saved, live)
	if differing := r.Differing(); len(differing) > 0 && !opts.SkipExisting {
		const shown = 10
		return nil, fmt.Errorf("%d of its objects exist here with other content, or are being deleted; remove them, or pass --skip-existing to keep them:\n  %s",
			len(differing), strings.Join(differing[:min(len(differing), shown)], "\n  "))
	}
	r.Warnings = warningsOf(b, r.steps, opts.SourceUID)
	return r, r.checkController(ctx)
}

// fetch returns nil for an object that the source lacks.
func (r *Restore) fetch(ctx context.Context, saved client.Object) (client.Object, error) {
	live := newObject(kindOf(saved))
	switch err := r.source.Get(ctx, client.ObjectKeyFromObject(saved), live); {
	case isNotServed(err):
		return nil, fmt.Errorf("this cluster does not serve the kind %s; check the context, or install graft's CRDs", kindOf(saved).Kind)
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("cannot read %s: %w", nameOf(saved), err)
	default:
		return live, nil
	}
}

// isNotServed tells the 404 for a kind, which names no object.
func isNotServed(err error) bool {
	return apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err)
}

// checkController learns of the source's graft from the ManagedResources that it serves beside those of the backup.
func (r *Restore) checkController(ctx context.Context) error {
	ids, namespaces := clusterIDs(r.steps), r.namespaces()
	var refusal error
	for i := 0; len(ids) > 0 && i < len(namespaces); i++ {
		err := source.EachItem(ctx, r.source, &resourcesv1alpha1.ManagedResourceList{}, func(mr client.Object) {
			// A restored one shows the old graft's settings until its first pass.
			if refusal == nil && mr.GetAnnotations()[restoredFrom] == "" {
				refusal = checkClusterIDs(ids, mr.(*resourcesv1alpha1.ManagedResource))
			}
		}, client.InNamespace(namespaces[i]))
		if err != nil {
			return fmt.Errorf("cannot list ManagedResources: %w", err)
		}
	}
	return refusal
}

// Differing names the objects that exist with other content.
func (r *Restore) Differing() (names []string) {
	for _, s := range r.steps {
		if s.action == Differs {
			names = append(names, nameOf(s.saved))
		}
	}
	return names
}

// Counts returns the number of objects for each action, the journal aside.
func (r *Restore) Counts() map[Action]int {
	counts := map[Action]int{}
	for _, s := range r.steps {
		counts[s.action]++
	}
	return counts
}

// Run writes. After an error, a new Prepare and Run go on where it stopped.
func (r *Restore) Run(ctx context.Context) error {
	if err := r.createNamespaces(ctx); err != nil {
		return err
	}
	if err := r.putObjects(ctx); err != nil {
		return err
	}
	// Children go first, so that a Set never meets one that waits.
	for _, kind := range []schema.GroupVersionKind{resourceKind, setKind, discoveryKind} {
		if err := r.each(ctx, func(s *step) bool { return kindOf(s.saved) == kind }, r.handOver); err != nil {
			return err
		}
	}
	return r.putJournal(ctx)
}

func (r *Restore) namespaces() []string {
	names := sets.New[string]()
	for _, s := range r.steps {
		names.Insert(s.saved.GetNamespace())
	}
	return sets.List(names)
}

func (r *Restore) createNamespaces(ctx context.Context) error {
	names := sets.New(r.namespaces()...)
	for _, entry := range r.entries {
		names.Insert(entry.GetNamespace())
	}
	for _, name := range sets.List(names) {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
		err := r.source.Get(ctx, client.ObjectKeyFromObject(namespace), namespace)
		switch {
		case apierrors.IsForbidden(err): // Someone with rights in a namespace needs none to it.
			continue
		case apierrors.IsNotFound(err):
			err = client.IgnoreAlreadyExists(r.source.Create(ctx, namespace))
		}
		if err != nil {
			return fmt.Errorf("cannot create the namespace %s: %w", name, err)
		}
	}
	return nil
}

// putObjects creates owners before what they own, and otherwise ChangeWindows and Secrets before what reads them.
func (r *Restore) putObjects(ctx context.Context) error {
	depths := sets.New[int]()
	for _, s := range r.steps {
		depths.Insert(s.depth)
	}
	for _, depth := range sets.List(depths) {
		for _, kind := range []schema.GroupVersionKind{windowKind, secretKind, discoveryKind, targetKind, setKind, resourceKind} {
			owners := r.owners()
			err := r.each(ctx, func(s *step) bool { return s.depth == depth && kindOf(s.saved) == kind },
				func(ctx context.Context, s *step) error { return r.put(ctx, s, toCreate(s.saved, owners)) })
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// owners maps UIDs in the backup to those in the source.
func (r *Restore) owners() map[types.UID]types.UID {
	uids := map[types.UID]types.UID{}
	for _, s := range r.steps {
		if s.live != nil && s.live.GetDeletionTimestamp() == nil {
			uids[s.saved.GetUID()] = s.live.GetUID()
		}
	}
	return uids
}

// each is for the steps that write.
func (r *Restore) each(ctx context.Context, picks func(*step) bool, do func(context.Context, *step) error) error {
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(parallelRequests)
	for _, s := range r.steps {
		if !s.writes() || !picks(s) {
			continue
		}
		writes.Go(func() error {
			err := do(ctx, s)
			if kindOf(s.saved) == secretKind {
				err = source.WithoutDetails(err)
			}
			if err != nil {
				return fmt.Errorf("cannot restore %s: %w", nameOf(s.saved), err)
			}
			return nil
		})
	}
	return writes.Wait()
}

func (r *Restore) put(ctx context.Context, s *step, wanted client.Object) (err error) {
	if s.live == nil {
		if err := r.checkGates(ctx, wanted); err != nil {
			return err
		}
		s.live, err = wanted, r.source.Create(ctx, wanted)
	} else {
		s.live.SetAnnotations(labels.Merge(s.live.GetAnnotations(), wanted.GetAnnotations()))
		s.live.SetFinalizers(wanted.GetFinalizers())
		if len(s.live.GetOwnerReferences()) == 0 {
			s.live.SetOwnerReferences(wanted.GetOwnerReferences())
		}
		err = r.source.Update(ctx, s.live)
	}
	if err != nil || !waits(s.saved) {
		return err
	}
	copyStatus(s.live, s.saved)
	return r.source.Status().Update(ctx, s.live)
}

// checkGates asks by a dry run: a Set that an older CRD had stripped would pass for restored in a second run.
func (r *Restore) checkGates(ctx context.Context, wanted client.Object) error {
	set, isSet := wanted.(*graftv1alpha1.ManagedResourceSet)
	if !isSet || view.CheckGatesKept(fleet.RolloutOf(set), &graftv1alpha1.ManagedResourceSet{}) == nil {
		return nil // It has none to lose.
	}
	answer := set.DeepCopy()
	if err := r.source.Create(ctx, answer, client.DryRunAll); err != nil {
		return err
	}
	return view.CheckGatesKept(fleet.RolloutOf(set), answer)
}

// handOver gives an object that waits to graft, with the operation that it had.
func (r *Restore) handOver(ctx context.Context, s *step) error {
	patch := client.MergeFrom(s.live.DeepCopyObject().(client.Object))
	annotations := maps.Clone(s.live.GetAnnotations())
	delete(annotations, restoring)
	if operation, had := s.saved.GetAnnotations()[resourcesv1alpha1.Operation]; s.keepsWaiting == "" && had {
		annotations[resourcesv1alpha1.Operation] = operation
	} else if s.keepsWaiting == "" {
		delete(annotations, resourcesv1alpha1.Operation)
	}
	s.live.SetAnnotations(annotations)
	return r.source.Patch(ctx, s.live, patch)
}

func (r *Restore) putJournal(ctx context.Context) error {
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(parallelRequests)
	for _, entry := range r.entries {
		writes.Go(func() error { return client.IgnoreAlreadyExists(r.source.Create(ctx, toCreate(entry, nil))) })
	}
	if err := writes.Wait(); isNotServed(err) {
		r.Warnings = append(r.Warnings, "the journal is not restored, since this cluster lacks the CRD of JournalEntry; install it, and restore again")
	} else if err != nil {
		return fmt.Errorf("all but the journal is restored: %w", err)
	}
	return nil
}
