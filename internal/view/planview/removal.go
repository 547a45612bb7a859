package planview

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// Deletion plans the confirmed deletion of a subject. With keep, its objects are released.
func Deletion(ctx context.Context, r *view.Reader, of view.Subject, keep bool) (Plan, error) {
	p, err := newPlanner(ctx, r, noOverrides{}, Options{})
	if err != nil {
		return Plan{}, err
	}
	deleted := of.Clone()
	deleted.Object().SetDeletionTimestamp(cmp.Or(of.Object().GetDeletionTimestamp(), new(metav1.Now())))
	if keep {
		deleted.Spec().KeepObjects = new(true)
	}
	if of.MR != nil {
		return p.removals(ctx, p.jobsForResource(deleted.MR, nil))
	}
	children, err := r.ChildrenOf(ctx, of.Set)
	if err != nil {
		return Plan{}, err
	}
	jobs, err := p.jobsForSet(ctx, &view.Draft{Subject: deleted}, children)
	if err != nil {
		return Plan{}, err
	}
	return p.removals(ctx, jobs)
}

// Confirmation plans what goes once the holds of some ManagedResources are confirmed:
// the prunes of those that stay, and everything of the children that a Set has deselected.
func Confirmation(ctx context.Context, r *view.Reader, staying, deselected []*resourcesv1alpha1.ManagedResource) (Plan, error) {
	p, err := newPlanner(ctx, r, noOverrides{}, Options{})
	if err != nil {
		return Plan{}, err
	}
	var jobs []job
	for _, mr := range staying {
		jobs = append(jobs, p.jobsForResource(mr, nil)[0]) // Of a move, only the leaving.
	}
	for _, child := range deselected {
		jobs = append(jobs, job{mr: child, leaves: true})
	}
	return p.removals(ctx, jobs)
}

// removals never shows too little: where no dry run can be had, it goes by the inventory.
func (p *planner) removals(ctx context.Context, jobs []job) (Plan, error) {
	p.confirmed = true
	p.reader.Notify(view.LevelProgress, "asking for dry runs of "+view.Count(len(jobs), "ManagedResource"))
	return newReport(view.InParallel(jobs, func(j job) Resource {
		result := p.preview(ctx, j)
		if !j.leaves { // A confirmation is about the deletes alone.
			result.Remarks, result.Steps, result.Operation = nil, nil, ""
		}
		trouble := cmp.Or(result.Error, result.Skipped)
		if i := slices.IndexFunc(result.Changes, func(c Change) bool { return c.Action == Failed && c.Hook == "" }); i >= 0 {
			trouble = result.Changes[i].Reason
		}
		result.Changes = slices.DeleteFunc(result.Changes, func(c Change) bool {
			return slices.Contains([]plan.Verb{plan.Share, plan.Create, plan.Update, plan.Adopt}, c.Action) || c.Hook != "" && !j.leaves
		})
		listed := fromInventory(j)
		if trouble == "" && len(result.Changes) == 0 && len(listed) > 0 {
			trouble = "none of the objects was found in " + result.Cluster
		}
		if trouble != "" {
			result.Changes, result.Steps, result.Error, result.Skipped = listed, nil, "", ""
			result.Cluster = "the cluster of class " + result.Class
			result.Note = "This is the inventory, which lacks the claims of StatefulSets. There was no dry run: " + trouble
		}
		return result
	})), ctx.Err()
}

func fromInventory(j job) []Change {
	action, changes := plan.Delete, []Change{}
	if j.leaves && (j.releases || ptr.Deref(j.mr.Spec.KeepObjects, false)) {
		action = plan.Release
	}
	for _, entry := range inventory.Read(j.mr.Status.Resources).Sorted() {
		if j.leaves || !entry.Wanted() {
			changes = append(changes, Change{Action: action, ObjectName: view.ObjectName(entry.ID), Reason: "is in the inventory"})
		}
	}
	return changes
}

type noOverrides struct{}

func (noOverrides) Apply(context.Context, client.Reader, *plan.Settings) error { return nil }

func (noOverrides) SetsClusterID() bool { return false }
