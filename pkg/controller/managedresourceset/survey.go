package managedresourceset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/policy"
	"github.com/graft/graft/pkg/rollout"
)

// fleet pairs a Set's children with the Targets of its namespace.
type fleet struct {
	// invalid says why the spec cannot be rolled out.
	invalid  error
	selected []*graftv1alpha1.Target
	// seats has one entry for each selected Target.
	seats []seat
	// deselected holds the children of Targets that exist and are not selected.
	deselected []seat
	// strays are children whose Target does not exist.
	strays []*resourcesv1alpha1.ManagedResource
}

type seat struct {
	target *graftv1alpha1.Target
	child  *resourcesv1alpha1.ManagedResource
	stage  int
	// refusal says why the Target cannot have a child.
	refusal *graftv1alpha1.Failure
}

func survey(set *graftv1alpha1.ManagedResourceSet, targets []graftv1alpha1.Target, children []resourcesv1alpha1.ManagedResource, builtInClass string) fleet {
	selected, err := set.Select(targets)
	if err != nil {
		return fleet{invalid: err} // Unknown is never deselected.
	}
	stages, err := stageSelectors(set)
	f := fleet{selected: selected, invalid: cmp.Or(err, checkTemplate(set.Spec.Template))}

	unpaired := make(map[string]*resourcesv1alpha1.ManagedResource, len(children))
	for i := range children {
		unpaired[children[i].Name] = &children[i]
	}
	pair := func(target *graftv1alpha1.Target) seat {
		name := graftv1alpha1.ChildName(set.Name, target)
		defer delete(unpaired, name)
		return seat{target: target, child: unpaired[name]}
	}
	holders := classHolders(targets)
	for _, target := range selected {
		s := pair(target)
		s.stage, s.refusal = stageOf(target, stages), refusal(set, s, holders[target.Class()], builtInClass)
		f.seats = append(f.seats, s)
	}
	for i := range targets {
		if s := pair(&targets[i]); s.child != nil && metav1.IsControlledBy(s.child, set) {
			f.deselected = append(f.deselected, s)
		}
	}
	for _, child := range unpaired {
		if metav1.IsControlledBy(child, set) {
			f.strays = append(f.strays, child)
		}
	}
	slices.SortFunc(f.strays, func(a, b *resourcesv1alpha1.ManagedResource) int { return cmp.Compare(a.Name, b.Name) })
	return f
}

func checkTemplate(template graftv1alpha1.Template) error {
	if slices.Contains(secretNames(template.Spec), "") {
		return errors.New("spec.template: every entry of secretRefs needs a name")
	}
	_, policyErr := policy.Policies{}.ForResource(template.Metadata.Annotations)
	_, valuesErr := rollout.Values(template, &graftv1alpha1.Target{})
	if err := cmp.Or(policyErr, valuesErr); err != nil {
		return fmt.Errorf("spec.template: %w", err)
	}
	return nil
}

func rolloutOf(set *graftv1alpha1.ManagedResourceSet) graftv1alpha1.Rollout {
	return *cmp.Or(set.Spec.Rollout, &graftv1alpha1.Rollout{})
}

func stageSelectors(set *graftv1alpha1.ManagedResourceSet) ([]labels.Selector, error) {
	var selectors []labels.Selector
	for _, stage := range rolloutOf(set).Stages {
		selector, err := metav1.LabelSelectorAsSelector(&stage.Selector)
		if err != nil {
			return nil, fmt.Errorf("the selector of stage %s: %w", stage.Name, err)
		}
		selectors = append(selectors, selector)
	}
	return selectors, nil
}

func stageOf(target *graftv1alpha1.Target, stages []labels.Selector) int {
	for i, selector := range stages {
		if selector.Matches(labels.Set(target.Labels)) {
			return i
		}
	}
	return len(stages)
}

func classHolders(targets []graftv1alpha1.Target) map[string]*graftv1alpha1.Target {
	holders := make(map[string]*graftv1alpha1.Target, len(targets))
	for i := range targets {
		if t := &targets[i]; holders[t.Class()] == nil || t.Outranks(holders[t.Class()]) {
			holders[t.Class()] = t
		}
	}
	return holders
}

// refusal keeps a child from a Target whose class leads to another cluster than its own.
func refusal(set *graftv1alpha1.ManagedResourceSet, s seat, holder *graftv1alpha1.Target, builtInClass string) *graftv1alpha1.Failure {
	failure := &graftv1alpha1.Failure{Target: s.target.Name}
	switch {
	case s.target.Class() == cmp.Or(builtInClass, resourcesv1alpha1.DefaultClass):
		failure.Reason, failure.Message = graftv1alpha1.ReasonBuiltInClass, "its class is graft's --resource-class; replace it with a Target of another class"
	case holder != s.target:
		failure.Reason, failure.Message = graftv1alpha1.ReasonDuplicateClass, fmt.Sprintf("Target %s has its class already; replace it with a Target of another class", holder.Name)
	case s.child != nil && metav1.GetControllerOfNoCopy(s.child) != nil && !metav1.IsControlledBy(s.child, set):
		failure.Reason, failure.Message = graftv1alpha1.ReasonDeletionPending, fmt.Sprintf("ManagedResource %s has another owner, such as an earlier Set of this name; it has to go first", s.child.Name)
	default:
		return nil
	}
	return failure
}
