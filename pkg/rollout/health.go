package rollout

import (
	"strconv"
	"time"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
)

// Health says whether a child is applied, healthy and rolled out at its current inputs.
type Health struct {
	Done bool
	// Since is when it became done, or ceased to be. It is never before the child's last update.
	Since time.Time
	// Checked is when the verdict was last asked for by Recheck, if it is done.
	Checked time.Time
	// Reason and Message say why it is not done.
	Reason, Message string
}

// Assess reads a child's Health from its status.
func Assess(child *resourcesv1alpha1.ManagedResource) Health {
	read := status.Of(child)
	health := Health{Done: read.Ready(), Since: later(UpdatedAt(child), read.Since), Reason: read.Reason, Message: read.Message}
	switch read.Phase {
	case status.Ready:
		health.Checked = RecheckedAt(child)
	case status.Pending:
		health.Since, health.Message = later(health.Since, RecheckedAt(child)), "no graft has reported on it since it changed; check its Target"
	}
	return health
}

// UpdatedAt returns when a child got its revision and values, as MarkUpdated noted it.
func UpdatedAt(child *resourcesv1alpha1.ManagedResource) time.Time {
	seconds, err := strconv.ParseInt(child.Labels[graftv1alpha1.UpdatedLabel], 10, 64)
	if err != nil {
		return child.CreationTimestamp.Time
	}
	return time.Unix(seconds, 0)
}
