package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/graft/graft/internal/version"
)

func newVersionCommand(streams Streams) *cobra.Command {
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
