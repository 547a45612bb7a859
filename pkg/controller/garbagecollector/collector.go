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
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/metrics"
)

// Options configure the collector.
type Options struct {
	Target *rest.Config
	// Namespaces limits the collector to these. None means all.
	Namespaces []string
	Period     time.Duration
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
}

func newCollector(opts Options, clock clock.PassiveClock, log logr.Logger) (*collector, error) {
	config := rest.CopyConfig(opts.Target)
	config.Timeout = time.Minute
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
	return &collector{objects, server.RESTClient(), opts.Namespaces, clock, log}, nil
}

var collectable = map[string]schema.GroupVersionResource{
	"configmap": corev1.SchemeGroupVersion.WithResource("configmaps"),
	"secret":    corev1.SchemeGroupVersion.WithResource("secrets"),
}

// candidates holds each object with the state that it was seen in.
type candidates map[reference]metav1.Preconditions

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
	var errs []error
	for object, seen := range garbage {
		errs = append(errs, c.delete(ctx, object, seen))
	}
	return errors.Join(errs...)
}

func (c *collector) listCandidates(ctx context.Context) (candidates, error) {
	found, now := candidates{}, c.clock.Now()
	for kind, resource := range collectable {
		err := c.each(ctx, resource, resourcesv1alpha1.GarbageCollectable+"=true", func(object *metav1.ObjectMeta) {
			if isCandidate(object, now) {
				found[reference{kind, object.Namespace, object.Name}] = metav1.Preconditions{UID: new(object.UID), ResourceVersion: new(object.ResourceVersion)}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (c *collector) delete(ctx context.Context, object reference, seen metav1.Preconditions) error {
	options := metav1.DeleteOptions{Preconditions: &seen, PropagationPolicy: new(metav1.DeletePropagationBackground)}
	switch err := c.objects.Resource(collectable[object.kind]).Namespace(object.namespace).Delete(ctx, object.name, options); {
	case apierrors.IsNotFound(err), apierrors.IsConflict(err):
		return nil // It went or changed meanwhile, and the next run looks again.
	case err != nil:
		return fmt.Errorf("cannot delete %s %s/%s: %w", object.kind, object.namespace, object.name, err)
	}
	metrics.Deleted()
	c.log.Info("Deleted an object that nothing refers to", "kind", object.kind, "namespace", object.namespace, "name", object.name)
	return nil
}
