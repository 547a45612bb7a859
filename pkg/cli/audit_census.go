package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

// sighting is the little that an audit keeps of an object.
type sighting struct {
	inventory.Ref
	uid                   types.UID
	stamp                 string
	owners                []metav1.OwnerReference
	deleting, collectable bool
}

// census holds a cluster's objects that are stamped or listed, so its size does not grow with the others.
type census struct {
	objects  map[inventory.ID]sighting
	total    int
	unlisted []unlistedKind
	// blind are the kinds that could not be listed. One without Kind is a whole group.
	blind sets.Set[schema.GroupKind]
}

func (c *census) saw(kind schema.GroupKind) bool {
	return !c.blind.Has(kind) && !c.blind.Has(schema.GroupKind{Group: kind.Group})
}

func takeCensus(ctx context.Context, cluster *connection, books *ledger) (*census, error) {
	resources, failed, err := cluster.StoredResources(ctx)
	if err != nil {
		return nil, err
	}
	c := &census{objects: map[inventory.ID]sighting{}, blind: sets.New[schema.GroupKind]()}
	for _, group := range failed {
		c.blind.Insert(schema.GroupKind{Group: group.Group})
		c.unlisted = append(c.unlisted, unlistedKind{group.String(), "its API server does not answer"})
	}
	// Events are the most numerous objects, and never in a bundle.
	resources = slices.DeleteFunc(resources, func(r target.Resource) bool { return r.Kind == "Event" && plan.IsBuiltIn(r.Group) })
	var mu sync.Mutex
	errs := inParallel(resources, func(resource target.Resource) error {
		return cluster.EachMetadata(ctx, resource, metav1.NamespaceAll, "", func(object *metav1.PartialObjectMetadata) {
			id := inventory.ID{Group: resource.Group, Kind: resource.Kind, Namespace: object.Namespace, Name: object.Name}
			mu.Lock()
			defer mu.Unlock()
			if c.total++; origin.StampOf(object) != "" || len(books.listings[id]) > 0 {
				c.objects[id] = sighting{
					inventory.Ref{ID: id, Version: resource.Version}, object.UID, origin.StampOf(object), object.OwnerReferences,
					object.DeletionTimestamp != nil, resourcesv1alpha1.IsTruthy(object.Labels[resourcesv1alpha1.GarbageCollectable]),
				}
			}
		})
	})
	for i, err := range errs {
		if err != nil && !apierrors.IsNotFound(err) { // A kind may have gone since discovery.
			c.blind.Insert(schema.GroupKind{Group: resources[i].Group, Kind: resources[i].Kind})
			c.unlisted = append(c.unlisted, unlistedKind{resources[i].GroupResource().String(), err.Error()})
		}
	}
	if c.total == 0 && len(c.unlisted) > 0 {
		return nil, fmt.Errorf("nothing could be listed: %s", c.unlisted[0].Message)
	}
	return c, ctx.Err()
}

// confirm keeps the findings that still stand by later inventories and by a live read.
func confirm(ctx context.Context, cluster *connection, seen *census, findings, still []finding) []finding {
	standing := sets.New(still...)
	findings = slices.DeleteFunc(findings, func(f finding) bool { return !standing.Has(f) })
	confirmed := inParallel(findings, func(f finding) finding {
		before, existed := seen.objects[inventory.ID(f.objectName)]
		live, err := cluster.Get(ctx, inventory.Ref{ID: inventory.ID(f.objectName), Version: f.version})
		if err == nil && (existed != (live != nil) || live != nil && origin.StampOf(live) != before.stamp) {
			return finding{}
		}
		return f
	})
	return slices.DeleteFunc(confirmed, func(f finding) bool { return f.Type == "" })
}

// checkReferences applies the controller's check to the references that listed objects have now.
func checkReferences(ctx context.Context, cluster *connection, books *ledger, seen *census) (findings []finding, _ error) {
	for id, object := range seen.objects {
		listing, isAudited := books.audited(id)
		if !isAudited || object.deleting {
			continue
		}
		for _, reference := range object.owners {
			location, owner, err := readOwner(ctx, cluster, id, reference)
			switch {
			case err == nil:
				_, err = plan.CheckOwner(reference, location, owner)
			case target.IsNotServed(err) || errors.Is(err, errUnplaceable):
			case !seen.saw(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()):
				continue // It is among the kinds that are reported as not listed.
			default:
				return findings, err
			}
			if err != nil {
				findings = append(findings, listing.finding(dangerousOwner, "its owner reference to %s %s could get it deleted: %v", reference.Kind, reference.Name, err))
			}
		}
	}
	return findings, nil
}
