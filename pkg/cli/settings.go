package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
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

// landscape is the source's ManagedResources and Targets, as far as the user may see them.
type landscape struct {
	resources []*resourcesv1alpha1.ManagedResource
	targets   []graftv1alpha1.Target
	// namespace is the only one that could be read, or "" for all.
	namespace string
}

func (s *session) readLandscape(ctx context.Context) (l landscape, err error) {
	if l.resources, l.namespace, err = s.listVisibleResources(ctx); err == nil {
		l.targets, err = s.listVisibleTargets(ctx)
	}
	return l, err
}

func (l landscape) targetOf(mr *resourcesv1alpha1.ManagedResource) *graftv1alpha1.Target {
	return targetOf(l.targets, mr.Namespace, inventoryClass(mr))
}

// serves reports whether anything shows that a class leads to a cluster from a namespace.
func (l landscape) serves(namespace, class string) bool {
	return targetOf(l.targets, namespace, class) != nil || slices.ContainsFunc(l.resources, func(mr *resourcesv1alpha1.ManagedResource) bool {
		held, found := resourcesv1alpha1.FinalizerClass(mr.Finalizers)
		return found && held == class && l.targetOf(mr) == nil
	})
}

// ignoresClassOf reports whether a controller of class * serves a ManagedResource. Only
// that one applies another class under the default class's finalizer. It goes
// by what is stored, since a draft's class is not the one that its status is about.
func (l landscape) ignoresClassOf(mr *resourcesv1alpha1.ManagedResource) bool {
	return inventoryClass(mr) == resourcesv1alpha1.DefaultClass && slices.ContainsFunc(l.resources, func(stored *resourcesv1alpha1.ManagedResource) bool {
		return stored.UID == mr.UID && stored.Class() != inventoryClass(stored) && isApplied(stored)
	})
}

// witness returns the ManagedResource that best shows the settings for mr, or nil:
// itself, one of its class, or for a Target's class any other in its namespace or beyond.
func (l landscape) witness(mr *resourcesv1alpha1.ManagedResource) (best *resourcesv1alpha1.ManagedResource) {
	hasTarget, bestScore := l.targetOf(mr) != nil, 0
	for _, other := range l.resources {
		if other.Annotations[graftv1alpha1.Origin] == "" {
			continue
		}
		score := 0
		switch sameClass := inventoryClass(other) == inventoryClass(mr); {
		case sameClass && other.Namespace == mr.Namespace && other.Name == mr.Name:
			return other
		case sameClass && other.Namespace == mr.Namespace:
			score = 3
		case hasTarget && other.Namespace == mr.Namespace:
			score = 2
		case hasTarget || sameClass && l.targetOf(other) == nil:
			score = 1
		}
		if score > bestScore {
			best, bestScore = other, score
		}
	}
	return best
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

// firstStamp returns the stamp that Gardener's applier has put on a ManagedResource's objects.
func firstStamp(ctx context.Context, cluster *connection, mr *resourcesv1alpha1.ManagedResource) (origin.Origin, bool) {
	const tries = 10
	entries := inventory.Read(mr.Status.Resources).Sorted()
	for _, entry := range entries[:min(len(entries), tries)] {
		if live, _ := cluster.Get(ctx, entry.Ref); live != nil && bearsStampOf(live, mr) {
			return origin.Parse(stampOf(live))
		}
	}
	return origin.Origin{}, false
}
