package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/policy"
	"github.com/graft/graft/pkg/rollout"
)

// placement is a Set on one Target. Either the Target or the child may be nil.
type placement struct {
	target *graftv1alpha1.Target
	child  *resourcesv1alpha1.ManagedResource
	// refusal says why a selected Target cannot have a child.
	refusal *graftv1alpha1.Failure
	// read is the status of a selected Target's child that is not being deleted.
	read status.Status
	// repaired is the child as it should be at its own revision, if it is not so.
	repaired *resourcesv1alpha1.ManagedResource
	// stage is as in rollout.Member.
	stage int
	// returning says that the child goes back from the rejected revision now, and suspected that it is asked whether it still fails.
	returning, suspected bool
}

// pairChildren returns the placements of the selected Targets, in their order, and those of the Set's other children.
func pairChildren(s Snapshot, selected []*graftv1alpha1.Target) (wanted, unwanted []placement) {
	unpaired := make(map[string]*resourcesv1alpha1.ManagedResource, len(s.Children))
	for i := range s.Children {
		unpaired[s.Children[i].Name] = &s.Children[i]
	}
	pair := func(target *graftv1alpha1.Target) placement {
		name := graftv1alpha1.ChildName(s.Set.Name, target)
		defer delete(unpaired, name)
		return placement{target: target, child: unpaired[name]}
	}
	holders := classHolders(s.Targets)
	for _, target := range selected {
		at := pair(target)
		if at.child != nil && at.child.DeletionTimestamp == nil && hasEarlierOwner(s.Set, at.child) {
			at.child = at.child.DeepCopy()
			at.child.OwnerReferences = WithoutEarlierOwner(s.Set, at.child)
		}
		at.refusal = refusal(s, at, holders[target.Class()])
		wanted = append(wanted, at)
	}
	for i := 0; i < len(s.Targets) && len(unpaired) > 0; i++ {
		unwanted = append(unwanted, pair(&s.Targets[i]))
	}
	for _, name := range slices.Sorted(maps.Keys(unpaired)) {
		unwanted = append(unwanted, placement{child: unpaired[name]})
	}
	return wanted, slices.DeleteFunc(unwanted, func(at placement) bool { return at.child == nil || !metav1.IsControlledBy(at.child, s.Set) })
}

// hasEarlierOwner reports whether an object names the Set by another UID, as one from a dump of another source does.
func hasEarlierOwner(set *graftv1alpha1.ManagedResourceSet, object metav1.Object) bool {
	owner := protect.SetOf(object)
	return owner != nil && owner.Name == set.Name && owner.UID != set.UID
}

// WithoutEarlierOwner returns an object's owners but for an earlier Set of this one's name, from which it may be adopted.
func WithoutEarlierOwner(set *graftv1alpha1.ManagedResourceSet, object metav1.Object) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(object.GetOwnerReferences()), func(owner metav1.OwnerReference) bool {
		return hasEarlierOwner(set, object) && owner.UID == protect.SetOf(object).UID
	})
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
func refusal(s Snapshot, at placement, holder *graftv1alpha1.Target) *graftv1alpha1.Failure {
	var reason, message string
	switch {
	case at.target.Class() == cmp.Or(s.BuiltInClass, resourcesv1alpha1.DefaultClass):
		reason, message = graftv1alpha1.ReasonBuiltInClass, "its class is graft's --resource-class; replace it with a Target of another class"
	case holder != at.target:
		reason, message = graftv1alpha1.ReasonDuplicateClass, fmt.Sprintf("Target %s has its class already; replace it with a Target of another class", holder.Name)
	case at.child != nil && metav1.GetControllerOfNoCopy(at.child) != nil && !metav1.IsControlledBy(at.child, s.Set) && !hasEarlierOwner(s.Set, at.child):
		reason, message = graftv1alpha1.ReasonDeletionPending, fmt.Sprintf("ManagedResource %s has another owner; delete it", at.child.Name)
	default:
		return nil
	}
	return &graftv1alpha1.Failure{Target: at.target.Name, Reason: reason, Message: message}
}

// Validate returns why a Set's spec cannot be rolled out, if it cannot.
func Validate(set *graftv1alpha1.ManagedResourceSet) error {
	_, selectorErr := set.Select(nil)
	_, stagesErr := stageSelectors(set)
	if err := cmp.Or(selectorErr, stagesErr); err != nil {
		return err
	}
	template := set.Spec.Template
	if slices.Contains(template.Spec.SecretRefs, corev1.LocalObjectReference{}) {
		return errors.New("spec.template: every entry of secretRefs needs a name")
	}
	for _, key := range []string{graftv1alpha1.Patches, graftv1alpha1.SecretValues} {
		if _, found := template.Metadata.Annotations[key]; found {
			return fmt.Errorf("spec.template: graft writes the annotation %s; use spec.patches, or a Target's spec.secretValuesRef", key)
		}
	}
	if value, found := template.Metadata.Annotations[graftv1alpha1.Irreversible]; found && value != "true" && value != "false" {
		return fmt.Errorf(`spec.template: the annotation %s is %q; it must be "true" or "false"`, graftv1alpha1.Irreversible, value)
	}
	_, policyErr := policy.Policies{}.ForResource(template.Metadata.Annotations)
	_, valuesErr := rollout.Values(template, &graftv1alpha1.Target{})
	if err := cmp.Or(policyErr, valuesErr); err != nil {
		return fmt.Errorf("spec.template: %w", err)
	}
	return render.ValidatePatches(set.Spec.Patches)
}

// RolloutOf returns a Set's spec.rollout, or the defaults.
func RolloutOf(set *graftv1alpha1.ManagedResourceSet) graftv1alpha1.Rollout {
	return *cmp.Or(set.Spec.Rollout, &graftv1alpha1.Rollout{})
}

// StageOf returns the name of the stage that a Target is in.
func StageOf(set *graftv1alpha1.ManagedResourceSet, target *graftv1alpha1.Target) string {
	selectors, _ := stageSelectors(set) // The Set's status reports a broken one.
	if i := stageIndex(target, selectors); i < len(selectors) {
		return set.Spec.Rollout.Stages[i].Name
	}
	return graftv1alpha1.LastStage
}

func stageSelectors(set *graftv1alpha1.ManagedResourceSet) ([]labels.Selector, error) {
	var selectors []labels.Selector
	for _, stage := range RolloutOf(set).Stages {
		selector, err := metav1.LabelSelectorAsSelector(&stage.Selector)
		if err != nil {
			return nil, fmt.Errorf("the selector of stage %s: %w", stage.Name, err)
		}
		selectors = append(selectors, selector)
	}
	return selectors, nil
}

func stageIndex(target *graftv1alpha1.Target, stages []labels.Selector) int {
	for i, selector := range stages {
		if selector.Matches(labels.Set(target.Labels)) {
			return i
		}
	}
	return len(stages)
}
