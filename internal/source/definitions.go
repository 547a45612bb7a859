package source

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// discoveryLag covers the moment by which discovery trails a definition. Both it and the deletes follow from one write.
const discoveryLag = time.Second

// bundleResources are those whose deletion can reach a bundle.
var bundleResources = []schema.GroupVersionResource{
	resourcesv1alpha1.GroupVersion.WithResource("managedresources"),
	graftv1alpha1.GroupVersion.WithResource("managedresourcesets"),
	graftv1alpha1.GroupVersion.WithResource("targets"),
}

// Definitions reads the state of graft's own CustomResourceDefinitions.
type Definitions struct {
	live   client.Reader
	server rest.Interface
	shared Shared[struct{}, bool]
}

// NewDefinitions reads through a manager's connection to the source.
func NewDefinitions(mgr manager.Manager) (*Definitions, error) {
	server, err := discovery.NewDiscoveryClientForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	return &Definitions{live: mgr.GetAPIReader(), server: server.RESTClient()}, nil
}

// Terminating reports whether one of them is being deleted. Kubernetes then deletes
// every object of that kind, which looks like an order and is none.
func (d *Definitions) Terminating(ctx context.Context) (bool, error) {
	return d.shared.Get(ctx, struct{}{}, func(ctx context.Context) (bool, error) {
		terminating, err := anyResource(ctx, d.isBeingDeleted)
		if !apierrors.IsForbidden(err) {
			return terminating, err
		}
		select {
		case <-ctx.Done():
		case <-time.After(discoveryLag):
		}
		return anyResource(ctx, d.takesNoCreate)
	})
}

func anyResource(ctx context.Context, is func(context.Context, schema.GroupVersionResource) (bool, error)) (bool, error) {
	for _, resource := range bundleResources {
		if found, err := is(ctx, resource); client.IgnoreNotFound(err) != nil {
			return false, fmt.Errorf("cannot tell whether CustomResourceDefinition %s is being deleted: %w", resource.GroupResource(), err)
		} else if found {
			return true, nil
		}
	}
	return false, nil
}

func (d *Definitions) isBeingDeleted(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	definition := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}}
	err := d.live.Get(ctx, client.ObjectKey{Name: resource.GroupResource().String()}, definition)
	return definition.DeletionTimestamp != nil, err
}

// takesNoCreate is for a graft with namespaced rights: discovery is open to all, and drops that verb for a terminating definition.
func (d *Definitions) takesNoCreate(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	var served metav1.APIResourceList
	err := d.server.Get().AbsPath("apis", resource.Group, resource.Version).Do(ctx).Into(&served)
	return slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool {
		return r.Name == resource.Resource && !slices.Contains(r.Verbs, "create")
	}), err
}
