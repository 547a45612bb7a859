package planview

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// Group is the changes that some children of one Set have in common, or those of one ManagedResource.
type Group struct {
	// Resource has the name and the cluster of the first of them.
	Resource
	// Targets is set if there are several. All says that they are all of the Set's in this plan.
	Targets []string
	All     bool
}

// part is what can be shared by itself: one change, or all else that is said of a ManagedResource.
type part struct {
	Resource
	members []int
}

// Groups says each thing once. It goes by object, so that Targets which differ in one
// value still share the rest. Changes with steps stay together, since their order matters.
func (p Plan) Groups() (groups []Group) {
	var families [][]Resource
	index := map[string]int{}
	for _, r := range p.Plans {
		key := r.Namespace + "/" + r.Set
		if i, found := index[key]; found && r.Set != "" && r.Target != "" {
			families[i] = append(families[i], r)
			continue
		} else if r.Target != "" {
			index[key] = len(families)
		}
		families = append(families, []Resource{r})
	}
	for _, family := range families {
		groups = append(groups, groupsOf(family)...)
	}
	return groups
}

func groupsOf(family []Resource) (groups []Group) {
	var parts []*part
	known := map[string]*part{}
	for i, r := range family {
		for _, piece := range split(r) {
			key := keyOf(piece)
			if known[key] == nil {
				known[key] = &part{Resource: piece}
				parts = append(parts, known[key])
			}
			known[key].members = append(known[key].members, i)
		}
	}
	// What most have in common comes first.
	slices.SortStableFunc(parts, func(a, b *part) int {
		return cmp.Or(len(b.members)-len(a.members), slices.Compare(a.members, b.members))
	})
	for len(parts) > 0 {
		members, g := parts[0].members, Group{Resource: identityOf(family[parts[0].members[0]])}
		for ; len(parts) > 0 && slices.Equal(parts[0].members, members); parts = parts[1:] {
			g.add(parts[0].Resource)
		}
		if len(g.Steps) == 0 {
			sortByGravity(g.Changes)
		}
		if len(members) > 1 {
			g.Resource, g.All = anonymous(g.Resource), len(members) == len(family)
			for _, i := range members {
				g.Targets = append(g.Targets, family[i].Target)
			}
		}
		groups = append(groups, g)
	}
	return groups
}

func identityOf(r Resource) Resource {
	return Resource{Namespace: r.Namespace, Name: r.Name, Class: r.Class, Target: r.Target, Set: r.Set, Cluster: r.Cluster}
}

// split keeps a ManagedResource without changes as one part, which says so.
func split(r Resource) (parts []Resource) {
	if len(r.Steps) > 0 || len(r.Changes) == 0 {
		return []Resource{r}
	}
	for _, c := range r.Changes {
		one := identityOf(r)
		one.Changes = []Change{c}
		parts = append(parts, one)
	}
	if r.Changes = nil; len(r.Remarks)+len(r.WaitsFor) > 0 || r.Note+r.Error != "" {
		parts = append(parts, r)
	}
	return parts
}

// add takes any number of single changes, and at most one other part.
func (g *Group) add(piece Resource) {
	g.Changes = append(g.Changes, piece.Changes...)
	if len(piece.Changes) != 1 || len(piece.Steps) > 0 {
		piece.Changes = g.Changes
		g.Resource = piece
	}
}

func keyOf(r Resource) string {
	r = anonymous(r)
	r.Name, r.Class, r.Target = "", "", ""
	for i := range r.Changes {
		r.Changes[i].Source = "" // Children at different revisions have other Secrets.
	}
	key, _ := json.Marshal(r) // A report always has a JSON form.
	return string(key)
}

// anonymous takes a child's name out of its diffs, where it is in the stamp.
func anonymous(r Resource) Resource {
	r.Changes = slices.Clone(r.Changes)
	for i := range r.Changes {
		r.Changes[i].Diff = strings.ReplaceAll(r.Changes[i].Diff, r.Namespace+"/"+r.Name+"\n", r.Namespace+"/"+r.Set+"-<target>\n")
	}
	return r
}
