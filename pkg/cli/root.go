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

	"github.com/graft/graft/internal/terminal"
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
	if strings.HasPrefix(filepath.Base(args[0]), "kubectl_complete-") { // The name under which kubectl asks a plugin.
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, args[1:]...))
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit := &exitError{code: 1, err: err}
	switch {
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		exit.code, err = interrupted, errors.New("interrupted; what was submitted before goes on")
	case errors.As(err, &exit):
	case cmd.Annotations[failsWithTwo] != "":
		exit.code = 2
	}
	if exit.err != nil {
		terminal.NewPrinter(streams.Err).Printf(terminal.Red, "error: %v", err)
	}
	return exit.code
}

const (
	// interrupted is the exit code that a shell gives for Ctrl-C.
	interrupted = 130
	// failsWithTwo marks a command whose exit code 1 is a result.
	failsWithTwo = "failsWithTwo"
)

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
		Use:   "graft",
		Short: "Keep bundles of manifests applied to Kubernetes clusters",
		Example: `  helm template web ./chart | graft plan web -f -
  helm template web ./chart | graft apply web -f - --wait
  graft status web`,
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
	addSection(root, "Bundles:", newApplyCommand(streams), newPlanCommand(streams), newPackCommand(streams))
	addSection(root, "Looking:", newStatusCommand(streams), newShowCommand(streams), newTraceCommand(streams), newAuditCommand(streams))
	addSection(root, "Many clusters:", newTargetCommand(streams), newRolloutCommand(streams))
	root.AddCommand(newRunCommand(streams), newVersionCommand(streams))
	return root
}

func addSection(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// newGroup returns a command that only holds others. Cobra's own would take a mistyped one for a success.
func newGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: name, Short: short, FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true}}
	group.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("unknown command %q; see '%s --help'", args[0], cmd.CommandPath())
		}
		return cmd.Help()
	}
	group.AddCommand(commands...)
	return group
}
