package metrics

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/credentials"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/status"
)

const unknown = "Unknown"

var (
	resourcesDesc  = prometheus.NewDesc("graft_managed_resources", "ManagedResources by the status of each condition.", []string{"condition", "status"}, nil)
	causesDesc     = prometheus.NewDesc("graft_managed_resource_causes", "ManagedResources by what keeps their objects from being applied or removed.", []string{"cause"}, nil)
	heldDesc       = prometheus.NewDesc("graft_held_deletions", "ManagedResources and Sets with a deletion that the policy protect holds.", []string{"kind"}, nil)
	builtInDesc    = prometheus.NewDesc("graft_built_in_target_up", "1 if the built-in target is usable, else 0.", nil, nil)
	targetsDesc    = prometheus.NewDesc("graft_targets", "Targets by the reason of their Ready condition.", []string{"reason"}, nil)
	setsDesc       = prometheus.NewDesc("graft_sets", "ManagedResourceSets by the reason of their Ready condition.", []string{"reason"}, nil)
	setTargetsDesc = prometheus.NewDesc("graft_set_targets", "Targets summed over all ManagedResourceSets, by how far the rollout is on them.", []string{"state"}, nil)

	credentialsDesc = prometheus.NewDesc("graft_target_credentials", "Targets by how near their token or client certificate is to its end.", []string{"state"}, nil)
	expiryDesc      = prometheus.NewDesc("graft_target_credentials_expiry_timestamp_seconds", "When the first token or client certificate of a Target runs out.", nil, nil)

	conditionTypes = []resourcesv1alpha1.ConditionType{resourcesv1alpha1.ResourcesApplied, resourcesv1alpha1.ResourcesHealthy, resourcesv1alpha1.ResourcesProgressing}
	statuses       = []string{string(resourcesv1alpha1.ConditionTrue), string(resourcesv1alpha1.ConditionFalse), string(resourcesv1alpha1.ConditionProgressing)}
	targetReasons  = []string{
		graftv1alpha1.ReasonConnected, graftv1alpha1.ReasonUnreachable, graftv1alpha1.ReasonUnauthorized, graftv1alpha1.ReasonIdentityChanged,
		graftv1alpha1.ReasonInvalidKubeconfig, graftv1alpha1.ReasonCannotReadSecret, graftv1alpha1.ReasonDuplicateClass,
		graftv1alpha1.ReasonBuiltInClass, graftv1alpha1.ReasonHandingOver, graftv1alpha1.ReasonDeletionPending, graftv1alpha1.ReasonPluginFailed,
		graftv1alpha1.ReasonNotLent, graftv1alpha1.ReasonNotTrusted, graftv1alpha1.ReasonPaused,
	}
	setReasons = []string{
		graftv1alpha1.ReasonRolledOut, graftv1alpha1.ReasonNoTargets, graftv1alpha1.ReasonProgressing, graftv1alpha1.ReasonSoaking,
		graftv1alpha1.ReasonPaused, graftv1alpha1.ReasonHalted, graftv1alpha1.ReasonDegraded, graftv1alpha1.ReasonInvalidSpec,
		graftv1alpha1.ReasonWriteFailed, graftv1alpha1.ReasonCannotReadSecret, graftv1alpha1.ReasonDeletionPending,
		graftv1alpha1.ReasonUnreachable, graftv1alpha1.ReasonSuspended, graftv1alpha1.ReasonTargetMissing,
		graftv1alpha1.ReasonAwaitingApproval, graftv1alpha1.ReasonOutsideWindow, graftv1alpha1.ReasonRolledBack,
	}
)

// State is the gauges. They are counted from the cache at each scrape, so none outlives its
// object. Each process counts only what it serves, so that a sum over all counts everything once.
type State struct {
	Cache client.Reader
	// Serves reports whether this process applies a ManagedResource.
	Serves func(*resourcesv1alpha1.ManagedResource) bool
	// BuiltInIsUp is nil in a shard.
	BuiltInIsUp func() bool
	// Validity returns that of the credentials with which this process uses a Target.
	Validity func(*graftv1alpha1.Target) credentials.Validity
	// HasFleet says that Targets and Sets can be listed.
	HasFleet bool
	Shard    string
}

// Start serves the gauges until ctx ends. As a manager's runnable, it starts only in the leader.
func (s *State) Start(ctx context.Context) error {
	if err := ctrlmetrics.Registry.Register(s); err != nil {
		return err
	}
	<-ctx.Done()
	ctrlmetrics.Registry.Unregister(s)
	return nil
}

// Describe implements prometheus.Collector.
func (*State) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{resourcesDesc, causesDesc, heldDesc, builtInDesc, targetsDesc, credentialsDesc, expiryDesc, setsDesc, setTargetsDesc} {
		out <- desc
	}
}

// Collect implements prometheus.Collector. A kind whose cache is not filled yet is left out, since zero would be false.
func (s *State) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	s.collectResources(ctx, out)
	if s.BuiltInIsUp != nil {
		up := 0.0
		if s.BuiltInIsUp() {
			up = 1
		}
		out <- prometheus.MustNewConstMetric(builtInDesc, prometheus.GaugeValue, up)
	}
	if s.HasFleet {
		s.collectTargets(ctx, out)
	}
	if s.HasFleet && s.Shard == "" {
		s.collectSets(ctx, out)
	}
}

func (s *State) collectResources(ctx context.Context, out chan<- prometheus.Metric) {
	var list resourcesv1alpha1.ManagedResourceList
	if s.Cache.List(ctx, &list, client.UnsafeDisableDeepCopy) != nil {
		return
	}
	served := slices.DeleteFunc(list.Items, func(mr resourcesv1alpha1.ManagedResource) bool { return !s.Serves(&mr) })
	for _, conditionType := range conditionTypes {
		counts := newTally(statuses)
		for i := range served {
			counts.add(string(served[i].Status.Condition(conditionType).Status))
		}
		counts.send(out, resourcesDesc, string(conditionType))
	}
	causes, held := newTally(status.Causes()), 0
	for i := range served {
		cause := status.Of(&served[i]).Cause
		if causes.add(string(cause)); cause == status.Protected && protect.SetOf(&served[i]) == nil {
			held++ // A child's hold is its Set's.
		}
	}
	causes.send(out, causesDesc)
	tally{resourcesv1alpha1.Kind: held}.send(out, heldDesc)
}

func (s *State) collectTargets(ctx context.Context, out chan<- prometheus.Metric) {
	var list graftv1alpha1.TargetList
	if s.Cache.List(ctx, &list, client.UnsafeDisableDeepCopy) != nil {
		return
	}
	counts := newTally(targetReasons)
	var validities []credentials.Validity
	for i := range list.Items {
		if target := &list.Items[i]; target.Labels[graftv1alpha1.ShardLabel] == s.Shard {
			counts.add(readyReason(target.Status.Conditions))
			validities = append(validities, s.Validity(target))
		}
	}
	counts.send(out, targetsDesc)
	collectCredentials(validities, out)
}

func collectCredentials(validities []credentials.Validity, out chan<- prometheus.Metric) {
	states, now := newTally([]credentials.State{credentials.Valid, credentials.Expiring, credentials.Expired}), time.Now()
	var ends []time.Time
	for _, validity := range validities {
		if states.add(string(validity.StateAt(now))); !validity.Expires.IsZero() {
			ends = append(ends, validity.Expires)
		}
	}
	states.send(out, credentialsDesc)
	if len(ends) > 0 {
		out <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(slices.MinFunc(ends, time.Time.Compare).Unix()))
	}
}

func (s *State) collectSets(ctx context.Context, out chan<- prometheus.Metric) {
	var list graftv1alpha1.ManagedResourceSetList
	if s.Cache.List(ctx, &list, client.UnsafeDisableDeepCopy) != nil {
		return
	}
	counts, targets := newTally(setReasons), tally{"selected": 0, "updated": 0, "done": 0, "failed": 0}
	held := tally{graftv1alpha1.SetKind: 0}
	for i := range list.Items {
		set, status := &list.Items[i], &list.Items[i].Status
		// A confirmed hold stays in the status while its delete waits for a window.
		if slices.ContainsFunc(status.Holds, func(hold graftv1alpha1.Hold) bool { return !protect.Confirms(set, hold.Token) }) {
			held[graftv1alpha1.SetKind]++
		}
		counts.add(readyReason(status.Conditions))
		targets["selected"] += int(status.Targets)
		targets["updated"] += int(status.Updated)
		targets["done"] += int(status.Done)
		targets["failed"] += int(status.Failed)
	}
	counts.send(out, setsDesc)
	held.send(out, heldDesc)
	targets.send(out, setTargetsDesc)
}

func readyReason(conditions []metav1.Condition) string {
	if ready := meta.FindStatusCondition(conditions, graftv1alpha1.Ready); ready != nil {
		return ready.Reason
	}
	return unknown
}

// tally counts by a label. Anyone can write a status, so a value that is not listed counts as Unknown.
type tally map[string]int

func newTally[S ~string](values []S) tally {
	t := tally{unknown: 0}
	for _, value := range values {
		t[string(value)] = 0
	}
	return t
}

func (t tally) add(value string) {
	if _, isListed := t[value]; !isListed {
		value = unknown
	}
	t[value]++
}

func (t tally) send(out chan<- prometheus.Metric, desc *prometheus.Desc, leadingLabels ...string) {
	for value, count := range t {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(count), slices.Concat(leadingLabels, []string{value})...)
	}
}
