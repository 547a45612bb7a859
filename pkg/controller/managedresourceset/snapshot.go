package managedresourceset

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/source"
)

// readSnapshot returns one without a Set if there is nothing to do. What it took from the cache must not be changed.
func (r *reconciler) readSnapshot(ctx context.Context, name client.ObjectKey) (fleet.Snapshot, error) {
	// The Set is read last, and live: a Target is never judged by a selector or a whenDeselected
	// from before its last change, nor a child that went with the Set taken for one deleted by hand.
	var targets graftv1alpha1.TargetList
	if err := r.cache.List(ctx, &targets, client.InNamespace(name.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return fleet.Snapshot{}, fmt.Errorf("cannot list Targets: %w", err)
	}
	var children resourcesv1alpha1.ManagedResourceList
	if err := r.cache.List(ctx, &children, ofSet(name)...); err != nil {
		return fleet.Snapshot{}, fmt.Errorf("cannot list ManagedResources: %w", err)
	}
	s := fleet.Snapshot{
		Set: &graftv1alpha1.ManagedResourceSet{}, Targets: targets.Items, Children: children.Items,
		BuiltInClass: r.ResourceClass, Policies: r.Policies, Lease: r.Lease,
	}
	if err := r.live.Get(ctx, name, s.Set); err != nil {
		r.memories.Delete(name)
		return fleet.Snapshot{}, client.IgnoreNotFound(err)
	}
	memory := r.memoryOf(name)
	memory.targets.Store(int64(len(s.Targets)))
	if s.Set.DeletionTimestamp != nil {
		return r.readForDeletion(ctx, s)
	}
	if s.Set.Annotations[resourcesv1alpha1.Operation] == resourcesv1alpha1.OperationWaitForState {
		return fleet.Snapshot{}, nil // A restore has yet to bring its status and its children.
	}
	if err := source.AddFinalizer(ctx, r.client, s.Set); err != nil {
		return s, err
	}
	if r.loadRevision(ctx, &s, memory); s.Obstacle != nil && source.IsStale(s.Obstacle) {
		return s, s.Obstacle
	}
	err := r.loadDifferences(ctx, &s, memory)
	return s, err
}

// readForDeletion reads live: once the finalizer is off, no pass can make up for what the cache lacked.
// A kind whose CRD has been deleted has no objects.
func (r *reconciler) readForDeletion(ctx context.Context, s fleet.Snapshot) (fleet.Snapshot, error) {
	var targets graftv1alpha1.TargetList
	if err := r.live.List(ctx, &targets, client.InNamespace(s.Set.Namespace)); client.IgnoreNotFound(err) != nil {
		return s, fmt.Errorf("cannot list Targets: %w", err)
	}
	var children resourcesv1alpha1.ManagedResourceList
	if err := r.live.List(ctx, &children, client.InNamespace(s.Set.Namespace),
		client.MatchingLabels{graftv1alpha1.SetLabel: graftv1alpha1.LabelValue(s.Set.Name)}); client.IgnoreNotFound(err) != nil {
		return s, fmt.Errorf("cannot list ManagedResources: %w", err)
	}
	s.Targets, s.Children = targets.Items, children.Items
	return s, nil
}

// plan decides from the cache, and again after each thing that costs requests and turns out to matter.
func (r *reconciler) plan(ctx context.Context, s fleet.Snapshot) (_ *fleet.Plan, err error) {
	gates := r.live
	if r.WatchesGates {
		gates = r.cache
	}
	if s.Gates, err = r.readGates(ctx, gates, s); err != nil {
		return nil, err
	}
	s.Harms = r.memoryOf(client.ObjectKeyFromObject(s.Set)).harmsOf(s.Revision.Hash)
	decide := func() *fleet.Plan {
		s.Now = r.now()
		return fleet.Decide(s)
	}
	plan := decide()
	if len(plan.Uninspected) > 0 {
		if err := r.inspect(ctx, s.Set, plan.Uninspected, s.Harms); err != nil {
			return nil, err
		}
		plan = decide()
	}
	// A window that was made before the change it is to hold back may not be in the cache yet.
	if r.WatchesGates && plan.RestsOnGates() {
		if s.Gates, err = r.readGates(ctx, r.live, s); err != nil {
			return nil, err
		}
		plan = decide()
	}
	// It asks why children are leaving after it has seen them leave.
	if plan.HasDepartures {
		if s.DefinitionTerminating, err = r.definitions.Terminating(ctx); err != nil {
			return nil, err
		}
		s.NamespaceTerminating = r.namespaceIsTerminating(ctx, s.Set.Namespace)
		plan = fleet.Decide(s)
	}
	return plan, nil
}

// namespaceIsTerminating asks with a dry run, which needs no right to read Namespaces.
func (r *reconciler) namespaceIsTerminating(ctx context.Context, namespace string) bool {
	probe := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "graft-"}}
	return apierrors.HasStatusCause(r.client.Create(ctx, probe, client.DryRunAll), corev1.NamespaceTerminatingCause)
}

// ofSet selects a Set's children or copies in the cache.
func ofSet(set client.ObjectKey) []client.ListOption {
	return []client.ListOption{
		client.InNamespace(set.Namespace), client.MatchingFields{bySet: graftv1alpha1.LabelValue(set.Name)}, client.UnsafeDisableDeepCopy,
	}
}
