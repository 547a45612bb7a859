package garbagecollector

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/target"
)

const pageSize = 250

// referrers are the resources whose annotations keep a candidate.
var referrers = []schema.GroupResource{
	{Group: "apps", Resource: "deployments"},
	{Group: "apps", Resource: "statefulsets"},
	{Group: "apps", Resource: "daemonsets"},
	{Group: "batch", Resource: "jobs"},
	{Group: "batch", Resource: "cronjobs"},
	{Resource: "pods"},
	{Group: resourcesv1alpha1.GroupVersion.Group, Resource: "managedresources"},
	{Group: "monitoring.coreos.com", Resource: "prometheuses"},
}

func (c *collector) eachReferrer(ctx context.Context, visit func(*metav1.ObjectMeta)) error {
	versions, err := c.servedVersions(ctx)
	if err != nil {
		return err
	}
	for _, resource := range referrers {
		// A group's versions need not all have the resource, and any that has it lists every object.
		for _, version := range versions[resource.Group] {
			err := c.each(ctx, resource.WithVersion(version), "", visit)
			if err == nil {
				break
			}
			if !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	return nil
}

// servedVersions returns the versions of each API group.
func (c *collector) servedVersions(ctx context.Context) (map[string][]string, error) {
	if err := target.CheckReady(ctx, c.server); err != nil {
		return nil, err
	}
	var list metav1.APIGroupList
	if err := c.server.Get().AbsPath("/apis").Do(ctx).Into(&list); err != nil {
		return nil, fmt.Errorf("cannot list the target's API groups: %w", err)
	}
	versions := map[string][]string{"": {"v1"}}
	for _, group := range list.Groups {
		for _, served := range group.Versions {
			versions[group.Name] = append(versions[group.Name], served.Version)
		}
	}
	return versions, nil
}

// each visits the metadata of a resource's objects, holding one page at a time.
func (c *collector) each(ctx context.Context, resource schema.GroupVersionResource, selector string, visit func(*metav1.ObjectMeta)) error {
	for _, namespace := range c.namespaces {
		pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return c.objects.Resource(resource).Namespace(namespace).List(ctx, options)
		})
		pages.PageBufferSize = 0
		if err := pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: selector, Limit: pageSize}, func(item runtime.Object) error {
			visit(&item.(*metav1.PartialObjectMetadata).ObjectMeta)
			return nil
		}); err != nil {
			return fmt.Errorf("cannot list %s: %w", resource.GroupResource(), err)
		}
	}
	return nil
}
