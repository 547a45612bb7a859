package planview

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/diffview"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// Failed is the action of an object that the controller or the server would refuse.
const Failed plan.Verb = "error"

// ByGravity orders the actions. The gravest come last, where they stay on the screen.
var ByGravity = []plan.Verb{
	plan.Share, plan.RunHook, plan.CleanUp, plan.Create, plan.Update, plan.Adopt, plan.Forget, plan.Release, plan.HandOver, plan.Wait, plan.Suspend,
	plan.Recreate, plan.Delete, plan.Hold, plan.Conflict, Failed,
}

// Change is what would happen to one object.
type Change struct {
	Action plan.Verb `json:"action"`
	view.ObjectName
	Reason string `json:"reason,omitempty"`
	Source string `json:"source,omitempty"`
	// Step names the phase or wave of the change. Hook is set for a hook, and says which: "pre-upgrade".
	Step string `json:"step,omitempty"`
	Hook string `json:"hook,omitempty"`
	// Diff is a unified diff without file names, with Secret values masked.
	Diff string `json:"diff,omitempty"`
	// ChangedKeys are the keys of a Secret that get another value.
	ChangedKeys []string `json:"changedKeys,omitempty"`
	// DroppedFields are the fields of the manifest that the cluster does not know.
	DroppedFields string `json:"droppedFields,omitempty"`
	// Caveat is what only the live object could settle, in a plan that has asked no cluster.
	Caveat string `json:"caveat,omitempty"`
	// MayRecreate says that such a plan cannot rule out a delete for this update.
	MayRecreate bool `json:"mayRecreate,omitempty"`
	// Summarised says that it has a Diff, which was left out.
	Summarised bool `json:"-"`

	// dropped says that the object has left the bundle.
	dropped bool
}

// Deletes reports whether the object is deleted, or will be once nothing holds that up, or may be.
func (c Change) Deletes() bool {
	return c.Action == plan.Delete || c.Action == plan.Recreate || c.Action == plan.Hold || c.MayRecreate ||
		c.dropped && (c.Action == plan.Wait || c.Action == plan.Suspend || c.Action == Failed)
}

func sortByGravity(changes []Change) {
	slices.SortStableFunc(changes, func(a, b Change) int { return slices.Index(ByGravity, a.Action) - slices.Index(ByGravity, b.Action) })
}

func changesOf(outcome apply.Outcome, desired *plan.Desired) (changes []Change) {
	covered := sets.New[inventory.ID]()
	for _, result := range outcome.Results {
		covered.Insert(result.ID)
		if result.Verb == plan.Forget && result.Before == nil && result.Err == nil {
			continue // It is gone already.
		}
		each := Change{Action: result.Verb, ObjectName: view.ObjectName(result.ID), Reason: result.Reason, DroppedFields: outcome.Inventory[result.ID].UnknownFields}
		if wanted := desired.Get(result.ID); wanted != nil {
			each.Source = wanted.Source.String()
		} else {
			each.dropped = true
		}
		if result.Verb == plan.Limit {
			each.Action = plan.Hold
		}
		if result.Err != nil {
			each.Action, each.Reason = Failed, result.Err.Error()
		} else if result.Before != nil && result.After != nil {
			each.Diff, each.ChangedKeys = diffview.Objects(result.Before, result.After), view.ChangedKeys(result.Before, result.After)
		}
		changes = append(changes, each)
	}
	// After a failure the controller prunes nothing, but whoever mends it must know what follows.
	for _, entry := range outcome.Inventory.Sorted() {
		if !entry.Wanted() && !covered.Has(entry.ID) {
			changes = append(changes, Change{Action: plan.Wait, ObjectName: view.ObjectName(entry.ID), Reason: "has left the bundle, and is pruned once all others are applied", dropped: true})
		}
	}
	sortByGravity(changes)
	return changes
}

// remarksOf also covers the objects without a change: an edit that is left out may be their only one.
func remarksOf(outcome apply.Outcome) (remarks []string) {
	changed := sets.New[inventory.ID]()
	for _, result := range outcome.Results {
		changed.Insert(result.ID)
	}
	for _, entry := range outcome.Inventory.Sorted() {
		if changed.Has(entry.ID) {
			entry.UnknownFields = "" // Its Change has them.
		}
		if entry.Wanted() {
			remarks = append(remarks, entry.Remarks()...)
		}
	}
	return remarks
}
