package v1alpha1

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestCurrentReady(t *testing.T) {
	for name, c := range map[string]struct {
		generation int64
		observed   string
		current    bool
	}{
		"the same inputs":                {2, "2/70", true},
		"an earlier Secret":              {2, "2/69", false},
		"a Secret that was missing":      {2, "2/", false},
		"an earlier generation":          {1, "1/70", false},
		"no inputs, this generation":     {2, "", true},
		"no inputs, an older generation": {1, "", false},
	} {
		target := &Target{ObjectMeta: metav1.ObjectMeta{Generation: 2}}
		target.Status = TargetStatus{ObservedInputs: c.observed, Conditions: []metav1.Condition{{Type: Ready, ObservedGeneration: c.generation}}}
		if current := target.CurrentReady("70") != nil; current != c.current {
			t.Errorf("%s: current is %t", name, current)
		}
	}
}
