// Package historyview puts the journal and the Sets' revisions on one timeline.
package historyview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/journal"
	"github.com/graft/graft/internal/view"
)

// History is what has happened, the oldest first.
type History struct {
	Events []Event `json:"events"`
}

// The types of an Event.
const (
	// TypeRevision is a revision that became a Set's current one.
	TypeRevision = "Revision"
	// TypeIntent is what graft was about to do to objects. The act may have failed.
	TypeIntent = "Intent"
	// TypeRollback is a Target that graft was about to take back from Revision.
	TypeRollback = "Rollback"
)

// Event is a revision, a rollback, or the part of a journal entry that has one cause.
type Event struct {
	Type            string      `json:"type"`
	Time            metav1.Time `json:"time"`
	Namespace       string      `json:"namespace,omitempty"`
	Set             string      `json:"set,omitempty"`
	ManagedResource string      `json:"managedResource,omitempty"`
	Target          string      `json:"target,omitempty"`
	// Revision is the hash. Number is known while the Set's history has it.
	Revision string `json:"revision,omitempty"`
	Number   int64  `json:"number,omitempty"`
	Checksum string `json:"checksum,omitempty"`
	// ChangeCause and Author are claims, and are given only where a change of the bundle is the cause.
	ChangeCause string                        `json:"changeCause,omitempty"`
	Author      string                        `json:"author,omitempty"`
	Objects     []graftv1alpha1.JournalObject `json:"objects,omitempty"`
	// Only a rollback has these. Message is the failure that led to it.
	ToRevision string `json:"toRevision,omitempty"`
	ToNumber   int64  `json:"toNumber,omitempty"`
	Message    string `json:"message,omitempty"`
}

// Read also answers for a ManagedResource, Set or Target that is gone.
func Read(ctx context.Context, r *view.Reader, query journal.Query) (History, error) {
	entries, err := journal.Find(ctx, r.Client, query)
	if errors.Is(err, journal.ErrNotInstalled) {
		r.Warn("only revisions are shown: %v", err)
	} else if err != nil {
		return History{}, err
	}
	var sets graftv1alpha1.ManagedResourceSetList
	if err := r.Client.List(ctx, &sets, client.InNamespace(query.Namespace)); apierrors.IsForbidden(err) {
		r.Note("revisions are left out, as you may not list ManagedResourceSets")
	} else if client.IgnoreNotFound(err) != nil {
		return History{}, fmt.Errorf("cannot list ManagedResourceSets: %w", err)
	}
	var targets []graftv1alpha1.Target
	if query.Target != "" {
		if targets, err = r.ListTargets(ctx, query.Namespace); err != nil {
			return History{}, err
		}
	}
	return merge(query, entries, sets.Items, targets), nil
}

func merge(query journal.Query, entries []graftv1alpha1.JournalEntry, sets []graftv1alpha1.ManagedResourceSet, targets []graftv1alpha1.Target) History {
	events, byKey := []Event{}, map[client.ObjectKey]*graftv1alpha1.ManagedResourceSet{}
	for i := range sets {
		set := &sets[i]
		byKey[client.ObjectKeyFromObject(set)] = set
		if cmp.Or(query.Name, set.Name) != set.Name || query.Target != "" && !selects(set, targets, query.Target) {
			continue
		}
		for _, record := range set.Status.Revisions {
			if !record.Time.Time.Before(query.Since) {
				events = append(events, Event{Type: TypeRevision, Time: record.Time, Namespace: set.Namespace, Set: set.Name,
					Revision: record.Hash, Number: record.Number, ChangeCause: fleet.ChangeCause(set, record), Author: record.Author})
			}
		}
	}
	for _, entry := range entries {
		events = append(events, intentsOf(entry.Spec, byKey[client.ObjectKey{Namespace: entry.Spec.ManagedResource.Namespace, Name: entry.Spec.Set}])...)
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time.Time) })
	return History{events}
}

func selects(set *graftv1alpha1.ManagedResourceSet, targets []graftv1alpha1.Target, name string) bool {
	selected, _ := set.Select(targets) // A broken selector picks none.
	return slices.ContainsFunc(selected, func(t *graftv1alpha1.Target) bool { return t.Namespace == set.Namespace && t.Name == name })
}

// byChange are the causes that an edit of the bundle has. Its author is not who deleted or deselected it later.
var byChange = []graftv1alpha1.JournalCause{graftv1alpha1.CauseLeftBundle, graftv1alpha1.CauseJoinedBundle, graftv1alpha1.CauseImmutableField}

// intentsOf takes the entry's Set, or nil.
func intentsOf(entry graftv1alpha1.JournalEntrySpec, set *graftv1alpha1.ManagedResourceSet) (events []Event) {
	for _, object := range entry.Objects {
		i := slices.IndexFunc(events, func(e Event) bool { return e.Objects[0].Cause == object.Cause })
		if i < 0 {
			i, events = len(events), append(events, intentOf(entry, set, slices.Contains(byChange, object.Cause)))
		}
		events[i].Objects = append(events[i].Objects, object)
	}
	if entry.Rollback != nil {
		events = append(events, rollbackOf(entry, set))
	}
	return events
}

func rollbackOf(entry graftv1alpha1.JournalEntrySpec, set *graftv1alpha1.ManagedResourceSet) Event {
	event := intentOf(entry, set, false)
	event.Type, event.ToRevision, event.Message = TypeRollback, entry.Rollback.ToRevision, entry.Rollback.Message
	entry.Revision = event.ToRevision
	event.ToNumber = intentOf(entry, set, false).Number
	return event
}

func intentOf(entry graftv1alpha1.JournalEntrySpec, set *graftv1alpha1.ManagedResourceSet, isByChange bool) Event {
	event := Event{Type: TypeIntent, Time: metav1.Time(entry.Time), Namespace: entry.ManagedResource.Namespace, Set: entry.Set,
		ManagedResource: entry.ManagedResource.Name, Target: entry.Target, Revision: entry.Revision, Checksum: entry.Checksum}
	if isByChange {
		event.Author = entry.Author
	}
	if set == nil {
		return event
	}
	// A revision that came back later has another number, author and cause than it had then.
	if record, found := fleet.RevisionOf(set, entry.Revision); found && !record.Time.After(entry.Time.Time) {
		if event.Number = record.Number; isByChange {
			event.Author, event.ChangeCause = cmp.Or(entry.Author, record.Author), fleet.ChangeCause(set, record)
		}
	}
	return event
}
