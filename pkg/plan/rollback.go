package plan

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/pkg/inventory"
)

// NoteOrigin returns an entry that knows whether its object, which a verb has just been carried out on, was made here.
func (o *Owner) NoteOrigin(entry inventory.Entry, verb Verb) inventory.Entry {
	entry.Created = verb == Create && o.isOnTrial || entry.Created && verb != Adopt
	return entry
}

// outlivesRollback returns why a rollback releases an object that it would otherwise delete, or "". No person has ordered that delete.
func (o *Owner) outlivesRollback(entry inventory.Entry, live *unstructured.Unstructured) string {
	switch {
	case !o.rollsBack:
		return ""
	case HoldsData(entry.ID) || OwnsItsClaims(live):
		return "may hold data, which a rollback never deletes"
	case !entry.Created && !entry.IsHook():
		return "may be older than the revision that is rolled back"
	default:
		return ""
	}
}
