package session

import (
	"fmt"
)

const (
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
