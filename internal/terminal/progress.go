package terminal

import (
	"fmt"
	"slices"
	"strings"
)

// Progress shows the present state of a wait. On a terminal it replaces the
// last one; in a pipe it adds the lines that are new.
func (p *Printer) Progress(lines ...Line) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.shown
	p.shown = slices.Clone(lines)
	if p.size == nil {
		p.write(p.render(slices.DeleteFunc(slices.Clone(lines), func(line Line) bool { return slices.Contains(before, line) })))
		return
	}
	if p.drawn > 0 && slices.Equal(before, lines) {
		return
	}
	width, height := p.size()
	rows := fit(lines, width, height)
	// With wrapping off, a row of wide characters still takes one row.
	p.write(p.erase() + "\x1b[?7l" + p.render(rows) + "\x1b[?7h")
	p.drawn = len(rows)
}

// EndProgress takes the progress off a terminal.
func (p *Printer) EndProgress() {
	p.Print()
}

func (p *Printer) erase() string {
	rows := p.drawn
	if p.drawn = 0; rows == 0 {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", rows)
}

// fit cuts lines down to the screen, since what has scrolled off cannot be erased.
func fit(lines []Line, width, height int) []Line {
	rows := slices.Clone(lines[:min(len(lines), height-1)])
	for i, row := range rows {
		text := []rune(Escape(oneLine(row.Text)))
		if len(text) >= width {
			text = append(text[:width-2], '…')
		}
		rows[i].Text = string(text)
	}
	return rows
}

var oneLine = strings.NewReplacer("\n", " ", "\t", " ").Replace
