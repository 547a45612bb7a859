// Package options is what the settings of `graft run` hand to the controller.
package options

import (
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/graft/graft/internal/credentials"
	"github.com/graft/graft/internal/tenancy"
	"github.com/graft/graft/pkg/policy"
)

// Options configure one graft process. They mirror the flags of `graft run`, which hold the defaults.
type Options struct {
	Log *slog.Logger

	// Source holds the ManagedResources. Target is the built-in target, which a shard does not use.
	Source, Target *rest.Config
	TargetIsSource bool
	// TargetQPS and TargetBurst limit the requests to each Target's cluster, unless they are zero.
	TargetQPS   float32
	TargetBurst int
	// CredentialProviders are the plugins that Targets may use. Nil allows none.
	CredentialProviders *credentials.Providers
	// Namespaces are those served in the source, and TargetNamespaces those watched in Target. None means all.
	Namespaces, TargetNamespaces        []string
	ResourceClass, Shard                string
	Tenancy                             tenancy.Policy
	InstallCRDs                         bool
	CacheResyncPeriod, CacheSyncTimeout time.Duration

	// ClusterID is the setting, which may be <cluster> or <default>.
	ClusterID, ManagedBy               string
	PreviousClusterIDs, RevertManagers []string
	Policies                           policy.Policies
	SyncPeriod                         time.Duration
	Workers                            int
	AlwaysUpdate                       bool
	// GarbageCollectorPeriod is zero when the collector is off.
	GarbageCollectorPeriod time.Duration
	// JournalRetention is zero when no journal is kept.
	JournalRetention time.Duration

	Election                       Election
	HealthAddress, MetricsAddress  string
	Profiling, ContentionProfiling bool
}

// Election configures the Lease that lets one replica work at a time.
type Election struct {
	Enabled                                   bool
	ID, Namespace                             string
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
}

// Lease names a process's Lease. It is zero without leader election.
func Lease(o Options) types.NamespacedName {
	if !o.Election.Enabled {
		return types.NamespacedName{}
	}
	name := o.Election.ID
	if o.Shard != "" {
		name += "-shard-" + o.Shard
	}
	return types.NamespacedName{Namespace: o.Election.Namespace, Name: name}
}
