// Package terminal prints text that may come from manifests or clusters.
//
// Nothing reaches a stream except through Escape, so the only control sequences
// are this package's own. The price is that a line has one style as a whole.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Style is how a line looks where colour is in use.
type Style string

// The styles, as their SGR parameters.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Alarm  Style = "1;31"
)

// Line is text in one style.
type Line struct {
	Style Style
	Text  string
}

// Linef formats a Line.
func Linef(style Style, format string, args ...any) Line {
	return Line{style, fmt.Sprintf(format, args...)}
}

// Printer writes lines to one stream. It is safe for concurrent use.
type Printer struct {
	out    io.Writer
	colour bool
	// size is nil unless out is a terminal that can be redrawn.
	size func() (width, height int)

	mu    sync.Mutex
	err   error
	shown []Line // the progress last shown
	drawn int    // the rows that it takes on a terminal
}

// NewPrinter uses colour only on a terminal, and not if NO_COLOR is set.
func NewPrinter(out io.Writer) *Printer {
	p := &Printer{out: out}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		p.colour = os.Getenv("NO_COLOR") == ""
		p.size = func() (int, int) {
			if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 1 && height > 1 {
				return width, height
			}
			return 80, 24
		}
	}
	return p
}

// Print writes lines that stay.
func (p *Printer) Print(lines ...Line) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.write(p.erase() + p.render(lines))
}

// Printf writes one line that stays.
func (p *Printer) Printf(style Style, format string, args ...any) {
	p.Print(Linef(style, format, args...))
}

// Err returns the first error in writing.
func (p *Printer) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

func (p *Printer) render(lines []Line) string {
	var text strings.Builder
	for _, line := range lines {
		if p.colour && line.Style != Plain {
			fmt.Fprintf(&text, "\x1b[%sm%s\x1b[0m\n", line.Style, Escape(line.Text))
		} else {
			text.WriteString(Escape(line.Text) + "\n")
		}
	}
	return text.String()
}

func (p *Printer) write(text string) {
	if p.err == nil && text != "" {
		_, p.err = io.WriteString(p.out, text)
	}
}

// Escape spells out every character that could steer a terminal, newlines and
// tabs aside. It uses JSON's notation, so JSON keeps its meaning.
func Escape(text string) string {
	var safe strings.Builder
	for _, r := range text { // A byte that is no UTF-8 comes out as U+FFFD.
		if (r < ' ' || r >= utf8.RuneSelf-1) && r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}
