package model

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The accidents that strike a whole fleet.
type (
	// loseRoute has a proxy answer 404 for a cluster, until the way is cleared.
	loseRoute struct {
		route      route
		disconnect bool
	}
	// restoreSource loses the source, and creates a dump of it in any order, with owner references to the UIDs that were.
	restoreSource struct {
		order uint64
		// running starts graft before the restore, not after it.
		withStatus, running bool
	}
	// serveAllClasses runs graft with --resource-class=* for a while.
	serveAllClasses struct{}
	deleteNamespace struct{}
	// deleteDefinition deletes the nth of graft's CustomResourceDefinitions, counting round.
	deleteDefinition struct{ nth int }
)

func (a loseRoute) do(_ context.Context, f *fleet) error {
	f.routeLost[a.route] = true
	f.controller.arm(fault{kind: lostRoute, route: a.route, disconnect: a.disconnect})
	return nil
}

type dumped struct {
	resource schema.GroupVersionResource
	object   *unstructured.Unstructured
}

func (a restoreSource) do(ctx context.Context, f *fleet) error {
	f.controller.halt()
	dump, err := f.loseSource(ctx)
	if err != nil {
		return err
	}
	if a.running {
		if err := f.controller.revive(ctx); err != nil {
			return err
		}
	}
	rand.New(rand.NewPCG(a.order, 0)).Shuffle(len(dump), func(i, j int) { dump[i], dump[j] = dump[j], dump[i] })
	for _, d := range dump {
		if err := f.restore(ctx, d, a.withStatus); err != nil {
			return err
		}
	}
	// Kubernetes' garbage collector deletes what has lost its owner. The fleet has not settled until it has.
	return await(ctx, func() error {
		for name, mr := range f.watches[managedResources].present() {
			for _, owner := range mr.GetOwnerReferences() {
				if owner.UID != f.watches[sets].latest(owner.Name).GetUID() && mr.GetDeletionTimestamp() == nil {
					return fmt.Errorf("the garbage collector has not deleted %s", name)
				}
			}
		}
		return nil
	})
}

// loseSource empties the namespace behind graft's back, and returns what it held.
func (f *fleet) loseSource(ctx context.Context) (dump []dumped, err error) {
	for _, resource := range []schema.GroupVersionResource{managedResources, secrets, sets, targets} {
		list, err := f.inSource(resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, object := range list.Items {
			dump = append(dump, dumped{resource, &object})
			if len(object.GetFinalizers()) > 0 {
				err = errors.Join(err, f.patchMetadata(ctx, resource, object.GetName(), "finalizers", nil))
			}
		}
		if err := errors.Join(err, f.inSource(resource).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})); err != nil {
			return nil, err
		}
	}
	return dump, nil
}

func (f *fleet) restore(ctx context.Context, d dumped, withStatus bool) error {
	d.object.SetUID("")
	d.object.SetResourceVersion("")
	_, err := f.inSource(d.resource).Create(ctx, d.object, metav1.CreateOptions{})
	if status := d.object.Object["status"]; err == nil && withStatus && status != nil {
		body, _ := (&unstructured.Unstructured{Object: map[string]any{"status": status}}).MarshalJSON() // It came from JSON.
		_, err = f.inSource(d.resource).Patch(ctx, d.object.GetName(), types.MergePatchType, body, metav1.PatchOptions{}, "status")
	}
	// A Set that came first has made its own children, or graft has removed this one already.
	return client.IgnoreNotFound(client.IgnoreAlreadyExists(err))
}

func (serveAllClasses) do(ctx context.Context, f *fleet) error {
	// Under *, there are no Targets, so the second cluster is out of reach.
	c := f.controller
	for _, b := range f.bundles {
		b.released = true
	}
	f.routeLost[toSecond] = true
	usual := c.flags
	c.halt()
	c.flags = append(slices.Clip(usual), "--resource-class=*")
	err := giveTime{}.do(ctx, f)
	c.halt()
	c.flags = usual
	return err
}

func (deleteNamespace) do(ctx context.Context, f *fleet) error {
	for _, b := range f.bundles {
		b.deleted = true
	}
	for _, t := range f.targets {
		t.exists = false
	}
	f.ended = true
	f.changed()
	return f.clusters[toSource].client.Resource(namespaces).Delete(ctx, f.namespace, metav1.DeleteOptions{})
}

// do changes no intent: all is still wanted. The children have to go, and to leave their objects unstamped.
func (a deleteDefinition) do(ctx context.Context, f *fleet) error {
	resource := []schema.GroupVersionResource{managedResources, sets, targets}[a.nth%3]
	f.ended = true
	if err := f.clusters[toSource].client.Resource(definitions).Delete(ctx, resource.GroupResource().String(), metav1.DeleteOptions{}); err != nil {
		return err
	}
	return await(ctx, func() error {
		if err := errors.Join(f.checkDeletes(), f.controller.revive(ctx)); err != nil {
			return final{err}
		}
		live, err := f.watches[managedResources].read(ctx)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if _, plainIsLeft := live["plain"]; len(live) > 1 || len(live) == 1 && (!plainIsLeft || resource == managedResources) {
			return fmt.Errorf("%w: %v are left", errUnsettled, slices.Collect(maps.Keys(live)))
		}
		objects, err := f.readTargets(ctx)
		if err != nil {
			return err
		}
		return asFinal(errors.Join(f.checkIntact(objects), f.checkTracked(live, objects)))
	})
}
