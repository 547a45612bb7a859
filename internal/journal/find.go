package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/source"
)

// ErrNotInstalled reports a source without the CRD.
var ErrNotInstalled = errors.New("the source cluster has no journal; install the CRD of JournalEntry, by the chart or 'graft run --install-crds'")

// Query picks entries. A field that is zero picks all.
type Query struct {
	// Namespace is that of the ManagedResources.
	Namespace string
	// Name is that of a ManagedResource or of its Set.
	Name   string
	Target string
	Since  time.Time
	// Object picks objects. The others are cut from the entries.
	Object func(graftv1alpha1.JournalObject) bool
}

// Find returns entries, the oldest first. Those of a namespace include the ones that had to be
// stored in graft's own, if the reader may list the entries of all namespaces.
func Find(ctx context.Context, reader client.Reader, query Query) ([]graftv1alpha1.JournalEntry, error) {
	var options []client.ListOption
	if query.Namespace != "" {
		options = append(options, client.MatchingLabels{namespaceLabel: query.Namespace})
	}
	entries, err := query.list(ctx, reader, options...)
	if apierrors.IsForbidden(err) && query.Namespace != "" {
		entries, err = query.list(ctx, reader, append(options, client.InNamespace(query.Namespace))...)
	}
	if isNotServed(err) {
		return nil, ErrNotInstalled
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the journal: %w", err)
	}
	slices.SortFunc(entries, func(a, b graftv1alpha1.JournalEntry) int {
		return cmp.Or(a.Spec.Time.Compare(b.Spec.Time.Time), cmp.Compare(a.Name, b.Name))
	})
	// A create whose answer was lost is repeated in graft's own namespace.
	return slices.CompactFunc(entries, func(a, b graftv1alpha1.JournalEntry) bool { return a.Name == b.Name }), nil
}

func (q Query) list(ctx context.Context, reader client.Reader, options ...client.ListOption) (entries []graftv1alpha1.JournalEntry, err error) {
	err = source.EachItem(ctx, reader, &graftv1alpha1.JournalEntryList{}, func(object client.Object) {
		if entry, picked := q.pick(*object.(*graftv1alpha1.JournalEntry)); picked {
			entries = append(entries, entry)
		}
	}, options...)
	return entries, err
}

func (q Query) pick(entry graftv1alpha1.JournalEntry) (graftv1alpha1.JournalEntry, bool) {
	spec := &entry.Spec
	if q.Object != nil {
		spec.Objects = slices.DeleteFunc(slices.Clone(spec.Objects), func(object graftv1alpha1.JournalObject) bool { return !q.Object(object) })
	}
	return entry, (len(spec.Objects) > 0 || spec.Rollback != nil && q.Object == nil) && !spec.Time.Time.Before(q.Since) &&
		(q.Name == "" || q.Name == spec.ManagedResource.Name || q.Name == spec.Set) &&
		(q.Target == "" || q.Target == spec.Target)
}

func isNotServed(err error) bool { return meta.IsNoMatchError(err) || apierrors.IsNotFound(err) }
