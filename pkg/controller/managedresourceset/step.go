package managedresourceset

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/pkg/rollout"
)

// step is what one pass does to the children of selected Targets.
type step struct {
	now    time.Time
	inputs string
	// obstacle says why there is no revision to roll out. The children are then only repaired.
	obstacle error
	history  []graftv1alpha1.RevisionRecord
	past     rollout.Past
	members  []rollout.Member
	decision rollout.Decision
	writes   []write
}

// write creates a child, or updates it if it has a resourceVersion.
type write struct {
	target string
	child  *resourcesv1alpha1.ManagedResource
}

func planStep(set *graftv1alpha1.ManagedResourceSet, f fleet, revision revision, revisionErr error, now time.Time) step {
	s := step{now: now, inputs: set.Inputs(revision.secretVersions, f.selected), obstacle: revisionErr, history: set.Status.Revisions}
	if f.invalid != nil {
		s.obstacle = &source.Problem{Reason: graftv1alpha1.ReasonInvalidSpec, Err: f.invalid}
	}
	spec := rolloutOf(set)
	if s.obstacle == nil {
		s.history = rollout.Record(set, revision.RevisionRecord, revisionsInUse(set, f), now)
	} else {
		spec.Paused = true
	}
	current := s.current()
	repairs := make([]*resourcesv1alpha1.ManagedResource, len(f.seats))
	for i, seat := range f.seats {
		if seat.child != nil && seat.refusal == nil {
			repairs[i] = s.repaired(set, seat)
		}
		s.members = append(s.members, seat.member(current, cmp.Or(repairs[i], seat.child)))
	}
	s.past = rollout.Past{Stable: current.Hash == set.Status.StableRevision, Stages: set.Status.Stages}
	s.decision = rollout.Decide(spec, s.members, s.past, now)

	started, rechecked := sets.New(s.decision.Start...), sets.New(s.decision.Recheck...)
	stable, hasStable := s.find(set.Status.StableRevision)
	for i, seat := range f.seats {
		var child *resourcesv1alpha1.ManagedResource
		switch position := s.members[i].Position; {
		case started.Has(i):
			child = s.moved(set, seat, current)
		case position == rollout.Absent && hasStable && !spec.Paused:
			// A new cluster does not stay empty for as long as a rollout is halted.
			child = s.moved(set, seat, stable)
		case position == rollout.Leaving && keeps(set.Spec.Template.Spec) && !keeps(seat.child.Spec):
			child = seat.child.DeepCopy()
			child.Spec.KeepObjects = new(true)
		case position != rollout.Absent && position <= rollout.Current:
			child = repairs[i]
		}
		if child == nil && rechecked.Has(i) {
			child = rollout.Recheck(seat.child, now)
		}
		if child != nil {
			s.writes = append(s.writes, write{seat.target.Name, child})
		}
	}
	return s
}

func revisionsInUse(set *graftv1alpha1.ManagedResourceSet, f fleet) sets.Set[string] {
	inUse := sets.New(set.Status.StableRevision)
	for _, seat := range f.seats {
		if seat.child != nil {
			inUse.Insert(seat.child.Annotations[graftv1alpha1.Revision])
		}
	}
	return inUse
}

func (s step) current() graftv1alpha1.RevisionRecord {
	if len(s.history) == 0 {
		return graftv1alpha1.RevisionRecord{}
	}
	return s.history[len(s.history)-1]
}

func (s step) find(hash string) (graftv1alpha1.RevisionRecord, bool) {
	i := slices.IndexFunc(s.history, func(r graftv1alpha1.RevisionRecord) bool { return r.Hash == hash })
	if i < 0 {
		return graftv1alpha1.RevisionRecord{}, false
	}
	return s.history[i], true
}

// member takes the health from the child as it is once repaired, so that a repair is no missed deadline.
func (s seat) member(current graftv1alpha1.RevisionRecord, repaired *resourcesv1alpha1.ManagedResource) rollout.Member {
	if s.refusal != nil {
		return rollout.Member{Stage: s.stage, Position: rollout.Refused, Health: rollout.Health{Reason: s.refusal.Reason, Message: s.refusal.Message}}
	}
	if s.child == nil {
		return rollout.Member{Stage: s.stage, Position: rollout.Absent}
	}
	member := rollout.Member{Stage: s.stage, Position: rollout.Current, Health: rollout.Assess(repaired)}
	values, _ := rollout.Values(current.Template, s.target) // Only a template that passed checkTemplate is in the history.
	switch {
	case s.child.DeletionTimestamp != nil:
		member.Position = rollout.Leaving
	case s.child.Annotations[graftv1alpha1.Revision] != current.Hash:
		member.Position = rollout.OldRevision
	case s.child.Annotations[graftv1alpha1.Values] != values:
		member.Position = rollout.OldValues
	}
	return member
}

// moved returns a seat's child at a revision, with its Target's values.
func (s step) moved(set *graftv1alpha1.ManagedResourceSet, seat seat, to graftv1alpha1.RevisionRecord) *resourcesv1alpha1.ManagedResource {
	child, err := rollout.Child(set, seat.target, to)
	if err != nil {
		return nil // Only a template that passed checkTemplate is in the history.
	}
	rollout.MarkUpdated(child, s.now)
	if seat.child == nil {
		return child
	}
	previous, _ := s.find(seat.child.Annotations[graftv1alpha1.Revision])
	return rollout.Merge(seat.child, child, previous.Template.Metadata)
}

// repaired returns a seat's child as its own revision and values have it, or nil if it is so already.
func (s step) repaired(set *graftv1alpha1.ManagedResourceSet, seat seat) *resourcesv1alpha1.ManagedResource {
	live := seat.child
	wanted := &resourcesv1alpha1.ManagedResource{ObjectMeta: rollout.OwnedBy(set, live.Name), Spec: live.Spec}
	wanted.Spec.KeepObjects = set.Spec.Template.Spec.KeepObjects
	if revision, known := s.find(live.Annotations[graftv1alpha1.Revision]); known {
		wanted = rollout.ChildWithValues(set, seat.target, revision, live.Annotations[graftv1alpha1.Values])
		rollout.KeepRecheck(wanted, live)
	}
	sameSpec := equality.Semantic.DeepEqual(live.Spec, wanted.Spec)
	if sameSpec && metav1.IsControlledBy(live, set) && contains(live.Labels, wanted.Labels) && contains(live.Annotations, wanted.Annotations) {
		return nil
	}
	child := rollout.Merge(live, wanted, graftv1alpha1.TemplateMetadata{})
	child.Status = live.Status
	if !sameSpec {
		child = rollout.RecheckRepair(child, live, s.now)
	}
	return child
}

func contains(all, some map[string]string) bool {
	for key, value := range some {
		if actual, found := all[key]; !found || actual != value {
			return false
		}
	}
	return true
}

// stableRevision moves on only once some Target has shown the current revision to work.
func (s step) stableRevision(previous string, total graftv1alpha1.Counts) string {
	if s.decision.Complete && total.Done > 0 {
		return cmp.Or(s.current().Hash, previous)
	}
	return previous
}
