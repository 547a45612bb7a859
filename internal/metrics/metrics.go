// Package metrics holds what graft serves on /metrics besides controller-runtime's own.
//
// Every label has a fixed set of values and none names an object, so the number
// of series does not grow with the fleet. The price is that a metric tells that
// something is wrong, and only `graft status` tells where.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	factory = promauto.With(ctrlmetrics.Registry)

	applied = counterBy("graft_objects_applied_total", "Objects written to a target.",
		"action", "create", "update", "adopt", "recreate")
	held = counterBy("graft_holds_total", "Deletes that graft held back.",
		"reason", "cascade", "prune-limit", "hand-over", "protect")

	deleted   = counter("graft_objects_deleted_total", "Objects deleted from a target.")
	released  = counter("graft_objects_released_total", "Objects left in a target without their stamp.")
	conflicts = counter("graft_conflicts_total", "Objects not applied because they belong to someone else.")
	repaired  = counter("graft_drift_repairs_total", "Objects put right after someone changed or deleted them.")
	rollbacks = counter("graft_rollbacks_total", "Revisions that a ManagedResourceSet has rejected and rolled back.")

	applyDuration = factory.NewHistogram(prometheus.HistogramOpts{
		Name:    "graft_apply_duration_seconds",
		Help:    "Time taken by passes that applied a change.",
		Buckets: []float64{0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300},
	})
)

// Applied counts an object written. The action is create, update, adopt or recreate.
func Applied(action string) { applied.WithLabelValues(action).Inc() }

// Deleted counts an object deleted.
func Deleted() { deleted.Inc() }

// Released counts an object that stays in the target without its stamp.
func Released() { released.Inc() }

// Conflict counts an object that was not applied because it is another's.
func Conflict() { conflicts.Inc() }

// Repaired counts a repair of drift.
func Repaired() { repaired.Inc() }

// RolledBack counts a revision that a Set has rejected.
func RolledBack() { rollbacks.Inc() }

// Held counts a delete held back. The reason is cascade, prune-limit, hand-over or protect.
func Held(reason string) { held.WithLabelValues(reason).Inc() }

// ObserveApply records how long a pass that applied a change took.
func ObserveApply(d time.Duration) { applyDuration.Observe(d.Seconds()) }

func counter(name, help string) prometheus.Counter {
	return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
}

// counterBy starts each series at zero, because rate() misses the first increase of one that appears later.
func counterBy(name, help, label string, values ...string) *prometheus.CounterVec {
	vector := factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	for _, value := range values {
		vector.WithLabelValues(value)
	}
	return vector
}
