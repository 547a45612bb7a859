// Package yamlscan splits YAML or JSON text into documents, and parses them
// within limits on size and depth.
//
// Scan counts without building anything. That reads the text twice, and lets
// input past a limit be refused before the parser spends a hundred times its
// size on it. All errors are *Error.
package yamlscan

import (
	"bytes"
	"cmp"
)

// Document is one YAML document or JSON object that is not yet parsed.
type Document struct {
	Text []byte
	// Line is where it starts.
	Line int
	// Nodes is at least the number of nodes that parsing it makes.
	Nodes int
	// objects is how many objects it appears to hold.
	objects int
	// aliasLine is the line of its first alias, or 0.
	aliasLine int
	// bareTags holds the offsets just past each "!" that stands alone.
	bareTags []int
}

// parserCost is what starting the parser costs, in nodes. It is counted for the
// documents that the limit on objects does not bound.
const parserCost = 100

// scanner splits text into documents and counts their nodes, levels and
// objects without building anything. It finds tokens where the YAML library
// does, and leaves it to the library to say whether they make sense.
type scanner struct {
	cursor
	total     *Size
	documents []Document

	current    Document
	start, end int // of the current document; start is -1 between documents

	// blocks holds the open block collections: twice the column for a mapping,
	// and one more for a sequence, which may share its parent's column.
	blocks []int
	flows  []byte // the open brackets
	// keyColumn is where a key on this line would have begun, or -1.
	keyColumn int
	scalar    []byte // the last one, if it is on one line
	inItems   bool
	anchors   anchors
}

// Scan returns the documents of text that are not empty, and adds their nodes,
// objects and aliases to total.
func Scan(text []byte, total *Size) ([]Document, error) {
	s := scanner{cursor: cursor{text: text, line: 1}, total: total, start: -1, keyColumn: -1}
	s.skipByteOrderMarks()
	for s.skipBlanks(); s.pos < len(text); s.skipBlanks() {
		if err := s.step(); err != nil {
			return nil, err
		}
	}
	err := s.endDocument()
	return s.documents, err
}

func (s *scanner) step() error {
	switch c := s.text[s.pos]; {
	case s.skipBreak():
		for s.skipBlanks(); s.skipBreak(); {
			s.skipBlanks()
		}
		if len(s.flows) == 0 {
			s.keyColumn = -1
		}
		return nil
	case c == '#', c == '%' && s.start < 0 && s.column() == 0:
		s.skipLine()
		if s.start >= 0 {
			s.current.Nodes++
		}
	case s.atMarker():
		s.pos += len("---")
		s.lineStart = s.pos
		return s.endDocument()
	case s.afterBraces() && (c == '{' || s.skipByteOrderMarks()):
		return s.endDocument()
	default:
		s.beginDocument(c)
		s.token(c)
		s.end = s.pos
	}
	return s.checkLimits()
}

// afterBraces reports whether the document so far is one whole {…}.
func (s *scanner) afterBraces() bool {
	return s.start >= 0 && len(s.flows)+len(s.blocks) == 0 && s.text[s.start] == '{'
}

func (s *scanner) beginDocument(c byte) {
	if s.start >= 0 {
		return
	}
	if c == '{' {
		s.lineStart = s.pos
	}
	s.start, s.current = s.lineStart, Document{Line: s.line, Nodes: 1}
}

func (s *scanner) endDocument() error {
	if s.start < 0 {
		return nil
	}
	s.current.Text = s.text[s.start:s.end]
	s.documents = append(s.documents, s.current)
	s.start, s.keyColumn, s.blocks, s.flows, s.inItems = -1, -1, s.blocks[:0], s.flows[:0], false

	added := s.anchors.added
	s.anchors = anchors{}
	if added.Nodes += s.current.Nodes; s.current.objects == 0 {
		added.Nodes += parserCost
	}
	added.Objects = s.current.objects
	return s.total.Add(added, s.current.Line)
}

func (s *scanner) checkLimits() error {
	s.anchors.reach(s.depth())
	switch {
	case s.anchors.deepest > MaxDepth:
		return errorAt(s.line, TooDeep)
	case s.current.Nodes > MaxDocumentNodes:
		return errorAt(s.current.Line, TooDense)
	default:
		total := *s.total // A copy: the document is counted when it ends.
		return total.Add(s.anchors.added, s.line)
	}
}

// progress is the size of the document so far, without what aliases add.
func (s *scanner) progress() Size {
	return Size{Bytes: s.pos, Nodes: s.current.Nodes}
}

func (s *scanner) depth() int {
	return len(s.blocks) + len(s.flows)
}

// indent is the column of the innermost block collection, or -1.
func (s *scanner) indent() int {
	if len(s.blocks) == 0 {
		return -1
	}
	return s.blocks[len(s.blocks)-1] / 2
}

func (s *scanner) token(c byte) {
	inFlow := len(s.flows) > 0
	if !inFlow {
		s.closeBlocks(2*s.column() + 1)
		if s.keyColumn < 0 {
			s.keyColumn = s.column()
		}
	}
	switch {
	case c == '[', c == '{', c == ',', c == ']', c == '}':
		s.flowIndicator(c)
	case c == '-' && s.blankAt(s.pos+1):
		s.entry(2*s.column()+1, 1)
	case c == '?' && (inFlow || s.blankAt(s.pos+1)):
		s.entry(2*s.column(), 2)
	case c == ':' && (inFlow || s.blankAt(s.pos+1)):
		s.entry(2*s.keyColumn, 2)
		s.countKey()
	case c == '&':
		s.current.Nodes++ // Remembering it costs as much.
		s.anchors.begin(s.skipAnchor(), s.progress(), s.depth())
	case c == '*':
		s.current.aliasLine = cmp.Or(s.current.aliasLine, s.line)
		s.anchors.alias(s.skipAnchor(), s.depth())
	case c == '!':
		if s.blankAt(s.pos + 1) {
			s.current.Nodes++
			s.current.bareTags = append(s.current.bareTags, s.pos+1-s.start)
		}
		s.skipWord()
	case (c == '|' || c == '>') && !inFlow:
		s.skipBlockScalar(s.indent())
		s.keyColumn = -1
	case c == '"', c == '\'':
		s.scalar = s.skipQuoted(c)
	default:
		line := s.line
		s.scalar = s.skipPlain(s.indent(), inFlow)
		if s.line != line && !inFlow {
			s.keyColumn = -1
		}
	}
}

func (s *scanner) flowIndicator(c byte) {
	s.pos++
	if c != '[' && c != '{' {
		s.anchors.end(s.progress(), s.depth())
	}
	switch c {
	case ']', '}':
		s.flows = s.flows[:max(len(s.flows)-1, 0)]
		return
	case '[', '{':
		s.flows = append(s.flows, c)
		if c == '{' {
			s.countMapping()
		}
	}
	s.current.Nodes++
	if s.inBraces() {
		s.current.Nodes++
	}
}

func (s *scanner) inBraces() bool {
	return len(s.flows) > 0 && s.flows[len(s.flows)-1] == '{'
}

// entry passes the indicator of an entry in the block collection at level.
func (s *scanner) entry(level, nodes int) {
	s.pos++
	if len(s.flows) == 0 {
		s.enterBlock(level)
		s.anchors.end(s.progress(), s.depth())
	}
	if !s.inBraces() { // There, the brace or comma before has counted the pair.
		s.current.Nodes += nodes
	}
}

func (s *scanner) enterBlock(level int) {
	s.keyColumn = -1
	s.closeBlocks(level)
	if len(s.blocks) == 0 || s.blocks[len(s.blocks)-1] < level {
		s.blocks = append(s.blocks, level)
		if level%2 == 0 {
			s.countMapping()
		}
	}
}

func (s *scanner) closeBlocks(level int) {
	for len(s.blocks) > 0 && s.blocks[len(s.blocks)-1] > level {
		s.blocks = s.blocks[:len(s.blocks)-1]
	}
}

// countKey and countMapping count a document as one object, or as its items.
func (s *scanner) countKey() {
	if s.depth() != 1 {
		return
	}
	if s.inItems = bytes.Equal(s.scalar, []byte("items")); s.inItems {
		s.current.objects = 0
	} else {
		s.current.objects = max(s.current.objects, 1)
	}
}

func (s *scanner) countMapping() {
	if s.inItems && s.depth() == 3 {
		s.current.objects++
	}
}
