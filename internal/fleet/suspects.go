package fleet

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/rollout"
)

// A missed deadline is no proof against a revision: the cluster may have been out of reach for most of it, or
// graft may have been down, and the last verdict be hours old. So a rollback needs a fault that the revision
// can have caused, for a whole deadline, and a verdict that was asked for after that.

// suspects returns the failed members whose fault may be the revision's.
func (p *Plan) suspects() []int {
	return slices.DeleteFunc(slices.Clone(p.decision.Failed), func(i int) bool {
		at := p.wanted[i]
		if p.members[i].Position != rollout.Current {
			return true
		}
		if asked := suspectedAt(at.child); at.read.Phase == status.Pending && !asked.IsZero() {
			return p.waited(asked) // Without an answer in time, nothing serves the Target.
		}
		return !at.read.BlamesContent()
	})
}

// convict returns the suspects that still failed when asked, and has those asked whose time has come.
func (p *Plan) convict(suspects []int) (convicted []int) {
	for _, i := range suspects {
		at := &p.wanted[i]
		since := failingSince(at.child, p.members[i].Health)
		switch asked := suspectedAt(at.child); {
		case at.read.Phase == status.Pending:
		case asked.After(since):
			convicted = append(convicted, i)
		default:
			at.suspected = p.waited(since)
		}
	}
	return convicted
}

// waited reports whether a deadline has run out since a time, and else notes when it will.
func (p *Plan) waited(since time.Time) bool {
	end := rollout.Deadline(RolloutOf(p.Set), since)
	if p.Now.Before(end) {
		p.halt.next = earliest(p.halt.next, end)
		return false
	}
	return true
}

// failingSince leaves out the time in which a child had another cause, such as an outage.
func failingSince(child *resourcesv1alpha1.ManagedResource, health rollout.Health) time.Time {
	times := []time.Time{
		health.Since,
		child.Status.Condition(graftv1alpha1.CauseCondition).LastUpdateTime.Time,
		child.Status.Condition(resourcesv1alpha1.ResourcesApplied).LastTransitionTime.Time,
	}
	if suspectedAt(child).IsZero() { // It may have got to its content late.
		times = append(times, child.Status.Condition(graftv1alpha1.InputsCondition).LastUpdateTime.Time)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// suspecting returns a child that asks whether it still fails.
func suspecting(live *resourcesv1alpha1.ManagedResource, now time.Time) *resourcesv1alpha1.ManagedResource {
	child := rollout.Recheck(live, now)
	metav1.SetMetaDataAnnotation(&child.ObjectMeta, graftv1alpha1.Suspected, child.Annotations[graftv1alpha1.CheckRequested])
	return child
}

// suspectedAt returns when a child was last asked for a verdict, if suspecting did that, and else zero.
func suspectedAt(child *resourcesv1alpha1.ManagedResource) time.Time {
	if mark := child.Annotations[graftv1alpha1.Suspected]; mark == "" || mark != child.Annotations[graftv1alpha1.CheckRequested] {
		return time.Time{}
	}
	return rollout.RecheckedAt(child)
}
