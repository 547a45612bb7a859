// Package command is graft's command line: a folder for each group of commands, joined in newRootCommand.
//
// A command parses flags, writes and prints; what it reads comes from package view.
// Results go to standard output, and progress to standard error.
package command

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graft/graft/internal/command/bundles"
	"github.com/graft/graft/internal/command/deletion"
	"github.com/graft/graft/internal/command/inspect"
	"github.com/graft/graft/internal/command/recovery"
	"github.com/graft/graft/internal/command/rollouts"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/command/suspension"
	"github.com/graft/graft/internal/command/targets"
	"github.com/graft/graft/internal/command/webpage"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/version"
)

// Main runs the command line in args, which starts with the program's name, and returns its exit code.
func Main(ctx context.Context, args []string, streams session.Streams) int {
	root := newRootCommand(args[0], streams)
	root.SetArgs(args[1:])
	if strings.HasPrefix(filepath.Base(args[0]), "kubectl_complete-") { // The name under which kubectl asks a plugin.
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, args[1:]...))
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit := &session.ExitError{Code: 1, Err: err}
	switch {
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		exit.Code, err = session.Interrupted, errors.New("interrupted; what was submitted before goes on")
	case errors.As(err, &exit):
	case cmd.Annotations[session.FailsWithTwo] != "":
		exit.Code = 2
	}
	if exit.Err != nil {
		terminal.NewPrinter(streams.Err).Printf(terminal.Red, "error: %v", err)
	}
	return exit.Code
}

func newRootCommand(program string, streams session.Streams) *cobra.Command {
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
	addSection(root, "Bundles:", bundles.Apply(streams), bundles.Plan(streams), bundles.Pack(streams), deletion.Delete(streams), deletion.Confirm(streams))
	addSection(root, "Looking:", inspect.Status(streams), inspect.Show(streams), inspect.Trace(streams), inspect.Audit(streams), webpage.Command(streams))
	addSection(root, "Many clusters:", targets.Command(streams), rollouts.Command(streams))
	addSection(root, "Recovery:", recovery.History(streams), recovery.Backup(streams), recovery.Restore(streams))
	addSection(root, "Emergency edits:", suspension.Suspend(streams), suspension.Resume(streams))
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
