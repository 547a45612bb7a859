package managedresource

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/scheduler"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/apply"
)

const (
	// setPatience is how long a child waits for its Set without saying so. The answer usually follows the delete at once.
	setPatience = 2 * time.Second
	// classPatience is how long the Target of a new class may take to arrive, or another graft to take over.
	classPatience = 30 * time.Second
)

// departure is what becomes of the objects of a ManagedResource that leaves its cluster.
type departure struct {
	protect.Departure
	// hasSuccessor says that its Set makes it again once it is gone. That one knows nothing of this inventory.
	hasSuccessor bool
}

// decideDeparture reads live whatever a delete would rest on.
func (r *reconciler) decideDeparture(ctx context.Context, p *pass) (d departure, err error) {
	seen := protect.Circumstances{ClassEdited: protect.ClassWasEdited(p.mr) && r.wantedClass(p.mr) != p.class, MayBeSameCluster: r.cannotTellClustersApart(p)}
	_, ordered := protect.RemovalOf(p.mr)
	if owner := protect.SetOf(p.mr); owner != nil && (!ordered || p.mr.DeletionTimestamp == nil) {
		set, err := r.readSet(ctx, p.mr.Namespace, owner.Name)
		if err != nil {
			return d, err
		}
		seen.SetExists, d.hasSuccessor = set != nil && set.UID == owner.UID, set != nil && r.selects(ctx, set, p.route.Target)
	}
	if protect.DecideDeparture(p.mr, seen).Disposal != protect.Release {
		seen.DefinitionTerminating, err = r.definitions.Terminating(ctx)
	}
	d.Departure = protect.DecideDeparture(p.mr, seen)
	return d, err
}

// readSet returns nil for a Set that does not exist. It asks with a list, since a shard has no other right to Sets.
func (r *reconciler) readSet(ctx context.Context, namespace, name string) (*graftv1alpha1.ManagedResourceSet, error) {
	var found graftv1alpha1.ManagedResourceSetList
	err := r.live.List(ctx, &found, client.InNamespace(namespace), client.MatchingFields{metav1.ObjectNameField: name})
	if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("cannot read ManagedResourceSet %s: %w", name, err)
	}
	if len(found.Items) == 0 {
		return nil, nil
	}
	return &found.Items[0], nil
}

// selects may go by the cache: it only decides whether a release waits for its cluster.
func (r *reconciler) selects(ctx context.Context, set *graftv1alpha1.ManagedResourceSet, targetName string) bool {
	targets := make([]graftv1alpha1.Target, 1)
	if targetName == "" || set.DeletionTimestamp != nil || r.cache.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: targetName}, &targets[0]) != nil {
		return false
	}
	selected, _ := set.Select(targets) // An invalid selector makes no child.
	return len(selected) > 0
}

// cannotTellClustersApart reports whether the new class is served here, and one of the
// two clusters has no identity, as a built-in target whose kube-system may not be read.
func (r *reconciler) cannotTellClustersApart(p *pass) bool {
	class := r.wantedClass(p.mr)
	_, served := r.Pool.Get(p.mr.Namespace, class)
	return served && r.locate(p.route, p.mr.Namespace, class) == apply.Unknown
}

// awaitedDecision reports a wait that leaves the inventory as it is, since the objects may well stay.
func (r *reconciler) awaitedDecision(ctx context.Context, p *pass, d protect.Departure) (report, bool) {
	waiting := report{backoff: scheduler.WhilePending}
	if d.Disposal == protect.AwaitSet {
		if r.clock.Since(p.memory.troubledSince) >= setPatience {
			waiting.update = leaving(nil, status.AwaitingSet, fmt.Sprintf("Waiting for ManagedResourceSet %s to say whether the objects go or stay; "+
				"see its status, or set spec.keepObjects to keep them.", protect.SetOf(p.mr).Name))
		}
		return waiting, true
	}
	message := r.awaitedClass(ctx, p, d)
	waiting.update = leaving(nil, status.HandOver, message)
	return waiting, message != ""
}

// awaitedClass says why a change of class cannot empty the old cluster yet, or is "".
func (r *reconciler) awaitedClass(ctx context.Context, p *pass, d protect.Departure) string {
	class := r.wantedClass(p.mr)
	if p.mr.DeletionTimestamp != nil || class == p.class || p.mr.Spec.KeepObjects != nil && *p.mr.Spec.KeepObjects {
		return ""
	}
	to, served := r.Pool.Get(p.mr.Namespace, class)
	switch place := r.locate(p.route, p.mr.Namespace, class); {
	case !served && d.Disposal == protect.Delete && (r.clock.Since(p.memory.troubledSince) < classPatience || r.mayHaveTarget(ctx, p.mr.Namespace, class)):
		return fmt.Sprintf("This graft does not serve the class %s. It waits %s for a Target of that class, or for a graft that serves it "+
			"in the same cluster, and then removes the objects.", class, classPatience)
	case served && place == apply.SameCluster:
		return fmt.Sprintf("The class %s leads to the same cluster, so the objects stay. Waiting for its Target to take them over.", class)
	case served && place == apply.Unknown && to.Usable() != nil:
		return fmt.Sprintf("Nothing is removed until the cluster of class %s has answered, since it may be the same one. "+
			"Mend its Target, or set spec.keepObjects.", class)
	default:
		return ""
	}
}

// mayHaveTarget reads live, because the pool follows a cache.
func (r *reconciler) mayHaveTarget(ctx context.Context, namespace, class string) bool {
	if !r.HasSets {
		return false
	}
	var targets graftv1alpha1.TargetList
	err := client.IgnoreNotFound(r.live.List(ctx, &targets, client.InNamespace(namespace)))
	return err != nil || slices.ContainsFunc(targets.Items, func(t graftv1alpha1.Target) bool { return t.Class() == class })
}
