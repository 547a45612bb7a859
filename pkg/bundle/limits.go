package bundle

import "fmt"

const (
	maxObjects = 5000
	maxBytes   = 64 << 20
	maxDepth   = 200

	// A node is a key, a value or a comment. Two bytes of text can make one, and
	// the parser spends about 170 on it, so bytes alone do not bound memory.
	maxNodes         = 2_000_000
	maxDocumentNodes = 750_000

	maxWarnings = 20
)

var (
	tooManyObjects = fmt.Sprintf("the bundle has more than %d objects; split it", maxObjects)
	tooManyBytes   = fmt.Sprintf("the bundle is larger than %d MiB once decompressed and expanded; split it", maxBytes>>20)
	tooDeep        = fmt.Sprintf("the document is nested more than %d levels deep", maxDepth)
	tooManyNodes   = fmt.Sprintf("the bundle has more than %d keys and values once expanded; split it", maxNodes)
	tooDense       = fmt.Sprintf("the document has more than %d keys and values; split it", maxDocumentNodes)
)

// size is an amount of input, as the limits count it.
type size struct{ bytes, nodes int }

// spend adds more to a bundle's size, unless that passes a limit.
func (s *size) spend(more size, source Source) error {
	s.bytes += more.bytes
	s.nodes += more.nodes
	switch {
	case s.bytes > maxBytes:
		return errorAt(source, "%s", tooManyBytes)
	case s.nodes > maxNodes:
		return errorAt(source, "%s", tooManyNodes)
	default:
		return nil
	}
}
