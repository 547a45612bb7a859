package auditview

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
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

// seenObject is the little that an audit keeps of an object.
type seenObject struct {
	inventory.Ref
	uid                   types.UID
	stamp                 string
	owners                []metav1.OwnerReference
	deleting, collectable bool
}

// scan holds a cluster's objects that are stamped or listed, so its size does not grow with the others.
type scan struct {
	objects  map[inventory.ID]seenObject
	total    int
	unlisted []UnlistedKind
	// blind are the kinds that could not be listed. One without Kind is a whole group.
	blind sets.Set[schema.GroupKind]
}

func (c *scan) saw(kind schema.GroupKind) bool {
	return !c.blind.Has(kind) && !c.blind.Has(schema.GroupKind{Group: kind.Group})
}

func scanCluster(ctx context.Context, cluster *view.Connection, listed *records) (*scan, error) {
	resources, failed, err := cluster.StoredResources(ctx)
	if err != nil {
		return nil, err
	}
	c := &scan{objects: map[inventory.ID]seenObject{}, blind: sets.New[schema.GroupKind]()}
	for _, group := range failed {
		c.blind.Insert(schema.GroupKind{Group: group.Group})
		c.unlisted = append(c.unlisted, UnlistedKind{group.String(), "its API server does not answer"})
	}
	// Events are the most numerous objects, and never in a bundle.
	resources = slices.DeleteFunc(resources, func(r target.Resource) bool { return r.Kind == "Event" && plan.IsBuiltIn(r.Group) })
	var mu sync.Mutex
	errs := view.InParallel(resources, func(resource target.Resource) error {
		return cluster.EachMetadata(ctx, resource, metav1.NamespaceAll, "", func(object *metav1.PartialObjectMetadata) {
			id := inventory.ID{Group: resource.Group, Kind: resource.Kind, Namespace: object.Namespace, Name: object.Name}
			mu.Lock()
			defer mu.Unlock()
			if c.total++; origin.StampOf(object) != "" || len(listed.listings[id]) > 0 {
				c.objects[id] = seenObject{
					inventory.Ref{ID: id, Version: resource.Version}, object.UID, origin.StampOf(object), object.OwnerReferences,
					object.DeletionTimestamp != nil, resourcesv1alpha1.IsTruthy(object.Labels[resourcesv1alpha1.GarbageCollectable]),
				}
			}
		})
	})
	for i, err := range errs {
		if err != nil && !apierrors.IsNotFound(err) { // A kind may have gone since discovery.
			c.blind.Insert(schema.GroupKind{Group: resources[i].Group, Kind: resources[i].Kind})
			c.unlisted = append(c.unlisted, UnlistedKind{resources[i].GroupResource().String(), err.Error()})
		}
	}
	if c.total == 0 && len(c.unlisted) > 0 {
		return nil, fmt.Errorf("nothing could be listed: %s", c.unlisted[0].Message)
	}
	return c, ctx.Err()
}

// confirm keeps the findings that still stand by later inventories and by a live read.
func confirm(ctx context.Context, cluster *view.Connection, seen *scan, findings, still []Finding) []Finding {
	standing := sets.New(still...)
	findings = slices.DeleteFunc(findings, func(f Finding) bool { return !standing.Has(f) })
	confirmed := view.InParallel(findings, func(f Finding) Finding {
		before, existed := seen.objects[inventory.ID(f.ObjectName)]
		live, err := cluster.Get(ctx, inventory.Ref{ID: inventory.ID(f.ObjectName), Version: f.version})
		if err == nil && (existed != (live != nil) || live != nil && origin.StampOf(live) != before.stamp) {
			return Finding{}
		}
		return f
	})
	return slices.DeleteFunc(confirmed, func(f Finding) bool { return f.Type == "" })
}

// checkReferences applies the controller's check to the references that listed objects have now.
func checkReferences(ctx context.Context, cluster *view.Connection, listed *records, seen *scan) (findings []Finding, _ error) {
	for id, object := range seen.objects {
		listing, isAudited := listed.audited(id)
		if !isAudited || object.deleting {
			continue
		}
		for _, reference := range object.owners {
			location, owner, err := view.ReadOwner(ctx, cluster, id, reference)
			switch {
			case err == nil:
				_, err = plan.CheckOwner(reference, location, owner)
			case target.IsNotServed(err) || errors.Is(err, view.ErrUnplaceable):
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
