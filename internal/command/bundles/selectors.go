package bundles

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
)

// parseSelector takes what kubectl's -l takes. apimachinery's own conversion refuses !=.
func parseSelector(text string) (selector metav1.LabelSelector, _ error) {
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		return selector, err
	}
	operators := map[string]metav1.LabelSelectorOperator{
		"=": metav1.LabelSelectorOpIn, "==": metav1.LabelSelectorOpIn, "in": metav1.LabelSelectorOpIn,
		"!=": metav1.LabelSelectorOpNotIn, "notin": metav1.LabelSelectorOpNotIn,
		"exists": metav1.LabelSelectorOpExists, "!": metav1.LabelSelectorOpDoesNotExist,
	}
	for _, requirement := range requirements {
		key, values := requirement.Key(), requirement.Values().List()
		_, isTaken := selector.MatchLabels[key]
		switch operator := operators[string(requirement.Operator())]; {
		case operator == "":
			return selector, fmt.Errorf("%q compares numbers, which a label selector cannot", requirement.String())
		case operator == metav1.LabelSelectorOpIn && len(values) == 1 && !isTaken:
			selector.MatchLabels = labels.Merge(selector.MatchLabels, labels.Set{key: values[0]})
		default:
			selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: values})
		}
	}
	return selector, nil
}

// parseStages keeps the name, soak and concurrency of a stage that is there already.
func parseStages(selectors []string, current []graftv1alpha1.Stage) (stages []graftv1alpha1.Stage, _ error) {
	for _, text := range selectors {
		if text == "" {
			continue
		}
		selector, err := parseSelector(text)
		if err != nil {
			return nil, err
		}
		numbered := fmt.Sprintf("stage-%d", len(stages)+1)
		stage := graftv1alpha1.Stage{Name: numbered, Selector: selector}
		if i := slices.IndexFunc(current, func(s graftv1alpha1.Stage) bool { return equality.Semantic.DeepEqual(s.Selector, selector) }); i >= 0 {
			stage = current[i]
		} else if values := slices.Collect(maps.Values(selector.MatchLabels)); len(values) == 1 && values[0] != "" {
			stage.Name = values[0]
		}
		if slices.ContainsFunc(stages, func(s graftv1alpha1.Stage) bool { return s.Name == stage.Name }) {
			stage.Name = numbered
		}
		stages = append(stages, stage)
	}
	return stages, nil
}

// describeStage reads: "first (env=dev, soak 10m0s, maxConcurrent 2)".
func describeStage(stage graftv1alpha1.Stage) string {
	settings := []string{metav1.FormatLabelSelector(&stage.Selector)}
	if stage.Soak != nil {
		settings = append(settings, "soak "+stage.Soak.Duration.String())
	}
	if stage.MaxConcurrent > 0 {
		settings = append(settings, fmt.Sprint("maxConcurrent ", stage.MaxConcurrent))
	}
	return fmt.Sprintf("%s (%s)", stage.Name, strings.Join(settings, ", "))
}

// droppedStages returns those that the next Set no longer has with their settings.
func droppedStages(current, next *graftv1alpha1.ManagedResourceSet) []graftv1alpha1.Stage {
	return slices.DeleteFunc(slices.Clone(fleet.RolloutOf(current).Stages), func(stage graftv1alpha1.Stage) bool {
		return slices.ContainsFunc(fleet.RolloutOf(next).Stages, func(kept graftv1alpha1.Stage) bool {
			return equality.Semantic.DeepEqual(kept.Selector, stage.Selector)
		})
	})
}
