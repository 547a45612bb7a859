package plantext

import (
	"fmt"
	"html"
	"strings"

	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/planview"
	"github.com/graft/graft/pkg/plan"
)

const (
	// commentSize is what a pull-request comment takes. It is counted in bytes, which are never fewer than characters.
	commentSize = 65000
	// closingSize is kept free for the line that says what was left out.
	closingSize = 300
	// messageSize bounds a message, so that one cannot crowd out all others.
	messageSize = 1000
)

// Markdown returns a pull-request comment: the deletes, then what fails, then the rest folded.
//
// Text from manifests and clusters appears only in code, where markup and mentions mean nothing.
func (r Review) Markdown() string {
	groups := planview.Plan(r).Groups()
	text := "### graft plan\n\n**" + Text(r).tally().Text + "**\n\n"
	caveats := ""
	for _, caveat := range r.Caveats {
		caveats += "> " + caveat + "\n\n" // These are graft's own words.
	}
	room := commentSize - closingSize - len(text) - len(caveats)
	deletes := deletesSection(groups, room)
	sections := append([]*section{problemsSection(groups)}, foldedSections(groups)...)
	lines, diffs := fit(sections, room-len(deletes))
	text += deletes + sections[0].String() + caveats
	for _, s := range sections[1:] {
		text += s.String()
	}
	if lines+diffs > 0 {
		text += fmt.Sprintf("**Left out to fit a comment: %s and %s, none of them a delete.** `graft plan` without `-o markdown` prints everything.\n",
			view.Count(diffs, "diff"), view.Count(lines, "other item"))
	}
	return strings.TrimRight(text, "\n")
}

// A line closes a fence only with at most three spaces before its backticks. Every line that
// code makes starts with a sign or with four spaces, so no text can, however many backticks it has.
const (
	openFence  = "```diff\n"
	closeFence = "```\n\n"
)

// code returns text as lines within a fence. sign colours the first.
func code(sign, text string) string {
	return sign + " " + strings.ReplaceAll(terminal.Escape(text), "\n", "\n      ") + "\n"
}

func diffCode(diff string) string {
	var text strings.Builder
	for line := range strings.Lines(diff) {
		line = strings.TrimSuffix(line, "\n")
		if line == "" || !strings.ContainsAny(line[:1], "+- ") {
			line = " " + line
		}
		text.WriteString(code(line[:1]+"  ", line[1:]))
	}
	return text.String()
}

func clip(text string) string {
	if len(text) <= messageSize {
		return text
	}
	return strings.ToValidUTF8(text[:messageSize], "") + "…"
}

func changeCode(c planview.Change) string {
	c.Reason, c.Caveat, c.DroppedFields = clip(c.Reason), clip(c.Caveat), clip(c.DroppedFields)
	sign, head := headOf(c)
	if c.Step != "" {
		head += " (" + c.Step + ")"
	}
	return code(sign, strings.Join(append([]string{head}, asidesOf(c)...), "\n"))
}

func isProblem(c planview.Change) bool {
	return c.Action == planview.Failed || c.Action == plan.Conflict
}

func problemsSection(groups []planview.Group) *section {
	s := &section{opening: "#### Errors and conflicts\n\n" + openFence, closing: closeFence}
	for _, g := range groups {
		heading := code("#", titleOf(g, namedTargets))
		add := func(text string) { s.items, heading = append(s.items, &item{head: heading + text}), "" }
		if g.Error != "" {
			add(code("!", "NOT PLANNED, so its deletes are not known: "+clip(g.Error)))
		}
		for _, c := range g.Changes {
			if isProblem(c) {
				add(changeCode(c))
			}
		}
	}
	return s
}

func titleOf(g planview.Group, limit int) string {
	if place := placeOf(g, limit); place != "" {
		return subjectOf(g) + " in " + place
	}
	return subjectOf(g)
}

// foldedSections repeat a delete only for its diff, which a recreate has.
func foldedSections(groups []planview.Group) (sections []*section) {
	for _, g := range groups {
		s, counts := &section{closing: closeFence + "</details>\n\n"}, map[plan.Verb]int{}
		if g.Skipped != "" {
			s.items = append(s.items, &item{head: code("#", "skipped, as "+g.Skipped)})
		}
		for _, line := range remarkLines(g.Resource) {
			s.items = append(s.items, &item{head: code("!", clip(strings.TrimPrefix(line.Text, "! ")))})
		}
		remarks := len(s.items)
		for _, c := range g.Changes {
			if !isProblem(c) && (!c.Deletes() || c.Diff != "") {
				s.items = append(s.items, &item{head: changeCode(c), diff: diffCode(c.Diff)})
				counts[c.Action]++
			}
		}
		tallies, _ := talliesOf(counts)
		if remarks > 0 {
			tallies = append(tallies, view.Count(remarks, "note"))
		}
		// An empty line would end the HTML block, and what follows would be Markdown again.
		title := html.EscapeString(strings.Join(strings.Fields(terminal.Escape(clip(titleOf(g, namedTargets)))), " "))
		s.opening = fmt.Sprintf("<details><summary><code>%s</code>: %s</summary>\n\n%s", title, strings.Join(tallies, ", "), openFence)
		sections = append(sections, s)
	}
	return sections
}
