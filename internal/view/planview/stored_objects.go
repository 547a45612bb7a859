package planview

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/view/diffview"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// comparison is what the source knows of one cluster's objects, and what they are to be.
type comparison struct {
	owner   *plan.Owner
	stored  inventory.Inventory
	desired *plan.Desired
	// was is the stored bundle. It is nil, and before is empty, if that cannot be read.
	was           *plan.Desired
	before, after map[inventory.ID]*unstructured.Unstructured
	// lacksSecretValues says that Secrets keep their placeholders, and so have other hashes than in the inventory.
	lacksSecretValues bool
}

// byID is for after Desire, which gives the manifests their namespaces and labels.
func byID(manifests []bundle.Manifest) map[inventory.ID]*unstructured.Unstructured {
	objects := make(map[inventory.ID]*unstructured.Unstructured, len(manifests))
	for _, m := range manifests {
		objects[inventory.IDOf(m.Object)] = m.Object
	}
	return objects
}

func (c *comparison) setBefore(mr *resourcesv1alpha1.ManagedResource, manifests []bundle.Manifest, scopes plan.Scopes) error {
	owner, err := plan.NewOwner(mr, c.owner.Settings(), false)
	if err != nil {
		return err
	}
	was, err := owner.Desire(manifests, scopes, c.stored)
	if err == nil {
		c.was, c.before = was, byID(manifests)
	}
	return err
}

// standIn returns a dropped object as it was last applied: its manifest, with the marks that the inventory has copied.
func (c *comparison) standIn(entry inventory.Entry) *unstructured.Unstructured {
	if entry.NeverSent || entry.Hook.Gone {
		return nil
	}
	object := cmp.Or(c.before[entry.ID], &unstructured.Unstructured{Object: map[string]any{}}).DeepCopy()
	object.SetGroupVersionKind(entry.GroupVersionKind())
	object.SetNamespace(entry.Namespace)
	object.SetName(entry.Name)
	if hasCopies(entry) && !c.isAsStored(entry) {
		object.SetLabels(entry.Labels)
		object.SetAnnotations(entry.Annotations)
	}
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{resourcesv1alpha1.Origin: c.owner.Origin.String()}))
	return object
}

// hasCopies is false in an inventory that was shortened to fit. Otherwise there is at least graft's own label.
func hasCopies(entry inventory.Entry) bool { return len(entry.Labels) > 0 }

func (c *comparison) isAsStored(entry inventory.Entry) bool {
	return c.was != nil && c.was.Get(entry.ID) != nil && c.was.Get(entry.ID).Unchanged(entry)
}

// wantedResults leaves out the objects that need nothing.
func (c *comparison) wantedResults(suspended func(inventory.ID) bool) (results []apply.Result) {
	for _, wanted := range c.desired.Objects {
		result := apply.Result{Ref: wanted.Ref, Action: c.decideWanted(wanted), Err: wanted.Err}
		if result.Verb == plan.None && result.Err == nil {
			continue
		}
		if result.Verb != plan.Create {
			result.Before, result.After = c.before[wanted.ID], c.after[wanted.ID]
		}
		if suspended != nil && suspended(wanted.ID) {
			result.Action = plan.Action{Verb: plan.Suspend, Reason: "changes once its suspension ends"}
		}
		results = append(results, result)
	}
	slices.SortFunc(results, func(a, b apply.Result) int { return a.Compare(b.ID) })
	return results
}

func (c *comparison) decideWanted(wanted *plan.Wanted) plan.Action {
	entry, isListed := c.stored[wanted.ID]
	before := c.before[wanted.ID]
	hashTells := entry.ManifestHash != "" && (!c.lacksSecretValues || !plan.IsSecret(wanted.ID))
	switch {
	case !isListed || plan.IsNew(entry):
		return plan.Action{Verb: plan.Create, Reason: "has not been applied"}
	case !entry.Wanted():
		return plan.Action{Verb: plan.Update, Reason: "had left the bundle, and is wanted again"}
	case wanted.CreateOnly():
		return plan.Action{Verb: plan.None}
	case before != nil && !equality.Semantic.DeepEqual(before, c.after[wanted.ID]):
		return plan.Action{Verb: plan.Update, Reason: "differs from the stored manifest"}
	case wanted.Unchanged(entry) || before != nil && !hashTells:
		return plan.Action{Verb: plan.None}
	case hashTells:
		return plan.Action{Verb: plan.Update, Reason: "differs from what was last applied"}
	default:
		return plan.Action{Verb: plan.Update, Reason: "may be unchanged: the source has nothing to compare it with"}
	}
}

// qualify adds what only the live object could tell of a change.
func (c *comparison) qualify(change *Change, forecast apply.Forecast) {
	id := inventory.ID(change.ObjectName)
	switch {
	case change.Action == plan.RunHook && c.before[id] != nil && c.after[id] != nil:
		change.Diff = diffview.Objects(c.before[id], c.after[id])
	case change.Action == plan.Update:
		if change.Diff == "" {
			change.Caveat = "it " + change.Reason
		}
		if change.MayRecreate = c.mayRecreate(id); change.MayRecreate {
			change.Caveat = strings.TrimPrefix(change.Caveat+"; it is deleted and created again if an immutable field changes", "; ")
		} else if c.before[id] == nil && id.Group == "" && (id.Kind == "ConfigMap" || plan.IsSecret(id)) {
			change.Caveat += "; it is created anew if it was immutable"
		}
	case change.Action == plan.Delete || change.Action == plan.Hold:
		change.Caveat = strings.Join(c.doubtsOfDelete(id, forecast), "; ")
	}
}

func (c *comparison) mayRecreate(id inventory.ID) bool {
	entry, live := c.stored[id], cmp.Or(c.before[id], c.after[id]).DeepCopy()
	marks := labels.Merge(live.GetAnnotations(), entry.Annotations)
	if entry.IsHook() {
		marks[graftv1alpha1.HookRun] = "earlier"
	}
	live.SetAnnotations(marks)
	_, refusal := c.desired.Get(id).DecideRecreate(live)
	return refusal == nil
}

func (c *comparison) doubtsOfDelete(id inventory.ID, forecast apply.Forecast) (doubts []string) {
	entry, doubtIf := c.stored[id], func(applies bool, doubt string) {
		if applies {
			doubts = append(doubts, doubt)
		}
	}
	entry.ID = id // It may be listed under a namespace that its kind does not have.
	object := cmp.Or(c.standIn(entry), &unstructured.Unstructured{})
	aliases, _ := c.owner.Aliases(c.desired, id)
	_, takesClaims := c.owner.ClaimsOf(id, object)
	doubtIf(forecast.Queued.Has(id), "it goes only once no object before it is held or waits for another bundle")
	doubtIf(!hasCopies(entry) && c.before[id] == nil, "it stays if it has a keep mark, which the shortened inventory does not show")
	doubtIf(plan.IsNew(entry) || entry.IsHook() || entry.Finished(), "it may not exist")
	doubtIf(len(aliases) > 0, "it stays if the cluster serves it under a kind that is still wanted")
	doubtIf(c.owner.Guards(id, object), "it is held if it contains objects of others")
	doubtIf(c.owner.Policies.Protect && c.mayLoseDefinition(id), "it is held if a definition that is dropped too is its own")
	doubtIf(takesClaims || plan.OwnsItsClaims(object), "its PersistentVolumeClaims go with it, and only the cluster can list them")
	doubtIf(id.Group == "apps" && id.Kind == "StatefulSet" && c.before[id] == nil, "its PersistentVolumeClaims may go with it")
	if forecast.ClaimsErr != nil {
		doubts = append(doubts, "it stays if another bundle wants it: "+forecast.ClaimsErr.Error())
	}
	return doubts
}

// mayLoseDefinition goes by the group in a dropped definition's name, where no manifest tells its kind.
func (c *comparison) mayLoseDefinition(id inventory.ID) bool {
	for other := range c.stored {
		if _, group, _ := strings.Cut(other.Name, "."); plan.IsDefinition(other) && group == id.Group && c.before[other] == nil && c.desired.Get(other) == nil {
			return true
		}
	}
	return false
}
