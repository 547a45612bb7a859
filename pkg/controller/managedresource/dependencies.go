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
	"github.com/graft/graft/pkg/plan"
)

// dependencyWait is why a ManagedResource's changes wait.
type dependencyWait struct {
	message string
	isCycle bool
}

// awaitedDependency returns nil if the change may go ahead.
func (p *pass) awaitedDependency(ctx context.Context, c *change) (*dependencyWait, error) {
	names := dependenciesOf(p.mr)
	if len(names) == 0 || !c.unfinished {
		return nil, nil
	}
	if cycle := p.dependencyGraph(ctx).path(p.mr.Name, p.mr.Name); cycle != nil {
		for _, name := range cycle {
			p.waitOn(client.ObjectKey{Namespace: p.mr.Namespace, Name: name})
		}
		return &dependencyWait{fmt.Sprintf("%s forms a cycle: %s; remove one of these dependencies.", graftv1alpha1.DependsOn, strings.Join(cycle, " -> ")), true}, nil
	}
	for _, name := range names {
		key := client.ObjectKey{Namespace: p.mr.Namespace, Name: name}
		p.waitOn(key)
		if cause, err := p.whyNotReady(ctx, key); err != nil {
			return nil, err
		} else if cause != "" && (cause != pruning || !plan.OnlyDrops(c.recorded)) {
			return &dependencyWait{message: fmt.Sprintf("The changes wait for ManagedResource %s, which %s.", key, cause)}, nil
		}
	}
	return nil, nil
}

// pruning is no reason for a change that only drops objects to wait: the
// dependency's delete of a definition or a Namespace may be held for those very objects.
const pruning = "is still pruning"

// whyNotReady reads live, because a verdict on earlier Secrets must not count.
func (p *pass) whyNotReady(ctx context.Context, name client.ObjectKey) (string, error) {
	const outdated = "has not applied its current Secrets"
	if len(validation.IsDNS1123Subdomain(name.Name)) > 0 {
		return "cannot exist: a dependency is a plain name in the same namespace", nil
	}
	// Taken first: conditions that are read after it are at least that new.
	seen, servedHere := p.board.seen(name)
	mr := &resourcesv1alpha1.ManagedResource{}
	if err := p.live.Get(ctx, name, mr); apierrors.IsNotFound(err) {
		return "does not exist", nil
	} else if err != nil {
		return "", fmt.Errorf("cannot read the dependency %s: %w", name, err)
	}
	if cause := whyNotGood(mr); cause != "" {
		return cause, nil
	}
	if servedHere {
		if seen != inputsOf(ctx, p.live, mr) {
			return outdated, nil
		}
		return "", nil
	}
	if decoded, _ := readBundle(ctx, p.live, mr); decoded == nil || decoded.Checksum != checksumOf(mr) {
		return outdated, nil
	}
	return "", nil
}

func whyNotGood(mr *resourcesv1alpha1.ManagedResource) string {
	isApplied := mr.Status.Condition(resourcesv1alpha1.ResourcesApplied)
	switch {
	case mr.DeletionTimestamp != nil:
		return "is being deleted"
	case resourcesv1alpha1.IsTruthy(mr.Annotations[resourcesv1alpha1.Ignore]) || isApplied.Reason == resourcesv1alpha1.ReasonIgnored:
		return "is ignored"
	case isApplied.Reason == resourcesv1alpha1.ReasonDeletionPending:
		return pruning
	case mr.Status.ObservedGeneration != mr.Generation || isApplied.Status != resourcesv1alpha1.ConditionTrue:
		return "is not applied"
	case mr.Status.Condition(resourcesv1alpha1.ResourcesHealthy).Status != resourcesv1alpha1.ConditionTrue:
		return "is not healthy"
	case mr.Status.Condition(resourcesv1alpha1.ResourcesProgressing).Status != resourcesv1alpha1.ConditionFalse:
		return "is still rolling out"
	default:
		return ""
	}
}

// awaitedDependent returns a ManagedResource that depends on this one and has to be deleted first, or "".
func (p *pass) awaitedDependent(ctx context.Context) string {
	if p.mr.DeletionTimestamp == nil {
		return ""
	}
	var going []string
	for _, dependent := range p.find(ctx, p.mr.Namespace, byDependency, p.mr.Name) {
		other := p.cachedNeighbour(ctx, dependent.Name)
		_, hasObjects := resourcesv1alpha1.FinalizerClass(other.Finalizers)
		if other.DeletionTimestamp != nil && hasObjects && p.dependencyGraph(ctx).path(p.mr.Name, other.Name) == nil {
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
func (p *pass) cachedNeighbour(ctx context.Context, name string) *resourcesv1alpha1.ManagedResource {
	if name == p.mr.Name {
		return p.mr
	}
	mr := &resourcesv1alpha1.ManagedResource{}
	_ = p.cache.Get(ctx, client.ObjectKey{Namespace: p.mr.Namespace, Name: name}, mr, client.UnsafeDisableDeepCopy) // One that is absent depends on nothing.
	return mr
}

func (p *pass) dependencyGraph(ctx context.Context) dependencyGraph {
	return func(name string) []string { return dependenciesOf(p.cachedNeighbour(ctx, name)) }
}

func dependenciesOf(mr client.Object) []string {
	return graftv1alpha1.Dependencies(mr.GetAnnotations())
}

// dependencyGraph returns the names that a ManagedResource depends on.
type dependencyGraph func(name string) []string

// path returns a chain of one or more dependencies that leads from one name to another, or nil.
func (g dependencyGraph) path(from, to string) []string {
	visited := map[string]bool{}
	var walk func(name string) []string
	walk = func(name string) []string {
		visited[name] = true
		for _, next := range g(name) {
			if next == to {
				return []string{name, to}
			}
			if !visited[next] {
				if rest := walk(next); rest != nil {
					return append([]string{name}, rest...)
				}
			}
		}
		return nil
	}
	return walk(from)
}
