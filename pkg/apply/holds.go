package apply

import (
	"slices"

	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

func (p *pass) holdOverLimit(items []*pruneItem) {
	// One that could not be read may be a delete too.
	deletes := slices.DeleteFunc(slices.Clone(items), func(item *pruneItem) bool { return item.Entry.IsHook() || !item.deletable() && item.result.Err == nil })
	if hold, held := p.Owner.LimitPrune(len(deletes), p.entries); held {
		for _, item := range deletes {
			item.postpone(hold)
		}
	}
}

// holdProtected applies the policy protect. What is left to the garbage collector is deleted too, only later.
func (p *pass) holdProtected(items []*pruneItem) {
	if p.Confirmed {
		return
	}
	deletes := slices.DeleteFunc(slices.Clone(items), func(item *pruneItem) bool {
		return !item.deletable() && (item.result.Err != nil || item.result.Verb != plan.Forget || !p.Owner.Collects(item.Dropped))
	})
	containers := slices.DeleteFunc(slices.Clone(deletes), func(item *pruneItem) bool {
		return !plan.IsNamespace(item.Entry.ID) && !plan.IsDefinition(item.Entry.ID)
	})
	for _, item := range deletes {
		emptying := len(p.desired.Objects) == 0 && (!item.Entry.IsHook() || !p.desired.Sequenced())
		hold, held := p.Owner.Protect(item.Entry.ID, item.Live, emptying, p.WayOut)
		for i := 0; !held && i < len(containers); i++ {
			hold, held = p.Owner.ProtectWith(containers[i].Dropped, item.Entry.ID, p.WayOut)
		}
		if held {
			item.postpone(hold)
			item.result.Cause = status.Protected
		}
	}
}

func (p *pass) holdSuspended(items []*pruneItem) {
	for _, item := range items {
		if p.isSuspended(item.Entry.ID) {
			item.result.Err = nil
			item.postpone(suspension)
			item.result.Cause = status.Suspension
		}
	}
}

var suspension = plan.Action{Verb: plan.Suspend, Reason: "is suspended, and is neither applied, repaired nor pruned"}

func (p *pass) isSuspended(id inventory.ID) bool { return p.Suspended != nil && p.Suspended(id) }
