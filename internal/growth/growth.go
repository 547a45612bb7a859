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

// Note marks a Deployment's entry if the write from before to after added pods, or an earlier one may have.
// Call it before Owner.Applied gives the entry its hashes.
func Note(entry inventory.Entry, before, after *unstructured.Unstructured) inventory.Entry {
	if entry.Changed || before == nil || entry.Group != "apps" || entry.Kind != "Deployment" {
		return entry
	}
	had, known := content.Get(before.Object, "spec", "replicas").(int64)
	has, _ := content.Get(after.Object, "spec", "replicas").(int64)
	entry.Changed = known && has > had || mayHaveChanged(entry, plan.FootprintOf(before))
	return entry
}

// Judge returns the verdict on an object in the light of its entry, and the entry, marked while a change lacks its pods.
func Judge(entry inventory.Entry, live plan.Footprint, verdict health.Verdict) (inventory.Entry, health.Verdict) {
	if entry.Changed = verdict.MayBeGrowing && mayHaveChanged(entry, live); entry.Changed {
		verdict = verdict.AfterChange()
	}
	return entry, verdict
}

// mayHaveChanged also counts any write of graft's whose entry has no hash: the mark may have been
// lost with it, as in a crash during the takeover from Gardener, or in an inventory without room.
func mayHaveChanged(entry inventory.Entry, live plan.Footprint) bool {
	return entry.Changed || entry.ManifestHash == "" && live.WrittenAt != 0
}
