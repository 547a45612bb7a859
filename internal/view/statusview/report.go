package statusview

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/inventory"
)

// inspectedClusters is how many of a Set's troubled clusters are looked into.
const inspectedClusters = 10

// Report is a ManagedResource with its objects, or a Set with its clusters.
type Report struct {
	Summary
	Objects []Object                    `json:"objects,omitempty"`
	Stages  []graftv1alpha1.StageStatus `json:"stages,omitempty"`
	Targets []Target                    `json:"targets,omitempty"`
	// Holds are the deletions of a Set that wait for a confirmation.
	Holds []graftv1alpha1.Hold `json:"holds,omitempty"`
	// IsCurrent says that a Set's own status is about its present spec, Secrets and Targets.
	IsCurrent bool `json:"-"`
}

// Target is one cluster of a Set.
type Target struct {
	Name            string `json:"name"`
	Stage           string `json:"stage,omitempty"`
	ManagedResource string `json:"managedResource,omitempty"`
	Revision        int64  `json:"revision,omitempty"`
	view.Verdict
	// Objects are those that are not ready.
	Objects []Object `json:"objects,omitempty"`

	Child *resourcesv1alpha1.ManagedResource `json:"-"`
	// Target is nil where the child is leaving.
	Target *graftv1alpha1.Target `json:"-"`
}

// Read reports on a subject, with the objects as they are in the targets.
func Read(ctx context.Context, r *view.Reader, of view.Subject) (*Report, error) {
	report, err := ReadSource(ctx, r, of, view.FromServersCache())
	if err != nil {
		return nil, err
	}
	if of.MR != nil {
		report.Objects = inspectObjects(ctx, r, of.MR)
		report.agreeWithObjects()
	}
	report.NoteUnverified(r)
	var troubled []*Target
	for i, t := range report.Targets {
		if t.Child != nil && t.State != view.StateReady && t.State != view.StateUnknown && t.State != view.StateNoController && len(troubled) < inspectedClusters {
			troubled = append(troubled, &report.Targets[i])
		}
	}
	for i, objects := range view.InParallel(troubled, func(t *Target) []Object { return inspectObjects(ctx, r, t.Child) }) {
		troubled[i].Objects = WithoutReady(objects)
	}
	return report, ctx.Err()
}

// agreeWithObjects lets a live read overrule a Ready that is out of date. But only
// the controller, which has seen a workload's past, can tell scaling from a rollout.
func (r *Report) agreeWithObjects() {
	if r.State != view.StateReady {
		return
	}
	for i, object := range r.Objects {
		switch object.State {
		case view.StateRollingOut:
			r.Objects[i].Verdict = view.StateReady.Because(view.Because("its pods are changing, which the controller takes for scaling", object.Message))
		case view.StateMissing, view.StateForeign, view.StateUnhealthy, view.StateDeleting:
			r.Verdict = view.StateUnhealthy.Because(fmt.Sprintf("%s is %s, which the controller has not reported or repaired yet", object.ObjectName, object.State))
		default:
		}
	}
}

// agreeWithTargets does the same for a Set whose status is behind those of its children.
func (r *Report) agreeWithTargets() {
	i := slices.IndexFunc(r.Targets, func(t Target) bool { return t.Stage != "" && t.State != view.StateReady })
	if i >= 0 && r.State == graftv1alpha1.ReasonRolledOut {
		r.Verdict = view.StatePending.Because(fmt.Sprintf("Target %s is %s, which the Set's status does not show yet", r.Targets[i].Name, r.Targets[i].State))
	}
}

// WithoutReady keeps the objects that are not ready.
func WithoutReady(objects []Object) []Object {
	return slices.DeleteFunc(objects, func(object Object) bool { return object.State == view.StateReady })
}

// inspectObjects falls back on the inventory where the cluster cannot be reached from here.
func inspectObjects(ctx context.Context, r *view.Reader, mr *resourcesv1alpha1.ManagedResource) (objects []Object) {
	if len(mr.Status.Resources) == 0 {
		return nil
	}
	cluster, err := r.ReachObjects(ctx, mr)
	if err == nil {
		defer cluster.Close()
		if err = cluster.CheckHolds(ctx, mr); err == nil {
			return NewInspector(cluster, mr).inspect(ctx)
		}
	}
	r.Warn("cannot look at the objects: %v", err)
	for _, entry := range inventory.Read(mr.Status.Resources).Sorted() {
		objects = append(objects, Object{view.ObjectName(entry.ID), view.Verdict{State: view.StateUnknown}})
	}
	return objects
}

// ReadSource is Read without the objects.
func ReadSource(ctx context.Context, r *view.Reader, of view.Subject, options ...client.ListOption) (*Report, error) {
	if of.Set != nil {
		return readSet(ctx, r, of.Set, options)
	}
	versions, err := r.SecretVersions(ctx, of)
	report := &Report{Summary: summarise(of, inputs{secretVersions: versions})}
	report.verify(ctx, r.Leases(), of, nil)
	return report, err
}

func readSet(ctx context.Context, r *view.Reader, set *graftv1alpha1.ManagedResourceSet, options []client.ListOption) (*Report, error) {
	targets, seesTargets, err := listTargets(ctx, r, set.Namespace)
	if err != nil {
		return nil, err
	}
	selected, _ := set.Select(targets) // The condition reports a bad selector.
	versions, err := setVersions(ctx, r, set, selected)
	if err != nil {
		return nil, err
	}
	children, err := r.ChildrenOf(ctx, set, options...)
	if err != nil {
		return nil, err
	}
	report := &Report{
		Summary: summarise(view.Subject{Set: set}, inputs{versions, selected, seesTargets}),
		Stages:  set.Status.Stages, Holds: set.Status.Holds, Targets: judgeTargets(set, selected, children),
	}
	report.IsCurrent = report.State != view.StatePending
	report.agreeWithTargets()
	leases := r.Leases()
	report.verify(ctx, leases, view.Subject{Set: set}, selected)
	for i, t := range report.Targets {
		if t.Child != nil {
			report.Targets[i].Verdict = leases.Of(ctx, view.Subject{MR: t.Child}).Overrule(t.Verdict)
		}
	}
	return report, nil
}

// judgeTargets gives the selected Targets, and then those whose child is leaving.
func judgeTargets(set *graftv1alpha1.ManagedResourceSet, selected []*graftv1alpha1.Target, children map[string]*resourcesv1alpha1.ManagedResource) (all []Target) {
	describe := func(name string, child *resourcesv1alpha1.ManagedResource) Target {
		if child == nil {
			return Target{Name: name, Verdict: view.StatePending.Because("it waits for its turn")}
		}
		return Target{Name: name, ManagedResource: child.Name, Child: child, Verdict: view.VerdictOf(status.Of(child)),
			Revision: view.RevisionNumber(set, fleet.AppliedRevision(child))}
	}
	leaving := maps.Clone(children)
	for _, t := range selected {
		row := describe(t.Name, children[graftv1alpha1.ChildName(set.Name, t)])
		row.Stage, row.Target = fleet.StageOf(set, t), t
		if ready := meta.FindStatusCondition(t.Status.Conditions, graftv1alpha1.Ready); ready != nil && ready.Status == metav1.ConditionFalse {
			row.Verdict = view.StateUnknown.Because(view.Because("the Target is "+ready.Reason, ready.Message))
		} else if i := slices.IndexFunc(set.Status.Failures, func(f graftv1alpha1.Failure) bool { return f.Target == t.Name }); i >= 0 && (row.Child == nil || row.State.IsGreen()) {
			row.Verdict = view.StateFailed.Because(set.Status.Failures[i].Message)
		}
		delete(leaving, row.ManagedResource)
		all = append(all, row)
	}
	for _, name := range slices.Sorted(maps.Keys(leaving)) {
		row := describe(leaving[name].Labels[graftv1alpha1.TargetLabel], leaving[name])
		if i := slices.IndexFunc(set.Status.Holds, func(hold graftv1alpha1.Hold) bool {
			return hold.Cause == graftv1alpha1.HoldDeletion || graftv1alpha1.LabelValue(hold.Target) == row.Name
		}); i >= 0 && (row.Child.DeletionTimestamp == nil || status.Of(row.Child).Cause == status.AwaitingSet) {
			row.Verdict = view.StateHeld.Because(set.Status.Holds[i].Message)
		}
		all = append(all, row)
	}
	return all
}
