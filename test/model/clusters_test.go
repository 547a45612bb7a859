package model

import (
	"context"
	"errors"
	"fmt"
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
	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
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
	sets             = graftv1alpha1.GroupVersion.WithResource("managedresourcesets")
	targets          = graftv1alpha1.GroupVersion.WithResource("targets")
	journalEntries   = graftv1alpha1.GroupVersion.WithResource("journalentries")
	approvals        = graftv1alpha1.GroupVersion.WithResource("approvals")
	changeWindows    = graftv1alpha1.GroupVersion.WithResource("changewindows")
	volumeClaims     = schema.GroupVersionResource{Version: "v1", Resource: "persistentvolumeclaims"}
	leases           = schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}
)

// ownNamespace is that of every controller: it has their Leases, and the journal entries that fit nowhere else.
const ownNamespace = "graft"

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
		starting.Go(func() error { return c.start(t.Context()) })
		t.Cleanup(func() {
			if err := c.stop(); err != nil {
				t.Error(err)
			}
		})
	}
	if err := starting.Wait(); err != nil {
		t.Fatal(err)
	}
	return all
}

func (c *cluster) start(ctx context.Context) (err error) {
	if c.ControlPlane, err = controlplane.Start(controlplane.Options{Audit: true, Controllers: []string{
		"garbage-collector-controller", "namespace-controller", "persistentvolumeclaim-protection-controller",
	}}); err != nil {
		return err
	}
	if c.client, err = dynamic.NewForConfig(c.Config); err != nil {
		return err
	}
	err = errors.Join(c.createNamespace(ctx, ownNamespace), c.define(ctx, []byte(widgetDefinition), widgets))
	for _, resource := range []schema.GroupVersionResource{managedResources, sets, targets, journalEntries, approvals, changeWindows} {
		definition, readErr := fs.ReadFile(apis.CRDs, fmt.Sprintf("crds/%s_%s.yaml", resource.Group, resource.Resource))
		if err = errors.Join(err, readErr); err == nil {
			err = c.define(ctx, definition, resource)
		}
	}
	return err
}

func (c *cluster) stop() error {
	if c.ControlPlane == nil {
		return nil
	}
	return c.Stop()
}

func (c *cluster) createNamespace(ctx context.Context, name string) error {
	namespace := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": name}}}
	_, err := c.client.Resource(namespaces).Create(ctx, namespace, metav1.CreateOptions{})
	return err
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
