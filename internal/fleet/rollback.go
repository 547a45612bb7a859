package fleet

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/status"
)

const maxRollbackMessage = 300

// halt is what keeps a failed rollout with onFailure Rollback from going back.
type halt struct {
	// why it does not, or "".
	why string
	// isUndecided says that it may yet: the failures are being looked into. next is when time alone moves that on.
	isUndecided bool
	next        time.Time
}

// WayBack is the step from a revision that a cluster may have had to the stable one.
type WayBack struct {
	Target   string
	From, To Rendering
	// RunsHooks says that the hooks of From have been run.
	RunsHooks bool
}

// Rendering is a revision as one Target gets it.
type Rendering struct {
	Revision    graftv1alpha1.RevisionRecord
	Differences render.Differences
}

// Key covers all that the harm of a WayBack depends on.
func (w WayBack) Key() string {
	return status.Digest(fmt.Sprint(w.RunsHooks), w.From.Revision.Hash, w.From.Differences.Values, w.From.Differences.Patches,
		w.To.Revision.Hash, w.To.Differences.Values, w.To.Differences.Patches)
}

// RetryMark returns the value of the annotation Retry that takes a rollback back.
func RetryMark(rollback *graftv1alpha1.Rollback) string {
	return rollback.Time.UTC().Format(time.RFC3339)
}

// MayReturnTo returns the stable revision of a Set that has gone back to it, or may.
func MayReturnTo(set *graftv1alpha1.ManagedResourceSet) (graftv1alpha1.RevisionRecord, bool) {
	stable, found := RevisionOf(set, set.Status.StableRevision)
	return stable, found && (set.Status.Rollback != nil || RolloutOf(set).OnFailure == graftv1alpha1.OnFailureRollback)
}

// standingRollback returns that of the status, unless a newer revision or a retry has ended it.
func (p *Plan) standingRollback() *graftv1alpha1.Rollback {
	stored := p.Set.Status
	if stored.Rollback == nil || stored.RejectedRevision != p.newest().Hash || p.stable().Hash == "" ||
		p.Set.Annotations[graftv1alpha1.Retry] == RetryMark(stored.Rollback) {
		return nil
	}
	return stored.Rollback
}

// rollsBack rejects the newest revision if it has failed, and going back does good and no harm.
func (p *Plan) rollsBack() bool {
	if !p.decision.Halted || RolloutOf(p.Set).OnFailure != graftv1alpha1.OnFailureRollback || p.past.Stable || p.Obstacle != nil {
		return false
	}
	if p.halt.why = p.forbidsRollback(); p.halt.why != "" {
		return false
	}
	suspects := p.suspects()
	if len(suspects) <= int(RolloutOf(p.Set).MaxFailures) {
		p.halt.why = "it would do no good while Targets are only unreachable, suspended, or waiting for something else"
		return false
	}
	if p.halt.why = p.findHarm(); p.halt.why != "" {
		return false
	}
	p.halt.isUndecided = true
	if len(p.Uninspected) > 0 {
		return false
	}
	convicted := p.convict(suspects)
	if len(convicted) <= int(RolloutOf(p.Set).MaxFailures) {
		return false
	}
	for i := range p.wanted {
		p.wanted[i].suspected = false
	}
	p.halt, p.rollback = halt{}, &graftv1alpha1.Rollback{
		Time: metav1.NewTime(p.Now.Truncate(time.Second)), ToRevision: p.stable().Hash,
		Message: source.Truncate(describe(p.failure(convicted[0])), maxRollbackMessage),
	}
	return true
}

// forbidsRollback gives the reasons that need no look at a manifest.
func (p *Plan) forbidsRollback() string {
	switch {
	case p.stable().Hash == "":
		return "there is no stable revision"
	case RolloutOf(p.Set).Paused:
		return "spec.rollout.paused is set"
	}
	for _, at := range p.onTrial() {
		if needsMarkers(at.child) {
			return fmt.Sprintf("Target %s is served by an older graft, which would delete the claims that the revision added", at.target.Name)
		}
		tried, missing := p.triedBy(at.child)
		if missing > 0 {
			return fmt.Sprintf("Target %s may have had revision %d, which is no longer in the history", at.target.Name, missing)
		}
		for _, revision := range tried {
			if revision.Template.Metadata.Annotations[graftv1alpha1.Irreversible] == "true" {
				return fmt.Sprintf("revision %d has the annotation %s", revision.Number, graftv1alpha1.Irreversible)
			}
		}
	}
	return ""
}

// findHarm returns the first that is known, and else notes the ways back that have yet to be inspected.
func (p *Plan) findHarm() string {
	for _, at := range p.onTrial() {
		tried, _ := p.triedBy(at.child)
		for _, revision := range tried {
			way := p.wayBack(at, revision)
			if harm, isKnown := p.Harms[way.Key()]; !isKnown {
				p.Uninspected = append(p.Uninspected, way)
			} else if harm != "" {
				p.Uninspected = nil
				return fmt.Sprintf("on Target %s, revision %d %s", at.target.Name, revision.Number, harm)
			}
		}
	}
	return ""
}

func (p *Plan) wayBack(at placement, from graftv1alpha1.RevisionRecord) WayBack {
	rendering := func(revision graftv1alpha1.RevisionRecord) Rendering {
		if at.child.Annotations[graftv1alpha1.Revision] == revision.Hash {
			return Rendering{revision, render.DifferencesOf(at.child)}
		}
		return Rendering{revision, render.DifferencesFor(revision.Template, revision.Patches, at.target)}
	}
	policies, _ := p.Policies.ForResource(from.Template.Metadata.Annotations) // Only a valid template is in the history.
	return WayBack{
		Target: at.target.Name, From: rendering(from), To: rendering(p.stable()),
		RunsHooks: policies.RunHooks || hooks.RunOf(&at.child.Status).State != "", // A shard has flags of its own.
	}
}

// onTrial returns the placements whose child is at another revision than the stable one.
func (p *Plan) onTrial() []placement {
	return slices.DeleteFunc(slices.Clone(p.wanted), func(at placement) bool {
		return at.refusal != nil || at.child == nil || at.child.DeletionTimestamp != nil || at.child.Annotations[graftv1alpha1.Revision] == p.stable().Hash
	})
}

func (p *Plan) isAtRejected(child *resourcesv1alpha1.ManagedResource) bool {
	return p.rollback != nil && child.Annotations[graftv1alpha1.Revision] == p.newest().Hash
}

// returns reports whether a child goes back past the gates. One whose Target has new values or patches does not: they would get past too.
func (p *Plan) returns(at placement) bool {
	if at.child == nil || !p.isAtRejected(at.child) {
		return false
	}
	wayBack, isNoted := at.child.Annotations[graftv1alpha1.WayBack]
	return hasDifferences(at.child, p.differences(p.newest(), at.target, at.child)) && (!isNoted || wayBack == p.wayBackOf(at.target))
}

// DescribeRollback says what was rolled back and why, and what to do. It is for a plan that has a rollback.
func (p *Plan) DescribeRollback() string {
	return fmt.Sprintf("revision %d was rolled back to revision %d at %s; apply a fix, or run 'graft rollout retry %s -n %s'. %s",
		p.newest().Number, p.current().Number, RetryMark(p.rollback), p.Set.Name, p.Set.Namespace, p.rollback.Message)
}
