package backup

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/origin"
	"github.com/graft/graft/pkg/plan"
)

// clusterIDs returns the ids in the stamps of the objects that the backup's ManagedResources have made.
func clusterIDs(steps []*step) []string {
	ids := sets.New[string]()
	for _, s := range steps {
		if stamp, found := origin.Parse(s.saved.GetAnnotations()[graftv1alpha1.Origin]); found && s.writes() {
			ids.Insert(stamp.ClusterID)
		}
	}
	return sets.List(ids)
}

// checkClusterIDs asks a ManagedResource that the source's graft serves whether that would know the stamps for its own.
func checkClusterIDs(ids []string, served *resourcesv1alpha1.ManagedResource) error {
	settings, found := plan.SettingsOf(served)
	if !found || served.Annotations[resourcesv1alpha1.Operation] == resourcesv1alpha1.OperationWaitForState {
		return nil
	}
	for _, id := range ids {
		if id != settings.ClusterID && !slices.Contains(settings.PreviousClusterIDs, id) && !slices.Contains(settings.PreviousClusterIDs, "*") {
			return fmt.Errorf("the objects are stamped with the cluster id %[1]q, and the graft that serves ManagedResource %[2]s has %[3]q, so it would "+
				"take them for a stranger's; run it with --previous-cluster-id=%[1]q first", id, client.ObjectKeyFromObject(served), settings.ClusterID)
		}
	}
	return nil
}

// warningsOf returns what a person has to know of, or to do after, a restore into the source of a UID.
func warningsOf(b *Backup, steps []*step, sourceUID types.UID) (warnings []string) {
	known, classes := sets.New[types.UID](), sets.New[client.ObjectKey]()
	for _, s := range steps {
		known.Insert(s.saved.GetUID())
		if target, isTarget := s.saved.(*graftv1alpha1.Target); isTarget {
			classes.Insert(client.ObjectKey{Namespace: target.Namespace, Name: target.Class()})
		}
	}
	builtIn := sets.New[string]()
	for _, s := range steps {
		warnings = append(warnings, s.warnings(known)...)
		if mr, is := s.saved.(*resourcesv1alpha1.ManagedResource); is && s.writes() && !classes.Has(client.ObjectKey{Namespace: mr.Namespace, Name: mr.Class()}) {
			builtIn.Insert(mr.Class())
		}
	}
	if sourceUID != "" && sourceUID == b.SourceUID {
		return warnings
	}
	for _, id := range clusterIDs(steps) {
		warnings = append(warnings, fmt.Sprintf("stop the graft of the old source, and run this one with --cluster-id=%q", id))
	}
	if len(builtIn) > 0 {
		warnings = append(warnings, fmt.Sprintf("no Target pins the cluster of class %s: this graft's --target-kubeconfig has to lead to "+
			"the old graft's built-in target, which by default was the old source", strings.Join(sets.List(builtIn), ", ")))
	}
	return warnings
}

func (s *step) warnings(known sets.Set[types.UID]) (warnings []string) {
	add := func(format string, args ...any) {
		warnings = append(warnings, nameOf(s.saved)+fmt.Sprintf(format, args...))
	}
	if !s.writes() {
		if waits(s.saved) && kindOf(s.saved) != discoveryKind && s.action == Unchanged && s.live.GetUID() != s.saved.GetUID() && s.live.GetAnnotations()[restoredFrom] == "" {
			add(" is at work here already, and keeps its own inventory or history; 'graft audit' finds objects that it lacks")
		}
		return warnings
	}
	if s.keepsWaiting != "" {
		add(" waits, since %s; repeat that deletion if you want it, and then remove the annotation %s", s.keepsWaiting, resourcesv1alpha1.Operation)
	} else if kindOf(s.saved) == targetKind && s.saved.GetDeletionTimestamp() != nil {
		add(" was being deleted, and is back; delete it again if you want it gone")
	}
	if d, is := s.saved.(*graftv1alpha1.TargetDiscovery); is && d.Spec.From != graftv1alpha1.FromArgoCD && d.Spec.From != graftv1alpha1.FromSecrets {
		add(" needs its inventory (%s) in this source; it releases the objects in any cluster that is not listed there, until that arrives", d.Spec.From)
	}
	if set, is := s.saved.(*graftv1alpha1.ManagedResourceSet); is {
		for _, stage := range set.Status.Stages {
			if stage.Request != nil && stage.Request.ApprovedBy != "" && stage.Updated < stage.Targets {
				add(" needs a new approval for stage %s, since an Approval is bound to the old Set", stage.Name)
			}
		}
	}
	for _, ref := range s.saved.GetOwnerReferences() {
		if !known.Has(ref.UID) {
			add(" has lost its owner %s %s, which is not in the backup", ref.Kind, ref.Name)
		}
	}
	return warnings
}
