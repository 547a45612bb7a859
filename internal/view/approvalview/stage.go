package approvalview

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/view"
)

// ChooseStage returns the stage whose request an Approval is to answer. Without a name, that is the stage
// that holds the rollout up, or else the only one with an open request. It never guesses between two.
func ChooseStage(set *graftv1alpha1.ManagedResourceSet, name string, ignoresWindows bool) (string, error) {
	if waiting := set.Status.Waiting; name == "" && waiting != nil && fleet.RequestOf(set, waiting.Stage) != nil {
		name = waiting.Stage
	}
	if name != "" {
		return name, checkStage(set, name, ignoresWindows)
	}
	var open, answered []string
	for _, stage := range set.Status.Stages {
		switch {
		case checkStage(set, stage.Name, ignoresWindows) != nil:
		case stage.Request.ApprovedBy == "":
			open = append(open, stage.Name)
		default:
			answered = append(answered, stage.Name)
		}
	}
	switch {
	case len(open) == 1:
		return open[0], nil
	case len(open) > 1:
		return "", fmt.Errorf("the stages %s each have a request; name one with --stage", strings.Join(open, ", "))
	case len(answered) > 1 && ignoresWindows:
		return "", fmt.Errorf("the stages %s are approved; name the one that is to ignore windows with --stage", strings.Join(answered, ", "))
	case len(answered) > 0:
		return answered[len(answered)-1], nil // There is nothing left to do, which is no error.
	case ignoresWindows:
		return "", errors.New("no stage waits for an approval or a window. No approval lets a delete past a window")
	default:
		return "", errors.New("no stage asks for an approval")
	}
}

func checkStage(set *graftv1alpha1.ManagedResourceSet, name string, ignoresWindows bool) error {
	names := []string{}
	for _, stage := range fleet.RolloutOf(set).Stages {
		names = append(names, stage.Name)
	}
	names = append(names, graftv1alpha1.LastStage)
	switch request, isGated := fleet.RequestOf(set, name), view.NeedsApproval(set, name); {
	case !slices.Contains(names, name):
		return fmt.Errorf("there is no stage %q; the stages are %s", name, strings.Join(names, ", "))
	case request == nil && isGated:
		return fmt.Errorf("stage %s has no request: it selects no Target, or the controller is too old to know approvals", name)
	case request == nil:
		return fmt.Errorf("stage %s needs no approval, and no window holds a change of it up", name)
	case !isGated && !ignoresWindows:
		return fmt.Errorf("stage %s needs no approval; to let it past this namespace's windows, pass --ignore-windows", name)
	default:
		return nil
	}
}
