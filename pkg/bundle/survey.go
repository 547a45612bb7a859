package bundle

import (
	"bytes"
	"cmp"
)

// document is one YAML document or JSON object that is not yet parsed.
type document struct {
	text   []byte
	source Source
	// nodes is at least the number of nodes that parsing it makes.
	nodes int
	// objects is how many objects it appears to hold.
	objects int
	// aliasLine is the line of its first alias, or 0.
	aliasLine int
	// bareTags holds the offsets just past each "!" that stands alone.
	bareTags []int
}

// parserCost is what starting the parser costs, in nodes. It is charged for the
// documents that the limit on objects does not bound.
const parserCost = 100

// surveyor splits text into documents and counts their nodes, levels and
// objects without building anything. It finds tokens where the YAML library
// does, and leaves it to the library to say whether they make sense.
type surveyor struct {
	cursor
	source    Source
	total     *size
	objects   *int
	documents []document

	current    document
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

// survey returns the documents of text that are not empty, and adds them to the
// bundle's totals.
func survey(text []byte, source Source, total *size, objects *int) ([]document, error) {
	s := surveyor{cursor: cursor{text: text, line: 1}, source: source, total: total, objects: objects, start: -1, keyColumn: -1}
	s.skipByteOrderMarks()
	for s.skipBlanks(); s.pos < len(text); s.skipBlanks() {
		if err := s.step(); err != nil {
			return nil, err
		}
	}
	err := s.endDocument()
	return s.documents, err
}

func (s *surveyor) step() error {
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
			s.current.nodes++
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
func (s *surveyor) afterBraces() bool {
	return s.start >= 0 && len(s.flows)+len(s.blocks) == 0 && s.text[s.start] == '{'
}

func (s *surveyor) beginDocument(c byte) {
	if s.start >= 0 {
		return
	}
	if c == '{' {
		s.lineStart = s.pos
	}
	s.start, s.current = s.lineStart, document{source: s.source.at(s.line), nodes: 1}
}

func (s *surveyor) endDocument() error {
	if s.start < 0 {
		return nil
	}
	s.current.text = s.text[s.start:s.end]
	s.documents = append(s.documents, s.current)
	s.start, s.keyColumn, s.blocks, s.flows, s.inItems = -1, -1, s.blocks[:0], s.flows[:0], false

	added := s.anchors.added
	s.anchors = anchors{}
	if added.nodes += s.current.nodes; s.current.objects == 0 {
		added.nodes += parserCost
	}
	if *s.objects += s.current.objects; *s.objects > maxObjects {
		return errorAt(s.current.source, "%s", tooManyObjects)
	}
	return s.total.spend(added, s.current.source)
}

func (s *surveyor) checkLimits() error {
	s.anchors.reach(s.depth())
	switch {
	case s.anchors.deepest > maxDepth:
		return errorAt(s.source.at(s.line), "%s", tooDeep)
	case s.current.nodes > maxDocumentNodes:
		return errorAt(s.current.source, "%s", tooDense)
	default:
		total := *s.total // A trial: the document is charged when it ends.
		return total.spend(s.anchors.added, s.source.at(s.line))
	}
}

// progress is the size of the document so far, without what aliases add.
func (s *surveyor) progress() size {
	return size{bytes: s.pos, nodes: s.current.nodes}
}

func (s *surveyor) depth() int {
	return len(s.blocks) + len(s.flows)
}

// indent is the column of the innermost block collection, or -1.
func (s *surveyor) indent() int {
	if len(s.blocks) == 0 {
		return -1
	}
	return s.blocks[len(s.blocks)-1] / 2
}

func (s *surveyor) token(c byte) {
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
		s.noteKey()
	case c == '&':
		s.current.nodes++ // Remembering it costs as much.
		s.anchors.begin(s.skipAnchor(), s.progress(), s.depth())
	case c == '*':
		s.current.aliasLine = cmp.Or(s.current.aliasLine, s.line)
		s.anchors.alias(s.skipAnchor(), s.depth())
	case c == '!':
		if s.blankAt(s.pos + 1) {
			s.current.nodes++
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

func (s *surveyor) flowIndicator(c byte) {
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
			s.noteMapping()
		}
	}
	s.current.nodes++
	if s.inBraces() {
		s.current.nodes++
	}
}

func (s *surveyor) inBraces() bool {
	return len(s.flows) > 0 && s.flows[len(s.flows)-1] == '{'
}

// entry passes the indicator of an entry in the block collection at level.
func (s *surveyor) entry(level, nodes int) {
	s.pos++
	if len(s.flows) == 0 {
		s.enterBlock(level)
		s.anchors.end(s.progress(), s.depth())
	}
	if !s.inBraces() { // There, the brace or comma before has counted the pair.
		s.current.nodes += nodes
	}
}

func (s *surveyor) enterBlock(level int) {
	s.keyColumn = -1
	s.closeBlocks(level)
	if len(s.blocks) == 0 || s.blocks[len(s.blocks)-1] < level {
		s.blocks = append(s.blocks, level)
		if level%2 == 0 {
			s.noteMapping()
		}
	}
}

func (s *surveyor) closeBlocks(level int) {
	for len(s.blocks) > 0 && s.blocks[len(s.blocks)-1] > level {
		s.blocks = s.blocks[:len(s.blocks)-1]
	}
}

// noteKey and noteMapping count a document as one object, or as its items.
func (s *surveyor) noteKey() {
	if s.depth() != 1 {
		return
	}
	if s.inItems = bytes.Equal(s.scalar, []byte("items")); s.inItems {
		s.current.objects = 0
	} else {
		s.current.objects = max(s.current.objects, 1)
	}
}

func (s *surveyor) noteMapping() {
	if s.inItems && s.depth() == 3 {
		s.current.objects++
	}
}
