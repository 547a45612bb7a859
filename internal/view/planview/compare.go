package planview

import (
	"github.com/graft/graft/internal/view/diffview"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/plan"
)

// Compare returns what differs between two bundles, with Secret values masked. It asks no
// cluster, so a Delete only says that an object leaves the bundle, and a Create that it joins.
func Compare(before, after []bundle.Manifest) (changes []Change) {
	verbs := map[diffview.Difference]plan.Verb{diffview.Added: plan.Create, diffview.Changed: plan.Update, diffview.Removed: plan.Delete}
	for _, object := range diffview.Manifests(before, after) {
		changes = append(changes, Change{Action: verbs[object.Difference], ObjectName: object.ObjectName, Diff: object.Diff, ChangedKeys: object.ChangedKeys})
	}
	return changes
}
