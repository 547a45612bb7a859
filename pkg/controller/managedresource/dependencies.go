package managedresource

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/plan"
)

// dependencyWait is why a ManagedResource's changes wait.
type dependencyWait struct {
	message string
	// cause is BadInput for a cycle.
	cause status.Cause
}

// awaitedDependency returns nil if the change may go ahead.
func (r *reconciler) awaitedDependency(ctx context.Context, p *pass, c *change) (*dependencyWait, error) {
	names := dependenciesOf(p.mr)
	if len(names) == 0 || !c.unfinished {
		return nil, nil
	}
	if cycle := r.dependencyGraph(ctx, p.mr).Path(p.mr.Name, p.mr.Name); cycle != nil {
		for _, name := range cycle {
			p.waitOn(client.ObjectKey{Namespace: p.mr.Namespace, Name: name})
		}
		return &dependencyWait{fmt.Sprintf("%s forms a cycle: %s; remove one of these dependencies.", graftv1alpha1.DependsOn, strings.Join(cycle, " -> ")), status.BadInput}, nil
	}
	for _, name := range names {
		key := client.ObjectKey{Namespace: p.mr.Namespace, Name: name}
		p.waitOn(key)
		if readiness, err := r.readinessOf(ctx, key); err != nil {
			return nil, err
		} else if readiness.HoldsUp(plan.OnlyDrops(c.Recorded)) {
			return &dependencyWait{fmt.Sprintf("The changes wait for ManagedResource %s, which %s.", key, readiness.Obstacle), status.Dependency}, nil
		}
	}
	return nil, nil
}

// readinessOf reads live, because a verdict on earlier Secrets must not count.
func (r *reconciler) readinessOf(ctx context.Context, name client.ObjectKey) (status.Readiness, error) {
	if len(validation.IsDNS1123Subdomain(name.Name)) > 0 {
		return status.Readiness{Obstacle: "cannot exist: a dependency is a plain name in the same namespace"}, nil
	}
	mr := &resourcesv1alpha1.ManagedResource{}
	if err := r.live.Get(ctx, name, mr); apierrors.IsNotFound(err) {
		return status.Readiness{Obstacle: "does not exist"}, nil
	} else if err != nil {
		return status.Readiness{}, fmt.Errorf("cannot read the dependency %s: %w", name, err)
	}
	verdict := status.WithSecrets(mr, secretVersions(ctx, r.live, mr))
	if verdict.Ready() && !status.Echoes(mr) {
		if decoded, _ := render.ReadIdentities(ctx, r.live, mr.Namespace, mr.Spec.SecretRefs, render.DifferencesOf(mr)); decoded == nil || decoded.Checksum != checksumOf(mr) {
			verdict.Phase = status.Pending
		}
	}
	return verdict.AsDependency(), nil
}

// awaitedDependent returns a ManagedResource that depends on this one and has to be deleted first, or "".
func (r *reconciler) awaitedDependent(ctx context.Context, p *pass) string {
	if p.mr.DeletionTimestamp == nil {
		return ""
	}
	var going []string
	for _, dependent := range r.find(ctx, p.mr.Namespace, byDependency, p.mr.Name) {
		other := r.cachedNeighbour(ctx, p.mr, dependent.Name)
		_, hasObjects := resourcesv1alpha1.FinalizerClass(other.Finalizers)
		if other.DeletionTimestamp != nil && hasObjects && r.dependencyGraph(ctx, p.mr).Path(p.mr.Name, other.Name) == nil {
			p.waitOn(dependent.NamespacedName)
			going = append(going, dependent.String())
		}
	}
	if len(going) == 0 {
		return ""
	}
	return slices.Min(going)
}

// cachedNeighbour returns a ManagedResource of the same namespace, or an empty one.
func (r *reconciler) cachedNeighbour(ctx context.Context, of *resourcesv1alpha1.ManagedResource, name string) *resourcesv1alpha1.ManagedResource {
	if name == of.Name {
		return of
	}
	mr := &resourcesv1alpha1.ManagedResource{}
	_ = r.cache.Get(ctx, client.ObjectKey{Namespace: of.Namespace, Name: name}, mr, client.UnsafeDisableDeepCopy) // One that is absent depends on nothing.
	return mr
}

func (r *reconciler) dependencyGraph(ctx context.Context, around *resourcesv1alpha1.ManagedResource) status.DependencyGraph {
	return func(name string) []string { return dependenciesOf(r.cachedNeighbour(ctx, around, name)) }
}

func dependenciesOf(mr client.Object) []string {
	return graftv1alpha1.Dependencies(mr.GetAnnotations())
}
