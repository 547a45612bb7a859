package metrics

import (
	"context"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

func TestMetrics(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "metrics")
}

// oneSet is a cache with nothing else in it.
type oneSet struct {
	client.Reader

	set graftv1alpha1.ManagedResourceSet
}

func (c *oneSet) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	if sets, isOfSets := list.(*graftv1alpha1.ManagedResourceSetList); isOfSets {
		sets.Items = append(sets.Items, c.set)
	}
	return nil
}

var _ = DescribeTable("a Set with two holds",
	func(confirmed string, want float64) {
		cache, registry := &oneSet{}, prometheus.NewRegistry()
		cache.set.Annotations = map[string]string{graftv1alpha1.ConfirmDeletion: confirmed}
		cache.set.Status.Holds = []graftv1alpha1.Hold{{Token: "a"}, {Token: "b"}}
		registry.MustRegister(&State{Cache: cache, HasFleet: true})
		Expect(registry.Gather()).To(ContainElement(And(HaveField("GetName()", "graft_held_deletions"), HaveField("GetMetric()", ContainElement(And(
			HaveField("GetLabel()", ConsistOf(HaveField("GetValue()", graftv1alpha1.SetKind))), HaveField("GetGauge().GetValue()", want)))))))
	},
	Entry("counts once", "", 1.0),
	Entry("counts while one is not confirmed", "a", 1.0),
	Entry("does not count once both are, as when it waits for a window", "a,b", 0.0),
)
