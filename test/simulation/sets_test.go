package simulation

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/pkg/rollout"
)

// passSet makes the requests of pkg/controller/managedresourceset, in its order.
func (w *world) passSet(s int) {
	w.run(s, func(next func() bool) {
		w.wake[s] = time.Time{}
		seen := w.cache
		if !next() || w.sets[s] == nil {
			return
		}
		if set := w.sets[s]; set.DeletionTimestamp != nil {
			seen = w.source
		} else if len(set.Finalizers) == 0 {
			w.editSet(s, func(set *graftv1alpha1.ManagedResourceSet) { set.Finalizers = []string{graftv1alpha1.Finalizer} })
		}
		plan := w.planSet(s, seen)
		if w.flaw != sleepsAtGates || !plan.WaitsAtGate() {
			w.wake[s] = plan.Next()
		}
		version := plan.Set.ResourceVersion
		writeStatus := func(status graftv1alpha1.ManagedResourceSetStatus) bool {
			if !next() || w.sets[s] == nil || w.sets[s].ResourceVersion != version {
				return false
			}
			w.checkStatus(s, plan, status)
			w.editSet(s, func(set *graftv1alpha1.ManagedResourceSet) { set.Status = status })
			version = w.sets[s].ResourceVersion
			return true
		}
		if intent, needed := plan.Intent(); needed && !writeStatus(intent) {
			return
		}
		allDone := true
		for _, action := range plan.Actions {
			allDone = w.carryOut(s, plan, action, next) && allDone
		}
		if plan.Set.DeletionTimestamp != nil && !allDone {
			return
		}
		if status := plan.Status(nil); !equality.Semantic.DeepEqual(&status, &plan.Set.Status) && !writeStatus(status) {
			return
		}
		if plan.Set.DeletionTimestamp != nil && !plan.Waits() && slices.Contains(plan.Set.Finalizers, graftv1alpha1.Finalizer) &&
			next() && w.sets[s] != nil && w.sets[s].ResourceVersion == version {
			w.note("Set %s loses its finalizer", plan.Set.Name)
			w.editSet(s, func(set *graftv1alpha1.ManagedResourceSet) { removeFinalizer(&set.ObjectMeta, graftv1alpha1.Finalizer) })
		}
	})
}

func (w *world) planSet(s int, seen source) *fleet.Plan {
	set := w.sets[s]
	snapshot := fleet.Snapshot{
		Set: set, Now: w.now, Targets: make([]graftv1alpha1.Target, 0, targets), Children: make([]resourcesv1alpha1.ManagedResource, 0, targets),
		NamespaceTerminating: w.terminating == namespace, DefinitionTerminating: w.definitionIsTerminating(),
	}
	for t := range targets {
		if seen.targets[t] != nil {
			snapshot.Targets = append(snapshot.Targets, *seen.targets[t])
		}
		if c := seen.children[s][t]; c != nil {
			snapshot.Children = append(snapshot.Children, c.ManagedResource)
		}
	}
	newest := w.newest(s)
	snapshot.Revision = rollout.Revise(set, []string{newest.String()})
	w.secrets[snapshot.Revision.Template.Spec.SecretRefs[0].Name] = newest
	w.noteRead(s)
	w.noteGates(s, snapshot.Revision.Hash)
	snapshot.Gates, snapshot.Harms = *w.cachedGates, map[string]string{}
	decide := func() *fleet.Plan { return fleet.Decide(w.flaw.distort(snapshot)) }
	plan := decide()
	if len(plan.Uninspected) > 0 {
		for _, way := range plan.Uninspected {
			if snapshot.Harms[way.Key()] = ""; w.secrets[way.From.Revision.Template.Spec.SecretRefs[0].Name].migrates && w.flaw != overlooksHarm {
				snapshot.Harms[way.Key()] = "has migrated data"
			}
		}
		plan = decide()
	}
	if w.cachedGates != w.gates && plan.RestsOnGates() && w.flaw != trustsCachedGates {
		snapshot.Gates = *w.gates
		plan = decide()
	}
	return plan
}

func (w *world) newest(s int) content {
	return w.secrets[w.sets[s].Spec.Template.Spec.SecretRefs[0].Name]
}

func (w *world) carryOut(s int, plan *fleet.Plan, action fleet.Action, next func() bool) bool {
	t := slices.Index(targetNames[:], action.TargetName())
	if !next() {
		return false
	}
	if action.Verb != fleet.Remove {
		if action.Verb == fleet.Create && w.terminating == resourcesv1alpha1.Kind || !w.writeChild(s, t, action.Child) {
			return false
		}
		w.note("Set %s: %s on %s, at %v", plan.Set.Name, action.Verb, targetNames[t], w.secrets[action.Child.Spec.SecretRefs[0].Name])
		w.checkWrite(s, t, plan, action)
		w.cache.children = w.children // The controller waits for that.
		return true
	}
	if action.Target != nil && plan.Set.DeletionTimestamp == nil && w.flaw != trustsCachedTargets && (w.targets[t] == nil || !action.HoldsFor(w.targets[t])) {
		return false
	}
	w.noteOrder(s, t)
	return w.removeChild(s, t, action, next)
}

func (w *world) removeChild(s, t int, action fleet.Action, next func() bool) bool {
	version := action.Live.ResourceVersion
	if action.Child != nil {
		if !next() || !w.writeChild(s, t, action.Child) {
			return false
		}
		w.note("Set %s: keepObjects on %s", setNames[s], targetNames[t])
		version = w.children[s][t].ResourceVersion
	}
	if action.Live.DeletionTimestamp == nil {
		if !next() || w.children[s][t] != nil && w.children[s][t].ResourceVersion != version {
			return false
		}
		w.note("Set %s: delete on %s", setNames[s], targetNames[t])
		w.deleteChild(s, t)
	}
	if action.Cause != "" {
		if !next() {
			return false
		}
		w.note("Set %s: mark on %s", setNames[s], targetNames[t])
		w.checkThawed(s, action)
		w.editChild(s, t, func(c *child) {
			marked := resourcesv1alpha1.ManagedResource{}
			marked.UID = action.Live.UID
			protect.MarkRemoval(&marked, action.Cause)
			c.Annotations[graftv1alpha1.Removal] = marked.Annotations[graftv1alpha1.Removal]
		})
	}
	return true
}
