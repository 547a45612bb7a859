package journal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/source"
)

// size is an amount of journal.
type size struct{ entries, objects int }

func (s size) plus(other size) size {
	return size{s.entries + other.entries, s.objects + other.objects}
}

func (s size) exceeds(limit size) bool { return s.entries > limit.entries || s.objects > limit.objects }

// namespaceCap is ten prunes across a thousand Targets, in some 30 MB of etcd.
var namespaceCap = size{entries: 10_000, objects: 100_000}

const (
	// trimsPerRetention makes it one list a day by default.
	trimsPerRetention = 30
	// trimsPerCap lets a namespace pass its cap by a tenth.
	trimsPerCap = 10
	retryAfter  = time.Minute
)

type limits struct {
	retention time.Duration
	cap       size
}

// surplus returns the entries of one namespace that are too old, or the oldest that pass the cap.
func (l limits) surplus(entries []summary, now time.Time) []summary {
	slices.SortFunc(entries, func(a, b summary) int { return cmp.Or(b.time.Compare(a.time), cmp.Compare(b.name, a.name)) })
	var kept size
	for i, entry := range entries {
		if kept = kept.plus(size{1, entry.objects}); kept.exceeds(l.cap) || now.Sub(entry.time) > l.retention {
			return entries[i:]
		}
	}
	return nil
}

// Start removes old entries until ctx ends. It keeps no watch and no cache: it lists
// metadata at its start, from time to time, and where it has added much.
func (j *Journal) Start(ctx context.Context) error {
	period := max(j.limits.retention/trimsPerRetention, time.Second)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for !j.off.Load() {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case <-j.grown:
			for _, namespace := range j.takeGrown() {
				err = errors.Join(err, j.trim(ctx, namespace))
			}
		case <-timer.C:
			err = j.trimAll(ctx)
			timer.Reset(period)
		}
		if err != nil && ctx.Err() == nil && !j.off.Load() {
			j.opts.Log.Warn("Old journal entries could not be removed; graft tries again", "cause", err.Error())
			timer.Reset(min(period, retryAfter))
		}
	}
	return nil
}

// trimAll also finds out whether the source has a journal that graft may keep.
func (j *Journal) trimAll(ctx context.Context) error {
	served := j.opts.Namespaces
	if len(served) == 0 {
		served = []string{metav1.NamespaceAll}
	}
	var unusable, others []error
	for _, namespace := range served {
		if err := j.trim(ctx, namespace); apierrors.IsForbidden(err) || isNotServed(err) {
			unusable = append(unusable, err)
		} else {
			others = append(others, err)
		}
	}
	if len(others) == 0 {
		j.switchOff(unusable[0])
	}
	if own := j.opts.OwnNamespace; len(j.opts.Namespaces) > 0 && own != "" && !slices.Contains(served, own) && !j.off.Load() {
		if err := j.trim(ctx, own); !apierrors.IsForbidden(err) { // It need not have rights there.
			others = append(others, err)
		}
	}
	return errors.Join(others...)
}

func (j *Journal) trim(ctx context.Context, namespace string) error {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(entryKind.GroupVersion().WithKind(entryKind.Kind + "List"))
	found := map[string][]summary{}
	err := source.EachItem(ctx, j.client, list, func(entry client.Object) {
		found[entry.GetNamespace()] = append(found[entry.GetNamespace()], summarize(entry))
	}, client.InNamespace(namespace))
	if err != nil {
		return err
	}
	for namespace, entries := range found {
		for _, old := range j.limits.surplus(entries, time.Now()) {
			entry := &graftv1alpha1.JournalEntry{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: old.name}}
			if err := j.client.Delete(ctx, entry); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

func (j *Journal) noteAdded(namespace string, added size) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.added[namespace] = j.added[namespace].plus(added); j.hasGrown(namespace) {
		select {
		case j.grown <- struct{}{}:
		default:
		}
	}
}

func (j *Journal) hasGrown(namespace string) bool {
	return j.added[namespace].exceeds(size{j.limits.cap.entries / trimsPerCap, j.limits.cap.objects / trimsPerCap})
}

// takeGrown returns the namespaces that are due for a trim, and starts their counts anew.
func (j *Journal) takeGrown() (namespaces []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for namespace := range j.added {
		if j.hasGrown(namespace) {
			namespaces = append(namespaces, namespace)
			delete(j.added, namespace)
		}
	}
	return namespaces
}
