package simulation

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/claims"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

const claimKind = "PersistentVolumeClaim"

// idsOf returns the objects that a Set's bundle can have, in the order of their bits.
func idsOf(s int) [4]inventory.ID {
	id := func(kind, name string) inventory.ID { return inventory.ID{Kind: kind, Namespace: "app", Name: name} }
	return [4]inventory.ID{id("ConfigMap", "x"), id("ConfigMap", "y"), id(claimKind, "data"), id("ConfigMap", setNames[s])}
}

func (c content) has(s int, id inventory.ID) bool {
	ids := idsOf(s)
	bit := slices.Index(ids[:], id)
	return bit >= 0 && c.objects&(1<<bit) != 0
}

// workshop keeps what is costly to build, and the same in every history.
type workshop struct {
	desired map[[2]string]*plan.Desired
	owners  map[[2]string]*plan.Owner
	live    map[string]*unstructured.Unstructured
}

func newWorkshop() *workshop {
	return &workshop{map[[2]string]*plan.Desired{}, map[[2]string]*plan.Owner{}, map[string]*unstructured.Unstructured{}}
}

func (k *workshop) ownerOf(c *child) *plan.Owner {
	key := [2]string{c.Name, c.Annotations[protectKey]}
	if c.Annotations[graftv1alpha1.Reverting] != "" && c.DeletionTimestamp == nil {
		key[1] += " reverting"
	}
	if k.owners[key] == nil {
		k.owners[key], _ = plan.NewOwner(&c.ManagedResource, plan.Settings{}, false) // No act makes a policy invalid.
	}
	return k.owners[key]
}

func (k *workshop) desire(owner *plan.Owner, s int, c content, data string) *plan.Desired {
	key := [2]string{owner.Origin.Name, data}
	if k.desired[key] == nil {
		var manifests []bundle.Manifest
		for _, id := range idsOf(s) {
			if c.has(s, id) {
				manifests = append(manifests, bundle.Manifest{Object: &unstructured.Unstructured{Object: map[string]any{
					"apiVersion": "v1", "kind": id.Kind, "metadata": map[string]any{"name": id.Name, "namespace": id.Namespace}, "data": dataOf(s, id, data),
				}}})
			}
		}
		k.desired[key], _ = owner.Desire(manifests, nil, nil) // No object is there twice.
	}
	return k.desired[key]
}

// dataOf is the same in both Sets for the objects that they may share.
func dataOf(s int, id inventory.ID, data string) string {
	if id.Name != setNames[s] {
		return ""
	}
	return data
}

func (k *workshop) view(o *object) *unstructured.Unstructured {
	if o == nil {
		return nil
	}
	if k.live[o.stamp] == nil {
		k.live[o.stamp] = &unstructured.Unstructured{}
		k.live[o.stamp].SetAnnotations(map[string]string{resourcesv1alpha1.Origin: o.stamp})
	}
	return k.live[o.stamp]
}

// childPass makes the requests of pkg/controller/managedresource and pkg/apply, in their order.
type childPass struct {
	*world
	s, t int
	next func() bool
	// mr is the child as the pass read or last wrote it.
	mr      *child
	owner   *plan.Owner
	entries inventory.Inventory
}

func (w *world) passChild(s, t int) {
	if w.children[s][t] == nil || w.targets[t] == nil {
		return
	}
	w.run(sets+s*targets+t, func(next func() bool) {
		p := &childPass{world: w, s: s, t: t, next: next, mr: w.children[s][t]}
		p.owner = w.ownerOf(w.flaw.distortChild(p.mr))
		switch {
		case p.mr.DeletionTimestamp != nil:
			p.leave()
		case len(p.mr.Finalizers) == 0 && w.targets[t].DeletionTimestamp != nil:
		case len(p.mr.Finalizers) == 0:
			w.editChild(s, t, func(c *child) { c.Finalizers = []string{resourcesv1alpha1.Finalizer(targetNames[t])} })
			p.mr = w.children[s][t]
			fallthrough
		default:
			p.converge()
		}
	})
}

// write has the precondition of every write to the source.
func (p *childPass) write(edit func(*child)) bool {
	if !p.next() || p.children[p.s][p.t] != p.mr {
		return false
	}
	p.editChild(p.s, p.t, edit)
	p.mr = p.children[p.s][p.t]
	return true
}

func (p *childPass) converge() {
	if status.IsIgnored(&p.mr.ManagedResource) {
		p.report(resourcesv1alpha1.ConditionTrue, resourcesv1alpha1.ReasonIgnored, status.None, true)
		return
	}
	if p.clusters[p.t].down {
		p.report(resourcesv1alpha1.ConditionFalse, "", status.Unreachable, false)
		return
	}
	c, values := p.secrets[p.mr.Spec.SecretRefs[0].Name], p.mr.Annotations[graftv1alpha1.Values]
	data := c.String() + values
	desired := p.desire(p.owner, p.s, c, data)
	var changed bool
	p.entries, changed = desired.Record(p.mr.entries)
	if (changed || data != p.mr.recorded) && p.flaw != recordsLast {
		if !p.write(func(c *child) {
			c.entries, c.recorded = maps.Clone(p.entries), data
			c.Status.Conditions = p.conditions(resourcesv1alpha1.ConditionProgressing, "", status.None, false)
		}) {
			return
		}
	}
	for _, wanted := range desired.Objects {
		if !p.apply(wanted, dataOf(p.s, wanted.ID, data)) {
			return
		}
	}
	cause, alive := p.prune(false, len(desired.Objects) == 0)
	switch {
	case !alive:
	case cause != status.None:
		p.report(resourcesv1alpha1.ConditionProgressing, "", cause, false)
	default:
		plan.Settle(p.entries)
		healthy := !c.bad && !strings.Contains(values, "bad") && !p.clusters[p.t].sick
		if p.noteHealth(p.s, p.t, data, healthy); !healthy {
			p.noteFailure(trial{p.s, p.t, c})
		}
		p.report(resourcesv1alpha1.ConditionTrue, "", status.None, healthy)
	}
}

// apply reports whether the pass goes on.
func (p *childPass) apply(wanted *plan.Wanted, data string) bool {
	objects, entry := p.clusters[p.t].objects, p.entries[wanted.ID]
	for {
		live, peer := objects[wanted.ID], plan.Peer{}
		if other := p.children[1-p.s][p.t]; other != nil && other.DeletionTimestamp == nil {
			theirs, found := other.entries[wanted.ID]
			peer = plan.Peer{Wants: found && theirs.Wanted(), ManifestHash: theirs.ManifestHash}
		}
		action, next := p.owner.DecideWanted(wanted, entry, p.view(live), peer), object{p.owner.Origin.String(), data}
		if action.Verb == plan.Conflict {
			p.fail("%s %s", wanted.ID, action.Reason)
		}
		if action.Verb == plan.Share || live != nil && *live == next {
			break
		}
		if !p.next() {
			return false
		}
		if objects[wanted.ID] == live {
			p.note("%s: %s %s", p.mr.Name, action.Verb, wanted.ID)
			objects[wanted.ID] = &next
			p.version++
			break
		}
	}
	entry.LiveHash = "applied"
	p.entries[wanted.ID] = entry
	return true
}

func (p *childPass) leave() {
	departure := protect.DecideDeparture(&p.mr.ManagedResource, protect.Circumstances{
		DefinitionTerminating: p.definitionIsTerminating() && p.flaw != overlooksDefinitions, SetExists: p.ownerExists(p.s, p.mr),
	})
	if p.flaw == deletesUnmarked && !keeps(p.mr.Spec) {
		departure.Disposal = protect.Delete
	}
	if departure.Disposal == protect.AwaitSet || p.clusters[p.t].down {
		return
	}
	p.entries = plan.Leave(p.mr.entries)
	if cause, alive := p.prune(departure.Disposal == protect.Release, true); alive && cause == status.None {
		p.write(func(c *child) { c.Finalizers = nil })
	}
}

// prune returns what keeps entries from going, and whether the pass goes on.
func (p *childPass) prune(release, empties bool) (status.Cause, bool) {
	cause, objects := status.None, p.clusters[p.t].objects
	for _, id := range idsOf(p.s) {
		entry, found := p.entries[id]
		if !found || entry.Wanted() {
			continue
		}
		live, wasWanted := objects[id], p.isWanted(p.mr, p.s, p.t, id)
		action := p.decideDropped(plan.Dropped{Entry: entry, Live: p.view(live), Keep: release})
		mr := &p.mr.ManagedResource
		isHeld := false
		if action.Verb == plan.Delete && mr.DeletionTimestamp == nil {
			_, isHeld = p.owner.Protect(id, p.view(live), empties, "")
		}
		switch {
		case action.Verb == plan.Forget:
		case action.Verb == plan.HandOver:
			cause = status.Gravest(cause, status.HandOver)
			continue
		case isHeld && !protect.Confirms(mr, protect.TokenAt(mr, status.InputsOf(mr, nil))):
			cause = status.Protected
			continue
		case p.children[p.s][p.t] != p.mr || !p.next() || objects[id] != live:
			return cause, false
		case action.Verb == plan.Release:
			p.note("%s: release %s", mr.Name, id)
			if id.Kind == claimKind && p.isBack(p.mr) {
				p.counts[claimsSpared]++
			}
			objects[id] = &object{data: live.data}
			p.version++
		default:
			p.note("%s: delete %s", mr.Name, id)
			p.checkDelete(p.mr, id, wasWanted && p.isWanted(p.mr, p.s, p.t, id))
			delete(objects, id)
			p.version++
		}
		delete(p.entries, id)
	}
	return cause, true
}

// decideDropped reads the claims live: those of the other child's inventory, and of each Set's newest content.
func (p *childPass) decideDropped(dropped plan.Dropped) plan.Action {
	id := dropped.Entry.ID
	dropped.Entry.Created = true // A rollback would spare any other, whether or not it is a claim.
	if other := p.children[1-p.s][p.t]; other != nil && other.DeletionTimestamp == nil {
		if entry, found := other.entries[id]; found && entry.Wanted() {
			dropped.Claimant = other.Name
			return p.owner.DecideDropped(dropped)
		}
	}
	for s, set := range p.sets {
		if set == nil || set.DeletionTimestamp != nil || p.targets[p.t] == nil || !p.newest(s).has(s, id) || p.flaw == overlooksSetClaims {
			continue
		}
		if selected, _ := set.Select([]graftv1alpha1.Target{*p.targets[p.t]}); len(selected) > 0 && (claims.RejectingSet(&p.mr.ManagedResource).Name != set.Name || set.Status.RejectedRevision == "") {
			dropped.Claimant = set.Name
			claim := claims.Claim{Kind: graftv1alpha1.SetKind, Successor: s == p.s}
			dropped.Keep = dropped.Keep || claim.Releases(p.mr.DeletionTimestamp != nil)
			break
		}
	}
	return p.owner.DecideDropped(dropped)
}

func (p *childPass) conditions(applied resourcesv1alpha1.ConditionStatus, reason string, cause status.Cause, healthy bool) []resourcesv1alpha1.Condition {
	conditions := append(make([]resourcesv1alpha1.Condition, 0, 5),
		resourcesv1alpha1.Condition{Type: resourcesv1alpha1.ResourcesApplied, Status: applied, Reason: reason},
		resourcesv1alpha1.Condition{Type: resourcesv1alpha1.ResourcesHealthy, Status: resourcesv1alpha1.ConditionFalse},
		resourcesv1alpha1.Condition{Type: resourcesv1alpha1.ResourcesProgressing, Status: resourcesv1alpha1.ConditionFalse},
	)
	if healthy {
		conditions[1].Status = resourcesv1alpha1.ConditionTrue
	}
	conditions = append(conditions, status.Conditions(status.InputsOf(&p.mr.ManagedResource, nil), cause, "")...)
	for i, c := range conditions {
		conditions[i].LastTransitionTime, conditions[i].LastUpdateTime = metav1.NewTime(p.now), metav1.NewTime(p.now)
		if before := p.mr.Status.Condition(c.Type); before.Status == c.Status && before.Reason == c.Reason {
			conditions[i].LastTransitionTime, conditions[i].LastUpdateTime = before.LastTransitionTime, before.LastUpdateTime
		}
	}
	return conditions
}

func (p *childPass) report(applied resourcesv1alpha1.ConditionStatus, reason string, cause status.Cause, healthy bool) {
	next := resourcesv1alpha1.ManagedResourceStatus{Conditions: p.conditions(applied, reason, cause, healthy), ObservedGeneration: p.mr.Status.ObservedGeneration}
	if applied == resourcesv1alpha1.ConditionTrue && reason == "" {
		next.ObservedGeneration = p.mr.Generation
	}
	if p.entries == nil {
		p.entries = p.mr.entries
	}
	sameEntry := func(a, b inventory.Entry) bool { return a.State == b.State && a.LiveHash == b.LiveHash }
	sameCondition := func(a, b resourcesv1alpha1.Condition) bool { return a.Status == b.Status && a.Reason == b.Reason }
	if next.ObservedGeneration == p.mr.Status.ObservedGeneration && maps.EqualFunc(p.entries, p.mr.entries, sameEntry) &&
		slices.EqualFunc(next.Conditions, p.mr.Status.Conditions, sameCondition) {
		return
	}
	if p.write(func(c *child) { c.Status, c.entries = next, p.entries }) {
		p.note("%s: applied=%s %s cause=%s healthy=%t", p.mr.Name, applied, reason, cause, healthy)
	}
}

func keeps(spec resourcesv1alpha1.ManagedResourceSpec) bool {
	return spec.KeepObjects != nil && *spec.KeepObjects
}
