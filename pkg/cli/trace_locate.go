package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
)

// locate looks in the named cluster. With none named, it looks in the source, and then in the only Target.
func (s *session) locate(ctx context.Context, kind, name, targetName string) (*connection, *unstructured.Unstructured, error) {
	var notHere error
	if targetName == "" {
		cluster, live, err := s.lookIn(ctx, nil, kind, name)
		if err == nil || s.namesTarget() {
			return cluster, live, err
		}
		notHere = err
	}
	targets, err := s.listVisibleTargets(ctx)
	switch {
	case err != nil:
		return nil, nil, cmp.Or(notHere, err)
	case targetName != "":
		t, err := findTarget(targets, targetName)
		if err != nil {
			return nil, nil, err
		}
		return s.lookIn(ctx, t, kind, name)
	case len(targets) == 0:
		return nil, nil, fmt.Errorf("%w; for another cluster, pass --target-kubeconfig or --target-context", notHere)
	case len(targets) == 1:
		cluster, live, err := s.lookIn(ctx, &targets[0], kind, name)
		if err != nil {
			err = fmt.Errorf("%w; %w", notHere, err)
		}
		return cluster, live, err
	default:
		return nil, nil, fmt.Errorf("%w; for another cluster, pass --target with one of: %s", notHere, targetNames(targets))
	}
}

func (s *session) lookIn(ctx context.Context, t *graftv1alpha1.Target, kind, name string) (*connection, *unstructured.Unstructured, error) {
	cluster, err := s.reach(ctx, t)
	if err != nil {
		return nil, nil, err
	}
	live, err := s.getByShortName(ctx, cluster, kind, name)
	if err != nil {
		cluster.Close()
		return nil, nil, err
	}
	return cluster, live, nil
}

// getByShortName takes a kind in any of kubectl's spellings: deploy, Deployment, deployments.v1.apps.
func (s *session) getByShortName(ctx context.Context, cluster *connection, spelling, name string) (*unstructured.Unstructured, error) {
	direct, err := discovery.NewDiscoveryClientForConfig(cluster.config)
	if err != nil {
		return nil, err
	}
	cached := memory.NewMemCacheClient(direct)
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(cached), cached, func(warning string) { s.warn("%s", warning) })
	withVersion, withoutVersion := schema.ParseResourceArg(strings.ToLower(spelling))
	kind, err := mapper.KindFor(withoutVersion.WithVersion(""))
	if err != nil && withVersion != nil {
		kind, err = mapper.KindFor(*withVersion)
	}
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("%s has no kind %q", cluster, spelling)
	} else if err != nil {
		return nil, err
	}
	ref := inventory.Ref{ID: inventory.ID{Group: kind.Group, Kind: kind.Kind, Name: name}, Version: kind.Version}
	if resource, err := cluster.Resolve(ctx, kind); err != nil {
		return nil, err
	} else if resource.Namespaced {
		ref.Namespace = s.namespace
	}
	live, err := cluster.Get(ctx, ref)
	if err == nil && live == nil {
		err = fmt.Errorf("%s has no %s", cluster, ref.ID)
	}
	return live, err
}
