package model

import (
	"context"
	"errors"
	"io/fs"
	"runtime/debug"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/graft/graft/apis"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

var (
	namespaces       = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	secrets          = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	configMaps       = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	widgets          = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}
	definitions      = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	managedResources = resourcesv1alpha1.GroupVersion.WithResource("managedresources")
)

const widgetDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, properties: {data: {type: object, additionalProperties: {type: string}}}}}
`

// clusters are shared by all histories, each of which has a namespace in them.
type clusters struct {
	source map[site]*cluster
	// target is also the source of west, which saves a third control plane.
	target *cluster
	worlds atomic.Int64
}

type cluster struct {
	*controlplane.ControlPlane
	client dynamic.Interface
}

func startClusters(t *testing.T) *clusters {
	t.Helper()
	// A soak is bound by the CPU, so the servers and the test trade memory for it.
	t.Setenv("GOGC", "400")
	debug.SetGCPercent(400)
	all := &clusters{source: map[site]*cluster{east: {}, west: {}}}
	all.target = all.source[west]
	var starting errgroup.Group
	for _, c := range all.source {
		starting.Go(func() error { return c.start(t) })
	}
	if err := starting.Wait(); err != nil {
		t.Fatal(err)
	}
	return all
}

func (c *cluster) start(t *testing.T) (err error) {
	if c.ControlPlane, err = controlplane.Start(controlplane.Options{Audit: true}); err != nil {
		return err
	}
	t.Cleanup(func() {
		if err := c.Stop(); err != nil {
			t.Error(err)
		}
	})
	if c.client, err = dynamic.NewForConfig(c.Config); err != nil {
		return err
	}
	definition, err := fs.ReadFile(apis.CRDs, "crds/resources.gardener.cloud_managedresources.yaml")
	return errors.Join(err, c.define(t.Context(), definition, managedResources), c.define(t.Context(), []byte(widgetDefinition), widgets))
}

func (c *cluster) define(ctx context.Context, manifest []byte, resource schema.GroupVersionResource) error {
	definition := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(manifest, definition); err != nil {
		return err
	}
	if _, err := c.client.Resource(definitions).Create(ctx, definition, metav1.CreateOptions{}); err != nil {
		return err
	}
	return await(ctx, func() error {
		_, err := c.client.Resource(resource).List(ctx, metav1.ListOptions{})
		return err
	})
}
