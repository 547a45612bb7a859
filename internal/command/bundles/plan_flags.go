package bundles

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/pkg/origin"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/policy"
)

// controllerFlags stand in for the controller's, where no ManagedResource shows those.
type controllerFlags struct {
	flags              *pflag.FlagSet
	clusterID          string
	previousClusterIDs []string
	policies           *pflag.FlagSet
}

const asController = " (default: as the controller)"

func (f *controllerFlags) addTo(cmd *cobra.Command) {
	f.flags, f.policies = cmd.Flags(), pflag.NewFlagSet("", pflag.ContinueOnError)
	f.flags.StringVar(&f.clusterID, "cluster-id", "", "cluster id in the stamp"+asController)
	f.flags.StringSliceVar(&f.previousClusterIDs, "previous-cluster-id", nil, "cluster ids whose stamps may be adopted, or *"+asController)
	new(policy.Policies).AddFlags(f.policies)
	f.policies.VisitAll(func(flag *pflag.Flag) { flag.Usage, flag.DefValue = flag.Usage+asController, "" })
	f.flags.AddFlagSet(f.policies)
}

func (f *controllerFlags) SetsClusterID() bool { return f.flags.Changed("cluster-id") }

func (f *controllerFlags) Apply(ctx context.Context, source client.Reader, settings *plan.Settings) (err error) {
	if f.flags.Changed("cluster-id") {
		settings.ClusterID, err = origin.ResolveClusterID(ctx, source, f.clusterID)
	}
	if f.flags.Changed("previous-cluster-id") {
		settings.PreviousClusterIDs = f.previousClusterIDs
	}
	inForce := pflag.NewFlagSet("", pflag.ContinueOnError)
	settings.Policies.AddFlags(inForce)
	f.policies.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			err = errors.Join(err, inForce.Set(flag.Name, flag.Value.String()))
		}
	})
	return err
}
