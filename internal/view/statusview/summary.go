// Package statusview reports how ManagedResources and Sets stand, down to the stuck pod.
package statusview

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/view"
)

// Summary is a row of the table, and the head of a report.
type Summary struct {
	view.ObjectName
	view.Verdict
	Created metav1.Time `json:"created"`
	// A ManagedResource has these.
	Class       string `json:"class,omitempty"`
	ObjectCount *int   `json:"objectCount,omitempty"`
	// A Set has these.
	Revision int64                 `json:"revision,omitempty"`
	Counts   *graftv1alpha1.Counts `json:"counts,omitempty"`
	Waiting  *Waiting              `json:"waiting,omitempty"`
	// Rollback says that Revision is rejected. The Counts are then about the one that the Targets went back to.
	Rollback *Rollback `json:"rollback,omitempty"`

	// Reported is the state by the status, also where no controller is running.
	Reported view.State    `json:"-"`
	Liveness view.Liveness `json:"-"`
}

// inputs are what a status is held against. What the user may not read is left out.
type inputs struct {
	secretVersions []string
	selected       []*graftv1alpha1.Target
	seesTargets    bool
}

// listTargets reports whether the user may see them.
func listTargets(ctx context.Context, r *view.Reader, namespace string) (_ []graftv1alpha1.Target, seen bool, _ error) {
	var targets graftv1alpha1.TargetList
	err := r.Client.List(ctx, &targets, client.InNamespace(namespace))
	if apierrors.IsForbidden(err) {
		r.Note("a change of a Target may not show yet, as you may not list them")
		return nil, false, nil
	}
	return targets.Items, true, client.IgnoreNotFound(err)
}

// listSecretVersions costs a table one list. It returns nil to someone who may not list Secrets.
func listSecretVersions(ctx context.Context, r *view.Reader, namespace string) (map[client.ObjectKey]string, error) {
	versions := map[client.ObjectKey]string{}
	err := source.EachItem(ctx, r.Client, source.SecretMetadataList(), func(secret client.Object) {
		versions[client.ObjectKeyFromObject(secret)] = secret.GetResourceVersion()
	}, client.InNamespace(namespace))
	if apierrors.IsForbidden(err) {
		r.Note("an edit of a Secret may not show yet, as you may not list them")
		return nil, nil
	}
	return versions, err
}

// pickVersions returns none where there is no list.
func pickVersions(listed map[client.ObjectKey]string, namespace string, names []string) (versions []string) {
	for _, name := range names {
		if listed != nil {
			versions = append(versions, listed[client.ObjectKey{Namespace: namespace, Name: name}])
		}
	}
	return versions
}

// setVersions returns those of a Set's InputSecrets. With secret values there may be one for each Target, so it lists them.
func setVersions(ctx context.Context, r *view.Reader, set *graftv1alpha1.ManagedResourceSet, selected []*graftv1alpha1.Target) ([]string, error) {
	names := set.InputSecrets(selected)
	if len(names) == len(set.Spec.Template.Spec.SecretRefs) {
		return r.SecretVersions(ctx, view.Subject{Set: set})
	}
	listed, err := listSecretVersions(ctx, r, set.Namespace)
	return pickVersions(listed, set.Namespace, names), err
}

// verify overrules a verdict whose controller has stopped. A green Set also needs those that write to its Targets.
func (s *Summary) verify(ctx context.Context, leases *view.Leases, of view.Subject, selected []*graftv1alpha1.Target) {
	s.Reported, s.Liveness = s.State, leases.Of(ctx, of)
	for _, t := range selected {
		if writer := leases.OfTarget(ctx, t); writer.Outage != "" && s.Liveness.Outage == "" && s.State.IsGreen() {
			s.Liveness, s.Liveness.Outage = writer, "for Target "+t.Name+", "+writer.Outage
		}
	}
	s.Verdict = s.Liveness.Overrule(s.Verdict)
}

// NoteUnverified says so if a green verdict may be that of a controller which has stopped.
func (s *Summary) NoteUnverified(r *view.Reader) {
	if s.State.IsGreen() && !s.Liveness.Known {
		r.Note("this is the last report; no Lease shows whether its controller is still running")
	}
}

func summarise(of view.Subject, now inputs) Summary {
	row := Summary{ObjectName: of.Name(), Created: of.Object().GetCreationTimestamp()}
	if set := of.Set; set != nil {
		var digest string
		if now.seesTargets && len(now.secretVersions) == len(set.InputSecrets(now.selected)) {
			digest = set.Inputs(now.secretVersions, now.selected)
		}
		row.Verdict, row.Counts, row.Revision = view.JudgeSet(set, digest), &set.Status.Counts, view.RevisionNumber(set, set.Status.Revision)
		if row.State != view.StatePending {
			row.Waiting, row.Rollback = WaitingOf(set), rollbackOf(set)
		}
	} else {
		row.Verdict, row.Class, row.ObjectCount = view.VerdictOf(view.StatusAt(of.MR, now.secretVersions)), of.MR.Class(), new(len(of.MR.Status.Resources))
	}
	return row
}

// List returns a row for each Set, and for each ManagedResource that no Set's row stands for.
func List(ctx context.Context, r *view.Reader, namespace string) ([]Summary, error) {
	subjects, err := r.ListSubjects(ctx, namespace)
	if err != nil {
		return nil, err
	}
	orphans, err := listOrphans(ctx, r, namespace, subjects)
	if err != nil {
		return nil, err
	}
	versions, err := listSecretVersions(ctx, r, namespace)
	if err != nil {
		return nil, err
	}
	var targets []graftv1alpha1.Target
	var seesTargets bool
	if slices.ContainsFunc(subjects, func(each view.Subject) bool { return each.Set != nil }) {
		targets, seesTargets, err = listTargets(ctx, r, namespace)
	}
	items, leases := []Summary{}, r.Leases()
	for _, each := range slices.Concat(subjects, orphans) {
		now, names := inputs{seesTargets: seesTargets}, view.SecretNames(each)
		if each.Set != nil {
			now.selected, _ = each.Set.Select(targets) // The condition reports a bad selector.
			now.selected = slices.DeleteFunc(now.selected, func(t *graftv1alpha1.Target) bool { return t.Namespace != each.Set.Namespace })
			names = each.Set.InputSecrets(now.selected)
		}
		now.secretVersions = pickVersions(versions, each.Object().GetNamespace(), names)
		row := summarise(each, now)
		row.verify(ctx, leases, each, now.selected)
		row.NoteUnverified(r)
		items = append(items, row)
	}
	slices.SortStableFunc(items, func(a, b Summary) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return items, err
}

// listOrphans returns the children whose Set is gone, and those that are leaving with theirs.
// It finds them by their metadata, since the others may be many and large.
func listOrphans(ctx context.Context, r *view.Reader, namespace string, listed []view.Subject) (orphans []view.Subject, _ error) {
	owners := map[types.UID]*graftv1alpha1.ManagedResourceSet{}
	for _, each := range listed {
		owners[each.Object().GetUID()] = each.Set
	}
	isOrphan := func(child metav1.Object) bool {
		set := owners[ptr.Deref(protect.SetOf(child), metav1.OwnerReference{}).UID]
		return set == nil || set.DeletionTimestamp != nil && child.GetDeletionTimestamp() != nil
	}
	children, options := view.MetadataList(view.ResourceKind), []client.ListOption{client.InNamespace(namespace), client.HasLabels{graftv1alpha1.SetLabel}}
	if err := r.Client.List(ctx, children, options...); err != nil ||
		!slices.ContainsFunc(children.Items, func(child metav1.PartialObjectMetadata) bool { return isOrphan(&child) }) {
		return nil, err
	}
	whole, err := r.ListResources(ctx, options...)
	for _, child := range whole {
		if isOrphan(child) {
			orphans = append(orphans, view.Subject{MR: child})
		}
	}
	return orphans, err
}
