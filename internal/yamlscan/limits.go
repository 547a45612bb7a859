package yamlscan

import "fmt"

// The limits of one bundle.
const (
	MaxObjects = 5000
	MaxBytes   = 64 << 20
	MaxDepth   = 200

	// A node is a key, a value or a comment. Two bytes of text can make one, and
	// the parser spends about 170 on it, so bytes alone do not bound memory.
	MaxNodes         = 2_000_000
	MaxDocumentNodes = 750_000
)

// The causes for input past each limit.
var (
	TooManyObjects = fmt.Sprintf("the bundle has more than %d objects; split it", MaxObjects)
	TooManyBytes   = fmt.Sprintf("the bundle is larger than %d MiB once decompressed and expanded; split it", MaxBytes>>20)
	TooDeep        = fmt.Sprintf("the document is nested more than %d levels deep", MaxDepth)
	TooManyNodes   = fmt.Sprintf("the bundle has more than %d keys and values once expanded; split it", MaxNodes)
	TooDense       = fmt.Sprintf("the document has more than %d keys and values; split it", MaxDocumentNodes)
)

// Size is an amount of input, as the limits count it.
type Size struct{ Bytes, Nodes, Objects int }

// Add adds more, and returns an *Error for the line if that passes a limit.
func (s *Size) Add(more Size, line int) error {
	*s = Size{s.Bytes + more.Bytes, s.Nodes + more.Nodes, s.Objects + more.Objects}
	switch {
	case s.Objects > MaxObjects:
		return errorAt(line, TooManyObjects)
	case s.Bytes > MaxBytes:
		return errorAt(line, TooManyBytes)
	case s.Nodes > MaxNodes:
		return errorAt(line, TooManyNodes)
	default:
		return nil
	}
}

// Error says in which line and why text was refused. It quotes no input.
type Error struct {
	Line  int
	Cause string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

func errorAt(line int, cause string) error { return &Error{line, cause} }
