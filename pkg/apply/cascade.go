package apply

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

// guard returns a hold if deleting an object would take along others that
// graft is not deleting. Whatever cannot be looked at holds it too.
func (p *pass) guard(ctx context.Context, id inventory.ID, live *unstructured.Unstructured, going sets.Set[types.UID]) (plan.Action, bool) {
	if !p.Owner.Guards(id, live) {
		return plan.Action{}, false
	}
	resources, namespace, blockers := p.contentsOf(ctx, id, live)
	found := make([][]string, len(resources))
	inParallel(resources, func(i int, resource target.Resource) {
		err := p.Cluster.EachMetadata(ctx, resource, namespace, "", func(object *metav1.PartialObjectMetadata) {
			inside := inventory.ID{Group: resource.Group, Kind: resource.Kind, Namespace: object.Namespace, Name: object.Name}
			if !going.Has(object.UID) && (p.desired.Get(inside) != nil || p.Owner.Blocks(id, inside, object)) {
				found[i] = append(found[i], inside.String())
			}
		})
		if err != nil {
			found[i] = append(found[i], fmt.Sprintf("any %s (cannot be listed: %s)", resource.Kind, shorten(err.Error())))
		}
	})
	blockers = append(blockers, slices.Concat(found...)...)
	return plan.HoldCascade(blockers), len(blockers) > 0
}

// contentsOf returns where to look for what a Namespace or a definition holds, and what cannot be looked at.
func (p *pass) contentsOf(ctx context.Context, id inventory.ID, live *unstructured.Unstructured) (resources []target.Resource, namespace string, unseen []string) {
	if plan.IsDefinition(id) {
		resources, unseen = instancesOf(live)
		return resources, metav1.NamespaceAll, unseen
	}
	resources, failed, err := p.Cluster.StoredResources(ctx)
	if err != nil {
		unseen = append(unseen, fmt.Sprintf("whatever it holds (%v)", err))
	}
	for _, version := range failed {
		unseen = append(unseen, fmt.Sprintf("any object of %s (its discovery failed)", version))
	}
	return slices.DeleteFunc(resources, func(resource target.Resource) bool { return !resource.Namespaced }), id.Name, unseen
}

// instancesOf reads the definition itself: discovery could lag, or show another definition's kind.
func instancesOf(definition *unstructured.Unstructured) (resources []target.Resource, unseen []string) {
	kind := plan.DefinedKind(definition)
	if content.String(definition.Object, "status", "acceptedNames", "kind") == "" {
		return nil, nil // It was never served.
	}
	for _, version := range content.List(definition.Object, "spec", "versions") {
		if content.Get(version, "served") == true {
			served := schema.GroupVersionResource{Group: kind.Group, Version: content.String(version, "name"), Resource: content.String(definition.Object, "spec", "names", "plural")}
			return []target.Resource{{GroupVersionResource: served, Kind: kind.Kind}}, nil
		}
	}
	return nil, []string{fmt.Sprintf("any %s (no version is served)", kind.Kind)}
}
