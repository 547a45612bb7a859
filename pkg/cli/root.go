// Package cli is graft's command line, one file per command.
//
// Results go to standard output and progress to standard error. Commands use
// only the streams that they are given and return their exit code as an error,
// so that a test can run them in its own process.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graft/graft/internal/version"
)

// Streams are a command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// Main runs the command line in args, which starts with the program's name, and returns its exit code.
func Main(ctx context.Context, args []string, streams Streams) int {
	root := newRootCommand(args[0], streams)
	root.SetArgs(args[1:])
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	exit := &exitError{code: 1, err: err}
	errors.As(err, &exit)
	if exit.err != nil {
		_, _ = fmt.Fprintln(streams.Err, "error:", err)
	}
	return exit.code
}

// exitError ends the program with its code. Without err, nothing is printed.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit code %d", e.code)
	}
	return e.err.Error()
}

func (e *exitError) Unwrap() error { return e.err }

func newRootCommand(program string, streams Streams) *cobra.Command {
	root := &cobra.Command{
		Use:           "graft",
		Short:         "Keep bundles of manifests applied to Kubernetes clusters",
		Version:       version.Get(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if strings.HasPrefix(filepath.Base(program), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl graft"}
	}
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.Err)
	root.SetVersionTemplate("graft {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	root.AddCommand(newRunCommand(streams), newVersionCommand(streams))
	return root
}
