package bundles

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/suspend"
	"github.com/graft/graft/internal/view"
)

// checkSet refuses a stage that tests nothing, and says what the change will and will not do to the fleet.
func (c *applyCommand) checkSet(ctx context.Context, current *graftv1alpha1.ManagedResourceSet, next *view.Draft) error {
	var targets graftv1alpha1.TargetList
	err := c.Source.List(ctx, &targets, client.InNamespace(c.Namespace))
	if err != nil {
		c.Warn("the selector, the stages and the values were not checked against the Targets: %v", err)
	} else if empty := emptyStages(next.Set, targets.Items); len(empty) > 0 && !c.allowEmptyStage {
		return fmt.Errorf("the stage %s selects no Target, so the Targets after it would get the change untested; nothing was applied. "+
			"'kubectl get targets --show-labels -n %s' lists the labels; if the stage is right, pass --allow-empty-stage", strings.Join(empty, " and the stage "), c.Namespace)
	}
	if fleet.RolloutOf(next.Set).Paused {
		c.Warn("%s is paused, so no cluster changes before %s", next.Name(), c.Hint("rollout resume "+next.Set.Name))
	}
	if ungated := ungatedTargets(cmp.Or(current, next.Set), next.Set, targets.Items); len(ungated) > 0 {
		c.Warn("%s (%s) needed an approval, and will now be changed WITHOUT one", view.Count(len(ungated), "Target"), view.TargetNames(ungated))
	}
	if err := c.checkRendering(ctx, next, targets.Items); err != nil {
		return fmt.Errorf("%w; nothing was applied", err)
	}
	if err == nil && current != nil && !equality.Semantic.DeepEqual(current.Spec.TargetSelector, next.Set.Spec.TargetSelector) {
		return c.warnOfDeselection(ctx, next.Set, targets.Items)
	}
	return nil
}

// emptyStages describes the stages that get none of a Set's Targets.
func emptyStages(set *graftv1alpha1.ManagedResourceSet, targets []graftv1alpha1.Target) (empty []string) {
	selected, _ := set.Select(targets) // The server refuses a bad selector.
	used := sets.New[string]()
	for _, t := range selected {
		used.Insert(fleet.StageOf(set, t))
	}
	for _, stage := range fleet.RolloutOf(set).Stages {
		if !used.Has(stage.Name) {
			empty = append(empty, describeStage(stage))
		}
	}
	return empty
}

// warnOfDeselection says what becomes of the objects on the Targets that a new selector leaves out.
func (c *applyCommand) warnOfDeselection(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, targets []graftv1alpha1.Target) error {
	children, err := c.ChildrenOf(ctx, set)
	if err != nil {
		return err
	}
	selected, _ := set.Select(targets)
	for _, t := range selected {
		delete(children, graftv1alpha1.ChildName(set.Name, t))
	}
	left, objects := map[bool][]graftv1alpha1.Target{}, map[bool]int{}
	for _, t := range targets {
		if child := children[graftv1alpha1.ChildName(set.Name, &t)]; child != nil {
			keeps := fleet.KeepsObjects(set, &t)
			left[keeps], objects[keeps] = append(left[keeps], t), objects[keeps]+len(child.Status.Resources)
		}
	}
	const leaves = "the selector no longer picks %s (%s), with %s: %s"
	for keeps, fate := range map[bool]string{true: "those are released, and stay in the clusters unmanaged", false: "those are DELETED, unless the policy protect holds them"} {
		if len(left[keeps]) > 0 {
			c.Warn(leaves, view.Count(len(left[keeps]), "Target"), view.TargetNames(left[keeps]), view.Count(objects[keeps], "object"), fate)
		}
	}
	return nil
}

func (c *applyCommand) warnOfSuspensions(mr *resourcesv1alpha1.ManagedResource) {
	suspensions, _ := suspend.Active(mr, time.Now()) // The status reports a bad annotation.
	for _, each := range suspensions {
		c.Warn("%s. That is not applied before then, or %s", each, c.Hint("resume "+mr.Name))
	}
}

// checkRendering refuses a bad patch. Of a missing value it warns, at once and with the file: a rollout would
// find that only at its Target's turn, and one Target's gap is no reason to keep the change from the others.
func (c *applyCommand) checkRendering(ctx context.Context, submitted *view.Draft, targets []graftv1alpha1.Target) error {
	ends, err := c.EndState(ctx, submitted, fleet.Snapshot{Targets: targets})
	checked := sets.New[string]()
	for _, end := range ends {
		t := end.Target
		keys := fmt.Sprint(slices.Sorted(maps.Keys(t.Spec.Values)), t.Spec.SecretValuesRef, end.Child.Annotations[graftv1alpha1.Patches])
		if checked.Has(keys) {
			continue
		}
		checked.Insert(keys)
		switch rendered, err := submitted.Decode(end.Child); {
		case err == nil && submitted.RunsHooks:
			if err := hooks.Validate(rendered); err != nil { // A patch or a value may have set an annotation.
				return fmt.Errorf("on Target %s: %w", t.Name, err)
			}
		case apierrors.IsForbidden(err):
			c.Note("secret values were not checked, as you may not read them")
		case err != nil && submitted.UsesSecretValues():
			c.Warn("Target %s will fail: %v", t.Name, err)
		case err != nil:
			c.Warn("Target %s will fail: %v. %s sets one", t.Name, err, c.Hint("target add "+t.Name+" --value KEY=VALUE"))
		}
	}
	return err
}
