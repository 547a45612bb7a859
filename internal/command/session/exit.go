package session

import (
	"fmt"
)

const (
	// RolledBack is the exit code of a wait for a revision that has been rejected.
	RolledBack = 3
	// Gated is that of a wait that ends while an approval or a window is awaited.
	Gated = 4
	// Interrupted is the exit code that a shell gives for Ctrl-C.
	Interrupted = 130
	// FailsWithTwo marks a command whose exit code 1 is a result.
	FailsWithTwo = "failsWithTwo"
)

// ExitError ends the program with its code. Without err, nothing is printed.
type ExitError struct {
	Code int
	Err  error
}

func (e *ExitError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("exit code %d", e.Code)
	}
	return e.Err.Error()
}

func (e *ExitError) Unwrap() error { return e.Err }
