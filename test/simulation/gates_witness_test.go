package simulation

import (
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/pkg/rollout"
)

// gateWitness is the part of the witness that knows of approvals, windows and rollbacks.
type gateWitness struct {
	// atRead is how things really stood when each Set's latest pass made its plan.
	atRead [sets]moment
	// asked is what each request was about when a status first showed it, by its id.
	asked     map[string]question
	everAsked []graftv1alpha1.ApprovalSpec
	// rejected is the revision that each Set has rolled back, until a retry or another revision.
	rejected [sets]string
	// returned is the revision that a rollback has given to a child, while it has that. It goes by name, which outlasts a dump.
	returned map[string]string
	// failing is when each content was first and last found unhealthy on a Target.
	failing map[trial][2]time.Time
}

type moment struct {
	gates   *fleet.Gates
	now     time.Time
	version int
	// stored is the Set's status, which the pass may have written since.
	stored *graftv1alpha1.ManagedResourceSetStatus
}

type question struct {
	set             types.UID
	stage, revision string
	values          map[types.UID]string
	// version is that of the world when it was drawn up.
	version int
}

type trial struct {
	s, t    int
	content content
}

func (w *world) noteGates(s int, newest string) {
	w.atRead[s] = moment{w.gates, w.now, w.version, &w.sets[s].Status}
	if w.rejected[s] != newest {
		w.rejected[s] = ""
	}
}

func (w *world) noteFailure(of trial) {
	span, found := w.failing[of]
	if !found {
		span[0] = w.now
	}
	w.failing[of] = [2]time.Time{span[0], w.now}
}

// isFrozen reports whether a Target was outside its windows when a Set's pass made its plan.
func (w *world) isFrozen(s int, target *graftv1alpha1.Target) bool {
	at, hasAllow, isAllowed := w.atRead[s], false, false
	for _, window := range at.gates.Windows {
		spec := window.Spec
		if only := spec.SetSelector.MatchLabels["set"]; only != "" && only != setNames[s] || !matches(spec.TargetSelector, target) {
			continue
		}
		lasts := !at.now.Before(spec.From.Time) && (spec.Until == nil || at.now.Before(spec.Until.Time))
		if spec.Type == graftv1alpha1.WindowAllow {
			hasAllow, isAllowed = true, isAllowed || lasts
		} else if lasts {
			return true
		}
	}
	return hasAllow && !isAllowed
}

func stageNameOf(set *graftv1alpha1.ManagedResourceSet, target *graftv1alpha1.Target) string {
	if i := stageOf(set, target); i >= 0 {
		return set.Spec.Rollout.Stages[i].Name
	}
	return graftv1alpha1.LastStage
}

// approvalsOf returns the Approvals by which someone has agreed to this very revision and these values on a Target.
func (w *world) approvalsOf(s int, target *graftv1alpha1.Target, hash, values string) (found []graftv1alpha1.ApprovalSpec) {
	set, stage := w.read[s], stageNameOf(w.read[s], target)
	for _, shown := range set.Status.Stages {
		if shown.Request == nil {
			continue
		}
		asked := w.asked[shown.Request.ID]
		if agreed, isMember := asked.values[target.UID]; asked.set != set.UID || asked.stage != stage || asked.revision != hash || !isMember || agreed != values {
			continue
		}
		for _, a := range w.atRead[s].gates.Approvals {
			made, _ := strconv.Atoi(a.ResourceVersion) // It is the world's version.
			if a.Spec.Set == set.Name && a.Spec.Stage == stage && a.Spec.Revision == hash && (a.Spec.Request == shown.Request.ID || a.Spec.Request == "" && made > asked.version) {
				found = append(found, a.Spec)
			}
		}
	}
	return found
}

// checkGates is called for a child that has been given a revision or values.
func (w *world) checkGates(s int, action fleet.Action) {
	set, stored, name := w.read[s], w.atRead[s].stored, action.Child.Name
	hash, values := action.Child.Annotations[graftv1alpha1.Revision], action.Child.Annotations[graftv1alpha1.Values]
	if hash == w.rejected[s] {
		w.fail("%s got the rejected revision again", name)
	}
	if live := action.Live; live == nil {
		delete(w.returned, name)
	} else if live.Annotations[graftv1alpha1.Revision] != hash {
		if delete(w.returned, name); stored.Rollback != nil && hash == stored.StableRevision {
			w.returned[name] = hash
			if live.Annotations[graftv1alpha1.Revision] == stored.RejectedRevision && live.Annotations[graftv1alpha1.Values] == values {
				w.counts[returns]++
				return
			}
		}
	}
	approvals := w.approvalsOf(s, action.Target, hash, values)
	if stage := stageOf(set, action.Target); stage >= 0 && set.Spec.Rollout.Stages[stage].Approval {
		if w.counts[approved]++; len(approvals) == 0 {
			w.fail("%s got new content without an approval", name)
		}
	}
	if w.isFrozen(s, action.Target) {
		if w.counts[windowsIgnored]++; !slices.ContainsFunc(approvals, func(a graftv1alpha1.ApprovalSpec) bool { return a.IgnoreWindows }) {
			w.fail("%s got new content outside its windows", name)
		}
	}
}

// checkThawed is called when a Set lets a child delete objects.
func (w *world) checkThawed(s int, action fleet.Action) {
	if action.Target != nil && w.isFrozen(s, action.Target) {
		w.fail("%s was told to delete in a freeze", action.Live.Name)
	}
}

// isBack reports whether a child has what a rollback gave it.
func (w *world) isBack(c *child) bool {
	return w.returned[c.Name] == c.Annotations[graftv1alpha1.Revision] && c.DeletionTimestamp == nil
}

// noteRequests is called for a status that is being stored.
func (w *world) noteRequests(s int, plan *fleet.Plan, next graftv1alpha1.ManagedResourceSetStatus) {
	set := w.read[s]
	for _, stage := range next.Stages {
		if stage.Request == nil || w.asked[stage.Request.ID].set != "" {
			continue
		}
		asked := question{set.UID, stage.Name, stage.Request.Revision, map[types.UID]string{}, w.atRead[s].version}
		for i := range plan.Targets {
			if target := &plan.Targets[i]; selects(set, target) && stageNameOf(set, target) == stage.Name {
				asked.values[target.UID], _ = rollout.Values(set.Spec.Template, target)
			}
		}
		w.asked[stage.Request.ID] = asked
		w.everAsked = append(w.everAsked, graftv1alpha1.ApprovalSpec{Set: set.Name, Stage: stage.Name, Revision: asked.revision, Request: stage.Request.ID})
	}
}

// checkRollback is called for a status that is being stored.
func (w *world) checkRollback(s int, plan *fleet.Plan, next graftv1alpha1.ManagedResourceSetStatus) {
	set, before := w.read[s], w.atRead[s].stored.Rollback
	if w.atRead[s].stored = &next; next.Rollback == nil || before != nil && *before == *next.Rollback {
		return
	}
	w.counts[rollbacks]++
	w.rejected[s] = next.RejectedRevision
	rejected, failed := w.secrets[plan.Revision.Template.Spec.SecretRefs[0].Name], int32(0)
	for t := range targets {
		if span := w.failing[trial{s, t, rejected}]; span[1].Sub(span[0]) >= deadline {
			failed++
		}
	}
	switch {
	case set.Spec.Rollout.OnFailure != graftv1alpha1.OnFailureRollback:
		w.fail("Set %s was rolled back although it is to halt", set.Name)
	case failed <= set.Spec.Rollout.MaxFailures:
		w.fail("Set %s was rolled back for no fault of its revision", set.Name)
	case rejected.migrates:
		w.fail("Set %s was rolled back across a migration", set.Name)
	}
}
