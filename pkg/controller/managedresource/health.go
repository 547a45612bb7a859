package managedresource

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/growth"
	"github.com/graft/graft/internal/scheduler"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/health"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/target"
)

// maxServiceWarnings is how many Warning Events explain an unhealthy Service.
const maxServiceWarnings = 5

// checks name the first object that is unhealthy, and the first that is rolling out.
type checks struct {
	healthy, progressing condition
	// entriesChanged says that a Job has been marked so that it does not run again, or that a Deployment's mark of a change was set or cleared.
	entriesChanged bool
	// incomplete says that a live read that was asked for has failed.
	incomplete bool
}

func (c checks) conditions() []condition { return []condition{c.healthy, c.progressing} }

// reportHealth is all that a ManagedResource at rest needs.
func (r *reconciler) reportHealth(ctx context.Context, p *pass) report {
	checks := r.checkHealth(ctx, p)
	result := report{update: update{conditions: checks.conditions()}}
	if checks.entriesChanged {
		result.inventory = p.memory.inventory()
	}
	return result
}

func (r *reconciler) checkHealth(ctx context.Context, p *pass) checks {
	defer scheduler.AtCluster(ctx)()
	m, c := p.memory, checks{
		healthy:     healthy(resourcesv1alpha1.ConditionTrue, resourcesv1alpha1.ReasonHealthy, "All resources are healthy."),
		progressing: progressing(resourcesv1alpha1.ConditionFalse, resourcesv1alpha1.ReasonRolledOut, "All resources have been fully rolled out."),
	}
	first := slices.IndexFunc(m.entries, func(entry inventory.Entry) bool { return !entry.IsHook() })
	for i := range m.entries {
		entry := &m.entries[i]
		if entry.IsHook() {
			continue
		}
		// One read at least shows that the cluster's storage answers.
		live := m.checkRequested && (i == first || m.hasHealth(*entry))
		record, err := m.recordOf(ctx, *entry, live, r.maxAge())
		c.incomplete = c.incomplete || live && err != nil
		marked, verdict := growth.Judge(apply.MarkFinished(*entry, record), record.Footprint, record.Verdict(m.owner.Policies.StandardHealth))
		if err == nil && (marked.State != entry.State || marked.Changed != entry.Changed) {
			*entry, c.entriesChanged = marked, true
		}
		if reason, message := judge(*entry, record.Gone, verdict, err); reason != "" && c.healthy.Status == resourcesv1alpha1.ConditionTrue {
			c.healthy = healthy(resourcesv1alpha1.ConditionFalse, reason, message+warningsOf(ctx, m.cluster, entry.ID))
		}
		if c.progressing.Status == resourcesv1alpha1.ConditionFalse && !record.Gone {
			if cause := m.cluster.Watches.Progressing(ctx, entry.ID, verdict); cause != "" {
				c.progressing = progressing(resourcesv1alpha1.ConditionTrue, entry.Kind+"Progressing", fmt.Sprintf("%s is rolling out: %s", entry.ID, cause))
			}
		}
		if c.incomplete {
			break // Each further read could take as long to fail.
		}
	}
	return c
}

// recordOf reads an object only if that is asked for, or no watch tells of it.
func (m *memory) recordOf(ctx context.Context, entry inventory.Entry, readLive bool, maxAge time.Duration) (target.Record, error) {
	if record, known := m.cluster.Watches.Lookup(target.Track(entry, m.owner.Policies), maxAge); known && !readLive {
		return record, nil
	}
	live, err := m.cluster.Get(ctx, entry.Ref)
	if live == nil {
		return target.Record{Gone: true}, err
	}
	return m.cluster.Watches.Note(live), nil
}

// judge returns why an object is not healthy, or "".
func judge(entry inventory.Entry, gone bool, verdict health.Verdict, readErr error) (reason, message string) {
	switch {
	case readErr != nil:
		return resourcesv1alpha1.ReasonHealthCheckError, fmt.Sprintf("%s cannot be read: %v", entry.ID, readErr)
	case gone && entry.State == inventory.Complete:
		return "", ""
	case gone && entry.State == inventory.Failed:
		return entry.Kind + "Unhealthy", fmt.Sprintf("%s failed and has expired; change its manifest to run it again", entry.ID)
	case gone:
		return entry.Kind + "Missing", fmt.Sprintf("%s is missing", entry.ID)
	case verdict.Error != "":
		return resourcesv1alpha1.ReasonHealthCheckError, fmt.Sprintf("%s cannot be checked: %s", entry.ID, verdict.Error)
	case verdict.Unhealthy != "":
		return entry.Kind + "Unhealthy", fmt.Sprintf("%s is unhealthy: %s", entry.ID, verdict.Unhealthy)
	default:
		return "", ""
	}
}

func warningsOf(ctx context.Context, cluster *target.Cluster, id inventory.ID) string {
	if id.Group != "" || id.Kind != "Service" {
		return ""
	}
	warnings := cluster.Watches.Warnings(ctx, id)
	if len(warnings) == 0 {
		return ""
	}
	return "\nIts Warning Events:\n" + strings.Join(warnings[:min(len(warnings), maxServiceWarnings)], "\n")
}
