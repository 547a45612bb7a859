package terminal

import (
	"strings"
	"text/tabwriter"
)

// Table lines up cells in columns, as kubectl does.
type Table struct {
	styles []Style
	rows   []string
}

// Add appends a row.
func (t *Table) Add(style Style, cells ...string) {
	safe := make([]string, len(cells))
	for i, cell := range cells {
		safe[i] = Escape(oneLine(cell))
	}
	t.styles, t.rows = append(t.styles, style), append(t.rows, strings.Join(safe, "\t"))
}

// Lines returns the rows.
func (t *Table) Lines() []Line {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	_, _ = columns.Write([]byte(strings.Join(t.rows, "\n") + "\n")) // A Builder takes everything.
	_ = columns.Flush()
	rows := strings.Split(text.String(), "\n")
	lines := make([]Line, len(t.styles))
	for i, style := range t.styles {
		lines[i] = Line{style, strings.TrimRight(rows[i], " ")}
	}
	return lines
}

// Tree is a line and what hangs below it.
type Tree struct {
	Line
	Children []Tree
}

// Lines draws the tree. Further lines of one node's text are indented, so that
// they cannot pass for nodes.
func (t Tree) Lines() []Line {
	return t.draw("", "")
}

func (t Tree) draw(first, rest string) []Line {
	lines := []Line{{t.Style, first + strings.ReplaceAll(t.Text, "\n", "\n"+rest+"  ")}}
	for i, child := range t.Children {
		if i < len(t.Children)-1 {
			lines = append(lines, child.draw(rest+"├─ ", rest+"│  ")...)
		} else {
			lines = append(lines, child.draw(rest+"└─ ", rest+"   ")...)
		}
	}
	return lines
}
