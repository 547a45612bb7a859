package source

import (
	"context"
	"fmt"
	"slices"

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
		for _, resource := range bundleResources {
			if terminating, err := d.isTerminating(ctx, resource); err != nil {
				return false, fmt.Errorf("cannot tell whether CustomResourceDefinition %s is being deleted: %w", resource.GroupResource(), err)
			} else if terminating {
				return true, nil
			}
		}
		return false, nil
	})
}

func (d *Definitions) isTerminating(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	definition := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}}
	err := d.live.Get(ctx, client.ObjectKey{Name: resource.GroupResource().String()}, definition)
	if !apierrors.IsForbidden(err) {
		return definition.DeletionTimestamp != nil, client.IgnoreNotFound(err)
	}
	// Discovery is open to all, and drops the verb create a moment after the delete.
	var served metav1.APIResourceList
	err = d.server.Get().AbsPath("apis", resource.Group, resource.Version).Do(ctx).Into(&served)
	return slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool {
		return r.Name == resource.Resource && !slices.Contains(r.Verbs, "create")
	}), client.IgnoreNotFound(err)
}
