package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

const (
	// measured is the group of graft, kubectl and the floor. Unlike the
	// administrator, it is subject to priority and fairness.
	measured  = "measured"
	graftUser = "graft"
	atATime   = 16
	// patience is enough for a target that has to take 1.3 GB, and for an upgrade of 5,000 Targets.
	patience = 15 * time.Minute
)

var ctx = context.Background()

// cluster is a control plane, with its administrator's client.
type cluster struct {
	*controlplane.ControlPlane
	client.WithWatch
	direct *http.Client
}

func newCluster(plane *controlplane.ControlPlane) *cluster {
	scheme := runtime.NewScheme()
	check(errors.Join(clientgoscheme.AddToScheme(scheme), resourcesv1alpha1.AddToScheme(scheme), graftv1alpha1.AddToScheme(scheme)))
	c := &cluster{
		ControlPlane: plane,
		WithWatch:    must(client.NewWithWatch(plane.Config, client.Options{Scheme: scheme})),
		direct:       must(rest.HTTPClientFor(must(plane.NewUser("floor", measured)).Config)),
	}
	check(c.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: measured},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: measured}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
	}))
	return c
}

func (c *cluster) createNamespace(name string) error {
	return c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

// apply does the least that a client can: it encodes nothing and decodes nothing.
func (c *cluster) apply(m manifest) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPatch, c.URL+m.path()+"?fieldManager=floor&force=true", bytes.NewReader(m.body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", string(types.ApplyYAMLPatchType))
	response, err := c.direct.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		return fmt.Errorf("applying %s: %s", m.path(), response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

// audit returns a function that gives graft's requests from now on, as far as they match.
func (c *cluster) audit(matches func(controlplane.Request) bool) func() float64 {
	start := len(must(c.Requests()))
	return func() (count float64) {
		for _, request := range must(c.Requests())[start:] {
			if request.User == graftUser && matches(request) {
				count++
			}
		}
		return count
	}
}

// tally returns a function that sums up everyone's requests from now on.
func (c *cluster) tally() func() string {
	start := len(must(c.Requests()))
	return func() string {
		counts := map[string]int{}
		for _, r := range must(c.Requests())[start:] {
			counts[fmt.Sprintf("%s %s %d", r.Verb, cmp.Or(path.Join(r.Resource, r.Subresource), "other"), r.Code)]++
		}
		var parts []string
		for _, key := range slices.Sorted(maps.Keys(counts)) {
			parts = append(parts, fmt.Sprintf("%s: %d", key, counts[key]))
		}
		return strings.Join(parts, ", ")
	}
}

// timeUntil returns the seconds from the start of act until so many objects of
// a list's kind have been seen to be done.
func timeUntil[T client.Object](c *cluster, list client.ObjectList, namespace string, many int, done func(T) bool, act func()) float64 {
	return timeUntilEvents(c, list, namespace, many, func(event watch.Event, object T) bool { return event.Type != watch.Deleted && done(object) }, act)
}

func timeUntilEvents[T client.Object](c *cluster, list client.ObjectList, namespace string, many int, done func(watch.Event, T) bool, act func(), options ...client.ListOption) float64 {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	options = append(options, client.InNamespace(namespace), fromCache())
	events := must(c.Watch(ctx, list, options...))

	seen, ended := map[string]bool{}, make(chan time.Time, 1)
	go func() {
		// The server ends a watch that falls behind in a burst. A new one starts with every object.
		for err := error(nil); err == nil; events, err = c.Watch(ctx, list, options...) {
			for event := range events.ResultChan() {
				if object, ok := event.Object.(T); ok && done(event, object) {
					if seen[object.GetName()] = true; len(seen) == many {
						ended <- time.Now()
						events.Stop()
						return
					}
				}
			}
		}
		ended <- time.Now()
	}()
	start := time.Now()
	act()
	end := <-ended
	if len(seen) < many {
		check(fmt.Errorf("only %d of %d in the %T got done", len(seen), many, list))
	}
	return end.Sub(start).Seconds()
}

// inParallel works on 16 items at a time, and returns the seconds that it took.
func inParallel[T any](items []T, do func(T) error) float64 {
	var group errgroup.Group
	group.SetLimit(atATime)
	start := time.Now()
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	check(group.Wait())
	return time.Since(start).Seconds()
}

// fromCache starts a watch without waiting for the server's cache to catch up.
func fromCache() client.ListOption {
	return &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
}
