package command

import (
	"github.com/spf13/cobra"

	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/heap"
	"github.com/graft/graft/internal/settings"
	"github.com/graft/graft/internal/version"
	"github.com/graft/graft/pkg/controller"
)

func newRunCommand(streams session.Streams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the controller",
		Long: `Run the controller: keep the ManagedResources of the source cluster applied to their targets.

It takes the flags and the configuration file of gardener-resource-manager, and stops cleanly on SIGTERM.`,
		Example: `  # Serve the cluster of the current context
  graft run --install-crds

  # Apply one namespace's ManagedResources to another cluster
  graft run --namespace shoot-a --target-kubeconfig shoot-a.kubeconfig --cluster-id seed-1`,
		Version: version.Get(),
		Args:    cobra.NoArgs,
	}
	given := settings.New(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options, err := given.Resolve(streams.Err)
		if err != nil {
			return err
		}
		heap.Pace()
		return controller.Run(cmd.Context(), options)
	}
	return cmd
}
