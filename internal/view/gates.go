package view

import (
	"fmt"
	"slices"
	"strings"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
)

// NeedsApproval reports whether a Set's stage has that gate.
func NeedsApproval(set *graftv1alpha1.ManagedResourceSet, stage string) bool {
	return slices.ContainsFunc(fleet.RolloutOf(set).Stages, func(s graftv1alpha1.Stage) bool { return s.Name == stage && s.Approval })
}

// IsRejected reports whether a Set's revision was rolled back, and nobody has asked for it again.
func IsRejected(set *graftv1alpha1.ManagedResourceSet) bool {
	return set.Status.Rollback != nil && set.Annotations[graftv1alpha1.Retry] != fleet.RetryMark(set.Status.Rollback)
}

// CheckGatesKept compares what was sent with the server's answer. An older CRD drops the fields that it does not know.
func CheckGatesKept(sent graftv1alpha1.Rollout, answer *graftv1alpha1.ManagedResourceSet) error {
	kept := gateFields(fleet.RolloutOf(answer))
	if lost := slices.DeleteFunc(gateFields(sent), func(field string) bool { return slices.Contains(kept, field) }); len(lost) > 0 {
		return fmt.Errorf("the source cluster does not know %s in spec.rollout, and would roll out without; upgrade graft and its CRDs there", strings.Join(lost, " and "))
	}
	return nil
}

func gateFields(spec graftv1alpha1.Rollout) (fields []string) {
	if slices.ContainsFunc(spec.Stages, func(s graftv1alpha1.Stage) bool { return s.Approval }) {
		fields = append(fields, "approval")
	}
	if slices.ContainsFunc(spec.Stages, func(s graftv1alpha1.Stage) bool { return s.MaxConcurrentPercent > 0 }) {
		fields = append(fields, "maxConcurrentPercent")
	}
	if spec.OnFailure == graftv1alpha1.OnFailureRollback {
		fields = append(fields, "onFailure")
	}
	return fields
}
