package simulation

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/rollout"
)

// witness remembers what people have asked for and what has really run. Its rules are
// written from the manual, and ask none of graft's decisions.
type witness struct {
	gateWitness

	// read is each Set as its latest pass found it, and byAccident whether a CRD was being deleted then.
	read       [sets]*graftv1alpha1.ManagedResourceSet
	byAccident [sets]bool
	// ordered are the children whose objects someone has wanted deleted.
	ordered map[types.UID]bool
	// confirmed are the holds that someone has confirmed and that the status has shown ever since.
	confirmed [sets]map[graftv1alpha1.Hold]bool
	// pruneConfirmed is the version of the world at the last confirmation of a prune.
	pruneConfirmed [sets]int
	// revised is the version at which each revision last became the current one.
	revised map[string]int
	// healthy is the present run of health on each Target, and soaked the longest one of each content.
	healthy [sets][targets]run
	soaked  [sets][targets]map[string]time.Duration

	counts counts
}

type run struct {
	data  string
	since time.Time
}

// counts show that the histories get to where the rules matter.
type counts map[string]int

const (
	deletes        = "deletes"
	promotions     = "promotions"
	relays         = "relayed confirmations"
	confirmations  = "confirmations"
	approved       = "approved promotions"
	windowsIgnored = "promotions that ignore windows"
	rollbacks      = "rollbacks"
	returns        = "returns"
	claimsSpared   = "claims that a rollback released"
)

// violation ends a history.
type violation string

func (w *world) fail(format string, args ...any) { panic(violation(fmt.Sprintf(format, args...))) }

func matches(selector metav1.LabelSelector, target *graftv1alpha1.Target) bool {
	for key, value := range selector.MatchLabels {
		if target.Labels[key] != value {
			return false
		}
	}
	return true
}

func selects(set *graftv1alpha1.ManagedResourceSet, target *graftv1alpha1.Target) bool {
	return set != nil && target != nil && set.DeletionTimestamp == nil && target.DeletionTimestamp == nil && matches(set.Spec.TargetSelector, target)
}

// isWanted reports whether a Set's newest content has an object on a Target, or the other Set's child has recorded it.
// A Set wants nothing of the child that it has taken back.
func (w *world) isWanted(asker *child, by, t int, id inventory.ID) bool {
	if other := w.children[1-by][t]; other != nil && other.DeletionTimestamp == nil {
		if entry, found := other.entries[id]; found && entry.Wanted() {
			return true
		}
	}
	for s, set := range w.sets {
		if selects(set, w.targets[t]) && w.newest(s).has(s, id) && (s != by || !w.isBack(asker)) {
			return true
		}
	}
	return false
}

func (w *world) noteRead(s int) { w.read[s], w.byAccident[s] = w.sets[s], w.definitionIsTerminating() }

// noteOrder judges the Set that a pass has read, and the Target as it is when the pass acts.
func (w *world) noteOrder(s, t int) {
	set, target, c := w.read[s], w.targets[t], w.children[s][t]
	if c == nil || w.byAccident[s] || keeps(set.Spec.Template.Spec) {
		return
	}
	cause, name := graftv1alpha1.HoldDeletion, ""
	if set.DeletionTimestamp == nil {
		if target == nil || selects(set, target) {
			return
		}
		policy, isPaused := string(set.Spec.WhenDeselected), set.Spec.Rollout.Paused
		if order := target.Annotations[graftv1alpha1.OnRemoval]; order != "" && target.DeletionTimestamp != nil {
			policy, isPaused = order, false
		}
		if cause, name = graftv1alpha1.HoldDeselection, target.Name; policy != "Delete" || isPaused {
			return
		}
	}
	if set.Spec.Template.Metadata.Annotations[protectKey] == "" || w.confirmed[s][graftv1alpha1.Hold{Cause: cause, Target: name}] {
		w.ordered[c.UID] = true
	}
}

func (w *world) noteConfirmation(s int, hold graftv1alpha1.Hold) {
	w.counts[confirmations]++
	w.confirmed[s][graftv1alpha1.Hold{Cause: hold.Cause, Target: hold.Target}] = true
	if hold.Cause == graftv1alpha1.HoldPrune {
		w.pruneConfirmed[s] = w.version
	}
}

func (w *world) checkDelete(by *child, id inventory.ID, wanted bool) {
	w.counts[deletes]++
	switch {
	case wanted:
		w.fail("%s deleted %s, which is wanted", by.Name, id)
	case id.Kind == claimKind && w.isBack(by):
		w.fail("%s deleted a claim in a rollback", by.Name)
	case by.DeletionTimestamp != nil && !w.ordered[by.UID]:
		w.fail("%s deleted %s on no one's order", by.Name, id)
	}
}

func (w *world) noteHealth(s, t int, data string, healthy bool) {
	current := &w.healthy[s][t]
	if !healthy {
		*current = run{}
		return
	}
	if current.data != data {
		*current = run{data, w.now}
	}
	w.soaked[s][t][data] = max(w.soaked[s][t][data], w.now.Sub(current.since))
}

// checkWrite is called for what a pass has written to a child that stays.
func (w *world) checkWrite(s, t int, plan *fleet.Plan, action fleet.Action) {
	set, hash := w.read[s], action.Child.Annotations[graftv1alpha1.Revision]
	if action.Verb != fleet.Create && action.Verb != fleet.Promote {
		if action.Child.Annotations[graftv1alpha1.Values] != action.Live.Annotations[graftv1alpha1.Values] || hash != action.Live.Annotations[graftv1alpha1.Revision] {
			w.fail("a %s gave %s other content", action.Verb, action.Child.Name)
		}
		if action.Child.Annotations[graftv1alpha1.ConfirmDeletion] != action.Live.Annotations[graftv1alpha1.ConfirmDeletion] {
			w.counts[relays]++
			w.checkThawed(s, action)
			if w.pruneConfirmed[s] < w.revised[string(action.Live.UID)] {
				w.fail("%s was told to prune on a confirmation from before its revision", action.Child.Name)
			}
		}
		return
	}
	w.counts[promotions]++
	w.revised[string(w.children[s][t].UID)] = w.revised[hash]
	w.checkGates(s, action)
	stage := stageOf(set, action.Target)
	switch {
	case set.Spec.Rollout.Paused:
		w.fail("%s got new content during a pause", action.Child.Name)
	case hash != set.Status.StableRevision && (action.Live == nil || hash != action.Live.Annotations[graftv1alpha1.Revision]):
		w.checkVouched(s, plan, stage, action.Child.Name+" got a revision")
	}
}

func (w *world) checkStatus(s int, plan *fleet.Plan, next graftv1alpha1.ManagedResourceSetStatus) {
	w.noteRequests(s, plan, next)
	w.checkRollback(s, plan, next)
	set := w.sets[s]
	last := func(history []graftv1alpha1.RevisionRecord) string {
		if len(history) == 0 {
			return ""
		}
		return history[len(history)-1].Hash
	}
	if last(next.Revisions) != last(set.Status.Revisions) {
		w.revised[last(next.Revisions)] = w.version
	}
	if next.StableRevision != set.Status.StableRevision {
		w.checkVouched(s, plan, len(set.Spec.Rollout.Stages), "a revision of Set "+set.Name+" became stable")
	}
	for hold := range w.confirmed[s] {
		if hold.Cause == graftv1alpha1.HoldDeselection && !slices.ContainsFunc(next.Holds, func(h graftv1alpha1.Hold) bool { return h.Cause == hold.Cause && h.Target == hold.Target }) {
			delete(w.confirmed[s], hold)
		}
	}
	if len(next.Conditions) > 0 {
		w.note("Set %s: %s, %s", set.Name, next.Conditions[0].Reason, next.Conditions[0].Message)
	}
}

func stageOf(set *graftv1alpha1.ManagedResourceSet, target *graftv1alpha1.Target) int {
	return slices.IndexFunc(set.Spec.Rollout.Stages, func(stage graftv1alpha1.Stage) bool { return matches(stage.Selector, target) })
}

// checkVouched asks whether the Targets before a stage have really run the revision in health for their soak.
func (w *world) checkVouched(s int, plan *fleet.Plan, before int, what string) {
	set, excused := w.read[s], w.read[s].Spec.Rollout.MaxFailures
	for i := range plan.Targets {
		target := &plan.Targets[i]
		stage := stageOf(set, target)
		if !selects(set, target) || stage < 0 || stage >= before {
			continue
		}
		values, _ := rollout.Values(set.Spec.Template, target)
		soaked, ran := w.soaked[s][slices.Index(targetNames[:], target.Name)][w.secrets[plan.Revision.Template.Spec.SecretRefs[0].Name].String()+values]
		if soak := set.Spec.Rollout.Stages[stage].Soak; !ran || soak != nil && soaked < soak.Duration {
			if excused--; excused < 0 {
				w.fail("%s before its turn: %s has not vouched for it", what, target.Name)
			}
		}
	}
}

// checkEnd is for a world that has come to rest after everything was mended.
func (w *world) checkEnd() {
	for t := range targets {
		for s, set := range w.sets {
			c := w.children[s][t]
			if selects(set, w.targets[t]) != (c != nil) || c != nil && c.DeletionTimestamp != nil {
				w.fail("it does not converge: the child of Set %s on %s should not be as it is", setNames[s], targetNames[t])
			}
			for _, id := range idsOf(s) {
				if o := w.clusters[t].objects[id]; c != nil && w.newest(s).has(s, id) &&
					(o == nil || o.stamp == "" || o.data != dataOf(s, id, w.newest(s).String()+c.Annotations[graftv1alpha1.Values])) {
					w.fail("it does not converge: %s on %s is %v", id, targetNames[t], o)
				}
			}
		}
		for id, o := range w.clusters[t].objects {
			if o.stamp != "" && !w.tracks(0, t, id, o) && !w.tracks(1, t, id, o) {
				w.fail("%s on %s is stamped and untracked", id, targetNames[t])
			}
		}
	}
	for _, set := range w.sets {
		if set != nil && (set.DeletionTimestamp != nil || set.Status.Conditions[0].Status != metav1.ConditionTrue) {
			w.fail("it does not converge: Set %s says %s", set.Name, set.Status.Conditions[0].Message)
		}
	}
}

func (w *world) tracks(s, t int, id inventory.ID, o *object) bool {
	c := w.children[s][t]
	if c == nil {
		return false
	}
	_, found := c.entries[id]
	return found && o.stamp == namespace+"/"+c.Name
}
