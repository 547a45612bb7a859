package fleet

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/policy"
	"github.com/graft/graft/pkg/rollout"
)

// Snapshot is all that a plan depends on. Planning changes none of it.
type Snapshot struct {
	Set *graftv1alpha1.ManagedResourceSet
	// Targets are all those of the Set's namespace.
	Targets  []graftv1alpha1.Target
	Children []resourcesv1alpha1.ManagedResource
	// Revision is what rollout.Revise makes of the spec and its Secrets. SecretVersions are those of the Set's InputSecrets.
	Revision       graftv1alpha1.RevisionRecord
	SecretVersions []string
	// SecretValues are by the Target's name. WithoutSecretValues are the hashes of the revisions that are known to use none.
	SecretValues        map[string]SecretValues
	WithoutSecretValues []string
	Gates               Gates
	// Harms answer a Plan's Uninspected, by their Key: why going back would do harm, or "" if it would not.
	Harms map[string]string
	// Obstacle says why there is no Revision to roll out.
	Obstacle *source.Problem
	// BuiltInClass and Policies are the controller's flags.
	BuiltInClass string
	Policies     policy.Policies
	// Lease is the controller's, for the status.
	Lease string
	// NamespaceTerminating and DefinitionTerminating, which is about graft's own CRDs,
	// cost requests. They matter only to a Plan that HasDepartures.
	NamespaceTerminating, DefinitionTerminating bool
	Now                                         time.Time
}

// Verb is what an Action does to a child.
type Verb string

// The verbs.
const (
	Create Verb = "create"
	// Promote gives a child the current revision, and its Target's values, patches and secret values.
	Promote Verb = "promote"
	// Repair restores a child at the revision and the values that it has.
	Repair Verb = "repair"
	// Recheck asks for a new verdict.
	Recheck Verb = "recheck"
	Remove  Verb = "remove"
)

// Action is what happens to the child on one Target.
type Action struct {
	Verb Verb
	// Target is nil for a child whose Target does not exist.
	Target *graftv1alpha1.Target
	// Live is the child as it was seen. It is nil for Create.
	Live *resourcesv1alpha1.ManagedResource
	// Child is to be written. For Remove that comes before the delete, and it may be nil.
	Child *resourcesv1alpha1.ManagedResource
	// Cause is set on a Remove that deletes the objects. The child is marked with it only after
	// its delete, so that no crash leaves a live child that would empty its cluster.
	Cause graftv1alpha1.JournalCause
	// Rollback is set on a Promote that takes a child back from the rejected revision.
	Rollback *graftv1alpha1.Rollback

	// revision is the one that Create or Promote gives.
	revision graftv1alpha1.RevisionRecord
	// inTurn says that the stages allow it now, and consent is that of its Target's stage.
	inTurn  bool
	consent consent
	// returning says that it only undoes what the rejected revision did.
	returning bool
	// liftsHold says that it takes the policy protect off a child that holds a prune.
	liftsHold bool
	// hold is what has to be confirmed first, if anything.
	hold *graftv1alpha1.Hold
}

// TargetName also knows that of a Target that has gone.
func (a Action) TargetName() string {
	if a.Target == nil {
		return a.Live.Labels[graftv1alpha1.TargetLabel]
	}
	return a.Target.Name
}

// Plan is what one pass does. Its Actions are independent of each other.
type Plan struct {
	Actions []Action
	// HasDepartures says that a child is leaving, or is to leave.
	HasDepartures bool
	// Uninspected are the ways back that a rollback needs the Harms of.
	Uninspected []WayBack

	Snapshot

	// ignoresGates is for EndState.
	ignoresGates     bool
	selected         []*graftv1alpha1.Target
	wanted, unwanted []placement
	// history ends with the newest revision.
	history []graftv1alpha1.RevisionRecord
	// rollback is set while the newest revision is rejected. halt says what has kept a failed one from that.
	rollback *graftv1alpha1.Rollback
	halt     halt
	past     rollout.Past
	calendar calendar
	// consents has one entry for each stage, and for the rest.
	consents []consent
	// members has one entry for each of wanted.
	members  []rollout.Member
	decision rollout.Decision
	holds    []graftv1alpha1.Hold
	// token is the result of changeToken, once that is needed.
	token string
	// paused names the deselected Targets that wait for the pause to end.
	paused []string
	// shut are the Targets on which a delete waits for a window.
	shut []*graftv1alpha1.Target
}

// Decide returns the next step of a Set.
func Decide(s Snapshot) *Plan {
	p := &Plan{Snapshot: s, history: safeguarded(s.Set, s.Set.Status.Revisions), calendar: newCalendar(s)}
	if s.Set.DeletionTimestamp != nil {
		p.planDeletion()
		return p
	}
	if err := Validate(s.Set); err != nil {
		p.Obstacle = &source.Problem{Reason: graftv1alpha1.ReasonInvalidSpec, Err: err}
	}
	var err error
	if p.selected, err = s.Set.Select(s.Targets); err == nil { // A broken selector deselects nothing.
		p.wanted, p.unwanted = pairChildren(s, p.selected)
	}
	if p.Obstacle == nil {
		p.history = safeguarded(s.Set, rollout.Record(s.Set, attributed(s.Set, s.Revision), p.revisionsInUse(), s.Now))
	}
	p.rollback = p.standingRollback()
	p.decideTurns()
	if p.rollsBack() {
		p.decideTurns()
	}
	started, rechecked := sets.New(p.decision.Start...), sets.New(p.decision.Recheck...)
	for i, at := range p.wanted {
		p.takeFirst(p.proposals(at, p.members[i].Position, started.Has(i), rechecked.Has(i))...)
	}
	for _, at := range p.unwanted {
		p.planRemoval(at)
	}
	return p
}

// Next is when time alone changes the plan, or zero if it never does.
func (p *Plan) Next() time.Time {
	return earliest(earliest(p.decision.Next, p.calendar.next), p.halt.next)
}

// earliest takes zero for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (p *Plan) decideTurns() {
	stages, _ := stageSelectors(p.Set) // A broken one is the Obstacle.
	p.members = make([]rollout.Member, len(p.wanted))
	for i := range p.wanted {
		at := &p.wanted[i]
		at.stage = stageIndex(at.target, stages)
		p.members[i] = p.observe(at)
		p.members[i].Stage = at.stage
	}
	p.consents = p.findConsents()
	// What a gate keeps back must not count as started.
	spec := RolloutOf(p.Set)
	spec.Paused = p.closedGate(Action{Verb: Promote, inTurn: true}) != open
	for i := range p.wanted {
		switch at, member := &p.wanted[i], &p.members[i]; {
		case member.Position >= rollout.Current || spec.Paused:
		case p.returns(*at):
			member.Position, member.Health = rollout.Current, rollout.Health{Since: p.Now, Message: "it has just been taken back"}
			at.returning = true
		default:
			member.Gated = p.closedGate(p.giving(*at, p.current(), true)) != open
		}
	}
	p.past = rollout.Past{Stable: p.current().Hash == p.Set.Status.StableRevision, Stages: p.Set.Status.Stages}
	p.decision = rollout.Decide(spec, p.members, p.past, p.Now)
	for i := range p.decision.Stages {
		p.decision.Stages[i].Request = p.consents[i].request
	}
}

// giving proposes a revision for a Target.
func (p *Plan) giving(at placement, revision graftv1alpha1.RevisionRecord, inTurn bool) Action {
	action := Action{Verb: Promote, Target: at.target, Live: at.child, revision: revision, inTurn: inTurn, consent: p.consents[at.stage]}
	if at.child == nil {
		action.Verb = Create
	} else if p.isAtRejected(at.child) {
		action.Rollback = p.rollback
	}
	return action
}

// proposals returns what a selected Target's child needs, the most wanted first.
func (p *Plan) proposals(at placement, position rollout.Position, started, rechecked bool) (proposals []Action) {
	propose := func(a Action) {
		a.Target, a.Live = at.target, at.child
		proposals = append(proposals, a)
	}
	switch position {
	case rollout.Absent:
		propose(p.giving(at, p.current(), started))
		// A new cluster does not stay empty for as long as a rollout is halted.
		if stable := p.stable(); stable.Hash != "" && p.secretValuesAt(stable, at.target).Problem == nil {
			propose(p.giving(at, stable, true))
		}
	case rollout.OldRevision, rollout.OldValues:
		propose(p.giving(at, p.current(), started))
	case rollout.Current:
		if at.returning {
			back := p.giving(at, p.current(), true)
			back.returning = true
			propose(back)
		}
	case rollout.Leaving:
		// Whoever deleted it, its objects are wanted here, and its successor adopts them. What an earlier Set ordered stands.
		if !keeps(at.child.Spec) && !hasEarlierOwner(p.Set, at.child) {
			p.HasDepartures = true
			propose(Action{Verb: Repair, Child: keeping(at.child)})
		}
	}
	if at.repaired != nil {
		propose(Action{Verb: Repair, Child: at.repaired, liftsHold: at.read.Cause == status.Protected && unprotects(at.child, at.repaired)})
	} else if relay, isHeld := p.relay(at, position); isHeld {
		propose(relay)
	}
	if rechecked {
		propose(Action{Verb: Recheck, Child: p.awaiting(at.child, rollout.Recheck(at.child, p.Now))})
	} else if at.suspected {
		propose(Action{Verb: Recheck, Child: p.awaiting(at.child, suspecting(at.child, p.Now))})
	}
	return proposals
}

// takeFirst adds the first of the proposals that passes the gates, and notes what those before it wait for.
func (p *Plan) takeFirst(proposals ...Action) {
	for _, action := range proposals {
		closed := p.closedGate(action)
		// A deselection's token is only in the status, so it stays there until the child has its mark.
		if closed == unconfirmed || (closed == open || closed == outsideWindow) && action.hold != nil && action.hold.Cause == graftv1alpha1.HoldDeselection {
			p.noteHold(*action.hold)
		}
		if closed == paused && action.Verb == Remove {
			p.paused = append(p.paused, action.TargetName())
		} else if closed == outsideWindow && action.deletes() {
			p.shut = append(p.shut, action.Target)
		}
		if closed == open {
			if action.givesContent() {
				action.Child = p.promoted(action)
			}
			p.Actions = append(p.Actions, action)
			return
		}
	}
}

func (p *Plan) revisionsInUse() sets.Set[string] {
	inUse := sets.New(p.Set.Status.StableRevision)
	for _, at := range slices.Concat(p.wanted, p.unwanted) {
		if at.child != nil {
			inUse.Insert(at.child.Annotations[graftv1alpha1.Revision])
		}
	}
	return inUse
}

// current is the revision that the Targets are to have: the newest or, while that is rejected, the stable one.
func (p *Plan) current() graftv1alpha1.RevisionRecord {
	if p.rollback != nil {
		return p.stable()
	}
	return p.newest()
}

// stable has no hash if there is none.
func (p *Plan) stable() graftv1alpha1.RevisionRecord {
	stable, _ := find(p.history, p.Set.Status.StableRevision)
	return stable
}

func (p *Plan) newest() graftv1alpha1.RevisionRecord {
	if len(p.history) == 0 {
		return graftv1alpha1.RevisionRecord{}
	}
	return p.history[len(p.history)-1]
}
