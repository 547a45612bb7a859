package discovery

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// change is what happens to one Target.
type change struct {
	// live is nil for one that is to be created.
	live *graftv1alpha1.Target
	// next is nil if there is nothing to write. It is written before a removal.
	next    *graftv1alpha1.Target
	removes bool
}

// plan is what one pass does, and has to say.
type plan struct {
	changes []change
	notices []graftv1alpha1.Notice
	// kept are the Targets that exist, and have their entry.
	kept []*graftv1alpha1.Target
}

// decide takes all entries that the TargetDiscovery selects, and all Targets of its namespace.
func decide(d *graftv1alpha1.TargetDiscovery, entries []entry, targets []graftv1alpha1.Target, builtInClass string) *plan {
	p, byName, matched := &plan{}, make(map[string]*graftv1alpha1.Target, len(targets)), map[string]entry{}
	for i := range targets {
		byName[targets[i].Name] = &targets[i]
	}
	for _, e := range inOrderOfClaim(entries, byName) {
		if first, taken := matched[e.name]; !taken {
			matched[e.name] = e
			p.follow(d, e, byName[e.name], builtInClass)
		} else if !e.terminating {
			p.note(e.name, graftv1alpha1.ReasonNameTaken, "the entries %s and %s have the same name, and only the first has a Target; rename one",
				first.credentials.Name, e.credentials.Name)
		}
	}
	for i := range targets {
		t := &targets[i]
		if e, found := matched[t.Name]; (!found || e.terminating) && t.DeletionTimestamp == nil && belongsTo(d, t) {
			next := owned(d, t)
			next.Spec.Paused = next.Spec.Paused || e.paused // A cluster that is moved away was paused a moment before.
			p.changes = append(p.changes, change{live: t, next: ifChanged(t, next), removes: true})
		}
	}
	p.noteDuplicates(targets)
	return p
}

// inOrderOfClaim sorts by name. Among namesakes, the entry that has the Target keeps it.
func inOrderOfClaim(entries []entry, targets map[string]*graftv1alpha1.Target) []entry {
	rank := func(e entry) int {
		switch t := targets[e.name]; {
		case e.terminating:
			return 2
		case t == nil || t.Spec.KubeconfigSecretRef != e.credentials:
			return 1
		default:
			return 0
		}
	}
	return slices.SortedFunc(slices.Values(entries), func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(rank(a), rank(b)), cmp.Compare(a.credentials.Name, b.credentials.Name))
	})
}

func (p *plan) follow(d *graftv1alpha1.TargetDiscovery, e entry, live *graftv1alpha1.Target, builtInClass string) {
	switch {
	case e.terminating:
	case live == nil && e.waiting != "":
		p.note(e.name, graftv1alpha1.ReasonWaiting, "%s", e.waiting)
	case live == nil:
		p.changes = append(p.changes, change{next: following(d, e, newTarget(d, e.name, builtInClass))})
	case live.DeletionTimestamp != nil:
		p.note(e.name, graftv1alpha1.ReasonWaiting, "the earlier Target of this name is being deleted; see its status")
	case belongsTo(d, live):
		p.kept = append(p.kept, live)
		if next := ifChanged(live, following(d, e, live)); next != nil {
			p.changes = append(p.changes, change{live: live, next: next})
		}
	case live.Discovery() != "":
		p.note(e.name, graftv1alpha1.ReasonNameTaken, "the Target of this name belongs to TargetDiscovery %s; narrow one of the two selectors", live.Discovery())
	default:
		p.note(e.name, graftv1alpha1.ReasonNameTaken, "a Target of this name was made by someone else, and is left alone; "+
			"leave the entry out with spec.selector, or hand the Target over with the label %s=%s", graftv1alpha1.DiscoveryLabel, graftv1alpha1.LabelValue(d.Name))
	}
}

func ifChanged(live, next *graftv1alpha1.Target) *graftv1alpha1.Target {
	if equality.Semantic.DeepEqual(live, next) {
		return nil
	}
	return next
}

func (p *plan) noteDuplicates(targets []graftv1alpha1.Target) {
	names := map[types.UID][]string{}
	for i := range targets {
		if t := &targets[i]; t.Pin() != "" && t.DeletionTimestamp == nil {
			names[t.Pin()] = append(names[t.Pin()], t.Name)
		}
	}
	for _, same := range names {
		slices.Sort(same)
	}
	for _, t := range p.kept {
		if same := names[t.Pin()]; len(same) > 1 {
			other := same[slices.IndexFunc(same, func(name string) bool { return name != t.Name })]
			p.note(t.Name, graftv1alpha1.ReasonDuplicateCluster, "it leads to the same cluster as Target %s, so their bundles contend for objects; leave one of them out", other)
		}
	}
}

func (p *plan) note(target, reason, format string, args ...any) {
	p.notices = append(p.notices, graftv1alpha1.Notice{Target: target, Reason: reason, Message: fmt.Sprintf(format, args...)})
}
