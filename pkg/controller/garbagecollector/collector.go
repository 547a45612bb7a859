// Package garbagecollector deletes the labelled ConfigMaps and Secrets of the
// built-in target that nothing refers to any more.
//
// It deletes only after it has listed every referrer, and only the very objects
// that it saw before that. It keeps no cache, so each run costs some paged lists
// of metadata, and the time between runs costs nothing.
package garbagecollector

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/apiserver"
	"github.com/graft/graft/internal/deletion"
	"github.com/graft/graft/internal/metrics"
	"github.com/graft/graft/internal/tenancy"
	"github.com/graft/graft/pkg/inventory"
)

// Options configure the collector.
type Options struct {
	Target *rest.Config
	// Namespaces limits the collector to these. None means all.
	Namespaces []string
	Period     time.Duration
	// Tenancy keeps the collector, which has graft's own rights, away from what tenants have applied.
	Tenancy tenancy.Policy
	// Journal, if set, is told what a run is about to delete.
	Journal func(context.Context, []graftv1alpha1.JournalObject) (stored bool)
}

// Add runs the collector in the leader: at start, and then once each period.
func Add(mgr manager.Manager, opts Options) error {
	log := mgr.GetLogger().WithName("garbagecollector")
	c, err := newCollector(opts, clock.RealClock{}, log)
	if err != nil {
		return err
	}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := c.collect(ctx); err != nil && ctx.Err() == nil {
				log.Error(err, "Garbage collection failed, and runs again in the next period")
			}
		}, opts.Period)
		return nil
	}))
}

type collector struct {
	objects    metadata.Interface
	server     rest.Interface
	namespaces []string
	clock      clock.PassiveClock
	log        logr.Logger
	journal    *deletion.Journal
	tenancy    tenancy.Policy
}

func newCollector(opts Options, clock clock.PassiveClock, log logr.Logger) (*collector, error) {
	config := rest.CopyConfig(opts.Target)
	config.Timeout = time.Minute
	apiserver.RefuseForeign404(config) // A kind of referrer that seems absent protects nothing.
	objects, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	if len(opts.Namespaces) == 0 {
		opts.Namespaces = []string{metav1.NamespaceAll}
	}
	return &collector{objects, server.RESTClient(), opts.Namespaces, clock, log, &deletion.Journal{Store: opts.Journal}, opts.Tenancy}, nil
}

var collectable = map[string]schema.GroupVersionResource{
	"ConfigMap": corev1.SchemeGroupVersion.WithResource("configmaps"),
	"Secret":    corev1.SchemeGroupVersion.WithResource("secrets"),
}

// candidates holds each object's identity and version, as they were seen.
type candidates map[reference]*unstructured.Unstructured

func (c *collector) collect(ctx context.Context) error {
	garbage, err := c.listCandidates(ctx)
	if err != nil || len(garbage) == 0 {
		return err
	}
	err = c.eachReferrer(ctx, func(referrer *metav1.ObjectMeta) {
		for _, used := range referencesOf(referrer) {
			delete(garbage, used)
		}
	})
	if err != nil {
		return fmt.Errorf("nothing was deleted: %w", err) // What was not listed may refer to any of them.
	}
	var requests []deletion.Request
	intents := sets.New[deletion.Intent]()
	for _, object := range garbage {
		request := deletion.Request{Object: object, Cause: graftv1alpha1.CauseUnreferenced, Propagation: metav1.DeletePropagationBackground}
		requests = append(requests, request)
		intents.Insert(request.Intent())
	}
	c.journal.Retain(intents.Has)
	c.journal.Announce(ctx, intents.UnsortedList()...)
	var errs []error
	for _, request := range requests {
		errs = append(errs, c.delete(ctx, request))
	}
	return errors.Join(errs...)
}

func (c *collector) listCandidates(ctx context.Context) (candidates, error) {
	found, now := candidates{}, c.clock.Now()
	for kind, resource := range collectable {
		err := c.each(ctx, resource, resourcesv1alpha1.GarbageCollectable+"=true", func(object *metav1.ObjectMeta) {
			if isCandidate(object, now) && c.tenancy.Collects(object) {
				seen := &unstructured.Unstructured{}
				seen.SetGroupVersionKind(resource.GroupVersion().WithKind(kind))
				seen.SetNamespace(object.Namespace)
				seen.SetName(object.Name)
				seen.SetUID(object.UID)
				seen.SetResourceVersion(object.ResourceVersion)
				found[reference{strings.ToLower(kind), object.Namespace, object.Name}] = seen
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// delete leaves an object that went or changed meanwhile to the next run.
func (c *collector) delete(ctx context.Context, request deletion.Request) error {
	switch object, result := request.Object, deletion.Delete(ctx, c, c.journal, request); result.Outcome {
	case deletion.Deleted:
		metrics.Deleted()
		c.log.Info("Deleted an object that nothing refers to", "kind", strings.ToLower(object.GetKind()), "namespace", object.GetNamespace(), "name", object.GetName())
	case deletion.Failed:
		return fmt.Errorf("cannot delete %s: %w", inventory.IDOf(object), result.Err)
	default:
	}
	return nil
}

// Delete implements deletion.Client.
func (c *collector) Delete(ctx context.Context, seen *unstructured.Unstructured, propagation metav1.DeletionPropagation) error {
	preconditions := &metav1.Preconditions{UID: new(seen.GetUID()), ResourceVersion: new(seen.GetResourceVersion())}
	return c.objects.Resource(collectable[seen.GetKind()]).Namespace(seen.GetNamespace()).
		Delete(ctx, seen.GetName(), metav1.DeleteOptions{Preconditions: preconditions, PropagationPolicy: &propagation})
}
