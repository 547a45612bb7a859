package target

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/graft/graft/internal/apiserver"
)

// Resource is a kind as a cluster serves it.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	// Stored is false for a kind that is only computed, such as a metric or a review.
	Stored bool
}

// notServedError reports that a cluster answered, and does not serve a kind.
// A discovery that failed is never this error.
type notServedError struct {
	kind schema.GroupVersionKind
	// noVersion says that the discovery of its whole group version gave a 404.
	noVersion bool
}

func (e *notServedError) Error() string {
	return fmt.Sprintf("the target cluster does not serve the kind %s in %s; check the apiVersion, or install its CustomResourceDefinition",
		e.kind.Kind, e.kind.GroupVersion())
}

// IsNotServed reports whether a cluster answered, and does not serve a kind.
func IsNotServed(err error) bool {
	var notServed *notServedError
	return errors.As(err, &notServed)
}

// kindCache holds the discovery of each group version in use. They are asked
// for one by one, so that a dead APIService affects no other kind.
type kindCache struct {
	groupVersions sync.Map // schema.GroupVersion to *groupVersion
}

type groupVersion struct {
	mu        sync.Mutex
	resources []Resource
	err       error
	asked     time.Time
	answered  time.Time
}

func (k *kindCache) clear() { k.groupVersions.Clear() }

func (k *kindCache) forget(version schema.GroupVersion) { k.groupVersions.Delete(version) }

// Resolve returns how a kind is served at one version. Only a hit comes from
// the cache: "not served" always rests on a new request.
func (c *Cluster) Resolve(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	arrived := time.Now()
	value, found := c.kinds.groupVersions.Load(kind.GroupVersion())
	if !found {
		value, _ = c.kinds.groupVersions.LoadOrStore(kind.GroupVersion(), &groupVersion{})
	}
	known, _ := value.(*groupVersion)
	known.mu.Lock()
	defer known.mu.Unlock()

	find := func() int {
		return slices.IndexFunc(known.resources, func(r Resource) bool { return r.Kind == kind.Kind })
	}
	// Callers that queued up behind one request share its failure.
	if find() < 0 && !known.asked.After(arrived) && (known.err == nil || !known.answered.After(arrived)) {
		known.asked = time.Now()
		resources, err := c.discover(ctx, kind.GroupVersion())
		if known.err, known.answered = err, time.Now(); err == nil {
			known.resources = resources
		}
	}
	switch i := find(); {
	case i >= 0:
		return known.resources[i], nil
	case known.err != nil:
		return Resource{}, known.err
	default:
		return Resource{}, &notServedError{kind, known.resources == nil}
	}
}

// ResolveAnyVersion is Resolve, but falls back on any version that serves the kind.
func (c *Cluster) ResolveAnyVersion(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	resource, err := c.Resolve(ctx, kind)
	if !IsNotServed(err) {
		return resource, err
	}
	// "Not served" lets an entry be forgotten, so it rests on what the server lists, and never on a 404 alone.
	groupVersions, listErr := c.groupVersions(ctx)
	if listErr != nil {
		return Resource{}, listErr
	}
	for _, version := range groupVersions {
		if version.Group != kind.Group {
			continue
		}
		resource, versionErr := c.Resolve(ctx, kind.GroupKind().WithVersion(version.Version))
		var notServed *notServedError
		if !errors.As(versionErr, &notServed) {
			return resource, versionErr
		}
		if notServed.noVersion {
			err = fmt.Errorf("discovery of %s failed: its group lists it, but it was not found", notServed.kind.GroupVersion())
		}
	}
	return Resource{}, err
}

// groupVersions returns all that a ready server lists. Unlike aggregated discovery, that includes dead APIServices.
func (c *Cluster) groupVersions(ctx context.Context) ([]schema.GroupVersion, error) {
	if err := c.request(ctx, c.checkReady); err != nil {
		return nil, err
	}
	var groups metav1.APIGroupList
	if err := c.getDiscovery(ctx, &groups, "apis"); err != nil {
		return nil, err
	}
	if len(groups.Groups) == 0 {
		return nil, c.classify(fmt.Errorf("discovery of /apis failed: %w", apiserver.ErrNoRoute))
	}
	versions := []schema.GroupVersion{{Version: "v1"}}
	for _, group := range groups.Groups {
		for _, version := range group.Versions {
			versions = append(versions, schema.GroupVersion{Group: group.Name, Version: version.Version})
		}
	}
	return versions, nil
}

// checkReady is CheckReady, but bears with a proxy that has never passed /readyz on. That
// it has not just lost its route shows in a second 404 after an answer from the API server.
func (c *Cluster) checkReady(ctx context.Context) error {
	err := CheckReady(ctx, c.discovery.RESTClient())
	if errors.Is(err, apiserver.ErrNoRoute) && !c.servesReadyz.Load() && c.checkRoute(ctx) == nil {
		if err = CheckReady(ctx, c.discovery.RESTClient()); errors.Is(err, apiserver.ErrNoRoute) {
			return nil
		}
	}
	c.servesReadyz.CompareAndSwap(false, !isConnectionError(err))
	return err
}

// CheckReady must pass before anything is concluded from what discovery leaves
// out: a server that is starting answers without the kinds it has yet to load.
// One that forbids /readyz is taken for ready. Only a proxy answers it with 404.
func CheckReady(ctx context.Context, server rest.Interface) error {
	switch err := server.Get().AbsPath("/readyz").Do(ctx).Error(); {
	case err == nil || apierrors.IsForbidden(err):
		return nil
	case isUnrouted(err):
		return fmt.Errorf("discovery cannot be trusted without /readyz: %w", apiserver.ErrNoRoute)
	case isConnectionError(err):
		return err
	default:
		return errors.New("discovery cannot be trusted while the target cluster's /readyz fails")
	}
}

// StoredResources returns one version of every kind that has stored objects,
// and the group versions whose discovery failed.
func (c *Cluster) StoredResources(ctx context.Context) (resources []Resource, failed []schema.GroupVersion, err error) {
	versions, err := c.groupVersions(ctx)
	if err != nil {
		return nil, nil, err
	}
	found, errs := make([][]Resource, len(versions)), make([]error, len(versions))
	var running sync.WaitGroup
	for i, version := range versions {
		running.Go(func() { found[i], errs[i] = c.discover(ctx, version) })
	}
	running.Wait()

	seen := map[schema.GroupResource]bool{}
	for i, version := range versions {
		if errs[i] != nil {
			failed = append(failed, version)
		}
		for _, resource := range found[i] {
			if resource.Stored && !seen[resource.GroupResource()] {
				resources, seen[resource.GroupResource()] = append(resources, resource), true
			}
		}
	}
	return resources, failed, nil
}

// discover returns nil where the cluster has no such group version.
func (c *Cluster) discover(ctx context.Context, version schema.GroupVersion) ([]Resource, error) {
	path := []string{"apis", version.Group, version.Version}
	if version.Group == "" {
		path = []string{"api", version.Version}
	}
	var list metav1.APIResourceList
	if err := c.getDiscovery(ctx, &list, path...); err != nil || list.GroupVersion == "" {
		return nil, err
	}
	resources := []Resource{}
	for _, served := range list.APIResources {
		if !strings.Contains(served.Name, "/") {
			stored := slices.Contains(served.Verbs, "list") && slices.Contains(served.Verbs, "delete")
			resources = append(resources, Resource{version.WithResource(served.Name), served.Kind, served.Namespaced, stored})
		}
	}
	return resources, nil
}

// getDiscovery leaves into empty where the cluster has no such group or version.
func (c *Cluster) getDiscovery(ctx context.Context, into runtime.Object, path ...string) error {
	// A manifest's apiVersion must not steer the request to another path.
	if slices.ContainsFunc(path, func(segment string) bool { return len(validation.IsDNS1123Subdomain(segment)) > 0 }) {
		return nil
	}
	err := c.request(ctx, func(ctx context.Context) error {
		return c.discovery.RESTClient().Get().AbsPath(path...).Do(ctx).Into(into)
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("discovery of /%s failed: %w", strings.Join(path, "/"), err)
	}
	return nil
}
