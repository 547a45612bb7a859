package command

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/version"
)

func newVersionCommand(streams session.Streams) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print graft's version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(streams.Out, "graft", version.Get())
			return err
		},
	}
}
