package bundles

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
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
