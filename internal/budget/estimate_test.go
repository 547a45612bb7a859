package budget

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/pkg/bundle"
)

func TestOnlyVeryLargeObjectsAreAppliedFewerAtATime(t *testing.T) {
	text := strings.Repeat("x", 40<<20)
	for _, c := range []struct{ objects, size, parallelism, inFlight int }{
		{0, 0, 32, 0},
		{3, 1 << 20, 32, 3},
		{1000, 10 << 10, 32, 32},
		{6, 10 << 20, 3, 3},
		{2, 40 << 20, 1, 1},
	} {
		var manifests []bundle.Manifest
		for range c.objects {
			manifests = append(manifests, bundle.Manifest{Object: &unstructured.Unstructured{Object: map[string]any{"a": text[:c.size]}}})
		}
		bytes, parallelism := roomToApply(manifests)
		g, count := NewWithT(t), c.objects+copies*c.inFlight
		g.Expect(parallelism).To(Equal(c.parallelism), "%+v", c)
		g.Expect(bytes).To(BeNumerically("~", count*(c.size+perObject), count*1000), "%+v", c)
	}
}
