package yamlscan

import "bytes"

const byteOrderMark = "\uFEFF"

// cursor moves over the pieces of YAML text without reading them.
type cursor struct {
	text           []byte
	pos, lineStart int
	line           int
}

// The bytes at which a scan has to look closer. 0xC2 and 0xE2 start NEL, LS and
// PS, which YAML 1.1 takes for line breaks.
var (
	mayBreak    = byteSet("\n\r\xC2\xE2")
	mayEndQuote = byteSet("\n\r\"'\\")
	mayEndPlain = byteSet("\n\r\xC2\xE2:#,?[]{}")
	inAnchor    = byteSet("-_0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz")
)

func byteSet(members string) *[256]bool {
	var set [256]bool
	for i := range len(members) {
		set[members[i]] = true
	}
	return &set
}

func (c *cursor) column() int {
	return c.pos - c.lineStart
}

func (c *cursor) hasAt(i int, prefix string) bool {
	return len(c.text)-i >= len(prefix) && string(c.text[i:i+len(prefix)]) == prefix
}

// breakAt returns the length of the line break at i, or 0.
func (c *cursor) breakAt(i int) int {
	switch {
	case i >= len(c.text) || !mayBreak[c.text[i]]:
		return 0
	case c.text[i] == '\n':
		return 1
	case c.hasAt(i, "\r\n"), c.hasAt(i, "\u0085"):
		return 2
	case c.text[i] == '\r':
		return 1
	case c.hasAt(i, "\u2028"), c.hasAt(i, "\u2029"):
		return 3
	default:
		return 0
	}
}

func (c *cursor) blankAt(i int) bool {
	return i >= len(c.text) || c.text[i] == ' ' || c.text[i] == '\t' || c.breakAt(i) > 0
}

// atMarker reports whether "---" or "..." ends a document here. Like kubectl, it
// needs no space between "---" and a comment.
func (c *cursor) atMarker() bool {
	return c.column() == 0 &&
		((c.hasAt(c.pos, "---") || c.hasAt(c.pos, "...")) && c.blankAt(c.pos+3) || c.hasAt(c.pos, "---#"))
}

func (c *cursor) skipUntil(stop *[256]bool) {
	text, i := c.text, c.pos
	for i < len(text) && !stop[text[i]] {
		i++
	}
	c.pos = i
}

func (c *cursor) skipBlanks() {
	for c.pos < len(c.text) && (c.text[c.pos] == ' ' || c.text[c.pos] == '\t') {
		c.pos++
	}
}

func (c *cursor) skipBreak() bool {
	length := c.breakAt(c.pos)
	if length == 0 {
		return false
	}
	c.pos += length
	c.lineStart = c.pos
	if last := c.text[c.pos-1]; last == '\n' || last == '\r' {
		c.line++
		c.skipByteOrderMarks()
	}
	return true
}

// skipByteOrderMarks passes the start of a file that was joined to others.
func (c *cursor) skipByteOrderMarks() (found bool) {
	for c.hasAt(c.pos, byteOrderMark) {
		c.pos += len(byteOrderMark)
		c.lineStart, found = c.pos, true
	}
	return found
}

// skipLine stops before the line's break.
func (c *cursor) skipLine() {
	for c.skipUntil(mayBreak); c.pos < len(c.text) && c.breakAt(c.pos) == 0; c.skipUntil(mayBreak) {
		c.pos++
	}
}

func (c *cursor) skipWord() {
	for !c.blankAt(c.pos) {
		c.pos++
	}
}

// skipAnchor returns the name of an anchor or alias.
func (c *cursor) skipAnchor() []byte {
	c.pos++
	start := c.pos
	for c.pos < len(c.text) && inAnchor[c.text[c.pos]] {
		c.pos++
	}
	return c.text[start:c.pos]
}

// skipQuoted returns what stands between the quotes. A doubled single quote
// passes as the end of one scalar and the start of the next.
func (c *cursor) skipQuoted(quote byte) []byte {
	c.pos++
	start := c.pos
	for c.skipUntil(mayEndQuote); c.pos < len(c.text); c.skipUntil(mayEndQuote) {
		switch {
		case c.text[c.pos] == quote:
			c.pos++
			return c.text[start : c.pos-1]
		case quote == '"' && (c.hasAt(c.pos, `\"`) || c.hasAt(c.pos, `\\`)):
			c.pos += 2
		case !c.skipBreak():
			c.pos++
		}
	}
	return nil
}

// skipPlain passes an unquoted scalar, which goes on in lines that are indented
// deeper than its parent, and returns it.
func (c *cursor) skipPlain(parent int, inFlow bool) []byte {
	start := c.pos
	c.pos++
	for c.skipUntil(mayEndPlain); c.pos < len(c.text); c.skipUntil(mayEndPlain) {
		if c.breakAt(c.pos) > 0 {
			if !c.continuePlain(parent, inFlow) {
				break
			}
			continue
		}
		if c.endsPlain(inFlow) {
			break
		}
		c.pos++
	}
	return c.text[start:c.pos]
}

func (c *cursor) endsPlain(inFlow bool) bool {
	switch c.text[c.pos] {
	case ':':
		return c.blankAt(c.pos + 1)
	case '#':
		return c.column() == 0 || c.blankAt(c.pos-1)
	case ',', '?', '[', ']', '{', '}':
		return inFlow
	default:
		return false
	}
}

// continuePlain moves to the next line that has text, if the scalar may go on there.
func (c *cursor) continuePlain(parent int, inFlow bool) bool {
	next := *c
	for next.skipBreak() {
		next.skipBlanks()
	}
	if next.atMarker() || !inFlow && next.column() <= parent {
		return false
	}
	*c = next
	return true
}

// skipBlockScalar passes a | or > scalar, and stops at the start of the next line.
func (c *cursor) skipBlockScalar(parent int) {
	indent := 0
	header := bytes.TrimLeft(c.text[c.pos+1:min(c.pos+3, len(c.text))], "+-")
	if len(header) > 0 && '1' <= header[0] && header[0] <= '9' {
		indent = max(parent, 0) + int(header[0]-'0')
	}
	least := max(parent+1, 1)
	for c.skipLine(); c.skipBreak(); c.skipLine() {
		for c.pos < len(c.text) && c.text[c.pos] == ' ' {
			c.pos++
		}
		if c.pos == len(c.text) || c.breakAt(c.pos) > 0 {
			least = max(least, c.column())
			continue
		}
		if indent == 0 {
			indent = max(least, c.column())
		}
		if c.column() < indent {
			c.pos = c.lineStart
			return
		}
	}
}
