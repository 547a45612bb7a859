package plantext

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/planview"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// deletesSection takes the fullest form that fits. Each accounts for every delete, and says what it lacks.
func deletesSection(all []planview.Group, room int) (text string) {
	var groups []planview.Group
	for _, g := range all {
		if g.Changes = slices.DeleteFunc(slices.Clone(g.Changes), func(c planview.Change) bool { return !c.Deletes() }); len(g.Changes) > 0 {
			groups = append(groups, g)
		}
	}
	if len(groups) == 0 {
		return ""
	}
	const (
		readAll = " Read `graft plan --summary` before you merge.**\n\n"
		counted = "**There are too many to name in a comment, so they are counted over all Targets." + readAll
	)
	for _, form := range []struct {
		notice string
		lines  func() string
	}{
		{"", func() string { return deletesInFull(groups) }},
		{"**Every object is named, but there is no room for the reasons and doubts." + readAll, func() string { return deletesByName(groups) }},
		{"**Every object is named, but there is no room for its Targets." + readAll, func() string { return deletesByObject(groups) }},
		{counted, func() string { return deletesCounted(groups, nameIfData) }},
		{counted, func() string { return deletesCounted(groups, func(c planview.Change) string { return c.Kind }) }},
		{counted, func() string { return deletesCounted(groups, func(planview.Change) string { return "objects" }) }},
	} {
		if text = "#### Deletes\n\n" + form.notice + openFence + form.lines() + closeFence; len(text) <= room {
			break
		}
	}
	return text
}

func deletesInFull(groups []planview.Group) string {
	var text strings.Builder
	for _, g := range groups {
		text.WriteString(code("#", titleOf(g, len(g.Targets))))
		for _, c := range g.Changes {
			text.WriteString(changeCode(c))
		}
	}
	return text.String()
}

func deletesByName(groups []planview.Group) string {
	var text strings.Builder
	for _, g := range groups {
		names := map[string][]string{}
		for _, c := range g.Changes {
			key := verbOf(c) + " " + kindAndNamespace(c)
			names[key] = append(names[key], c.Name)
		}
		text.WriteString(code("#", titleOf(g, len(g.Targets))) + nameLines(names))
	}
	return text.String()
}

// deletesByObject is for Targets that differ too much to be grouped.
func deletesByObject(groups []planview.Group) string {
	type object struct{ key, name string }
	counts, names := map[object]int{}, map[string][]string{}
	for _, g := range groups {
		for _, c := range g.Changes {
			counts[object{verbOf(c) + " " + kindAndNamespace(c), c.Name}] += max(len(g.Targets), 1)
		}
	}
	for o, n := range counts {
		key := fmt.Sprintf("%s, on %s", o.key, view.Count(n, "Target"))
		names[key] = append(names[key], o.name)
	}
	return nameLines(names)
}

func nameLines(names map[string][]string) string {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(names)) {
		text.WriteString(code("-", key+":\n"+wrapped(slices.Sorted(slices.Values(names[key])))))
	}
	return text.String()
}

// wrapped breaks a list into lines, since a browser does not within code.
func wrapped(names []string) string {
	const width = 110
	var text strings.Builder
	for start, i := 0, 0; i < len(names); i++ {
		if i > 0 && text.Len()-start+len(names[i]) > width {
			text.WriteString("\n")
			start = text.Len()
		} else if i > 0 {
			text.WriteString(" ")
		}
		text.WriteString(names[i])
	}
	return text.String()
}

func deletesCounted(groups []planview.Group, describe func(planview.Change) string) string {
	counts := map[string]int{}
	for _, g := range groups {
		for _, c := range g.Changes {
			counts[verbOf(c)+" "+describe(c)] += max(len(g.Targets), 1)
		}
	}
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		text.WriteString(code("-", fmt.Sprintf("%s: %d", key, counts[key])))
	}
	return text.String()
}

// nameIfData goes on naming what no manifest can bring back.
func nameIfData(c planview.Change) string {
	if plan.HoldsData(inventory.ID(c.ObjectName)) {
		return c.ObjectName.String()
	}
	return kindAndNamespace(c)
}

func kindAndNamespace(c planview.Change) string {
	if c.Namespace == "" {
		return c.Kind
	}
	return c.Kind + " in " + c.Namespace
}

func verbOf(c planview.Change) string {
	switch {
	case c.MayRecreate:
		return "MAY RECREATE"
	case c.Action == plan.Wait || c.Action == plan.Suspend:
		return "DELETE LATER"
	default:
		return strings.ToUpper(string(c.Action))
	}
}
