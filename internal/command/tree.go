package command

import (
	"github.com/spf13/cobra"

	"github.com/graft/graft/internal/command/session"
)

// Tree returns the commands with their flags, for the manual to be generated from and checked against. It is not for running them.
func Tree() *cobra.Command {
	root := newRootCommand("graft", session.Streams{})
	root.InitDefaultCompletionCmd()
	return root
}
