// Package settings turns the flags, the environment and the --config file of
// `graft run` into the controller's options.
//
// A flag wins over the environment, and that over the file. Whatever is given
// but has no effect is logged once, so that nobody relies on it unawares.
package settings

import (
	"time"

	"github.com/spf13/pflag"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/journal"
	"github.com/graft/graft/internal/options"
)

// Settings are the values behind the flags of `graft run`.
type Settings struct {
	flags   *pflag.FlagSet
	options options.Options

	configFile          string
	providersFile       string
	source, target      connection
	logLevel, logFormat string
	warnings            []warning
}

// New adds the flags of `graft run` to flags.
func New(flags *pflag.FlagSet) *Settings {
	s := &Settings{flags: flags}
	flags.SortFlags = false
	flags.StringVar(&s.configFile, "config", "", "a ResourceManagerConfiguration file, as Gardener's applier takes it; flags win over it")
	s.addClusterFlags()
	s.addApplyFlags()
	s.options.Policies.AddFlags(flags)
	s.addElectionFlags()
	s.addProcessFlags()
	s.addInertFlags()
	return s
}

func (s *Settings) addClusterFlags() {
	f, o := s.flags, &s.options
	f.StringVar(&s.source.kubeconfig, "kubeconfig", "", "the source cluster, which holds the ManagedResources; if unset, $KUBECONFIG, then the cluster that graft runs in, then ~/.kube/config")
	f.StringVar(&s.target.kubeconfig, "target-kubeconfig", "", "the cluster that --resource-class is applied to; if unset, $TARGET_KUBECONFIG, then the source")
	f.StringSliceVarP(&o.Namespaces, "namespace", "n", nil, "serve only these namespaces of the source (repeatable); if unset, all")
	f.StringSliceVar(&o.TargetNamespaces, "extra-target-namespace", nil, "watch and collect garbage only in these namespaces of the built-in target, added to those in --config (repeatable); if there are none, in all")
	f.StringVar(&o.ResourceClass, "resource-class", resourcesv1alpha1.DefaultClass, "the class that is applied to the built-in target; * is every class, and turns Targets and Sets off")
	f.StringVar(&o.Shard, "shard", "", "serve only the Targets labelled graft.dev/shard with this name")
	f.StringVar(&s.providersFile, "credential-providers", "", "a file that lists the exec plugins with which Targets may log in, and their bounds; if unset, none")
	f.BoolVar(&o.Tenancy.Enabled, "tenants", false, "apply the bundles of each namespace that is not trusted as the user graft:tenant:<namespace>, and refuse its Targets unless they are borrowed")
	f.StringSliceVar(&o.Tenancy.Trusted, "trusted-namespace", nil, "with --tenants, a namespace of the source that keeps graft's own rights (repeatable)")
	f.BoolVar(&o.InstallCRDs, "install-crds", false, "create or update graft's CustomResourceDefinitions in the source at start")
	f.Float32Var(&s.source.qps, "source-qps", 0, "the most requests a second to the source; if 0, the server sets the pace")
	f.IntVar(&s.source.burst, "source-burst", 0, "the most requests at once under --source-qps; if 0, one second's worth")
	f.Float32Var(&s.target.qps, "target-qps", 0, "the most requests a second to each target; if 0, the server sets the pace")
	f.IntVar(&s.target.burst, "target-burst", 0, "the most requests at once under --target-qps; if 0, one second's worth")
	f.DurationVar(&o.CacheResyncPeriod, "cache-resync-period", 24*time.Hour, "how often the cache of the source is replayed to the controllers")
	f.DurationVar(&o.CacheSyncTimeout, "cache-sync-timeout", 2*time.Minute, "how long to wait for the cache of the source to fill before giving up")
}

func (s *Settings) addApplyFlags() {
	f, o := s.flags, &s.options
	f.StringVar(&o.ClusterID, "cluster-id", "", "the id of the source in each stamp: a name; <cluster> to read it from ConfigMap kube-system/cluster-identity; or <default> to do so only if that exists")
	f.StringArrayVar(&o.PreviousClusterIDs, "previous-cluster-id", nil, "adopt objects stamped with this id and the same namespace and name (repeatable); * is any id")
	f.StringVar(&o.ManagedBy, "managed-by-label-value", resourcesv1alpha1.DefaultManagedBy, "the value of the label resources.gardener.cloud/managed-by; changing it restarts every workload")
	f.StringSliceVar(&o.RevertManagers, "revert-managers", []string{"kubectl*", "k9s"}, "remove the fields that these field managers add; * is all of them")
	f.DurationVar(&o.SyncPeriod, "sync-period", time.Minute, "the longest time between two passes over a ManagedResource")
	f.IntVar(&o.Workers, "max-concurrent-workers", 10, "how many ManagedResources are applied to one target at once")
	f.BoolVar(&o.AlwaysUpdate, "always-update", false, "write every object in every pass, so that mutating webhooks run again")
	f.DurationVar(&o.JournalRetention, "journal-retention", journal.DefaultRetention, "how long to keep the record of what was deleted, recreated, released or adopted; if 0, none is made")
	f.DurationVar(&o.GarbageCollectorPeriod, "garbage-collector-sync-period", 0, "how often to delete the built-in target's garbage-collectable ConfigMaps and Secrets that nothing refers to; if 0, never")
}

func (s *Settings) addElectionFlags() {
	f, e := s.flags, &s.options.Election
	f.BoolVar(&e.Enabled, "leader-election", true, "work only while holding a Lease in the source, so that replicas can stand by")
	f.StringVar(&e.ID, "leader-election-id", "graft", "the name of the Lease; a shard adds -shard- and its name")
	f.StringVar(&e.Namespace, "leader-election-namespace", "", "the namespace of the Lease; if unset, that of graft's pod, or with a kubeconfig the first --namespace, then the context's")
	f.DurationVar(&e.LeaseDuration, "leader-election-lease-duration", 15*time.Second, "how long a standby waits for a silent leader")
	f.DurationVar(&e.RenewDeadline, "leader-election-renew-deadline", 10*time.Second, "how long a leader tries to renew the Lease before it exits")
	f.DurationVar(&e.RetryPeriod, "leader-election-retry-period", 2*time.Second, "the time between two tries to take or renew the Lease")
}

func (s *Settings) addProcessFlags() {
	f, o := s.flags, &s.options
	f.StringVar(&o.HealthAddress, "health-bind-address", ":8081", "where to serve /healthz and /readyz; 0 is nowhere")
	f.StringVar(&o.MetricsAddress, "metrics-bind-address", ":8080", "where to serve /metrics; 0 is nowhere")
	f.BoolVar(&o.Profiling, "profiling", false, "serve /debug/pprof/ beside /metrics")
	f.BoolVar(&o.ContentionProfiling, "contention-profiling", false, "with --profiling, also record blocking and lock contention")
	f.StringVar(&s.logLevel, "log-level", "info", "the least that is logged: debug, info or error")
	f.StringVar(&s.logFormat, "log-format", "json", "the form of the log, which goes to standard error: json or text")
}

// inert starts the usage of each flag that is accepted only so that Gardener's command lines keep working.
const inert = "has no effect: "

func (s *Settings) addInertFlags() {
	const noCache, noHealthLoop = inert + "graft keeps no cache of a target's objects", inert + "health follows the watches"
	f := s.flags
	f.Duration("target-cache-resync-period", 0, noCache)
	f.Bool("target-disable-cache", false, noCache)
	f.Int("health-max-concurrent-workers", 0, noHealthLoop)
	f.Duration("health-sync-period", 0, noHealthLoop)
	f.Int("secret-max-concurrent-workers", 0, inert+"graft puts no finalizer on a bundle's Secrets")
	f.String("leader-election-resource-lock", "", inert+"the lock is always a Lease")
}
