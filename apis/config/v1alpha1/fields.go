// Package v1alpha1 reads the --config file, which is Gardener's ResourceManagerConfiguration.
//
// The file is another way to write flags: each field that graft knows is a row
// of one table, which names its flag. So a value is parsed and checked in one
// place, however it was given, and there is no Go type that mirrors the file.
package v1alpha1

import "time"

const (
	apiVersion = "resourcemanager.config.gardener.cloud/v1alpha1"
	kind       = "ResourceManagerConfiguration"
)

// Field is a field of the file that graft knows.
type Field struct {
	// Path is the keys that lead to the field, joined by dots.
	Path string
	// Flag is the name of the flag that the field sets, alone or with its neighbour.
	Flag string
	// Min is the shortest duration that the file may give.
	Min time.Duration

	isList bool
}

const (
	source    = "sourceClientConnection."
	target    = "targetClientConnection."
	applier   = "controllers.managedResource."
	collector = "controllers.garbageCollector."
	election  = "leaderElection."
	metrics   = "server.metrics."
	probes    = "server.healthProbes."

	minResync = 10 * time.Second
	minSync   = 15 * time.Second
)

// Fields returns every field that graft knows.
func Fields() []Field {
	return []Field{
		{Path: source + "kubeconfig", Flag: "kubeconfig"},
		{Path: source + "namespaces", Flag: "namespace", isList: true},
		{Path: source + "cacheResyncPeriod", Flag: "cache-resync-period", Min: minResync},
		{Path: source + "qps", Flag: "source-qps"},
		{Path: source + "burst", Flag: "source-burst"},
		{Path: target + "kubeconfig", Flag: "target-kubeconfig"},
		{Path: target + "namespaces", Flag: "extra-target-namespace", isList: true},
		{Path: target + "cacheResyncPeriod", Flag: "target-cache-resync-period", Min: minResync},
		{Path: target + "qps", Flag: "target-qps"},
		{Path: target + "burst", Flag: "target-burst"},
		{Path: "controllers.resourceClass", Flag: "resource-class"},
		{Path: "controllers.clusterID", Flag: "cluster-id"},
		{Path: "controllers.cacheSyncTimeout", Flag: "cache-sync-timeout"},
		{Path: applier + "concurrentSyncs", Flag: "max-concurrent-workers"},
		{Path: applier + "syncPeriod", Flag: "sync-period", Min: minSync},
		{Path: applier + "alwaysUpdate", Flag: "always-update"},
		{Path: applier + "managedByLabelValue", Flag: "managed-by-label-value"},
		{Path: "controllers.health.concurrentSyncs", Flag: "health-max-concurrent-workers"},
		{Path: "controllers.health.syncPeriod", Flag: "health-sync-period", Min: minSync},
		{Path: collector + "enabled", Flag: "garbage-collector-sync-period"},
		{Path: collector + "syncPeriod", Flag: "garbage-collector-sync-period", Min: minSync},
		{Path: election + "leaderElect", Flag: "leader-election"},
		{Path: election + "resourceNamespace", Flag: "leader-election-namespace"},
		{Path: election + "resourceLock", Flag: "leader-election-resource-lock"},
		{Path: election + "leaseDuration", Flag: "leader-election-lease-duration"},
		{Path: election + "renewDeadline", Flag: "leader-election-renew-deadline"},
		{Path: election + "retryPeriod", Flag: "leader-election-retry-period"},
		{Path: metrics + "bindAddress", Flag: "metrics-bind-address"},
		{Path: metrics + "port", Flag: "metrics-bind-address"},
		{Path: probes + "bindAddress", Flag: "health-bind-address"},
		{Path: probes + "port", Flag: "health-bind-address"},
		{Path: "logLevel", Flag: "log-level"},
		{Path: "logFormat", Flag: "log-format"},
		{Path: "debugging.enableProfiling", Flag: "profiling"},
		{Path: "debugging.enableContentionProfiling", Flag: "contention-profiling"},
	}
}
