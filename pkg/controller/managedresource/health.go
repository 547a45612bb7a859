package managedresource

import (
	"context"
	"fmt"
	"strings"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/health"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/target"
)

// maxServiceWarnings is how many Warning Events explain an unhealthy Service.
const maxServiceWarnings = 5

// reportHealth is all that a ManagedResource at rest needs.
func (p *pass) reportHealth(ctx context.Context) error {
	var u update
	var jobsFinished bool
	if u.conditions, jobsFinished = p.checkHealth(ctx); jobsFinished {
		u.inventory = p.memory.inventory()
	}
	err := p.writeStatus(ctx, u)
	p.memory.settled = err == nil
	return err
}

// checkHealth reports the first object that is unhealthy and the first that is
// rolling out. It also marks the Jobs that must not run again, and says if there were any.
func (p *pass) checkHealth(ctx context.Context) (conditions []condition, jobsFinished bool) {
	isHealthy := healthy(resourcesv1alpha1.ConditionTrue, resourcesv1alpha1.ReasonHealthy, "All resources are healthy.")
	isProgressing := progressing(resourcesv1alpha1.ConditionFalse, resourcesv1alpha1.ReasonRolledOut, "All resources have been fully rolled out.")
	for i := range p.memory.entries {
		entry := &p.memory.entries[i]
		record, err := p.recordOf(ctx, *entry)
		verdict := record.Verdict(p.memory.owner.Policies.StandardHealth)
		if marked := apply.MarkFinished(*entry, record); marked.State != entry.State {
			*entry, jobsFinished = marked, true
		}
		if reason, message := judge(*entry, record.Gone, verdict, err); reason != "" && isHealthy.Status == resourcesv1alpha1.ConditionTrue {
			isHealthy = healthy(resourcesv1alpha1.ConditionFalse, reason, message+p.warningsOf(ctx, entry.ID))
		}
		if isProgressing.Status == resourcesv1alpha1.ConditionFalse && !record.Gone {
			if cause := p.rollout(ctx, entry.ID, verdict); cause != "" {
				isProgressing = progressing(resourcesv1alpha1.ConditionTrue, entry.Kind+"Progressing", fmt.Sprintf("%s is rolling out: %s", entry.ID, cause))
			}
		}
	}
	return []condition{isHealthy, isProgressing}, jobsFinished
}

// recordOf reads an object only where no watch tells of it.
func (p *pass) recordOf(ctx context.Context, entry inventory.Entry) (target.Record, error) {
	cluster := p.route.Cluster
	if record, known := cluster.Watches.Lookup(target.Track(entry, p.memory.owner.Policies), p.maxAge()); known {
		return record, nil
	}
	live, err := cluster.Get(ctx, entry.Ref)
	if live == nil {
		return target.Record{Gone: true}, err
	}
	return cluster.Watches.Note(live), nil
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

// rollout returns why an object is still rolling out, or "".
func (p *pass) rollout(ctx context.Context, id inventory.ID, verdict health.Verdict) string {
	if verdict.Progressing != "" || verdict.PodSelector == "" {
		return verdict.Progressing
	}
	if pods, known := p.route.Cluster.Watches.CountPods(ctx, id.Namespace, verdict.PodSelector); known && pods != verdict.Pods {
		return fmt.Sprintf("it has %d pods and should have %d", pods, verdict.Pods)
	}
	return ""
}

func (p *pass) warningsOf(ctx context.Context, id inventory.ID) string {
	if id.Group != "" || id.Kind != "Service" {
		return ""
	}
	warnings := p.route.Cluster.Watches.Warnings(ctx, id)
	if len(warnings) == 0 {
		return ""
	}
	return "\nIts Warning Events:\n" + strings.Join(warnings[:min(len(warnings), maxServiceWarnings)], "\n")
}
