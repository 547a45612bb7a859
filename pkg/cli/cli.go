// Package cli is the entry point of graft's command line.
//
// Commands use only the streams that they are given, and the exit code is
// returned, so another program or a test can run them in its own process.
package cli

import (
	"context"
	"io"

	"github.com/graft/graft/internal/command"
	"github.com/graft/graft/internal/command/session"
)

// Streams are a command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// Main runs the command line in args, which starts with the program's name, and returns its exit code.
func Main(ctx context.Context, args []string, streams Streams) int {
	return command.Main(ctx, args, session.Streams(streams))
}
