package v1alpha1

// The types of condition.
const (
	ResourcesApplied     ConditionType = "ResourcesApplied"
	ResourcesHealthy     ConditionType = "ResourcesHealthy"
	ResourcesProgressing ConditionType = "ResourcesProgressing"
)

// The statuses of a condition.
const (
	ConditionTrue        ConditionStatus = "True"
	ConditionFalse       ConditionStatus = "False"
	ConditionUnknown     ConditionStatus = "Unknown"
	ConditionProgressing ConditionStatus = "Progressing"
)

// The reasons of a condition. <Kind>Missing, <Kind>Unhealthy and
// <Kind>Progressing are made from the kind of the object at fault.
const (
	ReasonApplySucceeded   = "ApplySucceeded"
	ReasonApplyProgressing = "ApplyProgressing"
	ReasonApplyFailed      = "ApplyFailed"
	ReasonCannotReadSecret = "CannotReadSecret"
	ReasonDecodingFailed   = "DecodingFailed"
	ReasonDeletionPending  = "DeletionPending"
	ReasonReleaseFailed    = "ReleaseOfOrphanedResourcesFailed"
	ReasonHealthy          = "ResourcesHealthy"
	ReasonHealthCheckError = "HealthCheckError"
	ReasonRolledOut        = "ResourcesRolledOut"
	ReasonChecksPending    = "ChecksPending"
	ReasonIgnored          = "ManagedResourceIgnored"
)

// Condition returns the condition of the given type, or the zero Condition.
func (s *ManagedResourceStatus) Condition(conditionType ConditionType) Condition {
	for _, condition := range s.Conditions {
		if condition.Type == conditionType {
			return condition
		}
	}
	return Condition{}
}
