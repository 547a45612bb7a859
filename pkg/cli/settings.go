package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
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

func (f *controllerFlags) addClusterID(cmd *cobra.Command) {
	f.flags, f.policies = cmd.Flags(), pflag.NewFlagSet("", pflag.ContinueOnError)
	f.flags.StringVar(&f.clusterID, "cluster-id", "", "cluster id in the stamp"+asController)
}

func (f *controllerFlags) addAll(cmd *cobra.Command) {
	f.addClusterID(cmd)
	f.flags.StringSliceVar(&f.previousClusterIDs, "previous-cluster-id", nil, "cluster ids whose stamps may be adopted, or *"+asController)
	new(policy.Policies).AddFlags(f.policies)
	f.policies.VisitAll(func(flag *pflag.Flag) { flag.Usage, flag.DefValue = flag.Usage+asController, "" })
	f.flags.AddFlagSet(f.policies)
}

// override changes the settings that flags name.
func (f *controllerFlags) override(ctx context.Context, source client.Reader, settings *plan.Settings) (err error) {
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

// settingsFor finds out how the controller will treat a ManagedResource, and says what it had to assume.
func (s *session) settingsFor(ctx context.Context, flags *controllerFlags, l landscape, mr *resourcesv1alpha1.ManagedResource, cluster *connection) (plan.Settings, error) {
	settings, known := plan.DefaultSettings(), false
	if witness := l.witness(mr); witness != nil {
		settings, known = plan.SettingsOf(witness)
	}
	if known {
		return settings, flags.override(ctx, s.source, &settings)
	}
	const unknown = "no ManagedResource of class %s shows graft's settings: assuming %s, and the default of each policy that no flag sets"
	switch stamp, found := firstStamp(ctx, cluster, mr); {
	case flags.flags.Changed("cluster-id"):
		s.note(unknown, mr.Class(), "--cluster-id as given")
	case found:
		settings.ClusterID = stamp.ClusterID
		s.note(unknown, mr.Class(), fmt.Sprintf("--cluster-id=%q as on its objects", stamp.ClusterID))
	default:
		s.note(unknown, mr.Class(), "an empty --cluster-id")
	}
	return settings, flags.override(ctx, s.source, &settings)
}
