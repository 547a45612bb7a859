package yamlscan

// anchors estimates, while a document is scanned, what its aliases add to it.
// An anchor is taken to reach to the next entry at its own depth, which for an
// anchored key is too far.
type anchors struct {
	open  []openAnchor
	ended map[string]extent
	// added is what the aliases so far expand to.
	added Size
	// deepest is the deepest level since the innermost open anchor began.
	deepest int
}

type openAnchor struct {
	name  string
	start Size
	depth int
	// deepest is the value to go back to.
	deepest int
}

func (a *anchors) reach(depth int) {
	a.deepest = max(a.deepest, depth)
}

func (a *anchors) begin(name []byte, at Size, depth int) {
	a.open = append(a.open, openAnchor{name: string(name), start: a.expanded(at), depth: depth, deepest: a.deepest})
	a.deepest = depth
	delete(a.ended, string(name))
}

// end ends the anchors that began at depth or deeper.
func (a *anchors) end(at Size, depth int) {
	for len(a.open) > 0 && a.open[len(a.open)-1].depth >= depth {
		anchor, end := a.open[len(a.open)-1], a.expanded(at)
		a.open = a.open[:len(a.open)-1]
		if a.ended == nil {
			a.ended = map[string]extent{}
		}
		a.ended[anchor.name] = extent{
			Size:  Size{Bytes: end.Bytes - anchor.start.Bytes, Nodes: end.Nodes - anchor.start.Nodes + 1},
			depth: a.deepest - anchor.depth,
		}
		a.reach(anchor.deepest)
	}
}

// alias adds nothing for an anchor that is unknown or still open: that is left
// to the parser and to checkAliases.
func (a *anchors) alias(name []byte, depth int) {
	anchored := a.ended[string(name)]
	a.added = a.expanded(anchored.Size)
	a.reach(depth + anchored.depth)
}

func (a *anchors) expanded(s Size) Size {
	return Size{Bytes: s.Bytes + a.added.Bytes, Nodes: s.Nodes + a.added.Nodes}
}
