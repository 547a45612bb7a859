package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/rollout"
)

// observe says how far a selected Target is, and notes the repair that its child needs.
func (p *Plan) observe(at *placement) rollout.Member {
	problem := cmp.Or(p.secretValuesAt(p.current(), at.target).Problem, p.unlent(at.target))
	switch {
	case at.refusal != nil:
		return refused(at.refusal)
	case at.child == nil && problem != nil:
		return refused(problem)
	case at.child == nil:
		return rollout.Member{Position: rollout.Absent}
	case at.child.DeletionTimestamp != nil:
		return rollout.Member{Position: rollout.Leaving, Health: rollout.Assess(at.child)}
	}
	at.repaired, at.read = p.repaired(*at), status.Of(at.child)
	member := rollout.Member{Position: rollout.Current, Health: p.health(at)}
	switch {
	case problem != nil:
		return refused(problem) // Its child stays as it is, and is still repaired.
	case at.child.Annotations[graftv1alpha1.Revision] != p.current().Hash:
		member.Position = rollout.OldRevision
	case !hasDifferences(at.child, p.differences(p.current(), at.target, at.child)):
		member.Position = rollout.OldValues
	}
	return member
}

// unlent keeps content from a borrowed Target whose lender's windows cannot be known. It would be applied once it is lent, in a freeze too.
func (p *Plan) unlent(target *graftv1alpha1.Target) *graftv1alpha1.Failure {
	from, borrows := target.Lender()
	if !borrows || p.Gates.Lenders[target.Name] != nil {
		return nil
	}
	return &graftv1alpha1.Failure{Target: target.Name, Reason: graftv1alpha1.ReasonNotLent,
		Message: fmt.Sprintf("no Target %s lends its cluster to this namespace; ask its owners to add %s to its spec.tenants", from, target.Namespace)}
}

func refused(why *graftv1alpha1.Failure) rollout.Member {
	return rollout.Member{Position: rollout.Refused, Health: rollout.Health{Reason: why.Reason, Message: why.Message}}
}

// health gives a child whose inputs have just changed, by a repair or by hand, a new deadline to report on them.
func (p *Plan) health(at *placement) rollout.Health {
	live, health := at.child, rollout.Assess(at.child)
	isPending := at.read.Phase == status.Pending
	if !isPending && at.repaired == nil {
		return health
	}
	switch since, isAwaited := awaitedSince(live); {
	case isPending && at.repaired == nil && isAwaited && since.Equal(suspectedAt(live)):
		health.Since = rollout.UpdatedAt(live) // Being asked whether it still fails gives it no more time.
	case isAwaited && isPending && since.After(health.Since):
		health.Since = since
	case isAwaited:
		// That includes a repair which an admission webhook undoes each time.
	case at.repaired != nil && changesInputs(live, at.repaired):
		at.repaired, health = p.awaiting(live, at.repaired), rollout.Health{Since: p.Now, Reason: resourcesv1alpha1.ReasonChecksPending}
	case isPending && (status.Echoes(live) || isRestored(live)):
		at.repaired, health.Since = p.awaiting(live, cmp.Or(at.repaired, live).DeepCopy()), p.Now
	}
	return health
}

// IsOverdue reports whether a child has had its Set's newest revision for a whole deadline, and is not done.
func IsOverdue(set *graftv1alpha1.ManagedResourceSet, child *resourcesv1alpha1.ManagedResource, now time.Time) bool {
	health := rollout.Assess(child)
	if since, isAwaited := awaitedSince(child); isAwaited && since.After(health.Since) {
		health.Since = since
	}
	return child.Annotations[graftv1alpha1.Revision] == set.Status.Revision && !health.Done && !now.Before(rollout.Deadline(RolloutOf(set), health.Since))
}

// isRestored reports whether a child was given its content well before it was created.
func isRestored(child *resourcesv1alpha1.ManagedResource) bool {
	return rollout.UpdatedAt(child).Add(time.Minute).Before(child.CreationTimestamp.Time)
}

func changesInputs(live, next *resourcesv1alpha1.ManagedResource) bool {
	return !equality.Semantic.DeepEqual(live.Spec, next.Spec) || status.InputsOf(live, nil) != status.InputsOf(next, nil)
}

// awaiting notes on the next version of a child that, from now on, the live one's status is outdated.
func (p *Plan) awaiting(live, next *resourcesv1alpha1.ManagedResource) *resourcesv1alpha1.ManagedResource {
	metav1.SetMetaDataLabel(&next.ObjectMeta, graftv1alpha1.AwaitedLabel, fmt.Sprint(p.Now.Unix(), ".", reportID(live)))
	return next
}

// awaitedSince returns the time that awaiting noted, unless the child has reported since.
func awaitedSince(child *resourcesv1alpha1.ManagedResource) (time.Time, bool) {
	digits, report, _ := strings.Cut(child.Labels[graftv1alpha1.AwaitedLabel], ".")
	seconds, err := strconv.ParseInt(digits, 10, 64)
	return time.Unix(seconds, 0), err == nil && report == reportID(child)
}

func reportID(child *resourcesv1alpha1.ManagedResource) string {
	return status.Digest(string(child.UID), strconv.FormatInt(child.Status.ObservedGeneration, 10), status.Echoed(child).Resource)
}

// promoted returns the child that a Create or a Promote writes.
func (p *Plan) promoted(a Action) *resourcesv1alpha1.ManagedResource {
	differences := p.differences(a.revision, a.Target, a.Live)
	child := rollout.ChildWithValues(p.Set, a.Target, a.revision, differences[graftv1alpha1.Values])
	maps.Copy(child.Annotations, differences)
	maps.Copy(child.Annotations, p.trialMarks(a))
	rollout.MarkUpdated(child, p.Now)
	p.noteSelector(child, a.Target)
	if a.Live == nil || !needsMarkers(a.Live) {
		child.Spec.Equivalences = slices.DeleteFunc(child.Spec.Equivalences, isMarker)
	}
	if a.Live == nil {
		return child
	}
	previous, _ := find(p.history, a.Live.Annotations[graftv1alpha1.Revision])
	// A confirmation or a check was for the content that the child had, which may come back.
	live := without(a.Live, protectKey, graftv1alpha1.Removal, graftv1alpha1.ConfirmDeletion, graftv1alpha1.CheckRequested, graftv1alpha1.Suspected)
	child = rollout.Merge(without(live, slices.Concat(differenceKeys, trialKeys)...), child, previous.Template.Metadata)
	markRepatched(child, a.Live)
	return p.awaiting(a.Live, child)
}

// repaired returns a child as its own revision and values have it, or nil if it is so already.
func (p *Plan) repaired(at placement) *resourcesv1alpha1.ManagedResource {
	live := at.child
	wanted := &resourcesv1alpha1.ManagedResource{ObjectMeta: rollout.OwnedBy(p.Set, live.Name), Spec: live.Spec}
	safeguards := TemplateOf(p.Set, graftv1alpha1.RevisionRecord{})
	wanted.Spec.KeepObjects, wanted.Annotations = safeguards.Spec.KeepObjects, safeguards.Metadata.Annotations
	if revision, known := find(p.history, live.Annotations[graftv1alpha1.Revision]); known && at.target != nil {
		wanted = rollout.ChildWithValues(p.Set, at.target, revision, live.Annotations[graftv1alpha1.Values])
		keepMarkers(wanted, live)
	}
	p.noteSelector(wanted, at.target)
	if equality.Semantic.DeepEqual(live.Spec, wanted.Spec) && metav1.IsControlledBy(live, p.Set) &&
		contains(live.Labels, wanted.Labels) && contains(live.Annotations, wanted.Annotations) &&
		live.Annotations[protectKey] == wanted.Annotations[protectKey] && live.Annotations[graftv1alpha1.Removal] == wanted.Annotations[graftv1alpha1.Removal] {
		return nil
	}
	return rollout.Merge(without(live, protectKey, graftv1alpha1.Removal), wanted, graftv1alpha1.TemplateMetadata{})
}

// without returns a child's metadata without some annotations.
func without(child *resourcesv1alpha1.ManagedResource, keys ...string) *resourcesv1alpha1.ManagedResource {
	rest := &resourcesv1alpha1.ManagedResource{ObjectMeta: child.ObjectMeta}
	rest.Annotations = maps.Clone(child.Annotations)
	maps.DeleteFunc(rest.Annotations, func(key, _ string) bool { return slices.Contains(keys, key) })
	return rest
}

// AppliedRevision returns the hash of a child's revision, or "" if it is ignored or suspended and has never applied that.
func AppliedRevision(child *resourcesv1alpha1.ManagedResource) string {
	if child.Status.ObservedGeneration != child.Generation && isStopped(child) {
		return ""
	}
	return child.Annotations[graftv1alpha1.Revision]
}

func isStopped(child *resourcesv1alpha1.ManagedResource) bool {
	phase := status.Of(child).Phase
	return phase == status.Ignored || phase == status.Suspended
}

// needsMarkers reports whether a child is served by a graft that echoes no inputs. Its
// verdicts tell only the generation, so an entry of spec.equivalences has to move that.
func needsMarkers(child *resourcesv1alpha1.ManagedResource) bool {
	return len(child.Status.Conditions) > 0 && !status.Echoes(child)
}

func isMarker(kinds []metav1.GroupKind) bool {
	return len(kinds) == 1 && kinds[0].Group == graftv1alpha1.GroupVersion.Group
}

// keepMarkers leaves the markers that a child has until its next promotion: taking them off would be a write for nothing.
func keepMarkers(wanted, live *resourcesv1alpha1.ManagedResource) {
	if needsMarkers(live) {
		rollout.KeepRecheck(wanted, live)
		return
	}
	wanted.Spec.Equivalences = slices.DeleteFunc(wanted.Spec.Equivalences, isMarker)
	for _, kinds := range live.Spec.Equivalences {
		if isMarker(kinds) {
			wanted.Spec.Equivalences = append(wanted.Spec.Equivalences, kinds)
		}
	}
}

func contains(all, some map[string]string) bool {
	for key, value := range some {
		if actual, found := all[key]; !found || actual != value {
			return false
		}
	}
	return true
}
