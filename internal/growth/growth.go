// Package growth tells a Deployment that waits for the pods of a change from one that has lost a pod.
// Kubernetes reports both alike, so the inventory keeps the difference across a restart, in Entry.Changed.
package growth

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/health"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// Note marks the entry of an object that graft has brought from before to after, while it has its old hashes.
func Note(entry inventory.Entry, before, after *unstructured.Unstructured) inventory.Entry {
	if before == nil || entry.Group != "apps" || entry.Kind != "Deployment" {
		return entry
	}
	had, known := content.Get(before.Object, "spec", "replicas").(int64)
	has, _ := content.Get(after.Object, "spec", "replicas").(int64)
	entry.Changed = known && has > had || mayHaveChanged(entry, plan.FootprintOf(before))
	return entry
}

// Judge returns the verdict on an object in the light of its entry, and the entry without a change that is over.
func Judge(entry inventory.Entry, live plan.Footprint, verdict health.Verdict) (inventory.Entry, health.Verdict) {
	if entry.Changed = verdict.MayBeGrowing && mayHaveChanged(entry, live); entry.Changed {
		verdict = verdict.AfterChange()
	}
	return entry, verdict
}

// mayHaveChanged also counts a write of graft's that the entry knows nothing of. Its record
// was lost in a crash during the takeover from Gardener, or the inventory had no room for it.
func mayHaveChanged(entry inventory.Entry, live plan.Footprint) bool {
	return entry.Changed || entry.ManifestHash == "" && live.WrittenAt != 0
}
