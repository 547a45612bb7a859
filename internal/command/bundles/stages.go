package bundles

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/view"
)

// parseStages reads each as SELECTOR[;SETTING]... A stage that is there already, by its selector, keeps the settings that are not mentioned.
func parseStages(texts []string, current []graftv1alpha1.Stage) (stages []graftv1alpha1.Stage, _ error) {
	chosen, unchosen := sets.New[string](), []int{}
	for _, text := range texts {
		if text == "" {
			continue
		}
		stage, isNamed, err := parseStage(text, numberedStage(len(stages)), current)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%q: %w", text, err)
		case !isNamed:
			unchosen = append(unchosen, len(stages))
		case chosen.Has(stage.Name):
			return nil, fmt.Errorf("two stages are named %s", stage.Name)
		default:
			chosen.Insert(stage.Name)
		}
		stages = append(stages, stage)
	}
	for _, i := range unchosen {
		if chosen.Has(stages[i].Name) {
			stages[i].Name = numberedStage(i)
		}
		chosen.Insert(stages[i].Name)
	}
	return stages, nil
}

func numberedStage(index int) string { return fmt.Sprintf("stage-%d", index+1) }

func parseStage(text, fallbackName string, current []graftv1alpha1.Stage) (stage graftv1alpha1.Stage, isNamed bool, _ error) {
	parts := strings.Split(text, ";")
	selector, err := parseSelector(parts[0])
	if err != nil {
		return stage, false, err
	}
	stage = graftv1alpha1.Stage{Name: fallbackName, Selector: selector}
	if i := slices.IndexFunc(current, func(s graftv1alpha1.Stage) bool { return equality.Semantic.DeepEqual(s.Selector, selector) }); i >= 0 {
		stage = current[i]
	} else if values := slices.Collect(maps.Values(selector.MatchLabels)); len(values) == 1 && values[0] != "" {
		stage.Name = values[0]
	}
	given := sets.New[string]()
	for _, setting := range parts[1:] {
		key, value, hasValue := strings.Cut(setting, "=")
		if key = strings.TrimSpace(key); given.Has(key) {
			return stage, false, fmt.Errorf("%s is given twice", key)
		} else if key == "approval" && !hasValue {
			value = "true"
		}
		if err := setStage(&stage, key, strings.TrimSpace(value)); err != nil {
			return stage, false, err
		}
		given.Insert(key)
	}
	return stage, given.Has("name"), nil
}

// setStage refuses an empty value, so that an unset variable in a script lifts nothing.
func setStage(stage *graftv1alpha1.Stage, key, value string) error {
	switch key {
	case "name":
		if value == graftv1alpha1.LastStage {
			return errors.New("name: rest is the name of the Targets that no stage picks")
		} else if value == "" || len(validation.IsValidLabelValue(value)) > 0 {
			return errors.New("name: use 1 to 63 letters, digits, '-', '_' and '.', with a letter or digit at both ends")
		}
		stage.Name = value
	case "soak":
		soak, err := time.ParseDuration(value)
		if err != nil || soak < 0 {
			return errors.New("soak: use a duration such as 10m, or 0 for none")
		}
		if stage.Soak = nil; soak > 0 {
			stage.Soak = &metav1.Duration{Duration: soak}
		}
	case "max":
		return setConcurrency(stage, value)
	case "approval":
		if value != "true" && value != "false" {
			return errors.New("approval: give it without a value, or approval=false to lift it")
		}
		stage.Approval = value == "true"
	case "":
		return errors.New("a setting is empty; remove the ';' before it")
	default:
		return fmt.Errorf("%q is not a setting; after the selector come name=NAME, soak=DURATION, max=N, max=N%% and approval, and a selector's own terms are joined by ','", key)
	}
	return nil
}

func setConcurrency(stage *graftv1alpha1.Stage, value string) error {
	digits, isShare := strings.CutSuffix(value, "%")
	switch limit, err := strconv.ParseInt(digits, 10, 32); {
	case value == "none":
		stage.MaxConcurrent, stage.MaxConcurrentPercent = 0, 0
	case err != nil || limit < 1 || isShare && limit > 100:
		return errors.New("max: use a number of Targets from 1, a share from 1% to 100%, or none")
	case isShare:
		stage.MaxConcurrent, stage.MaxConcurrentPercent = 0, int32(limit)
	default:
		stage.MaxConcurrent, stage.MaxConcurrentPercent = int32(limit), 0
	}
	return nil
}

// describeStage reads: "first (env=dev, soak 10m0s, maxConcurrent 2, approval)".
func describeStage(stage graftv1alpha1.Stage) string {
	settings := []string{metav1.FormatLabelSelector(&stage.Selector)}
	if stage.Soak != nil {
		settings = append(settings, "soak "+stage.Soak.Duration.String())
	}
	if stage.MaxConcurrent > 0 {
		settings = append(settings, fmt.Sprint("maxConcurrent ", stage.MaxConcurrent))
	}
	if stage.MaxConcurrentPercent > 0 {
		settings = append(settings, fmt.Sprint("maxConcurrentPercent ", stage.MaxConcurrentPercent))
	}
	if stage.Approval {
		settings = append(settings, "approval")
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

// ungatedTargets returns those that needed an approval and no longer do, also because an earlier stage now takes them.
func ungatedTargets(current, next *graftv1alpha1.ManagedResourceSet, targets []graftv1alpha1.Target) (ungated []graftv1alpha1.Target) {
	selected, _ := next.Select(targets) // The server refuses a bad selector.
	for _, t := range selected {
		if view.NeedsApproval(current, fleet.StageOf(current, t)) && !view.NeedsApproval(next, fleet.StageOf(next, t)) {
			ungated = append(ungated, *t)
		}
	}
	return ungated
}
