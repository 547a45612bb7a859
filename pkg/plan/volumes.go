package plan

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
)

// ClaimsOf returns the selector of the claims that may go with a StatefulSet, if any do.
func (o *Owner) ClaimsOf(id inventory.ID, live *unstructured.Unstructured) (string, bool) {
	if !isSet(o.spec.DeletePersistentVolumeClaims) || id.GroupKind() != statefulSetKind ||
		len(content.List(live.Object, "spec", "volumeClaimTemplates")) == 0 {
		return "", false
	}
	matchLabels, _, _ := unstructured.NestedStringMap(live.Object, "spec", "selector", "matchLabels")
	return labels.Set(matchLabels).String(), true
}

// IsClaimOf reports whether a StatefulSet made a claim. Labels alone would
// also match the claims of its neighbours.
func IsClaimOf(statefulSet *unstructured.Unstructured, claim metav1.Object) bool {
	if outlivesStatefulSet(claim) {
		return false
	}
	return slices.ContainsFunc(content.List(statefulSet.Object, "spec", "volumeClaimTemplates"), func(template any) bool {
		ordinal, found := strings.CutPrefix(claim.GetName(), content.String(template, "metadata", "name")+"-"+statefulSet.GetName()+"-")
		return found && ordinal != "" && strings.Trim(ordinal, "0123456789") == ""
	})
}

// outlivesStatefulSet reports whether a claim has an entry of its own, or is to be kept.
func outlivesStatefulSet(claim metav1.Object) bool {
	return origin.StampOf(claim) != "" || isKept(claim)
}

// VolumeClaimsOf is ClaimsOf for a dropped object and what was decided for it. The claims
// of a StatefulSet that is going or gone follow it only if its entry has recorded some.
func (o *Owner) VolumeClaimsOf(dropped Dropped, verb Verb) (selector string, takesClaims bool) {
	recorded := len(dropped.Entry.VolumeClaims) > 0
	switch {
	case o.rollsBack:
		return "", false
	case dropped.Live == nil:
		return "", recorded && isSet(o.spec.DeletePersistentVolumeClaims) && !dropped.Keep && dropped.Entry.State != inventory.Releasing
	case verb == Delete || verb == Wait && recorded:
		return o.ClaimsOf(dropped.Entry.ID, dropped.Live)
	default:
		return "", false
	}
}

func decideVolumeClaim(dropped Dropped) Action {
	switch live := dropped.Live; {
	case live.GetUID() != dropped.UID || live.GetDeletionTimestamp() != nil:
		return Action{Forget, "is gone"}
	case dropped.Keep || outlivesStatefulSet(live):
		return Action{Forget, "is to be kept, or has an owner of its own"}
	case dropped.Claimant != "":
		return dropped.handOver()
	default:
		return Action{Delete, "goes with " + dropped.GoesWith.String()}
	}
}

// OwnsItsClaims reports whether Kubernetes itself deletes a StatefulSet's claims with it.
func OwnsItsClaims(live *unstructured.Unstructured) bool {
	return inventory.IDOf(live).GroupKind() == statefulSetKind && len(content.List(live.Object, "spec", "volumeClaimTemplates")) > 0 &&
		content.String(live.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
}
