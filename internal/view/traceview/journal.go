package traceview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/journal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/inventory"
)

// Intent is one object of a JournalEntry. The entry is stored before the act, which may have failed.
type Intent struct {
	view.ObjectName
	UID             types.UID                   `json:"uid"`
	Time            metav1.Time                 `json:"time"`
	Action          graftv1alpha1.JournalAction `json:"action"`
	Cause           graftv1alpha1.JournalCause  `json:"cause"`
	ManagedResource string                      `json:"managedResource,omitempty"`
	Set             string                      `json:"set,omitempty"`
	Target          string                      `json:"target,omitempty"`
	Revision        string                      `json:"revision,omitempty"`
	Author          string                      `json:"author,omitempty"`
}

// traceAbsent answers from the journal for an object that was not found, and else returns why it was not.
func traceAbsent(ctx context.Context, r *view.Reader, kind, name, targetName string, notFound error) (*Report, error) {
	isKind := r.KindMatcher(kind)
	intents, err := readJournal(ctx, r, targetName, func(id inventory.ID) bool {
		return id.Name == name && cmp.Or(id.Namespace, r.Namespace) == r.Namespace && isKind(id.GroupKind())
	})
	_, isGone := errors.AsType[absentError](notFound)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; %w", notFound, err)
	case len(intents) == 0 && isGone:
		return nil, fmt.Errorf("%w; the journal has no entry for it", notFound)
	case len(intents) == 0:
		return nil, notFound
	}
	last := intents[len(intents)-1]
	return &Report{Objects: []view.ObjectName{last.ObjectName}, Gone: isGone, Journal: intents, Message: notFound.Error()}, nil
}

// readJournal takes a Target as NAME or NAMESPACE/NAME, or "" for all clusters.
func readJournal(ctx context.Context, r *view.Reader, targetName string, picks func(inventory.ID) bool) (intents []Intent, _ error) {
	idOf := func(object graftv1alpha1.JournalObject) inventory.ID {
		return inventory.ID{Group: schema.FromAPIVersionAndKind(object.APIVersion, object.Kind).Group, Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}
	}
	query := journal.Query{Target: targetName, Object: func(object graftv1alpha1.JournalObject) bool { return picks(idOf(object)) }}
	if namespace, name, found := strings.Cut(targetName, "/"); found {
		query.Namespace, query.Target = namespace, name
	}
	entries, err := journal.Find(ctx, r.Client, query)
	if apierrors.IsForbidden(err) && query.Namespace == "" {
		r.Note("only the journal of the namespace %s was read, as you may not list the others", r.Namespace)
		query.Namespace = r.Namespace
		entries, err = journal.Find(ctx, r.Client, query)
	}
	for _, entry := range entries {
		spec, mr := entry.Spec, ""
		if spec.ManagedResource.Name != "" {
			mr = spec.ManagedResource.Namespace + "/" + spec.ManagedResource.Name
		}
		for _, object := range spec.Objects {
			intents = append(intents, Intent{
				ObjectName: view.ObjectName(idOf(object)), UID: object.UID, Time: metav1.Time(spec.Time), Action: object.Action, Cause: object.Cause,
				ManagedResource: mr, Set: spec.Set, Target: spec.Target, Revision: spec.Revision, Author: spec.Author,
			})
		}
	}
	return intents, err
}
