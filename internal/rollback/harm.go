// Package rollback says when going back from one revision to another could do harm, by their manifests.
//
// It errs on the side of halting: it does not ask how far a cluster got with the revision.
// When to go back at all is for internal/fleet to say.
package rollback

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// Policies are those under which the tried manifests were applied.
type Policies struct{ RunsHooks, DeletesClaims bool }

// Harm returns why a cluster that has had the tried manifests must not go back
// to the stable ones without a person, or "". The words read on from "revision 3".
func Harm(stable, tried []bundle.Manifest, under Policies) string {
	changed := make(map[inventory.ID]*unstructured.Unstructured, len(tried))
	for _, m := range tried {
		id := inventory.IDOf(m.Object)
		if spec, _ := hooks.Parse(m.Object); under.RunsHooks && spec.RunsAt(hooks.Event{Operation: hooks.Upgrade, Phase: hooks.Pre}) {
			id.Name = cmp.Or(id.Name, m.Object.GetGenerateName())
			return fmt.Sprintf("has the pre-upgrade hook %s, whose work the stable revision may not understand", id)
		}
		changed[id] = m.Object
	}
	for _, m := range stable {
		id := inventory.IDOf(m.Object)
		if harm := harmTo(id, m.Object, changed[id], under); harm != "" {
			return harm
		}
	}
	return ""
}

// harmTo is about one object of the stable revision. tried is nil if the other lacks it.
func harmTo(id inventory.ID, stable, tried *unstructured.Unstructured, under Policies) string {
	switch {
	case tried == nil && plan.HoldsData(id):
		return fmt.Sprintf("dropped %s, which would come back empty", id)
	case tried == nil && len(content.List(stable.Object, "spec", "volumeClaimTemplates")) > 0 && (under.DeletesClaims || losesClaims(stable, "whenDeleted")):
		return fmt.Sprintf("dropped %s with its claims, which would come back empty", id)
	case tried == nil:
		return ""
	case plan.HoldsData(id) && !plan.IsNamespace(id) && !equality.Semantic.DeepEqual(stable.Object["spec"], tried.Object["spec"]):
		return fmt.Sprintf("changed %s, and what is stored since may not fit the old one", id)
	case (losesClaims(stable, "whenScaled") || losesClaims(tried, "whenScaled")) && replicas(tried) > replicas(stable):
		return fmt.Sprintf("scaled up %s, whose claims Kubernetes deletes when it is scaled down", id)
	default:
		return ""
	}
}

func losesClaims(object *unstructured.Unstructured, when string) bool {
	return content.String(object.Object, "spec", "persistentVolumeClaimRetentionPolicy", when) == "Delete"
}

func replicas(object *unstructured.Unstructured) int64 {
	if count, isSet := content.Get(object.Object, "spec", "replicas").(int64); isSet {
		return count
	}
	return 1
}
